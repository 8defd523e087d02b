"""A Piper voice, cut in two at its vocoder so that audio can be made a window at a time."""

import re
import shutil
from functools import partial
from pathlib import Path

from voiceagent.errors import BadInput
from voiceagent.inference import fold_constants
from voiceagent.languages import language_for
from voiceagent.profile import LANGUAGE_CODE
from voiceagent.providers.local.store import converted, locate, read_json

_CATALOGUE = "rhasspy/piper-voices"
_WANTED = "a Piper voice (an .onnx file and its .onnx.json)"
_QUALITIES = ("medium", "low", "high", "x_low")  # a high one is several times slower
# Other codes for a language: eSpeak's, and Whisper's.
_KNOWN_AS = {"cmn": "zh", "nb": "no", "nn": "no", "jw": "jv"}


def fetch(name: str) -> Path:
    """A folder with encoder.onnx, vocoder.onnx and config.json."""
    if LANGUAGE_CODE.fullmatch(name) and not any(Path(name).glob("*.onnx")):
        model, config = _for_language(name)
    elif re.fullmatch(r"[a-z]+_[A-Z]+-\w+-\w+", name) and not Path(name).exists():
        wanted = f"a voice called {name!r}"
        model, config = locate("tts.model", _CATALOGUE, partial(_choose, f"/{name}.onnx"), wanted, name)
    else:
        model, config = locate("tts.model", name, partial(_choose, ".onnx"), _WANTED)
    return converted("piper-split", model, lambda target: _split(model, config, target))


def simplified(path: Path) -> Path:
    """A copy with its constants folded, which otherwise takes over a second at every start."""
    return converted("onnx-simplified", path, lambda target: fold_constants(path, target / path.name)) / path.name


def language_of(folder: Path) -> str:
    """Empty if the voice does not say."""
    config = read_json(folder / "config.json")
    tags = config.get("language", {}).get("code"), config.get("espeak", {}).get("voice")
    return next((usual_code(tag) for tag in tags if tag), "")


def usual_code(tag: str) -> str:
    code = re.split("[-_]", tag.lower())[0]
    return _KNOWN_AS.get(code, code)


def _for_language(code: str) -> list[Path]:
    try:
        wanted = f"a voice for the language {code!r}"
        return locate("tts.model", _CATALOGUE, partial(_best_for, code), wanted, f"a voice for {code}")
    except BadInput as error:
        fix = "Set tts.model to a Piper voice's .onnx file for it, or tts.provider to a vendor that speaks it."
        fix += ' Or check the code: Chinese is "zh", and Japanese "ja".'
        raise BadInput(f"{str(error).rstrip('.')}. {fix}") from error


def _best_for(code: str, offered: list[str]) -> list[str]:
    def rank(voice: re.Match[str]) -> tuple[bool, int, bool, str]:
        abroad = voice["country"].lower() != code  # de_DE before de_AT
        return voice["name"] != language_for(code).voice, _QUALITIES.index(voice["quality"]), abroad, voice["name"]

    name = rf"(?P<name>{usual_code(code)}_(?P<country>[A-Z]+)-\w+-(?P<quality>{'|'.join(_QUALITIES)}))"
    voices = filter(None, (re.fullmatch(rf"(?:.*/)?{name}\.onnx", file) for file in offered))
    best = min(voices, key=rank, default=None)
    return [best[0], f"{best[0]}.json"] if best else []


def _choose(ending: str, offered: list[str]) -> list[str]:
    return next(([file, f"{file}.json"] for file in offered if file.endswith(ending)), [])


def _split(source: Path, config: Path, target: Path) -> None:
    import onnx

    model = onnx.load(source)
    graph = model.graph

    def inputs_of(weight: str) -> list[str]:
        return [node.input[0] for node in graph.node if weight in node.input]

    latent = inputs_of("dec.conv_pre.weight")
    speaker = inputs_of("dec.cond.weight")  # only in voices with several speakers
    durations = [node.output[0] for node in graph.node if node.op_type == "Ceil"]
    if len(latent) != 1 or len(durations) != 1:
        raise ValueError(f"{source} has no Piper vocoder")
    for name in (*latent, *speaker, *durations):
        graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    parts = onnx.utils.Extractor(model)
    encoder = parts.extract_model([value.name for value in graph.input], [*durations, *latent, *speaker])
    onnx.save(encoder, target / "encoder.onnx")
    onnx.save(parts.extract_model([*latent, *speaker], [graph.output[0].name]), target / "vocoder.onnx")
    shutil.copyfile(config, target / "config.json")

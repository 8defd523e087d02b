"""How TOML files, overrides and a recording's saved settings combine into a profile."""

import difflib
import json
import os
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from voiceagent.errors import BadInput
from voiceagent.languages import language_for
from voiceagent.profile import KEYS, STAGES, Profile
from voiceagent.profile_extra import check_extra, overlaid
from voiceagent.user_files import parse_toml, read_toml

_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_DEFAULT = SHIPPED / "default.toml"

type Table = dict[str, Any]

NAME_A_PROFILE = (*(f"{stage}.fallback" for stage in STAGES), "lanes.careful_llm")
# These mean something to one provider only. A stage's other keys say how it is used.
WHO_SERVES = ("provider", "model", "base_url", "api_key_env", "voice", "reasoning", "extra")
_EXTRAS = tuple(f"{stage}.extra" for stage in STAGES)
# What a change of provider brings with it, since the last one's model and address would mean nothing to it.
_USUAL: dict[tuple[str, str], Table] = {
    ("asr", "deepgram"): {"model": "nova-3"},
    ("llm", "openai"): {"model": "gpt-5.4-mini"},
    ("llm", "anthropic"): {"model": "claude-haiku-4-5"},
    ("tts", "elevenlabs"): {"model": "eleven_flash_v2_5"},
    ("tts", "cartesia"): {"model": "sonic-3.5", "voice": "6ccbfb76-1fc6-48f7-b71d-91ac6298247b"},
    ("tts", "openai"): {"model": "tts-1", "voice": "alloy"},  # names that compatible servers answer to
}
_FIXED_WAIT_MS = 1400  # the adaptive `max_ms` is too long to wait after every turn
_VENDOR_HISTORY_CHARS = 40_000
_SERVER_HISTORY_CHARS = 12_000  # fits a context of 4,096 tokens, which is the smallest in common use
_MAX_EXTENDS_DEPTH = 20
_MAX_QUOTED_CHARS = 100  # of an unknown key in an error message
# For a recording that lacks a setting: the value that gives the behaviour from before it existed.
_BEFORE_IT_EXISTED: Table = {
    "chunking.breaks": "words",
    "keypad.tones": False,
    "keypad.record": True,
    "audio.echo_filter": "webrtc",
    "vad.model": "webrtc",
    "endpointing.model": "dictation",
    "interruptions.acknowledgements": "listed",
    "interruptions.answer_words": 1,
    "recording.compact": False,
    "llm.reasoning": "",
}

type Layer = tuple[str, Table]  # where some settings came from, and their values by dotted key


class CommandLineOverrides(OrderedDict[str, Any]):
    """Overrides from `--set`, which an error then names. Unlike `dict`, the base class keeps this type through `|`."""


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_profile(source: str | Path = "default", overrides: Mapping[str, Any] | None = None) -> Profile:
    """A shipped profile or a TOML file, with `overrides` (by dotted key) on top."""
    return combine_layers([*read_layers(source), make_override_layer(overrides)])


def read_layers(source: str | Path) -> list[Layer]:
    """Return the layers of a shipped profile or a TOML file, beginning with those that it extends."""
    path = _locate(str(source), Path(), "")
    return [*_read(path, ()), (str(path), {"name": path.stem})]


def make_override_layer(overrides: Mapping[str, Any] | None) -> Layer:
    return "--set" if isinstance(overrides, CommandLineOverrides) else "settings", dict(overrides or {})


def in_language(profile: Profile, language: str) -> Profile:
    """The same profile for another language: what is its own language's default gives way to the other's."""
    if language == profile.language:
        return profile
    sections = profile.model_dump()
    values, usual = flatten(sections), _read_defaults()
    old, new = (_defaults_for(code, sections) for code in (profile.language, language))
    changes = {key: (usual | new)[key] for key in old | new if values[key] == (usual | old)[key]}
    return restore_profile(values | changes, profile.name, {"language": language})


def _defaults_for(language: str, sections: Table) -> Table:
    """A voice whose name is a language's code is chosen on the hub."""
    voice = {} if language == "en" else {"tts.model": language}
    remote = {f"{stage}.model" for stage in STAGES if sections[stage]["provider"] != "local"}
    return {key: value for key, value in {**voice, **language_for(language).settings}.items() if key not in remote}


def _get_dependent_defaults(sections: Table) -> Table:
    """Return the defaults that follow from other settings. They apply to keys that no layer has set."""
    defaults = _defaults_for(str(sections["language"]), sections)
    if sections["endpointing"]["mode"] == "fixed":
        defaults["endpointing.max_ms"] = _FIXED_WAIT_MS
    return defaults | _get_history_default(sections["llm"])


def _get_history_default(llm: Table) -> Table:
    if llm["provider"] == "local":
        return {}
    return {"llm.history_chars": _SERVER_HISTORY_CHARS if llm["base_url"] else _VENDOR_HISTORY_CHARS}


def restore_profile(saved: Table, origin: str, overrides: Mapping[str, Any] | None = None) -> Profile:
    """A dumped profile. It behaves as it did, whatever settings have been added since."""
    values = {"name": ""} | _BEFORE_IT_EXISTED | flatten(saved)
    # A dump has every key, so a `max_ms` at its adaptive default counts as unset if `overrides` change the mode.
    if all(values.get(key) == _read_defaults()[key] for key in ("endpointing.mode", "endpointing.max_ms")):
        del values["endpointing.max_ms"]
    return combine_layers([(origin, values), make_override_layer(overrides)])


def own_settings(profile: Profile) -> Table:
    """Return the settings that differ from the defaults for the profile's language and LLM provider."""
    default = flatten(load_profile(overrides={"language": profile.language}).model_dump()) | {"language": "en"}
    default |= _get_history_default(profile.llm.model_dump())
    return {key: value for key, value in flatten(profile.model_dump()).items() if value != default[key]}


def without_echo_filter(profile: Profile) -> Profile:
    return profile.model_copy(update={"audio": profile.audio.model_copy(update={"echo_cancellation": False})})


def fallback_profile(profile: Profile, stage: str) -> Profile | None:
    """The same profile, but with this stage served as it is in the profile that its `fallback` names."""
    return _borrowing(profile, stage, getattr(profile, stage).fallback, f"{stage}.fallback")


def careful_profile(profile: Profile) -> Profile | None:
    return _borrowing(profile, "llm", profile.lanes.careful_llm, "lanes.careful_llm")


def _borrowing(profile: Profile, stage: str, name: str, key: str) -> Profile | None:
    if not name:
        return None
    lender = load_profile(_locate(name, Path(), f"{key}: "), {"language": profile.language})
    own, other = getattr(profile, stage), getattr(lender, stage)
    taken = other.model_dump(include=set(WHO_SERVES))
    if stage == "llm":
        taken["history_chars"] = min(own.history_chars, other.history_chars)
    return profile.model_copy(update={stage: own.model_copy(update=taken)})


def parse_overrides(assignments: Iterable[str]) -> Table:
    """Read `section.key=value` words. Text needs no quotes."""
    overrides = CommandLineOverrides()
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise BadInput(f"--set {assignment}: write it as section.key=value")
        try:
            value = parse_toml(f"value = {text}")["value"]
        except ValueError:
            value = text
        overrides[key] = text if KEYS.get(key) is str and not isinstance(value, str) else value
    return overrides


def as_options(profile: str | Path | None, settings: Mapping[str, Any]) -> list[str]:
    """The words that give these on a command line."""
    words = ["--profile", str(profile)] if profile else []
    for key, value in settings.items():
        words += ["--set", f"{key}={as_toml(value)}"]
    return words


def flatten(table: Table, prefix: str = "") -> Table:
    flat: Table = {}
    for key, value in table.items():
        section = isinstance(value, dict) and prefix + key not in KEYS
        flat |= flatten(value, f"{prefix}{key}.") if section else {prefix + key: value}
    return flat


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")  # TOML, unlike JSON, must escape DEL


def _locate(name: str, folder: Path, context: str) -> Path:
    if name in shipped_names():
        return SHIPPED / f"{name}.toml"
    for path in (folder / os.path.expanduser(name), folder / f"{name}.toml"):  # noqa: PTH111  # Path's method raises for an unknown user
        if path.is_file():
            return path
    raise BadInput(
        f"{context}no profile or file named {name!r}.{_nearest(name, shipped_names())}"
        f" The shipped profiles are {', '.join(shipped_names())}."
    )


def _read(path: Path, children: tuple[Path, ...]) -> list[Layer]:
    if path.resolve() in children:
        raise BadInput(f"{path}: `extends` leads back to this file")
    if len(children) > _MAX_EXTENDS_DEPTH:
        raise BadInput(f"{path}: `extends` is nested more than {_MAX_EXTENDS_DEPTH} deep")
    values = flatten(read_toml(path))
    for stage in STAGES:
        for key in (f"{stage}.model", f"{stage}.draft_model"):
            if str(values.get(key)).startswith(("./", "../")):
                values[key] = str((path.parent / values[key]).resolve())
    for key in NAME_A_PROFILE:
        if (name := values.get(key)) and name not in shipped_names():
            values[key] = str(_locate(str(name), path.parent, f"{path}: {key}: ").resolve())
    if (parent := values.pop("extends", None)) is None:
        return [(str(path), values)]
    parent_path = _locate(str(parent), path.parent, f"{path}: extends: ")
    return [*_read(parent_path, (*children, path.resolve())), (str(path), values)]


@cache
def _read_defaults() -> Table:
    return flatten(read_toml(_DEFAULT))


def combine_layers(layers: list[Layer]) -> Profile:
    """Apply `layers` in order over the defaults, and raise `BadInput` that names the layer with an invalid value."""
    defaults = _read_defaults()
    layers = [(str(_DEFAULT), defaults), *layers]
    nested: Table = {}
    chosen = set[str]()  # the keys that someone has set
    for origin, values in layers:
        for stage in set(STAGES) & set(nested):
            if (provider := values.get(f"{stage}.provider")) not in (None, nested[stage]["provider"]):
                nested[stage] |= {key: defaults[f"{stage}.{key}"] for key in WHO_SERVES if key in nested[stage]}
                nested[stage] |= _USUAL.get((stage, str(provider)), {})
                chosen.discard(f"{stage}.model")
        chosen |= set() if origin == str(_DEFAULT) else values.keys()
        for key, value in values.items():
            if ".".join(key.split(".")[:2]) in _EXTRAS:
                _add_extra(nested, key, value, origin)
            elif key in KEYS:
                _put(nested, key, value)
            else:
                key = key[:_MAX_QUOTED_CHARS]
                raise BadInput(f"{origin}: unknown setting {key!r}.{_nearest_key(key)}")
    for key, value in _get_dependent_defaults(nested).items():
        if key not in chosen:
            _put(nested, key, value)
    try:
        return Profile.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        origin = next(
            origin
            for origin, values in reversed(layers)
            if any(f"{key}.".startswith(f"{name}.") or key == name.partition(".")[0] for name in values)
        )
        hint = _nearest(str(fault["input"]), getattr(KEYS.get(key), "__args__", ()))
        # Text is not repeated: it may be a key put in the wrong place.
        given = f" = {fault['input']}" if isinstance(fault["input"], int | float) else ""
        raise BadInput(f"{origin}: {key}{given}: {fault['msg'].removeprefix('Value error, ')}.{hint}") from None


def _put(nested: Table, key: str, value: object) -> None:
    section, _, name = key.rpartition(".")
    (nested.setdefault(section, {}) if section else nested)[name] = value


def _add_extra(nested: Table, key: str, value: object, origin: str) -> None:
    """`key` is a stage's `extra`, or a field inside it."""
    stage, _, *inside = key.split(".")
    for name in reversed(inside):
        value = {name: value}
    extra = overlaid(nested[stage].get("extra"), value)
    try:
        check_extra(f"{stage}.extra", extra)
    except ValueError as error:
        raise BadInput(f"{origin}: {error}.") from None
    nested[stage]["extra"] = extra


def _nearest_key(key: str) -> str:
    misplaced = [known for known in KEYS if known.rpartition(".")[2] == key.rpartition(".")[2]]
    return _nearest(key, misplaced or [*KEYS, "extends"], cutoff=0)


def _nearest(word: str, choices: Iterable[object], cutoff: float = 0.5) -> str:
    matches = difflib.get_close_matches(word, [c for c in choices if isinstance(c, str)], 1, cutoff)
    return f" Did you mean {matches[0]!r}?" if matches else ""

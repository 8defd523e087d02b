"""A GGUF language model: ready-made, or converted from the original weights of the SmolLM2 family."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voiceagent.errors import BadInput
from voiceagent.providers.local.store import converted, locate, read_json
from voiceagent.providers.local.tensors import Tensors

_PREFERRED = ("q4_k_m", "q4_0", "q8_0")


def fetch(name: str, setting: str = "llm.model") -> Path:
    """`name` may end in `:part-of-a-file-name`, to pick one of several quantisations."""
    source, variant = name, ""
    if not Path(name).exists() and (picked := re.fullmatch(r"(.+):([\w.-]+)", name)):
        source, variant = picked.groups()
    wanted = f"a GGUF file with {variant!r} in its name" if variant else "a GGUF file"
    first = locate(setting, source, partial(_choose, variant.lower()), wanted, variant)[0]
    if first.suffix == ".gguf":
        return first
    return converted("llama-q4", first, partial(_convert, name, first), resumes=True) / "model.gguf"


def _choose(variant: str, offered: list[str]) -> list[str]:
    models = [file for file in offered if file.endswith(".gguf") and "mmproj" not in file]
    for part in [variant] if variant else [*_PREFERRED, ""]:
        if matching := sorted(file for file in models if part in file.lower()):
            stem = re.sub(r"-\d+-of-\d+\.gguf$", "", matching[0])
            return [file for file in matching if file.startswith(stem)]  # every shard of it
    if "model.safetensors" in offered and not variant:
        return ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
    return []


def _convert(name: str, weights: Path, target: Path) -> None:
    """One tensor at a time, from disk to disk."""
    import gguf

    from voiceagent.providers.local.progress import track_progress

    config, tensors = read_json(weights.with_name("config.json")), Tensors(weights)
    writer = _described(name, weights, target / "header")
    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    kinds, sizes = {}, {}
    for source, shape in tensors.shapes.items():
        precision = "F32" if len(shape) == 1 else "Q4_0" if ".layers." in source else "Q8_0"
        kinds[source] = kind = gguf.GGMLQuantizationType[precision]
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        sizes[source] = writer.ggml_pad(size, writer.data_alignment)
        known_as = renamed.get_name(source, try_suffixes=(".weight",)) or source
        writer.add_tensor_info(known_as, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    header = (target / "header").read_bytes()
    (target / "header").unlink()

    (model := target / "model.gguf").touch()
    done, end = model.stat().st_size, writer.ggml_pad(len(header), writer.data_alignment)
    with model.open("r+b") as file:
        file.write(header)
        for source, size in track_progress(sizes.items(), "Converting the LLM", "tensor"):
            file.seek(end)
            end += size
            if end > done:
                file.write(gguf.quantize(_arranged(tensors[source], source, config), kinds[source]).data)
        file.truncate(end)


def _arranged(tensor: Any, source: str, config: dict[str, Any]) -> Any:
    """llama.cpp's rotary embedding pairs neighbouring rows, not the two halves of a head."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if count := heads.get(source.split(".")[-2]):
        return tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    return tensor


def _described(name: str, weights: Path, file: Path) -> Any:
    """A writer that has been told the model's sizes and vocabulary."""
    import gguf

    config = read_json(weights.with_name("config.json"))
    tokenizer = read_json(weights.with_name("tokenizer.json"))
    splitters = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    if config.get("model_type") != "llama" or splitters != ["Digits", "ByteLevel"]:
        raise BadInput(f"llm.model: only SmolLM2 weights are converted; name a GGUF build of {name!r}")
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]

    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(weights.parent, load_merges=True).add_to_gguf(writer, quiet=True)
    return writer

"""A CTranslate2 Whisper model: ready-made, or converted from the original weights."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec

from voiceagent.providers.local.progress import track_progress
from voiceagent.providers.local.store import converted, locate, read_json
from voiceagent.providers.local.tensors import Tensors


def fetch(name: str) -> Path:
    files = locate("asr.model", name, _choose, "a Whisper model (model.bin or model.safetensors)")
    if files[0].name == "model.bin":
        return files[0].parent
    return converted("whisper-int8", files[0], lambda target: _convert(files[0], target))


def _choose(offered: list[str]) -> list[str]:
    if "model.bin" in offered:
        return [
            "model.bin",
            *(f for f in offered if f in ("config.json", "vocabulary.json", "vocabulary.txt")),
        ]
    if "model.safetensors" in offered:
        return ["model.safetensors", "config.json", "generation_config.json", "tokenizer.json"]
    return []


def _convert(weights: Path, target: Path) -> None:
    config = read_json(weights.with_name("config.json"))
    tensors = Tensors(weights)
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )

    def linear(into: Any, *names: str) -> None:
        """Several names are fused into one matrix. Keys have no bias."""
        matrices = [tensors[f"{name}.weight"] for name in names]
        into.weight = np.concatenate(matrices)
        into.bias = np.concatenate(
            [
                np.zeros(len(matrix), np.float32) if name.endswith("k_proj") else tensors[f"{name}.bias"]
                for name, matrix in zip(names, matrices, strict=True)
            ]
        )

    def norm(into: Any, name: str) -> None:
        into.gamma, into.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def attention(into: Any, name: str, *groups: str) -> None:
        norm(into.layer_norm, f"{name}_layer_norm")
        for part, group in zip(into.linear, (*groups, "out"), strict=True):
            linear(part, *(f"{name}.{letter}_proj" for letter in group.split()))

    for side in track_progress(("encoder", "decoder"), "Converting Whisper", "part"):
        stack, prefix = getattr(spec, side), f"model.{side}"
        stack.position_encodings.encodings = tensors[f"{prefix}.embed_positions.weight"]
        norm(stack.layer_norm, f"{prefix}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{prefix}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", "q k v")
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "k v")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = tensors["model.decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = spec.decoder.embeddings.weight

    tokenizer = read_json(weights.with_name("tokenizer.json"))
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = sorted(ids, key=ids.__getitem__)
    vocabulary += [f"<|{step * 0.02:.2f}|>" for step in range(config["vocab_size"] - len(vocabulary))]
    spec.register_vocabulary(vocabulary)
    generation = read_json(weights.with_name("generation_config.json"))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))

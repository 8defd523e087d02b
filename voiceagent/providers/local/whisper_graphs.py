"""Whisper as two ONNX graphs, built from a CTranslate2 model's weights.

On a CPU, CTranslate2 takes over twice as long for a token, cannot be stopped early or check a guess, and cannot be
given the silence that a short window lacks.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from voiceagent.providers.local.store import converted

_TYPES = ("float32", "int8", "int16", "int32", "float16", "uint16")  # the last is bfloat16
_BLOCK = 128


def fetch(folder: Path) -> Path:
    weights = folder / "model.bin"
    return converted("whisper-graphs", weights, lambda target: _convert(_read(weights), target))


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:

        def number(kind: str = "I") -> int:
            return int(struct.unpack(kind, file.read(struct.calcsize(kind)))[0])

        def text() -> str:
            return file.read(number("H"))[:-1].decode()

        number(), text(), number()  # the format's version, and the model's kind and revision
        found = {}
        for _ in range(number()):
            name, shape, kind = text(), [number() for _ in range(number("B"))], _TYPES[number("B")]
            values = np.frombuffer(file.read(number()), kind).reshape(shape)
            found[name] = (values.astype(np.uint32) << 16).view(np.float32) if kind == "uint16" else values
        for alias, name in [(text(), text()) for _ in range(number())]:
            found |= {alias + end: found[name + end] for end in ("", "_scale") if name + end in found}
    return found


class _Builder:
    def __init__(self, weights: dict[str, Any]) -> None:
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any) -> str:
        """An input is a name or an array. Returns the first output's name."""
        from onnx import helper, numpy_helper

        names = [given if isinstance(given, str) else f"c{len(self._nodes)}_{n}" for n, given in enumerate(inputs)]
        self._constants += [
            numpy_helper.from_array(given, name) for given, name in zip(inputs, names, strict=True) if given is not name
        ]
        outputs = outputs or [f"v{len(self._nodes)}"]
        domain = "com.microsoft" if operator in ("MatMulNBits", "MultiHeadAttention") else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def rows(self, name: str) -> tuple[Any, Any]:
        """A matrix in eight bits, and the step of each row."""
        matrix = self.weight(name)
        steps = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-9).astype(np.float32) / 127
        return np.rint(matrix / steps).astype(np.int8), steps

    def weight(self, name: str) -> Any:
        stored = self.floats(f"{name}/weight")
        return (stored.T / np.float32(self._weights.get(f"{name}/weight_scale", 1))).T

    def floats(self, name: str) -> Any:
        return self._weights[name].astype(np.float32)

    def linear(self, name: str, x: str, outputs: list[str] | None = None) -> str:
        matrix, steps = self.rows(name)
        height, width = matrix.shape
        packed = (matrix.view(np.uint8) ^ 128).reshape(height, -1, _BLOCK)
        bias = ["", "", self.floats(f"{name}/bias")] if f"{name}/bias" in self._weights else []
        form = {"K": width, "N": height, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        return self.add("MatMulNBits", x, packed, steps.repeat(width // _BLOCK), *bias, outputs=outputs, **form)

    def norm(self, name: str, x: str) -> str:
        return self.add("LayerNormalization", x, *(self.floats(f"{name}layer_norm/{p}") for p in ("gamma", "beta")))

    def attended(self, name: str, x: str, past: list[str], present: list[str], **form: Any) -> str:
        qkv = [f"{part}_{name}" for part in "qkv"]
        self.add("Split", self.linear(f"{name}linear_0", self.norm(name, x)), outputs=qkv, axis=2, num_outputs=3)
        attended = self.add("MultiHeadAttention", *qkv, "", "", "", *past, outputs=[f"a_{name}", *present], **form)
        return self.add("Add", x, self.linear(f"{name}linear_1", attended))

    def fed_forward(self, name: str, x: str) -> str:
        hidden = self.add("Gelu", self.linear(f"{name}linear_0", self.norm(name, x)))
        return self.add("Add", x, self.linear(f"{name}linear_1", hidden))

    def save(self, path: Path, inputs: dict[str, list[Any]], outputs: list[str]) -> None:
        from onnx import TensorProto, helper

        whole = {"tokens", "positions", "rows"}
        given = [
            helper.make_tensor_value_info(name, TensorProto.INT64 if name in whole else TensorProto.FLOAT, shape)
            for name, shape in inputs.items()
        ]
        made = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, given, made, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        path.write_bytes(helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString())


def _convert(weights: dict[str, Any], target: Path) -> None:
    _write_listen(weights, target / "listen.onnx")
    _write_step(weights, target / "step.onnx")


def _write_listen(weights: dict[str, Any], path: Path) -> None:
    """The encoder, and what each layer of the decoder attends to in its result.

    Its frames also attend to those given as `past`. Its own keys and values follow the decoder's among the outputs.
    """
    graph, (heads, size), layers = _Builder(weights), _heads(weights), _layers(weights, "encoder")
    past, present, x = _pairs("past", layers), _pairs("present", layers), "mel"
    for stride in (1, 2):
        kernel, bias = graph.weight(f"encoder/conv{stride}"), graph.floats(f"encoder/conv{stride}/bias")
        x = graph.add("Gelu", graph.add("Conv", x, kernel, bias, pads=[1, 1], strides=[stride]))
    places = graph.add("Gather", graph.floats("encoder/position_encodings/encodings"), "positions")
    x = graph.add("Add", graph.add("Transpose", x, perm=[0, 2, 1]), places)
    for layer in layers:
        x = graph.attended(f"{layer}self_attention/", x, past[layer], present[layer], num_heads=heads)
        x = graph.fed_forward(f"{layer}ffn/", x)
    x = graph.norm("encoder/", x)
    heard = _pairs("heard", _layers(weights, "decoder"))
    for layer, names in heard.items():
        both = graph.add("Reshape", graph.linear(f"{layer}attention/linear_1", x), np.array([1, -1, 2 * heads, size]))
        graph.add("Split", graph.add("Transpose", both, perm=[0, 2, 1, 3]), outputs=names, axis=1, num_outputs=2)
    inputs: dict[str, list[Any]] = {
        "mel": [1, weights["encoder/conv1/weight"].shape[1], "hops"],
        "positions": [1, "new"],
    }
    inputs |= {name: [1, heads, "past", size] for name in _flat(past)}
    graph.save(path, inputs, _flat(heard) + _flat(present))


def _write_step(weights: dict[str, Any], path: Path) -> None:
    graph, (heads, size), layers = _Builder(weights), _heads(weights), _layers(weights, "decoder")
    heard, past, present = (_pairs(kind, layers) for kind in ("heard", "past", "present"))
    table, steps = graph.rows("decoder/embeddings")
    x = graph.add("Cast", graph.add("Gather", table, "tokens"), to=1)
    x = graph.add("Mul", x, graph.add("Gather", steps, "tokens"))
    x = graph.add("Add", x, graph.add("Gather", graph.floats("decoder/position_encodings/encodings"), "positions"))
    for layer in layers:
        x = graph.attended(f"{layer}self_attention/", x, past[layer], present[layer], num_heads=heads, unidirectional=1)
        query = graph.linear(f"{layer}attention/linear_0", graph.norm(f"{layer}attention/", x))
        attended = graph.add("MultiHeadAttention", query, *heard[layer], num_heads=heads)
        x = graph.add("Add", x, graph.linear(f"{layer}attention/linear_2", attended))
        x = graph.fed_forward(f"{layer}ffn/", x)
    x = graph.add("Gather", x, "rows", axis=1)  # a prompt needs no logits, which are half of the work
    graph.linear("decoder/projection", graph.norm("decoder/", x), outputs=["logits"])
    inputs: dict[str, list[Any]] = {"tokens": [1, "new"], "positions": [1, "new"], "rows": ["wanted"]}
    inputs |= {name: [1, heads, "frames", size] for name in _flat(heard)}
    inputs |= {name: [1, heads, "past", size] for name in _flat(past)}
    graph.save(path, inputs, ["logits", *_flat(present)])


def _heads(weights: dict[str, Any]) -> tuple[int, int]:
    """How many, and the size of each."""
    count = int(weights["decoder/num_heads"])
    return count, weights["decoder/embeddings/weight"].shape[1] // count


def _layers(weights: dict[str, Any], side: str) -> list[str]:
    count = sum(name.startswith(side) and name.endswith("ffn/layer_norm/gamma") for name in weights)
    return [f"{side}/layer_{number}/" for number in range(count)]


def _pairs(kind: str, layers: list[str]) -> dict[str, list[str]]:
    return {layer: [f"{layer}{kind}_keys", f"{layer}{kind}_values"] for layer in layers}


def _flat(pairs: dict[str, list[str]]) -> list[str]:
    return [name for pair in pairs.values() for name in pair]

"""Makes voiceagent/hearing/foreground/voiceprint.onnx from Resemblyzer 0.1.4's pretrained.pt. It needs PyTorch.

.venv/bin/python scripts/convert_voice_encoder.py pretrained.pt
"""

import sys
from pathlib import Path

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from voiceagent.hearing import foreground

LAYERS, WIDTH, BANDS = 3, 256, 40
nodes, constants = [], []


def constant(name, array):
    constants.append(numpy_helper.from_array(array, name))
    return name


def in_eight_bits(name, matrix):
    steps = np.abs(matrix).max(axis=-1) / 127
    stored = constant(f"{name}_bytes", np.rint(matrix / steps[..., None]).astype(np.int8))
    nodes.append(helper.make_node("Cast", [stored], [f"{name}_floats"], to=TensorProto.FLOAT))
    nodes.append(helper.make_node("Mul", [f"{name}_floats", constant(f"{name}_steps", steps[..., None])], [name]))
    return name


def gates(tensor):
    """In ONNX's order."""
    return np.concatenate([np.split(tensor.numpy(), 4)[gate] for gate in (0, 3, 1, 2)])[None]


weights = torch.load(sys.argv[1], "cpu", weights_only=True)["model_state"]
sequence, second_axis = "mel", constant("axis", np.array([1]))
for layer in range(LAYERS):
    forth, back = (gates(weights[f"lstm.weight_{kind}_l{layer}"]) for kind in ("ih", "hh"))
    bias = np.concatenate([gates(weights[f"lstm.bias_{kind}_l{layer}"]) for kind in ("ih", "hh")], axis=1)
    # The first layer reads powers, whose range is too wide for eight bits.
    given = in_eight_bits(f"forth{layer}", forth) if layer else constant("forth0", forth)
    inputs = [sequence, given, in_eight_bits(f"back{layer}", back), constant(f"bias{layer}", bias)]
    nodes.append(helper.make_node("LSTM", inputs, [f"all{layer}", f"last{layer}"], hidden_size=WIDTH))
    nodes.append(helper.make_node("Squeeze", [f"all{layer}", second_axis], [sequence := f"sequence{layer}"]))
matrix = in_eight_bits("matrix", np.ascontiguousarray(weights["linear.weight"].numpy().T))
nodes.append(helper.make_node("MatMul", [f"last{LAYERS - 1}", matrix], ["product"]))
nodes.append(helper.make_node("Add", ["product", constant("offset", weights["linear.bias"].numpy())], ["sum"]))
nodes.append(helper.make_node("Relu", ["sum"], ["voice"]))
mel = helper.make_tensor_value_info("mel", TensorProto.FLOAT, ["frames", 1, BANDS])
voice = helper.make_tensor_value_info("voice", TensorProto.FLOAT, [1, 1, WIDTH])
graph = helper.make_graph(nodes, "voices", [mel], [voice], constants)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
Path(foreground.__file__).with_name("voiceprint.onnx").write_bytes(model.SerializeToString())

"""Opens an ONNX graph."""

import os
from pathlib import Path
from typing import Any

# Local must mean local, and onnxruntime reads this as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def session(path: Path, threads: int, gpu: bool = False) -> Any:
    onnxruntime.set_seed(1)  # Piper draws noise; seeded, a run of the same requests sounds the same
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it keeps a plan for every length of input that it meets
    # Idle threads may wait awake during a run, but not after it: the next stage needs those cycles.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.intra_op.spin_duration_us", "30")  # or a busy machine doubles the time
    cuda = ["CUDAExecutionProvider"] * (gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers())
    return onnxruntime.InferenceSession(path, options, providers=[*cuda, "CPUExecutionProvider"])


def fold_constants(source: Path, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # suits any device
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

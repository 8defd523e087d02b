"""Reads safetensors files with numpy alone, a tensor at a time. Their own library needs PyTorch for bfloat16."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Tensors:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
            self._entries = json.loads(file.read(size))
            self._body = file.tell()
        self._entries.pop("__metadata__", None)
        self.shapes: dict[str, list[int]] = {name: entry["shape"] for name, entry in self._entries.items()}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        entry, shape = self._entries[name], self.shapes[name]
        start = self._body + entry["data_offsets"][0]
        stored = np.fromfile(self._path, _STORED_AS[entry["dtype"]], math.prod(shape), offset=start).reshape(shape)
        if stored.dtype == np.uint16:  # bfloat16 is the top half of a float32
            return np.asarray(np.left_shift(stored, 16, dtype=np.uint32)).view(np.float32)
        return stored.astype(np.float32)

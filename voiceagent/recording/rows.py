"""Reads a file of fixed-size rows, gzipped or not, a batch at a time. One that a crash cut short opens up to there."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voiceagent.errors import BadInput
from voiceagent.recording import format as fmt
from voiceagent.recording.bounded_io import open_regular_file

_BATCH_BYTES = 32_768


def read_rows(path: Path, row: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """Yield batches of rows, and raise `BadInput` if the file is corrupt or unpacks past its limit."""
    try:
        with open_regular_file(path, fmt.MAX_ROW_FILE_BYTES) as stored, contextlib.suppress(EOFError):
            file = gzip.GzipFile(fileobj=stored) if path.suffix == ".gz" else stored
            max_bytes = min(fmt.MAX_ROW_FILE_BYTES, fmt.MAX_COMPRESSION_RATIO * path.stat().st_size)
            data = b""
            while more := file.read1(_BATCH_BYTES):
                if file.tell() > max_bytes:
                    raise BadInput(
                        f"{path} is corrupt: it unpacks to over {fmt.MAX_COMPRESSION_RATIO} times its size,"
                        f" or over the limit of {fmt.MAX_ROW_FILE_BYTES // 10**6:,} MB"
                    )
                data += more
                yield np.frombuffer(data, row, len(data) // row.itemsize)
                data = data[len(data) - len(data) % row.itemsize :]
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadInput(f"{path} is corrupt: {error}") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None

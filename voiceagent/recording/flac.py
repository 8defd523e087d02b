"""Writes a call's two tracks as FLAC, less the low bits that lie under each moment's own noise.

The file is whole after every `write`, which libsndfile's encoder cannot promise. Unlike a speech codec this keeps the
waveform, so the echo can still be subtracted.
"""

import ctypes
import platform
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from voiceagent.audio.frames import FRAME, FULL_SCALE, RATE

type Tracks = NDArray[np.int16]  # a row for each sample: the microphone, then the speaker

FLAC_BLOCK = 6 * FRAME  # FLAC leaves out the low bits that a whole block lacks
_COARSENESS = 0.7  # the largest step, against the change from sample to sample in the block's quietest frame


def has_no_audio(path: Path) -> bool:
    """As after a typed call, or on a full disk. To a decoder, a count of no samples means an unknown length."""
    if path.suffix != ".flac" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_header(0))) == _header(0)


def _header(count: int) -> bytes:
    """STREAMINFO, with no frame sizes and no checksum."""
    channels, bits = 2, 16
    shape = RATE << 44 | (channels - 1) << 41 | (bits - 1) << 36 | count
    return b"fLaC\x80\0\0\x22" + FLAC_BLOCK.to_bytes(2) * 2 + bytes(6) + shape.to_bytes(8) + bytes(16)


class FlacWriter:
    def __init__(self, file: BinaryIO) -> None:
        import av  # slow to load, and most commands need none of it

        self._file = file
        self._frame = av.AudioFrame.from_ndarray
        self._encoder = av.AudioCodecContext.create("flac", "w")
        self._encoder.sample_rate, self._encoder.layout, self._encoder.format = RATE, "stereo", "s16"
        self._encoder.options = {"frame_size": str(FLAC_BLOCK), "ch_mode": "indep", "lpc_coeff_precision": "9"}
        self._unwritten: Tracks = np.zeros((0, 2), np.int16)
        self._count = 0
        self._write_header()

    def write(self, tracks: Tracks) -> None:
        tracks = np.concatenate([self._unwritten, tracks])
        whole = len(tracks) // FLAC_BLOCK * FLAC_BLOCK
        self._unwritten = tracks[whole:]
        for block in _coarsened(tracks[:whole]):
            frame = self._frame(block.reshape(1, -1), "s16", "stereo")
            frame.sample_rate = RATE
            for packet in self._encoder.encode(frame):
                self._file.write(bytes(packet))
                self._count += FLAC_BLOCK
        self._write_header()

    def close(self) -> None:
        self.write(np.zeros((-len(self._unwritten) % FLAC_BLOCK, 2), np.int16))
        del self._encoder  # 10 MB, which would wait for the garbage collector
        _release_free_memory()

    def _write_header(self) -> None:
        end = self._file.tell()
        self._file.seek(0)
        self._file.write(_header(self._count))
        self._file.seek(max(end, self._file.tell()))


def _release_free_memory() -> None:
    """Return freed heap pages to the system. glibc would keep each encoder's 10 MB in its thread's arena."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _coarsened(tracks: Tracks) -> Tracks:
    """In blocks."""
    frames = tracks.reshape(-1, FLAC_BLOCK // FRAME, FRAME, 2).astype(np.float32)
    quietest = np.diff(frames, axis=2).std(axis=2).min(axis=1)
    step = 2 ** np.floor(np.log2(np.maximum(1, quietest * _COARSENESS)))[:, None, None]
    rounded = np.minimum(np.rint(frames / step) * step, FULL_SCALE - step)
    return np.asarray(rounded.reshape(-1, FLAC_BLOCK, 2), np.int16)

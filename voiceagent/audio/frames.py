"""The one form that audio takes inside the agent: mono 16-bit samples."""

import math

import numpy as np
import soxr
from numpy.typing import NDArray

type Samples = NDArray[np.int16]
type Floats = NDArray[np.floating]

RATE = 16_000  # of everything on the listening side
FRAME = RATE // 100
FRAME_MS = 10
FULL_SCALE = 32_768
AUDIBLE = 0.01 * FULL_SCALE  # -40 dBFS


def silence(count: int) -> Samples:
    return np.zeros(count, np.int16)


def frames_in(ms: int) -> int:
    """Rounded up."""
    return -(-ms // FRAME_MS)


def from_float(audio: Floats) -> Samples:
    # It runs on every block of every call, and np.clip and np.nan_to_num cost several times as much.
    scaled = np.minimum(np.maximum(np.rint(audio * FULL_SCALE), -FULL_SCALE), FULL_SCALE - 1)
    scaled[np.isnan(scaled)] = 0
    return np.asarray(scaled, np.int16)


def to_float(samples: Samples) -> NDArray[np.float32]:
    return samples.astype(np.float32) / np.float32(FULL_SCALE)


def level_db(samples: Samples) -> float:
    """Power in dBFS, any DC offset aside; about -100 for digital silence."""
    audio = samples.astype(np.float64)
    variance = audio.dot(audio) / len(audio) - (audio.sum() / len(audio)) ** 2
    return 10 * math.log10(max(variance, 0) / FULL_SCALE**2 + 1e-10)


def first_above(samples: Samples, threshold: float) -> int | None:
    loud = np.flatnonzero((samples > threshold) | (samples < -threshold))
    return int(loud[0]) if len(loud) else None


class Resampler:
    """Converts a stream piece by piece, with the same result as converting it whole."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        # Floats, because soxr dithers 16-bit output at random and replay must repeat exactly.
        same = source_rate == target_rate
        self._stream = None if same else soxr.ResampleStream(source_rate, target_rate, 1)

    def __call__(self, samples: Samples, last: bool = False) -> Samples:
        if self._stream is None:
            return samples
        return from_float(self._stream.resample_chunk(to_float(samples), last))


class Downsampler:
    """From a live device to 16 kHz in under a millisecond; soxr's own filters hold audio back for 20 ms."""

    def __init__(self, rate: int) -> None:
        offsets = np.arange(-24, 25)
        taps = np.sinc(offsets * min(1, 0.92 * RATE / rate)) * np.hamming(len(offsets))
        self._low_pass = (taps / taps.sum()).astype(np.float32)
        self._history = np.zeros(len(offsets) - 1, np.float32)
        self._stream = soxr.ResampleStream(rate, RATE, 1, quality="QQ")

    def __call__(self, audio: NDArray[np.float32]) -> Samples:
        joined = np.concatenate([self._history, audio])
        self._history = joined[len(audio) :]
        return from_float(self._stream.resample_chunk(np.convolve(joined, self._low_pass, "valid")))

"""A mel spectrogram with 10 ms steps, and its logarithm as Whisper reads it."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voiceagent.audio.frames import FRAME, RATE

_FFT = 400
_WINDOW = np.hanning(_FFT + 1)[:-1].astype(np.float32)


def mel_power(audio: NDArray[np.float32], bands: int) -> NDArray[np.float32]:
    frames = sliding_window_view(np.pad(audio, _FFT // 2, "reflect"), _FFT)[::FRAME][:-1]
    power = np.abs(np.fft.rfft(frames * _WINDOW)) ** 2
    # einsum, because a matrix product wakes BLAS threads, which then spin on the cores that the model needs.
    return np.asarray(np.einsum("bf,tf->bt", _filters(bands), power))


def log_mel(audio: NDArray[np.float32], bands: int) -> NDArray[np.float32]:
    mel = np.log10(np.maximum(mel_power(audio, bands), 1e-10))
    return np.ascontiguousarray((np.maximum(mel, mel.max() - 8) + 4) / 4, np.float32)


@cache
def _filters(bands: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz, which is 15 mel, then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)

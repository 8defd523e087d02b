"""Finds by how much the echo has moved, as it does when a device loses samples. The room is then still known."""

import numpy as np

from voiceagent.audio.frames import FRAME, Floats

_SPAN, _REACH = 24 * FRAME, 8 * FRAME
_FFT = 5120
_LAGS = np.arange(-_REACH, _REACH + 1)
_FAILING = 0.4  # of the microphone's power is left
_SAME_SOUND = 0.8  # correlation
_QUIETEST = 1e-6 * _SPAN


class SlipFinder:
    def __init__(self) -> None:
        self._audio = np.zeros((2, _SPAN), np.float32)

    def add(self, mic: Floats, expected: Floats) -> None:
        self._audio[:, :-FRAME] = self._audio[:, FRAME:]
        self._audio[:, -FRAME:] = mic, expected

    def find(self) -> int:
        """The samples by which the echo comes later than expected, or 0."""
        mic, expected = self._audio
        left = mic - expected
        if min(mic @ mic, expected @ expected) < _QUIETEST or left @ left < _FAILING * (mic @ mic):
            return 0
        spectra = np.fft.rfft(self._audio, _FFT)
        products = np.fft.irfft(spectra[0] * spectra[1].conj())[_LAGS]
        # Each against the powers of the parts that overlap at that lag.
        of_mic, of_expected = np.pad(np.cumsum(self._audio**2, axis=1), ((0, 0), (1, 0)))
        later, earlier = np.maximum(_LAGS, 0), np.maximum(-_LAGS, 0)
        powers = (of_mic[_SPAN - earlier] - of_mic[later]) * (of_expected[_SPAN - later] - of_expected[earlier])
        likeness = products / np.sqrt(np.maximum(powers, 0.2 * of_mic[-1] * of_expected[-1]))
        best = int(likeness.argmax())
        if likeness[best] < _SAME_SOUND or not _LAGS[best]:
            return 0
        self._audio[:] = 0
        return int(_LAGS[best])

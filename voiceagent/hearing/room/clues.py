"""What tells the echo that subtraction has missed from any other sound: band by band, and for the whole frame.

Nearly all are differences between levels, so that they mean the same for any voice and any volume.
"""

from typing import NamedTuple

import numpy as np

from voiceagent.audio.frames import FRAME, Floats
from voiceagent.hearing.room.path import PARTS, POSSIBLE, EchoPath

_WINDOW = 512
# It falls quickly, so that the latest frame counts.
_TAPER = (np.concatenate([np.hanning(832)[:416], np.hanning(192)[96:]]) / _WINDOW).astype(np.float32)
# Narrow enough below 1 kHz to part the harmonics of two voices.
_EDGES = np.concatenate([np.arange(3, 33), np.geomspace(33, 257, 15).round()]).astype(int)
BANDS = len(_EDGES) - 1
_QUIET = 1e-9
_LAGS = 36


class Clues(NamedTuple):
    by_band: Floats
    overall: Floats


class ClueFinder:
    def __init__(self) -> None:
        self._audio = np.zeros((4, _WINDOW), np.float32)
        self._played = np.zeros((PARTS, BANDS), np.float32)
        self._shapes = np.zeros((_LAGS, BANDS - 1), np.float32)  # of the speaker's recent spectra
        self._likeness = np.zeros((2, _LAGS), np.float32)  # of the microphone's to each: just now, and of late
        self._recent = np.full(BANDS, np.log10(_QUIET), np.float32)
        self._floor = np.zeros(BANDS, np.float32)
        self._leak = np.zeros(BANDS, np.float32)  # what is usually left, against the ring

    def find(self, mic: Floats, speaker: Floats, expected: Floats, path: EchoPath) -> Clues:
        self._audio[:, :-FRAME] = self._audio[:, FRAME:]
        self._audio[:, -FRAME:] = mic - expected, mic, expected, speaker
        power = np.add.reduceat(np.abs(np.fft.rfft(self._audio * _TAPER)) ** 2, _EDGES[:-1], axis=1)
        self._played[1:], self._played[0] = self._played[:-1], power[3]
        leak = float(path.strength.sum())
        spreads = np.stack([(path.strength + 1e-9 * POSSIBLE) / (leak + 4e-8), POSSIBLE / POSSIBLE.sum()])
        levels = np.log10(np.concatenate([power, spreads @ self._played]) + _QUIET)  # in bels
        left, heard, predicted, played, ring, possible = levels

        self._floor = np.minimum(self._floor + 0.005, 0.8 * self._floor + 0.2 * left)
        self._leak += np.where(ring > self._floor + 1, np.clip(left - ring - self._leak, -0.03, 0.01), 0)
        references = np.stack([heard, predicted, ring, possible, ring + self._leak, self._recent, self._floor])
        by_band = np.concatenate([left - references, [left + 5, self._leak, left - left.max()]])
        self._recent += 0.3 * (left - self._recent)

        left_all, heard_all = np.log10(power[:2].sum(axis=1) + _QUIET)
        latest = self._audio[0, -FRAME:]
        overall = [
            left_all + 4,
            heard_all - left_all,
            np.log10(latest @ latest / FRAME + _QUIET) - left_all,
            np.log10(path.unlearned + _QUIET) - left_all,
            np.log10(leak + 1e-6),
            4 * path.following,
            *(4 * self._matches(heard, played)),
        ]
        return Clues(np.clip(by_band.T, -5, 5), np.array(overall, np.float32))

    def _matches(self, heard: Floats, played: Floats) -> Floats:
        """How well the microphone's harmonics follow the speaker's, at the delay that suits best."""
        shapes = np.diff([heard, played])
        shapes /= np.sqrt((shapes**2).sum(axis=1, keepdims=True)) + 0.3
        self._shapes[1:], self._shapes[0] = self._shapes[:-1], shapes[1]
        now = self._shapes @ shapes[0]
        self._likeness += np.array([[0.3], [0.03]], np.float32) * (now - self._likeness)
        usual_lag = self._likeness[1].argmax()
        return np.array([now.max(), *self._likeness.max(axis=1), self._likeness[0, usual_lag]], np.float32)

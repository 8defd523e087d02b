"""Subtracts the echo and touches nothing else, where the path from speaker to microphone is steady enough for that.

WebRTC's canceller also mutes a soft word that is said over the agent. This leaves it whole: a Kalman filter for
each frequency learns the path, and hardly moves while the user speaks.
"""

import math
from collections import deque

import numpy as np

from voiceagent.audio.frames import FRAME, Samples, from_float, level_db, to_float

_PARTS = 36  # frames of the path
_DRIFT = 2e-4  # of the path's power, each frame
_TIDY_EVERY = 8  # frames
_SETTLING = 3  # frames in which a change of path shows itself
_NO_CHANCE = 8  # frames
_TELLING_DB = -35  # softer playing says little about the leak
_PROVEN_DB = 15  # of echo removed
_TRUSTED_FOR = 150  # frames after that
_LEAKS = 100  # frames from which the leak is judged
_BEST_DB = 28  # of echo removed: more is not counted on
_MARGIN_DB = 8


class Subtractor:
    def __init__(self) -> None:
        self._played = np.zeros((_PARTS, FRAME + 1), np.complex64)
        self._path = np.zeros_like(self._played)
        self._doubt = np.zeros(self._played.shape, np.float32)
        self._prior = np.zeros((_PARTS, 1), np.float32)
        self._delay: int | None = None
        self._power = np.zeros_like(self._doubt)
        self._other_sound = np.zeros(FRAME + 1, np.float32)
        self._last = np.zeros(FRAME, np.float32)
        self._mixing = np.zeros(3)  # running products: left with expected, left with left, expected with expected
        self._leaks: deque[float] = deque(maxlen=_LEAKS)
        self._unlearned_db = 0.0  # the echo that it expects to miss, of sounds that are new to it
        self._trusted = self._frames = self._standing_out = self._following = 0

    def expect(self, delay: int, leak_db: float) -> None:
        """Most of a path lies just after its direct sound, and looking there first learns it several times sooner."""
        if self._delay is None or abs(delay - self._delay) > 2:
            self._delay, after = delay, np.arange(_PARTS) - delay / FRAME + 0.5
            shape_db = np.where(abs(after) < 0.7, 0, np.where(after > 0, -8 - 1.5 * after, -8 + 10 * after))
            self._prior[:, 0] = 10 ** ((np.maximum(shape_db, -32) + np.clip(leak_db, -20, 0)) / 10)
            self._doubt = np.maximum(self._doubt, self._prior)

    def process(
        self, mic: Samples, speaker: Samples, speaker_db: float, echo_db: float
    ) -> tuple[Samples, float, bool] | None:
        """As `EchoFilter.process`, or None while it is not to be trusted. The two levels are recent peaks."""
        left, expected = self._subtract(to_float(mic), to_float(speaker))
        samples = from_float(left)
        left_db, mic_db = level_db(samples), level_db(mic)
        self._mixing = 0.7 * self._mixing + [left @ expected, left @ left, expected @ expected]
        both, of_left, of_expected = self._mixing
        self._trusted = max(0, self._trusted - 1)
        follows = of_left > of_expected / 10 and both**2 > 0.4 * of_left * of_expected and mic_db > echo_db - 30
        self._following = self._following + 1 if follows else 0
        if follows:
            # What is left follows the echo: the volume or the timing has changed, unless it is a moment's chance.
            if self._following == _NO_CHANCE:
                self._doubt = np.maximum(self._doubt, self._prior)
            self._trusted = 0
        elif left_db < mic_db - _PROVEN_DB and mic_db > echo_db - 20:
            self._trusted = _TRUSTED_FOR
        leak_db = sorted(self._leaks)[len(self._leaks) * 9 // 10] if self._leaks else 0
        limit_db = max(speaker_db + leak_db, echo_db - _BEST_DB, self._unlearned_db) + _MARGIN_DB
        # Where subtracting made little difference, the sound was someone else's.
        if speaker_db > _TELLING_DB and left_db < mic_db - 6 and (left_db < limit_db or not self._trusted):
            self._leaks.append(left_db - speaker_db)
        self._standing_out = self._standing_out + 1 if left_db > limit_db else 0
        usable = self._trusted and limit_db < echo_db - 5
        return (samples, left_db, self._standing_out <= _SETTLING) if usable else None

    def _subtract(self, mic: np.ndarray, speaker: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._played[1:], self._power[1:] = self._played[:-1], self._power[:-1]
        self._played[0], self._last = np.fft.rfft(np.concatenate([self._last, speaker])), speaker
        self._power[0] = np.abs(self._played[0]) ** 2
        expected = np.fft.irfft((self._played * self._path).sum(axis=0))[FRAME:]
        left = mic - expected
        error = np.fft.rfft(np.concatenate([0 * left, left]))
        self._other_sound += 0.5 * (np.abs(error) ** 2 - self._other_sound)
        unexplained = self._doubt * self._power
        self._unlearned_db = 10 * math.log10(unexplained.sum() / (2 * FRAME**2) + 1e-12)
        scale = 1 / (unexplained.sum(axis=0) + 2 * self._other_sound + 1e-9)
        self._path += self._doubt * self._played.conj() * (error * scale)
        self._doubt *= 1 - unexplained * (scale / 2)
        self._frames += 1
        if not self._frames % _TIDY_EVERY:  # each part must stay one frame long
            self._path[:] = np.fft.rfft(np.fft.irfft(self._path)[:, :FRAME], 2 * FRAME)
            strength = np.abs(self._path) ** 2
            self._doubt += _TIDY_EVERY * _DRIFT * (strength + strength.mean(axis=0))
        return left, expected

"""Learns the path from speaker to microphone, with a Kalman filter for each frequency, and predicts the echo.

It hardly moves while the user speaks, and subtracting its prediction leaves a soft word whole.
"""

import numpy as np

from voiceagent.audio.frames import FRAME, Floats
from voiceagent.hearing.room.slip import SlipFinder

PARTS = 72  # frames of the path: a delay of up to 320 ms, and the room's ring
# Where an echo may lie before anything is known.
POSSIBLE = (10 ** (-0.06 * np.maximum(np.arange(PARTS) - 32, 0))).astype(np.float32)
_PRIOR = 0.1  # power of each part: a speaker right beside the microphone
_DRIFT = 2e-4  # of the path's power, each frame
_LEAST_DRIFT = 3e-7  # so that an echo is still found when headphones come off
# Successive frames of speech are much alike, so each teaches less than the theory says.
_TAUGHT = 0.3
_FOCUS = 0.6  # the share of the learning that goes to the parts that are found to be strong
_TIDY_EVERY = 8  # frames
_MOVED = 0.25  # of what is left follows the prediction: the volume or the timing has changed
_WORKS = 0.05  # of the echo is left


class EchoPath:
    def __init__(self) -> None:
        self._played = np.zeros((PARTS, FRAME + 1), np.complex64)
        self._power = np.zeros(self._played.shape, np.float32)
        self._path = np.zeros_like(self._played)
        self._doubt: Floats = np.full_like(self._power, _PRIOR)
        self._attention = POSSIBLE[:, None]
        self._other_sound = np.zeros(FRAME + 1, np.float32)
        self._last: Floats = np.zeros(FRAME, np.float32)
        self._products = np.zeros(3)  # running: left with expected, left with left, expected with expected
        self._frames = 0
        self._slips = SlipFinder()
        self._proven_doubt: Floats | None = None  # from when it last worked
        self.strength = np.zeros(PARTS, np.float32)  # the power of each part
        self.unlearned = 0.0  # the power of the echo that it expects to miss in this frame
        self.following = 0.0  # the share of what is left that follows the prediction

    def expected(self, mic: Floats, speaker: Floats) -> Floats:
        """The echo in this frame of the microphone."""
        self._played[1:], self._power[1:] = self._played[:-1], self._power[:-1]
        self._played[0], self._last = np.fft.rfft(np.concatenate([self._last, speaker])), speaker
        self._power[0] = np.abs(self._played[0]) ** 2
        expected: Floats = np.fft.irfft((self._played * self._path).sum(axis=0))[FRAME:]
        left = mic - expected
        self._learn(left)
        self._slips.add(mic, expected)
        self._products = 0.95 * self._products + [left @ expected, left @ left, expected @ expected]
        self._frames += 1
        if not self._frames % _TIDY_EVERY:
            self._tidy()
        return expected

    def _learn(self, left: Floats) -> None:
        error = np.fft.rfft(np.concatenate([0 * left, left]))
        self._other_sound += 0.5 * (np.abs(error) ** 2 - self._other_sound)
        doubt = self._doubt * self._attention
        unexplained = doubt * self._power
        in_all = unexplained.sum(axis=0)
        self.unlearned = float(in_all.sum()) / (2 * FRAME**2)
        scale = 1 / (in_all + 2 * self._other_sound + 1e-7)
        self._path += self._played.conj() * (2 * error * scale) * doubt
        self._doubt *= 1 - unexplained * (scale * _TAUGHT)

    def _tidy(self) -> None:
        response = np.fft.irfft(self._path)[:, :FRAME]  # each part is one frame long
        if self._proven_doubt is not None and (slip := self._slips.find()):
            response, self._doubt = np.roll(response, slip), self._proven_doubt.copy()
            self._products[:] = 0
        self._path[:] = np.fft.rfft(response, 2 * FRAME)
        power = np.abs(self._path) ** 2
        self.strength = power.mean(axis=1)
        found = self.strength * (POSSIBLE.sum() / (self.strength.sum() + 1e-12))
        self._attention = ((1 - _FOCUS) * POSSIBLE + _FOCUS * found)[:, None]
        self._doubt += _TIDY_EVERY * (_DRIFT * power.sum(axis=0) / POSSIBLE.sum() + _LEAST_DRIFT)
        both, of_left, of_expected = self._products
        self.following = float(both**2 / (of_left * of_expected + 1e-12))
        if of_left < _WORKS * of_expected:
            self._proven_doubt = self._doubt.copy()
        if self.following > _MOVED:
            played = float(self._power[:40].mean()) * 10 + 1e-6  # on the scale of the running products
            self._doubt = np.maximum(self._doubt, np.float32(_PRIOR * min(1, of_left / played / 2)))

"""Finds a keypad's tones in audio: one low and one high pitch, and almost nothing else."""

from typing import NamedTuple

import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, silence, to_float
from voiceagent.events import KEYS

_ROWS_HZ, _COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
_DETUNINGS = (0.99, 1, 1.01)  # a phone may be 1.5% off
_WINDOW = 2 * FRAME
_PITCHES = np.outer([*_ROWS_HZ, *_COLUMNS_HZ], _DETUNINGS).ravel()
_PHASES = 2 * np.pi * np.outer(_PITCHES, np.arange(_WINDOW)) / RATE
_PROBES = np.concatenate([np.cos(_PHASES), np.sin(_PHASES)]).astype(np.float32)
_QUIETEST = 10 ** (-48 / 10)  # power
_PURITY = 0.86  # the share of the power that the two pitches must hold; two harmonics of a voice reach 0.82
_MOST_TWIST = 10 ** (10 / 10)  # between their powers
_PRESSED = 3  # windows in a row, which is 40 ms
_RELEASED = 3


class Tone(NamedTuple):
    likely: bool = False  # so the sound is not to be taken for speech
    certain: bool = False
    pressed: str = ""  # in one frame of each tone


class ToneDetector:
    def __init__(self) -> None:
        self._previous = to_float(silence(FRAME))
        self._candidate = self._held = ""
        self._run = self._gap = 0

    def process(self, frame: Samples) -> Tone:
        audio = to_float(frame)
        key = _key_in(np.concatenate([self._previous, audio]))
        self._previous = audio
        self._run = self._run + 1 if key == self._candidate else 1
        self._candidate = key
        self._gap = 0 if key == self._held else self._gap + 1
        if self._gap >= _RELEASED:
            self._held = ""
        if key and key != self._held and self._run >= _PRESSED:
            self._held, self._gap = key, 0
            return Tone(True, True, key)
        return Tone(likely=bool(key or self._held), certain=bool(self._held))


def _key_in(window: np.ndarray) -> str:
    power = float(window @ window) / _WINDOW
    if power < _QUIETEST:
        return ""
    parts = _PROBES @ window
    to_share = 2 / _WINDOW**2 / power
    if float(parts @ parts) * to_share < _PURITY:  # as for most speech, which then costs little
        return ""
    shares = (parts**2).reshape(2, 8, len(_DETUNINGS)).sum(axis=0).max(axis=1) * to_share
    row, column = int(shares[:4].argmax()), int(shares[4:].argmax())
    weaker, stronger = sorted((shares[row], shares[4 + column]))
    if weaker + stronger < _PURITY or stronger > weaker * _MOST_TWIST:
        return ""
    return KEYS[4 * row + column]

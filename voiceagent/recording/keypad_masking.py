"""Removes DTMF digits from a recording: from its events, and as tones from its microphone track."""

from dataclasses import replace

import numpy as np

from voiceagent.audio.frames import FRAME
from voiceagent.events import Event, KeyPressed
from voiceagent.hearing.dtmf import ToneDetector
from voiceagent.recording.flac import Tracks

MASKED_KEY = "x"
_CONTROL_KEYS = ("#", "*", "")  # they carry no secret, and "#" affects turn-taking; "" is "#" in a redacted call
_MARGIN = 4 * FRAME  # samples erased on each side of a detection, to cover the tone's onset and decay


def mask_key(event: Event) -> Event:
    """Replace the digit of a `KeyPressed` with `MASKED_KEY`, and return any other event unchanged."""
    if isinstance(event, KeyPressed) and event.key not in _CONTROL_KEYS:
        return replace(event, key=MASKED_KEY)
    return event


class ToneEraser:
    """Silences DTMF tones in the microphone track of a stream. Its output lags its input by up to 50 ms."""

    def __init__(self) -> None:
        self._detector = ToneDetector()
        self._pending: Tracks = np.zeros((0, 2), np.int16)
        self._examined = 0  # samples of `_pending` that the detector has seen
        self._erase_until = 0  # index in `_pending`

    def process(self, tracks: Tracks, is_last: bool) -> Tracks:
        """Return the samples that no later tone can affect, or all that remain if `is_last`."""
        tracks = np.concatenate([self._pending, tracks])
        erased = np.arange(len(tracks)) < self._erase_until
        while self._examined + FRAME <= len(tracks):
            start, self._examined = self._examined, self._examined + FRAME
            if self._detector.process(tracks[start : self._examined, 0]).likely:
                self._erase_until = self._examined + _MARGIN
                erased[max(0, start - _MARGIN) : self._erase_until] = True
        examined = len(tracks) if is_last else self._examined
        tracks[:examined, 0][erased[:examined]] = 0
        count = len(tracks) if is_last else max(0, examined - _MARGIN)
        self._pending = tracks[count:]
        self._examined -= count
        self._erase_until -= count
        return tracks[:count]

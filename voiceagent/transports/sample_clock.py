"""Puts a sound device's samples on the one clock, and lines the speaker's up with the microphone's."""

import statistics
from collections import deque

import numpy as np

from voiceagent.audio.frames import RATE, Samples, silence

MAX_STAMP_GAP_S = 1.0  # a longer gap means lost samples, even if the driver reports none, as after a suspension
_READINGS = 25
# A slip upsets the echo canceller, so it is rare, and waits for silence if it can. The stamps wander by 15 ms or
# more, but a track that is early does no harm, whereas no canceller can remove an echo that precedes its sound.
_SLIP_LATE = RATE * 15 // 1000
_SLIP_ALWAYS = RATE * 40 // 1000


class SampleClock:
    """When each block starts. A driver's stamps jitter and its clock drifts, so they are only evidence."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._position = 0
        self._origins: deque[float] = deque(maxlen=_READINGS)

    def place(self, stamp: float, count: int, glitch: bool = False) -> float:
        elapsed = self._position / self._rate
        has_gap = bool(self._origins) and stamp - elapsed - self._origins[-1] > MAX_STAMP_GAP_S
        if glitch or has_gap:  # samples were lost, so the old evidence is void
            self._origins.clear()
        self._origins.append(stamp - elapsed)
        self._position += count
        return statistics.median(self._origins) + elapsed


class SpeakerTrack:
    """Holds what the speaker was given until the microphone's audio for the same moment arrives."""

    def __init__(self) -> None:
        self._samples = silence(0)
        self._end = 0.0
        self._quiet_for = RATE
        self._begun = False

    def add(self, samples: Samples, end: float) -> None:
        self._samples, self._end = np.concatenate([self._samples[-2 * RATE :], samples]), end

    def take(self, start: float, count: int) -> Samples:
        stale = len(self._samples) - round((self._end - start) * RATE)
        is_new, self._begun = not self._begun, True
        if is_new or abs(stale) > _SLIP_ALWAYS or (stale > _SLIP_LATE and self._quiet_for >= RATE // 2):
            padding = silence(min(max(0, -stale), RATE))
            self._samples = np.concatenate([padding, self._samples[max(0, stale) :]])
        block = silence(count)
        block[: len(self._samples)], self._samples = self._samples[:count], self._samples[count:]
        self._quiet_for = 0 if block.any() else self._quiet_for + count
        return block

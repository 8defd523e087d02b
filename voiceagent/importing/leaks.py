"""Finds how much of one side's sound is in the other's channel, as echo or crosstalk, from their frames' levels."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voiceagent.audio.frames import Floats
from voiceagent.importing.tracks import SILENCE_DB

_LATEST = 100  # frames, of a round trip over a phone line
_LOUD_WITHIN_DB = 10
_QUIETEST_DB = -70
_ABOVE_FLOOR_DB = 3
_MARGIN_DB = 10
_RINGS_FOR = 30  # frames
_FADES_DB = 0.7  # a frame
_EARLY = 2  # frames by which the delay may be wrong


@dataclass(frozen=True)
class Leak:
    delay: int  # frames
    gain_db: float

    def explains(self, source: Floats, target: Floats) -> NDArray[np.bool_]:
        """Whether each frame of the target may hold nothing but the leak."""
        late = np.pad(source, (self.delay + _RINGS_FOR, _EARLY), constant_values=SILENCE_DB)
        ages = np.maximum(np.arange(_RINGS_FOR, -_EARLY - 1, -1) - _EARLY, 0)
        ringing = np.full(len(target), SILENCE_DB)
        for past, age in zip(sliding_window_view(late, len(target)), ages, strict=False):
            ringing = np.maximum(ringing, past - age * _FADES_DB)
        return np.asarray(target < ringing + self.gain_db + _MARGIN_DB)


def loud_level(levels: Floats) -> float:
    """That of the strong syllables, however little of the call is speech."""
    highest = np.sort(levels)[-min(len(levels), 20)]  # clicks aside
    return float(np.percentile(levels[levels >= highest - 25], 75))


def find_leak(source: Floats, target: Floats) -> Leak | None:
    delay = _delay(source, target)
    source, later = source[: len(source) - delay], target[delay:]
    # Where the target is the louder, the sound has leaked the other way.
    loud = (source > loud_level(source) - _LOUD_WITHIN_DB) & (source > later)
    floor_db = max(float(np.percentile(target, 20)), _QUIETEST_DB)
    if not loud.any() or np.median(later[loud]) < floor_db + _ABOVE_FLOOR_DB:
        return None
    return Leak(delay, float(np.median(later[loud] - source[loud])))


def _delay(source: Floats, target: Floats) -> int:
    """At which the two rise and fall together."""
    first, second = (np.diff(np.maximum(levels, loud_level(levels) - 50)) for levels in (source, target))
    lags = range(min(_LATEST, len(first)) + 1)
    return max(lags, key=lambda lag: first[: len(first) - lag] @ second[lag:])

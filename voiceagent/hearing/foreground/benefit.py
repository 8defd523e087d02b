"""When a sound with a pitch gets the benefit of the doubt, although Silero does not take it for speech.

Silero loses faith in letters that are spelled one by one, and never has any in a synthetic voice, such as a test's.
Music has a pitch too, so the benefit goes only to a pitch that glides, to a sound like the speech just before it, and
to any sound in a silent room where there has been no real speech yet.
"""

import math
from collections import deque

_HUSHED_DB = -60.0
_SAME_SPEAKER_DB = 12.0  # under their peak
_GLIDE = 0.5  # semitones: a voice's pitch moves, and a note's does not
# In frames:
_HUSH, _HUSH_LASTS = 8, 300
_GLIDES_IN, _GLIDES_EVERY = 6, 40
_REAL = 10  # of which Silero is sure, in a row
_GOES_ON_FOR = 400


class Benefit:
    def __init__(self) -> None:
        self._hush = self._sure = 0
        self._since_hush, self._since_glide, self._since_speech = _HUSH_LASTS, _GLIDES_EVERY, math.inf
        self._pitches: deque[float] = deque(maxlen=_GLIDES_IN)

    @property
    def hushed(self) -> bool:
        """Whether the room was silent until the latest sound."""
        return self._since_hush < _HUSH_LASTS

    @property
    def glides(self) -> bool:
        return self._since_glide < _GLIDES_EVERY

    @property
    def is_due_to_any(self) -> bool:
        return self.hushed and self._since_speech == math.inf

    def is_due(self, under_peak_db: float, stands_out: bool) -> bool:
        goes_on = self._since_speech < _GOES_ON_FOR and under_peak_db < _SAME_SPEAKER_DB
        return self.is_due_to_any or (stands_out and (goes_on or self.glides))

    def update(self, level_db: float, sure: bool, pitch: float, steady: int) -> None:
        self._sure = self._sure + 1 if sure else 0
        self._since_speech = 0 if self._sure >= _REAL else self._since_speech + 1
        self._pitches.append(pitch)
        glides = steady >= _GLIDES_IN and abs(pitch - self._pitches[0]) > _GLIDE
        self._since_glide = 0 if glides else self._since_glide + 1
        self._hush = self._hush + 1 if level_db < _HUSHED_DB else 0
        is_a_voice = sure or self.glides
        self._since_hush = 0 if self._hush >= _HUSH else self._since_hush + (not is_a_voice)

"""The level of a room in which nothing happens."""

from collections import deque

QUIETEST_FLOOR_DB = -68.0
_FLOOR_STEP = 5  # frames averaged into one reading of the floor
_FLOOR_READINGS = 60  # three seconds: even fluent speech dips to the floor within that
_ASSUMED_READINGS = 10
_STEADY_READINGS = 5
_DRONE_READINGS = 12
_STEADY_DB = 5.0
_BELOW_SPEECH_DB = 15.0


class NoiseFloor:
    """The quietest moment of the last few seconds."""

    def __init__(self) -> None:
        # Assume a quiet room for the first half second, in case the user is already speaking.
        unheard = [0.0] * (_FLOOR_READINGS - _ASSUMED_READINGS)
        self._readings = deque([QUIETEST_FLOOR_DB] * _ASSUMED_READINGS + unheard, _FLOOR_READINGS)
        self._levels: list[float] = []
        self.db = QUIETEST_FLOOR_DB

    def update(self, level_db: float, speech_db: float, replying: bool = False) -> None:
        self._levels.append(level_db)
        if len(self._levels) == _FLOOR_STEP:
            self._readings.append(sum(self._levels) / _FLOOR_STEP)
            self._levels.clear()
            recent = list(self._readings)[-_STEADY_READINGS:]
            longer = list(self._readings)[-_DRONE_READINGS:]
            drone = replying and max(longer) < min(longer) + _STEADY_DB
            steady = drone or max(recent) < min(min(recent) + _STEADY_DB, speech_db - _BELOW_SPEECH_DB)
            if steady and min(self._readings) < (level := min(recent)):
                # A steady sound well under the voice is a new floor, such as a fan: no need to wait. So is a
                # loud one that holds up a reply.
                self._readings = deque((max(db, level) for db in self._readings), _FLOOR_READINGS)
            self.db = max(min(self._readings), QUIETEST_FLOOR_DB)

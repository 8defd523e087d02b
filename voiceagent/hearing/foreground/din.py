"""How loud the sounds that are no speech have been of late: dishes, traffic, music."""

from collections import deque

_BLOCK = 10  # frames
_REMEMBERED = 100  # blocks
_UNSETTLED = 3  # blocks, in which a sound may yet turn out to be the start of a word
_NOTHING_DB = -100.0


class Din:
    def __init__(self) -> None:
        self._peaks: deque[float] = deque(maxlen=_REMEMBERED)
        self._unsettled: deque[float] = deque()
        self._peak_db = _NOTHING_DB
        self._frames = 0
        self.usual_db = self.loudest_db = _NOTHING_DB

    def update(self, level_db: float, may_be_speech: bool) -> None:
        if may_be_speech:
            self._unsettled.clear()
            self._peak_db, self._frames = _NOTHING_DB, -_BLOCK  # the room rings with it a little longer
            return
        self._frames += 1
        if self._frames > 0:
            self._peak_db = max(self._peak_db, level_db)
        if self._frames == _BLOCK:
            self._unsettled.append(self._peak_db)
            self._peak_db, self._frames = _NOTHING_DB, 0
        if len(self._unsettled) > _UNSETTLED:
            self._peaks.append(self._unsettled.popleft())
            ordered = sorted(self._peaks)
            self.usual_db, self.loudest_db = ordered[(len(ordered) - 1) // 2], ordered[-1]

"""A conversation's events, for any number of readers. Each gets them all, from the first that nobody has read."""

import itertools
from collections import deque
from typing import Self
from weakref import WeakSet

import anyio.lowlevel

from voiceagent.clock import Signal
from voiceagent.events import Event, HungUp, Notice

_MOST_UNREAD = 2000


class _Backlog:
    def __init__(self) -> None:
        self.numbered: deque[tuple[int, Event]] = deque(maxlen=_MOST_UNREAD)
        self.dropped = 0

    def add(self, number: int, event: Event) -> None:
        if len(self.numbered) == _MOST_UNREAD:
            self.dropped += 1
        self.numbered.append((number, event))

    def copy(self) -> _Backlog:
        other = _Backlog()
        other.numbered, other.dropped = self.numbered.copy(), self.dropped
        return other


class Feed:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._unread = _Backlog()  # by anybody
        self._backlogs = WeakSet[_Backlog]()  # a loop that is left lets go of its own
        self._changed = Signal()
        self._over = False

    def observe(self, event: Event) -> None:
        number = next(self._numbers)
        for backlog in (self._unread, *self._backlogs):
            backlog.add(number, event)
        self._over |= isinstance(event, HungUp)
        self._changed.wake()

    def cursor(self) -> Cursor:
        backlog = self._unread.copy()
        self._backlogs.add(backlog)
        return Cursor(self, backlog)

    async def take(self, backlog: _Backlog | None = None) -> Event:
        """Without a backlog, the first that nobody has read."""
        backlog = backlog or self._unread
        await self._changed.until(lambda: bool(backlog.numbered) or self._over)
        if not backlog.numbered:
            raise StopAsyncIteration
        dropped = backlog.dropped
        backlog.dropped = self._unread.dropped = 0
        if dropped:
            _, oldest = backlog.numbered[0]
            return Notice(oldest.at, "warning", "events", f"{dropped} events were not read in time.")
        number, event = backlog.numbered.popleft()
        while self._unread.numbered and self._unread.numbered[0][0] <= number:
            self._unread.numbered.popleft()
        return event


class Cursor:
    def __init__(self, feed: Feed, backlog: _Backlog) -> None:
        self._feed = feed
        self._backlog = backlog
        self._begun = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._begun:  # readers that were started together begin at the same event
            self._begun = True
            await anyio.lowlevel.checkpoint()
        return await self._feed.take(self._backlog)

"""Lets a program wait until what it asked to say is over. The reply that says it is known by its ticket."""

import itertools

from voiceagent import events as ev
from voiceagent.clock import Signal


class Tickets:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._open: set[int] = set()
        self._in_reply: set[int] = set()
        self._over = False
        self._changed = Signal()

    def issue(self) -> int:
        ticket = next(self._numbers)
        self._open.add(ticket)
        return ticket

    async def wait(self, ticket: int) -> None:
        await self._changed.until(lambda: self._over or ticket not in self._open)

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed() | ev.Interjected():
                self._in_reply.add(event.ticket)
            case ev.ReplyEnded():
                self._open -= self._in_reply
                self._in_reply.clear()
                self._changed.wake()
            case ev.HungUp():
                self._over = True
                self._changed.wake()

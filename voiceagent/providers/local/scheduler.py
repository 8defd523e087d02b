"""Shares the cores among the local engines, in favour of the stage that the listener is waiting for.

The system's own priorities cannot do this: a thread that gives way to our engines gives way to every other program too.
"""

import itertools
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import IntEnum

import anyio
import anyio.to_thread

from voiceagent.clock import Signal
from voiceagent.net import trace

MOST_THREADS = 4  # models this small gain nothing from more
_GIVE_WAY_S = 0.004  # long enough for the result of one job to lead to the request for the next


class Priority(IntEnum):
    FINAL = 0
    FIRST_AUDIO = 1
    MORE_AUDIO = 2
    FIRST_TOKEN = 3
    PARTIAL = 4
    MORE_TOKENS = 5
    READ_AHEAD = 6


class Scheduler:
    """Runs one job at a time, most urgent first: engines that share cores slow each other more than that."""

    def __init__(self) -> None:
        self._tickets = itertools.count()
        self._waiting: set[tuple[Priority, int]] = set()
        self._running: Priority | None = None
        self._changed = Signal()

    @property
    def reading_ahead(self) -> bool:
        return Priority.READ_AHEAD in (self._running, *(priority for priority, _ in self._waiting))

    async def run[T](self, priority: Priority, job: Callable[[], T]) -> T:
        async with self.turn(priority):
            # An application's hung threads may have exhausted the default limiter.
            return await anyio.to_thread.run_sync(job, limiter=anyio.CapacityLimiter(1))

    @asynccontextmanager
    async def turn(self, priority: Priority) -> AsyncIterator[None]:
        """A job that has begun cannot be stopped, so keep each one short."""
        asked = anyio.current_time()
        await self._wait(priority)
        began, self._running = anyio.current_time(), priority
        try:
            yield
        finally:
            self._running = None
            self._changed.wake()
        trace.spend("queue_s", began - asked)
        trace.spend("processing_s", anyio.current_time() - began)

    async def _wait(self, priority: Priority) -> None:
        def is_next() -> bool:
            return self._running is None and min(self._waiting) == ticket

        ticket = priority, next(self._tickets)
        self._waiting.add(ticket)
        try:
            while True:
                await self._changed.until(is_next)
                if priority > Priority.FIRST_TOKEN:
                    await anyio.sleep(_GIVE_WAY_S)
                if is_next():
                    return
        finally:
            self._waiting.remove(ticket)
            self._changed.wake()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

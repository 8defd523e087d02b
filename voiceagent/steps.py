"""A call as a series of steps: what one task does between two waits. All that a step stamps has one time.

A busy machine runs a task late, and something else may get in first. So each such wake-up is noted, and a replay holds
the task back until the same moment. A replay's `Steps` is in `replay/order.py`.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import anyio
import anyio.lowlevel

from voiceagent.clock import Alarm, Signal

HAIR_S = 1e-6  # by which a timer may ring early
_AT_ONCE_S = 0.002


class Task(IntEnum):
    """Recordings hold these numbers."""

    FLOOR = 0
    REPLY = 1
    OUTLET = 2
    STALL = 3
    CUE = 4
    TOOL = 5


class Woke(NamedTuple):
    at: float
    task: Task
    due: float


class Steps:
    def __init__(self) -> None:
        self.now = anyio.current_time()
        self.on_wake: Callable[[Woke], None] = lambda _: None

    def begin(self) -> float:
        """Something has come from outside."""
        self.reach(anyio.current_time())
        return self.now

    def answered(self) -> float:
        """An answer that took no waiting, such as a listed reply, is part of the step that asked for it."""
        return self.begin() if anyio.current_time() > self.now + _AT_ONCE_S else self.now

    def reach(self, moment: float) -> None:
        self.now = max(self.now, moment)

    async def take_turn(self, task: Task, due: float) -> None:
        """For a task that has been ready since `due`."""
        self.on_wake(Woke(self.begin(), task, due))
        await anyio.lowlevel.checkpoint_if_cancelled()

    def pass_over(self, task: Task, due: float) -> None:
        """Its timer is no longer wanted. If that was overdue, a replay must not ring it either."""
        if due <= self.now + HAIR_S:
            self.on_wake(Woke(self.now, task, due))

    async def sleep_until(self, task: Task, due: float) -> None:
        timer = Timer(self, task)
        timer.set(due)
        await timer.wait()


class Wakeup:
    """A `Signal` for one task, which wakes in its turn."""

    def __init__(self, steps: Steps, task: Task) -> None:
        self._steps = steps
        self._task = task
        self._signal = Signal()
        self._due = math.inf

    def wake(self) -> None:
        self._due = min(self._due, self._steps.now)
        self._signal.wake()

    async def until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._due = math.inf
            await self._signal.wait()
            await self._steps.take_turn(self._task, self._due)


class Timer:
    """An `Alarm` whose task wakes in its turn."""

    def __init__(self, steps: Steps, task: Task) -> None:
        self._steps = steps
        self._task = task
        self._alarm = Alarm()
        self._due = math.inf

    def set(self, due: float) -> None:
        if due != self._due:
            self._steps.pass_over(self._task, self._due)
            self._due = due
            self._alarm.set(due)

    def unset(self) -> None:
        self.set(math.inf)

    async def wait(self) -> None:
        try:
            while True:
                await self._alarm.wait()
                due = self._due
                await self._steps.take_turn(self._task, due)
                if due == self._due:
                    self._due = math.inf
                    return
        finally:
            self.unset()

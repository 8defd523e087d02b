"""Makes a replay take its steps in the recorded order, and as late as they were."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import anyio
import anyio.lowlevel

from voiceagent.clock import in_order
from voiceagent.recording import format as fmt
from voiceagent.recording.reader import Recording
from voiceagent.steps import HAIR_S, Steps, Task

SAME_MOMENT_S = 0.02  # the first release's recordings do not say how long handing work from task to task took
SAME_SOUND_S = 0.08
_LOOK_AHEAD = 200  # wake-ups; far fewer can pass a task that is ready
FIRST = -1  # a rank; an event's is its number in the recording


def ranked_steps(recording: Recording) -> Iterator[tuple[float, fmt.StepRow]]:
    """Each ranks between the events that it came between."""
    for number, step in enumerate(recording.steps()):
        yield step.after - 0.5 + number * 1e-8, step


def shift_from(asked: float, again: float | None = None) -> float:
    """How much later than in the recording a request is being made."""
    shift = (anyio.current_time() if again is None else again) - asked
    return shift if abs(shift) > SAME_MOMENT_S else 0


def remoteness(gap_s: float, used: bool, whole: bool) -> tuple[bool, bool, bool, float]:
    """Of the recorded requests that are alike, the least remote is the one to answer with."""
    if abs(gap_s) <= HAIR_S and not used:
        return False, False, False, 0
    return True, abs(gap_s) > SAME_SOUND_S, not whole, abs(gap_s)


def micros(moment: float) -> int:
    return round(moment / HAIR_S)


class _Wake(NamedTuple):
    at: float
    rank: float
    task: int
    due: int


class ReplayedSteps(Steps):
    """A task is held back only if it became ready just when it did in the call, so no change is hidden."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        wakes = ((rank, step) for rank, step in ranked_steps(recording) if step.kind == fmt.WOKE)
        self._unread = (_Wake(step.at, rank, step.count, micros(step.value)) for rank, step in wakes)
        self._coming: deque[_Wake] = deque()

    def begin(self) -> float:
        self.now = anyio.current_time()
        return self.now

    def answered(self) -> float:
        return self.begin()

    async def take_turn(self, task: Task, due: float) -> None:
        while self._read_on() and self._coming[0].at < anyio.current_time() - HAIR_S:
            self._coming.popleft()
        wanted = task, micros(due)
        if wake := next((wake for wake in self._coming if (wake.task, wake.due) == wanted), None):
            self._coming.remove(wake)
            await in_order(wake.at, wake.rank)
        self.begin()
        await anyio.lowlevel.checkpoint_if_cancelled()

    def _read_on(self) -> bool:
        self._coming.extend(itertools.islice(self._unread, _LOOK_AHEAD - len(self._coming)))
        return bool(self._coming)

"""One way in, one order out.

Every event is queued, shown to the observers and then given to the floor, whose decisions are shown in turn. What an
observer submits meanwhile joins the queue. So no observer is ever re-entered, and a cause precedes its effects.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from voiceagent import events as ev
from voiceagent.answering.errands import in_application
from voiceagent.errors import log
from voiceagent.profile import Profile
from voiceagent.steps import Steps, Task, Timer
from voiceagent.turns.earlier import Manners
from voiceagent.turns.floor import Floor

type Observer = Callable[[ev.Event], None]


class Dispatcher:
    def __init__(self, profile: Profile, steps: Steps | None = None, manners: Manners | None = None) -> None:
        self.steps = steps or Steps()
        self.floor = Floor(profile, manners)
        self.take_own: Callable[[ev.Request], None] = self.pass_on  # a replay has them wait for their recorded moment
        self.observers: list[Observer] = []
        self.late_observers: list[Observer] = []  # of the results and notices of work that outlasts the call
        self.ending: ev.CallEnding | None = None
        self._intended: ev.CallEnding | None = None  # it stands, even if the caller is the first to hang up
        self._queue: deque[Callable[[], None]] = deque()
        self._draining = False
        self._alarm = Timer(self.steps, Task.FLOOR)
        self._failure: Exception | None = None

    def submit(self, event: ev.Event) -> None:
        if isinstance(event, ev.Request) and in_application():
            self.take_own(replace(event, own=True))
        else:
            self.pass_on(event)

    def pass_on(self, event: ev.Event) -> None:
        self._enqueue(partial(self._handle, event))

    def close(self, ending: ev.CallEnding) -> None:
        self.steps.begin()
        self._enqueue(partial(self._end, ending))

    @contextmanager
    def intending(self, ending: ev.CallEnding) -> Iterator[None]:
        before, self._intended = self._intended, ending
        try:
            yield
        except BaseException:
            self._intended = before
            raise

    async def keep_time(self) -> None:
        while True:
            await self._alarm.wait()
            self.raise_failure()
            self._enqueue(self._pass_time)

    def raise_failure(self) -> None:
        """An observer's mistake ends the call, and is not blamed on whoever happened to submit the event."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _enqueue(self, step: Callable[[], None]) -> None:
        self._queue.append(step)
        if self._draining:
            return
        self._draining = True
        try:
            while self._queue:
                self._queue.popleft()()
        finally:
            self._draining = False
        self._alarm.set(self.steps.now if self._failure else self.floor.deadline)

    def _pass_time(self) -> None:
        self.steps.reach(self.floor.deadline)  # the loop may wake a hair before it
        self._carry_out(self.floor.advance(self.steps.now))

    def _handle(self, event: ev.Event) -> None:
        self.steps.reach(event.at)
        self._carry_out(self.floor.advance(event.at))
        if self.ending:
            self._handle_late(event)
            return
        if isinstance(event, ev.HangUpRequested):
            self._intended = self._intended or event.ending
        self._publish(event, self.observers)
        self._carry_out(self.floor.handle(event))

    def _handle_late(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolEnded | ev.Notice | ev.AsideAnswered):
            self._publish(event, self.late_observers)
        if isinstance(event, ev.Notice):  # nobody reads events any more
            log.warning("%s", event.text)

    def _carry_out(self, decisions: Iterable[ev.Decision]) -> None:
        for decision in decisions:
            self._publish(decision, self.observers)
            if isinstance(decision, ev.Closed):
                self._end("agent_hung_up")

    def _end(self, ending: ev.CallEnding) -> None:
        if self.ending:
            return
        self.ending = ending if ending in ("stopped", "failed") else self._intended or ending
        now = self.steps.now
        for event in (*self.floor.hang_up(now), ev.HungUp(now, self.ending, self.floor.kept or "")):
            self._publish(event, self.observers)

    def _publish(self, event: ev.Event, observers: Iterable[Observer]) -> None:
        for observe in observers:
            try:
                observe(event)
            except Exception as error:
                self._failure = self._failure or error

"""Stands in for the call's program: each tool and `before_reply` gives what it gave, and all is asked as it was."""

import math
from dataclasses import dataclass, replace
from typing import NoReturn

import anyio

from voiceagent import events as ev
from voiceagent.answering.role import Role, Toolset
from voiceagent.clock import in_order
from voiceagent.core.graph import Extension, Graph
from voiceagent.extensions.application import Application
from voiceagent.recording.log import EventLog
from voiceagent.recording.reader import Recording
from voiceagent.replay.answers import recorded_result
from voiceagent.replay.asked import TOGETHER_S, Asked, Requests, ToolRun
from voiceagent.replay.changes import Difference
from voiceagent.replay.gaps import Gaps
from voiceagent.replay.notes import Lookup, RecordedNotes
from voiceagent.replay.order import remoteness, shift_from
from voiceagent.replay.transport import RecordedTransport
from voiceagent.steps import HAIR_S


@dataclass
class Part:
    """The program's part in a call."""

    log: EventLog
    requests: Requests
    notes: RecordedNotes
    knows_whose: bool  # the first release did not note whose a request was, so its recorded ones all stand


def recorded_part(recording: Recording) -> Part:
    log = recording.expected if recording.expected.header.tools_ran else recording.log
    requests = Requests(log, -math.inf if recording.has_steps else TOGETHER_S)
    return Part(log, requests, RecordedNotes(log), knows_whose=bool(recording.header.agent))


async def forever() -> NoReturn:
    """Until a tool's deadline."""
    while True:
        await anyio.sleep_forever()


class RecordedProgram(Extension):
    """It is the replies' host, in the place of the application."""

    def __init__(
        self, part: Part, graph: Graph, application: Application, transport: RecordedTransport, gaps: Gaps
    ) -> None:
        self.differences: list[Difference] = []
        self.conversation, self.submit = application.conversation, application.submit
        self.until = math.inf  # nothing that was asked later is asked again
        self._part = part
        self._graph = graph
        self._application = application
        self._transport = transport
        self._gaps = gaps
        self._same_deadline = part.log.profile.tools.timeout_s == graph.profile.tools.timeout_s
        self._drafted_at = 0.0
        self._over = anyio.Event()

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.DraftStarted):
            self._drafted_at = event.at
        elif isinstance(event, ev.HungUp):
            self._over.set()

    async def run(self) -> None:
        await self._ask_again(self._part.requests.free, 0)

    def finish(self) -> None:
        """The call is over."""

    async def hand_off(self, role: Role) -> str:
        return await self._application.hand_off(role)

    async def look_up(self, said: str) -> str | None:
        lookup = self._part.notes.of(said, self._drafted_at)
        if not lookup:  # the LLM's answer will be found wanting, or be filled in
            return self._part.notes.nearest_in_words(said)
        await self._take_as_long_as(lookup, shift_from(lookup.asked, self._drafted_at))
        return lookup.note if lookup.hooked else None

    async def run_tool(self, toolset: Toolset, call: ev.ToolCall) -> str:
        run = self._run_of(call)
        if not run:
            raise self._gaps.refuse("tool", f"{call.name}({call.arguments}) was never run")
        return await self._as_recorded(run)

    async def _as_recorded(self, run: ToolRun) -> str:
        await self._follow(run, shift_from(run.started))
        if not run.ended:  # the recording stops first
            await self._over.wait()
            return ""
        return recorded_result(run.ended) if run.whole else await forever()

    def _run_of(self, call: ev.ToolCall) -> ToolRun | None:
        now, alike = anyio.current_time(), self._part.requests.runs.get(call, ())
        run = min(alike, key=lambda run: remoteness(run.started - now, run.used, run.whole), default=None)
        if run:
            run.used = True
        return run

    async def _take_as_long_as(self, lookup: Lookup, shift: float) -> None:
        if lookup.hooked:
            await in_order(lookup.ended + shift, lookup.rank)

    async def _follow(self, run: ToolRun, shift: float) -> None:
        """Takes as long as that run, and asks what was asked during it."""
        # On a busy machine a result may have come after its deadline.
        with anyio.CancelScope(shield=self._same_deadline):
            if run.ended:
                await self._ask_again(self._part.requests.take(run.ended), shift)
                await in_order(run.ended.at + shift, run.rank)

    async def _ask_again(self, recorded: list[Asked], shift: float) -> None:
        for asked in recorded:
            await in_order(asked.at + shift, asked.rank)
            if anyio.current_time() > self.until:
                return
            # First the playing that it may have waited for: the end of a `say`, for one.
            for played in self._transport.played_before(asked.played_until + shift + HAIR_S):
                self._graph.on_played(played)
            for request in asked.requests:
                self._ask(request)

    def _ask(self, request: ev.Request) -> None:
        self._graph.dispatcher.pass_on(replace(request, at=anyio.current_time()))

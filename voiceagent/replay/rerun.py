"""Runs the agent's real tools and hooks in a replay. They get the recorded timing, so only what they do can differ."""

from collections.abc import Iterator
from dataclasses import replace

import anyio

from voiceagent import events as ev
from voiceagent.answering.role import Toolset
from voiceagent.core.graph import Graph
from voiceagent.extensions.application import Application
from voiceagent.replay.asked import ToolRun
from voiceagent.replay.changes import Difference
from voiceagent.replay.gaps import Gaps
from voiceagent.replay.opening import tool_differences
from voiceagent.replay.order import SAME_MOMENT_S, shift_from
from voiceagent.replay.program import Part, RecordedProgram, forever
from voiceagent.replay.transport import RecordedTransport


class RerunProgram(RecordedProgram):
    def __init__(
        self, part: Part, graph: Graph, application: Application, transport: RecordedTransport, gaps: Gaps
    ) -> None:
        super().__init__(part, graph, application, transport, gaps)
        recorded = (request for asked in part.requests.everything for request in asked.requests)
        self._to_come = [request for request in recorded if request.own]
        self._waiting: list[ev.Request] = []  # for their recorded moments
        self._missed: list[ev.Request] = []  # whose moments have passed
        self._new: list[ev.Request] = []
        self._results: dict[ev.ToolCall, str] = {}  # as recorded, of the calls under way
        graph.dispatcher.take_own = self._take if part.knows_whose else lambda _: None
        graph.dispatcher.late_observers.append(self.observe)

    def observe(self, event: ev.Event) -> None:
        super().observe(event)
        if isinstance(event, ev.ToolEnded) and event.call in self._results:
            call, recorded = event.call, self._results.pop(event.call)
            if recorded != event.result:
                what = f"result of {call.name}({call.arguments})"
                self.differences.append(Difference(event.at, what, recorded, event.result))

    def finish(self) -> None:
        for new in self._new:
            old = _take_first(self._missed, [request for request in self._missed if type(request) is type(new)])
            self.differences += _request_differences(new.at, old, new)
        for old in self._missed:
            self.differences += _request_differences(old.at, old, None)

    async def look_up(self, said: str) -> str | None:
        drafted_at = self._drafted_at
        lookup = self._part.notes.of(said, drafted_at)
        note = await self._application.look_up(said)
        if lookup:
            await self._take_as_long_as(lookup, shift_from(lookup.asked, drafted_at))
            if lookup.note not in (None, note or ""):
                self.differences.append(Difference(anyio.current_time(), "note of before_reply", lookup.note, note))
        return note

    async def run_tool(self, toolset: Toolset, call: ev.ToolCall) -> str:
        run = self._run_of(call)
        if run and not any(tool.name == call.name for tool in toolset.tools):  # a served client's, or made up
            return await self._as_recorded(run)
        if not run:
            return await self._application.run_tool(toolset, call)
        if run.ended:
            self._results[call] = run.ended.result
        outcome: str | Exception | None = None
        with anyio.CancelScope(shield=True):  # the deadline is for the tool, and not for the wait that follows it
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._follow, run, shift_from(run.started))
                outcome = await self._outcome_of(toolset, call, run)
        if isinstance(outcome, Exception):
            raise outcome
        return await forever() if outcome is None else outcome

    async def _outcome_of(self, toolset: Toolset, call: ev.ToolCall, run: ToolRun) -> str | Exception | None:
        """None if it takes too long. Keys that it waits for may have put its deadline off."""
        timeout_s = self._graph.profile.tools.timeout_s
        took_s = run.ended.at - run.started if run.ended and run.whole else 0
        with anyio.move_on_after(max(timeout_s, took_s + SAME_MOMENT_S)):
            try:
                return await self._application.run_tool(toolset, call)
            except Exception as error:
                return error
        return None

    def _take(self, request: ev.Request) -> None:
        """From the agent's code."""
        if _take_like(request, self._missed):
            self._graph.dispatcher.pass_on(request)
        elif _take_like(request, self._to_come):
            self._waiting.append(request)
        else:
            self._new.append(request)
            self._graph.dispatcher.pass_on(request)

    def _ask(self, request: ev.Request) -> None:
        """At its recorded moment."""
        if not (request.own and self._part.knows_whose):
            super()._ask(request)
        elif made := _take_like(request, self._waiting):
            super()._ask(made)
        elif _take_like(request, self._to_come):
            self._missed.append(request)


def _content_of(request: ev.Request) -> ev.Request:
    """Whenever it was made."""
    if isinstance(request, ev.SayRequested | ev.PromptRequested):
        return replace(request, at=0, ticket=0)
    return replace(request, at=0)


def _take_like(wanted: ev.Request, requests: list[ev.Request]) -> ev.Request | None:
    return _take_first(requests, [request for request in requests if _content_of(request) == _content_of(wanted)])


def _take_first(requests: list[ev.Request], among: list[ev.Request]) -> ev.Request | None:
    if among:
        requests.remove(among[0])
    return among[0] if among else None


def _request_differences(at: float, old: ev.Request | None, new: ev.Request | None) -> Iterator[Difference]:
    match old, new:
        case ev.ToolsOffered(tools=then), ev.ToolsOffered(tools=now):
            for name, was, has_become, how in tool_differences(then, now):
                yield Difference(at, f"tool {name}", was, has_become, how)
        case ev.MessageAdded(role="system", text=before), ev.MessageAdded(role="system", text=after):
            yield Difference(at, "instructions", before, after, "set during the call")
        case _:
            yield Difference(at, "asked by a tool or hook", _described(old), _described(new))


def _described(request: ev.Request | None) -> str | None:
    if not request:
        return None
    values = [value for name, value in vars(request).items() if name not in ("at", "own", "ticket", "tools")]
    return f"{type(request).__name__}({', '.join(map(repr, values))})"

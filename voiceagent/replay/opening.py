"""How a call opens: its instructions, greeting and tools. Today's agent may open otherwise than the recorded one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from voiceagent import events as ev
from voiceagent.answering.role import Host
from voiceagent.errors import RequestFailed
from voiceagent.recording.log import EventLog
from voiceagent.replay.asked import Asked, Requests
from voiceagent.replay.changes import Difference
from voiceagent.replay.order import FIRST
from voiceagent.turns.earlier import Earlier


@dataclass(frozen=True)
class Outset:
    instructions: str
    greeting: str
    tools: tuple[ev.Tool, ...]  # the agent's own, without a served client's


@dataclass(frozen=True)
class OfferedTools:
    """Only their schemas."""

    tools: tuple[ev.Tool, ...] = ()

    async def run(self, call: ev.ToolCall, host: Host) -> str:
        raise RequestFailed("a replay does not have this tool")


def recorded_opening(log: EventLog) -> Outset:
    author, earlier = log.header.agent, log.header.earlier
    if author:
        tools = author.tools
    elif earlier:
        tools = earlier.tools
    else:
        tools = next((event.tools for event in log if isinstance(event, ev.ToolsOffered)), ())
    return Outset(log.profile.instructions, log.profile.greeting, tuple(tools))


def opening_differences(then: Outset, now: Outset, requests: Requests, start: float) -> Iterator[Difference]:
    if then.instructions != now.instructions:
        yield Difference(start, "instructions", then.instructions, now.instructions, holds_throughout=True)
    if then.greeting != now.greeting:
        yield Difference(start, "greeting", then.greeting, now.greeting)
    for name, before, after, how in tool_differences(then.tools, now.tools):
        first_use = min((runs[0].started for call, runs in requests.runs.items() if call.name == name), default=start)
        yield Difference(first_use, f"tool {name}", before, after, how, holds_throughout=True)


def tool_differences(then: tuple[ev.Tool, ...], now: tuple[ev.Tool, ...]) -> Iterator[tuple[str, object, object, str]]:
    """Each tool's name, before, after, and how it differs."""
    old, new = ({tool.name: tool for tool in tools} for tools in (then, now))
    for name in old | new:
        if name not in new:
            yield name, old[name].description, None, "removed"
        elif name not in old:
            yield name, None, new[name].description, "added"
        elif old[name].parameters != new[name].parameters:
            yield name, old[name].parameters, new[name].parameters, "its arguments"
        elif old[name].description != new[name].description:
            yield name, old[name].description, new[name].description, "its description"
    if old == new and then != now:
        yield "order", list(old), list(new), ""


def open_as(now: Outset, then: Outset, requests: Requests, start: float | None) -> None:
    """Puts today's opening in the place of the recorded one. A trimmed call has no `start`."""
    greeted = False
    for asked in requests.everything:
        for index, request in enumerate(asked.requests):
            if isinstance(request, ev.ToolsOffered):
                asked.requests[index] = replace(request, tools=_swapped(request.tools, then, now))
            elif isinstance(request, ev.SayRequested) and request.text == then.greeting and not greeted:
                asked.requests[index], greeted = replace(request, text=now.greeting), True
        asked.requests = [request for request in asked.requests if request != ev.SayRequested(request.at, "")]
    if start is None:
        return
    added: list[ev.Request] = []
    if now.tools and not then.tools:
        added.append(ev.ToolsOffered(start, now.tools, own=True))
    if now.greeting and not then.greeting:
        added.append(ev.SayRequested(start, now.greeting, own=True))
    requests.everything.insert(0, Asked(added, start, FIRST))


def as_if_opened(now: Outset, then: Outset, earlier: Earlier) -> Earlier:
    """Unless a handoff or an update had replaced the opening by then."""
    instructions = now.instructions if earlier.instructions == then.instructions else earlier.instructions
    return replace(earlier, instructions=instructions, tools=_swapped(earlier.tools, then, now))


def _swapped(offered: tuple[ev.Tool, ...], then: Outset, now: Outset) -> tuple[ev.Tool, ...]:
    count = len(then.tools)
    return (*now.tools, *offered[count:]) if offered[:count] == then.tools else offered

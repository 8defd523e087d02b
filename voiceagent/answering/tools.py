"""One conversation's tools: which are on offer, and their calls. A call runs at most once, and outlives its reply."""

import json
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from voiceagent import events as ev
from voiceagent.answering.errands import as_application, on_errand
from voiceagent.answering.role import Host, Toolset
from voiceagent.errors import log_mistake
from voiceagent.steps import Steps, Task, Wakeup
from voiceagent.turns.history import shortened

now = anyio.current_time

DONE = "Done."  # the result of a tool that gives none
LONGEST_RESULT = 4000  # characters


@dataclass(frozen=True)
class Offer:
    """The tools of one LLM request. Its calls run against these, whatever has been offered since."""

    tools: tuple[ev.Tool, ...]
    own: Toolset
    served: Toolset | None
    guest: Toolset | None

    def toolset_for(self, call: ev.ToolCall) -> Toolset:
        if _has(self.own.tools, call.name) or not _has(self.tools, call.name):
            return self.own
        if self.served and _has(self.served.tools, call.name):
            return self.served
        return self.guest or self.own


class Toolbox:
    """The agent's own functions, the tools of its MCP servers, and those of a `guest`, such as a client of `serve`."""

    def __init__(self, own: Toolset, guest: Toolset | None, emit: Callable[[ev.Event], None]) -> None:
        self.tools: tuple[ev.Tool, ...] = ()
        self.only: Collection[str] | None = None  # the names that the next offer is limited to
        self.served: Toolset | None = None
        self.renew_served: Callable[[], None] = lambda: None  # before each offer, since new functions may take a name
        self._own = own
        self._guest = guest
        self._emit = emit

    @property
    def current(self) -> Offer:
        return Offer(self.tools, self._own, self.served, self._guest)

    @property
    def functions(self) -> tuple[ev.Tool, ...]:
        return self._own.tools

    def offer(self, own: Toolset | None = None) -> None:
        """With nothing, after a server's or the guest's tools have changed."""
        self._own = own or self._own
        self.renew_served()
        guests = self._guest.tools if self._guest else ()
        tools = (*self._agents_tools, *(tool for tool in guests if not self.is_own(tool.name)))
        tools = tuple(tool for tool in tools if self.only is None or tool.name in self.only)
        if tools or self.tools:
            self._emit(ev.ToolsOffered(now(), tools))

    def is_own(self, name: str) -> bool:
        return _has(self._agents_tools, name)

    @property
    def _agents_tools(self) -> tuple[ev.Tool, ...]:
        return self._own.tools + (self.served.tools if self.served else ())

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolsOffered):  # which is all that a replay knows of them
            self.tools = event.tools


@dataclass
class _Run:
    started: ev.ToolStarted
    outcome: ev.Outcome = "cancelled"
    result: str = ""
    ended_at: float = math.inf
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)

    def repeats(self, other: _Run) -> bool:
        new, old = self.started, other.started
        return new.reply != old.reply and normalised(new.call) == normalised(old.call)


class ToolRunner:
    """Runs calls in `tasks`, where no interruption reaches them."""

    def __init__(self, host: Host, timeout_s: float, tasks: TaskGroup, steps: Steps) -> None:
        self._steps = steps
        self._host = host
        self._timeout_s = timeout_s
        self._tasks = tasks
        self._runs: list[_Run] = []
        self._awaits_keys = False

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.KeysAwaited(waiting=waiting):
                self._awaits_keys = waiting
            case ev.KeyPressed() if self._awaits_keys:  # a long number takes a while
                for run in self._runs:
                    run.scope.deadline = event.at + self._timeout_s

    async def run(self, calls: Iterable[ev.ToolStarted], offer: Offer, asked_at: float) -> list[ev.Message]:
        """A call that an earlier reply had under way at `asked_at` is not run again: its result is shared."""
        self._runs = [run for run in self._runs if run.ended_at >= asked_at]
        runs, progress = [_Run(started) for started in calls], Wakeup(self._steps, Task.REPLY)
        for run in runs:
            earlier = next((old for old in self._runs if run.repeats(old)), None)
            self._runs.append(run)
            self._host.submit(run.started)
            self._tasks.start_soon(self._finish_shielded, run, offer, earlier, progress)
        await progress.until(lambda: all(run.ended.is_set() for run in runs))
        return [ev.Message("tool", run.result, call=run.started.call, round=run.started.round) for run in runs]

    async def _finish_shielded(self, run: _Run, offer: Offer, earlier: _Run | None, progress: Wakeup) -> None:
        """Finish `run` within its deadline even if the call is cancelled, as by Ctrl-C, and record its result."""
        with anyio.CancelScope(shield=True):
            await self._finish(run, offer, earlier, progress)

    async def _finish(self, run: _Run, offer: Offer, earlier: _Run | None, progress: Wakeup) -> None:
        call = run.started.call
        if earlier:
            await earlier.ended.wait()
            await self._steps.take_turn(Task.TOOL, max(earlier.ended_at, run.started.at))
            run.outcome, run.result = earlier.outcome, earlier.result
        else:
            run.outcome, result = await self._call(call, offer.toolset_for(call), run.scope)
            self._steps.begin()
            run.result = shortened(result, LONGEST_RESULT)
            if run.outcome != "done":
                self._host.submit(ev.Notice(self._steps.now, "warning", "tool", f"{call.name}: {run.result}"))
        run.ended_at = self._steps.now
        self._host.submit(ev.ToolEnded(run.ended_at, run.started.reply, call, run.outcome, run.result))
        run.ended.set()
        progress.wake()

    async def _call(self, call: ev.ToolCall, toolset: Toolset, scope: anyio.CancelScope) -> tuple[ev.Outcome, str]:
        scope.deadline = now() + self._timeout_s
        with scope, on_errand("tool"), as_application():
            try:
                return "done", await self._host.run_tool(toolset, call)
            except Exception as error:
                log_mistake(f"The tool {call.name}", error)
                return "failed", f"Error: {str(error) or type(error).__name__}"
        return "cancelled", f"Error: no result in {self._timeout_s:g} s. It may or may not have taken effect."


def normalised(call: ev.ToolCall) -> str:
    try:
        return call.name + json.dumps(json.loads(call.arguments or "{}"), sort_keys=True)
    except ValueError:
        return call.name + call.arguments


def _has(tools: Iterable[ev.Tool], name: str) -> bool:
    return any(tool.name == name for tool in tools)

"""An application's part in one call: the role in force, its hooks, and handoffs."""

import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import anyio

from voiceagent import events as ev
from voiceagent.answering.containment import contain_exceptions
from voiceagent.answering.errands import as_application, call_either, on_errand
from voiceagent.answering.role import Hook, Role, Toolset
from voiceagent.answering.truncation_notices import TruncationNotices
from voiceagent.clock import Alarm
from voiceagent.core.conversation import Conversation
from voiceagent.core.graph import Extension, Graph
from voiceagent.errors import (
    ToolFailed,
    describe_exception,
    first_leaf,
    get_exception_message,
    log,
    log_mistake,
    ungrouped,
)
from voiceagent.extensions.mcp_tools import McpTools
from voiceagent.extensions.user_turn import UserTurn
from voiceagent.turns.history import TAKEN_OVER, shortened

now = anyio.current_time

_LONGEST_NOTE = 16_000  # characters


class Application(Extension):
    lasting = True

    def __init__(self, role: Role, graph: Graph, conversation: Conversation, mcp: McpTools) -> None:
        self.hooks = role.hooks
        self.conversation = conversation
        self.last_heard = ""
        self.around_tool: Callable[[ev.ToolCall], AbstractContextManager[object]] = nullcontext
        self._first = role
        self._graph = graph
        self._mcp = mcp
        self._timeout_s = graph.profile.tools.timeout_s
        self._patience = Alarm()  # with an `on_start` that keeps the caller waiting in silence
        self._grace = anyio.CancelScope(shield=True)  # a cancelled call still lets `on_start` finish
        self._truncation = TruncationNotices(self.submit)
        self._running: list[str] = []  # the names of tools and hooks

    def submit(self, event: ev.Event) -> None:
        self._graph.dispatcher.submit(event)

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed():
                self._patience.unset()
            case ev.LLMRequested():
                self._truncation.check_prompt(event)
            case ev.ReplyEnded():
                self.last_heard = event.heard or self.last_heard
                self._patience.set(event.at + self._timeout_s)
            case ev.HoldRequested(held=True) | ev.KeyPressed():
                self._patience.set(event.at + self._timeout_s)
            case ev.HungUp():
                self._grace.deadline = event.at + self._timeout_s
                if event.ending == "stopped":
                    self._warn_of_running_callbacks()

    @as_application()
    def begin(self) -> None:
        """Before any task has run."""
        self._graph.toolbox.offer()
        if self._first.hooks.on_start:
            self.submit(ev.HoldRequested(now(), True))
        if self._first.greeting:
            self.submit(ev.SayRequested(now(), self._first.greeting))

    async def run(self) -> None:
        if not self._first.hooks.on_start:
            return
        with self._grace, ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._lose_patience)
                await self.call_hook("on_start", self._first.hooks.on_start, self.conversation)
                tasks.cancel_scope.cancel()
        if self._grace.cancelled_caught:
            self.tell("on_start", "on_start was unfinished when tools.timeout_s ran out, and was cancelled.")
        self._lift_the_hold()

    @asynccontextmanager
    async def ending(self) -> AsyncIterator[None]:
        """Around the whole call, so that `on_end` follows all other work."""
        try:
            yield
        finally:
            if self.hooks.on_end and self.conversation.ending:  # or the transport never opened
                with anyio.CancelScope(shield=True):
                    await self.call_hook("on_end", self.hooks.on_end, self.conversation, self._timeout_s)

    async def look_up(self, said: str) -> str | None:
        if not self.hooks.before_reply:
            return None
        turn = UserTurn(said, self.last_heard, self.conversation)
        with on_errand("before_reply"):
            note = await self.call_hook("before_reply", self.hooks.before_reply, turn, self._timeout_s)
        if not isinstance(note, str | None):
            self.tell("before_reply", f"before_reply must return a string or None, not a {type(note).__name__}.")
            return ""
        note = (note or "").strip()
        if len(note) > _LONGEST_NOTE:
            text = f"before_reply returned {len(note):,} characters, and the LLM gets only the first {_LONGEST_NOTE:,}."
            self.submit(ev.Notice(now(), "warning", "before_reply", text))
        return shortened(note, _LONGEST_NOTE).encode(errors="replace").decode()

    async def run_tool(self, toolset: Toolset, call: ev.ToolCall) -> str:
        """Run one call. Whatever it raises is logged, and becomes a `ToolFailed` that holds no secret."""
        with self.around_tool(call), self._track_running(call.name):
            try:
                result = await contain_exceptions(toolset.run(call, self))
            except Exception as error:
                cause = first_leaf(error)
                secrets = log_mistake(f"The tool {call.name}", error)
                message = secrets.mask_error_text(get_exception_message(cause)) or type(cause).__name__
                raise ToolFailed(message) from None
        self._truncation.check_result(call, result)
        return result

    async def hand_off(self, role: Role) -> str:
        """Within the tool that asked for it, so that the reply goes on as the new agent."""
        await self._mcp.switch_to(role.mcp)
        self.hooks = replace(role.hooks, on_end=role.hooks.on_end or self.hooks.on_end)
        self.submit(ev.MessageAdded(now(), "system", role.instructions))
        self._graph.toolbox.offer(role.toolset)
        if role.greeting:
            self.submit(ev.SayRequested(now(), role.greeting))
        self.submit(ev.HandedOff(now()))
        if role.hooks.on_start:
            self.submit(ev.HoldRequested(now(), True))
            try:
                await self.call_hook("on_start", role.hooks.on_start, self.conversation)
            finally:
                self.submit(ev.HoldRequested(now(), False))
        greeted = f" You have greeted the caller with: {role.greeting}" if role.greeting else ""
        return TAKEN_OVER + greeted

    async def call_hook(self, name: ev.HookName, hook: Hook, given: object, timeout_s: float = math.inf) -> object:
        """Its failure is a `Notice`, and gives None."""
        with anyio.move_on_after(timeout_s), as_application(), self._track_running(name):
            try:
                return await contain_exceptions(call_either(name, partial(hook, given)))
            except Exception as error:
                secrets = log_mistake(name, error)
                self.tell(name, f"{name} failed: {secrets.mask_error_text(describe_exception(error))}")
                return None
        self.tell(name, f"{name} was unfinished when tools.timeout_s ran out, and was cancelled.")
        return None

    def tell(self, name: ev.HookName, text: str) -> None:
        self.submit(ev.Notice(now(), "error", name, text))

    @contextmanager
    def _track_running(self, name: str) -> Iterator[None]:
        self._running.append(name)
        try:
            yield
        finally:
            self._running.remove(name)

    def _warn_of_running_callbacks(self) -> None:
        """Name what delays the exit, and what a second signal would leave half done."""
        if names := sorted(set(self._running) - {"before_reply"}):  # which is cancelled with its reply
            log.warning("Waiting up to %g s (tools.timeout_s) for %s to finish.", self._timeout_s, ", ".join(names))

    async def _lose_patience(self) -> None:
        await self._patience.wait()
        if not self.conversation.ending:
            self.tell("on_start", "on_start has been silent for tools.timeout_s, so turns are answered without it.")
            self._lift_the_hold()

    @as_application()
    def _lift_the_hold(self) -> None:
        self.submit(ev.HoldRequested(now(), False))

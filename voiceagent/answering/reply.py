"""One reply in the making: its rounds of LLM requests and tool calls. One id, one cancel scope."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import NoReturn

import anyio
import anyio.lowlevel

from voiceagent import events as ev
from voiceagent.answering.role import Host
from voiceagent.answering.tools import DONE, Toolbox, ToolRunner
from voiceagent.errors import RequestFailed
from voiceagent.profile import Profile
from voiceagent.providers.protocols import LLM, Usage
from voiceagent.speaking.outlet import Outlet
from voiceagent.steps import Steps, Task, Wakeup
from voiceagent.text.hidden import HiddenBlocks
from voiceagent.turns.history import History, with_note


@dataclass(frozen=True)
class Means:
    """What a conversation's replies have in common."""

    profile: Profile
    llm: LLM
    history: History
    toolbox: Toolbox
    runner: ToolRunner
    host: Host
    steps: Steps


@dataclass
class _Round:
    number: int
    prompt: tuple[ev.Message, ...]
    tools: tuple[ev.Tool, ...]
    usage: Usage = field(default_factory=lambda: Usage(None, None))
    calls: dict[str, ev.ToolCall] = field(default_factory=dict)


class Reply:
    def __init__(self, draft: ev.DraftStarted, outlet: Outlet, means: Means) -> None:
        self.id = draft.reply
        self.outlet = outlet
        self.followed = False  # by something else that the agent says, or by its hanging up
        self._written = draft.written
        self._means = means
        self._emit = means.host.submit
        self._scope = anyio.CancelScope()
        self._has_the_floor = False
        self._steps = means.steps
        self._drafted_at = draft.at
        self._changed = Wakeup(means.steps, Task.REPLY)

    async def run(self, compose: Callable[[], Awaitable[None]]) -> None:
        """`compose` gives the outlet its words."""
        with self._scope:
            await self._steps.take_turn(Task.REPLY, self._drafted_at)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._run_outlet, self._steps.now)
                await compose()
                self.outlet.finish()

    async def _run_outlet(self, due: float) -> None:
        await self._steps.take_turn(Task.OUTLET, due)
        await self.outlet.run()

    def resume(self) -> None:
        """The first time, this is the commit."""
        self._has_the_floor = True
        self.outlet.resume()
        self._changed.wake()

    def pause(self) -> None:
        self._has_the_floor = False
        self.outlet.pause()

    def cancel(self) -> None:
        self._scope.cancel()
        self.pause()

    async def recite(self, text: str) -> None:
        self.outlet.recite(text)

    async def answer_turn(self, messages: Sequence[ev.Message]) -> None:
        asked_at, note = self._steps.now, None
        if messages and messages[-1].role == "user":
            note = await self._means.host.look_up(messages[-1].text)
        if note is not None:
            await anyio.lowlevel.checkpoint_if_cancelled()
            self._emit(ev.LookedUp(self._steps.begin(), self.id, note))
        await self.answer(with_note(messages, note or ""), asked_at)

    async def answer(self, messages: list[ev.Message], asked_at: float) -> None:
        means = self._means
        for number in range(means.profile.tools.max_rounds + 1):
            # The instructions and tools are read anew, since a tool may have changed them.
            offer, start = means.toolbox.current, len(self.outlet.text)
            calls = await self._ask(_Round(number, (*means.history.system, *messages), offer.tools))
            if not calls:
                return
            # Someone who is talking over the reply may be taking it back.
            await self._changed.until(lambda: self._has_the_floor)
            if said := self.outlet.text[start:].strip():
                messages.append(ev.Message("assistant", said))
            started = [ev.ToolStarted(self._steps.now, self.id, call, self.outlet.text, number) for call in calls]
            messages += await means.runner.run(started, offer, asked_at)
            self.outlet.rest()

    async def _ask(self, round: _Round) -> list[ev.ToolCall]:
        self._emit(ev.LLMRequested(self._steps.now, self.id, round.prompt))
        try:
            await self._receive(round)
        except anyio.get_cancelled_exc_class():
            self._steps.begin()
            self._end(round, "cancelled")
            raise
        except RequestFailed as error:  # the reply goes on with what it has
            self._steps.answered()
            self._end(round, "failed", str(error))
            self.outlet.break_off()
            return []
        self._end(round, "done")
        return list(round.calls.values())

    async def _receive(self, round: _Round) -> None:
        hidden = HiddenBlocks((tool.name for tool in round.tools), self._written)
        before = self.outlet.text
        async with aclosing(self._means.llm.generate(round.prompt, round.tools)) as stream:
            async for item in stream:
                await anyio.lowlevel.checkpoint_if_cancelled()  # late output goes nowhere
                self._steps.answered()
                match item:
                    case Usage():
                        round.usage = item
                    case ev.ToolCall():
                        self._emit(ev.ToolRequested(self._steps.now, self.id, item))
                        round.calls[item.id] = item
                    case _:
                        token = ev.Token(self._steps.now, self.id, item)
                        self._emit(token)
                        self.outlet.write(hidden.feed(item), token.at)
        self._steps.answered()
        self.outlet.end_round(hidden.flush(), round.usage.cut_short)
        if round.calls:
            if round.number == self._means.profile.tools.max_rounds:
                self._complain("it went on calling tools past tools.max_rounds")
        elif hidden.hid_a_call and round.tools:
            self._complain("it wrote a tool call as text; does its server support tools?")
        elif self.outlet.text == before and self._owes_words(round.prompt[-1]):
            self._complain("the reply held nothing that can be spoken")

    def _owes_words(self, answered: ev.Message) -> bool:
        if answered.role != "tool":
            return True
        announced = bool(self.outlet.text) and answered.text == DONE
        return not (announced or self.followed)

    def _complain(self, cause: str) -> NoReturn:
        self._emit(ev.Notice(self._steps.now, "error", "llm", f"The LLM failed: {cause}."))
        raise RequestFailed(cause)

    def _end(self, round: _Round, outcome: ev.Outcome, error: str = "") -> None:
        used = round.usage
        self._emit(
            ev.LLMEnded(
                self._steps.now, self.id, outcome, error, used.prompt_tokens, used.cached_tokens, used.cut_short
            )
        )

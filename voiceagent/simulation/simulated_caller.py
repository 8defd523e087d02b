"""The transport of a simulated call.

The caller thinks and synthesises only once the agent has finished, and speaks only when the line is whole. So its
computing never runs between its last syllable and the reply, which is where latency is counted.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio

from voiceagent import events as ev
from voiceagent.analysis.call_activity import CallActivity
from voiceagent.audio.frames import RATE, Samples
from voiceagent.audio.ports import Report
from voiceagent.errors import VoiceAgentError, ungrouped
from voiceagent.simulation.caller_prompts import Contribution
from voiceagent.simulation.minds import Mind
from voiceagent.transports.caller import Caller, Line, Opening

_PATIENCE_S = 180  # for the agent to finish, and for the caller's own providers


class SimulatedCaller:
    rate = RATE

    def __init__(self, mind: Mind, speak: Callable[[str], Awaitable[Samples]], noise: Samples | None) -> None:
        self.activity = CallActivity()
        self.failure: VoiceAgentError | None = None
        self.ending: ev.CallEnding | None = None
        self.mind, self._speak = mind, speak
        self._line = Caller([], noise=noise)
        self.play, self.clear = self._line.play, self._line.clear
        self._dialogue: list[Contribution] = []
        self._prepared: list[str] = []

    @property
    def said(self) -> list[str]:
        return self._prepared[: len(self._line.spoken)]

    def notify(self, event: ev.Event) -> None:
        self._line.notify(event)
        self.activity.observe(event)
        if isinstance(event, ev.ReplyEnded) and event.heard:
            self._dialogue.append(Contribution("agent", event.heard))
        elif isinstance(event, ev.HungUp):
            self.ending = event.ending

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[Report]]:
        self._line.has_more = True
        with ungrouped():
            async with self._line.open() as reports, anyio.create_task_group() as tasks:
                tasks.start_soon(self._converse)
                yield self._until_failure(reports)
                tasks.cancel_scope.cancel()

    async def _until_failure(self, reports: AsyncIterator[Report]) -> AsyncIterator[Report]:
        async for report in reports:
            if self.failure:
                return
            yield report

    async def _converse(self) -> None:
        try:
            await self._wait_for_the_agent()
            while await self._say_a_line():
                await self._wait_for_the_agent()
        except VoiceAgentError as error:
            self.failure = error
        self._line.has_more = False

    async def _wait_for_the_agent(self) -> None:
        self._line.add(opening := Opening())
        with anyio.move_on_after(_PATIENCE_S):
            return await opening.reached.wait()
        raise VoiceAgentError(f"the caller got no chance to speak in {_PATIENCE_S} s, and hung up")

    async def _say_a_line(self) -> bool:
        """Whether there was one."""
        with anyio.move_on_after(_PATIENCE_S):
            if text := await self.mind.next_line(tuple(self._dialogue), self.activity):
                self._line.add(Line(await self._speak(text)))
                self._prepared.append(text)
                self._dialogue.append(Contribution("caller", text))
            return bool(text)
        raise VoiceAgentError(f"the caller's LLM or voice gave nothing in {_PATIENCE_S} s")

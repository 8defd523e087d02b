"""An application's questions to the LLM, outside the conversation. They get it only while no turn needs it."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import anyio
import pydantic

from voiceagent import events as ev
from voiceagent.answering.errands import current_errand
from voiceagent.clock import Signal, await_own
from voiceagent.errors import VoiceAgentError
from voiceagent.providers.chat_format import asking_for_json
from voiceagent.providers.protocols import LLM, Extracts
from voiceagent.turns.activity import Activity


class Asides:
    def __init__(self, llm: LLM, timeout_s: float, emit: Callable[[ev.Event], None]) -> None:
        self._emit = emit
        self._llm = llm
        self._timeout_s = timeout_s
        self._call = Activity()
        self._writing: set[int] = set()  # replies that are at the LLM
        self._silent = False  # a reply is committed, and not yet audible
        self._changed = Signal()
        self._asking: set[anyio.CancelScope] = set()

    def observe(self, event: ev.Event) -> None:
        self._call.observe(event)
        match event:
            case ev.TurnOpened() | ev.TurnDismissed():
                pass  # which `_call` has noted
            case ev.Committed(source="turn"):
                self._silent = True
            case ev.LLMRequested():
                self._writing.add(event.reply)
            case ev.LLMEnded():
                self._writing.discard(event.reply)
            case ev.PlaybackStarted() | ev.ReplyEnded():
                self._silent = False
            case ev.HungUp():
                self._call, self._writing = Activity(), set()
            case _:
                return
        if self._busy:
            for scope in self._asking:
                scope.cancel()
        self._changed.wake()

    async def ask[T](self, prompt: str, into: type[T]) -> T:
        adapter = pydantic.TypeAdapter(into)
        # A reply that waits for this answer is not to be waited for.
        extract = self._extract if current_errand() else self._extract_when_free
        json_schema = adapter.json_schema()
        answer = await await_own(extract(prompt, json_schema))
        self._emit(ev.AsideAnswered(anyio.current_time(), prompt, answer, json_schema))
        try:
            return adapter.validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
        except pydantic.ValidationError:
            raise VoiceAgentError(f"the LLM's answer is no {into.__name__}: {answer[:200]!r}") from None

    @property
    def _busy(self) -> bool:
        return self._call.turn_open or self._silent or bool(self._writing)

    async def _extract_when_free(self, prompt: str, schema: dict[str, Any]) -> str:
        """Dropped whenever the user speaks, and made again afterwards."""
        while True:
            await self._changed.until(lambda: not self._busy)
            with anyio.CancelScope() as scope:
                self._asking.add(scope)
                try:
                    return await self._extract(prompt, schema)
                finally:
                    self._asking.remove(scope)

    async def _extract(self, prompt: str, schema: dict[str, Any]) -> str:
        return await extracted(self._llm, prompt, schema, self._timeout_s)


async def extracted(llm: LLM, prompt: str, schema: dict[str, Any], timeout_s: float) -> str:
    with anyio.move_on_after(timeout_s):
        if isinstance(llm, Extracts):
            return await llm.extract(prompt, schema)
        request = asking_for_json(prompt, schema)
        async with aclosing(llm.generate([request], ())) as items:
            return "".join([item async for item in items if isinstance(item, str)])
    raise VoiceAgentError("the LLM did not answer within llm.timeout_s")

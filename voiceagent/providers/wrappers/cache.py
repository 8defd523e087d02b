"""Keeps one voice's synthesised chunks, for all of an agent's conversations, and fills itself while idle."""

import math
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.abc import TaskGroup

from voiceagent.clock import Signal, in_thread
from voiceagent.errors import VoiceAgentError
from voiceagent.net import trace
from voiceagent.profile import Profile
from voiceagent.providers.pacing import earned_by_audio, paced
from voiceagent.providers.protocols import TTS, Speech
from voiceagent.providers.wrappers.shelf import Shelf
from voiceagent.providers.wrappers.usage import ChunkUsage

_LONGEST_S = 30  # of audio in one entry
_QUIET_S = 0.5  # without a request before filling starts: the next chunk is often asked for at once
_MOST_USED = 20
_AFTER_THE_FIRST_S = 0.01  # so that the first listener meets its own deadline

# A reply's chunks are all asked for by one task.
_previous: ContextVar[str | None] = ContextVar("previous", default=None)


@dataclass
class _Synthesis:
    """Under way, and shared by all who want it."""

    pieces: list[Speech] = field(default_factory=list)
    listeners: int = 0
    ended: bool = False
    error: Exception | None = None
    changed: Signal = field(default_factory=Signal)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class PhraseCache:
    def __init__(self, tts: TTS, profile: Profile, tasks: TaskGroup, shelf: Shelf | None = None) -> None:
        self._tts = tts
        self._profile = profile
        self._tasks = tasks
        self._shelf = shelf
        self._kept = OrderedDict[str, list[Speech]]()
        self._making: dict[str, _Synthesis] = {}
        self._usage = ChunkUsage()
        self._last_text = ""
        self._requests = 0
        self._failing = False
        self._filling = anyio.CancelScope()
        self._allowance = profile.cache.fill_chars

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        self._usage.add(_previous.get(), text)
        _previous.set(text)
        self._last_text, self._requests = text, self._requests + 1
        self._filling.cancel()
        try:
            if kept := self._recall(text):
                trace.note(cached=True)
                if self._shelf:
                    self._tasks.start_soon(in_thread, partial(self._shelf.touch, text))
                for piece in kept:
                    yield piece
            else:
                async with aclosing(self._join(text, paid=False)) as pieces:
                    async for piece in pieces:
                        yield piece
        finally:
            self._requests -= 1
            self._filling.cancel()

    async def fill(self, listed: Iterable[str]) -> None:
        """Any request stops it. A phrase is tried once in each quiet spell."""
        unmade = deque(dict.fromkeys(listed))
        if self._shelf:
            unmade += await in_thread(partial(self._shelf.most_used, _MOST_USED))
        while True:
            with anyio.CancelScope() as self._filling:
                if not self._requests:
                    await anyio.sleep(_QUIET_S if self._last_text else 0)
                    # A local synthesiser's guesses would take the cores from the stage that is being waited for.
                    if self._profile.tts.provider != "local" and (likely := self._usage.likely_after(self._last_text)):
                        await self._prepare(likely)
                    while unmade:
                        await self._prepare(unmade[0])
                        unmade.popleft()
                    for text in self._usage.most_used(min(_MOST_USED, self._profile.cache.entries // 2)):
                        await self._prepare(text)
                await anyio.sleep(math.inf)

    async def _prepare(self, text: str) -> None:
        if not (self._failing or self._recall(text)):
            # A failure here will be met, and reported, by a real request.
            with suppress(Exception), anyio.move_on_after(self._profile.tts.timeout_s):
                async with aclosing(self._join(text, paid=True)) as pieces:
                    async for _ in pieces:
                        pass

    def _recall(self, text: str) -> list[Speech] | None:
        if text in self._kept:
            self._kept.move_to_end(text)
        return self._kept.get(text)

    async def _join(self, text: str, paid: bool) -> AsyncGenerator[Speech]:
        """`paid` is out of the allowance for filling."""
        if not (synthesis := self._making.get(text)):
            self._making[text] = synthesis = _Synthesis()
            self._tasks.start_soon(self._make, text, synthesis, paid)
        synthesis.listeners, given = synthesis.listeners + 1, 0
        try:
            while given < len(synthesis.pieces) or not synthesis.ended:
                if given < len(synthesis.pieces):
                    given += 1
                    yield synthesis.pieces[given - 1]
                else:
                    await synthesis.changed.wait()
            if synthesis.error:
                raise synthesis.error
        finally:
            synthesis.listeners -= 1
            if not synthesis.listeners and not synthesis.ended:
                synthesis.scope.cancel()
                del self._making[text]

    async def _make(self, text: str, synthesis: _Synthesis, paid: bool) -> None:
        with synthesis.scope:
            shelved = await in_thread(partial(self._shelf.get, text)) if self._shelf else None
            try:
                if shelved:
                    trace.note(cached=True)
                    synthesis.pieces += shelved
                else:
                    await self._ask(text, synthesis, paid)
            except Exception as error:
                synthesis.error = error
        if synthesis.scope.cancel_called:
            return
        synthesis.ended = True
        del self._making[text]
        synthesis.changed.wake()
        if not synthesis.error and 0 < sum(len(p.samples) / p.rate for p in synthesis.pieces) <= _LONGEST_S:
            self._kept[text] = synthesis.pieces
            if len(self._kept) > self._profile.cache.entries:
                self._kept.popitem(last=False)
            if self._shelf and not (shelved and paid):
                shelf = self._shelf
                await in_thread(partial(shelf.touch, text) if shelved else partial(shelf.put, text, synthesis.pieces))

    async def _ask(self, text: str, synthesis: _Synthesis, paid: bool) -> None:
        if paid and len(text) > self._allowance:
            raise VoiceAgentError("cache.fill_chars is spent")
        self._allowance -= paid * len(text)
        # Listeners come and go, so their deadlines never end it. One who has time left may try again.
        timeout_s = self._profile.tts.timeout_s + _AFTER_THE_FIRST_S
        try:
            async with aclosing(
                paced(self._tts.synthesize(text), timeout_s, earned_by_audio, VoiceAgentError)
            ) as pieces:
                async for piece in pieces:
                    synthesis.pieces.append(piece)
                    synthesis.changed.wake()
        except Exception:
            self._failing = True  # no filling until a request has worked
            raise
        self._failing = not synthesis.pieces

"""Lends llama.cpp's slots to requests, so that each conversation returns to the one that holds its prompt.

llama.cpp's own choice, the longest shared prefix, sends all callers to one slot, since they share the instructions.
A request does not name its conversation, so that is told by what the user has said. A wrong choice only costs time.
"""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio

from voiceagent.clock import Signal
from voiceagent.engine_server.json_route import Overloaded
from voiceagent.providers.chat_format import OPENING

_LONGEST_WAIT_S = 60
_HANDOVER_S = 0.2  # a request may arrive just before the last one of its conversation has been cleared away
_TURNS_COMPARED = 3  # the newest, since old ones are forgotten
_LETTERS_COMPARED = 200
_SETTLED = 0.75  # of a turn's letters; the rest may change as the user goes on


class SlotPool:
    def __init__(self, count: int) -> None:
        self._free = list(range(count))  # the longest unused first
        self._turns: dict[int, list[str]] = {}  # of each slot's last request
        self._vacancy = anyio.Semaphore(count)
        self._returned = Signal()

    @asynccontextmanager
    async def lend(self, messages: Sequence[dict[str, Any]]) -> AsyncIterator[int]:
        """With none free, requests wait in the order that they came."""
        said = [message.get("content") for message in messages if message.get("role") == "user"]
        turns = [_letters(content) for content in said if content != OPENING]

        def claim(slot: int) -> int:
            return _claim(turns, self._turns.get(slot, []))

        own = max([*self._free, *self._turns], key=claim)
        if claim(own):
            with anyio.move_on_after(_HANDOVER_S):
                await self._returned.until(lambda: own in self._free)
        await self._await_vacancy()
        slot = max(self._free, key=claim)
        self._free.remove(slot)
        self._turns[slot] = turns
        try:
            yield slot
        finally:
            self._free.append(slot)
            self._vacancy.release()
            self._returned.wake()

    async def _await_vacancy(self) -> None:
        with anyio.move_on_after(_LONGEST_WAIT_S):
            return await self._vacancy.acquire()
        raise Overloaded(f"no slot of the LLM came free in {_LONGEST_WAIT_S} s; see --slots")


def _claim(turns: list[str], held: list[str]) -> int:
    """0 unless `turns` go on from `held`; and then more, the more of them are the same."""
    openings = [turn[: round(_SETTLED * len(turn))] for turn in held[-_TURNS_COMPARED:]]
    recurring = sum(any(turn.startswith(opening) for turn in turns) for opening in openings)
    return recurring + len({*turns} & {*held}) if 2 * recurring > len(openings) else 0


def _letters(content: object) -> str:
    """Without the punctuation and capitals that a recogniser changes its mind about."""
    if isinstance(content, list):
        content = [part.get("text") for part in content if isinstance(part, dict)]
    return re.sub(r"\W", "", str(content)[:_LETTERS_COMPARED].casefold())

"""Lines of text in place of a microphone. Each is a turn, and is taken once the agent has finished."""

import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing

import anyio

from voiceagent.audio.frames import RATE, Samples
from voiceagent.audio.ports import Report
from voiceagent.events import KEYS, Event, KeyPressed, Notice, ReplyRequested
from voiceagent.turns.activity import Activity

now = anyio.current_time

PRESS = "/press"
_LONGEST_LINE = 16_000  # characters
_MOST_WAITING = 100  # lines
_LOOK_AGAIN_S = 0.02
_BREATH_S = 0.1  # for a hook that has something to add


class Keyboard:
    rate = RATE

    def __init__(self, lines: Iterable[str], stays_s: float = 0) -> None:
        """After keys that may yet become a turn, it waits `stays_s`."""
        self._lines = lines
        self._stays_s = stays_s
        self._waiting = queue.Queue[str | None](_MOST_WAITING)
        self._call = Activity()
        self._free_at = 0.0

    def play(self, reply: int, position: int, samples: Samples) -> None:
        """Its replies are written."""

    def clear(self) -> None:
        """So there is nothing to clear."""

    def notify(self, event: Event) -> None:
        self._call.observe(event)
        self._free_at = max(self._free_at, event.at + _BREATH_S)

    def open(self) -> AbstractAsyncContextManager[AsyncIterator[Report]]:
        return aclosing(self._run())

    async def _run(self) -> AsyncGenerator[Report]:
        threading.Thread(target=self._read, daemon=True).start()  # a terminal's read cannot be cancelled
        while True:
            await anyio.sleep(_LOOK_AGAIN_S)
            is_our_move = self._call.awaits_keys or not self._call.busy
            if self._waiting.empty() or not is_our_move or now() < self._free_at:
                continue
            if (line := self._waiting.get()) is None:
                return
            for report in self._reports(line.strip()):
                yield report

    def _read(self) -> None:
        try:
            for line in self._lines:
                self._waiting.put(line)
        finally:
            self._waiting.put(None)

    def _reports(self, line: str) -> Iterator[Report]:
        command, _, rest = line.partition(" ")
        keys = rest.replace(" ", "").upper()
        if len(line) > _LONGEST_LINE:
            yield Notice(
                now(), "warning", "events", f"A line may be {_LONGEST_LINE} characters; this one was left out."
            )
        elif command != PRESS:
            yield from [ReplyRequested(now(), line)] if line else []
        elif keys and set(keys) <= set(KEYS):
            if self._call.may_become_a_turn(keys):
                self._free_at = now() + self._stays_s + _BREATH_S
            yield from (KeyPressed(now(), key) for key in keys)
        else:
            yield Notice(now(), "warning", "events", f"Write it as {PRESS} 4417#, with digits, * and #.")

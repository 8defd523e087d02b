"""Collects the keys that a caller presses, for a program that waits for them or is about to."""

import math
from collections import deque
from collections.abc import Callable

import anyio

from voiceagent import events as ev
from voiceagent.clock import Signal

now = anyio.current_time

MOST_KEYS = 100
_STALE_S = 30  # keys that nobody has taken by then were meant for something else


class Keypad:
    def __init__(self, wait_s: float, emit: Callable[[ev.Event], None]) -> None:
        self._wait_s = wait_s
        self._emit = emit
        self._pressed: deque[str] = deque(maxlen=MOST_KEYS)
        self._pressed_at = self._heard_at = -math.inf
        self._spare = ""  # the closing key, which people press after a full count too
        self._collector: object | None = None
        self._over = False
        self._changed = Signal()

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.KeyPressed(key=key):
                self._forget_stale()
                if key not in self._spare:
                    self._pressed.append(key)
                self._pressed_at, self._spare = event.at, ""
            case ev.Committed(source="turn") if not self._collector and "#" not in self._pressed:
                self._pressed.clear()  # a stray key, since the caller went on to something else
            case ev.Heard():
                self._heard_at = event.at
            case ev.HungUp():
                self._over = True
            case _:
                return
        self._changed.wake()

    async def collect(self, count: int, until: str) -> str:
        """The keys answer the newest question, so an older wait ends with what it has."""
        self._forget_stale()
        self._collector = collector = object()
        self._changed.wake()
        self._emit(ev.KeysAwaited(now(), True))
        try:
            return await self._collect(count, until, collector)
        finally:
            if self._collector is collector:
                self._collector = None
                self._emit(ev.KeysAwaited(now(), False))

    def take_unclaimed(self) -> str:
        if self._collector:
            return ""
        keys = "".join(self._pressed)
        self._pressed.clear()
        return keys

    async def _collect(self, count: int, until: str, collector: object) -> str:
        keys, began = "", now()
        while len(keys) < count:
            if not await self._has_key(began, collector):
                return keys
            key = self._pressed.popleft()
            if key in until:
                return keys
            keys += key
        if not self._pressed:
            self._spare = until
        elif self._pressed[0] in until:
            self._pressed.popleft()
        return keys

    async def _has_key(self, began: float, collector: object) -> bool:
        """The caller's time runs from their last key, or from the agent's last word."""
        while self._collector is collector and not (self._pressed or self._over):
            with anyio.CancelScope(deadline=max(began, self._pressed_at, self._heard_at) + self._wait_s) as waiting:
                await self._changed.wait()
            if waiting.cancelled_caught:
                break
        return self._collector is collector and bool(self._pressed)

    def _forget_stale(self) -> None:
        if now() > self._pressed_at + _STALE_S:
            self._pressed.clear()
            self._spare = ""

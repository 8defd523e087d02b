"""Makes a typed turn of the keys that no code is waiting for."""

from collections.abc import Callable

import anyio

from voiceagent import events as ev
from voiceagent.clock import Alarm
from voiceagent.core.graph import Extension
from voiceagent.core.keypad import Keypad
from voiceagent.profile import Keys

_PAUSE_S = 3  # without a key, which ends a number as "#" does


def wait_for_a_turn(settings: Keys) -> float:
    """How long after a key a turn may come of it."""
    return _PAUSE_S if settings.as_turns else 0


class KeyedTurns(Extension):
    def __init__(self, keypad: Keypad, submit: Callable[[ev.Event], None]) -> None:
        self._keypad = keypad
        self._submit = submit
        self._alarm = Alarm()

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.KeyPressed):
            self._alarm.set(event.at if event.key == "#" else event.at + _PAUSE_S)

    async def run(self) -> None:
        while True:
            await self._alarm.wait()
            if number := self._keypad.take_unclaimed().replace("#", " ").strip():
                self._submit(ev.ReplyRequested(anyio.current_time(), number))

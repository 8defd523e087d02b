"""Prompts a caller who says nothing, and then hangs up."""

from collections.abc import Callable

import anyio

from voiceagent import events as ev
from voiceagent.clock import Alarm
from voiceagent.core.graph import Extension
from voiceagent.profile import Idle
from voiceagent.turns.activity import Activity

now = anyio.current_time


class IdleWatch(Extension):
    def __init__(self, settings: Idle, submit: Callable[[ev.Event], None]) -> None:
        self._settings = settings
        self._submit = submit
        self._call = Activity()
        self._alarm = Alarm()
        self._silent_since = now()
        self._prompted = self._muted = False

    def observe(self, event: ev.Event) -> None:
        self._call.observe(event)
        match event:
            # A noise without words is no sign of life: a television would keep the line open.
            case ev.Committed(source="turn") | ev.KeyPressed():
                self._silent_since, self._prompted = event.at, False
            case ev.TurnDismissed() if event.text:
                self._silent_since, self._prompted = event.at, False
            case ev.ReplyEnded() | ev.HoldRequested():
                self._silent_since = event.at
            case ev.MuteRequested(muted=muted):
                self._silent_since, self._muted = event.at, muted
        self._set_alarm()

    async def run(self) -> None:
        while True:
            self._set_alarm()
            await self._alarm.wait()
            if not self._prompt_is_next:
                self._submit(ev.HangUpRequested(now(), "idle"))
                return
            self._silent_since, self._prompted = now(), True
            if self._settings.prompt:
                self._submit(ev.SayRequested(now(), self._settings.prompt))

    @property
    def _prompt_is_next(self) -> bool:
        return bool(self._settings.after_s) and not self._prompted

    def _set_alarm(self) -> None:
        wait_s = self._settings.after_s if self._prompt_is_next else self._settings.hang_up_s
        if self._call.busy or self._muted or not wait_s:
            self._alarm.unset()
        else:
            self._alarm.set(self._silent_since + wait_s)

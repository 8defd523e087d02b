"""Gives each user turn to `on_turn`, once: when its reply is under way, and the user can no longer add to it."""

import math

import anyio

from voiceagent import events as ev
from voiceagent.answering.role import Hook
from voiceagent.core.graph import Extension
from voiceagent.extensions.application import Application
from voiceagent.extensions.user_turn import UserTurn
from voiceagent.turns.activity import Activity
from voiceagent.turns.floor import LATEST_GOING_ON_S

_MOST_WAITING = 100
_NOTICING_S = 0.4  # that speech has begun, at the slowest


class OnTurn(Extension):
    lasting = True

    def __init__(self, application: Application, timeout_s: float) -> None:
        self._application = application
        self._timeout_s = timeout_s
        self._add, self._waiting = anyio.create_memory_object_stream[tuple[Hook, UserTurn]](_MOST_WAITING)
        self._call = Activity()
        self._hook: Hook | None = None  # of the agent that was given the turn, whoever has taken over since
        self._unanswered = self._after = ""
        self._whole_at = math.inf
        self._grace = anyio.CancelScope(shield=True)  # a cancelled call still lets the waiting turns finish

    def observe(self, event: ev.Event) -> None:
        self._call.observe(event)
        match event:
            case ev.Committed(source="turn"):
                self._take(event.text)
            case ev.PlaybackStarted():
                self._whole_at = event.audible + LATEST_GOING_ON_S + _NOTICING_S
            case ev.Heard() if event.at >= self._whole_at and not self._call.turn_open:
                self._hand_over()
            case ev.ReplyEnded():
                was_answered = self._whole_at < math.inf or event.heard or event.ending == "finished"
                self._whole_at = math.inf
                if was_answered and not event.too_soon:
                    self._hand_over()
            case ev.HungUp():
                self._take(event.unanswered)
                self._hand_over()
                self._add.close()
                self._grace.deadline = event.at + self._timeout_s

    async def run(self) -> None:
        """One turn at a time, in order."""
        with self._grace, self._waiting:
            async for hook, turn in self._waiting:
                await self._application.call_hook("on_turn", hook, turn)
        if self._grace.cancelled_caught:
            self._tell("on_turn work was unfinished when tools.timeout_s ran out, and was cancelled.")

    def _take(self, text: str) -> None:
        if not self._unanswered:
            self._hook, self._after = self._application.hooks.on_turn, self._application.last_heard
        self._unanswered = f"{self._unanswered} {text}".strip()

    def _hand_over(self) -> None:
        text, self._unanswered = self._unanswered, ""
        if not (text and self._hook):
            return
        try:
            self._add.send_nowait((self._hook, UserTurn(text, self._after, self._application.conversation)))
        except anyio.WouldBlock:
            self._tell(f"on_turn is {_MOST_WAITING} turns behind, so this one is left out.")
        except anyio.BrokenResourceError:  # its task has been cancelled, as by a second Ctrl-C
            pass

    def _tell(self, text: str) -> None:
        self._application.tell("on_turn", text)

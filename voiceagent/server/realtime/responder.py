"""Starts and cancels the responses that a Realtime client asks for."""

from contextlib import suppress

import anyio

from voiceagent import events as ev
from voiceagent.core.graph import Graph
from voiceagent.server.realtime.editor import Editor
from voiceagent.server.realtime.functions import ClientFunctions
from voiceagent.server.realtime.narrator import Narrator
from voiceagent.server.realtime.refusals import Refusal, validated
from voiceagent.server.realtime.settings import ResponseOptions
from voiceagent.server.realtime.steering import Steering
from voiceagent.server.wire import Json
from voiceagent.transports.remote import Remote

now = anyio.current_time

_CROSSING_S = 2  # a cancel that comes this soon after a response's end was sent before the client knew of that


class Responder:
    def __init__(
        self,
        narrator: Narrator,
        functions: ClientFunctions,
        steering: Steering,
        editor: Editor,
        remote: Remote,
        call: Graph,
    ) -> None:
        self._narrator = narrator
        self._functions = functions
        self._steering = steering
        self._editor = editor
        self._remote = remote
        self._call = call
        self._committed = False  # a spoken turn, which has yet to be heard to its end
        self._owed = False  # a response, when it has been
        self._deferred: ResponseOptions | None = None  # until the agent has finished what it says unasked

    def takes_commit(self) -> bool:
        """Whether the commit is of speech whose end the server will find by itself."""
        detecting = self._narrator.settings.audio.input.turn_detection
        self._committed = bool(detecting and (self._remote.has_backlog or self._narrator.user_item))
        return self._committed

    async def create(self, fields: Json) -> None:
        if fields.get("conversation") == "none" or fields.get("input"):
            raise Refusal("invalid_value", "A response cannot have its own conversation or input.", "response")
        permitted = self._steering.permissions.filter_response_options(fields)
        await self._respond(validated(ResponseOptions, permitted, "response"))

    async def _respond(self, options: ResponseOptions) -> None:
        committed, self._committed = self._committed, False
        if self._narrator.items.holds_words:  # they interrupt, as spoken ones do
            await self._begin(options)
        elif waiting := self._functions.waiting_reply:
            self._steering.steer(options, waiting)
            self._narrator.open_response(asked_for=True)
            await self._functions.hand_over()
        elif committed or self._narrator.user_item:
            self._steering.steer(options)
            self._owed = True
        elif self._narrator.response and self._narrator.source != "turn":  # a client cannot foresee a greeting
            self._deferred = options
        elif self._narrator.response:
            raise Refusal("conversation_already_has_active_response", "Cancel the active response, or wait for it.")
        else:
            await self._begin(options)

    def cancel(self, id: object) -> None:
        active, self._deferred = self._narrator.response, None
        if active and id in (None, active["id"]):
            self._call.dispatcher.submit(ev.StopRequested(now()))
        elif now() > self._narrator.closed_at + _CROSSING_S:
            # LiveKit knows this error by its first two words.
            raise Refusal("response_cancel_not_active", "Cancellation failed: there is no such active response.")

    def silence(self) -> None:
        if self._narrator.speaking:
            self._call.dispatcher.submit(ev.StopRequested(now()))

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed(source="turn"):
                self._committed = self._owed = False
            case ev.ReplyEnded() if self._deferred:
                self._call.tasks.start_soon(self._respond_late, self._deferred)
                self._deferred = None
            case ev.TurnDismissed():
                self._committed = False
                may_get_a_reply = self._call.dispatcher.floor.kept is not None or self._remote.has_backlog
                if self._owed and (self._narrator.items.holds_words or not may_get_a_reply):
                    self._owed = False
                    self._editor.request_reply()

    async def _respond_late(self, options: ResponseOptions) -> None:
        with suppress(Refusal):  # a turn has come between, and its response will do
            await self._respond(options)

    async def _begin(self, options: ResponseOptions) -> None:
        await self._functions.hand_over()
        self._owed = False
        self._steering.steer(options)
        self._editor.request_reply()

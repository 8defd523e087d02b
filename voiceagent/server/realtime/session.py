"""A Realtime client's call: hands each of its events to the part that obeys it."""

from collections.abc import Mapping

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn
from voiceagent.audio.playout import Playout
from voiceagent.core.conversation import Identity
from voiceagent.core.graph import Graph
from voiceagent.profile import Profile
from voiceagent.server.identity import filter_parameters
from voiceagent.server.realtime.editor import Editor
from voiceagent.server.realtime.functions import ClientFunctions
from voiceagent.server.realtime.holding import Holding
from voiceagent.server.realtime.input_buffer import InputBuffer
from voiceagent.server.realtime.items import new_id
from voiceagent.server.realtime.narrator import RATE, Narrator, error_event
from voiceagent.server.realtime.permissions import Permissions
from voiceagent.server.realtime.refusals import Refusal, storable
from voiceagent.server.realtime.responder import Responder
from voiceagent.server.realtime.steering import Steering
from voiceagent.server.wire import Json, PastLimit, TrackAudio, Wire
from voiceagent.transports.remote import Remote

_SUPPORTED = (
    "session.update",
    *(f"input_audio_buffer.{verb}" for verb in ("append", "commit", "clear")),
    *(f"conversation.item.{verb}" for verb in ("create", "retrieve", "truncate", "delete")),
    *(f"response.{verb}" for verb in ("create", "cancel")),
    *(f"voiceagent.{noun}" for noun in ("played", "delay", "ping", "key")),
)


class _Parts:
    """Those that need the conversation, which begins after the session does."""

    def __init__(
        self, narrator: Narrator, functions: ClientFunctions, permissions: Permissions, remote: Remote, call: Graph
    ) -> None:
        self.audio = InputBuffer(narrator, remote, call)
        self.steering = Steering(narrator, functions, permissions, call)
        self.editor = Editor(narrator, functions, self.steering, remote, call)
        self.responder = Responder(narrator, functions, self.steering, self.editor, remote, call)


class Session:
    transfers = None

    def __init__(
        self,
        wire: Wire,
        profile: Profile,
        recorded: bool,
        parameters: Mapping[str, str],
        permissions: Permissions,
        track: Playout | None = None,
    ) -> None:
        """`parameters` are those of its URL. Over WebRTC, audio goes to the `track` and not into events."""
        extended = parameters.get("voiceagent") == "1"
        self._narrator = narrator = Narrator(wire, extended, lambda time: self.remote.audio_ms(time), track)
        self.guest = self._functions = ClientFunctions(narrator)
        self.hold = Holding(narrator, permissions, extended)
        self.send_audio, self.send_clear = narrator.send_audio, narrator.send_clear
        self.remote = Remote(self, RATE, reports=extended and not track, keep_speaker=recorded)
        self._has_track = bool(track)
        self._rtt_s = self._clients_delay_s = 0.0
        self._query_params = filter_parameters(parameters)
        self._permissions = permissions
        self._wire = wire
        self._id = new_id("sess")
        self._parts: _Parts | None = None

    @staticmethod
    def farewell(why: PastLimit) -> Json:
        """SDKs seldom show why a socket closed."""
        return error_event(why.code, str(why))

    async def begin(self) -> Identity:
        self._show_settings("session.created")
        grant = self._permissions.grant
        return Identity(grant.caller if grant else self._query_params, query_params=self._query_params)

    def attach_graph(self, graph: Graph) -> None:
        self._parts = _Parts(self._narrator, self._functions, self._permissions, self.remote, graph)
        if self._permissions.grant and self._permissions.grant.session:
            self._parts.steering.apply_settings(self._permissions.signed_settings)
            self._show_settings("session.updated")

    def notify(self, event: ev.Event) -> None:
        self._narrator.notify(event)
        self._functions.observe(event)
        if isinstance(event, ev.NetworkMeasured):
            self._rtt_s = event.rtt_s or 0
            self.remote.expect_delay(self._rtt_s + self._clients_delay_s)
        if self._parts:
            for part in (self._parts.steering, self._parts.editor, self._parts.responder):
                part.observe(event)

    def show_turn(self, turn: Turn) -> None:
        self._narrator.send("voiceagent.turn", latency_ms=turn.latency_ms, stages_ms=turn.stages_ms)

    async def handle(self, message: Json, graph: Graph) -> None:
        assert self._parts, "attach_graph must precede handle"
        if isinstance(audio := message.get("track"), TrackAudio):
            return await self._parts.audio.hear(*audio)
        try:
            await self._obey(storable(message), self._parts, graph)
        except Refusal as refusal:
            self._wire.send(error_event(*refusal.args, cause=message.get("event_id")))

    async def _obey(self, message: Json, parts: _Parts, call: Graph) -> None:
        match message.get("type"), message:
            case "input_audio_buffer.append", {"audio": str(audio)}:
                await parts.audio.append(audio)
            case "voiceagent.played", {"clears": int(clears), "samples": int(samples), "delay_ms": int(delay_ms)}:
                self.remote.played(clears, samples, _believable_s(delay_ms))
            case "voiceagent.delay", {"delay_ms": int(delay_ms)}:
                self._clients_delay_s = _believable_s(delay_ms)
                self.remote.expect_delay(self._rtt_s + self._clients_delay_s)
            case "voiceagent.ping", _:
                self._narrator.send("voiceagent.pong")
            case "voiceagent.key", {"key": str(key)}:
                if key not in set(ev.KEYS):
                    raise Refusal("invalid_value", f"A key must be one of {ev.KEYS}.", "key")
                call.ear.press(key)
            case "input_audio_buffer.commit", _:
                if not parts.responder.takes_commit():
                    await parts.audio.commit()
            case "input_audio_buffer.clear", _:
                parts.audio.clear()
            case "session.update", {"session": dict(changes)}:
                parts.steering.update(changes)
                self._show_settings("session.updated")
            case "conversation.item.create", {"item": dict(item)}:
                parts.editor.create(item, message.get("previous_item_id"))
            case "conversation.item.retrieve", {"item_id": str(id)}:
                parts.editor.retrieve(id)
            case "conversation.item.truncate", {"item_id": str(id), "audio_end_ms": int(ms)}:
                parts.editor.truncate(id, ms)
            case "conversation.item.delete", {"item_id": str(id)}:
                parts.editor.delete(id)
            case "response.create", _ if isinstance(options := message.get("response") or {}, dict):
                await parts.responder.create(options)
            case "response.cancel", _:
                parts.responder.cancel(message.get("response_id"))
            case "output_audio_buffer.clear", _ if self._has_track:
                parts.responder.silence()
            case str(kind), _ if kind in _SUPPORTED:
                raise Refusal("invalid_value", f"A field of {kind} is missing, or has the wrong type.")
            case str(kind), _:
                raise Refusal("unsupported_event", f"{kind[:80]!r} is not one of {', '.join(_SUPPORTED)}.", "type")
            case _:
                raise Refusal("invalid_event", "An event must be a JSON object with a type.", "type")

    def _show_settings(self, kind: str) -> None:
        self._narrator.send(kind, session=self._narrator.settings.shown(self._id))


def _believable_s(delay_ms: int) -> float:
    return min(max(delay_ms, 0), 1000) / 1000

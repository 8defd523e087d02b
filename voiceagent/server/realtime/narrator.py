"""Tells a Realtime client what the conversation does.

A client cannot pause. So speech over a reply ends its response, and a reply that resumes is a new response.
"""

import base64
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio

from voiceagent import events as ev
from voiceagent.audio.frames import Resampler, Samples, silence
from voiceagent.audio.pcm import Law
from voiceagent.audio.playout import Playout
from voiceagent.server.realtime.items import Items, Listed, Stage, message_item, new_id
from voiceagent.server.realtime.settings import LAW_RATE, PCM_RATE, Settings
from voiceagent.server.wire import Json, Wire

RATE = PCM_RATE
_DELTA = RATE // 2
_TRUNCATABLE_ITEMS = 16
_REMEMBERED_CALL_IDS = 2000
_LONGEST_CALL_ID = 32  # LiveKit shortens any longer one in its output


def error_event(code: str, message: str, param: str | None = None, *, cause: object = None) -> Json:
    """`cause` is the id of the client's event."""
    event_id = cause[:512].encode(errors="replace").decode() if isinstance(cause, str) else None
    error = {"code": code, "message": message, "param": param, "event_id": event_id}
    kind = "server_error" if code.startswith("server") else "invalid_request_error"
    return {"type": "error", "event_id": new_id("event"), "error": {"type": kind, **error}}


@dataclass
class Item:
    """One assistant item: a stretch of a reply."""

    id: str
    reply: int
    audible: bool
    remembered: bool  # an apology is not
    start: int  # in the reply's text
    law: Law | None
    resample: Resampler | None
    text: str = ""
    length: int = 0
    places: list[tuple[int, int]] = field(default_factory=list)  # in the item, and in the reply; cues have none

    def position(self, offset: int) -> int | None:
        start, position = max((place for place in self.places if place[0] <= offset), default=(0, None))
        return None if position is None else position + offset - start


class Narrator:
    def __init__(self, wire: Wire, extended: bool, audio_ms: Callable[[float], int], track: Playout | None) -> None:
        """An `extended` client also gets the `voiceagent.` events. With a `track`, no event holds audio."""
        self.settings = Settings()
        self.response: Json | None = None
        self.closed_at = -math.inf  # the last response
        self.speaking: Item | None = None
        self.spoken = OrderedDict[str, Item]()  # the latest
        self.items = Items()
        self.metadata: dict[str, str] | None = None  # of the response that the client is waiting for
        self.request: ev.ReplyRequested | None = None  # the client's latest, whose words are items already
        self.user_item = ""  # while a spoken turn is open
        self.source: ev.Source = "turn"  # of the latest reply
        self._written = False
        self._wire = wire
        self._extended = extended
        self._audio_ms = audio_ms
        self._track = track
        self._track_is_in_use = False  # by this response
        self._call_ids = deque[str](maxlen=_REMEMBERED_CALL_IDS)
        self._onset = self._speech_end = 0.0
        self._reply, self._told = 0, ""
        self._failure: tuple[int, str] | None = None  # a reply, and its stage
        self._deaf = False

    def send(self, kind: str, **fields: object) -> None:
        if self._extended or not kind.startswith("voiceagent."):
            self._wire.send({"type": kind, "event_id": new_id("event"), **fields})

    def add_item(self, listed: Listed, after: str | None = None) -> None:
        self.items.add(listed, after)
        for stage in ("added", "done"):
            self._send_item(stage, listed)

    def add_speech(self, id: str, text: str, seconds: float, stage: Stage) -> None:
        listed = self._commit_speech(id)
        listed.shown = message_item(id, "user", "completed", {"type": "input_audio", "transcript": text})
        listed.message, listed.stage = ev.Message("user", text) if text else None, stage
        self._send_item("done", listed)
        usage = {"type": "duration", "seconds": round(seconds, 3)}
        transcribed = "conversation.item.input_audio_transcription.completed"
        self.send(transcribed, item_id=id, content_index=0, transcript=text, usage=usage)

    def add_failed_speech(self, id: str) -> None:
        self._send_item("done", self._commit_speech(id))
        self.send(
            "conversation.item.input_audio_transcription.failed", item_id=id, content_index=0, error=_fault("ASR")
        )

    def open_response(self, asked_for: bool = False) -> Json:
        if not self.response:
            self.response = {"id": new_id("resp"), "object": "realtime.response", "status": "in_progress", "output": []}
            self.response["output_modalities"] = ["text" if self._written else "audio"]
            if asked_for:
                self.response["metadata"], self.metadata = self.metadata, None
            self.send("response.created", response=self.response)
        return self.response

    def call_functions(self, calls: Sequence[ev.ToolCall]) -> None:
        self._close_item("completed")
        for call in calls:
            item = {"id": new_id("item"), "object": "realtime.item", "type": "function_call", "status": "in_progress"}
            item |= {"call_id": self._call_id(call), "name": call.name, "arguments": ""}
            self._add_output(Listed(item, self.items.take_call(call), self._reply))
            about, arguments = self._where(item["id"]) | {"call_id": item["call_id"]}, call.arguments or "{}"
            self.send("response.function_call_arguments.delta", **about, delta=arguments)
            self.send("response.function_call_arguments.done", **about, name=call.name, arguments=arguments)
            self._finish_output(item | {"arguments": arguments, "status": "completed"})
        self._close_response("completed")

    def send_audio(self, reply: int, position: int, samples: Samples) -> None:
        item = self._open_item()
        if reply:
            item.places.append((item.length, position))
        item.length += len(samples)
        if self._track:
            return self._play(self._track, reply, position, samples)
        for start in range(0, len(samples), _DELTA):
            self._send_delta(item, samples[start : start + _DELTA])

    def announce(self, text: str, samples: Samples, settings: Settings) -> None:
        """A whole response from before the conversation, which the LLM never sees."""
        in_force, self.settings = self.settings, settings
        self.source, self._written, self._told = "clip", "text" in settings.output_modalities, ""
        if self._track and not self._written:
            self._track.play(0, 0, samples)  # with no events of the track's, since its end is not followed
        elif not self._written:
            self.send_audio(0, 0, samples)
        self._send_words(text)
        self._close_response("completed")
        self.settings = in_force

    def send_clear(self, count: int) -> None:
        if self._track:
            self._track.clear()
        else:
            self.send("voiceagent.cleared", clears=count)

    def notify(self, event: ev.Event) -> None:
        self._follow_user(event)
        self._follow_reply(event)
        if isinstance(event, ev.NetworkMeasured):
            self.send("voiceagent.network", path=event.path)

    def _play(self, track: Playout, reply: int, position: int, samples: Samples) -> None:
        track.play(reply, position, samples)
        if not self._track_is_in_use:
            self._track_is_in_use = True
            self.send("output_audio_buffer.started", response_id=self.open_response()["id"])

    def _follow_user(self, event: ev.Event) -> None:
        match event:
            case ev.TurnOpened(onset=onset):
                self.user_item, self._onset, self._speech_end, self._deaf = new_id("item"), onset, onset, False
                start = self._audio_ms(onset)
                self.send("input_audio_buffer.speech_started", item_id=self.user_item, audio_start_ms=start)
            case ev.FinalRequested(speech_end=speech_end):
                self._speech_end = speech_end
            case ev.Transcript(text=text) if self.user_item:
                self.send("voiceagent.transcript", item_id=self.user_item, transcript=text)
            case ev.TranscriptFailed():
                self._deaf = True
            case ev.TurnDismissed(kept=True, text=text):
                self._end_turn(text, "kept" if self.settings.detection.create_response else "held")
            case ev.TurnDismissed(text="") if self._deaf:
                self.add_failed_speech(self._stop_speech())
            case ev.TurnDismissed():
                self._stop_speech()
            case ev.ReplyRequested(text=text) if text and event is not self.request:
                self.items.add(Listed({}, ev.Message("user", text), stage="kept"))
            case ev.Committed(source="turn", text=text):
                kept = self.items.move_on("kept", "in history")
                if self.user_item:
                    self._end_turn(text.removeprefix(kept).strip() or text, "in history")

    def _follow_reply(self, event: ev.Event) -> None:
        match event:
            case ev.TurnOpened() if self.settings.detection.interrupt_response:
                self._close_response("cancelled", reason="turn_detected")
            case ev.Committed():
                self._reply, self.source, self._written, self._told = event.reply, event.source, event.written, ""
                self.open_response(asked_for=event.source == "turn")
            case ev.Heard(text=text) if self.speaking or self._written:
                self._send_words(text)
            case ev.Heard(reply=reply, text=text):
                self._reword(reply, text)
            case ev.ToolStarted(call=call):
                self.items.start_call(event, self.speaking.id if self.speaking else None)
                self.send("voiceagent.tool", call_id=call.id, name=call.name, status="running")
            case ev.ToolEnded(call=call, outcome=outcome):
                self.items.end_call(event)
                status = "done" if outcome == "done" else "failed"
                self.send("voiceagent.tool", call_id=call.id, name=call.name, status=status)
            case ev.LLMEnded(outcome="failed") | ev.TTSEnded(outcome="failed"):
                self._failure = event.reply, "LLM" if isinstance(event, ev.LLMEnded) else "TTS"
            case ev.ReplyEnded(ending="cancelled"):
                self._close_response("cancelled", reason="client_cancelled")
            case ev.ReplyEnded(interrupted=True):
                self._close_response("cancelled", reason="turn_detected")
            case ev.ReplyEnded(reply=reply) if self._failure and self._failure[0] == reply:
                self.open_response()  # it may have ended with its calls, and the client must still be told
                self._close_response("failed", error=_fault(self._failure[1]))
            case ev.ReplyEnded():
                self._close_response("completed")

    def _end_turn(self, text: str, stage: Stage) -> None:
        self.add_speech(self._stop_speech(), text, self._speech_end - self._onset, stage)

    def _commit_speech(self, id: str) -> Listed:
        """The transcript follows in its own event, and LiveKit would add the two together."""
        self.send("input_audio_buffer.committed", item_id=id, previous_item_id=self.items.id_before(None))
        listed = Listed(message_item(id, "user", "completed", {"type": "input_audio", "transcript": None}))
        self.items.add(listed)
        self._send_item("added", listed)
        return listed

    def _call_id(self, call: ev.ToolCall) -> str:
        """Clients skip a call whose id they have seen before, and some LLMs repeat theirs."""
        is_fit = 0 < len(call.id) <= _LONGEST_CALL_ID and call.id not in self._call_ids
        self._call_ids.append(call.id if is_fit and not self.items.call_with(call.id) else new_id("call"))
        return self._call_ids[-1]

    def _reword(self, reply: int, heard: str) -> None:
        """The far speaker has said how much of a reply it played."""
        end = len(heard)
        for item in reversed(self.spoken.values()):
            if item.reply != reply:
                continue
            item.text, end = heard[item.start : end], min(end, item.start)
            self._keep_words(item)

    def _keep_words(self, item: Item) -> None:
        if listed := self.items.find(item.id):
            listed.shown = listed.shown | {"content": [_part(item, "output_")]}
            message = ev.Message("assistant", item.text.strip(), listed.shown["status"] == "incomplete")
            listed.message = message if item.remembered and message.text else None

    def _send_words(self, heard: str) -> None:
        if delta := heard[len(self._told) :]:
            item = self._open_item()
            self._told, item.text = heard, item.text + delta
            kind = "output_audio_transcript" if item.audible else "output_text"
            self._send_part(f"response.{kind}.delta", item, delta=delta)

    def _stop_speech(self) -> str:
        id, self.user_item = self.user_item, ""
        if id:
            self.send("input_audio_buffer.speech_stopped", item_id=id, audio_end_ms=self._audio_ms(self._speech_end))
        return id

    def _open_item(self) -> Item:
        if not self.speaking:
            law = None if self._track else self.settings.audio.output.format.law
            remembered = self.source not in ("apology", "clip")
            resample = Resampler(RATE, LAW_RATE) if law else None
            item = Item(new_id("item"), self._reply, not self._written, remembered, len(self._told), law, resample)
            self.speaking = self.spoken[item.id] = item
            if len(self.spoken) > _TRUNCATABLE_ITEMS:
                self.spoken.popitem(last=False)
            self._add_output(Listed(message_item(item.id, "assistant", "in_progress"), reply=self._reply))
            self._send_part("response.content_part.added", item, part=_part(item, ""))
        return self.speaking

    def _close_item(self, status: str) -> None:
        item, self.speaking = self.speaking, None
        if not item:
            return
        if item.audible:
            self._send_delta(item, silence(0), last=True)
            self._send_part("response.output_audio.done", item)
            self._send_part("response.output_audio_transcript.done", item, transcript=item.text)
        else:
            self._send_part("response.output_text.done", item, text=item.text)
        self._send_part("response.content_part.done", item, part=_part(item, ""))
        self._finish_output(message_item(item.id, "assistant", status, _part(item, "output_")))
        self._keep_words(item)

    def _close_response(self, status: str, **details: object) -> None:
        if self.response:
            self._close_item("completed" if status == "completed" else "incomplete")
            ending = {"status": status, "status_details": {"type": status, **details} if details else None}
            self.send("response.done", response=self.response | ending)
            if self._track_is_in_use:
                self._track_is_in_use = False
                how = "cleared" if status == "cancelled" else "stopped"
                self.send(f"output_audio_buffer.{how}", response_id=self.response["id"])
            self.response, self.closed_at = None, anyio.current_time()

    def _add_output(self, listed: Listed) -> None:
        (response := self.open_response())["output"].append(listed.shown)
        index = len(response["output"]) - 1
        self.send("response.output_item.added", response_id=response["id"], output_index=index, item=listed.shown)
        self.items.add(listed)
        self._send_item("added", listed)

    def _finish_output(self, item: Json) -> None:
        (response := self.open_response())["output"][-1] = item
        index = len(response["output"]) - 1
        self.send("response.output_item.done", response_id=response["id"], output_index=index, item=item)
        if listed := self.items.find(item["id"]):
            listed.shown = item
            self._send_item("done", listed)

    def _send_item(self, stage: str, listed: Listed) -> None:
        self.send(f"conversation.item.{stage}", previous_item_id=self.items.id_before(listed), item=listed.shown)

    def _where(self, item_id: str) -> Json:
        response = self.open_response()
        return {"response_id": response["id"], "item_id": item_id, "output_index": len(response["output"]) - 1}

    def _send_delta(self, item: Item, piece: Samples, last: bool = False) -> None:
        samples = item.resample(piece, last) if item.resample else piece
        if data := item.law.encode(samples) if item.law else samples.astype("<i2").tobytes():
            self._send_part("response.output_audio.delta", item, delta=base64.b64encode(data).decode())

    def _send_part(self, kind: str, item: Item, **fields: object) -> None:
        self.send(kind, **self._where(item.id), content_index=0, **fields)


def _fault(stage: str) -> Json:
    """Never an `error` event, after which Pipecat stops reading. The cause may name our servers."""
    message = f"The {stage} failed; the server's log has the cause."
    return {"type": "server_error", "code": "server_provider_failed", "message": message}


def _part(item: Item, prefix: str) -> Json:
    if item.audible:
        return {"type": f"{prefix}audio", "transcript": item.text}
    return {"type": f"{prefix}text", "text": item.text}

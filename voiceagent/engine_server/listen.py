"""Deepgram's live protocol in front of a recogniser. Audio is cut into segments, and each ends in a final result."""

import hashlib
import json
import math
import uuid
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import anyio
import numpy as np
import pydantic
from starlette.websockets import WebSocket, WebSocketDisconnect

from voiceagent.audio.frames import FRAME, RATE, Downsampler, Samples, level_db, silence, to_float
from voiceagent.audio.pcm import PcmStream, from_mulaw
from voiceagent.hearing.listener import detector_for
from voiceagent.net.access import refusal
from voiceagent.profile import Profile
from voiceagent.providers.local.whisper import Whisper
from voiceagent.providers.protocols import ASR, Hypothesis, Utterance

_MOST_STREAMS = 32
_IDLE_S = 10
_PREROLL = RATE // 2
_LONGEST_SEGMENT = 60 * RATE
_SHORTEST_PAUSE_MS = 300  # Whisper makes little of fragments


class _Query(pydantic.BaseModel):
    encoding: Literal["linear16", "mulaw"]
    sample_rate: int = pydantic.Field(ge=8000, le=48_000)
    channels: int = pydantic.Field(1, ge=1, le=1)
    language: str = ""
    interim_results: bool = False
    vad_events: bool = False
    endpointing: Annotated[int, pydantic.Field(ge=0)] | bool = 10
    utterance_end_ms: int = pydantic.Field(0, ge=0)


@dataclass
class _Segment:
    utterance: Utterance  # its start counts from the stream's
    spoken: tuple[float, float] | None = None
    ending: str = ""  # "speech_final" or "from_finalize"


class Listen:
    def __init__(self, profile: Profile, asr: Whisper) -> None:
        self._profile = profile
        self._asr = asr
        self._streams = 0

    async def serve(self, socket: WebSocket) -> None:
        try:
            query = _Query.model_validate(dict(socket.query_params))
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            return await socket.send_denial_response(refusal(400, f"{fault['loc'][0]}: {fault['msg']}"))
        if query.language.partition("-")[0] not in ("", self._profile.language):
            return await socket.send_denial_response(
                refusal(400, f"language: this server has {self._profile.language}")
            )
        if self._streams >= _MOST_STREAMS:
            return await socket.send_denial_response(refusal(429, f"over {_MOST_STREAMS} streams at once"))
        terms = [*socket.query_params.getlist("keyterm"), *socket.query_params.getlist("keywords")]
        asr = self._asr.expecting([term[:100] for term in terms[:100]]) if terms else self._asr
        self._streams += 1
        try:
            await _Stream(socket, query, self._profile, asr).run()
        except* WebSocketDisconnect:
            pass
        finally:
            self._streams -= 1


class _Stream:
    def __init__(self, socket: WebSocket, query: _Query, profile: Profile, asr: ASR) -> None:
        self._socket, self._query, self._asr, self._model = socket, query, asr, profile.asr.model
        self._id, self._digest = str(uuid.uuid4()), hashlib.sha256()
        self._decode = from_mulaw if query.encoding == "mulaw" else PcmStream(query.sample_rate).feed
        self._resample = Downsampler(query.sample_rate) if query.sample_rate != RATE else None
        self._vad = detector_for(
            profile.vad.model_copy(update={"pause_ms": max(query.endpointing, _SHORTEST_PAUSE_MS)})
        )
        self._pause_s = max(query.endpointing, _SHORTEST_PAUSE_MS) / 1000
        self._heard = 0  # samples
        self._unframed = self._before = silence(0)
        self._speaking = False
        self._open: _Segment | None = None
        self._utterance_ends = math.inf
        # When recognition falls behind, this fills, and the client is no longer read.
        self._add, self._segments = anyio.create_memory_object_stream[_Segment | dict[str, Any]](8)

    async def run(self) -> None:
        await self._socket.accept(headers=[(b"dg-request-id", self._id.encode())])
        with self._add, self._segments:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._answer)
                code, reason = await self._receive()
                await self._end_segment("")
                self._add.close()
        await self._socket.send_json(
            {
                "type": "Metadata",
                "transaction_key": "deprecated",
                "request_id": self._id,
                "sha256": self._digest.hexdigest(),
                "created": datetime.now(UTC).isoformat(),
                "duration": self._heard / RATE,
                "channels": 1,
            }
        )
        await self._socket.close(code, reason)

    async def _receive(self) -> tuple[int, str]:
        """Until the stream should close, with this code and reason."""
        while True:
            with anyio.move_on_after(_IDLE_S) as idle:
                message = await self._socket.receive()
            if idle.cancelled_caught:
                return 1011, f"NET-0001: no audio or KeepAlive for {_IDLE_S} s"
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            try:
                if data := message.get("bytes"):
                    self._digest.update(data)
                    await self._hear(self._decode(data))
                elif data == b"" or (control := json.loads(message["text"])["type"]) == "CloseStream":
                    return 1000, ""
                elif control == "Finalize":
                    await self._end_segment("from_finalize")
                elif control != "KeepAlive":
                    raise ValueError
            except ValueError, KeyError, TypeError:
                return 1008, "DATA-0000: neither audio, Finalize, KeepAlive nor CloseStream"

    async def _hear(self, samples: Samples) -> None:
        if self._resample and len(samples):
            samples = self._resample(to_float(samples))
        audio = np.concatenate([self._unframed, samples])
        whole = len(audio) // FRAME * FRAME
        self._unframed = audio[whole:]
        for frame in audio[:whole].reshape(-1, FRAME):
            found = self._vad.process(frame, level_db(frame), False)
            edge = found and ("start" if found.kind == "start" else "pause")
            self._speaking = edge == "start" or (self._speaking and edge != "pause")
            self._heard, self._before = self._heard + FRAME, np.concatenate([self._before, frame])[-_PREROLL:]
            now = self._heard / RATE
            if edge == "start" and self._query.vad_events:
                await self._socket.send_json({"type": "SpeechStarted", "channel": [0, 1], "timestamp": now})
            if self._open:
                self._open.utterance.append(frame)
            elif self._speaking or self._query.endpointing is False:  # then the client has chosen what to send
                await self._begin_segment()
            if self._open and self._speaking:
                self._open.spoken = (self._open.spoken or (now, now))[0], now
                self._utterance_ends = math.inf
            if edge == "pause":
                self._utterance_ends = now - self._pause_s + (self._query.utterance_end_ms / 1000 or math.inf)
                if self._query.endpointing is not False:
                    await self._end_segment("speech_final")
            if now >= self._utterance_ends:
                last, self._utterance_ends = self._utterance_ends - self._query.utterance_end_ms / 1000, math.inf
                await self._end_segment("")
                await self._add.send({"type": "UtteranceEnd", "channel": [0, 1], "last_word_end": last})
            if self._open and self._open.utterance.length >= _LONGEST_SEGMENT:
                await self._end_segment("")

    async def _begin_segment(self) -> None:
        self._open = _Segment(Utterance((self._heard - len(self._before)) / RATE))
        self._open.utterance.append(self._before)
        await self._add.send(self._open)

    async def _end_segment(self, ending: str) -> None:
        if segment := self._open:
            segment.ending = ending
            segment.utterance.mark_pause()
            self._open, self._before = None, silence(0)
        elif ending == "from_finalize":
            await self._add.send(
                self._results(_Segment(Utterance(self._heard / RATE), None, ending), Hypothesis("", 0, True))
            )

    async def _answer(self) -> None:
        async for item in self._segments:
            if isinstance(item, dict):
                await self._socket.send_json(item)
                continue
            async with aclosing(self._asr.transcribe(item.utterance)) as hypotheses:
                async for heard in hypotheses:
                    if heard.final or self._query.interim_results:
                        await self._socket.send_json(self._results(item, heard))
                    if heard.final:
                        break

    def _results(self, segment: _Segment, heard: Hypothesis) -> dict[str, Any]:
        start, duration, confidence = segment.utterance.start, heard.covers / RATE, heard.confidence or 0.0
        first, last = np.clip(segment.spoken or (0, math.inf), start, start + duration)
        edges = np.linspace(first, last, len(spoken := heard.text.split()) + 1).round(2).tolist()  # an estimate
        words = [
            {
                "word": word.lower().strip(".,!?"),
                "punctuated_word": word,
                "start": begins,
                "end": ends,
                "confidence": confidence,
            }
            for word, begins, ends in zip(spoken, edges, edges[1:], strict=False)
        ]
        model = {"name": self._model, "version": "", "arch": "whisper"}
        return {
            "type": "Results",
            "channel_index": [0, 1],
            "start": start,
            "duration": duration,
            "is_final": heard.final,
            "speech_final": heard.final and segment.ending == "speech_final",
            "from_finalize": heard.final and segment.ending == "from_finalize",
            "channel": {"alternatives": [{"transcript": heard.text, "confidence": confidence, "words": words}]},
            "metadata": {"request_id": self._id, "model_uuid": str(uuid.UUID(int=0)), "model_info": model},
        }

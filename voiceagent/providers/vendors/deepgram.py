"""Deepgram's Nova and Flux. Only turns are sent, each on a socket of its own, so times count from its start."""

import itertools
import logging
import math
from collections.abc import AsyncGenerator
from typing import Any

import anyio
from websockets.asyncio.client import ClientConnection

from voiceagent.audio.frames import RATE
from voiceagent.errors import ungrouped
from voiceagent.languages import language_for
from voiceagent.net.endpoint import Endpoint
from voiceagent.net.sockets import Sockets, receive, send
from voiceagent.profile import Asr
from voiceagent.profile_extra import with_extra
from voiceagent.providers.protocols import Hypothesis, Utterance
from voiceagent.providers.vendors.deepgram_transcript import NovaTranscript, is_confident
from voiceagent.providers.vendors.reserved import refuse_tables, reserve

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = RATE  # samples, when a turn is sent again
_LITTLE = 0.3 * RATE  # with no more than this unreported, Finalize may go unanswered
_TAKE_KEYTERMS = ("nova-3", "flux")  # the older models take keywords
_FINALIZE_S = 0.4
_ROUNDING = 0.02 * RATE
_PADDING = round(0.32 * RATE)  # Flux reports once in every 0.25 s of audio


class _Upload:
    """Sends an utterance as it grows."""

    def __init__(self, socket: ClientConnection, utterance: Utterance, settings: Asr, endpoint: Endpoint) -> None:
        self._socket = socket
        self._utterance = utterance
        self._step = settings.send_ms * RATE // 1000
        self._endpoint = endpoint
        self._sent = 0
        self._paddings: list[int] = []  # where in the utterance silence was added

    async def send_audio(self) -> None:
        """A step at a time, but at once up to a pause; and no further then, so that Finalize follows it."""
        pause = self._utterance.pause or 0
        end = pause if pause > self._sent else self._utterance.length
        if end == pause or end - self._sent >= self._step:
            audio, self._sent = self._utterance.audio[self._sent : end].astype("<i2"), end
            starts = range(0, len(audio), _LONGEST_MESSAGE)
            await send(self._socket, *(audio[start : start + _LONGEST_MESSAGE].tobytes() for start in starts))

    async def pad(self) -> None:
        self._paddings.append(self._sent)
        await send(self._socket, bytes(2 * _PADDING))

    def place_of(self, seconds: float) -> float:
        """In the utterance, of a time in all that was sent."""
        place = seconds * RATE
        for start in self._paddings:
            if place > start:
                place = max(start, place - _PADDING)
        return place

    async def next_message(self) -> dict[str, Any]:
        """Empty if the utterance changes first."""
        message: dict[str, Any] = {}

        async def read() -> None:
            message.update(await receive(self._socket))
            tasks.cancel_scope.cancel()

        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                with anyio.move_on_after(_FINALIZE_S):  # the audio may have stopped
                    await self._utterance.changed()
                tasks.cancel_scope.cancel()
        if message.get("type") == "Error":
            raise self._endpoint.failure(message.get("description") or message.get("message"))
        return message


def _first_terms(vocabulary: list[str]) -> list[str]:
    """Deepgram refuses more than 100 terms, or 500 tokens."""
    sizes = itertools.accumulate(len(term.encode()) + 3 for term in vocabulary[:100])
    return [term for term, size in zip(vocabulary, sizes, strict=False) if size <= 1200]


class _Deepgram:
    def __init__(self, settings: Asr, language: str, path: str, query: dict[str, Any], beat: str = "") -> None:
        reserve(settings, ("model", "encoding", "sample_rate", "channels"))
        refuse_tables(settings)
        endpoint = Endpoint(settings, "https://api.deepgram.com", "DEEPGRAM_API_KEY")
        query = {"model": settings.model, "encoding": "linear16", "sample_rate": str(RATE), **query}
        if terms := _first_terms(settings.vocabulary):
            query["keyterm" if settings.model.startswith(_TAKE_KEYTERMS) else "keywords"] = terms
        query = with_extra(query, settings.extra)
        self.link = Sockets(endpoint, path, query, {"Authorization": f"Token {endpoint.key}"}, beat)
        self._settings = settings
        self._space = " " if language_for(language).spaced else ""


class Nova(_Deepgram):
    def __init__(self, settings: Asr, language: str) -> None:
        query = {
            "channels": "1",
            "language": language,
            "punctuate": "true",
            "interim_results": str(settings.partial_ms > 0).lower(),
            "endpointing": "false",  # our own pauses ask for the finals
        }
        super().__init__(settings, language, "/v1/listen", query, beat='{"type":"KeepAlive"}')

    async def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        transcript = NovaTranscript(self._space)
        reported = settled = 0.0  # samples that any result, and that final results, have covered
        asked, asked_before, give_up = 0, -math.inf, math.inf  # the latest pause, and the one before it
        told = Hypothesis("", 0, False)
        async with self.link.lease() as socket:
            turn = _Upload(socket, utterance, self._settings, self.link.endpoint)
            while True:
                pause = utterance.pause or 0
                await turn.send_audio()
                if pause > asked:
                    await send(socket, {"type": "Finalize"})
                    asked, asked_before, give_up = pause, asked or -math.inf, anyio.current_time() + _FINALIZE_S
                if (result := await turn.next_message()).get("type") == "Results":
                    transcript.add_result(result)
                    reported = max(reported, end := (result["start"] + result["duration"]) * RATE)
                    if result.get("is_final"):
                        flushed = result.get("from_finalize") and end > asked_before + _ROUNDING
                        settled = max(settled, end, asked if flushed else 0)
                unanswerable = asked - reported <= _LITTLE and anyio.current_time() >= give_up
                final = utterance.pause == asked and (settled >= asked - _ROUNDING or unanswerable)
                text, confidence = transcript.text, transcript.confidence
                if text != told.text or (final and (told.covers, told.final) != (asked, True)):
                    yield (told := Hypothesis(text, asked if final else round(reported), final, confidence))


class Flux(_Deepgram):
    """It has no Finalize. A pause is answered by its first update that has heard the pause, and by each later one."""

    def __init__(self, settings: Asr, language: str) -> None:
        query = {"eager_eot_threshold": "0.5"}
        if settings.model.endswith("-multi"):  # no other takes a hint
            query["language_hint"] = language
        elif settings.model.endswith("-en") and language != "en":
            log.warning("asr.model: %s hears only English; flux-general-multi hears others.", settings.model)
        super().__init__(settings, language, "/v2/listen", query)

    async def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        ended, current, confidence = "", "", None  # one of our turns may hold several of Flux's
        reported, verdict_at, over = 0.0, -math.inf, False
        forced = 0  # the pause at which the audio stopped
        told = Hypothesis("", 0, False)
        async with self.link.lease() as socket:
            turn = _Upload(socket, utterance, self._settings, self.link.endpoint)
            while True:
                before = utterance.length, utterance.pause
                await turn.send_audio()
                info = await turn.next_message()
                has_stopped = not info and before == (utterance.length, utterance.pause)
                if has_stopped and utterance.pause and utterance.pause > forced:
                    forced = utterance.pause
                    await turn.pad()  # a forced end leaves out the audio that has not been decoded yet
                    await send(socket, {"type": "ForceEndTurn"})
                if info.get("type") == "TurnInfo":
                    reported = turn.place_of(info["audio_window_end"])
                    if info["transcript"] or not is_confident(confidence):
                        current = info["transcript"]
                    if scores := [word["confidence"] for word in info["words"]]:
                        confidence = round(sum(scores) / len(scores), 3)
                    if info["event"] in ("EagerEndOfTurn", "EndOfTurn") and info.get("trigger") != "manual":
                        verdict_at = reported
                    over = info["event"] == "EndOfTurn" or (over and not current)
                    if info["event"] == "EndOfTurn":
                        ended, current = f"{ended}{self._space}{current}".strip(), ""
                pause, text = utterance.pause, f"{ended}{self._space}{current}".strip()
                # A verdict may come a moment before we notice the pause.
                if pause and (reported >= pause - _ROUNDING or verdict_at >= pause - _LITTLE):
                    heard = Hypothesis(text, pause, True, confidence, turn_over=over)
                else:
                    heard = Hypothesis(text, round(reported), False, confidence)
                if text != told.text or (heard.final and (heard.covers, over) != (told.covers, told.turn_over)):
                    yield (told := heard)

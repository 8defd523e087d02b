"""The local models for another machine: the LLM and Piper over OpenAI's API, and Whisper over Deepgram's."""

import io
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from typing import Any, Literal

import httpx2
import numpy as np
import pydantic
import soundfile
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp

from voiceagent.audio.frames import Resampler, Samples, silence
from voiceagent.engine_server.json_route import JsonRoute
from voiceagent.engine_server.listen import Listen
from voiceagent.engine_server.slot_pool import SlotPool
from voiceagent.events import Message
from voiceagent.net.access import Guard, refusal
from voiceagent.profile import Profile
from voiceagent.providers.protocols import Providers
from voiceagent.text.chunker import SentenceChunker
from voiceagent.text.speakable import speakable
from voiceagent.turns.history import without_old_fragments

_RATE = 24_000
_CHAT_KEYS = "messages stream stream_options tools tool_choice response_format stop seed temperature top_p"
# The reply passes through unread, so only the sampler can keep it from looping. Each further breaker costs 9 ms.
_AGAINST_LOOPS: dict[str, Any] = {"dry_multiplier": 0.8, "dry_allowed_length": 6, "dry_penalty_last_n": 512}
_AGAINST_LOOPS |= {"dry_sequence_breakers": ["\n"]}
_CONTAINERS = {"wav": ("WAV", None), "flac": ("FLAC", None), "mp3": ("MP3", None), "opus": ("OGG", "OPUS")}


class _SpeechRequest(pydantic.BaseModel):
    input: str = pydantic.Field(min_length=1, max_length=4096)
    response_format: Literal["pcm", "wav", "flac", "mp3", "opus"] = "mp3"
    speed: float = pydantic.Field(1, ge=0.25, le=4)
    stream_format: Literal["audio"] = "audio"


class _Chat(pydantic.BaseModel, extra="allow"):
    messages: list[dict[str, Any]] = pydantic.Field(min_length=1)
    max_tokens: int | None = pydantic.Field(None, ge=1)
    max_completion_tokens: int | None = pydantic.Field(None, ge=1)


def engines_app(profile: Profile, providers: Providers, token: str) -> ASGIApp:
    whisper: Any = providers.asr
    llama: Any = providers.llm
    piper: Any = providers.tts
    _ = llama.client  # now, or the first caller would wait for its imports
    slots = SlotPool(profile.serve.max_conversations or 1)

    async def models(request: Request) -> Response:
        names = [profile.llm.model, profile.tts.model, profile.asr.model]
        return JSONResponse(
            {
                "object": "list",
                "data": [{"id": name, "object": "model", "created": 0, "owned_by": "local"} for name in names],
            }
        )

    async def chat(asked: _Chat, exits: AsyncExitStack) -> Response:
        body = llama.defaults | _AGAINST_LOOPS | asked.model_dump(include=set(_CHAT_KEYS.split()))
        body["max_tokens"] = asked.max_completion_tokens or asked.max_tokens or profile.llm.max_tokens
        body["messages"] = _tidied(asked.messages)
        body["id_slot"] = slot = await exits.enter_async_context(slots.lend(asked.messages))
        await llama.ready()
        await llama.recall_instructions(slot, body)
        link = llama.client.link
        answer = await exits.enter_async_context(link.post(f"{link.endpoint.url}/chat/completions", body))
        return StreamingResponse(relay_answer(answer), media_type=answer.headers["content-type"])

    async def relay_answer(answer: httpx2.Response) -> AsyncIterator[bytes]:
        try:
            async for data in answer.aiter_bytes():
                yield data
        except httpx2.TransportError:  # the status has been sent, so the stream itself must carry the error
            yield b"\n\ndata: %s\n\n" % refusal(502, "llama.cpp exited during the reply").body
        else:
            llama.supervisor.reset_attempts()

    async def speech(asked: _SpeechRequest, exits: AsyncExitStack) -> Response:
        async def pieces() -> AsyncIterator[Samples]:
            chunker, resample = SentenceChunker(language=profile.language), None
            for text in filter(None, map(speakable, chunker.feed(asked.input) + chunker.flush())):
                async for piece in await exits.enter_async_context(aclosing(piper.synthesize(text, asked.speed))):
                    resample = resample or Resampler(piece.rate, _RATE)
                    yield resample(piece.samples)
            yield resample(silence(0), last=True) if resample else silence(_RATE // 10)

        if asked.response_format == "pcm":
            return StreamingResponse(
                (piece.astype("<i2").tobytes() async for piece in pieces()), media_type="audio/pcm"
            )
        (container, codec), file = _CONTAINERS[asked.response_format], io.BytesIO()
        soundfile.write(file, np.concatenate([piece async for piece in pieces()]), _RATE, codec, format=container)
        return Response(file.getvalue(), media_type=f"audio/{container.lower().replace('mp3', 'mpeg')}")

    routes = [
        Route("/v1/models", models),
        Route("/v1/chat/completions", JsonRoute(_Chat, chat), methods=["POST"]),
        Route("/v1/audio/speech", JsonRoute(_SpeechRequest, speech), methods=["POST"]),
        WebSocketRoute("/v1/listen", Listen(profile, whisper).serve),
    ]
    return Guard(Starlette(routes=routes), token)


def _tidied(wire: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """As for the embedded model. On the wire, an interrupted reply is one that stops in the middle of a sentence."""
    if not all(set(m) == {"role", "content"} and isinstance(m["content"], str) for m in wire):
        return wire
    messages = [
        Message(m["role"], m["content"], m["role"] == "assistant" and m["content"][-1:].isalpha()) for m in wire
    ]
    return [{"role": message.role, "content": message.text} for message in without_old_fragments(messages)]

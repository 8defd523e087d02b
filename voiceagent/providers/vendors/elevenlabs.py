"""ElevenLabs over its multi-context websocket: one context for each chunk, with character timings."""

import base64
import logging
import uuid
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection

from voiceagent.audio.pcm import PcmStream
from voiceagent.errors import BadInput, Gone, Refused
from voiceagent.net.endpoint import Endpoint, remove_paths
from voiceagent.net.http import Http
from voiceagent.net.sockets import Sockets, receive, send
from voiceagent.profile import Tts
from voiceagent.profile_extra import with_extra
from voiceagent.providers.protocols import Speech
from voiceagent.providers.vendors.catalogue import is_in_doubt, try_voice
from voiceagent.providers.vendors.reserved import reserve
from voiceagent.text.alignment import WordTimer

log = logging.getLogger(__name__)

_RATE = 24_000
_ADVICE = (
    "Set tts.voice to the id of one in My Voices. ElevenLabs' Default voices end on 2026-12-31, and a free plan"
    " cannot use the library's, but can make its own with Voice Design."
)
_MADE_BY_OTHERS = ("premade", "professional", "famous", "high_quality")  # categories of voice
_STATUSES = {
    "api_key": 401,
    "auth": 401,
    "concurrent": 429,
    "busy": 429,
    "max_active": 429,
    "timeout": 408,
    "quota": 402,
    "voice": 400,
    "model": 400,
    "payment": 402,
    "paid_plan": 402,
}


class _VoiceSockets(Sockets):
    """A socket opens for any voice and fails only when it has to speak, so the voice is looked up first."""

    def __init__(self, endpoint: Endpoint, voice: str, query: dict[str, Any]) -> None:
        super().__init__(endpoint, "", query, {"xi-api-key": endpoint.key})
        self._voice = voice
        self.catalogue = Http(endpoint, {"xi-api-key": endpoint.key}, "")
        self.voice_in_doubt = False  # the account has it, but its plan or the date may rule it out

    async def aclose(self) -> None:
        await super().aclose()
        await self.catalogue.aclose()

    async def _connect(self) -> ClientConnection:
        if not self.path:
            voice = await self._checked_voice() if self._voice else await self._own_voice()
            self.path = f"/v1/text-to-speech/{quote(voice, safe='')}/multi-stream-input"
        return await super()._connect()

    async def _checked_voice(self) -> str:
        # Any other answer is let pass: a key may speak, and yet lack the permission to read voices.
        answer = await self.catalogue.get(f"{self.endpoint.origin}/v1/voices/{quote(self._voice, safe='')}")
        if answer.status_code in (400, 404) and "voice" in remove_paths(answer.text).lower():
            raise Gone(f"tts.voice: this ElevenLabs account has no voice {self._voice!r}. {_ADVICE}")
        unreadable = answer.status_code in (401, 403)
        self.voice_in_doubt = unreadable or any(f'"{category}"' in answer.text for category in _MADE_BY_OTHERS)
        return self._voice

    async def _own_voice(self) -> str:
        """The Default voices have an end date, and free plans cannot use the library's, so its own come first."""
        for kind in ("non-community", "non-default"):
            query = f"voice_type={kind}&sort=created_at_unix&sort_direction=asc"
            answer = await self.catalogue.get(f"{self.endpoint.origin}/v2/voices?{query}")
            if answer.status_code == 401 and "permission" not in answer.text:
                raise self.endpoint.refusal(401, "")
            if answer.status_code in (404, 405, 429) or answer.is_server_error or answer.is_redirect:
                raise self.endpoint.refusal(answer.status_code, answer.text, answer.headers)
            if answer.is_success and "json" not in (content_type := answer.headers.get("content-type", "")):
                raise self.endpoint.build_route_error(f"sent {content_type!r}, expected a JSON list of voices")
            if voices := answer.is_success and answer.json().get("voices"):
                log.info("tts.voice is not set, so ElevenLabs speaks as %r.", voices[0].get("name"))
                self.voice_in_doubt = kind == "non-default"
                return str(voices[0]["voice_id"])
        raise Refused(f"tts.voice is not set, and no voice of this ElevenLabs account's own can be listed. {_ADVICE}")


class ElevenLabs:
    def __init__(self, settings: Tts, language: str) -> None:
        if settings.model.startswith(("eleven_v3", "eleven_v4")):
            raise BadInput(f"tts.model: {settings.model} has another protocol; use eleven_flash_v2_5")
        if not 0.7 <= settings.speed <= 1.2:
            raise BadInput("tts.speed: ElevenLabs takes 0.7 to 1.2")
        reserve(settings, ("model_id", "voice_id", "output_format", "text", "context_id"))
        self._model = settings.model
        endpoint = Endpoint(settings, "https://api.elevenlabs.io", "ELEVENLABS_API_KEY")
        usual = {
            "model_id": settings.model,
            "output_format": f"pcm_{_RATE}",
            "auto_mode": "true",
            "sync_alignment": "true",
            "inactivity_timeout": 180,
            **({"language_code": language} if settings.model.endswith("_v2_5") else {}),  # others refuse it
            **({} if settings.speed == 1 else {"voice_settings": {"speed": settings.speed}}),
        }
        options = with_extra(usual, settings.extra)
        # It takes plain values in the query, and the rest in a context's first message.
        self._opening = {name: value for name, value in options.items() if isinstance(value, dict | list)}
        query = {name: value for name, value in options.items() if name not in self._opening}
        self.link = _VoiceSockets(endpoint, settings.voice, query)

    async def check_names(self) -> None:
        models = await self.link.catalogue.look_up(f"{self.link.endpoint.origin}/v1/models")
        if is_in_doubt("tts.model", self._model, models) or self.link.voice_in_doubt:
            await try_voice(self)

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        context, pcm, timer, seconds = uuid.uuid4().hex, PcmStream(_RATE), WordTimer(text), 0.0
        # The end of the audio is announced only for a closed context, and closing one does not cancel it.
        steps: list[dict[str, Any]] = [
            {"text": " ", **self._opening},
            {"text": f"{text} ", "flush": True},
            {"close_context": True},
        ]
        async with self.link.lease() as socket:
            await send(socket, *(step | {"context_id": context} for step in steps))
            while True:
                message = await receive(socket)
                if error := message.get("error"):
                    status = next((status for sign, status in _STATUSES.items() if sign in str(error)), 500)
                    raise self.link.endpoint.refusal(status, f"{error}: {message.get('message')}")
                if (message.get("contextId") or message.get("context_id") or context) != context:
                    continue
                if message.get("audio"):
                    samples = pcm.feed(base64.b64decode(message["audio"]))
                    yield Speech(samples, _RATE, timer.feed(_characters(message.get("alignment") or {}, seconds)))
                    seconds += len(samples) / _RATE
                if message.get("isFinal") or message.get("is_final"):
                    return


def _characters(alignment: dict[str, Any], offset_s: float) -> list[tuple[str, float, float]]:
    """Times start again in every message."""
    columns = (alignment.get(key) or () for key in ("chars", "charStartTimesMs", "charDurationsMs"))
    return [(c, offset_s + at / 1000, offset_s + (at + ms) / 1000) for c, at, ms in zip(*columns, strict=False)]

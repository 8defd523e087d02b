"""Any server with OpenAI's speech API. It gives no timings, so the heard words are estimated."""

from collections.abc import AsyncGenerator
from urllib.parse import urlsplit

from voiceagent.audio.pcm import PcmStream
from voiceagent.errors import BadInput
from voiceagent.net.endpoint import Endpoint
from voiceagent.net.http import Http
from voiceagent.profile import Tts
from voiceagent.profile_extra import with_extra
from voiceagent.providers.protocols import Speech
from voiceagent.providers.vendors.catalogue import entries, is_in_doubt, try_voice
from voiceagent.providers.vendors.reserved import reserve

_OPENAI = "https://api.openai.com/v1"
_RATE = 24_000
_NOT_PCM = ("mpeg", "mp3", "ogg", "opus", "aac", "flac", "json", "html")


class OpenAISpeech:
    def __init__(self, settings: Tts) -> None:
        if f".{urlsplit(settings.base_url or _OPENAI).hostname}".endswith(".api.openai.com"):  # in any region
            raise BadInput(
                "tts.base_url: OpenAI's own speech models end on 2027-01-06. Name a server with the same API, such as"
                ' `voiceagent engines`, or set tts.provider to "local", "elevenlabs" or "cartesia".'
            )
        reserve(settings, ("model", "voice", "input", "response_format", "stream_format"))
        self._settings = settings
        endpoint = Endpoint(settings, _OPENAI, "OPENAI_API_KEY")
        self.link = Http(endpoint, {"Authorization": f"Bearer {endpoint.key}"}, f"{endpoint.url}/models")
        usual = {"model": settings.model, "voice": settings.voice, "speed": settings.speed, "response_format": "pcm"}
        self._request = with_extra(usual, settings.extra)

    async def check_names(self) -> None:
        models = await self.link.look_up(f"{self.link.endpoint.url}/models")
        voices = entries(await self.link.look_up(f"{self.link.endpoint.url}/audio/voices"))
        # The API has no list of voices, though some servers add one.
        voice_in_doubt = bool(voices or entries(models)) and self._settings.voice not in voices
        if is_in_doubt("tts.model", self._settings.model, models) or voice_in_doubt:
            await try_voice(self)

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        url, pcm = f"{self.link.endpoint.url}/audio/speech", PcmStream(_RATE)
        async with self.link.post(url, self._request | {"input": text}) as response:
            content_type = response.headers.get("content-type", "")
            if any(kind in content_type for kind in _NOT_PCM):
                raise self.link.endpoint.build_route_error(f"sent {content_type} where PCM was asked for")
            async for data in response.aiter_bytes():
                if len(samples := pcm.feed(data)):
                    yield Speech(samples, pcm.rate)

"""Simulated vendors on loopback, with their protocols' quirks and set delays. For tests and labelled benchmarks."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from loopback import llm, quirks, speech, transcription
from voiceagent.net.access import listen

KEY = "loopback-secret-key"
KEYS = dict.fromkeys([f"{name}_API_KEY" for name in ("DEEPGRAM", "OPENAI", "ANTHROPIC", "ELEVENLABS", "CARTESIA")], KEY)
_LISTED = ("gpt-5.4-mini", "claude-haiku-4-5-20251001", "tts-1", "eleven_flash_v2_5", "sonic-3.5", *quirks.MODELS)


@dataclass
class Vendors:
    # The reply to the wire's messages: text, and (name, arguments) for each tool call.
    reply: Callable = lambda messages: ["All right."]
    # Asked at each request, with its stage: None, "drop", "stall", "empty", "filtered", or an HTTP status.
    fault: Callable = lambda stage: None
    final_s: float = 0.1
    cold_s: float = 0.1
    cached_s: float = 0.1
    token_s: Callable = lambda number, count: 0.02
    cache_ttl_s: float = 300
    shortest_cached: int = 0
    first_audio_s: float = 0.05
    all_audio_s: float = 0.1
    ends_turn_after_s: float = 0.3  # Flux
    interim_s: float = 1  # of audio between Nova's results
    connect_s: float = 0  # added to the first request on each connection
    extra_s: Callable = lambda text: 0  # before the first token or audio
    workers: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1000))  # for that wait
    headers: dict = field(default_factory=dict)  # of every HTTP answer
    voices: dict = field(default_factory=lambda: {"stock": "default", "own": "personal"})  # ElevenLabs' ids and kinds
    free_plan: bool = False  # at ElevenLabs
    # What a list of models says of each; None for a server with no lists. Unlisted names work, as aliases do.
    models: dict | None = field(default_factory=lambda: {name: {} for name in _LISTED})
    gone: tuple = ()  # models and voices that are refused
    certificate: str | None = None  # a PEM file with its key, to serve TLS

    url: str = ""
    log: list = field(default_factory=list)  # (what, message), both ways
    connections: Counter = field(default_factory=Counter)
    cache: dict = field(default_factory=dict)

    def messages(self, what):
        return [message for name, message in self.log if name == what]

    def settings(self, asr="nova-3", llm="anthropic", tts="elevenlabs"):
        providers = {"asr": "deepgram", "llm": llm, "tts": tts}
        return {
            **{"asr.provider": "deepgram", "asr.model": asr, "asr.base_url": self.url},
            **{"llm.provider": llm, "llm.base_url": f"{self.url}/v1"},
            **{"tts.provider": tts, "tts.base_url": f"{self.url}/v1" if tts == "openai" else self.url},
            **{f"{stage}.api_key_env": f"{name.upper()}_API_KEY" for stage, name in providers.items()},
        }

    @contextlib.asynccontextmanager
    async def serving(self):
        routes = [
            WebSocketRoute("/v1/listen", self._socket(transcription.nova)),
            WebSocketRoute("/v2/listen", self._socket(transcription.flux)),
            WebSocketRoute("/v1/text-to-speech/{voice}/multi-stream-input", self._socket(speech.elevenlabs)),
            WebSocketRoute("/tts/websocket", self._socket(speech.cartesia)),
            Route("/v1/models", self._http(_models)),
            Route("/models", self._http(_models)),
            Route("/voices/{voice}", self._http(speech.cartesia_voice)),
            Route("/v1/audio/voices", self._http(speech.openai_voices)),
            Route("/v1/voices/{voice}", self._http(speech.elevenlabs_voice)),
            Route("/v2/voices", self._http(speech.elevenlabs_voices)),
            Route("/v1/audio/speech", self._http(speech.openai), methods=["POST"]),
            Route("/v1/chat/completions", self._http(llm.openai), methods=["POST"]),
            Route("/v1/messages", self._http(llm.anthropic), methods=["POST"]),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            log_level="critical",
            lifespan="off",
            ssl_certfile=self.certificate,
            timeout_keep_alive=60,
            timeout_graceful_shutdown=1,
        )
        self.server = uvicorn.Server(config)
        self.server.capture_signals = contextlib.nullcontext  # or it would take over Ctrl-C
        with listen("127.0.0.1", 0) as listener:
            self.url = f"http{'s' * bool(self.certificate)}://127.0.0.1:{listener.getsockname()[1]}"
            serving = asyncio.create_task(self.server.serve([listener]))
            try:
                yield self
            finally:
                self.server.should_exit = True
                await serving

    async def work(self, text):
        async with self.workers:
            await anyio.sleep(self.extra_s(text))

    async def _admits(self, request):
        if self.connect_s and not any(port == request.client.port for _, port in self.connections):
            await anyio.sleep(self.connect_s)
        self.connections[request.url.path, request.client.port] += 1
        given = request.headers.get("xi-api-key") or request.headers.get("x-api-key")
        return (given or request.headers.get("authorization", "").partition(" ")[2]) == KEY

    def _http(self, handle):
        async def endpoint(request):
            if not await self._admits(request):
                return JSONResponse({"error": {"type": "authentication_error", "message": "bad key"}}, 401)
            response = await handle(self, request)
            response.headers.update(self.headers)
            return response

        return endpoint

    def _socket(self, handle):
        async def endpoint(socket):
            if not await self._admits(socket):
                return await socket.send_denial_response(JSONResponse({}, 401, {"dg-error": "Invalid credentials."}))
            if socket.query_params.get("model") in self.gone:
                refusal = {"err_code": "Bad Request", "err_msg": "No such model/language/tier combination found."}
                return await socket.send_denial_response(JSONResponse(refusal, 400, {"dg-error": "Bad Request"}))
            await socket.accept()
            if socket.url.path.endswith("listen"):
                self.log.append(("query", socket.query_params))
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the client has disconnected
                await handle(self, socket)

        return endpoint


async def _models(vendors, request):
    if vendors.models is None:
        return JSONResponse({"detail": "Not Found"}, 404)
    if "xi-api-key" in request.headers:
        return JSONResponse([{"model_id": name} for name in vendors.models])
    return JSONResponse({"data": [{"id": name, **facts} for name, facts in vendors.models.items()]})

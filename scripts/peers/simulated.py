"""Serves fixed-delay providers on loopback: Deepgram's recogniser, and OpenAI's chat and speech.

python -m peers.simulated PORT
"""

import asyncio
import contextlib
import sys
from functools import partial

import uvicorn
from loopback import Vendors, llm
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from peers.recogniser import Stream
from voiceagent.net.access import listen
from voiceagent.testing.scripted import WORD_S, babble

REPLY = "One large coffee with milk is coming right up. Would you like anything else with that?"
FIRST_TOKEN_S = 0.3
TOKEN_S = 0.02
FIRST_AUDIO_S = 0.1
_WORD = babble(WORD_S, 210, "", 24_000).astype("<i2").tobytes()


async def recognise(socket):
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the client has disconnected
        await Stream(socket).serve()


async def speak(request):
    """All at once, so that no client's read size adds a wait; and with no WAV header, which one would play."""
    words = (await request.json())["input"].split()
    await asyncio.sleep(FIRST_AUDIO_S)
    return Response(_WORD * len(words), media_type="audio/pcm")


async def models(request):
    return JSONResponse({"object": "list", "data": []})


if __name__ == "__main__":
    chat = Vendors(lambda messages: [REPLY], cold_s=FIRST_TOKEN_S, cached_s=FIRST_TOKEN_S, token_s=lambda *_: TOKEN_S)
    routes = [
        WebSocketRoute("/v1/listen", recognise),
        Route("/v1/chat/completions", partial(llm.openai, chat), methods=["POST"]),
        Route("/v1/audio/speech", speak, methods=["POST"]),
        Route("/v1/models", models),
    ]
    config = uvicorn.Config(Starlette(routes=routes), log_level="warning", lifespan="off", timeout_keep_alive=120)
    uvicorn.Server(config).run([listen("127.0.0.1", int(sys.argv[1]))])

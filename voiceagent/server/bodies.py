"""Reads a request's body, within limits."""

import json

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from voiceagent.server.wire import Json

_SLOWEST_S = 10


async def read_body(request: Request, longest: int) -> bytes:
    body = b""
    try:
        with anyio.fail_after(_SLOWEST_S):
            async for piece in request.stream():
                body += piece
                if len(body) > longest:
                    raise HTTPException(413, f"the request is over {longest} bytes")
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"the request was not sent within {_SLOWEST_S} s") from None
    return body


def json_object(text: str | bytes, name: str) -> Json:
    """An empty one if there is no text."""
    try:
        parsed = json.loads(text or "{}")
    except ValueError, RecursionError:
        parsed = None
    if not isinstance(parsed, dict):
        raise HTTPException(400, f"{name} must be a JSON object")
    return parsed

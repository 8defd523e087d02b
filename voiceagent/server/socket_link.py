"""A caller's websocket, as a link that a `Wire` can use."""

from collections.abc import Callable

from starlette.websockets import WebSocket, WebSocketDisconnect

from voiceagent.events import NetworkMeasured
from voiceagent.server.wire import PastLimit


class SocketLink:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def opened(self) -> None:
        """It has been accepted already."""

    async def send(self, text: str) -> None:
        try:
            await self._socket.send_text(text)
        except RuntimeError, WebSocketDisconnect:
            raise ConnectionError from None

    async def receive(self) -> str | bytes | None:
        message = await self._socket.receive()
        if message["type"] != "websocket.receive":
            return None
        return message.get("text") or message.get("bytes") or ""

    async def close(self, why: PastLimit | None) -> None:
        try:
            await (self._socket.close(why.close_code, str(why)[:120]) if why else self._socket.close())
        except RuntimeError, WebSocketDisconnect:
            raise ConnectionError from None

    async def keep_measuring(self, tell: Callable[[NetworkMeasured], None]) -> None:
        """ASGI tells nothing of a socket's network."""

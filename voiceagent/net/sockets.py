"""Websockets to one provider, each serving one request at a time, with a spare always open.

A request that is cancelled closes its socket. That stops the vendor's work and leaves no late message for the next
request, which no vendor's own cancel message promises.
"""

import json
import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast
from urllib.parse import urlencode, urlsplit

import anyio
from websockets import ConnectionClosed, Headers, InvalidStatus, State
from websockets.asyncio.client import ClientConnection, connect

from voiceagent.errors import VoiceAgentError
from voiceagent.net import trace
from voiceagent.net.endpoint import Endpoint

_CONNECT_S = 10
_BEAT_S = 3
_LONGEST_BACKOFF_S = 30
_MOST_SPARE = 2
_LONGEST_MESSAGE = 16 * 2**20
_UNLOGGED = logging.Logger("unlogged", logging.CRITICAL + 1)  # at debug level, websockets logs the key


class _ConnectHereOnly(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # or the key would go to wherever the answer points


class _Stamped(ClientConnection):
    """It is made once TCP has connected, and told of its transport once TLS has."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.reached = self.secured = self.loop.time()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.secured = self.loop.time()


class Sockets:
    def __init__(
        self, endpoint: Endpoint, path: str, query: Mapping[str, Any], headers: Mapping[str, str], beat: str = ""
    ) -> None:
        """`beat` is sent on a spare socket every few seconds, for a vendor that closes silent ones."""
        self.endpoint = endpoint
        self.path = path
        self._query = f"?{urlencode(_in_words(query))}" if query else ""
        self._tls = endpoint.new_tls_context()  # or each connection would make one, and stall every call meanwhile
        self._headers = headers
        self._beat = beat
        self._spare: list[ClientConnection] = []
        self._used: list[ClientConnection] = []
        self._idle: anyio.CancelScope | None = None

    @property
    def _url(self) -> str:
        return re.sub("^http", "ws", self.endpoint.origin) + self.path + self._query

    @property
    def spare(self) -> int:
        return sum(socket.state is State.OPEN for socket in self._spare)

    async def open(self) -> None:
        socket = await self._connect()  # meanwhile, a lease may replace the list
        self._spare.append(socket)

    async def keep_warm(self) -> None:
        wait: float = _BEAT_S
        async with anyio.create_task_group() as closing:
            while not self.endpoint.key_refused:
                if self._spare or wait > _BEAT_S:
                    with anyio.move_on_after(wait) as self._idle:
                        await anyio.sleep_forever()
                while self._used:
                    closing.start_soon(_close, self._used.pop())
                self._spare = [socket for socket in self._spare if socket.state is State.OPEN]
                try:
                    for socket in self._spare[:] if self._beat else ():
                        await socket.send(self._beat)
                    if not self._spare:
                        await self.open()
                    wait = _BEAT_S
                except VoiceAgentError, ConnectionClosed:  # a real request will report it
                    wait = min(2 * wait, _LONGEST_BACKOFF_S)

    async def aclose(self) -> None:
        async with anyio.create_task_group() as closing:
            while sockets := self._spare or self._used:
                closing.start_soon(_close, sockets.pop())

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[ClientConnection]:
        """If the block ends in the ordinary way, the socket is used again."""
        self.endpoint.check_key()
        self._spare = [socket for socket in self._spare if socket.state is State.OPEN]
        trace.note(connection_reused=bool(self._spare))
        socket = self._spare.pop() if self._spare else await self._connect()
        trace.note_id(_lowered(socket.response.headers) if socket.response else {})
        trace.note_connection(socket.transport.get_extra_info)
        self._wake()
        whole = False
        try:
            yield socket
            whole = True
        except VoiceAgentError:
            raise
        except Exception as error:  # closed, or a message that is not the vendor's
            raise self.endpoint.failure(error) from None
        finally:
            (self._spare if whole and len(self._spare) < _MOST_SPARE else self._used).append(socket)
            self._wake()

    def _wake(self) -> None:
        if self._idle:
            self._idle.cancel()

    async def _connect(self) -> ClientConnection:
        began = anyio.current_time()
        try:
            socket: Any = await _ConnectHereOnly(
                self._url,
                create_connection=_Stamped,
                additional_headers=self._headers,
                proxy=self.endpoint.may_use_proxy or None,
                ssl=self._tls,
                compression=None,
                open_timeout=_CONNECT_S,
                max_size=_LONGEST_MESSAGE,
                logger=_UNLOGGED,
            )
        except InvalidStatus as error:
            answer = error.response
            headers = _lowered(answer.headers)
            detail = f"{headers.get('dg-error', '')} {answer.body.decode(errors='replace')}".strip()
            if answer.status_code == 403 and not detail:
                raise self.endpoint.build_handshake_error() from None
            raise self.endpoint.refusal(answer.status_code, detail, headers) from None
        except Exception as error:
            raise self.endpoint.unreachable(error) from None
        trace.note(headers=anyio.current_time(), upgrade_s=anyio.current_time() - socket.secured)
        trace.note(connect_s=socket.reached - began)
        trace.note_host(urlsplit(self._url).hostname or "")
        if self._url.startswith("wss"):
            trace.note(tls_s=socket.secured - socket.reached)
        return cast(ClientConnection, socket)


def _in_words(query: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A list repeats its name."""
    pairs = [(name, one) for name, value in query.items() for one in (value if isinstance(value, list) else [value])]
    return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in pairs]


def _lowered(headers: Headers) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.raw_items()}


async def send(socket: ClientConnection, *messages: dict[str, Any] | bytes) -> None:
    """If the server has hung up, `receive` has its last words, which say why."""
    with suppress(ConnectionClosed):
        for message in messages:
            await socket.send(message if isinstance(message, bytes) else json.dumps(message))


async def receive(socket: ClientConnection) -> dict[str, Any]:
    return dict(json.loads(await socket.recv()))


async def _close(socket: ClientConnection) -> None:
    try:
        with anyio.move_on_after(0.3), suppress(OSError):
            await socket.close()
    finally:
        socket.transport.abort()

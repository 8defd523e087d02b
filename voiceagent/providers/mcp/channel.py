"""The two ways to a server: a child's pipes, and streamable HTTP."""

import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TextIO, cast
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from voiceagent.errors import VoiceAgentError
from voiceagent.net.endpoint import LOOPBACK
from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.providers.mcp.stdio_transport import MAX_MESSAGE_BYTES, Streams, open_stdio_transport

OVERFLOW = f"it sent a message of over {MAX_MESSAGE_BYTES // 2**20} MB"
_KEPT_OF_STDERR = 8000  # bytes
_CONNECT_S = 10
# The child's stderr is a socket, on which we never write. A watcher reads it, and so learns when we have gone,
# even if we were killed. It then kills the child's process group, for not every server stops when its input ends.
WATCHED = '( (read _ <&2; kill -s KILL -- -$$) >/dev/null & ); exec "$@"'


class _LimitedBody(httpx2.AsyncByteStream):
    """A response body that raises once it exceeds `MAX_MESSAGE_BYTES`."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in self._stream:
            byte_count += len(chunk)
            if byte_count > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(OVERFLOW)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_body(response: httpx2.Response) -> None:
    """Limit a body that the SDK reads whole. It limits an event stream by the event."""
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        response.stream = _LimitedBody(cast(httpx2.AsyncByteStream, response.stream))


class Channel:
    """For one connection."""

    def __init__(self, address: ServerAddress, on_stderr: Callable[[str], None]) -> None:
        self._address = address
        self._on_stderr = on_stderr
        self._stderr = b""
        self._unfinished_line = b""
        self.overflowed = False  # the child wrote too long a line, and was killed
        self.status = 0  # of the last answer to a POST, which the SDK does not pass on

    @property
    def stderr(self) -> str:
        """The last of it."""
        return self._stderr.decode(errors="replace")

    def open(self) -> AbstractAsyncContextManager[Streams]:
        return self._http() if self._address.url else self._child()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Streams]:
        url = self._address.url
        client = httpx2.AsyncClient(
            headers=self._address.headers,
            timeout=httpx2.Timeout(None, connect=_CONNECT_S),  # each request has its own deadline
            trust_env=urlsplit(url).hostname not in LOOPBACK,
            event_hooks={"response": [self._note_status, _limit_body]},
        )
        # One request's network error must not end those of other callers.
        transport = streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.status = response.status_code

    @asynccontextmanager
    async def _child(self) -> AsyncIterator[Streams]:
        """Beside `env`, the child gets only a few harmless variables, such as PATH and HOME."""
        words, env = list(self._address.command), dict(self._address.env)
        if not shutil.which(words[0], path=env.get("PATH")):
            raise VoiceAgentError("there is no such program; give each word of the command as an item of its own")
        if sys.platform == "win32":  # where the SDK's job object ends the child with us
            parameters = StdioServerParameters(command=words[0], args=words[1:], env=env)
            async with stdio_client(parameters, cast(TextIO, subprocess.DEVNULL)) as streams:
                yield streams
            return
        command = ["/bin/sh", "-c", WATCHED, "sh", *words]
        async with (
            self._watching() as stderr,
            open_stdio_transport(command, env, stderr, self._on_stderr, self._note_overflow) as streams,
        ):
            yield streams

    def _note_overflow(self) -> None:
        self.overflowed = True

    @asynccontextmanager
    async def _watching(self) -> AsyncIterator[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(False)
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._follow_stderr, ours)
                    yield theirs
                    tasks.cancel_scope.cancel()
            finally:
                self._read_stderr(ours)

    async def _follow_stderr(self, ours: socket.socket) -> None:
        while True:
            await anyio.wait_readable(ours)
            self._read_stderr(ours)

    def _read_stderr(self, ours: socket.socket) -> None:
        with suppress(BlockingIOError):
            more = ours.recv(2**18)
            self._stderr = (self._stderr + more)[-_KEPT_OF_STDERR:]
            # In whole lines, so that a credential is not cut in two and then missed.
            *lines, self._unfinished_line = (self._unfinished_line[-_KEPT_OF_STDERR:] + more).split(b"\n")
            for line in lines:
                self._on_stderr(line.decode(errors="replace"))

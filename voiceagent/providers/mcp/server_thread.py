"""Gives a server's connection a thread and an event loop of its own.

So its parsing never holds up audio, and its deadlines are in real time even where the call's clock is virtual.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from voiceagent.clock import await_foreign, in_thread
from voiceagent.errors import BadInput
from voiceagent.providers.mcp.listing import Listing
from voiceagent.providers.mcp.server_address import ServerAddress

if TYPE_CHECKING:
    from voiceagent.providers.mcp.connection import ServerConnection

_LONGEST_STOP_S = 8  # the SDK gives a child 2 s to exit, and 2 s more after SIGTERM


class ServerThread:
    """It starts at once. Its methods are for the loop that made it, where `on_change` is called too."""

    def __init__(self, address: ServerAddress, on_change: Callable[[], None]) -> None:
        self.name = address.name
        self.listing = Listing()
        self._address = address
        self._on_change = on_change
        self._home = asyncio.get_running_loop()
        self._failure: Exception | None = None
        self._settled, self._ended = anyio.Event(), anyio.Event()
        self._has_tried = threading.Event()
        self._stop = Future[None]()
        threading.Thread(target=self._run, name="mcp", daemon=True).start()

    async def connected(self) -> None:
        """Virtual time stands still for this, or a replay would begin late."""
        if not self._settled.is_set():
            await in_thread(self._has_tried.wait)
            await self._settled.wait()
        if self._failure:
            raise self._failure

    async def call(self, tool: str, arguments: str) -> str:
        """The task over there gets this one's context, and with it the current span."""
        left_s = anyio.current_effective_deadline() - anyio.current_time()
        running = asyncio.run_coroutine_threadsafe(self._connection.call(tool, arguments, left_s), self._loop)
        return await await_foreign(asyncio.wrap_future(running))

    def stop(self) -> None:
        self._stop.set_result(None)

    async def stopped(self) -> None:
        with anyio.move_on_after(_LONGEST_STOP_S, shield=True):
            await await_foreign(self._ended.wait())

    def _run(self) -> None:
        try:
            anyio.run(self._keep)
        except Exception as error:
            self._failure = error
        finally:
            self._tell(self._settled.set)
            self._tell(self._ended.set)
            self._has_tried.set()

    async def _keep(self) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._connection = _connection_to(self._address, self._publish)
        with anyio.CancelScope() as scope:
            self._stop.add_done_callback(lambda _: _call_on(loop, scope.cancel))
            await self._connection.keep()

    def _publish(self, listing: Listing) -> None:
        def take() -> None:
            if listing != self.listing:
                self.listing = listing
                self._on_change()
            self._settled.set()

        self._tell(take)
        self._has_tried.set()

    def _tell(self, function: Callable[[], None]) -> None:
        _call_on(self._home, function)


def _call_on(loop: asyncio.AbstractEventLoop, function: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # it has closed
        loop.call_soon_threadsafe(function)


def _connection_to(address: ServerAddress, publish: Callable[[Listing], None]) -> ServerConnection:
    try:
        from voiceagent.providers.mcp.connection import ServerConnection
    except ImportError as error:
        raise BadInput(f'Agent(mcp=...) needs the MCP SDK: pip install ".[mcp]" ({error})') from None
    return ServerConnection(address, publish)

"""An agent's MCP servers. All of its calls share one connection to each, for as long as any of them needs it."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from voiceagent.clock import Signal
from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.providers.mcp.server_thread import ServerThread


class ServerPool:
    def __init__(self) -> None:
        self.changed = Signal()  # some server's tools have
        self._servers: dict[ServerAddress, ServerThread] = {}
        self._holders = Counter[ServerAddress]()

    @asynccontextmanager
    async def holding(self, addresses: Sequence[ServerAddress]) -> AsyncIterator[list[ServerThread]]:
        """Raises if one of them cannot be connected. It may be left in another task than it was entered in."""
        for address in addresses:
            if address not in self._servers:
                self._servers[address] = ServerThread(address, self.changed.wake)
        self._holders.update(addresses)
        servers = [self._servers[address] for address in addresses]
        try:
            for server in servers:
                await server.connected()
            yield servers
        finally:
            self._holders -= Counter(addresses)
            unneeded = [self._servers.pop(address) for address in addresses if not self._holders[address]]
            for server in unneeded:
                server.stop()
            for server in unneeded:
                await server.stopped()

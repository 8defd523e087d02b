"""One call's tools from MCP servers: those of the agent in charge, as the servers list them now."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

import anyio

from voiceagent import events as ev
from voiceagent.answering.argument_repair import repair_arguments
from voiceagent.answering.role import Host
from voiceagent.answering.tools import DONE, Toolbox
from voiceagent.core.graph import Extension
from voiceagent.providers.mcp.listing import ServedTools, ToolSource, served_beside
from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.providers.mcp.server_pool import ServerPool


@dataclass(frozen=True)
class _McpToolset:
    served: ServedTools

    @property
    def tools(self) -> tuple[ev.Tool, ...]:
        return self.served.tools

    async def run(self, call: ev.ToolCall, host: Host) -> str:
        from voiceagent.providers.mcp.argument_validation import find_invalid_paths  # needs the `mcp` extra

        schema = next(tool.parameters for tool in self.tools if tool.name == call.name)
        arguments = repair_arguments(call.arguments, schema, partial(find_invalid_paths, schema))
        return await self.served.call(replace(call, arguments=arguments)) or DONE


class McpTools(Extension):
    def __init__(
        self, pool: ServerPool, toolbox: Toolbox, submit: Callable[[ev.Event], None], exits: AsyncExitStack, live: bool
    ) -> None:
        """Servers are held until `exits` closes, since a call of theirs may outlast a handoff."""
        self._pool = pool
        self._toolbox = toolbox
        self._submit = submit
        self._exits = exits
        self._live = live
        self._servers: Sequence[ToolSource] = ()
        self._served = ServedTools()
        toolbox.renew_served = self._renew

    async def switch_to(self, addresses: Sequence[ServerAddress]) -> None:
        """From the toolbox's next offer. If it raises, nothing has changed."""
        self._servers = await self._exits.enter_async_context(self._pool.holding(addresses))

    async def run(self) -> None:
        while True:
            await self._pool.changed.until(lambda: self._listed_now() != self._served)
            before = self._served.tools
            self._renew()
            if self._live and self._served.tools != before:  # a replay has the recorded offers
                self._toolbox.offer()

    def _listed_now(self) -> ServedTools:
        return served_beside(self._toolbox.functions, self._servers)

    def _renew(self) -> None:
        told, self._served = self._served.faults, self._listed_now()
        self._toolbox.served = _McpToolset(self._served)
        for fault in self._served.faults:
            if fault not in told:
                self._submit(ev.Notice(anyio.current_time(), "warning", "tool", fault))

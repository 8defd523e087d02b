"""What a server offers, and the offers of several servers side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from voiceagent.events import Tool, ToolCall

_MOST_TOOLS = 128  # with the agent's own; OpenAI takes no more


@dataclass(frozen=True)
class Listing:
    tools: tuple[tuple[str, Tool], ...] = ()  # the server's name for each, and what the LLM is shown
    faults: tuple[str, ...] = ()


class ToolSource(Protocol):
    name: str
    listing: Listing

    async def call(self, tool: str, arguments: str) -> str: ...


@dataclass(frozen=True)
class ServedTools:
    """As they were at one moment."""

    tools: tuple[Tool, ...] = ()
    faults: tuple[str, ...] = ()  # why others are missing
    _routes: Mapping[str, tuple[ToolSource, str]] = field(default_factory=dict)

    async def call(self, call: ToolCall) -> str:
        source, name = self._routes[call.name]
        return await source.call(name, call.arguments)


def served_beside(own: Iterable[Tool], sources: Iterable[ToolSource]) -> ServedTools:
    """A name goes to the agent's own function, or else to the first server that has it."""
    owners = {tool.name: "the agent" for tool in own}
    tools, faults, routes = [], list[str](), {}
    for source in sources:
        faults += source.listing.faults
        surplus = 0
        for name, tool in source.listing.tools:
            if tool.name in owners:
                clash = f"{owners[tool.name]} already has a tool called {tool.name}"
                faults.append(f"The tool {name[:100]!r} of {source.name} is left out: {clash}.")
            elif len(owners) >= _MOST_TOOLS:
                surplus += 1
            else:
                tools.append(tool)
                owners[tool.name], routes[tool.name] = source.name, (source, name)
        if surplus:
            advice = f'an agent may have {_MOST_TOOLS}, so choose with "tools"'
            faults.append(f"{surplus} of the tools of {source.name} are left out: {advice}.")
    return ServedTools(tuple(tools), tuple(faults), routes)

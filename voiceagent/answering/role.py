"""What makes an agent that agent, as one value that a handoff replaces; and what replies ask of its application."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from voiceagent.errors import BadInput
from voiceagent.events import Event, Tool, ToolCall
from voiceagent.providers.mcp.server_address import ServerAddress

type Hook = Callable[[Any], Any]


@dataclass(frozen=True)
class Hooks:
    on_start: Hook | None = None
    before_reply: Hook | None = None
    on_turn: Hook | None = None
    on_end: Hook | None = None

    def __post_init__(self) -> None:
        for name, hook in vars(self).items():
            if hook is not None:
                _check_hook(name, hook)


class Host(Protocol):
    """The application's side of one conversation."""

    @property
    def conversation(self) -> object:
        """What a tool is given, if it asks."""

    def submit(self, event: Event) -> None: ...

    async def look_up(self, said: str) -> str | None:
        """A note for the reply to this turn; None if the application has no such step."""

    async def run_tool(self, toolset: Toolset, call: ToolCall) -> str: ...

    async def hand_off(self, role: Role) -> str:
        """Gives the tool's result."""


class Toolset(Protocol):
    @property
    def tools(self) -> tuple[Tool, ...]: ...

    async def run(self, call: ToolCall, host: Host) -> str: ...


@dataclass(frozen=True)
class Role:
    instructions: str
    toolset: Toolset
    greeting: str = ""
    hooks: Hooks = field(default_factory=Hooks)
    mcp: tuple[ServerAddress, ...] = ()


class HasRole(ABC):
    """A tool that returns one of these hands the call off."""

    @abstractmethod
    def role_for_handoff(self) -> Role: ...


def _check_hook(name: str, hook: Hook) -> None:
    given = "turn" if name in ("before_reply", "on_turn") else "conversation"
    wanted = f"{name} must be a function of one argument, the {given}"
    if not callable(hook):
        raise BadInput(f"{wanted}, and is a {type(hook).__name__}")
    if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
        raise BadInput(f"{wanted}, and must not yield")
    try:
        signature = inspect.signature(hook)
    except ValueError:  # some built-in functions have none to read
        return
    try:
        signature.bind(None)
    except TypeError as error:
        raise BadInput(f"{wanted}; {getattr(hook, '__name__', 'it')}: {error}") from None

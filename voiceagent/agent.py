"""The Python API: an agent holds the settings and the loaded providers, and has conversations."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import anyio

from voiceagent.answering.role import HasRole, Hooks, Role
from voiceagent.answering.typed_functions import Functions
from voiceagent.assemble import Assembly
from voiceagent.audio.ports import Transport
from voiceagent.core.conversation import Conversation, Identity
from voiceagent.errors import BadInput, log
from voiceagent.events import Notice
from voiceagent.extensions.user_turn import UserTurn
from voiceagent.languages import REDACTED_LANGUAGE
from voiceagent.profile_files import combine_layers, make_override_layer, own_settings, read_layers
from voiceagent.providers.mcp.server_address import McpEntry, server_addresses
from voiceagent.providers.protocols import ASR, LLM, TTS, Providers
from voiceagent.shutdown import cancel_from_signal_handler, get_shutdown_signals, handle_signals
from voiceagent.transports.device import Devices
from voiceagent.wiring import Setup, Visit, wire


class Agent(HasRole):
    """A voice agent: its instructions, tools, hooks and providers. One agent holds any number of conversations.

    `talk()` runs it on the microphone. Or load it once with `async with agent:`, and use `converse()` for each call.
    A hook or a tool may be async; a plain function runs in a thread.

    Args:
        instructions: The system prompt, in place of the profile's.
        profile: The name of a shipped profile, or a TOML file.
        settings: Changes to the profile, as in `{"endpointing.min_ms": 300}`.
        tools: Typed functions that the LLM may call. One that returns an `Agent` hands the call to it.
        mcp: MCP servers, whose tools join `tools`. Each is a URL, a command as a list of words, or a dict with
            `url` and `headers` or with `command` and `env`. A dict's `tools` names the only ones to take.
        on_start: Is given the `Conversation` as the call begins. No turn is answered until it returns.
        before_reply: Is given each `UserTurn`, and returns a note that the LLM sees for that reply only, or `None`.
            It runs on drafts too, so it may only read.
        on_turn: Is given each `UserTurn` once, in order, when the user can no longer add to it.
        on_end: Is given the `Conversation` exactly once, however the call ended.
        greeting: What the agent says as the call starts, in place of the profile's.
        asr: Your own recogniser, in place of the profile's.
        llm: Your own language model, in place of the profile's.
        tts: Your own voice, in place of the profile's.
        providers: All stages at once, so that nothing is loaded.

    Raises:
        BadInput: A setting, a tool, a hook, a provider or an entry of `mcp` cannot be used.
    """

    def __init__(
        self,
        instructions: str | None = None,
        *,
        profile: str | Path = "default",
        settings: Mapping[str, Any] | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        mcp: Iterable[McpEntry] = (),
        on_start: Callable[[Conversation], object] | None = None,
        before_reply: Callable[[UserTurn], object] | None = None,
        on_turn: Callable[[UserTurn], object] | None = None,
        on_end: Callable[[Conversation], object] | None = None,
        greeting: str | None = None,
        asr: ASR | None = None,
        llm: LLM | None = None,
        tts: TTS | None = None,
        providers: Providers | None = None,
    ) -> None:
        told = _without_none({"instructions": instructions, "greeting": greeting})
        layers = [*read_layers(profile), make_override_layer(settings), ("Agent", told)]
        chosen = combine_layers(layers)
        if chosen.language == REDACTED_LANGUAGE:
            raise BadInput(f"language: {REDACTED_LANGUAGE} marks a redacted recording, and cannot be spoken")
        hooks = Hooks(on_start, before_reply, on_turn, on_end)
        role = Role(chosen.instructions, Functions(tools, Conversation), chosen.greeting, hooks, server_addresses(mcp))
        given = dict(vars(providers)) if providers else {}
        given |= _without_none({"asr": asr, "llm": llm, "tts": tts})
        # Internal.
        self.assembly = Assembly(
            chosen, role, given, providers is not None, own_settings=own_settings(chosen), layers=layers
        )
        self._exits = contextlib.AsyncExitStack()

    def role_for_handoff(self) -> Role:
        """Internal."""
        return self.assembly.role

    async def __aenter__(self) -> Self:
        """Connect the MCP servers, and load and warm the providers. Raises `VoiceAgentError` if one cannot be used."""
        await self._exits.enter_async_context(self.assembly.loaded())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    def converse(
        self,
        transport: Transport | None = None,
        *,
        record: str | Path | None = None,
        caller: Mapping[str, str] | None = None,
        data: dict[Any, Any] | None = None,
    ) -> contextlib.AbstractAsyncContextManager[Conversation]:
        """Hold one call, inside `async with agent:`. The context manager gives its `Conversation`; leaving it hangs up.

        Args:
            transport: Where the audio comes from and goes; by default, the microphone and speakers.
            record: A new folder, which becomes the call's recording.
            caller: Strings about who is there, for `conversation.caller`.
            data: The dict that becomes `conversation.data`.
        """
        visit = Visit(Identity(caller or {}), {} if data is None else data, Path(record) if record else None)
        return _converse(self.assembly.setup, transport or Devices(self.assembly.profile.audio), visit)

    def talk(self, *, record: str | Path | None = None) -> None:
        """Converse through the microphone and speakers until Ctrl-C or `hang_up`.

        It loads the agent, and blocks. Failures during the call go to the `voiceagent` logger.

        SIGTERM and SIGHUP also end the call, unless the program ignores or handles them. After `on_end`, they raise
        `SystemExit` with 128 plus the signal's number.

        Args:
            record: A new folder, which becomes the call's recording.
        """
        devices = Devices(self.assembly.profile.audio)

        signals = [number for number in get_shutdown_signals() if number != signal.SIGINT]  # asyncio handles SIGINT
        received_signals: list[int] = []

        async def main() -> None:
            loop, call = asyncio.get_running_loop(), anyio.CancelScope()

            def end_call(number: int, _frame: object) -> None:
                received_signals.append(number)
                cancel_from_signal_handler(call, loop)

            with contextlib.ExitStack() as handlers:
                async with self.assembly.loaded(listen_early=True):
                    # Only now, since loading blocks Python's handlers; and until the providers have closed.
                    handlers.enter_context(handle_signals(signals, end_call))
                    with call:
                        await self._hold_call(devices, record)

        with contextlib.suppress(KeyboardInterrupt):
            anyio.run(main)
        if received_signals:
            raise SystemExit(128 + received_signals[0])

    async def _hold_call(self, devices: Devices, record: str | Path | None) -> None:
        async with self.converse(devices, record=record) as conversation:
            async for event in conversation:
                if isinstance(event, Notice):
                    log.warning("%s", event.text)


@contextlib.asynccontextmanager
async def _converse(setup: Setup, transport: Transport, visit: Visit) -> AsyncIterator[Conversation]:
    async with wire(setup, transport, visit) as wired:
        yield wired.conversation


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}

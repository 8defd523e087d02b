"""Loads and warms an agent's providers, once for all of its calls: only the stages that were not given."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import anyio

from voiceagent.answering.role import Role
from voiceagent.errors import BadInput, Refused, log, ungrouped
from voiceagent.events import Tool
from voiceagent.hearing.listener import detector_for
from voiceagent.profile import STAGES, Profile
from voiceagent.profile_files import Layer, combine_layers, flatten, make_override_layer
from voiceagent.providers.failover import Failover
from voiceagent.providers.load import open_stages
from voiceagent.providers.mcp.listing import served_beside
from voiceagent.providers.mcp.server_pool import ServerPool
from voiceagent.providers.protocols import Health, Loads, Prefills, Providers, every_llm, get_provider_health
from voiceagent.providers.wrappers.voices import with_shortcuts
from voiceagent.turns.history import History
from voiceagent.wiring import Setup

_METHODS = {"asr": "transcribe", "llm": "generate", "tts": "synthesize"}


class NoSpeech:
    """Stands for both speech stages in a conversation that is all text."""

    def transcribe(self, _: object) -> AsyncGenerator[Any]:
        raise Refused("this conversation is text only")

    synthesize = transcribe


@dataclass
class Assembly:
    profile: Profile
    role: Role
    given: Mapping[str, Any] = field(default_factory=dict)  # by the field of `Providers` that each is
    complete: bool = False  # nothing is to be loaded, not even a fallback that the profile names
    written: bool = False  # no speech model is loaded
    has_guests: bool = False  # who may bring tools
    own_settings: dict[str, Any] = field(default_factory=dict)  # as the agent's code has them, before any `--set`
    layers: Sequence[Layer] = ()  # that `profile` was combined from; they tell explicit settings from defaults
    _setup: Setup | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for stage, method in _METHODS.items():
            provider = self.given.get(stage)
            if isinstance(provider, type):
                raise BadInput(f"{stage}: give an instance, such as {provider.__name__}(), and not the class")
            if provider is not None and not callable(getattr(provider, method, None)):
                raise BadInput(f"{stage}: a {type(provider).__name__} has no `{method}` method")

    def with_settings(self, settings: Mapping[str, Any], origin: str) -> Self:
        layers = [*(self.layers or [(origin, flatten(self.profile.model_dump()))]), make_override_layer(settings)]
        profile = combine_layers(layers)
        role = replace(self.role, instructions=profile.instructions, greeting=profile.greeting)
        return replace(self, profile=profile, role=role, layers=layers)

    @property
    def setup(self) -> Setup:
        if self._setup is None:
            raise RuntimeError("use `async with agent:` first, which loads the providers")
        return self._setup

    def get_health(self) -> Health:
        """Return whether the LLM, or else its fallback, can make a reply. It is `STARTING` until they are loaded."""
        if self._setup is None:
            return Health.STARTING
        providers = self._setup.providers
        return min(get_provider_health(llm) for llm in (providers.llm, providers.llm_fallback) if llm is not None)

    @property
    def has_local_models(self) -> bool:
        return any(getattr(self.profile, stage).provider == "local" for stage in STAGES if stage not in self.given)

    @asynccontextmanager
    async def loaded(self, listen_early: bool = False) -> AsyncIterator[None]:
        """With `listen_early`, a local LLM goes on loading: people take a few seconds to begin."""
        pool = ServerPool()
        with ungrouped():
            async with (
                self._tools(pool) as tools,
                self._providers(tools) as providers,
                anyio.create_task_group() as loading,
            ):
                failover = Failover(providers, self.profile)
                self._setup = Setup(
                    self.profile,
                    self.role,
                    providers,
                    failover,
                    self.written,
                    self.own_settings,
                    mcp=pool,
                    loaded_tools=tools,
                    own_stages=tuple(self.given),
                )
                try:
                    if listen_early:
                        loading.start_soon(self._read_instructions, providers, tools)
                    else:
                        await self._read_instructions(providers, tools)
                    yield
                finally:
                    self._setup = None
                loading.cancel_scope.cancel()

    @asynccontextmanager
    async def _tools(self, pool: ServerPool) -> AsyncIterator[tuple[Tool, ...]]:
        """Before the providers, which need to know them, and take far longer to load."""
        async with pool.holding(self.role.mcp) as servers:
            served = served_beside(self.role.toolset.tools, servers)
            for fault in served.faults:
                log.warning("%s", fault)
            yield self.role.toolset.tools + served.tools

    @asynccontextmanager
    async def _providers(self, tools: tuple[Tool, ...]) -> AsyncIterator[Providers]:
        async with AsyncExitStack() as exits:
            made = dict(self.given)
            if not self.complete:
                stages = ("llm",) if self.written else STAGES
                made |= await exits.enter_async_context(
                    open_stages(self.profile, stages, tools, self._has_side_requests(tools), given=self.given)
                )
            if self.written:
                made["asr"] = made["tts"] = NoSpeech()
                yield Providers(**made)
            else:
                detector_for(self.profile.vad)  # loads its model, for which the first caller would otherwise wait
                yield await exits.enter_async_context(with_shortcuts(Providers(**made), self.profile))

    def _has_side_requests(self, tools: tuple[Tool, ...]) -> bool:
        """A local LLM then needs a slot for other prompts, or they would push the conversation's out."""
        hooks = self.role.hooks
        return bool(hooks.on_turn or hooks.on_end or (self.has_guests and not tools))

    async def _read_instructions(self, providers: Providers, tools: tuple[Tool, ...]) -> None:
        prompt = History(self.profile.instructions, 0).prompt()
        for llm in every_llm(providers):
            if isinstance(llm, Loads):
                await llm.start(prompt, tools)
            elif isinstance(llm, Prefills):
                await llm.prefill(prompt, tools)

"""Puts one call together: the core, the providers' guards, and the extensions that its profile and role ask for."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from voiceagent.answering.asides import Asides
from voiceagent.answering.role import Host, Role, Toolset
from voiceagent.answering.tools import Toolbox
from voiceagent.audio.ports import Transfers, Transport
from voiceagent.clock import in_thread
from voiceagent.core.conversation import Conversation, Identity
from voiceagent.core.dispatcher import Dispatcher
from voiceagent.core.graph import Extension, Graph
from voiceagent.events import Event, Notice, OutputChanged, Tool
from voiceagent.extensions.application import Application
from voiceagent.extensions.cues import Cued
from voiceagent.extensions.idle import IdleWatch
from voiceagent.extensions.keepalive import CacheWarmer
from voiceagent.extensions.keyed_turns import KeyedTurns
from voiceagent.extensions.lanes import LaneChooser
from voiceagent.extensions.mcp_tools import McpTools
from voiceagent.extensions.on_turn import OnTurn
from voiceagent.extensions.read_ahead import ReadAhead
from voiceagent.extensions.tracing.call_trace import tracing
from voiceagent.profile import Profile
from voiceagent.providers.failover import Failover
from voiceagent.providers.mcp.server_pool import ServerPool
from voiceagent.providers.protocols import Prefills, Providers, Warms, every_llm
from voiceagent.providers.wrappers.silences import ShortSilences
from voiceagent.recording.format import Author, Header
from voiceagent.recording.writer import Noted, Recorder, RecordingFailed
from voiceagent.steps import Steps
from voiceagent.turns.earlier import Earlier


@dataclass(frozen=True)
class Setup:
    """What an agent's conversations have in common."""

    profile: Profile
    role: Role
    providers: Providers
    failover: Failover | None  # none in a replay, whose answers have been through their retries already
    written: bool = False  # replies begin as text
    own_settings: dict[str, Any] = field(default_factory=dict)  # those that the agent's own code chose
    mcp: ServerPool = field(default_factory=ServerPool)
    loaded_tools: tuple[Tool, ...] = ()  # which the providers have read
    own_stages: tuple[str, ...] = ()  # whose providers the program gave

    @property
    def live(self) -> bool:
        """A replay leaves out whatever submits requests, since the recording has those."""
        return self.failover is not None


@dataclass(frozen=True)
class Visit:
    """What is particular to one call."""

    identity: Identity = field(default_factory=Identity)
    data: dict[Any, Any] = field(default_factory=dict)
    record: Path | None = None
    must_record: bool = True  # or else the call goes on unrecorded
    record_timeout_s: float | None = None  # for creating the recording's files
    note: str = ""  # for the recording's header
    guest: Toolset | None = None
    transfers: Transfers | None = None  # if not the transport itself
    steps: Steps | None = None  # a replay's
    repeats: Header | None = None  # of the recording that is being spoken to real providers
    earlier: Earlier | None = None  # if it begins part of the way through
    # Whom the replies turn to for tools and notes, and more extensions: a replay has its own.
    direct: Callable[[Graph, Application], tuple[Host, Iterable[Extension]]] = lambda _, application: (application, ())


class Wired(NamedTuple):
    conversation: Conversation  # for the application
    graph: Graph  # for our own servers and tools


@asynccontextmanager
async def wire(setup: Setup, transport: Transport, visit: Visit) -> AsyncIterator[Wired]:
    profile, earlier = setup.profile, visit.earlier
    dispatcher = Dispatcher(profile, visit.steps, earlier.manners if earlier else None)
    transfers = transport if isinstance(transport, Transfers) else visit.transfers
    recorder, failure = await _recorder(setup, visit, transport.rate)
    if recorder:
        dispatcher.steps.on_wake = recorder.add_wake
        transport = Noted(transport, recorder, dispatcher.steps)
    providers = guarded(setup, dispatcher.submit)
    extensions: list[Extension] = []
    if profile.lanes.quick or providers.llm_careful:
        lanes = LaneChooser(providers.llm, providers.llm_careful or providers.llm, profile, dispatcher)
        providers = replace(providers, llm=lanes)
        extensions.append(lanes)
    if profile.cues.tone or profile.cues.holding_phrase:
        transport = Cued(transport, profile.cues, providers.tts, dispatcher)

    async with AsyncExitStack() as exits, recorder or nullcontext():
        toolbox = Toolbox(setup.role.toolset, visit.guest, dispatcher.submit)
        mcp = McpTools(setup.mcp, toolbox, dispatcher.submit, exits, setup.live)
        await mcp.switch_to(setup.role.mcp)
        asides = Asides(setup.providers.llm, profile.llm.timeout_s, dispatcher.submit)
        graph = Graph(profile, providers, dispatcher, toolbox, asides, setup.live)
        conversation = Conversation(graph, visit.identity, visit.data, transfers)
        application = Application(setup.role, graph, conversation, mcp)
        host, more = visit.direct(graph, application)
        extensions += [application, OnTurn(application, profile.tools.timeout_s), mcp, *more]
        if setup.live:
            extensions += _live_extensions(setup, graph)
        if setup.live and not visit.repeats:
            traced = tracing(graph, application, visit.identity, setup.own_stages, recorder is not None)
            extensions += exits.enter_context(traced)
        async with application.ending(), graph.running(transport, host, extensions, recorder):
            if failure:
                dispatcher.submit(Notice(anyio.current_time(), "error", "recording", failure))
            if setup.written:
                dispatcher.submit(OutputChanged(anyio.current_time(), True))
            if earlier:
                graph.resume_from(earlier)
            else:
                application.begin()
            yield Wired(conversation, graph)


async def _recorder(setup: Setup, visit: Visit, speaker_rate: int) -> tuple[Recorder | None, str]:
    """Open the recorder. Return it, or None and the reason."""
    if not visit.record:
        return None, ""
    begin = partial(Recorder, visit.record, _header(setup, visit, speaker_rate))
    try:
        with anyio.fail_after(visit.record_timeout_s):
            return await in_thread(begin), ""
    except RecordingFailed as error:
        cause = str(error)
    except TimeoutError:
        cause = f"{visit.record} could not be made in {visit.record_timeout_s:g} s"
    if visit.must_record:
        raise RecordingFailed(cause)
    return None, f"This call goes unrecorded: {cause}."


def _header(setup: Setup, visit: Visit, speaker_rate: int) -> Header:
    # A repeated call's toolset also stands in for MCP servers, whose tools are not the agent's own.
    author = visit.repeats and visit.repeats.agent
    return Header(
        started=datetime.now().astimezone(),
        clock=anyio.current_time(),
        speaker_rate=speaker_rate,
        profile=setup.profile.model_dump(),
        note=visit.note,
        id=visit.identity.id,
        caller=dict(visit.identity.caller),
        query_params=dict(visit.identity.query_params),
        agent=Author(settings=setup.own_settings, tools=(author or setup.role.toolset).tools),
    )


def guarded(setup: Setup, emit: Callable[[Event], None]) -> Providers:
    if not setup.failover:
        return setup.providers
    providers = setup.failover.guard(emit)
    if longest_ms := setup.profile.cues.longest_silence_ms:
        return replace(providers, tts=ShortSilences(providers.tts, longest_ms, emit))
    return providers


def _live_extensions(setup: Setup, graph: Graph) -> Iterator[Extension]:
    profile, providers, submit = setup.profile, setup.providers, graph.dispatcher.submit
    if any(isinstance(llm, Prefills) for llm in every_llm(providers)):
        yield ReadAhead(providers, graph, setup.loaded_tools)
    if profile.keepalive.enabled and isinstance(providers.llm, Warms):
        yield CacheWarmer(providers.llm, graph)
    if profile.idle.after_s or profile.idle.hang_up_s:
        yield IdleWatch(profile.idle, submit)
    if profile.keypad.as_turns:
        yield KeyedTurns(graph.keypad, submit)

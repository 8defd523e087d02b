"""Runs a recording through the real task graph on virtual time."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voiceagent import events as ev
from voiceagent.agent import Agent
from voiceagent.answering.role import Host, Role
from voiceagent.assemble import Assembly, NoSpeech
from voiceagent.clock import in_order, run_on_virtual_time
from voiceagent.core.conversation import Identity
from voiceagent.core.graph import Extension, Graph
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.extensions.application import Application
from voiceagent.extensions.keyed_turns import KeyedTurns
from voiceagent.profile import Profile
from voiceagent.providers.protocols import Providers
from voiceagent.recording.keypad_masking import MASKED_KEY
from voiceagent.recording.reader import Recording
from voiceagent.recording.verdicts import reader_for
from voiceagent.replay.answers import RecordedProviders
from voiceagent.replay.failures import find_new_failures
from voiceagent.replay.filled import Filled
from voiceagent.replay.gaps import Filler, Gaps
from voiceagent.replay.opening import (
    OfferedTools,
    Outset,
    as_if_opened,
    open_as,
    opening_differences,
    recorded_opening,
)
from voiceagent.replay.order import ReplayedSteps
from voiceagent.replay.program import RecordedProgram, recorded_part
from voiceagent.replay.redacted_call import RedactedProviders, check_what_if
from voiceagent.replay.rerun import RerunProgram
from voiceagent.replay.result import TOLERANCE_MS, Replay
from voiceagent.replay.spool import Spool
from voiceagent.replay.transcripts import RecordedTranscripts
from voiceagent.replay.transport import RecordedTransport
from voiceagent.replay.what_if import WhatIf, choose_profile, find_untried_settings
from voiceagent.wiring import Setup, Visit, wire


def replay(
    recording: str | Path,
    *,
    agent: Agent | None = None,
    run_tools: bool = False,
    profile: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    tolerance_ms: float = TOLERANCE_MS,
) -> Replay:
    """Run a recorded call again on virtual time, with no model, key, network or device.

    Args:
        recording: The recording's folder.
        agent: Today's agent. Other instructions, settings or tool schemas than the recorded ones are a change.
        run_tools: Really run the agent's tools and hooks, and connect its MCP servers. Another result is a change.
        profile: A profile, by name or file, in place of the recorded one.
        settings: Changes to the profile, as in `{"endpointing.min_ms": 300}`.
        tolerance_ms: How far a time may move and still count as the same.

    Returns:
        The result, with `same`, `turns`, and `lines()` that describe the changes.
    """
    plan = plan_replay(Recording(recording), agent, run_tools, profile, settings)
    return Rerun(plan).result(tolerance_ms)


@dataclass(frozen=True)
class Plan:
    recording: Recording
    profile: Profile
    agent: Assembly | None = None
    run_tools: bool = False
    rehear: bool = False  # the echo filter and the VAD run again, even if their settings are the same


def plan_replay(
    recording: Recording,
    agent: Agent | None,
    run_tools: bool,
    profile: str | Path | None,
    settings: Mapping[str, Any] | None,
) -> Plan:
    if run_tools and not agent:
        raise BadInput("name the agent whose tools are to run")
    if recording.header.imported:
        raise BadInput(f"{recording.folder} is another agent's call, and has no answers to replay; use `replay --live`")
    if run_tools and recording.header.earlier:
        raise BadInput(
            f"{recording.folder} begins in the middle of a call, and tools would lack what its earlier turns did;"
            " replay it without running them"
        )
    if run_tools and _lacks_awaited_digits(recording):
        raise BadInput(
            f"{recording.folder} has masked keypad digits, which its tools or hooks waited for;"
            " record it with keypad.record = true, or replay it without running them"
        )
    recording.check_audio()
    assembly = agent.assembly if agent else None
    return Plan(recording, choose_profile(recording, profile, settings, assembly), assembly, run_tools)


def _lacks_awaited_digits(recording: Recording) -> bool:
    is_masked = any(isinstance(event, ev.KeyPressed) and event.key == MASKED_KEY for event in recording.log)
    return is_masked and any(isinstance(event, ev.KeysAwaited) for event in recording.log)


class Rerun:
    """One run of a plan."""

    def __init__(self, plan: Plan, filler: Filler | None = None) -> None:
        recording, start = plan.recording, plan.recording.header.clock
        self.plan = plan
        self.until = math.inf  # from when the recorded caller is left out
        self._what_if = WhatIf(recording, plan.profile)
        self._rehears = plan.rehear or bool(self._what_if.rules_out("hearing"))
        if recording.header.redacted:
            check_what_if(recording, self._what_if, self._rehears, bool(filler), bool(plan.agent))
        self.transport = RecordedTransport(recording, with_audio=self._rehears)
        self._filled, self._gaps = Filled(recording, self._what_if), Gaps(filler)
        self._part = recorded_part(recording)
        expected, recorded = recorded_opening(recording.expected), recorded_opening(self._part.log)
        tools = plan.agent.role.toolset.tools if plan.agent else expected.tools
        opening = Outset(plan.profile.instructions, plan.profile.greeting, tools)
        self._differences = list(opening_differences(expected, opening, self._part.requests, start))
        self._differences += find_untried_settings(recording, plan.profile, live=False)
        earlier = recording.header.earlier
        open_as(opening, recorded, self._part.requests, None if earlier else start)
        self._earlier = as_if_opened(opening, recorded_opening(recording.log), earlier) if earlier else None
        providers = RedactedProviders if recording.header.redacted else RecordedProviders
        self._answers = providers(recording, self._what_if, self._filled, self._gaps, opening == recorded)

    def result(self, tolerance_ms: float) -> Replay:
        events = Spool()
        self.run(events.add)
        unanswered = self._gaps.first_that_matters(events)
        if self.plan.run_tools:
            self._differences += find_new_failures(self.plan.recording, events)
        return Replay(self.plan.recording, self.plan.profile, events, tolerance_ms, unanswered, self._differences)

    def run(self, keep: Callable[[ev.Event], None], extend: Callable[[Graph], Extension] | None = None) -> None:
        header = self.plan.recording.header

        def direct(graph: Graph, application: Application) -> tuple[Host, Iterable[Extension]]:
            graph.dispatcher.floor.reader = reader_for(self.plan.profile, header.redacted)
            graph.dispatcher.observers.append(keep)
            graph.dispatcher.late_observers.append(keep)
            self._program = self._program_for(graph, application)
            return self._program, [*self._stand_ins(graph), *([extend(graph)] if extend else [])]

        async def main() -> None:
            providers = Providers(NoSpeech(), self._answers, self._answers)
            setup = Setup(self.plan.profile, self._role(), providers, failover=None)
            steps = ReplayedSteps(self.plan.recording)
            identity = Identity(header.caller, header.id, header.query_params)
            transfers = _RecordedTransfer.of(self.plan.recording)
            visit = Visit(identity, transfers=transfers, steps=steps, earlier=self._earlier, direct=direct)
            async with wire(setup, self.transport, visit) as wired:
                async for _ in wired.conversation:
                    pass

        run_on_virtual_time(main, start=header.clock, patient=True)
        self._program.finish()
        self._differences += self._program.differences

    def _role(self) -> Role:
        if self.plan.agent and self.plan.run_tools:
            return dataclasses.replace(self.plan.agent.role, greeting=self.plan.profile.greeting)
        return Role(self.plan.profile.instructions, OfferedTools())  # all else is in the recorded requests

    def _program_for(self, graph: Graph, application: Application) -> RecordedProgram:
        kind = RerunProgram if self.plan.run_tools else RecordedProgram
        program = kind(self._part, graph, application, self.transport, self._gaps)
        program.until = self.until
        return program

    def _stand_ins(self, graph: Graph) -> list[Extension]:
        recording = self.plan.recording
        self.transport.hang_up = graph.dispatcher.close
        transcripts = RecordedTranscripts(recording, self._what_if, self._filled, self._gaps, graph)
        transcripts.until = self.until
        edges = [] if self._rehears else [_RecordedEdges(recording, graph, self.until)]
        # It only takes the keys, which a tool would otherwise get. The turn that they make is a recorded request.
        keys = [KeyedTurns(graph.keypad, lambda _: None)] if recording.profile.keypad.as_turns else []
        return [self._answers, self._program, transcripts, *edges, *keys]


class _RecordedEdges(Extension):
    """Stands in for the echo filter and the VAD, whose arithmetic may come out otherwise on another machine."""

    def __init__(self, recording: Recording, graph: Graph, until: float) -> None:
        self._log = recording.log
        self._graph = graph
        self._until = until

    async def run(self) -> None:
        for rank, event, _ in self._log.entries():
            if isinstance(event, ev.SpeechStarted | ev.SpeechStopped) and event.at < self._until:
                await in_order(event.at, rank)
                self._graph.dispatcher.pass_on(event)


class _RecordedTransfer:
    """Puts nobody through."""

    def __init__(self, recording: Recording) -> None:
        self._ending = recording.hung_up and recording.hung_up.ending

    @classmethod
    def of(cls, recording: Recording) -> _RecordedTransfer | None:
        return cls(recording) if any(isinstance(event, ev.TransferRequested) for event in recording.log) else None

    async def transfer(self, number: str) -> None:
        if self._ending != "transferred":
            raise VoiceAgentError("the recorded call was not put through")

"""Interrupts each reply of a recording at many points, and checks what must hold wherever that is."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
import numpy as np

from voiceagent import events as ev
from voiceagent.clock import in_order
from voiceagent.core.graph import Extension, Graph
from voiceagent.recording.reader import Recording
from voiceagent.replay.cutting import Trimmer
from voiceagent.replay.invariants import Probe, faults_of
from voiceagent.replay.offline import Plan, Rerun
from voiceagent.replay.order import FIRST
from voiceagent.replay.result import TOLERANCE_MS

_POINTS = 12  # evenly through a reply, besides those just after something has happened in it
_MAX_CHUNK_POINTS = 6  # each point replays the reply from its start, so their count must not grow with its length
_JUST_AFTER_S = 0.001
_NOTICED_S, _SPEAKING_S, _PAUSE_S, _RECOGNISING_S = 0.03, 0.5, 0.1, 0.1
_LONGEST_WAIT_S = 30
_WORDS = "Wait, stop. I want something else."


@dataclass(frozen=True)
class Fault:
    turn: int
    user: str
    into_reply_s: float  # from its commit
    by: str  # "words" or "a cough"
    broken: str


@dataclass
class Sweep:
    replies: int = 0
    interruptions: int = 0
    faults: list[Fault] = field(default_factory=list)
    not_swept: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        """The first fault of each turn."""
        yield from self.not_swept
        for turn in sorted({fault.turn for fault in self.faults}):
            first, *others = (fault for fault in self.faults if fault.turn == turn)
            yield f"turn {turn}, {first.user!r}"
            yield f"  interrupted by {first.by} {first.into_reply_s:.2f} s after the commit: {first.broken}"
            if others:
                yield f"  and {len(others)} more"


def sweep(plan: Plan) -> Sweep:
    """Each turn is cut out first, so that a point costs no more than its own turn."""
    found, trimmer = Sweep(), Trimmer(plan.recording)
    for number in range(1, max(1, len(trimmer.seams)) + 1):
        user = trimmer.seams[number - 1].turn.user if trimmer.seams else ""
        with tempfile.TemporaryDirectory() as folder:
            trimmer.write(number, min(number, len(trimmer.seams)), Path(folder))
            _sweep_a_turn(replace(plan, recording=Recording(folder)), number, user, found)
    return found


def _sweep_a_turn(plan: Plan, number: int, user: str, found: Sweep) -> None:
    undisturbed = Rerun(plan).result(TOLERANCE_MS)
    events = undisturbed.events
    if missing := undisturbed.unanswered:
        found.not_swept.append(f"turn {number} was not swept: it lacks an answer, since {missing.why}")
        return
    for commit in (event for event in events if isinstance(event, ev.Committed) and not event.written):
        found.replies += 1
        for at in choose_points(commit, events):
            for by, words in (("words", _WORDS), ("a cough", "")):
                probe = _interrupted(plan, commit, at, words)
                found.interruptions += probe.paused
                found.faults += [Fault(number, user, at - commit.at, by, broken) for broken in faults_of(probe)]


def choose_points(commit: ev.Committed, events: list[ev.Event]) -> list[float]:
    """Return the times at which to interrupt a reply, up to where the recorded caller speaks or it ends."""
    own = [event for event in events if getattr(event, "reply", None) == commit.reply and event.at >= commit.at]
    end = next(event.at for event in own if isinstance(event, ev.Paused | ev.ReplyEnded))
    kinds = ev.Committed, ev.PlaybackStarted, ev.ToolStarted, ev.ToolEnded
    requests = [event for event in own if isinstance(event, ev.TTSRequested) and event.at < end]
    indices = np.linspace(0, len(requests) - 1, min(len(requests), _MAX_CHUNK_POINTS)).round().astype(int)
    chosen = [*(event for event in own if isinstance(event, kinds)), *(requests[index] for index in indices)]
    after = {event.at + _JUST_AFTER_S for event in chosen}
    evenly = np.linspace(commit.at, end, _POINTS + 2)[1:-1].tolist()
    return sorted(at for at in after.union(evenly) if commit.at < at < end)


def _interrupted(plan: Plan, commit: ev.Committed, at: float, words: str) -> Probe:
    run = Rerun(plan)
    run.until, run.transport.stays = at, True
    probe = Probe(commit, words, run.transport.rate)
    run.transport.watch = probe.on_speaker
    run.run(probe.observe, lambda graph: _Interrupter(graph, probe, at))
    return probe


class _Interrupter(Extension):
    def __init__(self, graph: Graph, probe: Probe, at: float) -> None:
        self._graph = graph
        self._probe = probe
        self._at = at
        self._turn = 0

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed() if event.reply == self._probe.commit.reply:
                self._probe.history = list(self._graph.history.messages)
            case ev.TurnOpened(turn=turn):
                self._turn = turn

    async def run(self) -> None:
        dispatcher, at = self._graph.dispatcher, self._at
        await in_order(at, FIRST)
        manners = dispatcher.floor.manners
        self._probe.listens = dispatcher.floor.listening and manners.answers and manners.interrupts
        dispatcher.pass_on(ev.SpeechStarted(at, onset=at - _NOTICED_S))
        speech_end = at + _SPEAKING_S
        await anyio.sleep_until(speech_end + _PAUSE_S)
        dispatcher.pass_on(ev.SpeechStopped(anyio.current_time(), speech_end, anyio.current_time()))
        await anyio.sleep(_RECOGNISING_S)
        dispatcher.pass_on(ev.Transcript(anyio.current_time(), self._turn, self._probe.words, True, speech_end))
        with anyio.move_on_after(_LONGEST_WAIT_S):
            while not self._probe.is_over:
                await anyio.sleep(_PAUSE_S)
        dispatcher.close("stopped")

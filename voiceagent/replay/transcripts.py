"""Stands in for the recogniser: a turn gets the transcripts of the recorded turn that began at the same place."""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import anyio

from voiceagent import events as ev
from voiceagent.clock import in_order
from voiceagent.core.graph import Extension, Graph
from voiceagent.recording.reader import Recording
from voiceagent.replay.filled import Filled
from voiceagent.replay.gaps import Gaps
from voiceagent.replay.order import FIRST, SAME_SOUND_S
from voiceagent.replay.what_if import WhatIf


@dataclass
class _Open:
    opened: ev.TurnOpened
    recorded: list[tuple[int, ev.Event]]  # that turn's pauses and transcripts, by rank
    not_before: float  # an earlier turn, which reached `max_turn_s`, has the audio up to here
    pause: ev.FinalRequested | None = None
    recorded_pause: ev.FinalRequested | None = None  # the same one
    scopes: list[anyio.CancelScope] = field(default_factory=list)


class RecordedTranscripts(Extension):
    def __init__(self, recording: Recording, what_if: WhatIf, filled: Filled, gaps: Gaps, graph: Graph) -> None:
        self.until = math.inf  # a turn that opens later is not the recorded caller's
        self._log = recording.log
        self._what_if = what_if
        self._filled = filled
        self._gaps = gaps
        self._graph = graph
        self._noticing_s = recording.profile.vad.pause_ms / 1000
        self._later_s = what_if.profile.vad.pause_ms / 1000 - self._noticing_s
        self._onsets: list[tuple[float, float, int]] = []  # with when each turn opened, and its id
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._turn: _Open | None = None
        self._forced_end = -math.inf
        for number, event, _ in () if what_if.rules_out("asr") else recording.log.entries():
            if isinstance(event, ev.TurnOpened):
                bisect.insort(self._onsets, (event.onset, event.at, event.turn))
            elif isinstance(event, ev.FinalRequested | ev.TurnContinued | ev.Transcript | ev.TranscriptFailed):
                self._numbers[event.turn].append(number)

    def observe(self, event: ev.Event) -> None:
        match self._turn, event:
            case _, ev.TurnOpened() if event.at < self.until:
                self._turn = turn = _Open(event, self._recorded_like(event), self._forced_end)
                self._graph.tasks.start_soon(self._repeat, turn, _scope_of(turn))
            case _Open() as turn, ev.FinalRequested():
                self._forced_end = event.speech_end if event.forced else self._forced_end
                turn.pause, turn.recorded_pause = event, self._pause_like(event, turn)
                if not turn.recorded_pause:
                    self._graph.tasks.start_soon(self._answer_a_new_pause, turn, event, _scope_of(turn))
            case _Open() as turn, ev.TurnContinued():
                turn.pause = turn.recorded_pause = None
            case _Open() as turn, ev.Committed() | ev.TurnDismissed():
                self._turn = None
                for scope in turn.scopes:
                    scope.cancel()

    def _recorded_like(self, opened: ev.TurnOpened) -> list[tuple[int, ev.Event]]:
        first, last = (bisect.bisect(self._onsets, (opened.onset + side * SAME_SOUND_S,)) for side in (-1, 1))
        near = [(abs(onset - opened.onset) + abs(at - opened.at), turn) for onset, at, turn in self._onsets[first:last]]
        return [(number, event) for number, event, _ in self._log.entries(self._numbers[min(near)[1]] if near else ())]

    def _pause_like(self, pause: ev.FinalRequested, turn: _Open) -> ev.FinalRequested | None:
        pauses = [event for _, event in turn.recorded if isinstance(event, ev.FinalRequested)]
        near = [old for old in pauses if abs(old.speech_end - pause.speech_end) < SAME_SOUND_S]

        def distance(old: ev.FinalRequested) -> float:
            return abs(old.speech_end - pause.speech_end) + abs(old.at + self._later_s - pause.at)

        return min(near, key=distance, default=None)

    async def _repeat(self, turn: _Open, scope: anyio.CancelScope) -> None:
        begun: list[ev.FinalRequested] = []  # the recorded pauses so far
        is_paused = False
        with scope:
            for rank, event in turn.recorded:
                if isinstance(event, ev.FinalRequested | ev.TurnContinued):
                    is_paused = isinstance(event, ev.FinalRequested)
                    begun += [event] if isinstance(event, ev.FinalRequested) else []
                    continue
                await in_order(event.at + self._later_s, rank)
                if isinstance(event, ev.TranscriptFailed):
                    self._submit(turn, event)
                elif isinstance(event, ev.Transcript):
                    self._submit(
                        turn, replace(event, final=self._is_final(event, turn.recorded_pause, begun, is_paused))
                    )

    def _is_final(
        self, heard: ev.Transcript, pause: ev.FinalRequested | None, begun: list[ev.FinalRequested], is_paused: bool
    ) -> bool:
        if not pause or pause not in begun:
            return False
        if is_paused and pause is begun[-1]:
            return heard.final
        # A final that came after the user had gone on was recorded as a partial.
        return heard.final or abs(heard.until - pause.speech_end - self._noticing_s) < SAME_SOUND_S / 2

    async def _answer_a_new_pause(self, turn: _Open, pause: ev.FinalRequested, scope: anyio.CancelScope) -> None:
        with scope:
            if filled := self._filled_for(turn, pause):
                paused, heard = filled
                await in_order(pause.at + heard.at - paused.at, FIRST)
                self._submit(turn, replace(heard, final=turn.pause is pause))
                return
            await anyio.sleep(self._shortest_wait_s())  # it matters only if it is long enough to have ended the turn
            if turn.pause is pause:
                why = "this turn ended elsewhere in the recording" if turn.recorded else "no recorded turn began here"
                error = self._gaps.refuse("asr", self._what_if.rules_out("asr") or why)
                self._submit(turn, ev.TranscriptFailed(0, 0, str(error)))
                for other in turn.scopes:
                    other.cancel()

    def _filled_for(self, turn: _Open, pause: ev.FinalRequested) -> tuple[ev.Event, ev.Transcript] | None:
        opened = turn.opened
        for filling in self._filled.of("asr"):
            match filling.events:
                case ev.TurnOpened(onset=onset), ev.FinalRequested() as paused, ev.Transcript() as heard:
                    if math.dist((onset, paused.speech_end), (opened.onset, pause.speech_end)) < SAME_SOUND_S:
                        return paused, heard
        if not self._gaps.filler:
            return None
        self._filled.keep("asr", self._gaps.filler.transcribe(opened, pause, turn.not_before))
        return self._filled_for(turn, pause)

    def _submit(self, turn: _Open, event: ev.Transcript | ev.TranscriptFailed) -> None:
        self._graph.dispatcher.pass_on(replace(event, at=anyio.current_time(), turn=turn.opened.turn))

    def _shortest_wait_s(self) -> float:
        rule, vad = self._what_if.profile.endpointing, self._what_if.profile.vad
        return max(0, (rule.max_ms if rule.mode == "fixed" else rule.min_ms) - vad.pause_ms) / 1000


def _scope_of(turn: _Open) -> anyio.CancelScope:
    turn.scopes.append(anyio.CancelScope())
    return turn.scopes[-1]

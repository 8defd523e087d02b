"""A recording as a transport.

While the speaker is given just what it was given in the call, it reports just what it reported. After any difference
a copy of its queue, drained at the recorded pace, reports in its place until the next reply.
"""

import heapq
import itertools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from typing import NamedTuple

import anyio

from voiceagent import events as ev
from voiceagent.audio.frames import Samples
from voiceagent.audio.playout import Playout
from voiceagent.audio.ports import Captured, Played, Pulled, Report
from voiceagent.clock import in_order
from voiceagent.recording import format as fmt
from voiceagent.recording.reader import Recording
from voiceagent.replay.order import FIRST, micros, ranked_steps
from voiceagent.steps import HAIR_S
from voiceagent.turns.activity import Activity

_LONGEST_OVERRUN_S = 120
_TICK_S = 0.01
_LONGEST_LULL_S = 0.15  # between two pulls; a far speaker reports only while it plays
_COMPUTING_S = 0.005  # by which a reply may have reached the speaker later in the call than in a replay


class _Cue(NamedTuple):
    at: float
    rank: float
    what: Captured | fmt.StepRow | None


class _Feeding:
    """Sums up what a speaker has been given since the last reply began, and when."""

    def __init__(self) -> None:
        self.digest = self.reply = 0

    def add(self, at: float, position: int, count: int, reply: int | None) -> None:
        self.digest = hash((self.digest if position else 0, micros(at), position, count))
        self.reply = self.reply if reply is None else reply


class RecordedTransport:
    def __init__(self, recording: Recording, with_audio: bool) -> None:
        self.rate = recording.header.speaker_rate
        self.hang_up: Callable[[ev.CallEnding], None] = lambda _: None
        self.stays = False  # past the recording's end
        self.watch: Callable[[Played | tuple[int, int] | None], None] = lambda _: None  # as `Probe.on_speaker`
        self._recording = recording
        self._with_audio = with_audio
        self._playout = Playout(self.rate)
        self._pulls = self._every_pull()
        self._next_pull = next(self._pulls)
        self._played: list[Played] = []
        self._fed, self._recorded = _Feeding(), _Feeding()
        self._replies: dict[int, int] = {}  # their ids here, by their recorded ids
        self._activity = Activity()
        self._starts: dict[int, ev.PlaybackStarted] = {}
        self._end_rank, self._ended_in_a_turn = math.inf, True  # of a crashed call
        self._survey()

    def play(self, reply: int, position: int, samples: Samples) -> None:
        self._catch_up()
        if (recorded := self._starts.pop(reply, None)) and self._just_missed_the_next_pull(recorded):
            self._pull_before(self._next_pull.at + HAIR_S)
        self._fed.add(anyio.current_time(), position, len(samples), reply)
        self.watch((reply, position))
        self._playout.play(reply, position, samples)

    def clear(self) -> None:
        self._catch_up()
        self._fed.add(anyio.current_time(), fmt.CLEARED, 0, None)
        self.watch(None)
        self._playout.clear()

    def notify(self, event: ev.Event) -> None:
        self._activity.observe(event)

    def played_before(self, moment: float) -> list[Played]:
        """What the copy has yet to report. It otherwise goes with the next microphone block."""
        self._pull_before(moment)
        played, self._played = self._played, []
        return [] if self._is_as_recorded else played

    def open(self) -> AbstractAsyncContextManager[AsyncIterator[Report]]:
        return aclosing(self._run())

    @property
    def _is_as_recorded(self) -> bool:
        return self._fed.digest == self._recorded.digest

    def _survey(self) -> None:
        call = Activity()
        for number, event, _ in self._recording.log.entries():
            if isinstance(event, ev.PlaybackStarted) and not self._recording.has_steps:
                self._starts[event.reply] = event
            if isinstance(event, ev.HungUp):
                self._end_rank, self._ended_in_a_turn = number, call.talking
            if not (isinstance(event, ev.ReplyEnded) and event.ending == "hung_up"):
                call.observe(event)

    async def _run(self) -> AsyncGenerator[Report]:
        hung_up = self._recording.hung_up
        # Of a crashed call, nothing is known past its last event.
        end = hung_up.at if hung_up else self._recording.log.last_at
        for at, rank, what in itertools.takewhile(lambda cue: cue.at <= end, self._cues()):
            await in_order(at, rank)
            for report in self._reports(what):
                yield report
        await in_order(end, self._end_rank)
        # A turn that now runs later than it did may finish, unless the call was ended in the middle of one.
        while self.stays or (self._activity.talking and not self._ended_in_a_turn):
            if anyio.current_time() > end + _LONGEST_OVERRUN_S:
                break
            self._recorded.digest = 0
            await anyio.sleep(_TICK_S)
            for report in self._reports(None):
                yield report
        if hung_up:
            self.hang_up(hung_up.ending)

    def _cues(self) -> Iterator[_Cue]:
        recording = self._recording
        # With the recorded speaker, since that is whose echo the microphone holds.
        blocks = recording.captures() if self._with_audio else ((at, None) for at in recording.arrival_times())
        steps = (_Cue(step.at, rank, step) for rank, step in ranked_steps(recording) if step.kind != fmt.WOKE)
        return heapq.merge((_Cue(at, FIRST, block) for at, block in blocks), steps, key=lambda cue: cue[:2])

    def _reports(self, what: Captured | fmt.StepRow | None) -> Iterator[Report]:
        for report in self._due(what):
            if isinstance(report, Played):
                self.watch(report)
            yield report

    def _due(self, what: Captured | fmt.StepRow | None) -> Iterator[Report]:
        if not isinstance(what, fmt.StepRow):
            yield from self.played_before(anyio.current_time() - HAIR_S)
            yield from [what] if what else []
        elif what.kind == fmt.FED:
            self._recorded.add(what.at, int(what.value), what.count, None if what.value == fmt.CLEARED else what.reply)
        elif self._is_as_recorded:
            self._replies[self._recorded.reply] = self._fed.reply
            yield Played(self._replies.get(what.reply, what.reply), what.count, what.value)

    def _just_missed_the_next_pull(self, recorded: ev.PlaybackStarted) -> bool:
        now, pull = anyio.current_time(), self._next_pull
        is_close = abs(recorded.queued - now) < _COMPUTING_S and pull.at < now + _COMPUTING_S
        return is_close and recorded.started > pull.start + pull.count / self.rate / 2

    def _catch_up(self) -> None:
        self._pull_before(anyio.current_time() - HAIR_S)

    def _pull_before(self, moment: float) -> None:
        while self._next_pull.at < moment:
            if self._playout.has_audio:
                self._played += self._playout.pull(self._next_pull.count, self._next_pull.start)[1]
            self._next_pull = next(self._pulls)

    def _every_pull(self) -> Iterator[Pulled]:
        """And steadily where there was none: past the recording's end, say."""
        last = Pulled(self._recording.header.clock, self._recording.header.clock, 0)
        for pull in itertools.chain(self._recording.pulls(), [Pulled(math.inf, math.inf, 0)]):
            is_a_lull = pull.start > last.start + last.count / self.rate + _LONGEST_LULL_S
            while is_a_lull and last.start + last.count / self.rate + _TICK_S < pull.start:
                seconds = last.count / self.rate
                last = Pulled(min(last.at + seconds, pull.at), last.start + seconds, round(self.rate * _TICK_S))
                yield last
            last = pull
            yield pull

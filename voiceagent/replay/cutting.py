"""Cuts some turns out of a recording, as a recording that begins with what the call remembered by then."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import takewhile
from pathlib import Path

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.audio.ports import Captured, Pulled
from voiceagent.errors import BadInput
from voiceagent.recording import format as fmt
from voiceagent.recording.folder import RecordingFiles
from voiceagent.recording.log import Entry, EventLog
from voiceagent.recording.reader import Recording
from voiceagent.recording.verdicts import reader_for
from voiceagent.replay.order import ranked_steps
from voiceagent.turns.earlier import Earlier
from voiceagent.turns.floor import Floor
from voiceagent.turns.history import History, edits_history
from voiceagent.turns.states import Silent

_LEAD_S = 1.0  # of audio before the first turn, from which a VAD learns the room


@dataclass(frozen=True)
class Seam:
    """Where a turn begins, by the numbers of events."""

    turn: Turn
    start: int
    overlap_end: int  # the end of the reply that it interrupts; or just before its start
    overlapped: int | None  # that reply
    earlier: Earlier
    is_deferred: bool = False  # words were kept until that reply ended, so a copy holds the floor in its place


class Trimmer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.seams = list(_seams(recording))

    def write(self, first: int, last: int, folder: Path, compact: bool = True) -> None:
        """Turns count from 1. The first takes in the call's opening, and each whatever follows it unasked."""
        recording, count = self._recording, len(self.seams)
        if not (1 <= first <= last <= count or (first, last) == (1, count)):
            raise BadInput(f"{recording.folder} has {count} turns, so there are no turns {first}-{last}")
        opening = self.seams[first - 1] if first > 1 else None
        closing = self.seams[last] if last < count else None
        header = self._header(opening, compact)
        entries = list(self._entries(opening, closing))
        with RecordingFiles(folder, header) as files:
            self._copy_audio(files, header.clock, entries[-1].event.at if closing else math.inf)
            self._copy_events(files, entries, opening.start if opening else 0, bool(closing))

    def _header(self, opening: Seam | None, compact: bool) -> fmt.Header:
        header, profile = self._recording.header, self._recording.profile.model_dump()
        header = header.model_copy(update={"profile": profile | {"recording": {"compact": compact}}})
        if not opening:
            return header
        clock = max(header.clock, opening.turn.onset - _LEAD_S)
        started = header.started + timedelta(seconds=clock - header.clock)
        earlier = opening.earlier
        if opening.is_deferred:
            earlier = replace(earlier, manners=replace(earlier.manners, held=True))
        return header.model_copy(update={"clock": clock, "started": started, "earlier": earlier})

    def _entries(self, opening: Seam | None, closing: Seam | None) -> Iterator[Entry]:
        log = self._recording.log
        entries = log.entries(range(opening.start if opening else 0, closing.start if closing else len(log)))
        yield from _adapt_opening(list(entries), opening, log) if opening else entries
        if closing:
            yield from self._ending(closing)

    def _ending(self, closing: Seam) -> Iterator[Entry]:
        """The next turn is kept only as far as it ends the last reply, and the floor is held against it."""
        log, end = self._recording.log, max(closing.start, closing.overlap_end) + 1
        entries = list(log.entries(range(closing.start, end)))
        # Speech that waited for the reply's end opens its turn in the same step.
        following = log.entries(range(end, len(log)))
        entries += takewhile(lambda entry: isinstance(entry.event, ev.TurnOpened | ev.FinalRequested), following)
        at, number = entries[0].event.at, entries[0].number
        if closing.overlapped is not None:
            yield Entry(number, ev.HoldRequested(at, True), fmt.NO_AUDIO)
            yield from entries
            at, number = entries[-1].event.at, entries[-1].number
        yield Entry(number, ev.HungUp(at), fmt.NO_AUDIO)

    def _copy_audio(self, files: RecordingFiles, start: float, end: float) -> None:
        captures: Iterator[tuple[float, Captured | Pulled]] = self._recording.captures(start, end)
        pulls = ((pull.at, pull) for pull in self._recording.pulls() if start <= pull.at <= end)
        for at, block in heapq.merge(captures, pulls, key=lambda timed: timed[0]):
            files.add_block(block, at)

    def _copy_events(self, files: RecordingFiles, entries: list[Entry], start: int, is_cut: bool) -> None:
        end = entries[-1].number + 1 if is_cut else math.inf
        ranked = ((rank, step) for rank, step in ranked_steps(self._recording) if start - 1 < rank < end)
        steps = ((rank, partial(files.add_step, step)) for rank, step in ranked)
        events = ((float(entry.number), partial(self._copy_event, files, entry)) for entry in entries)
        for _, write in heapq.merge(steps, events, key=lambda item: item[0]):
            write()

    def _copy_event(self, files: RecordingFiles, entry: Entry) -> None:
        files.add_event(self._recording.with_audio(entry))


def _adapt_opening(entries: list[Entry], opening: Seam, log: EventLog) -> Iterator[Entry]:
    """Yield `entries` so that the first turn runs as it did, although the reply or turn before it is absent."""
    for entry in _move_speech_edges(entries, log):
        if not _is_remembered(entry, opening):
            yield entry
        if opening.is_deferred and isinstance(entry.event, ev.ReplyEnded) and entry.number == opening.overlap_end:
            yield Entry(entry.number, ev.HoldRequested(entry.event.at, False), fmt.NO_AUDIO)


def _move_speech_edges(entries: list[Entry], log: EventLog) -> list[Entry]:
    """If the first turn opened later than its speech was detected, move its VAD events to that time."""
    first = entries[0].event
    if not isinstance(first, ev.SpeechStarted | ev.TurnOpened):
        return entries
    index, opened = next((n, event) for n, (_, event, _) in enumerate(entries) if isinstance(event, ev.TurnOpened))
    if index and opened.at == first.at:
        return entries
    number = entries[index].number
    edges: list[ev.Event] = [ev.SpeechStarted(opened.at, opened.onset)]
    if isinstance(pause := entries[index + 1].event, ev.FinalRequested) and not pause.forced:
        stops = [event for _, event, _ in log.entries(range(number)) if isinstance(event, ev.SpeechStopped)]
        edges.append(replace(stops[-1], at=opened.at))
    preceding = [entry for entry in entries[:index] if not isinstance(entry.event, ev.SpeechStarted | ev.SpeechStopped)]
    return [*preceding, *(Entry(number, edge, fmt.NO_AUDIO) for edge in edges), *entries[index:]]


def _is_remembered(entry: Entry, opening: Seam) -> bool:
    """Whether what came earlier holds it already."""
    if edits_history(entry.event):
        return entry.number <= opening.overlap_end
    return 0 < getattr(entry.event, "reply", 0) <= opening.earlier.manners.replies


class _Memory:
    """Follows a recording with the same floor and history as the call had."""

    def __init__(self, recording: Recording) -> None:
        profile, earlier = recording.profile, recording.header.earlier
        self.floor = Floor(profile, earlier.manners if earlier else None)
        self.floor.reader = reader_for(profile, recording.header.redacted)
        self._history = History(profile.instructions, profile.llm.history_chars)
        self._tools, self._muted = (earlier.tools, earlier.muted) if earlier else ((), False)
        if earlier:
            self._history.resume_from(earlier.instructions, earlier.messages)

    def observe(self, event: ev.Event) -> None:
        self._history.observe(event)
        self.floor.advance(event.at)
        if not isinstance(event, ev.Decision):
            self.floor.handle(event)
        if isinstance(event, ev.ToolsOffered):
            self._tools = event.tools
        elif isinstance(event, ev.MuteRequested):
            self._muted = event.muted

    def earlier(self) -> Earlier:
        instructions = "".join(message.text for message in self._history.system)
        return Earlier(instructions, tuple(self._history.messages), self._tools, self.floor.manners, self._muted)


def _seams(recording: Recording) -> Iterator[Seam]:
    turns = iter(Turns(recording.log).turns)
    turn, memory, replying = next(turns, None), _Memory(recording), None
    overlapping: Seam | None = None
    for number, event, _ in recording.log.entries():
        if turn and _begins(event, turn, memory.floor) and not overlapping:
            seam, turn = Seam(turn, number, number - 1, replying, memory.earlier()), next(turns, None)
            if replying is None:
                yield seam
            else:
                overlapping = seam
        if overlapping and memory.floor.kept is not None and not memory.floor.manners.held:
            overlapping = replace(overlapping, is_deferred=True)
        memory.observe(event)
        if isinstance(event, ev.Committed):
            replying = event.reply
        elif isinstance(event, ev.ReplyEnded):
            replying = None
            if overlapping:  # history has that reply only now, and the floor is as it was before the turn
                before, after = overlapping.earlier, memory.earlier()
                earlier = replace(before, messages=after.messages, manners=replace(before.manners, asked=event.heard))
                yield replace(overlapping, overlap_end=number, earlier=earlier)
                overlapping = None


def _begins(event: ev.Event, turn: Turn, floor: Floor) -> bool:
    """A turn that continues one at `endpointing.max_turn_s` begins where it opens, which is after its onset."""
    if isinstance(event, ev.TurnOpened) or (isinstance(event, ev.SpeechStarted) and floor.state == Silent()):
        return event.onset == turn.onset
    return isinstance(event, ev.ReplyRequested) and event.at == turn.onset

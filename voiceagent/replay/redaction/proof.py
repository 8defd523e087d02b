"""Checks that a redacted copy is true to its original."""

import itertools
import math
from collections.abc import Iterable, Iterator

from voiceagent import events as ev
from voiceagent.analysis.syllable import refine_speech_ends
from voiceagent.analysis.turns import Turns
from voiceagent.errors import VoiceAgentError
from voiceagent.recording.reader import Recording
from voiceagent.replay.offline import Plan, Rerun
from voiceagent.replay.order import SAME_MOMENT_S
from voiceagent.replay.redaction.kept_fields import kept_of
from voiceagent.replay.result import TOLERANCE_MS, Replay

# Each is compared in its own order, since two of them may swap within a moment and change nothing.
_STRANDS = (
    ev.Decision,
    ev.ChunkReady,
    ev.TTSRequested,
    ev.ToolStarted,
    ev.PlaybackStarted,
    ev.Heard,
    ev.PlaybackGap,
    ev.CuePlayed,
)
_EXACT_S = 1e-5


class Unfaithful(VoiceAgentError):
    pass


def prove(original: Recording, copy: Recording) -> bool:
    """Whether the copy replays the same. If not, it changes just as the original does under today's code."""
    for number, (old, new) in enumerate(itertools.zip_longest(_timings(original), _timings(copy)), 1):
        if old != new:
            raise Unfaithful(f"`report` would give turn {number} other timings")
    if original.header.imported:
        return True
    ours = _replayed(copy)
    slack_s = _EXACT_S if original.has_steps else SAME_MOMENT_S
    if ours.same and not any(_departures(original.events, ours.events, math.inf, slack_s)):
        return True
    theirs = _replayed(original)
    horizon = theirs.unanswered.at if theirs.unanswered else math.inf
    if first := min(_departures(theirs.events, ours.events, horizon, _EXACT_S), key=lambda e: e.at, default=None):
        when = f"{first.at - original.header.clock:.2f} s"
        raise Unfaithful(f"its replay would differ at {when}, in {type(first).__name__}")
    if theirs.same and not ours.same and original.expected is original.log:
        raise Unfaithful(f"its replay would change: {'; '.join(map(str.strip, ours.lines()))}")
    return ours.same


def _timings(recording: Recording) -> list[tuple[int | None, dict[str, int]]]:
    turns = Turns(recording.events).turns
    refine_speech_ends(turns, recording)
    return [(turn.latency_ms, turn.stages_ms) for turn in turns]


def _replayed(recording: Recording) -> Replay:
    """With the settings that it was recorded with, whatever has been accepted since."""
    return Rerun(Plan(recording, recording.profile)).result(TOLERANCE_MS)


def _departures(old: list[ev.Event], new: list[ev.Event], horizon: float, slack_s: float) -> Iterator[ev.Event]:
    """The first event of each strand that is not in both."""

    def strand(events: Iterable[ev.Event], kind: type[ev.Event]) -> Iterator[ev.Event]:
        return (event for event in events if isinstance(event, kind) and event.at < horizon)

    for kind in _STRANDS:
        pairs = itertools.zip_longest(strand(old, kind), strand(new, kind))
        unlike = (one or other for one, other in pairs if not _alike(one, other, slack_s))
        yield from itertools.islice(unlike, 1)


def _alike(one: ev.Event | None, other: ev.Event | None, slack_s: float) -> bool:
    if not (one and other and type(one) is type(other)):
        return False
    values = zip(kept_of(one).values(), kept_of(other).values(), strict=True)
    return all(a == b or (isinstance(a, float) and isinstance(b, float) and abs(a - b) <= slack_s) for a, b in values)

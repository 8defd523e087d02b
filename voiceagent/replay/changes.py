"""What differs between two runs of one call, turn by turn."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn

_SAME_TURN_S = 0.3
_LONGEST_SHOWN = 160  # characters; of a longer value, only the words around its differences
_CONTEXT = 4  # words


@dataclass(frozen=True)
class Difference:
    """In what the agent is, or in what its code did."""

    at: float
    what: str
    before: object
    after: object
    reason: str = ""
    holds_throughout: bool = False  # it is known without running the call
    is_failure: bool = False  # a hook or a tool failed, which `--update` must not accept


@dataclass(frozen=True)
class Change:
    at_s: float  # into the recording
    user: str
    what: str
    before: object
    after: object
    reason: str  # for the new behaviour
    turn: int = 0  # from 1; 0 is before the first, or no one turn

    @property
    def place(self) -> str:
        return f"turn {self.turn}, at {self.at_s:.1f} s, {self.user!r}" if self.turn else "outside the turns"

    def __str__(self) -> str:
        before, after = _where_they_differ(repr(self.before), repr(self.after))
        return f"{self.what}: {before} -> {after}" + (f" ({self.reason})" if self.reason else "")


def _where_they_differ(before: str, after: str) -> tuple[str, str]:
    if max(len(before), len(after)) <= _LONGEST_SHOWN:
        return before, after
    old, new = (re.findall(r"\W*\w{1,20}|\W+", text) for text in (before, after))
    groups = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    old_parts = ("".join(old[group[0][1] : group[-1][2]]) for group in groups)
    new_parts = ("".join(new[group[0][3] : group[-1][4]]) for group in groups)
    return f"…{'…'.join(old_parts)}…", f"…{'…'.join(new_parts)}…"


def pair_turns(
    before: Iterable[Turn], after: Iterable[Turn], recorded_time: Callable[[float], float]
) -> Iterator[tuple[float, Turn | None, Turn | None]]:
    """Two turns are the same one if their speech ends at the same place in the recording. Yields that place too."""
    olds, news = iter(before), iter(after)
    old, new = next(olds, None), next(news, None)
    while old or new:
        old_end = old.speech_end if old else math.inf
        new_end = recorded_time(new.speech_end) if new else math.inf
        has_old, has_new = old_end < new_end + _SAME_TURN_S, new_end < old_end + _SAME_TURN_S
        yield min(old_end, new_end), old if has_old else None, new if has_new else None
        old = next(olds, None) if has_old else old
        new = next(news, None) if has_new else new


def differences(
    old: Turn | None, new: Turn | None, tolerance_ms: float, answered: bool
) -> Iterator[tuple[str, object, object, str]]:
    """What, before, after, and why. Of a turn that was not `answered`, only what came before the provider."""
    if not new:
        yield "turn", old and old.user, None, "no turn ends here now"
        return
    commit = "; ".join(event.reason for event in new.all(ev.Committed))
    if not old:
        yield "turn", None, new.user, commit
        return
    if old.user != new.user:
        yield "transcript", old.user, new.user, ""
    if abs(old.commit_ms - new.commit_ms) > tolerance_ms:
        yield "commit_ms", old.commit_ms, new.commit_ms, commit
    if old.chunks != new.chunks and (answered or new.chunks):
        yield "chunks", old.chunks, new.chunks, ""
    if not answered:
        return
    if old.tools != new.tools:
        yield "tools", old.tools, new.tools, ""
    if _floor_moves(old) != _floor_moves(new):
        yield "interruptions", _floor_moves(old), _floor_moves(new), ""
    if _cues_differ(_cues(old), _cues(new), tolerance_ms):
        yield "cues", _cues(old), _cues(new), ""
    ending = new.first(ev.ReplyEnded)
    if old.heard != new.heard and not (_outlived_the_call(old) and _outlived_the_call(new)):
        yield "heard", old.heard, new.heard, ending.reason if ending else ""
    if len(old.all(ev.TTSRequested)) != len(new.all(ev.TTSRequested)):
        yield "chunks_synthesised", len(old.all(ev.TTSRequested)), len(new.all(ev.TTSRequested)), "lookahead"
    after_tools = any(gap.after_tool for gap in old.all(ev.PlaybackGap))  # version 0.1 recorded none of those
    old_ms, new_ms = _gap_ms(old, after_tools), _gap_ms(new, after_tools)
    if abs(old_ms - new_ms) > 3 * tolerance_ms:  # both ends move, and the shortest gaps go unseen
        yield "gaps_ms", old_ms, new_ms, ""
    if old.latency_ms is None or new.latency_ms is None:
        if old.latency_ms != new.latency_ms:
            yield "latency_ms", old.latency_ms, new.latency_ms, "a reply that was never audible has none"
    elif abs(old.latency_ms - new.latency_ms) > tolerance_ms:
        moved = {stage: ms - old.stages_ms[stage] for stage, ms in new.stages_ms.items()}
        why = ", ".join(f"{stage} {ms:+}" for stage, ms in moved.items() if abs(ms) > tolerance_ms / 2)
        yield "latency_ms", old.latency_ms, new.latency_ms, why


def _floor_moves(turn: Turn) -> list[str]:
    moves = []
    for event in turn.events:
        match event:
            case ev.Paused():
                moves.append("paused")
            case ev.Resumed():
                moves.append("resumed")
            case ev.ReplyEnded(too_soon=True):
                moves.append("ended: the user went on")
            case ev.ReplyEnded(ending="barge_in"):
                moves.append("ended: barge-in")
            case ev.ReplyEnded(ending="cancelled"):
                moves.append("ended: cancelled")
    return moves


def _cues(turn: Turn) -> list[tuple[str, int]]:
    """Each with its milliseconds after the user's speech."""
    return [(cue.kind, round((cue.started - turn.speech_end) * 1000)) for cue in turn.all(ev.CuePlayed)]


def _cues_differ(old: list[tuple[str, int]], new: list[tuple[str, int]], tolerance_ms: float) -> bool:
    if [kind for kind, _ in old] != [kind for kind, _ in new]:
        return True
    return any(abs(then - now) > 3 * tolerance_ms for (_, then), (_, now) in zip(old, new, strict=True))


def _outlived_the_call(turn: Turn) -> bool:
    ending = turn.first(ev.ReplyEnded)
    return not ending or ending.ending == "hung_up"


def _gap_ms(turn: Turn, after_tools: bool) -> int:
    return round(sum(gap.seconds for gap in turn.all(ev.PlaybackGap) if after_tools or not gap.after_tool) * 1000)

"""A recording's what-if, set beside it. The replay is done elsewhere, and comes here as plain data."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue, Passage
from voiceagent.analysis.figures import Json
from voiceagent.analysis.syllable import refine_speech_ends
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.recording.reader import Recording

_SAME_ONSET_S = 0.3


@dataclass(frozen=True)
class Replayed:
    events: Sequence[ev.Event]
    changes: Sequence[tuple[float, str]]  # each with its seconds into the call
    lines: Sequence[str]  # as `replay` prints them
    horizon: float = math.inf  # from here on, the recording had no answer for it
    why: str = ""  # it had none


class Beside:
    """Both sides hold only the turns that were over before the horizon, so that their figures can be compared."""

    def __init__(self, rerun: Replayed, recording: Recording, recorded: list[Turn]) -> None:
        events = [event for event in rerun.events if event.at < rerun.horizon]
        turns = [turn for turn in Turns(rerun.events).turns if turn.events[-1].at < rerun.horizon]
        _share_last_syllables(turns, recorded, recording)
        self.dialogue = Dialogue(events)
        self.rows = {self.dialogue.passage_of(turn): turn.as_json() for turn in turns}
        until = math.inf if not rerun.why else max((turn.speech_end for turn in turns), default=-math.inf)
        self.recorded = [turn.as_json() for turn in recorded if turn.onset <= until]
        self.changes, self.lines, self.horizon, self.why = rerun.changes, rerun.lines, rerun.horizon, rerun.why
        self._clock = recording.header.clock

    def paired_with(self, recorded: list[Passage]) -> dict[int, list[Passage]]:
        """Its passages, by the place in `recorded` of the one that was under way when each began."""
        paired = defaultdict(list)
        for passage in self.dialogue.passages:
            paired[_place(recorded, passage.onset + _SAME_ONSET_S)].append(passage)
        return paired

    def changes_to(self, recorded: list[Passage]) -> dict[int, list[str]]:
        placed = defaultdict(list)
        for at_s, text in self.changes:
            placed[_place(recorded, self._clock + at_s + 0.01)].append(text)  # `at_s` is rounded
        return placed

    def as_json(self) -> Json:
        stopped = {"at_s": round(self.horizon - self._clock, 3), "why": self.why} if self.why else None
        changes = [{"at_s": at_s, "text": text} for at_s, text in self.changes]
        return {"turns": list(self.rows.values()), "changes": changes, "stopped": stopped}


def _place(passages: list[Passage], time: float) -> int:
    return max(0, bisect.bisect(passages, time, key=lambda passage: passage.onset) - 1)


def _share_last_syllables(turns: list[Turn], recorded: list[Turn], recording: Recording) -> None:
    """One pause has one last syllable, or the two sides' latencies would differ where nothing has changed."""
    known = {round(turn.stopped.speech_end, 3): turn.speech_end for turn in recorded if turn.stopped}
    for turn in turns:
        if turn.stopped and (pause := round(turn.stopped.speech_end, 3)) in known:
            turn.speech_end = known[pause]
        else:
            refine_speech_ends([turn], recording)

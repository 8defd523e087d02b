"""A replay's outcome: how it differs from what was expected, and where the recording ran out of answers."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.profile import Profile
from voiceagent.recording.reader import Recording
from voiceagent.replay.changes import Change, Difference, differences, pair_turns
from voiceagent.replay.gaps import Unanswered

TOLERANCE_MS = 20

_WHO_CAN_ANSWER = {"tool": "`replay --agent MODULE:AGENT --run-tools` runs the tool"}


class Replay:
    """`changes` is empty and `unanswered` is None if the call went as expected."""

    def __init__(
        self,
        recording: Recording,
        profile: Profile,
        events: Iterable[ev.Event],
        tolerance_ms: float,
        unanswered: Unanswered | None = None,
        of_the_agent: Iterable[Difference] = (),
        recorded_time: Callable[[float], float] = lambda time: time,
    ) -> None:
        self.recording, self.profile, self.unanswered = recording, profile, unanswered
        self._events = events  # read more than once
        self.changes: list[Change] = []
        self.turn_count = self.not_compared = 0
        self._places: list[tuple[float, Change]] = []  # each turn's onset, and what a change in it starts with
        # From the first missing answer on, the call is no longer one that happened.
        horizon = unanswered.at if unanswered else math.inf
        self._compare_turns(horizon, tolerance_ms, recorded_time)
        if not unanswered and (before := _said(recording.expected)) != (after := _said(events)):
            self.changes.append(Change(0, "", "said", before, after, "what `say` got heard"))
        known = [found for found in of_the_agent if found.at <= horizon or found.holds_throughout]
        self.has_new_failure = any(found.is_failure for found in known)
        self.changes = sorted([*map(self._in_its_turn, known), *self.changes], key=lambda change: change.at_s)

    @cached_property
    def events(self) -> list[ev.Event]:
        return list(self._events)

    @cached_property
    def turns(self) -> list[Turn]:
        """As far as the replay is true."""
        return Turns(self._events).turns[: self.turn_count]

    @property
    def same(self) -> bool:
        return not self.changes and not self.unanswered

    @property
    def is_acceptable(self) -> bool:
        """Whether `--update` may store this run as the expected one."""
        return not (self.unanswered or self.has_new_failure)

    def as_json(self) -> dict[str, Any]:
        missing = self.unanswered
        return {
            "recording": str(self.recording.folder),
            "changed": not self.same,
            "changes": [asdict(change) for change in self.changes],
            "unanswered": missing and {"at_s": self._seconds(missing.at), "stage": missing.stage, "why": missing.why},
            "turns": [turn.as_json() for turn in itertools.islice(_one_by_one(self._events), self.turn_count)],
        }

    def lines(self) -> Iterator[str]:
        place = None
        for change in self.changes:
            if place != change.place:
                place = change.place
                yield place
            yield f"  {change}"
        if missing := self.unanswered:
            turn = self._place_of(missing.at).turn
            where = f"turn {turn}, " * bool(turn) + f"at {self._seconds(missing.at):.1f} s"
            who = _WHO_CAN_ANSWER.get(missing.stage, "`replay --fill` asks the real providers")
            yield f"{where}, the recording has no {missing.stage.upper()} answer"
            yield f"  {missing.why}"
            yield f"  Later turns not compared: {self.not_compared}. {who}."

    def _compare_turns(self, horizon: float, tolerance_ms: float, recorded_time: Callable[[float], float]) -> None:
        number = 0  # as the expected call has it; a new turn takes that of the one it is part of
        for end, old, new in pair_turns(_one_by_one(self.recording.expected), _one_by_one(self._events), recorded_time):
            turn = new or old
            assert turn
            place = Change(self._seconds(end), turn.user, "", None, None, "", number + 1)
            number += old is not None
            self._places.append((old.onset if old else recorded_time(turn.onset), place))
            if end > horizon:
                self.not_compared += old is not None
                continue
            answered = not new or new.events[-1].at < horizon
            self.turn_count += bool(new and answered)
            for what, before, after, reason in differences(old, new, tolerance_ms, answered):
                self.changes.append(replace(place, what=what, before=before, after=after, reason=reason))

    def _place_of(self, moment: float) -> Change:
        index = bisect.bisect(self._places, moment, key=lambda place: place[0])
        return self._places[index - 1][1] if index else Change(0, "", "", None, None, "")

    def _in_its_turn(self, found: Difference) -> Change:
        first_turn = self._places[0][0] if self._places and found.holds_throughout else found.at
        place = self._place_of(max(found.at, first_turn))
        return replace(place, what=found.what, before=found.before, after=found.after, reason=found.reason)

    def _seconds(self, time: float) -> float:
        return round(time - self.recording.header.clock, 2)


def _one_by_one(events: Iterable[ev.Event]) -> Iterator[Turn]:
    found = Turns()
    for event in events:
        found.observe(event)
        if len(found.turns) > 2:  # the last may yet be joined to the next, which makes the one before it the last
            yield found.turns.pop(0)
    yield from found.turns


def _said(events: Iterable[ev.Event]) -> list[str]:
    own, said = set(), []
    for event in events:
        if isinstance(event, ev.Committed) and event.turn is None:
            own.add(event.reply)
        elif isinstance(event, ev.ReplyEnded) and event.reply in own and event.ending != "hung_up":
            said.append(event.heard)
    return said

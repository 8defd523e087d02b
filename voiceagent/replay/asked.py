"""What a recorded call's program, or its caller, asked of it. A replay asks the same, and so needs none of its code."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from voiceagent import events as ev

TOGETHER_S = 0.002  # for a recording that does not say whether another task ran between two requests


@dataclass(eq=False)
class Asked:
    """Requests that came together."""

    requests: list[ev.Request]
    at: float
    rank: float
    played_until: float = -math.inf  # what the call knew of its speaker by then
    turns: int = 0  # that had been committed


@dataclass
class ToolRun:
    started: float
    ended: ev.ToolEnded | None = None
    rank: int = 0  # of its end
    used: bool = False
    asked: list[Asked] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        return self.ended is not None and self.ended.outcome != "cancelled"


class Requests:
    """A request made while a tool ran goes with that tool, and so still precedes its result if the times shift."""

    def __init__(self, events: Iterable[ev.Event], together_s: float = TOGETHER_S) -> None:
        self.everything: list[Asked] = []
        self.runs: dict[ev.ToolCall, list[ToolRun]] = defaultdict(list)
        self._given: set[Asked] = set()
        running: dict[tuple[int, str], tuple[ToolRun, int]] = {}  # each started after so many requests
        turns, played_until, adjacent = 0, -math.inf, False
        for number, event in enumerate(events):
            match event:
                case ev.Request() if adjacent and event.at < self.everything[-1].at + together_s:
                    self.everything[-1].requests.append(event)
                case ev.Request():
                    self.everything.append(Asked([event], event.at, number, played_until, turns))
                case ev.PlaybackStarted() | ev.Heard() | ev.PlaybackFinished():
                    played_until = event.at
                case ev.Committed(source="turn"):
                    turns += 1
                case ev.ToolStarted():
                    self.runs[event.call].append(ToolRun(event.at))
                    running[event.reply, event.call.id] = self.runs[event.call][-1], len(self.everything)
                case ev.ToolEnded() if (event.reply, event.call.id) in running:
                    run, before = running.pop((event.reply, event.call.id))
                    run.ended, run.rank = event, number
                    self._give(run, self.everything[before:])
            adjacent = isinstance(event, ev.Request) or (adjacent and isinstance(event, ev.Decision))

    @property
    def free(self) -> list[Asked]:
        return [asked for asked in self.everything if asked not in self._given]

    def take(self, ended: ev.ToolEnded) -> list[Asked]:
        """Once."""
        run = next((run for run in self.runs.get(ended.call, ()) if run.ended == ended), ToolRun(0))
        asked, run.asked = run.asked, []
        return asked

    def _give(self, run: ToolRun, during: list[Asked]) -> None:
        """Unless a tool that ended sooner has them."""
        run.asked = [asked for asked in during if asked not in self._given]
        self._given.update(run.asked)

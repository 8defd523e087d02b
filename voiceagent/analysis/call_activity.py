"""Collects everything that was said and called in a call, inside and outside the user's turns."""

from collections.abc import Iterable
from typing import NamedTuple

from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue, Passage
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.speaking.playback_gaps import CUE_REPLY_ID


class Located[T](NamedTuple):
    location: str  # for messages, such as "turn 2" or "before turn 1"
    value: T


class CallActivity:
    """What `Expect` checks. Give it every event, in order."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.offered_tools: set[str] = set()
        self._turns = Turns()
        self._dialogue = Dialogue()
        self._holding_phrase = ""
        for event in events:
            self.observe(event)

    def observe(self, event: ev.Event) -> None:
        self._turns.observe(event)
        self._dialogue.observe(event)
        if isinstance(event, ev.ToolsOffered):
            self.offered_tools.update(tool.name for tool in event.tools)
        elif isinstance(event, ev.TTSRequested) and event.reply == CUE_REPLY_ID:
            self._holding_phrase = event.text

    @property
    def turns(self) -> list[Turn]:
        return self._turns.turns

    @property
    def user_speech(self) -> list[Located[str]]:
        """The user's words, including backchannels and turns that got no reply."""
        return [Located(location, passage.user) for location, passage in self._locate_passages() if passage.user]

    @property
    def agent_speech(self) -> list[Located[str]]:
        """The played text of every reply, whatever caused it, and each holding phrase."""
        speech = []
        for location, passage in self._locate_passages():
            if any(cue.kind == "holding phrase" for cue in passage.all(ev.CuePlayed)):
                speech.append(Located(location, self._holding_phrase))
            if passage.heard:
                speech.append(Located(location, passage.heard))
        return speech

    @property
    def tool_calls(self) -> list[Located[ev.ToolCall]]:
        """Every call that started, whether or not it returned."""
        passages = self._locate_passages()
        return [Located(location, event.call) for location, each in passages for event in each.all(ev.ToolStarted)]

    @property
    def interruptions(self) -> list[str]:
        """The location of each interrupted reply: to a turn, or unprompted such as a greeting."""
        unprompted = [location for location, each in self._locate_passages() if each.user is None and each.interrupted]
        return [*unprompted, *(f"turn {number}" for number, turn in enumerate(self.turns, 1) if turn.interrupted)]

    def _locate_passages(self) -> list[Located[Passage]]:
        turn_numbers = {self._dialogue.passage_of(turn): number for number, turn in enumerate(self.turns, 1)}
        located, location = [], "before turn 1"
        for passage in self._dialogue.passages:
            if number := turn_numbers.get(passage):
                located.append(Located(f"turn {number}", passage))
                location = f"after turn {number}"
            else:
                located.append(Located(location, passage))
        return located

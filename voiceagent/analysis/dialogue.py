"""Folds the event stream into all that was said, in order.

`Turns` keeps what has a latency. This also keeps greetings, replies that came too soon, and sounds that got no reply.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn
from voiceagent.text.speakable import joined

_OF_A_REPLY = (
    ev.Committed,
    ev.Paused,
    ev.Resumed,
    ev.Interjected,
    ev.ReplyEnded,
    ev.LLMEnded,
    ev.ToolStarted,
    ev.ToolEnded,
    ev.PlaybackStarted,
    ev.PlaybackGap,
    ev.CuePlayed,
)


@dataclass(eq=False)
class Passage:
    """Something that the user said, something that the agent said, or one and then the other."""

    onset: float
    end: float
    user: str | None = None  # None if the agent spoke unasked; empty for a sound with no words
    written: str = ""  # the reply, as far as it was written
    heard: str = ""
    events: list[ev.Event] = field(default_factory=list)
    stopped_by: Passage | ev.KeyPressed | None = None

    def all[E: ev.Event](self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def first[E: ev.Event](self, kind: type[E]) -> E | None:
        return next(iter(self.all(kind)), None)

    @property
    def reply(self) -> str:
        return self.heard + self.dropped

    @property
    def dropped(self) -> str:
        """What follows `heard`. The two may differ in their spaces."""
        places = [place for place, character in enumerate(self.written) if not character.isspace()]
        count = len("".join(self.heard.split()))
        if count >= len(places):
            return ""
        return self.written[places[count - 1] + 1 :] if count else self.written

    @property
    def answered(self) -> bool:
        return bool(self.heard or self.first(ev.PlaybackStarted))

    @property
    def interrupted(self) -> bool:
        return any(ended.ending in ("barge_in", "cancelled") for ended in self.all(ev.ReplyEnded))

    @property
    def too_soon(self) -> bool:
        """The reply cut the user off."""
        went_on = isinstance(self.stopped_by, Passage) and self.user is not None and not self.answered
        return went_on or any(ended.too_soon for ended in self.all(ev.ReplyEnded))

    @property
    def interruption(self) -> str | None:
        """What the user said or pressed to stop the reply."""
        if isinstance(self.stopped_by, ev.KeyPressed):
            return f"key {self.stopped_by.key}"
        return self.stopped_by.user if self.stopped_by else None


class Dialogue:
    """Give it every event, in order."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.passages: list[Passage] = []
        self.notices: list[ev.Notice] = []
        self.network: list[ev.NetworkMeasured] = []
        self.hung_up: ev.HungUp | None = None
        self.end = 0.0
        self._by_turn: dict[int, Passage] = {}
        self._by_reply: dict[int, Passage] = {}
        self._speaking: Passage | None = None  # the user's turn, until it is committed or dismissed
        self._request: ev.Request | None = None
        for event in events:
            self.observe(event)

    def passage_of(self, turn: Turn) -> Passage:
        drafted = turn.first(ev.DraftStarted)
        found = drafted and self._by_reply.get(drafted.reply)
        return found or Passage(turn.onset, turn.speech_end, turn.user)  # lines may have been taken out of a recording

    def observe(self, event: ev.Event) -> None:
        self.end = event.at
        match event:
            case ev.Notice():
                self.notices.append(event)
            case ev.NetworkMeasured():
                self.network.append(event)
            case ev.HungUp():
                self.hung_up = event
            case ev.Request():
                self._request = event
        self._follow_user(event)
        self._follow_reply(event)

    def _follow_user(self, event: ev.Event) -> None:
        if isinstance(event, ev.TurnOpened):
            self._speaking = self._by_turn[event.turn] = self._begin(event.onset, "")
        passage = self._by_turn.get(getattr(event, "turn", -1))
        if not passage or passage is not self._speaking:
            return
        passage.end = event.at
        match event:
            case ev.Transcript(text=text) if text:
                passage.user = text
            case ev.TranscriptFailed():
                passage.events.append(event)
            case ev.TurnDismissed():
                passage.events.append(event)
                self._speaking = None
            case ev.Committed():
                self._speaking = None

    def _follow_reply(self, event: ev.Event) -> None:
        if isinstance(event, ev.DraftStarted | ev.Committed) and event.reply not in self._by_reply:
            self._by_reply[event.reply] = self._prompting(event)
        passage = self._by_reply.get(getattr(event, "reply", -1))
        if not passage:
            return
        if isinstance(event, _OF_A_REPLY):
            passage.events.append(event)
        if isinstance(event, ev.Decision | ev.Heard) and not passage.first(ev.ReplyEnded):
            passage.end = event.at
        match event:
            case ev.Committed(turn=int(), text=text):
                passage.user = text
            case ev.ChunkReady(text=text):
                passage.written = joined(passage.written, text)
            case ev.Heard(text=text):
                passage.heard = text
            case ev.DraftDropped():
                del self._by_reply[event.reply]
                passage.written = ""
                passage.events = [*passage.all(ev.DraftDropped), *passage.all(ev.TranscriptFailed), event]
            case ev.ReplyEnded():
                passage.end, passage.heard = event.at, event.heard or passage.heard
                passage.stopped_by = self._cause_of(event)

    def _prompting(self, start: ev.DraftStarted | ev.Committed) -> Passage:
        if start.turn is None:
            return self._begin(start.at, None)
        if start.turn in self._by_turn:
            return self._by_turn[start.turn]
        typed = self._begin(start.at, start.text)
        for earlier in self.passages[-3:-1]:  # a sound that the typing overtook may lie between
            if earlier.interrupted and earlier.end == start.at:
                earlier.stopped_by = typed
        return typed

    def _cause_of(self, ended: ev.ReplyEnded) -> Passage | ev.KeyPressed | None:
        if ended.ending != "barge_in":
            return None
        if isinstance(self._request, ev.KeyPressed) and self._request.at == ended.at:
            return self._request
        return self._speaking

    def _begin(self, onset: float, user: str | None) -> Passage:
        self.passages.append(Passage(onset, onset, user))
        return self.passages[-1]

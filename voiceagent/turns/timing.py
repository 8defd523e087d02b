"""Folds the event stream into turns, and each turn's latency into the stages on its critical path."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from voiceagent import events as ev

STAGES = (
    "capture",
    "endpoint",
    "recognition",
    "first_token",
    "tool",
    "first_chunk",
    "first_audio",
    "playback",
    "lead_in",
    "unknown",
)


@dataclass
class Turn:
    """A user's turn and the reply to it."""

    user: str
    onset: float
    speech_end: float  # the VAD's; a recording's microphone track gives a better one
    stopped: ev.SpeechStopped | None  # None where the turn was too long and was ended by force
    recognised: float
    commit_ms: int  # from the VAD's end of speech to the deadline, or to the transcript if that came later
    events: list[ev.Event] = field(default_factory=list)  # of its reply
    went_on: bool = False  # an earlier part was committed too soon
    earlier_tools: list[str] = field(default_factory=list)  # the calls that the replies to earlier parts started
    stop_requested: bool = False  # the program ended the reply, as by `conversation.interrupt`

    def all[E: ev.Event](self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def first[E: ev.Event](self, kind: type[E]) -> E | None:
        return next((event for event in self.events if isinstance(event, kind)), None)

    @property
    def chunks(self) -> list[str]:
        """The reply, in the pieces that were made for the voice."""
        return [chunk.text for chunk in self.all(ev.ChunkReady)]

    @property
    def tools(self) -> list[str]:
        """The calls that ran, each as `name(arguments)`."""
        calls = [started.call for started in self.all(ev.ToolStarted)]
        return [*self.earlier_tools, *(f"{call.name}({call.arguments})" for call in calls)]

    @property
    def heard(self) -> str:
        """As much of the reply as was played."""
        return next((heard.text for heard in reversed(self.all(ev.Heard))), "")

    @property
    def interrupted(self) -> bool:
        """The user or the program ended the reply."""
        ended = self.first(ev.ReplyEnded)
        return bool(ended and ended.ending in ("barge_in", "cancelled"))

    @property
    def written(self) -> bool:
        return any(commit.written for commit in self.all(ev.Committed))

    @property
    def cut_off(self) -> bool:
        """The agent took its turn before the user had finished."""
        return self.went_on or self.ended_early

    @property
    def ended_early(self) -> bool:
        """The user's next words belong to this turn."""
        too_soon = any(ended.too_soon for ended in self.all(ev.ReplyEnded))
        began = self.heard if self.written else self.first(ev.PlaybackStarted)
        return too_soon or (self.interrupted and not began and not self.stop_requested)

    @property
    def characters_synthesised(self) -> int:
        return sum(_characters(request.text) for request in self.all(ev.TTSRequested))

    @property
    def characters_unheard(self) -> int:
        return 0 if self.written else self.characters_synthesised - _characters(self.heard)

    @property
    def latency_ms(self) -> int | None:
        """From the last syllable to the first audible sample; None if that cannot be measured."""
        started = self.first(ev.PlaybackStarted)
        if not started or not self.stopped or started.audible < self.speech_end:
            return None
        return _ms(started.audible - self.speech_end)

    @property
    def stages_ms(self) -> dict[str, int]:
        """They add up to the latency. Work that was done during a longer wait is not on the path, and gets 0."""
        if (latency := self.latency_ms) is None:
            return {}
        stages = dict.fromkeys(STAGES, 0)
        for name, start, end in self.stretches_ms():
            stages[name] += end - start
        stages["unknown"] = latency - sum(stages.values())
        return stages

    def stretches_ms(self) -> Iterator[tuple[str, int, int]]:
        """Each stage on the path, in order, with its start and end after the end of speech. A stage may recur."""
        started = self.first(ev.PlaybackStarted)
        if self.latency_ms is None or not started or not self.stopped:
            return
        done = self.speech_end  # no moment is counted twice, and rounding cannot add up
        for name, start, end in sorted(self._critical_path(started, self.stopped), key=lambda span: span[1:]):
            start, done = max(start, done), max(done, min(end, started.audible))
            start_ms, end_ms = _ms(start - self.speech_end), _ms(done - self.speech_end)
            if end_ms > start_ms:
                yield name, start_ms, end_ms

    def _critical_path(
        self, started: ev.PlaybackStarted, stopped: ev.SpeechStopped
    ) -> Iterator[tuple[str, float, float]]:
        yield "playback", started.queued, started.started
        yield "lead_in", started.started, started.audible
        request, token, synthesis = self.first(ev.LLMRequested), self.first(ev.Token), self.first(ev.TTSRequested)
        releases = [e.at for e in self.events if isinstance(e, ev.Committed | ev.Resumed) and e.at <= started.queued]
        arrivals = [e.at for e in self.events if isinstance(e, ev.AudioReady | ev.TTSEnded) and e.at <= started.queued]
        if not (request and synthesis and releases and arrivals):
            return
        # The first words may be no LLM's, but interjected while a tool runs: a handoff's greeting, say.
        interjected = not token or token.at > synthesis.at
        first_words = token.at if token and not interjected else synthesis.at
        if releases[-1] > arrivals[-1]:  # the audio was ready, and waited
            yield "endpoint", self.speech_end, releases[-1]
            return
        rounds = [e.at for e in self.all(ev.LLMRequested) if e.at <= first_words]
        with_tools = len(rounds) if interjected else len(rounds) - 1
        written = [e.at for e in self.all(ev.LLMEnded)][:with_tools]
        if written and written[0] < releases[0]:  # the call was ready, and waited
            yield "endpoint", self.speech_end, releases[0]
        elif (draft := self.events[0].at) > self.recognised:  # no drafts: the reply began at the deadline
            yield "endpoint", self.speech_end, draft
        else:
            yield "endpoint", self.speech_end, stopped.captured
            yield "capture", stopped.captured, stopped.at
            yield "recognition", stopped.at, self.recognised
        yield from (("tool", self.events[0].at, looked_up.at) for looked_up in self.all(ev.LookedUp))
        yield from (("first_token", *span) for span in zip(rounds, [*written, first_words], strict=False))
        yield from (("tool", *span) for span in zip(written, [*rounds[1:], first_words], strict=False))
        yield "first_chunk", first_words, synthesis.at
        yield "first_audio", synthesis.at, arrivals[-1]

    def as_json(self) -> dict[str, Any]:
        return {
            "user": self.user,
            "reply": " ".join(self.chunks),
            "heard": self.heard,
            "tools": self.tools,
            "interrupted": self.interrupted,
            "cut_off": self.cut_off,
            "latency_ms": self.latency_ms,
            "stages_ms": self.stages_ms,
            "lane": next((chosen.lane for chosen in self.all(ev.LaneChosen)), None),
            "cue_ms": next((_ms(cue.started - self.speech_end) for cue in self.all(ev.CuePlayed)), None),
        }


class Turns:
    """Give it every event, in order."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.turns: list[Turn] = []
        self.dropped_drafts = 0
        self.keepalives: list[ev.CacheWarmed] = []
        self.requests: list[ev.RequestTimed] = []
        self.silence_cut_s = 0.0
        self._onset = self._speech_end = self._recognised = self._deadline = 0.0
        self._stopped: ev.SpeechStopped | None = None
        self._last_pause: ev.SpeechStopped | None = None
        self._reply: int | None = None
        self._drafting = False
        self._current: Turn | None = None
        for event in events:
            self.observe(event)

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.TurnOpened(onset=onset):
                self._onset = onset
            case ev.SpeechStopped():
                self._last_pause = event
            case ev.ReplyRequested(at=at):
                self._onset = self._speech_end = self._recognised = self._deadline = at
                self._stopped = None
            case ev.Heard(reply=reply) if reply != self._reply and self.turns:  # a far speaker's correction
                if reply == getattr(self.turns[-1].events[0], "reply", None):
                    self.turns[-1].events.append(event)
            case ev.FinalRequested(speech_end=speech_end):
                self._speech_end = speech_end
                self._stopped = None if event.forced else self._last_pause
            case ev.DeadlineSet():
                self._recognised, self._deadline = event.at, event.deadline
                if self._current and self._drafting:  # the recogniser's verdict has moved it
                    self._current.commit_ms = self._commit_ms
            case ev.DraftStarted(turn=int(), text=text):
                self._current = Turn(
                    text, self._onset, self._speech_end, self._stopped, self._recognised, self._commit_ms
                )
                self._reply, self._drafting = event.reply, True
            case ev.StopRequested() if self.turns and not self.turns[-1].first(ev.ReplyEnded):
                self.turns[-1].stop_requested = True
            case ev.CacheWarmed():
                self.keepalives.append(event)
            case ev.RequestTimed():
                self.requests.append(event)
            case ev.SilenceShortened(seconds=seconds):
                self.silence_cut_s += seconds
            case ev.DraftDropped():
                self.dropped_drafts += 1
            case ev.Committed(turn=int()) if self._current:
                self._drafting = False
                if self.turns and self.turns[-1].ended_early:
                    part = self.turns.pop()
                    self.dropped_drafts += 1
                    self._current.user = f"{part.user} {self._current.user}"
                    self._current.onset, self._current.went_on = part.onset, True
                    self._current.earlier_tools = part.tools
                self.turns.append(self._current)
        if self._current and getattr(event, "reply", None) == self._reply:
            if isinstance(event, ev.AudioReady) and event.pcm:  # or a long call would keep all its audio
                event = replace(event, pcm=b"")
            self._current.events.append(event)

    @property
    def _commit_ms(self) -> int:
        return _ms(max(self._deadline, self._recognised) - self._speech_end)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _characters(text: str) -> int:
    return len("".join(text.split()))

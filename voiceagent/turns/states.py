"""The floor's states: four for the user's side, and one value for the agent's."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from voiceagent import events as ev

_MAX_UNCOVERED_S = 1.5  # of a turn's end, for its partial transcript to stand in for the final
_PRESENCE_CHECK_OVERLAP_S = 1.0  # a check that begins this soon into a reply was prompted by the silence before it
_MIN_FALLBACK_CONFIDENCE = 0.7  # a multiple of 0.1, to which a redacted recording rounds confidences down


@dataclass(frozen=True)
class OpenTurn:
    id: int
    limit: float  # when it becomes too long
    onset: float
    interrupts: bool = True  # it pauses the reply, and may end it
    partial: str = ""
    heard_until: float = -math.inf
    final: str = ""
    deaf: bool = False  # recognition has failed
    is_continuation: bool = False  # of a turn that reached `endpointing.max_turn_s`
    awaits_reply: bool = False  # it began while the committed reply had nothing to play
    overdue_request: str = ""  # the turn that such a reply answers, if the user has had to wait for it
    confident_partial: ev.Transcript | None = None  # since the last final; it stands in for an empty one
    # What follows if the turn ends with no words, although its partial transcripts had some.
    recovery: Literal["apology", "retry"] | None = None

    def add_partial(self, partial: ev.Transcript) -> Self:
        is_confident = (partial.confidence or 0) >= _MIN_FALLBACK_CONFIDENCE
        confident_partial = (partial if is_confident else None) if partial.text else self.confident_partial
        return replace(self, partial=partial.text, heard_until=partial.until, confident_partial=confident_partial)

    def discard_background(self, speech_end: float) -> Self:
        """Return the turn without a partial that covers the background sound after `speech_end`."""
        is_affected = self.confident_partial and self.confident_partial.until > speech_end
        return replace(self, confident_partial=None) if is_affected else self


def covers_speech(transcript_end: float, speech_end: float) -> bool:
    """Return whether a partial may stand in for the final. Half a request may mean its opposite."""
    return speech_end - transcript_end <= _MAX_UNCOVERED_S


@dataclass(frozen=True)
class Silent:
    pass


@dataclass(frozen=True)
class Speaking:
    turn: OpenTurn


@dataclass(frozen=True)
class Recognising:
    turn: OpenTurn
    speech_end: float
    deadline: float


@dataclass(frozen=True)
class Waiting:
    turn: OpenTurn
    speech_end: float
    deadline: float
    reason: str
    draft: int | None = None


UserSide = Silent | Speaking | Recognising | Waiting


@dataclass(frozen=True)
class Replying:
    id: int
    source: ev.Source = "turn"
    interruptible: bool = True
    early_until: float = -math.inf  # speech that begins before this belongs to the turn that it answers
    audible_at: float | None = None
    request: str = ""  # the text of that turn
    heard: str = ""
    closing_question: bool = False
    calling: bool = False  # it waits for a tool
    gives_way: bool = False  # and meanwhile says what would otherwise wait for its end
    notice_ends: str = ""  # the last chunk of such words, if they may not be interrupted

    @property
    def audible(self) -> bool:
        return self.audible_at is not None

    def is_stalled(self, at: float, last_chunk: str) -> bool:
        """Return whether this answers a turn and had nothing to play at about `at`, given its newest chunk."""
        is_starting = self.audible_at is None or at < self.audible_at + _PRESENCE_CHECK_OVERLAP_S
        return self.source == "turn" and (is_starting or self.heard.endswith(last_chunk))

    def get_overdue_request(self, at: float) -> str:
        """Return `request` if the user has heard nothing of the reply at `at`, after `early_until`."""
        return self.request if at >= self.early_until and not self.audible else ""

    def apply_event(self, event: ev.Event) -> Replying:
        """Return the reply's state after one of its own events."""
        match event:
            case ev.Heard():
                return _pass_notice(replace(self, heard=event.text, closing_question=event.closing_question))
            case ev.ChunkReady() if self.calling and not self.interruptible:
                return _pass_notice(replace(self, notice_ends=event.text))
            case ev.ToolStarted():
                return replace(self, calling=True)
            case ev.LLMRequested():
                return replace(self, calling=False, gives_way=False)
        return self


def _pass_notice(reply: Replying) -> Replying:
    """Make the rest of the reply interruptible, once its notice has been played."""
    if reply.notice_ends and reply.notice_ends in reply.heard:
        return replace(reply, interruptible=True, notice_ends="", early_until=-math.inf)
    return reply

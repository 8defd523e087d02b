"""What went wrong in a call, and does not show in its latency."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue, Passage
from voiceagent.recording.reader import Recording
from voiceagent.text.repetition import loops
from voiceagent.text.speakable import words

KINDS = {
    "crash": "crashed",
    "error": "error",
    "unanswered": "never answered",
    "loop": "loop",
    "cut_short": "cut short",
    "same_opening": "same opening",
    "input_behind": "input behind",
    "warning": "warning",
}
FAILURES = ("crash", "error", "unanswered")

_BEHIND_S = 0.2
_ONE_SPELL_S = 2.0  # late blocks that are closer together are one finding
_OPENING_WORDS = 3
_SAME_OPENINGS, _AMONG_REPLIES = 3, 5
_CLAUSE_END = re.compile(r"[.!?,;:](?=\s)|[。！？，；：]|\Z")


@dataclass(frozen=True)
class CallFinding:
    kind: str  # one of KINDS
    at: float
    text: str
    passage: Passage | None = None


def in_dialogue(dialogue: Dialogue) -> Iterator[CallFinding]:
    yield from (CallFinding(notice.level, notice.at, notice.text) for notice in dialogue.notices)
    if dialogue.hung_up and dialogue.hung_up.ending == "failed":
        yield CallFinding("error", dialogue.hung_up.at, "The call ended in a failure.")
    yield from _unanswered(dialogue)
    replies = [passage for passage in dialogue.passages if passage.user is not None and passage.reply]
    yield from _loops(replies)
    yield from _same_openings([passage for passage in replies if passage.heard and not passage.too_soon])


def in_recording(recording: Recording) -> Iterator[CallFinding]:
    if not recording.hung_up:
        end = recording.events[-1].at if recording.events else recording.header.clock
        yield CallFinding("crash", end, "The recording stops with no hang-up: the agent crashed, or the call goes on.")
    yield from _input_behind(recording)


def _unanswered(dialogue: Dialogue) -> Iterator[CallFinding]:
    left = not dialogue.hung_up or dialogue.hung_up.ending not in ("agent_hung_up", "transferred")
    for passage in dialogue.passages:
        if passage.user is None or passage.answered or passage.too_soon:
            continue
        if not left and passage.first(ev.ToolStarted) and passage is dialogue.passages[-1]:
            continue  # hanging up, or transferring, was the answer
        if why := _why_unanswered(passage):
            said = f"“{passage.user}”" if passage.user else "Speech"
            yield CallFinding("unanswered", passage.onset, f"{said} got no reply: {why}.", passage)
    if dialogue.hung_up and dialogue.hung_up.unanswered:
        text = f"“{dialogue.hung_up.unanswered}” got no reply: the floor was still held when the call ended."
        yield CallFinding("unanswered", dialogue.hung_up.at, text)


def _why_unanswered(passage: Passage) -> str | None:
    """None if it needed no answer, as a cough or an "mm-hm" does not."""
    ended = passage.first(ev.ReplyEnded)
    if passage.first(ev.TranscriptFailed) and not passage.user:
        return "it could not be recognised"
    if passage.first(ev.TurnDismissed) or not (passage.user or ended):
        return None
    if not ended or ended.ending == "hung_up":
        return "the call ended first"
    if any(round.outcome == "failed" for round in passage.all(ev.LLMEnded)):
        return "the LLM failed"
    if passage.interrupted:
        return "its reply was cancelled"
    return "its reply never sounded" if passage.written else "nothing was said"


def _loops(replies: list[Passage]) -> Iterator[CallFinding]:
    for before, passage in zip([None, *replies], replies, strict=False):
        reply = passage.reply
        again = before and not before.interrupted and before.reply == reply and len(words(reply)) >= _OPENING_WORDS
        if any(loops(reply[: end.end()]) for end in _CLAUSE_END.finditer(reply)):
            yield CallFinding("loop", passage.onset, "The reply repeats itself.", passage)
        elif again:
            yield CallFinding("loop", passage.onset, "The reply is the last one again, word for word.", passage)
        elif any(round.cut_short for round in passage.all(ev.LLMEnded)):
            yield CallFinding(
                "cut_short", passage.onset, "The LLM was stopped in a loop, or at llm.max_tokens.", passage
            )


def _same_openings(replies: list[Passage]) -> Iterator[CallFinding]:
    places: dict[str, list[int]] = defaultdict(list)
    for place, passage in enumerate(replies):
        opening = _opening(passage.reply)
        earlier = places[opening.casefold()]
        earlier.append(place)
        count = sum(place - other < _AMONG_REPLIES for other in earlier[-_AMONG_REPLIES:])
        if opening and count >= _SAME_OPENINGS:
            text = f"{count} of the last {min(place + 1, _AMONG_REPLIES)} replies open with “{opening}”."
            yield CallFinding("same_opening", passage.onset, text, passage)


def _opening(reply: str) -> str:
    clause = _CLAUSE_END.split(reply, maxsplit=1)[0]
    first = words(clause)[:_OPENING_WORDS]
    return clause[: first[-1].end()].rstrip(".!?") if first else ""


def _input_behind(recording: Recording) -> Iterator[CallFinding]:
    """A device's late block has an old stamp. A served call's stamps follow arrival, so there a gap shows it.

    Silence soon stands in for a far end that sends nothing, so the figure is only a lower bound.
    """
    arrived, sounded = recording.arrivals
    starts, _ = recording.capture_index
    waited = np.diff(arrived, prepend=arrived[:1]) - (sounded - starts)
    behind = np.maximum(arrived - sounded, waited)
    late = np.flatnonzero(behind > _BEHIND_S)
    for spell in np.split(late, np.flatnonzero(np.diff(arrived[late]) > _ONE_SPELL_S) + 1):
        if len(spell):
            start = float(arrived[spell[0]] - behind[spell[0]])
            most_ms, lasted = round(1000 * behind[spell].max()), arrived[spell[-1]] - start
            yield CallFinding("input_behind", start, f"Input fell at least {most_ms} ms behind, over {lasted:.1f} s.")

"""Classifies the words that the user says over a committed reply."""

from typing import NamedTuple

from voiceagent.events import ReplyEnding
from voiceagent.turns.reading import Reader
from voiceagent.turns.states import OpenTurn, Replying


class Interruption(NamedTuple):
    ending: ReplyEnding
    reason: str
    too_soon: bool = False  # the user had not finished the turn that the reply answers


def classify_overlap(
    reader: Reader, reply: Replying, turn: OpenTurn, text: str, confidence: float | None, is_partial: bool
) -> Interruption | None:
    """Return how `text`, the transcript of `turn` so far, ends `reply`, or None if the reply goes on."""
    if turn.is_continuation:  # the reply to the first part plays until the speech pauses
        return None if is_partial else Interruption("barge_in", "the user went on")
    if text and reply.closing_question:
        return Interruption("finished", "answered over the last words")
    gist = reader.classify_text(text, turn.overdue_request)
    if reader.composes_approvals and gist.agrees and reader.invites_a_yes(reply.heard):
        return Interruption("barge_in", "answered before the reply ended")
    if gist.is_backchannel(confidence):
        return None
    # A new request would be as slow as this one, so each repetition would restart the wait.
    if turn.awaits_reply and (gist.begins_presence_check if is_partial else gist.checks_presence):
        return None
    is_early = turn.onset < reply.early_until
    may_approve = not is_early or " " in reply.heard  # or it may be the rest of their turn
    if reader.composes_approvals and may_approve and (gist.begins_to_approve if is_partial else gist.approves):
        return None
    if is_early and not (reply.audible and gist.objects):
        return Interruption("barge_in", "the user went on", too_soon=True)
    return Interruption("barge_in", "barge-in" if reply.audible else "the user went on")

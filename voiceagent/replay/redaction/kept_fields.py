"""What becomes of each field of each event. With no rule, a field gets its default and an event is refused."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from voiceagent import events as ev
from voiceagent.errors import VoiceAgentError

REMOVED = "[redacted]"

type Fields = dict[str, Any]


class FieldRule(NamedTuple):
    """Names of fields, with spaces between them. Every event keeps its `at`."""

    kept: str = ""
    replaced: str = ""  # by what is made for that very event
    removed: str = ""  # text becomes REMOVED, and anything else its default


RULES: Mapping[type[ev.Event], FieldRule] = {
    ev.SpeechStarted: FieldRule("onset"),
    ev.SpeechStopped: FieldRule("speech_end captured background", removed="prosody"),
    ev.Transcript: FieldRule("turn final until turn_over", "text confidence", "unfinished"),
    ev.TranscriptFailed: FieldRule("turn", removed="error"),
    ev.SayRequested: FieldRule("own interruptible ticket", "text"),
    ev.PromptRequested: FieldRule("own ticket", removed="instructions"),
    ev.HangUpRequested: FieldRule("own ending"),
    ev.ReplyRequested: FieldRule("own", "text"),
    ev.StopRequested: FieldRule("own"),
    ev.MessageAdded: FieldRule("own role at_once", removed="text"),
    ev.HistoryReplaced: FieldRule("own", "messages"),
    ev.ToolsOffered: FieldRule("own at_once", "tools"),
    ev.HandedOff: FieldRule("own"),
    ev.HoldRequested: FieldRule("own held"),
    ev.MuteRequested: FieldRule("own muted"),
    ev.OutputChanged: FieldRule("own written"),
    ev.TurnTakingChanged: FieldRule("own answers interrupts"),
    ev.KeyPressed: FieldRule("own", "key"),
    ev.KeysAwaited: FieldRule("own waiting"),
    ev.TransferRequested: FieldRule("own", removed="number"),
    ev.Truncated: FieldRule("own reply seconds"),
    ev.TurnOpened: FieldRule("turn onset", "reason"),
    ev.FinalRequested: FieldRule("turn speech_end forced", "reason"),
    ev.TurnContinued: FieldRule("turn", "reason"),
    ev.TurnDismissed: FieldRule("turn kept", "text reason"),
    ev.DeadlineSet: FieldRule("turn deadline going_on", "reason"),
    ev.DraftStarted: FieldRule("reply turn source written", "text reason"),
    ev.DraftDropped: FieldRule("reply", "reason"),
    ev.Committed: FieldRule("reply turn source written ticket", "text reason"),
    ev.Interjected: FieldRule("reply ticket", "text reason"),
    ev.Paused: FieldRule("reply", "reason"),
    ev.Resumed: FieldRule("reply", "reason"),
    ev.ReplyEnded: FieldRule("reply interrupted too_soon ending", "heard reason"),
    ev.Closed: FieldRule(replaced="reason"),
    ev.LookedUp: FieldRule("reply", removed="note"),
    ev.LLMRequested: FieldRule("reply", "messages"),
    ev.LaneChosen: FieldRule("reply lane", removed="why"),
    ev.Token: FieldRule("reply", "text"),
    ev.LLMEnded: FieldRule("reply outcome prompt_tokens cached_tokens cut_short", removed="error"),
    ev.CacheWarmed: FieldRule("started prompt_tokens cached_tokens"),
    ev.AsideAnswered: FieldRule(removed="prompt answer json_schema"),
    ev.ToolRequested: FieldRule("reply", "call"),
    ev.ToolStarted: FieldRule("reply round", "call", "after"),
    ev.ToolEnded: FieldRule("reply outcome", "call result"),
    ev.ChunkReady: FieldRule("reply chunk", "text"),
    ev.TTSRequested: FieldRule("reply chunk", "text"),
    ev.AudioReady: FieldRule("reply chunk rate", "words pcm"),
    ev.TTSEnded: FieldRule("reply chunk outcome", removed="error"),
    ev.PlaybackStarted: FieldRule("reply queued started audible"),
    ev.Heard: FieldRule("reply closing_question", "text"),
    ev.PlaybackGap: FieldRule("reply seconds after_tool"),
    ev.PlaybackFinished: FieldRule("reply", "heard"),
    ev.CuePlayed: FieldRule("reply kind started"),
    ev.SilenceShortened: FieldRule("seconds"),
    ev.RequestTimed: FieldRule(
        "stage length started headers first_byte outcome status cached connection_reused connect_s looked_up"
        " tls_s tls_resumed upgrade_s rtt_s segment_bytes retransmissions queue_s processing_s",
        "model language",
        "request_id",
    ),
    ev.NetworkMeasured: FieldRule("path rtt_s jitter_s received lost buffer_s sent sent_lost"),
    ev.Notice: FieldRule("level source", removed="text"),
    ev.HungUp: FieldRule("ending", removed="unanswered"),
}


def kept_of(event: ev.Event) -> Fields:
    if type(event) not in RULES:
        raise VoiceAgentError(f"there is no rule for redacting the event {type(event).__name__}")
    return {name: getattr(event, name) for name in ["at", *RULES[type(event)].kept.split()]}


def redacted_event(event: ev.Event, made: Fields) -> ev.Event:
    """A new event, so that nothing gets into it by being overlooked."""
    fields = kept_of(event)
    rule = RULES[type(event)]
    fields |= {name: made[name] for name in rule.replaced.split()}
    for name in rule.removed.split():
        if isinstance(text := getattr(event, name), str):
            fields[name] = text and REMOVED
    return type(event)(**fields)

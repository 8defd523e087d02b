"""Everything that happens in a conversation. Console, recording and report all read these.

Times are seconds on the one clock, `anyio.current_time()`. `at` is when the agent learned or decided a thing;
other time fields are sample positions mapped onto that clock.

The manual's reference is made from this file, so each class needs a docstring and each field a comment, but for these:

`turn`: the id of the user's turn
`reply`: the id of the reply
`chunk`: which chunk of that reply
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, dataclass_transform

KEYS = "123A456B789C*0#D"  # of a phone, row by row

Outcome = Literal["done", "cancelled", "failed"]
CueKind = Literal["tone", "holding phrase"]
# Why the agent speaks: to answer the user; with given words; as the LLM is told to; or because a provider failed.
# A "clip" is the stored apology, for when the synthesiser is down.
Source = Literal["turn", "say", "prompt", "apology", "clip"]
ReplyEnding = Literal["finished", "barge_in", "cancelled", "hung_up"]
HookName = Literal["on_start", "before_reply", "on_turn", "on_end"]
CallEnding = Literal["caller_hung_up", "agent_hung_up", "idle", "transferred", "stopped", "failed"]


@dataclass(frozen=True)
class Tool:
    """A function, as the LLM is shown it."""

    name: str  # that the LLM calls it by
    description: str  # what it is for: a function's docstring
    parameters: dict[str, Any]  # a JSON schema


@dataclass(frozen=True)
class ToolCall:
    """The LLM's request to run a tool."""

    id: str  # as the LLM gave it
    name: str  # of the tool
    arguments: str  # JSON, as the LLM wrote it
    echo: str = field(default="", compare=False, repr=False)  # JSON that its vendor wants back, such as a signature


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Empty where they are broken: servers refuse such a history, and the result says what was wrong."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


@dataclass(frozen=True)
class Message:
    """An entry of history.

    A "tool" message holds a call, and its result as the text: neither is ever there without the other.
    `said` is the text without its `note`.
    """

    role: Literal["system", "user", "assistant", "tool"]  # who it is from
    text: str  # of a reply, only as much as was heard
    interrupted: bool = False  # the reply was not heard to its end
    call: ToolCall | None = None  # of a "tool" message
    round: int = 0  # of a call within its reply: calls that were made together share one
    note: str = ""  # the end of a "user" message's text, which the program has added for this reply only

    @property
    def said(self) -> str:
        """The text without its note."""
        return self.text.removesuffix(self.note).rstrip() if self.note else self.text


@dataclass(frozen=True)
class Word:
    """The word that ends at character `end` of a chunk sounds between these seconds of the chunk's audio."""

    end: int  # its end in the chunk's text
    start_s: float  # when it begins to sound
    end_s: float  # when it stops


@dataclass(frozen=True)
class Prosody:
    """How the voice ended before a pause, against the speech before it. Pitch is in semitones."""

    pitch: float = 0  # above its median
    above_bottom: float = 0  # above the bottom of its range, where statements end
    rise: float = 0  # over the last 200 ms
    movement: float = 0  # its standard deviation over the last 300 ms
    pitchless: float = 0  # the share of those that was creak or breath
    fade_db: float = 0  # the last 200 ms against the loud parts
    stress_db: float = 0  # the last syllable's peak against the highest


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Event:
    """Anything that happens in a conversation."""

    at: float  # when the agent learned or decided it

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


# Listening


class SpeechStarted(Event):
    """The VAD hears a sound that may be speech."""

    onset: float  # when the sound began


class SpeechStopped(Event):
    """The VAD hears a pause, which may or may not end the turn."""

    speech_end: float  # when the speech ended
    captured: float  # the end of the audio that showed the pause; from here to `at` is the capture buffer
    prosody: Prosody = Prosody()  # how the voice ended
    background: bool = False  # all that was heard since `speech_end` was noise, or talk that is not for the agent


class Transcript(Event):
    """The whole turn so far, as heard up to `until`."""

    turn: int
    text: str  # every word, and not just the new ones
    final: bool  # it answers a pause; or else it is a partial
    until: float  # the end of the audio that it covers
    confidence: float | None = None  # the recogniser's, from 0 to 1, if it gives one
    turn_over: bool | None = None  # the recogniser's own verdict, if it gives one
    unfinished: float | None = None  # or its log-odds that more is coming


class TranscriptFailed(Event):
    """No more will be recognised in this turn."""

    turn: int
    error: str  # what went wrong


# What a program, or a client of `serve`, asks of the conversation


class Request(Event):
    """Something that a program, a caller or a client of `serve` asks of the conversation."""

    own: bool = field(default=False, kw_only=True, compare=False)  # the agent's hook or tool made it


class SayRequested(Request):
    """Given words are to be spoken, as by `conversation.say`."""

    text: str  # the words
    interruptible: bool = True  # speech may stop it
    ticket: int = 0  # the reply that says it carries the same


class PromptRequested(Request):
    """The LLM is to speak unasked."""

    instructions: str  # for this reply only
    ticket: int = 0  # the reply that comes of it carries the same


class HangUpRequested(Request):
    """The call is to end once the agent has finished speaking."""

    ending: CallEnding = "agent_hung_up"  # what `conversation.ending` will be


class ReplyRequested(Request):
    """A turn that was typed, or recognised elsewhere. With no text, history is answered as it stands."""

    text: str  # the user's words


class StopRequested(Request):
    """The reply is to end, as by `conversation.interrupt`."""


class MessageAdded(Request):
    """A message joins history, with no reply. A "system" message replaces the instructions."""

    role: Literal["system", "user", "assistant"]  # who it is from
    text: str  # what it says
    at_once: bool = True  # False in old recordings, where new instructions waited for the next draft


class HistoryReplaced(Request):
    """History is replaced: all of it but the instructions, and the reply under way."""

    messages: tuple[Message, ...]  # the new history


class ToolsOffered(Request):
    """The LLM has these tools from now on."""

    tools: tuple[Tool, ...]  # all of them
    at_once: bool = True  # False in old recordings, where new tools waited for the next draft


class HandedOff(Request):
    """Another agent has taken over. Its instructions, tools and greeting come just before this."""


class HoldRequested(Request):
    """While the floor is held, the user's turns are kept and not answered."""

    held: bool  # False lets it go


class MuteRequested(Request):
    """Listening stops, or starts again."""

    muted: bool  # speech is neither heard nor recorded


class OutputChanged(Request):
    """Replies are text from now on, or speech again."""

    written: bool  # they are text


class TurnTakingChanged(Request):
    """A Realtime client has changed what the user's speech does."""

    answers: bool  # a spoken turn is answered when it ends; or else whoever asked this keeps its words
    interrupts: bool  # speech stops a reply; or else its turn is kept until the reply is over


class KeyPressed(Request):
    """The caller has pressed a key of the keypad."""

    key: str  # 0 to 9, *, # or A to D


class KeysAwaited(Request):
    """The program begins to wait for the keypad, or has stopped."""

    waiting: bool  # it begins


class TransferRequested(Request):
    """The caller is to be put through to another number."""

    number: str  # digits, or a sip: address


class Truncated(Request):
    """The far speaker says that it stopped this far into the reply."""

    reply: int
    seconds: float  # of the reply's audio


# The floor's decisions, which the rest of the conversation obeys


class Decision(Event):
    """What the floor has decided."""

    reason: str = field(kw_only=True)  # why, for a person to read; its wording may change


class TurnOpened(Decision):
    """The user has begun what may be a turn."""

    turn: int
    onset: float  # when the sound began


class FinalRequested(Decision):
    """The user has paused, so the recogniser is asked for a final transcript."""

    turn: int
    speech_end: float  # when the speech ended
    forced: bool = False  # the turn is too long, and there was no pause


class TurnContinued(Decision):
    """The user has gone on after a pause."""

    turn: int


class TurnDismissed(Decision):
    """The sound gets no reply now: it was a cough, say, or an "mm-hm"."""

    turn: int
    text: str  # what was recognised, if anything
    kept: bool = False  # it was a turn, whose answer must wait: for the floor, or until one is asked for


class DeadlineSet(Decision):
    """The endpointer has chosen when the turn will be over, unless the user goes on."""

    turn: int
    deadline: float  # when the reply will be committed
    going_on: float | None = None  # the probability that the user has more to say


class DraftStarted(Decision):
    """A reply is being prepared. Nothing sounds until it is committed."""

    reply: int
    turn: int | None  # the turn that it answers, if any
    text: str  # as in `Committed`
    source: Source = "turn"  # why the agent speaks
    written: bool = False  # it is text, and never sounds


class DraftDropped(Decision):
    """A draft is thrown away unheard, most often because the user went on."""

    reply: int


class Committed(Decision):
    """The reply may sound, and its tools may run. If it answers a turn, that turn is over."""

    reply: int
    turn: int | None  # the turn that it answers, if any
    text: str  # by `source`: the user's turn, the LLM's instructions, or else the words to say
    source: Source = "turn"  # why the agent speaks: for a turn, `say`, `reply` ("prompt"), or a failure
    written: bool = False  # it is text, and never sounds
    ticket: int = 0  # of the request that it fulfils, or 0


class Interjected(Decision):
    """Words are said within this reply, while it waits for a tool."""

    reply: int
    text: str  # the words
    ticket: int = 0  # of the request that it fulfils


class Paused(Decision):
    """The reply is silenced, until it is known whether the user is interrupting."""

    reply: int


class Resumed(Decision):
    """It was no interruption, so the reply goes on."""

    reply: int


class ReplyEnded(Decision):
    """A committed reply is over, whether it was finished or not."""

    reply: int
    heard: str  # the words that the user heard, which are what history keeps
    interrupted: bool  # it was stopped before its end
    too_soon: bool = False  # the user had not finished: their next words join the turn that this answered
    ending: ReplyEnding = "finished"  # "barge_in" is by the user's speech, and "cancelled" by a request


class Closed(Decision):
    """The agent hangs up."""


# Making a reply


class LookedUp(Event):
    """`before_reply` has run, from the draft's start until now."""

    reply: int
    note: str  # what it returned, or empty


class LLMRequested(Event):
    """The LLM is asked. A reply that calls tools asks again with their results."""

    reply: int
    messages: tuple[Message, ...]  # the whole prompt


class LaneChosen(Event):
    """The request went to a listed reply, or to the careful LLM, and not to the usual one."""

    reply: int
    lane: Literal["quick", "careful"]  # which of the two
    why: str  # for a person to read


class Token(Event):
    """The LLM has written more."""

    reply: int
    text: str  # just the new text


class LLMEnded(Event):
    """A request to the LLM is over."""

    reply: int
    outcome: Outcome  # how it ended
    error: str = ""  # why it failed, if it did
    prompt_tokens: int | None = None  # the prompt's length, if the LLM tells
    cached_tokens: int | None = None  # how many of those were in its cache
    cut_short: bool = False  # at `llm.max_tokens`, or in a loop


class CacheWarmed(Event):
    """A request whose only purpose was to keep the prompt in the LLM's cache."""

    started: float  # when it was sent
    prompt_tokens: int | None  # the prompt's length, if the LLM tells
    cached_tokens: int | None  # how many of those were in its cache


class AsideAnswered(Event):
    """The LLM has answered `conversation.ask`."""

    prompt: str  # what was asked
    answer: str  # as JSON
    json_schema: dict[str, Any] | None = None  # that the answer was to follow; None in old recordings


class ToolRequested(Event):
    """The LLM has written a call. It runs only if the reply is committed."""

    reply: int
    call: ToolCall  # the tool and its arguments


class ToolStarted(Event):
    """A tool begins to run."""

    reply: int
    call: ToolCall  # the tool and its arguments
    after: str  # all that the reply says before it
    round: int = 0  # calls that were made together share one


class ToolEnded(Event):
    """A tool has returned, raised or run out of time."""

    reply: int
    call: ToolCall  # the tool and its arguments
    outcome: Outcome  # how it ended
    result: str  # what the LLM is told


class ChunkReady(Event):
    """Enough of the reply is written to be worth synthesising."""

    reply: int
    chunk: int
    text: str  # the chunk's words


class TTSRequested(Event):
    """The synthesiser is asked for a chunk."""

    reply: int
    chunk: int
    text: str  # the chunk's words


class AudioReady(Event):
    """A piece of a chunk's audio has arrived."""

    reply: int
    chunk: int
    rate: int  # samples a second
    words: tuple[Word, ...]  # the timings that have become known
    pcm: bytes = field(repr=False)  # mono, 16 bits, little-endian


class TTSEnded(Event):
    """A request to the synthesiser is over."""

    reply: int
    chunk: int
    outcome: Outcome  # how it ended
    error: str = ""  # why it failed, if it did


# Playing it


class PlaybackStarted(Event):
    """The reply has begun to sound."""

    reply: int
    queued: float  # its first audio was handed to the transport
    started: float  # its first sample reached the speaker
    audible: float  # its first sample above -40 dBFS did


class Heard(Event):
    """The reply has been played up to the end of `text`."""

    reply: int
    text: str  # all of the reply so far
    closing_question: bool  # the reply ends in a question, of which little enough is left for it to be answered


class PlaybackGap(Event):
    """The speaker ran dry in the middle of a reply."""

    reply: int
    seconds: float  # how long
    after_tool: bool = False  # it follows a tool call; `seconds` leaves out the time that tools ran or a cue played


class PlaybackFinished(Event):
    """The reply has been played to its end."""

    reply: int
    heard: str  # all of its words


class CuePlayed(Event):
    """A sound that fills the wait for a reply, and is no part of it."""

    reply: int
    kind: CueKind  # which sound
    started: float  # when it began


class SilenceShortened(Event):
    """Silences in a chunk were cut to `cues.longest_silence_ms`."""

    seconds: float  # how much was cut


# The rest


class RequestTimed(Event):
    """One try at a provider, which ended at `at`. What is None could not be measured."""

    stage: Literal["asr", "llm", "tts"]  # whose provider it was
    model: str  # as the profile names it
    language: str  # the profile's
    length: int  # characters of the text or the prompt; milliseconds of audio
    started: float = 0  # when the try began
    headers: float | None = None  # when the response's headers came
    first_byte: float | None = None  # when the answer itself began: text or audio
    outcome: Outcome = "done"  # how it ended
    status: int | None = None  # the HTTP status
    request_id: str = ""  # the server's, to quote to its vendor
    cached: bool = False  # the phrase cache answered
    connection_reused: bool | None = None  # it was open already
    connect_s: float | None = None  # DNS and TCP
    looked_up: bool = False  # the host was a name
    tls_s: float | None = None  # the TLS handshake
    tls_resumed: bool | None = None  # that took up an earlier session
    upgrade_s: float | None = None  # a websocket's handshake
    rtt_s: float | None = None  # the connection's round trip, as Linux tells
    segment_bytes: int | None = None  # its TCP segment size
    retransmissions: int | None = None  # over the connection's life
    queue_s: float | None = None  # waiting its turn, as the server or the local scheduler tells
    processing_s: float | None = None  # computing, likewise


class NetworkMeasured(Event):
    """The path of a call over WebRTC, as it opens and every few seconds. Counts are since the call began."""

    path: Literal["direct", "relay"]  # "relay" is through a TURN server
    rtt_s: float | None = None  # the round trip, once it is known
    jitter_s: float = 0  # of the caller's packets
    received: int = 0  # how many of those came
    lost: int = 0  # of those: they never came, or came too late to be heard
    buffer_s: float = 0  # how long a missing one is waited for
    sent: int = 0  # of our packets
    sent_lost: int | None = None  # of those, as the caller reports


class Notice(Event):
    """Something failed, or met a limit, and the conversation goes on."""

    level: Literal["warning", "error"]  # an error makes `talk` exit 1
    source: Literal["audio", "asr", "llm", "tts", "tool", "recording", "events"] | HookName  # the part that failed
    text: str  # for a person to read; its wording may change


class HungUp(Event):
    """The conversation has ended. In a recording, only results and notices of work that outlasted it can follow."""

    ending: CallEnding = "caller_hung_up"  # how, as in `conversation.ending`
    unanswered: str = ""  # turns that were still being kept

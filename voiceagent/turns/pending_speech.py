"""Tracks speech that began while no turn could take it, so that a turn can open for it later.

There are two sources. Speech over an uninterruptible reply is taken whole if it outlasts the reply, and is otherwise
discarded. Speech past `endpointing.max_turn_s` is always taken, as a continuation of the turn that was too long.
"""

import math
from dataclasses import dataclass, replace

from voiceagent import events as ev

MAX_UTTERANCE_PAUSE_S = 1.0  # a longer pause starts a new utterance
_MIN_WORD_S = 0.05
_MAX_SPLIT_WINDOW_S = 2.0
_MAX_ECHO_DELAY_S = 0.5
_ECHO_DECAY_S = 0.2
_MAX_PAUSE_DETECTION_S = 0.35


def get_split_window_s(max_turn_s: float) -> float:
    """Return the length of the audio before a forced turn end that is searched for a gap between words."""
    return min(_MAX_SPLIT_WINDOW_S, max_turn_s / 10)


def is_retracted(onset: float, stop: ev.SpeechStopped) -> bool:
    """Return whether `stop` classifies all the sound since `onset` as background."""
    return stop.background and stop.speech_end < onset + _MIN_WORD_S


@dataclass(frozen=True)
class PendingSpeech:
    onset: float
    is_continuation: bool = False
    stop: ev.SpeechStopped | None = None  # None while the speech goes on


class PendingSpeechTracker:
    def __init__(self) -> None:
        self._speech: PendingSpeech | None = None
        self._is_blocked = False  # by an uninterruptible reply
        self._playback_start = -math.inf
        self._ends_in_question = False
        # Set if the VAD triggered as playback started. Uncancelled echo does that, and ends with the same delay.
        self._echo_delay_s: float | None = None
        self._min_speech_end = self._release_at = -math.inf  # both are set when the block ends

    @property
    def deadline(self) -> float:
        """When speech that may be echo has lasted too long to be."""
        is_waiting = self._speech and self._may_be_echo and not self._is_blocked
        return self._release_at if is_waiting else math.inf

    @property
    def _may_be_echo(self) -> bool:
        return self._echo_delay_s is not None

    def add_onset(self, onset: float, is_continuation: bool) -> None:
        """Start pending speech at `onset`, or extend the utterance that is pending."""
        speech = self._speech
        pause_s = onset - speech.stop.speech_end if speech and speech.stop else 0
        if speech and (speech.is_continuation or pause_s <= MAX_UTTERANCE_PAUSE_S):
            self._speech = replace(speech, stop=None)
        else:
            self._speech = PendingSpeech(onset, is_continuation)
        if not self._is_blocked:
            self._echo_delay_s = None
        elif 0 <= (delay_s := onset - self._playback_start) < _MAX_ECHO_DELAY_S:
            self._echo_delay_s = delay_s

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.SpeechStopped() if speech := self._speech:
                self._speech = None if is_retracted(speech.onset, event) else replace(speech, stop=event)
            case ev.PlaybackStarted():
                self._playback_start, self._ends_in_question = event.audible, False
            case ev.Heard():
                self._ends_in_question = event.closing_question

    def set_blocked(self, is_blocked: bool, now: float) -> None:
        """Record whether the agent ignores speech at `now`."""
        if is_blocked and not self._is_blocked:
            self._echo_delay_s = None
        elif self._is_blocked and not is_blocked:
            if self._echo_delay_s is not None:
                self._min_speech_end = now + self._echo_delay_s + _ECHO_DECAY_S
            else:
                self._min_speech_end = now - (MAX_UTTERANCE_PAUSE_S if self._ends_in_question else 0)
            self._release_at = self._min_speech_end + _MAX_PAUSE_DETECTION_S
        self._is_blocked = is_blocked

    def take(self, now: float) -> PendingSpeech | None:
        """Remove and return the pending speech if a turn is due for it. Call it only while no turn is open."""
        speech = self._speech
        if speech and (speech.is_continuation or self._is_due(speech, now)):
            self._speech = None
            return speech
        if speech and speech.stop and self._may_be_echo and not self._is_blocked:
            self._speech = None  # it ended with the reply, so the user's next words must not be joined to it
        return None

    def clear(self) -> None:
        self._speech = None

    def _is_due(self, speech: PendingSpeech, now: float) -> bool:
        if self._is_blocked:
            return False
        if speech.stop:
            return speech.stop.speech_end >= self._min_speech_end
        return not self._may_be_echo or now >= self._release_at

"""Gives each turn's audio, pre-roll first, to the recogniser, and turns its answers into events."""

import math
import sys
from collections import deque
from collections.abc import Callable
from contextlib import aclosing

import anyio
import numpy as np
from anyio.abc import TaskGroup

from voiceagent.audio.frames import FRAME, FRAME_MS, RATE, frames_in, to_float
from voiceagent.errors import RequestFailed
from voiceagent.events import (
    Committed,
    Event,
    FinalRequested,
    Paused,
    ReplyEnded,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    Transcript,
    TranscriptFailed,
    TurnContinued,
    TurnDismissed,
    TurnOpened,
)
from voiceagent.hearing.foreground.bystanders import LATEST_ONSET
from voiceagent.hearing.listener import Frame
from voiceagent.profile import Profile
from voiceagent.providers.protocols import ASR, Utterance
from voiceagent.turns.floor import ASR_DEADLINES
from voiceagent.turns.pending_speech import MAX_UTTERANCE_PAUSE_S, get_split_window_s

now = anyio.current_time

LATE_OVER_ECHO_S = 0.28  # by which a word may have begun before it was noticed
_LATE_OVER_ECHO = round(LATE_OVER_ECHO_S * 1000 / FRAME_MS)
LONGEST_TAIL_S = 0.25  # after the speech; a pause that is noticed later has had others' words in it
_TAIL = round(LONGEST_TAIL_S * 1000 / FRAME_MS)
_MAX_ENDPOINT_WAIT_S = 16  # `endpointing.max_ms` and three times `patience_ms`, at their upper limits
_WORD_GAP_FRAMES = 8  # longer than the closure of most consonants


class Recognition:
    def __init__(self, asr: ASR, profile: Profile, tasks: TaskGroup, emit: Callable[[Event], None]) -> None:
        self._asr = asr
        self._tasks = tasks
        self._emit = emit
        self._before_onset = profile.vad.preroll_ms // FRAME_MS
        self._preroll_frame_count = frames_in(profile.vad.preroll_ms + profile.vad.start_ms) + LATEST_ONSET
        self._max_turn_s = profile.endpointing.max_turn_s
        # A turn may open long after its onset (see turns/pending_speech.py), so frames are retained during speech.
        max_delay_s = self._max_turn_s + ASR_DEADLINES * profile.asr.timeout_s + _MAX_ENDPOINT_WAIT_S
        self._preroll: deque[Frame] = deque(maxlen=self._preroll_frame_count + round(max_delay_s * 1000 / FRAME_MS))
        self._retain_until = -math.inf
        self._since_final = sys.maxsize  # frames
        self._utterance: Utterance | None = None
        # Audio just before `max_turn_s` is withheld from the ASR, so that a forced end can fall between two words.
        self._withhold_from = math.inf
        self._withheld: list[Frame] = []
        self._is_split = False  # the last turn was ended by force, and the next begins at its last sample
        self._is_complete = False  # further audio belongs to the next turn
        self._scope = anyio.CancelScope()
        self._in_doubt = self._over_a_reply = False

    def hear(self, frame: Frame) -> None:
        self._preroll.append(frame)
        self._in_doubt = frame.in_doubt
        self._since_final += 1
        if not self._utterance:
            while frame.end > self._retain_until and len(self._preroll) > self._preroll_frame_count:
                self._preroll.popleft()
        elif self._is_complete:
            return
        elif self._utterance.pause is None and frame.end > self._withhold_from:
            self._withheld.append(frame)
        else:
            self._utterance.append(frame.samples)

    def obey(self, event: Event) -> None:
        if isinstance(event, Paused | Resumed | ReplyEnded):
            self._over_a_reply = isinstance(event, Paused)
        match self._utterance, event:
            case utterance, SpeechStarted():
                # Before `max_turn_s`, `TurnContinued` follows and resets this.
                self._is_complete = bool(utterance and utterance.pause is not None)
                self._retain_until = math.inf
            case _, SpeechStopped():
                self._retain_until = event.at + 2 * MAX_UTTERANCE_PAUSE_S  # an onset is reported late
            case _, TurnOpened(turn=turn, onset=onset):
                frames = self._beginning(onset)
                self._withhold_from = event.at + self._max_turn_s - get_split_window_s(self._max_turn_s)
                self._withheld, self._is_split, self._is_complete = [], False, False
                self._utterance = Utterance(frames[0].end - FRAME / RATE)
                for frame in frames:
                    self._utterance.append(frame.samples)
                self._scope = anyio.CancelScope()
                self._tasks.start_soon(self._transcribe, turn, self._utterance, self._scope)
            case Utterance() as utterance, FinalRequested(speech_end=speech_end, forced=forced):
                withheld, self._withheld = self._withheld, []
                split_index = _find_word_gap(withheld) if forced else len(withheld)
                for frame in withheld[:split_index]:
                    utterance.append(frame.samples)
                utterance.erase_last(FRAME * max(0, self._frames_since(speech_end) - _TAIL))
                utterance.mark_pause()
                self._since_final = len(withheld) - split_index
                self._is_split = self._is_complete = forced
            case Utterance() as utterance, TurnContinued():
                utterance.pause, self._is_complete = None, False
            case _, Committed() | TurnDismissed():
                self._utterance = None
                self._scope.cancel()

    def _beginning(self, onset: float) -> list[Frame]:
        frames, spoken = list(self._preroll), self._frames_since(onset)
        wanted = spoken + self._before_onset
        if self._is_split and spoken >= self._since_final - _TAIL:
            return frames[-max(1, self._since_final) :]
        if spoken < self._since_final + _TAIL:  # or this turn would begin with the last one's word
            wanted = min(wanted, self._since_final)
        frames = frames[-max(1, wanted) :]
        echoes = [n for n, frame in enumerate(frames[: -(spoken + _LATE_OVER_ECHO)], 1) if frame.may_be_echo]
        return frames[max(echoes, default=0) :]  # or with the agent's

    def _frames_since(self, moment: float) -> int:
        """Audio is counted back from the latest frame, since a client that sends it in bursts has uneven stamps."""
        return max(0, round((self._preroll[-1].end - moment) * 1000 / FRAME_MS))

    async def _transcribe(self, turn: int, utterance: Utterance, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                async with aclosing(self._asr.transcribe(utterance)) as hypotheses:
                    async for heard in hypotheses:
                        # The answer to a pause that the user has since talked through is only a partial.
                        final = heard.final and utterance.pause is not None and heard.covers >= utterance.pause
                        if self._over_a_reply and self._in_doubt and not final:  # a television must not end it
                            continue
                        until = utterance.start + heard.covers / RATE
                        judged = heard.confidence, heard.turn_over, heard.unfinished
                        text = heard.text if any(map(str.isalnum, heard.text)) else ""  # " " and "." have no words
                        self._emit(Transcript(now(), turn, text, final, until, *judged))
            except RequestFailed as error:
                self._emit(TranscriptFailed(now(), turn, str(error)))


def _find_word_gap(frames: list[Frame]) -> int:
    """Return the index of the frame in the middle of the quietest `_WORD_GAP_FRAMES`."""
    if len(frames) < _WORD_GAP_FRAMES:
        return len(frames)
    amplitudes = [np.abs(to_float(frame.samples)).mean() for frame in frames]
    return int(np.convolve(amplitudes, np.ones(_WORD_GAP_FRAMES), "valid").argmin()) + _WORD_GAP_FRAMES // 2

"""From microphone blocks of any size to clean 10 ms frames, with the starts and pauses of speech, and keys."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, level_db, silence
from voiceagent.audio.ports import Captured
from voiceagent.events import SpeechStarted, SpeechStopped
from voiceagent.hearing.dtmf import Tone, ToneDetector
from voiceagent.hearing.echo import EchoFilter, Filtered
from voiceagent.hearing.edges import Edge
from voiceagent.hearing.foreground.detector import SpeechDetector
from voiceagent.hearing.room.filter import RoomFilter
from voiceagent.hearing.vad import VoiceDetector
from voiceagent.profile import Profile, Vad

_TONE_UPSETS = 10  # frames after it, in which the room filter takes the echo for the user


class Frame(NamedTuple):
    samples: Samples
    end: float
    edge: SpeechStarted | SpeechStopped | None
    key: str = ""
    may_be_echo: bool = False
    in_doubt: bool = False  # the sound may yet prove to be noise, or talk in the background


def detector_for(settings: Vad) -> SpeechDetector | VoiceDetector:
    return SpeechDetector(settings) if settings.model == "silero" else VoiceDetector(settings)


class Listener:
    def __init__(self, profile: Profile) -> None:
        self._echo: RoomFilter | EchoFilter | None = None
        if profile.audio.echo_cancellation:
            self._echo = RoomFilter() if profile.audio.echo_filter == "room" else EchoFilter()
        self._vad = detector_for(profile.vad)
        self._tones = ToneDetector() if profile.keypad.tones else None
        self._mic = self._speaker = silence(0)  # less than a frame, left from the last block
        self._upset_for = 0
        self.level_db = -100.0

    def process(self, block: Captured, now: float, replying: bool = False, muted: bool = False) -> Iterator[Frame]:
        start = block.start - len(self._mic) / RATE
        mic, speaker = np.concatenate([self._mic, block.mic]), np.concatenate([self._speaker, block.speaker])
        whole = len(mic) // FRAME * FRAME
        self._mic, self._speaker = mic[whole:], speaker[whole:]
        for first in range(0, whole, FRAME):
            span, end = slice(first, first + FRAME), start + (first + FRAME) / RATE
            tone = self._tones.process(mic[span]) if self._tones else Tone()
            if muted:  # the VAD is not fed silence, which it would take for the room's noise
                self.level_db = -100.0
                stop = SpeechStopped(now, end, end, self._vad.contour.ending()) if self._vad.cut_off() else None
                yield Frame(silence(FRAME), end, stop, tone.pressed)
                continue
            heard = self._without_echo(mic[span], speaker[span])
            self.level_db = heard.level_db
            samples = silence(FRAME) if tone.certain else heard.samples
            edge = self._edge(heard, tone, replying)
            event = _as_event(edge, end, now) if edge else None
            yield Frame(samples, end, event, tone.pressed, heard.may_be_echo, self._vad.in_doubt)

    def _without_echo(self, mic: Samples, speaker: Samples) -> Filtered:
        return self._echo.process(mic, speaker) if self._echo else Filtered(mic, level_db(mic))

    def _edge(self, heard: Filtered, tone: Tone, replying: bool) -> Edge | None:
        self._upset_for = _TONE_UPSETS if tone.certain and isinstance(self._echo, RoomFilter) else self._upset_for - 1
        masked = heard.may_be_echo or tone.likely or self._upset_for > 0
        edge = self._vad.process(heard.samples, heard.level_db, masked, replying)
        if not edge and heard.missed and not tone.likely and self._vad.start_late():
            return Edge("start", heard.missed)
        return edge


def _as_event(edge: Edge, end: float, now: float) -> SpeechStarted | SpeechStopped:
    then = end - edge.ago * FRAME / RATE
    if edge.kind == "start":
        return SpeechStarted(now, onset=then)
    return SpeechStopped(now, then, end, edge.prosody, background=edge.kind == "background")

"""Removes the agent's own voice from the microphone, and says when what is left may still be that voice.

WebRTC's canceller is not enough alone. It leaks while it converges, and where there is no echo at all, as with
headphones, it mutes a user who talks over the agent. So we also learn how loud the echo is, before and after
the canceller. Sound well above the first passes untouched; sound that is not above the second is no speech.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from pywebrtc_audio import EchoCanceller

from voiceagent.audio.frames import FRAME, RATE, Samples, level_db, silence, to_float
from voiceagent.hearing.subtraction import Subtractor

LONGEST_DELAY = 30  # frames by which an echo may follow its sound
_USUAL_DELAY = 20
_RING_DB = 1.0  # by which it then dies away, each frame
_PLAYING_DB, _SILENT_DB = -35.0, -85.0
_WINDOW = 40  # frames of microphone in one reading of the leak
_RESTING = 300  # frames of a silent speaker, after which there is nothing left to cancel or learn
_STEP = 10  # frames between readings
_UNKNOWN_LEAK_DB = 6.0  # until it is measured, assume a speaker right beside the microphone
_NO_LEAK_DB = -35.0
_FORGET_DB = 0.6  # each reading: a leak is believed at once, and doubted slowly
_MARGIN_DB = 6.0
_UNTOUCHED_MARGIN_DB = 14.0  # wider: a room rings much louder at some pitches
_SHARPEST_CHANCE_PEAK = 9
_BEST_CANCELLATION_DB = 18.0  # more is usual, but cannot be counted on when the room or the timing shifts


class Echo(NamedTuple):
    delay: int  # samples
    share: float  # of the microphone's power that the direct path explains


class Filtered(NamedTuple):
    samples: Samples  # to listen to
    level_db: float
    may_be_echo: bool = False
    missed: int = 0  # frames before this one that passed for echo, and turn out to have been the user


def find_echo(mic: Samples, speaker: Samples) -> Echo | None:
    """Look for the speaker's audio in the microphone's. Both end together; the speaker's starts earlier."""
    near, far = to_float(mic), to_float(speaker)
    size, reach = 1 << len(far).bit_length(), len(far) - len(near)
    cross = np.fft.rfft(far, size) * np.fft.rfft(near, size).conj()
    # Whitened, so that an echo is one sharp peak and two voices of one pitch are none.
    match = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean() + 1e-12))[: reach + 1])
    offset = int(match.argmax())
    if match[offset] <= _SHARPEST_CHANCE_PEAK * np.sqrt(np.mean(match**2)):
        return None
    source = far[offset : offset + len(near)]
    share = (near * source).sum() ** 2 / ((near**2).sum() * (source**2).sum() + 1e-12)
    return Echo(reach - offset, float(share))


def _is_someone_else(played: Any, mic: Any, faint_match: bool) -> bool:
    """Of sound during the first reply in which no echo was found. Both arrays hold each frame's level."""
    begun = int((played > _PLAYING_DB).argmax())
    quiet = mic[begun : begun + _USUAL_DELAY].max()
    if begun and quiet < played[begun : begun + 6].max() + _NO_LEAK_DB:  # it began too late for most echoes
        return bool((mic[begun:] > quiet + 20).sum() >= 8)
    together = (played[-_WINDOW:] > _PLAYING_DB) & (mic[-_WINDOW:] > _PLAYING_DB - 10)
    return not faint_match and together.sum() >= 12 and begun <= LONGEST_DELAY - 10  # one would have shown


class EchoFilter:
    def __init__(self) -> None:
        self._canceller = EchoCanceller(RATE)
        self._subtractor = Subtractor()
        span = _WINDOW + LONGEST_DELAY
        self._mic, self._speaker = deque([silence(FRAME)] * _WINDOW, _WINDOW), deque([silence(FRAME)] * span, span)
        self._levels = deque([(-100.0, -100.0, -100.0)] * span, span)  # speaker, microphone, after the canceller
        self._played = deque([-100.0], LONGEST_DELAY)
        self._envelope_db = -100.0
        self._frames = self._delay = self._silent_for = 0
        self._echo_found = False
        self._raw_leak_db = self._left_leak_db = _UNKNOWN_LEAK_DB

    def process(self, mic: Samples, speaker: Samples) -> Filtered:
        """One frame."""
        self._silent_for = 0 if speaker.any() else self._silent_for + 1
        if self._silent_for > _RESTING:
            return Filtered(mic, level_db(mic))
        cancelled = self._canceller.process(mic, speaker)
        speaker_db, mic_db, cancelled_db = level_db(speaker), level_db(mic), level_db(cancelled)
        self._mic.append(mic)
        self._speaker.append(speaker)
        self._levels.append((speaker_db, mic_db, cancelled_db))
        self._played.append(speaker_db)
        self._envelope_db = max(*self._played, self._envelope_db - _RING_DB)
        self._frames += 1
        reading_is_due = self._frames % _STEP == 0 and self._envelope_db > _PLAYING_DB
        missed = self._measure_leak() if reading_is_due else 0
        if self._envelope_db < _SILENT_DB:
            return Filtered(mic, mic_db, False, missed)
        echo_db = self._envelope_db + self._raw_leak_db
        if self._echo_found and (subtracted := self._subtractor.process(mic, speaker, self._envelope_db, echo_db)):
            return Filtered(*subtracted, missed)
        if mic_db > echo_db + _UNTOUCHED_MARGIN_DB:
            return Filtered(mic, mic_db, False, missed)
        # Until an echo has been found, the canceller may be muting the start of a word for nothing.
        samples = cancelled if self._echo_found or self._delay else mic
        may_be_echo = cancelled_db < self._envelope_db + self._left_leak_db + _MARGIN_DB
        return Filtered(samples, cancelled_db, may_be_echo, missed)

    def _measure_leak(self) -> int:
        """Gives the frames of speech that are found to have been missed."""
        missed = 0
        played, mic, cancelled = np.transpose(self._levels)
        loudest, left = mic[-_WINDOW:].max(), cancelled[-_WINDOW:].max()
        echo = find_echo(np.concatenate(self._mic), np.concatenate(self._speaker))
        # Whatever was played at the window's start has come back by its end, so the leak is no more than this.
        if (early := played[-_WINDOW:-LONGEST_DELAY].max()) > _PLAYING_DB:
            self._raw_leak_db = min(self._raw_leak_db, loudest - early + (3 if echo else 0))
        if echo and echo.share > (0.5 if self._echo_found else 0.05):
            self._echo_found = True
            self._subtractor.expect(echo.delay, self._raw_leak_db)
        if not (self._echo_found or self._delay) and _is_someone_else(played, mic, bool(echo)):
            if self._raw_leak_db > _NO_LEAK_DB and loudest > _PLAYING_DB - 10:
                missed = len(mic) - int((mic > loudest - 20).argmax())
            self._raw_leak_db = min(self._raw_leak_db, _NO_LEAK_DB)
        # Only sound that is mostly echo may raise it, or a user who spoke up would be shut out.
        source = played[: len(played) - echo.delay // FRAME].max() if echo else -100
        if echo and source > _PLAYING_DB and (echo.share > 0.5 or left < loudest - 10):
            self._raw_leak_db = max(loudest - source, self._raw_leak_db - _FORGET_DB)
            self._left_leak_db = max(left - source, self._left_leak_db - _FORGET_DB)
            if abs(echo.delay - self._delay) > 2:  # the canceller must converge again
                self._left_leak_db = self._raw_leak_db
            self._delay = echo.delay
        self._left_leak_db = np.clip(self._left_leak_db, self._raw_leak_db - _BEST_CANCELLATION_DB, self._raw_leak_db)
        return missed

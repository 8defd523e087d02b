"""Stands in for a call's two tracks: a level hiss while each side speaks. Only its starts and stops are the call's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voiceagent import events as ev
from voiceagent.analysis.syllable import last_syllable, refine_speech_ends
from voiceagent.analysis.turns import Turns
from voiceagent.audio.frames import AUDIBLE, FRAME, RATE, Samples, silence
from voiceagent.audio.ports import Captured
from voiceagent.recording.reader import Recording

_LEVEL = 512  # -36 dBFS; a power of two costs FLAC few bits
_ROOM_LEVEL = _LEVEL // 2
_SHORTEST_SILENCE = int(0.3 * RATE)  # on the speaker's track; shorter ones would outline words
_LAST_SOUND = 3 * FRAME
_PAGE = 10 * RATE


class _Stroke(NamedTuple):
    """By samples of the track. A later one covers an earlier."""

    start: int
    end: int
    level: int


def hissing(recording: Recording) -> Iterator[tuple[float, Captured]]:
    """As `Recording.captures`."""
    mic = _Hiss([*_bursts(recording), *_last_syllables(recording)], seed=1)
    speaker = _Hiss(list(_sounding(recording)), seed=2)
    for at, block in recording.captures():
        yield at, Captured(block.start, mic.read(len(block.mic)), speaker.read(len(block.mic)))


class _Hiss:
    def __init__(self, strokes: list[_Stroke], seed: int) -> None:
        self._strokes = strokes
        self._dice = np.random.default_rng(seed)
        self._unread, self._made = silence(0), 0

    def read(self, count: int) -> Samples:
        while len(self._unread) < count:
            self._unread = np.concatenate([self._unread, self._next_page()])
        samples, self._unread = self._unread[:count], self._unread[count:]
        return samples

    def _next_page(self) -> Samples:
        levels, first = silence(_PAGE), self._made
        self._made += _PAGE
        for start, end, level in self._strokes:
            if first < end and start < self._made:
                levels[max(0, start - first) : end - first] = level
        return np.asarray(levels * self._dice.choice([-1, 1], _PAGE), np.int16)


def _sample_at(recording: Recording, moment: float) -> int:
    starts, offsets = recording.capture_index
    if not len(starts):
        return 0
    index = max(0, int(np.searchsorted(starts, moment, "right")) - 1)
    return max(0, int(offsets[index]) + round((moment - starts[index]) * RATE))


def _bursts(recording: Recording) -> Iterator[_Stroke]:
    """The caller's speech, as the VAD reported it."""
    onset = None
    for event in recording.events:
        if isinstance(event, ev.SpeechStarted):
            onset = event.onset
        elif isinstance(event, ev.SpeechStopped) and onset is not None:
            yield _Stroke(_sample_at(recording, onset), _sample_at(recording, event.speech_end), _LEVEL)
            onset = None
    if onset is not None:
        yield _Stroke(_sample_at(recording, onset), _sample_at(recording, recording.log.last_at), _LEVEL)


class _Searched(Recording):
    """Notes the audio in which `report` looks for a last syllable."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.last: tuple[NDArray[np.int16], float] | None = None

    def call_between(self, start: float, end: float) -> tuple[NDArray[np.int16], float]:
        self.last = super().call_between(start, end)
        return self.last


def _last_syllables(recording: Recording) -> Iterator[_Stroke]:
    """So that `report` finds each just where it does in the original."""
    searched = _Searched(recording.folder)
    for turn in Turns(recording.events).turns:
        reported, searched.last = _sample_at(recording, turn.speech_end), None
        refine_speech_ends([turn], searched)
        if searched.last is None:
            continue
        tracks, start = searched.last
        first = _sample_at(recording, start)
        end = first + len(tracks)
        if (seconds := last_syllable(tracks[:, 0])) is None:  # nothing stood out from the room's noise
            yield _Stroke(reported, end, _ROOM_LEVEL)
        else:
            found = first + round(seconds * RATE)
            yield _Stroke(min(found, reported), end, 0)
            yield _Stroke(found - _LAST_SOUND, found, _LEVEL)


def _sounding(recording: Recording) -> Iterator[_Stroke]:
    start = end = first = 0
    for tracks in recording.call_blocks(_PAGE):
        loud = first + np.flatnonzero(np.abs(tracks[:, 1].astype(np.int32)) > AUDIBLE)
        first += len(tracks)
        for run in np.split(loud, np.flatnonzero(np.diff(loud) > _SHORTEST_SILENCE) + 1) if len(loud) else ():
            if not end or run[0] > end + _SHORTEST_SILENCE:
                yield _Stroke(start, end, _LEVEL)
                start = int(run[0])
            end = int(run[-1]) + 1
    yield _Stroke(start, end, _LEVEL)

"""The microphone around each pause, sample for sample as the recording will give it to a report."""

import bisect
import io
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soundfile

from voiceagent.audio.frames import RATE, Samples
from voiceagent.audio.ports import Captured
from voiceagent.hearing.speech_end import LOOK_AHEAD_S, LOOK_BACK_S
from voiceagent.recording.flac import FLAC_BLOCK, FlacWriter
from voiceagent.recording.folder import TICKS

_KEPT_S = LOOK_BACK_S + 3  # a pause is reported within 2 s
_MARGIN_S = 0.2


class _Piece(NamedTuple):
    start: float
    offset: int  # in the whole track
    mic: Samples


@dataclass
class Excerpt:
    pieces: list[_Piece]
    until: float
    compact: bool

    def call_between(self, start: float, end: float) -> tuple[Samples, float]:
        pieces = list(self.pieces)  # in a thread, while more may come
        if not pieces:
            return np.zeros((0, 2), np.int16), start
        first = pieces[max(0, bisect.bisect(pieces, start, key=lambda piece: piece.start) - 1)]
        padding = pieces[0].offset % FLAC_BLOCK  # samples are rounded in blocks that count from the start
        mic = np.concatenate([np.zeros(padding, np.int16), *(piece.mic for piece in pieces)])
        tracks = np.stack([mic, np.zeros_like(mic)], axis=1)
        stored = _through_flac(tracks) if self.compact else tracks
        skipped = padding + first.offset - pieces[0].offset
        return stored[skipped:][: max(0, round((end - first.start) * RATE))], first.start


class Excerpts:
    def __init__(self, compact: bool) -> None:
        self.latest: Excerpt | None = None
        self._compact = compact
        self._recent: deque[_Piece] = deque()
        self._filling: list[Excerpt] = []
        self._count = 0

    def hear(self, block: Captured) -> None:
        start = round(block.start * TICKS) / TICKS if self._compact else block.start
        piece = _Piece(start, self._count, block.mic)
        self._count += len(block.mic)
        self._recent.append(piece)
        while self._recent[0].offset + len(self._recent[0].mic) < self._count - _KEPT_S * RATE:
            self._recent.popleft()
        self._filling = [excerpt for excerpt in self._filling if start < excerpt.until]
        for excerpt in self._filling:
            excerpt.pieces.append(piece)

    def keep(self, speech_end: float) -> None:
        if not self._recent:  # the call is not being recorded
            return
        since = speech_end - LOOK_BACK_S - _MARGIN_S
        pieces = [piece for piece in self._recent if piece.start + len(piece.mic) / RATE > since]
        self.latest = Excerpt(pieces, speech_end + LOOK_AHEAD_S + _MARGIN_S, self._compact)
        self._filling.append(self.latest)


def _through_flac(tracks: Samples) -> Samples:
    file = io.BytesIO()
    writer = FlacWriter(file)
    writer.write(tracks)
    writer.close()
    file.seek(0)
    return np.asarray(soundfile.read(file, dtype="int16")[0])

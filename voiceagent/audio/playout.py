"""The queue that a speaker drains, perhaps from another thread. It fades wherever a waveform is cut."""

import threading
from collections import deque

import numpy as np

from voiceagent.audio.frames import Samples, silence
from voiceagent.audio.ports import Played

FADE_S = 0.005


class Playout:
    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._ramp = np.linspace(0, 1, round(FADE_S * rate))
        self._queue: deque[tuple[int, int, Samples]] = deque()  # reply, position, samples
        self._sounding = False
        self._lock = threading.Lock()

    @property
    def has_audio(self) -> bool:
        return bool(self._queue)

    def play(self, reply: int, position: int, samples: Samples) -> None:
        with self._lock:
            if position and not self._queue:
                samples = samples.copy()
                ramp = self._ramp[: len(samples)]
                samples[: len(ramp)] = samples[: len(ramp)] * ramp
            self._queue.append((reply, position, samples))

    def clear(self) -> None:
        with self._lock:
            if self._queue and self._sounding:
                reply, position, _ = self._queue[0]
                tail, played = self._take(len(self._ramp), 0)
                fading = (tail * self._ramp[::-1]).astype(np.int16)[: played[0].position - position]
                self._queue = deque([(reply, position, fading)])
            else:
                self._queue.clear()

    def pull(self, count: int, start: float) -> tuple[Samples, list[Played]]:
        """The `count` samples that will sound from time `start`, and how far they take each reply."""
        with self._lock:
            block, played = self._take(count, start)
            self._sounding = bool(self._queue)
            return block, played

    def _take(self, count: int, start: float) -> tuple[Samples, list[Played]]:
        block, filled = silence(count), 0
        played: dict[int, Played] = {}
        while self._queue and filled < count:
            reply, position, samples = self._queue.popleft()
            taken = min(len(samples), count - filled)
            block[filled : filled + taken] = samples[:taken]
            filled += taken
            played[reply] = Played(reply, position + taken, start + filled / self.rate)
            if taken < len(samples):
                self._queue.appendleft((reply, position + taken, samples[taken:]))
        return block, list(played.values())

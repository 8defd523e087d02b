"""Shortens the long silences in a synthesiser's audio as it streams, and moves the word timings to match."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import anyio
import numpy as np

from voiceagent.audio.frames import AUDIBLE, silence
from voiceagent.events import Event, SilenceShortened, Word
from voiceagent.providers.protocols import TTS, Speech

_QUIET = AUDIBLE / 4  # under the softest consonant


class ShortSilences:
    def __init__(self, tts: TTS, longest_ms: int, emit: Callable[[Event], None]) -> None:
        self._tts = tts
        self._longest_s = longest_ms / 1000
        self._emit = emit

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        before, after = [0.0], [0.0]  # the same moments in the audio that came, and in the audio passed on
        waiting, quiet_s, rate = list[Word](), 0.0, 0

        def moved(word: Word) -> Word:
            return Word(word.end, *(float(np.interp(at, before, after)) for at in (word.start_s, word.end_s)))

        async with aclosing(self._tts.synthesize(text)) as pieces:
            async for piece in pieces:
                rate, samples = piece.rate, piece.samples
                if len(samples):
                    time = np.arange(1, len(samples) + 1) / rate
                    loud = np.abs(samples.astype(np.int32)) > _QUIET
                    quiet_for = time - np.maximum.accumulate(np.where(loud, time, -quiet_s))
                    kept, quiet_s = quiet_for <= self._longest_s, float(quiet_for[-1])
                    edges = [*np.flatnonzero(np.diff(kept)), len(samples) - 1]
                    before.extend(before[-1] + time[edges])
                    after.extend(after[-1] + np.cumsum(kept)[edges] / rate)
                    samples = samples[kept]
                waiting += piece.words
                passed = sum(word.end_s <= before[-1] for word in waiting)
                yield Speech(samples, rate, tuple(map(moved, waiting[:passed])))
                del waiting[:passed]
        if waiting:
            yield Speech(silence(0), rate, tuple(map(moved, waiting)))
        if (saved := before[-1] - after[-1]) > 0.001:
            self._emit(SilenceShortened(anyio.current_time(), float(saved)))

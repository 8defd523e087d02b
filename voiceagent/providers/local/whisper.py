"""Whisper, made to stream by decoding a short window again as it grows."""

import copy
import logging
import math
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import ctranslate2
import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, silence, to_float
from voiceagent.errors import BadInput
from voiceagent.languages import language_for
from voiceagent.profile import Asr
from voiceagent.providers.local.damage import explaining_damage
from voiceagent.providers.local.scheduler import Priority, Scheduler
from voiceagent.providers.local.whisper_decoding import Decoded, Stepwise, WholeWindow, Window
from voiceagent.providers.local.whisper_ending import TRAINED_ON, odds_of_more
from voiceagent.providers.local.whisper_tokens import Tokens
from voiceagent.providers.local.whisper_vocabulary import Vocabulary
from voiceagent.providers.local.whisper_weights import fetch
from voiceagent.providers.protocols import Hypothesis, Utterance
from voiceagent.text.transcript import is_stock_phrase, tidy

_SETTLE_AFTER = 8 * RATE  # a final over this much audio is kept, and later windows start after it
_LONGEST_WINDOW = 20 * RATE
_REST = RATE // 20  # between partials, in which the LLM can ask to read the last one
# Words made up from noise have a confidence near 0.1, and a clipped "no" has about 0.5.
_SURE, _SURE_OVER_NOISE, _SURE_OF_STOCK_PHRASE = 0.15, 0.3, 0.5
_LIKELY_NOISE = 0.4


class Reading(NamedTuple):
    text: str = ""
    confidence: float | None = None  # the geometric mean of its tokens' probabilities
    ids: Sequence[int] = ()
    unfinished: float | None = None


class Whisper:
    def __init__(self, settings: Asr, language: str, scheduler: Scheduler, threads: int) -> None:
        self._scheduler = scheduler
        with explaining_damage("asr.model", settings.model):
            self._load(settings, language, threads)

    def _load(self, settings: Asr, language: str, threads: int) -> None:
        folder = fetch(settings.model)
        self._tokens = Tokens(folder)
        self.vocabulary = Vocabulary(settings.vocabulary, self._tokens)
        self._on_gpu = _on_gpu(folder)
        self._decoder = None if self._on_gpu else Stepwise(folder, self._tokens, threads)
        prompt = ["<|startoftranscript|>"]
        if self._tokens.multilingual:
            if f"<|{language}|>" not in self._tokens.ids:
                raise BadInput(f"language: {settings.model} does not know {language!r}")
            prompt += [f"<|{language}|>", "<|transcribe|>"]
        elif language != "en":
            raise BadInput(f"language: {settings.model} knows only English")
        self._prompt = [self._tokens.ids[token] for token in (*prompt, "<|notimestamps|>")]
        self._language = language_for(language)
        self._space = " " if self._language.spaced else ""
        self._reads_endings = (settings.model, language) == TRAINED_ON
        self._partial_every = settings.partial_ms * RATE // 1000 or sys.maxsize
        self.recognise(silence(RATE // 10))  # the first run is slow

    def expecting(self, terms: Sequence[str]) -> Self:
        """The same model, with another vocabulary."""
        other = copy.copy(self)
        other.vocabulary = Vocabulary(terms, self._tokens)
        return other

    async def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        settled, start = "", 0  # the text before sample `start`
        tried, answered, last = 0, None, Reading()
        while True:
            pause, end = utterance.pause, utterance.length
            if (pause or end) - start > _LONGEST_WINDOW:
                cut = _quietest(utterance.audio, start + _LONGEST_WINDOW // 2, start + _LONGEST_WINDOW)
                last = await self._final(utterance.audio[start:cut], last)
                settled, start = self._join(settled, last.text), cut
            elif pause is not None and pause != answered:
                last = await self._final(utterance.audio[start:pause], last)
                tried = answered = pause
                yield Hypothesis(
                    self._join(settled, last.text), pause, True, last.confidence, unfinished=last.unfinished
                )
                if pause - start > _SETTLE_AFTER:
                    settled, start = self._join(settled, last.text), pause
            elif pause is None and end - tried >= self._partial_every and not self._scheduler.reading_ahead:
                heard, end = await self._partial(utterance, start, last)
                tried = max(end, utterance.length + _REST - self._partial_every)
                if heard.text:
                    last = heard
                    yield Hypothesis(self._join(settled, heard.text), end, False, heard.confidence)
            else:
                await utterance.changed()

    def recognise(
        self, audio: Samples, earlier: Sequence[int] = (), wanted: Callable[[], bool] = lambda: True
    ) -> Reading:
        """One window. The tokens of an `earlier` one make it quicker, and do not change what is heard."""
        window = self.window(audio, wanted)
        plain = window.decode(self._prompt, earlier)
        if not self._heard(plain).text and plain.no_speech > _LIKELY_NOISE:
            return Reading()
        heard = self._heard(self.vocabulary.corrected(window, self._prompt, plain))
        ending = window.ending() if self._reads_endings else None
        return heard._replace(ids=plain.ids, unfinished=None if ending is None else odds_of_more(ending))

    def window(self, audio: Samples, wanted: Callable[[], bool] = lambda: True) -> Window:
        return self._decoder.window(audio, wanted) if self._decoder else WholeWindow(self._on_gpu, audio)

    def _heard(self, decoded: Decoded) -> Reading:
        if not (text := tidy(self._language.as_written(self._tokens.text(decoded.ids)))):
            return Reading()
        confidence = math.exp(np.mean(decoded.log_probabilities))
        needed = _SURE_OVER_NOISE if decoded.no_speech > _LIKELY_NOISE else _SURE
        if confidence < (_SURE_OF_STOCK_PHRASE if is_stock_phrase(text) else needed):
            return Reading()
        return Reading(text, round(confidence, 3))

    async def _final(self, audio: Samples, last: Reading) -> Reading:
        return await self._scheduler.run(Priority.FINAL, partial(self.recognise, audio, last.ids))

    async def _partial(self, utterance: Utterance, start: int, last: Reading) -> tuple[Reading, int]:
        """Of all the audio that there is when its turn comes, and how much that was. Nothing, if the user pauses."""

        def speaking() -> bool:
            return utterance.pause is None

        def job() -> tuple[Reading, int]:
            audio = utterance.audio
            return self.recognise(audio[start:], last.ids, speaking) if speaking() else Reading(), len(audio)

        return await self._scheduler.run(Priority.PARTIAL, job)

    def _join(self, first: str, second: str) -> str:
        return f"{first}{self._space}{second}".strip()


def _on_gpu(folder: Path) -> Any:
    """None without one, or without its libraries, which are missed only on the first run."""
    if ctranslate2.get_cuda_device_count():
        try:
            model = ctranslate2.models.Whisper(str(folder), device="cuda", compute_type="auto")
            model.encode(ctranslate2.StorageView.from_array(np.zeros((1, model.n_mels, 100), np.float32)))
            return model
        except RuntimeError as error:
            logging.getLogger(__name__).warning("Whisper cannot use the GPU, and runs on the CPU: %s", error)
    return None


def _quietest(audio: Samples, first: int, last: int) -> int:
    step = 10 * FRAME
    loudness = np.abs(to_float(audio[first:last])).reshape(-1, step).mean(axis=1)
    return first + int(loudness.argmin()) * step + step // 2

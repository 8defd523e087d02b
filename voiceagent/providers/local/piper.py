"""Piper, with the vocoder run on growing windows so that the first audio comes early."""

import difflib
import itertools
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from voiceagent.inference import session  # isort: split

import numpy as np
from piper_tts import PiperConfig, PiperVoice

from voiceagent.audio.frames import AUDIBLE, Samples, first_above, from_float, silence
from voiceagent.errors import BadInput
from voiceagent.events import Word
from voiceagent.languages import language_for
from voiceagent.profile import Tts
from voiceagent.providers.local.damage import explaining_damage
from voiceagent.providers.local.piper_weights import fetch, language_of, simplified, usual_code
from voiceagent.providers.local.scheduler import Priority, Scheduler
from voiceagent.providers.local.store import read_json
from voiceagent.providers.protocols import Speech
from voiceagent.text.pronounce import pronounce
from voiceagent.text.speakable import words
from voiceagent.text.writing_systems import readable

_HOP = 256  # samples in one of the model's frames
_CONTEXT = 16  # frames on each side of a window; more than the vocoder can see, so windows join exactly
_FIRST_WINDOW = 24
_LONGEST_WINDOW = 160  # keeps each job short
_SENTENCE_GAP_S = 0.1


class Piper:
    def __init__(self, settings: Tts, scheduler: Scheduler, threads: int, language: str = "en") -> None:
        self._settings = settings
        self._scheduler = scheduler
        with explaining_damage("tts.model", settings.model):
            self._load(settings, threads, language)

    def _load(self, settings: Tts, threads: int, language: str) -> None:
        folder = fetch(settings.model)
        self._language = language_of(folder) or usual_code(language)
        if self._language != usual_code(language):
            raise BadInput(
                f"tts.model: the voice {settings.model!r} speaks {self._language!r}, and language is {language!r}."
                f' Leave tts.model out, or set it to "{language}", to have a voice chosen; or change language.'
            )
        self._encoder = session(simplified(folder / "encoder.onnx"), threads, gpu=True)
        self._vocoder = session(folder / "vocoder.onnx", threads, gpu=True)
        self._voice = PiperVoice(self._encoder, PiperConfig.from_dict(read_json(folder / "config.json")))
        list(self.pieces("Ready."))  # the first run is slow

    async def synthesize(self, text: str, speed: float = 1) -> AsyncGenerator[Speech]:
        pieces = self.pieces(text, speed * self._settings.speed)
        priority = Priority.FIRST_AUDIO
        while speech := await self._scheduler.run(priority, lambda: next(pieces, None)):
            yield speech
            priority = Priority.MORE_AUDIO

    def pieces(self, text: str, speed: float = 1) -> Iterator[Speech]:
        rate = self._voice.config.sample_rate
        kept, unspoken = readable(text, self._language)
        if unspoken and not any(map(str.isalnum, kept)):
            yield Speech(silence(round(_SENTENCE_GAP_S * rate)), rate, unspoken=unspoken)
            return
        phonemes = self._phonemes(text)
        frames, latent, *speaker = self._encode(phonemes, speed)
        left = latent.shape[2] * _HOP
        for number, audio in enumerate(map(from_float, self._vocode(latent, speaker))):
            left -= len(audio)
            if not left and text[-1:].isalnum():  # the sentence goes on in the next chunk
                audio = audio[: len(audio) - _silent_samples(audio[::-1])]
            if number:
                yield Speech(audio, rate)
            else:
                lead = _silent_samples(audio)
                ends = np.maximum(np.cumsum(frames) * _HOP - lead, 0) / rate
                yield Speech(audio[lead:], rate, self._time_words(text, phonemes, ends), unspoken)
        if phonemes[-2:-1] in (["."], ["?"], ["!"]):
            yield Speech(silence(round(_SENTENCE_GAP_S * rate)), rate)

    def _phonemes(self, text: str) -> list[str]:
        accent = self._voice.config.espeak_voice
        text = language_for(self._language).as_spoken(readable(text, self._language)[0])
        if accent.startswith("en"):
            text = pronounce(text, month_first=not accent.startswith("en-gb"))
        sentences = self._voice.phonemize(text.replace("[", "("))  # double brackets would mean raw phonemes
        return [phoneme for sentence in sentences for phoneme in (*sentence, " ")]

    def _time_words(self, text: str, phonemes: list[str], id_ends: Any) -> tuple[Word, ...]:
        """eSpeak joins some words and expands others, so each is sounded alone and matched to the whole."""
        found = words(text)
        alone = [self._phonemes(word[0]) for word in found]
        matcher = difflib.SequenceMatcher(None, [*itertools.chain(*alone)], phonemes, autojunk=False)
        anchors = [(0, 0), *((end, other_end) for _, _, end, _, other_end in matcher.get_opcodes())]
        edges = np.interp(np.cumsum([0, *map(len, alone)]), *np.transpose(anchors))
        ids = np.interp(edges, [0, len(phonemes)], [1, len(id_ends) - 2])  # past the start and end markers
        seconds = [round(float(id_ends[round(index)]), 3) for index in ids]
        return tuple(Word(w.end(), *span) for w, span in zip(found, itertools.pairwise(seconds), strict=True))

    def _encode(self, phonemes: list[str], speed: float) -> Any:
        config = self._voice.config
        ids = self._voice.phonemes_to_ids(phonemes)
        scales = [config.noise_scale, config.length_scale / speed, config.noise_w_scale]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.zeros(1, np.int64)
        return self._encoder.run(None, inputs)

    def _vocode(self, latent: Any, speaker: list[Any]) -> Iterator[Any]:
        names = [value.name for value in self._vocoder.get_inputs()]
        start, size = 0, _FIRST_WINDOW if self._settings.stream else latent.shape[2]
        while start < latent.shape[2]:
            left = min(start, _CONTEXT)
            window = latent[:, :, start - left : start + size + _CONTEXT]
            audio = self._vocoder.run(None, dict(zip(names, [window, *speaker], strict=True)))[0].ravel()
            yield audio[left * _HOP : (left + size) * _HOP]
            start, size = start + size, min(2 * size, _LONGEST_WINDOW)


def _silent_samples(audio: Samples) -> int:
    """At its start, bar a moment for a soft consonant."""
    return max(0, (first_above(audio, AUDIBLE / 4) or 0) - _HOP // 4)

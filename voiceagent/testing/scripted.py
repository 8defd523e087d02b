"""Providers that follow a script and take a set time. For tests and labelled benchmarks."""

import re
import zlib
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence

import anyio
import numpy as np

from voiceagent.audio.frames import RATE, Samples, from_float
from voiceagent.events import Message, Tool, ToolCall, Word
from voiceagent.providers.protocols import Hypothesis, Speech, Utterance
from voiceagent.text.speakable import words

WORD_S = 0.3

Script = str | ToolCall | Sequence[str | ToolCall]


def babble(seconds: float, pitch: float, seed: str, rate: int = RATE) -> Samples:
    """A wavering vowel with a syllable's rhythm, which falls at its end as a statement does.

    That is enough like a voice for the real VAD, echo canceller and endpointer.
    """
    random = np.random.default_rng(zlib.crc32(seed.encode(errors="replace")))
    time = np.arange(round(seconds * rate)) / rate
    knots = np.arange(0, seconds + 0.1, 0.1)
    tune = np.where(knots < seconds - 0.15, random.uniform(0.85, 1.25, len(knots)), 0.7)
    phase = 2 * np.pi * np.cumsum(pitch * np.interp(time, knots, tune)) / rate
    voice = sum(np.sin(n * phase) / n for n in range(1, 16)) + random.normal(0, 0.1, len(time))
    rhythm = 0.55 - 0.45 * np.cos(2 * np.pi * time / WORD_S)
    return from_float(0.12 * voice * np.maximum(rhythm, 0.15))


class ScriptedASR:
    """Hears the words that `said` places, by the time of their middles, inside the utterance."""

    def __init__(self, said: Callable[[], Iterable[tuple[float, str]]], final_ms: float) -> None:
        self._said = said
        self._delay_s = final_ms / 1000

    async def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        covered = 0
        while True:
            if (utterance.pause or 0) > covered or (utterance.pause is None and utterance.length >= covered + RATE):
                covered, final = utterance.pause or utterance.length, utterance.pause is not None
                await anyio.sleep(self._delay_s if final else 0)
                end = utterance.start + covered / RATE
                yield Hypothesis(" ".join(w for at, w in self._said() if utterance.start <= at < end), covered, final)
            else:
                await utterance.changed()


class ScriptedLLM:
    """Gives `replies` in order, one to each user turn or set of tool results, and the last one from then on.

    `requests` keeps the messages of each request.

    Args:
        *replies: Each is text, an `events.ToolCall`, or a list of both.
        first_token_ms: The wait for a reply's first token.
        token_ms: The wait for each further one.
    """

    def __init__(self, *replies: Script, first_token_ms: float = 100, token_ms: float = 20) -> None:
        self.replies = replies or ("All right.",)
        self.requests: list[tuple[Message, ...]] = []
        self._first_token_s, self._token_s = first_token_ms / 1000, token_ms / 1000
        self._turn = -1

    async def generate(self, messages: Sequence[Message], tools: Sequence[Tool]) -> AsyncGenerator[str | ToolCall]:
        # A draft that was dropped is asked again after the same history, and gets the same reply.
        if not self.requests or _history_in(self.requests[-1]) != _history_in(messages):
            self._turn += 1
        self.requests.append(tuple(messages))
        reply = self.replies[min(self._turn, len(self.replies) - 1)]
        wait = self._first_token_s
        for part in [reply] if isinstance(reply, str | ToolCall) else reply:
            for item in re.findall(r"\s*\w+|\s*\S", part) if isinstance(part, str) else [part]:
                await anyio.sleep(wait)
                yield item
                wait = self._token_s


def _history_in(prompt: Sequence[Message]) -> list[Message]:
    """Whatever the instructions are."""
    return [Message("system", "") if message.role == "system" else message for message in prompt[:-1]]


class ScriptedTTS:
    """Babbles for 300 ms a word, with word timings. `requests` keeps each text that it was given.

    Args:
        first_audio_ms: The wait for each text's audio.
    """

    def __init__(self, first_audio_ms: float = 50) -> None:
        self.requests: list[str] = []
        self._first_audio_s = first_audio_ms / 1000

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        self.requests.append(text)
        timed = tuple(Word(word.end(), n * WORD_S, (n + 1) * WORD_S) for n, word in enumerate(words(text)))
        await anyio.sleep(self._first_audio_s)
        yield Speech(babble(len(timed) * WORD_S, 210, text), RATE, timed)

"""What the conversation needs from a recogniser, a language model and a synthesiser.

Each is a request and a stream of answers. Closing the stream cancels the request.
"""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, runtime_checkable

import anyio
import numpy as np

from voiceagent.audio.frames import Samples, silence
from voiceagent.clock import Signal
from voiceagent.events import Message, Tool, ToolCall, Word


class Utterance:
    """The audio of one user turn at 16 kHz, which grows while it is being recognised.

    Attributes:
        start: When its first sample was captured.
        length: Its samples so far.
        pause: While the user is silent, how many samples a final must cover. `None` again if they go on.
    """

    def __init__(self, start: float) -> None:
        self.start = start  # when its first sample was captured
        self.length = 0
        self.pause: int | None = None  # while the user is silent: how much audio a final must cover
        self.paused_at = start
        self._buffer = silence(0)
        self._changed = Signal()

    @property
    def audio(self) -> Samples:
        """All of it so far, which is `length` samples of mono int16. A final must cover the first `pause` of them."""
        return self._buffer[: self.length]

    async def changed(self) -> None:
        """Wait for more audio, or for a pause."""
        await self._changed.wait()

    def append(self, samples: Samples) -> None:
        """Internal."""
        end = self.length + len(samples)
        if end > len(self._buffer):
            self._buffer = np.concatenate([self.audio, silence(end)])
        self._buffer[self.length : end] = samples
        self.length = end
        self._changed.wake()

    def erase_last(self, count: int) -> None:
        """Internal."""
        self._buffer[max(0, self.length - count) : self.length] = 0

    def mark_pause(self) -> None:
        """Internal."""
        self.pause, self.paused_at = self.length, anyio.current_time()
        self._changed.wake()


@dataclass(frozen=True)
class Hypothesis:
    """All the words in the utterance's first `covers` samples. A final answers a pause, and a later one corrects it."""

    text: str
    covers: int
    final: bool
    confidence: float | None = None
    turn_over: bool | None = None  # from a recogniser that judges the ends of turns
    unfinished: float | None = None  # from one that hears how speech ends: the log-odds that more is coming


@dataclass(frozen=True)
class Usage:
    """What an LLM may tell of a request: its prompt's tokens, and how many of those were cached."""

    prompt_tokens: int | None
    cached_tokens: int | None
    cacheable: bool = True  # False if the prompt is known to be too short for the cache
    cut_short: bool = False  # the reply was stopped, so its unfinished sentence is not to be spoken


class Working(Usage):
    """A local LLM has no token yet, but is getting on with it, so its deadline starts again."""


@dataclass(frozen=True)
class Speech:
    """The next piece of a chunk's audio, and any word timings that have become known."""

    samples: Samples
    rate: int
    words: tuple[Word, ...] = ()
    unspoken: str = ""  # what the voice has left out of the chunk, since it cannot read that script


class ASR(Protocol):
    """A recogniser, which turns speech into text."""

    def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        """Yield partials at will, and a final for each pause, until closed."""


class LLM(Protocol):
    """A language model, which writes the replies."""

    def generate(self, messages: Sequence[Message], tools: Sequence[Tool]) -> AsyncGenerator[str | ToolCall | Usage]:
        """Yield the reply's text as it is written, and each tool call once it is whole."""


@runtime_checkable
class Warms(Protocol):
    """An LLM whose prompt cache expires."""

    async def warm(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Usage:
        """Make the cheapest request that caches these messages, or keeps them cached."""


@runtime_checkable
class Prefills(Protocol):
    """An LLM that can read ahead at no cost."""

    async def prefill(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        """The next request will start with these messages."""


@runtime_checkable
class Loads(Protocol):
    """An LLM that is still loading when it has been made."""

    async def ready(self) -> None:
        """Raises if it cannot be loaded."""

    async def start(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        """Once it is ready, read what every request will start with."""


class Health(IntEnum):
    """Whether a provider can answer requests. A lower value is better."""

    READY = 0
    STARTING = 1  # requests wait
    FAILED = 2  # permanently


@runtime_checkable
class Supervised(Protocol):
    """A provider with a child process, which it restarts."""

    async def supervise(self) -> None:
        """Restart the process whenever it dies, until cancelled or `FAILED`."""

    def get_health(self) -> Health:
        """Return the current state, without waiting."""


def get_provider_health(provider: object) -> Health:
    """Return `READY` for a provider with no process of its own, whose state only a request can show."""
    return provider.get_health() if isinstance(provider, Supervised) else Health.READY


@runtime_checkable
class Extracts(Protocol):
    """An LLM that can be held to a JSON schema."""

    async def extract(self, prompt: str, schema: dict[str, Any]) -> str:
        """The answer, as JSON."""


@runtime_checkable
class Checks(Protocol):
    """A remote provider that connects even if its model or voice is gone."""

    async def check_names(self) -> None:
        """Raises `Gone` if the server says that one is."""


class TTS(Protocol):
    """A synthesiser, which turns text into speech."""

    def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        """Yield the audio for one chunk of plain text."""


@dataclass(frozen=True)
class Providers:
    """All of an agent's providers, in place of those of its profile."""

    asr: ASR
    llm: LLM
    tts: TTS
    asr_fallback: ASR | None = None
    llm_fallback: LLM | None = None
    tts_fallback: TTS | None = None
    llm_careful: LLM | None = None


def every_llm(providers: Providers) -> list[LLM]:
    """The usual one first."""
    return [llm for llm in (providers.llm, providers.llm_fallback, providers.llm_careful) if llm is not None]

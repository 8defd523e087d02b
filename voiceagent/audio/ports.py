"""What the conversation needs from a transport: a microphone, and a speaker that tells how far it has played."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from voiceagent.audio.frames import Samples
from voiceagent.events import Event, Notice, Request


@dataclass(frozen=True)
class Captured:
    """Microphone audio at 16 kHz from time `start`, and what the speaker played over the same span."""

    start: float
    mic: Samples
    speaker: Samples


@dataclass(frozen=True)
class Played:
    """The first `position` samples of a reply have left the speaker at time `at`, which may be just ahead."""

    reply: int
    position: int
    at: float


@dataclass(frozen=True)
class Pulled:
    """At `at` the speaker took `count` samples, silence included, to play from `start`. Replay repeats this."""

    at: float
    start: float
    count: int


Report = Captured | Played | Pulled | Notice | Request  # a request is the caller's: a key, or a typed turn


class Speaker(Protocol):
    rate: int  # of the audio given to `play`

    def play(self, reply: int, position: int, samples: Samples) -> None:
        """Queue audio that starts `position` samples into a reply. Must not block."""

    def clear(self) -> None:
        """Fall silent now, and forget what is queued."""


class Transport(Speaker, Protocol):
    """A microphone and a speaker. It also has `rate`, `play(reply, position, samples)` and `clear()`."""

    def open(self) -> AbstractAsyncContextManager[AsyncIterator[Report]]:
        """Start. The conversation ends when the reports do."""

    def notify(self, event: Event) -> None:
        """Every event of the conversation, for a transport that has a use for them."""


@runtime_checkable
class Transfers(Protocol):
    """A transport whose caller can be put through to another number."""

    async def transfer(self, number: str) -> None:
        """Raise to fail: the conversation then goes on."""

"""Deadlines for a provider's stream of answers."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import anyio

from voiceagent.errors import Refused, VoiceAgentError
from voiceagent.providers.protocols import Speech, Usage, Working

now = anyio.current_time


def earned_by_audio(speech: Speech) -> float:
    """Audio may come at half the speed at which it plays."""
    return 2 * len(speech.samples) / speech.rate


async def paced[T](
    stream: AsyncGenerator[T], timeout_s: float, earned: Callable[[T], float], failure: type[VoiceAgentError] = Refused
) -> AsyncGenerator[T]:
    """Allows `timeout_s` for each item. After the first, items must also earn their time, so a trickle ends too."""
    deadline, first = now() + timeout_s, True
    async with aclosing(stream):
        while True:
            with anyio.CancelScope(deadline=deadline) as late:
                item = await anext(stream, None)
            if late.cancelled_caught:
                raise failure(f"nothing came for {timeout_s:g} s" if first else "it stalled, or slowed to a trickle")
            if item is None:
                return
            yield item
            if isinstance(item, Working):
                deadline = now() + timeout_s
            elif not isinstance(item, Usage):  # which may come before any token
                allowed = math.inf if first else deadline + earned(item)
                deadline, first = min(now() + timeout_s, allowed), False

"""Retries and fallbacks for one stage. Every failure is a `Notice`.

A provider is tried again, with growing waits, for as long as its stage's `timeout_s` allows. Then the fallback is
tried in the same way. It is preferred for a while, in all of the agent's calls, so that not every request pays for
finding out.
"""

import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal

import anyio

from voiceagent.errors import Busy, Refused, RequestFailed, VoiceAgentError, WrongKey, first_leaf, log_mistake
from voiceagent.events import Event, Notice, RequestTimed
from voiceagent.net.trace import stamped
from voiceagent.profile import Profile
from voiceagent.providers.protocols import get_provider_health
from voiceagent.secret_masking import find_exception_secrets

now = anyio.current_time

Stage = Literal["asr", "llm", "tts"]

_WAITS_S = (0.0, 0.2, 0.4, 0.8, 1.6)  # none at first: most often a kept connection had just been closed
_PREFER_FALLBACK_S = 30
_SETTLED_S = 1


@dataclass(eq=False)
class Link[P]:
    """A provider and its health, which belong to the agent."""

    provider: P
    profile: Profile  # that names it
    resting_until: float = -math.inf


def retry_wait(error: BaseException, tries: int) -> float | None:
    """Seconds until the next try, or None to give up."""
    if isinstance(error, Refused) or tries >= len(_WAITS_S):
        return None
    if isinstance(error, Busy):
        return max(_WAITS_S[tries], _WAITS_S[1], error.retry_after_s)
    return _WAITS_S[tries]


def describe_provider_error(error: BaseException) -> str:
    """Return the text of `error`, with secrets masked. A `VoiceAgentError` was written for the user, and holds none."""
    text = str(error)
    return text if isinstance(error, VoiceAgentError) else find_exception_secrets(error).mask_error_text(text)


class Chain[P]:
    """For one conversation."""

    def __init__(self, stage: Stage, links: Sequence[Link[P]], emit: Callable[[Event], None]) -> None:
        self._stage = stage
        self._links = list(links)  # less those whose key was refused: each call says so once
        self._timeout_s: float = getattr(links[0].profile, stage).timeout_s
        self._emit = emit

    async def stream[T](
        self,
        ask: Callable[[P], AsyncGenerator[T]],
        length: Callable[[], int],
        may_retry: Callable[[], bool] = lambda: True,
    ) -> AsyncGenerator[T]:
        def report(request: RequestTimed) -> None:
            self._emit(replace(request, length=length()))

        links = sorted(self._links, key=lambda link: (get_provider_health(link.provider), link.resting_until > now()))
        for link in links:
            request = RequestTimed(0, self._stage, getattr(link.profile, self._stage).model, link.profile.language, 0)
            deadline, tries = now() + self._timeout_s, 0
            while True:
                began = now()
                try:
                    async with aclosing(stamped(ask(link.provider), request, report)) as items:
                        async for item in items:
                            yield item
                            deadline = now() + self._timeout_s
                    return
                except Exception as raised:
                    error = first_leaf(raised)
                if self._stage == "asr" and now() - began > _SETTLED_S:  # it was listening, not keeping anyone waiting
                    deadline, tries = now() + self._timeout_s, 0
                if not tries:
                    log_mistake(f"The {self._stage.upper()}", error)
                wait = retry_wait(error, tries) if may_retry() else None
                if wait is None or now() + wait >= deadline - 1e-6:
                    break
                self._tell("warning", error, " Trying again.")
                await anyio.sleep(wait)
                tries += 1
            self._give_up(link, error, is_last=link is links[-1] or not may_retry())
        raise RequestFailed("the key was refused earlier")

    def _give_up(self, link: Link[P], error: BaseException, is_last: bool) -> None:
        link.resting_until = now() + _PREFER_FALLBACK_S
        if isinstance(error, WrongKey) and link in self._links:
            self._links.remove(link)
        if is_last:
            self._tell("error", error, "")
            raise RequestFailed(describe_provider_error(error))
        self._tell("error" if isinstance(error, WrongKey) else "warning", error, " Using the other provider.")

    def _tell(self, level: Literal["warning", "error"], error: BaseException, then: str) -> None:
        cause = describe_provider_error(error).rstrip(".") or type(error).__name__
        self._emit(Notice(now(), level, self._stage, f"The {self._stage.upper()} failed: {cause}.{then}"))

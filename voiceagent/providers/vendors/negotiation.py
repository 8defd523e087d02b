"""Finds out which way of writing a request an LLM's server takes. No list of models would stay true for long."""

import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from voiceagent.errors import Invalid
from voiceagent.profile import Llm

log = logging.getLogger(__name__)

type Body = dict[str, Any]

_UNKNOWN_FIELD = re.compile(
    "unrecognized request arg|unknown (name|field|parameter)|unsupported parameter|extra.(inputs|forbidden)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Option:
    sign: str  # a pattern for a refusal that is about it
    ways: Sequence[Any]  # the best first
    setting: str = ""  # to be named if the last way is refused too
    warning: str = ""  # for when the first way is given up
    suspect: bool = False  # until a request has worked, it is given up at a refusal that names nothing


def temperature_option(settings: Llm) -> Option:
    if settings.temperature is None:
        return Option("temperature", [{}])
    warning = f"llm.temperature: {settings.model} does not take it, so it is left out."
    return Option("temperature", [{"temperature": settings.temperature}, {}], warning=warning)


class Negotiation:
    """For one provider. A way is kept only once it has worked, so a misread refusal does no lasting harm."""

    def __init__(self, **options: Option) -> None:
        self._options = options
        self._agreed = dict.fromkeys(options, 0)
        self._has_worked = False

    async def request[T](self, write: Callable[[dict[str, Any]], Body], send: Callable[[Body], Awaitable[T]]) -> T:
        """`write` is given a way for each option, by its name."""
        trying = dict(self._agreed)
        body = write(self._ways(trying))
        while True:
            try:
                answer = await send(body)
            except Invalid as refusal:
                body = self._rewritten(body, refusal, trying, write)
            else:
                self._agree(trying)
                return answer

    def _rewritten(
        self, refused: Body, refusal: Invalid, trying: dict[str, int], write: Callable[[dict[str, Any]], Body]
    ) -> Body:
        named = self._named_in(refusal.detail)
        suspects = [name for name, option in self._options.items() if option.suspect and not self._has_worked]
        for name in named or suspects:
            last = len(self._options[name].ways) - 1
            is_hopeless = not named or _UNKNOWN_FIELD.search(refusal.detail)
            step = last if is_hopeless else min(trying[name] + 1, last)
            # It is the same again where `llm.extra` sets the field.
            if (body := write(self._ways(trying | {name: step}))) != refused:
                trying[name] = step
                return body
        if named and (setting := self._options[named[0]].setting):
            raise Invalid(f"{setting}: {refusal}", refusal.detail) from None
        raise refusal

    def _named_in(self, detail: str) -> list[str]:
        """In the order of the text, since some servers repeat the whole request after the cause."""
        found = {name: re.search(option.sign, detail, re.IGNORECASE) for name, option in self._options.items()}
        return [name for _, name in sorted((match.start(), name) for name, match in found.items() if match)]

    def _ways(self, steps: dict[str, int]) -> dict[str, Any]:
        return {name: option.ways[steps[name]] for name, option in self._options.items()}

    def _agree(self, steps: dict[str, int]) -> None:
        self._has_worked = True
        for name, option in self._options.items():
            if option.warning and steps[name] and not self._agreed[name]:
                log.warning(option.warning)
            self._agreed[name] = max(self._agreed[name], steps[name])

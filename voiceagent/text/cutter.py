"""Turns one reply's tokens into the chunks that are synthesised."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Protocol

from voiceagent.languages import REDACTED_LANGUAGE
from voiceagent.profile import Profile
from voiceagent.text.pace import Pace, chunker_for, finished_part, whole_chunks
from voiceagent.text.speakable import joined, speakable

# In a redacted recording each chunk ends in one of these, which says when it was cut.
AT_ONCE, AT_A_STALL, AT_THE_END = _MARKS = "|", "~", "^"
_MARKED_CHUNK = re.compile(r"([^|~^]+)([|~^])")


class Cutter(Protocol):
    def feed(self, text: str, at: float) -> list[str]: ...

    def stall(self) -> list[str]:
        """The LLM has gone quiet."""

    def break_off(self) -> list[str]:
        """Its answer has failed."""

    def end_round(self, rest: str, cut_short: bool, has_spoken: bool) -> list[str]:
        """Its answer is over."""

    def whole(self, text: str) -> list[str]:
        """Of text that is all there at once."""


def cutter_for(profile: Profile) -> Cutter:
    return _ByMarks() if profile.language == REDACTED_LANGUAGE else _ByWords(profile)


class _ByWords:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._chunker = chunker_for(profile)
        self._pace = Pace(self._chunker, profile)
        self._unchunked = ""

    def feed(self, text: str, at: float) -> list[str]:
        if self._profile.chunking.enabled:
            return _spoken(self._pace.feed(text, at))
        self._unchunked += text
        return []

    def stall(self) -> list[str]:
        return _spoken(self._chunker.stall())

    def break_off(self) -> list[str]:
        return self.stall()  # whole sentences only

    def end_round(self, rest: str, cut_short: bool, has_spoken: bool) -> list[str]:
        chunks = [self._unchunked, *self._chunker.feed(rest), *self._chunker.flush()]
        if cut_short:
            finished = finished_part(reduce(joined, chunks), self._profile)
            if finished or has_spoken:  # half a sentence beats none
                chunks = [finished]
        self._unchunked, self._pace = "", Pace(self._chunker, self._profile)
        return _spoken(chunks)

    def whole(self, text: str) -> list[str]:
        return whole_chunks(text, self._profile)


class _ByMarks:
    def __init__(self) -> None:
        self._waiting: dict[str, list[str]] = {}

    def feed(self, text: str, at: float) -> list[str]:
        for chunk, mark in _MARKED_CHUNK.findall(text):
            self._waiting.setdefault(mark, []).append(chunk)
        return self._waiting.pop(AT_ONCE, [])

    def stall(self) -> list[str]:
        return self._waiting.pop(AT_A_STALL, [])

    def break_off(self) -> list[str]:
        return [chunk for mark in _MARKS for chunk in self._waiting.pop(mark, [])]

    def end_round(self, rest: str, cut_short: bool, has_spoken: bool) -> list[str]:
        return self.break_off()

    def whole(self, text: str) -> list[str]:
        return self.feed(text, 0)


def _spoken(chunks: Iterable[str]) -> list[str]:
    return list(filter(None, map(speakable, chunks)))

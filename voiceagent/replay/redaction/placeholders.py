"""Text that stands in for words. Its letters are drawn by dice that never see them."""

import bisect
import random
from collections.abc import Collection
from dataclasses import dataclass, field

from voiceagent.text.speakable import is_unspaced, joined, words

_LETTERS = "jqxz"  # they spell nothing
_IDEOGRAPHS = "㐃㐄㐅㐆"  # nor do these
_STOPS = {".": ".", "!": ".", "?": "?", "。": "。", "！": "。", "？": "？"}
_NAME_LETTERS = 12
_TRIES = 20


@dataclass
class Disguised:
    """A text, its placeholder, and which places in the two are the same."""

    original: str = ""
    placeholder: str = ""
    ends: list[tuple[int, int]] = field(default_factory=list)

    def place(self, offset: int) -> int:
        index = bisect.bisect_left(self.ends, (offset, 0))
        if index == len(self.ends):
            return len(self.placeholder)
        old, new = self.ends[index]
        return max(0, new - (old - offset))

    def join(self, more: Disguised) -> None:
        self.original = joined(self.original, more.original)
        self.placeholder = joined(self.placeholder, more.placeholder)
        old_start, new_start = len(self.original) - len(more.original), len(self.placeholder) - len(more.placeholder)
        self.ends += [(old_start + old, new_start + new) for old, new in more.ends]


class Placeholders:
    def __init__(self) -> None:
        self._dice = random.Random(0)
        self._given: set[str] = set()

    def letters(self, count: int) -> str:
        return "".join(self._dice.choices(_LETTERS, k=count))

    def name(self) -> str:
        """It is like no other, and tells nothing."""
        while (name := self.letters(_NAME_LETTERS)) in self._given:
            pass
        self._given.add(name)
        return name

    def like(self, text: str, fixed: Collection[int]) -> Disguised:
        """As many characters, words and sentences. Between `fixed` offsets, the words are made equally long."""
        for _ in range(_TRIES):  # a very short one may have to be like another
            disguised = self._like(text, fixed)
            if disguised.placeholder not in self._given:
                break
        self._given.add(disguised.placeholder)
        return disguised

    def _like(self, text: str, fixed: Collection[int]) -> Disguised:
        disguised, end = Disguised(text), 0
        for run in _runs(text, fixed):
            spaced = [word for _, word in run if not is_unspaced(word[0])]
            lengths = iter(_evenly(sum(len(word) - len(_ending(word)) for word in spaced), len(spaced)))
            for start, word in run:
                disguised.placeholder += " " * (start - end)
                if is_unspaced(word[0]):
                    disguised.placeholder += self._dice.choice(_IDEOGRAPHS) + "".join(map(_mark, word[1:]))
                else:
                    disguised.placeholder += self.letters(next(lengths)) + _ending(word)
                end = start + len(word)
                disguised.ends.append((end, len(disguised.placeholder)))
        return disguised


def _runs(text: str, fixed: Collection[int]) -> list[list[tuple[int, str]]]:
    runs: list[list[tuple[int, str]]] = [[]]
    for word in words(text):
        runs[-1].append((word.start(), word[0]))
        if any(word.start() < offset <= word.end() for offset in fixed):
            runs.append([])
    return runs


def _evenly(total: int, count: int) -> list[int]:
    return [(total + number) // count for number in range(count)]


def _ending(word: str) -> str:
    """The player goes by where sentences end, and by whether a space is due after a chunk."""
    return _mark(word[-1]) if word[1:] and (word[-1] in _STOPS or _is_wide(word[-1])) else ""


def _mark(character: str) -> str:
    return _STOPS.get(character, "、" if _is_wide(character) else ",")


def _is_wide(character: str) -> bool:
    return joined(character, "") == character

"""Between text and Whisper's tokens, from its list of them alone: a CTranslate2 model comes with nothing more."""

import itertools
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

# Byte-level tokens spell each unprintable byte as a character from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + n): byte for n, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)}
_SPELLINGS = {byte: character for character, byte in _BYTES.items()}


class Tokens:
    def __init__(self, folder: Path) -> None:
        listed = folder / "vocabulary.json"
        text = (listed if listed.exists() else folder / "vocabulary.txt").read_text("utf-8")
        self._spellings: list[str] = json.loads(text) if listed.exists() else text.split("\n")
        self.ids = {spelling: id for id, spelling in enumerate(self._spellings)}
        self.end, self.start = self.ids["<|endoftext|>"], self.ids["<|startoftranscript|>"]
        self.multilingual = self.end > 50_256  # the English models have one text token fewer
        self.no_speech = self.ids["<|notimestamps|>"] - 1  # it has had two names

    def text(self, ids: Iterable[int]) -> str:
        spelled = "".join(self._spellings[id] for id in ids if id < self.end)
        return bytes(_BYTES[character] for character in spelled).decode(errors="ignore")

    def encode(self, text: str) -> list[int]:
        return [self.ids[part] for word in re.findall(r" ?\w+| ?[^\w\s]+", text) for part in self._merged(word)]

    def _merged(self, word: str) -> list[str]:
        """Tokens are numbered in the order in which their halves are merged."""
        parts = [_SPELLINGS[byte] for byte in word.encode(errors="ignore")]
        while pairs := [self.ids.get(first + second, math.inf) for first, second in itertools.pairwise(parts)]:
            if min(pairs) == math.inf:
                break
            at = pairs.index(min(pairs))
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return parts

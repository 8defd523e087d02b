"""Respells listed words for any synthesiser. Word timings still point into the text as it was written."""

import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from voiceagent.providers.protocols import TTS, Speech
from voiceagent.text.speakable import words

_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff]"  # of a script with spaces


class Respelled:
    def __init__(self, tts: TTS, spellings: Mapping[str, str]) -> None:
        self._tts = tts
        self._spellings = [*sorted(spellings.items(), key=lambda entry: -len(entry[0]))]
        # An entry with a capital must match exactly, so that "US" leaves "us" alone.
        choices = (f"((?{'i' * word.islower()}:{re.escape(word)}))" for word, _ in self._spellings)
        self._listed = re.compile(f"(?<!{_LETTER})(?:{'|'.join(choices)})(?!{_LETTER})")

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        spoken, done, anchors = "", 0, [(0, 0)]
        for found in self._listed.finditer(text):
            spoken += text[done : found.start()]
            anchors.append((len(spoken), found.start()))
            spoken, done = spoken + self._spellings[(found.lastindex or 1) - 1][1], found.end()
            anchors.append((len(spoken), done))
        spoken += text[done:]
        places, written = zip(*anchors, (len(spoken), len(text)), strict=True)
        ends = {word.end() for word in words(text)}
        async with aclosing(self._tts.synthesize(spoken)) as pieces:
            async for piece in pieces:
                moved = (replace(word, end=int(np.interp(word.end, places, written))) for word in piece.words)
                yield replace(piece, words=tuple(word for word in moved if word.end in ends))

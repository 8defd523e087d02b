"""Ends a chunk early when waiting for a better place would leave the speaker silent.

It goes by the tokens' stamps and the text alone, never by the player, so that a replay cuts in the same places.
"""

import math
import re

from voiceagent.languages import language_for
from voiceagent.profile import Profile
from voiceagent.text.boundaries import whole_sentences
from voiceagent.text.chunker import SentenceChunker
from voiceagent.text.speakable import speakable

_SECONDS_A_CHARACTER = 0.05  # of speech, at the least
_MARGIN_S = 0.15  # a longer chunk takes longer to begin
_MOST_WORD_BREAKS = 3  # an LLM that needs more is slower than speech, and is better heard in whole clauses
_SENTENCE_TOKENS = 40  # at the most, as a rule
_CHARS_A_TOKEN = 4


def chunker_for(profile: Profile) -> SentenceChunker:
    settings = profile.chunking
    return SentenceChunker(
        settings.min_chars,
        settings.first_min_chars,
        profile.language,
        max_chars=settings.max_chars,
        first_clause_chars=settings.first_clause_chars,
    )


def whole_chunks(text: str, profile: Profile) -> list[str]:
    """What the synthesiser is asked for, when the text is all there at once."""
    chunker = chunker_for(profile)
    return list(filter(None, map(speakable, chunker.feed(text) + chunker.flush())))


def finished_part(text: str, profile: Profile) -> str:
    """Of a reply that was cut short. A price at its very end may have lost its cents."""
    text = re.sub(r"[$€£₹][\d,]+\.\Z", "", text)
    return "".join(whole_sentences(text, language_for(profile.language)))


class Pace:
    def __init__(self, chunker: SentenceChunker, profile: Profile) -> None:
        self._chunker = chunker
        self._tears = profile.chunking.breaks == "words"
        self._first_s = profile.chunking.first_ms / 1000 or math.inf
        self._speed = profile.tts.speed
        self._due: float | None = None
        self._count = 0
        self._max_tokens = profile.llm.max_tokens
        self._tokens = self._chars = 0

    def feed(self, text: str, at: float) -> list[str]:
        chunks = self._chunker.feed(text)
        self._tokens, self._chars = self._tokens + 1, self._chars + len(text)
        if self._due is None and text.strip():
            self._due = at + self._first_s
        if self._due is None:
            return chunks
        if not chunks and at > self._due + 1e-6:
            chunks = self._end_early(text, at - self._due)
        for chunk in chunks:
            start = max(self._due, at - _MARGIN_S) if self._count else at - _MARGIN_S
            self._due, self._count = start + len(chunk) * _SECONDS_A_CHARACTER / self._speed, self._count + 1
        return chunks

    def _end_early(self, newest: str, late_s: float) -> list[str]:
        unmarked = self._first_s < math.inf
        if self._tears:
            return self._chunker.hurry(between_words=unmarked and self._count < _MOST_WORD_BREAKS)
        if self._may_be_cut_short():  # so no sentence is begun aloud before it is whole
            return self._chunker.stall() if newest[-1:].isalnum() else []
        return self._chunker.breathe(late_s if unmarked else 0)

    def _may_be_cut_short(self) -> bool:
        written = max(self._tokens, self._chars / _CHARS_A_TOKEN)  # some servers send several tokens at once
        return written > self._max_tokens - _SENTENCE_TOKENS

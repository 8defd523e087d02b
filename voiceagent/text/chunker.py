"""Cuts a stream of tokens into pieces that are worth synthesising."""

import re
import unicodedata

from voiceagent.languages import language_for
from voiceagent.text.boundaries import boundaries, last_space, looks_finished, phrase_break, word_break

_LATE_S, _VERY_LATE_S = 0.6, 1.5  # a shorter wait sounds better than a break where there is no mark
_LONGEST_URL = 2000
_LOOKAHEAD = 30  # characters that settle any mark before them


class SentenceChunker:
    """Whole sentences, joined until a chunk has `min_chars`. Joined, the chunks are the input, whitespace aside.

    The first chunk needs only `first_min_chars`, and from `first_clause_chars` (if not 0) it may end at a comma.
    A sentence longer than `max_chars` is cut at a clause or a space.
    """

    def __init__(
        self,
        min_chars: int = 60,
        first_min_chars: int = 12,
        language: str = "en",
        *,
        max_chars: int = 250,
        first_clause_chars: int = 0,
    ) -> None:
        if min(min_chars, first_min_chars, first_clause_chars) < 0 or max_chars < 1:
            raise ValueError("lengths must not be negative, and max_chars must be at least 1")
        self._min_chars = min_chars
        self._first_min_chars = min(first_min_chars, min_chars)
        self._first_clause_chars = first_clause_chars
        self._max_chars = max(max_chars, min_chars)
        self._language = language_for(language)
        self._text = ""
        self._first = True

    def feed(self, text: str) -> list[str]:
        """Take more of the text, and give the chunks that are now complete."""
        self._text = (self._text + text).lstrip()
        return self._drain(ended=False)

    def stall(self) -> list[str]:
        """The model has gone quiet: give up whatever whole sentences there are, however short."""
        if looks_finished(self._text, self._language):
            return self._drain(ended=True) + self._take(len(self._text))
        ends = [found.end for found in boundaries(self._text[: self._max_chars], self._language) if found.sentence]
        return self._take(ends[-1]) if ends else []

    def hurry(self, between_words: bool) -> list[str]:
        """The listener is waiting: give up what there is, to the last sentence or clause, or else to a word."""
        text = self._text[: self._max_chars]
        ends = [found.end for found in boundaries(text, self._language)]
        enough = self._first_min_chars if self._first else self._min_chars
        end = ends[-1] if ends else word_break(text, enough) if between_words else None
        return self._take(end) if end else []

    def breathe(self, late_s: float) -> list[str]:
        """As `hurry`, but it tears no phrase, and trusts a mark after a word without seeing what follows.

        A full stop is not trusted, since "example." may go on with "com".
        """
        text = self._text[: self._max_chars]
        if re.search(r"(?:^|\s)[\w'’-]*[^\W\d][,;!?]$", text):
            return self._take(len(text))
        if chunks := self.hurry(between_words=False):
            return chunks
        if late_s < _LATE_S or not self._language.english_grammar:
            return []
        end = phrase_break(text, at_prepositions=self._first or late_s >= _VERY_LATE_S)
        return self._take(end) if end else []

    def flush(self) -> list[str]:
        """The reply is over: give up the rest, and start afresh."""
        chunks = self._drain(ended=True) + self._take(len(self._text))
        self._first = True
        return chunks

    def _drain(self, ended: bool) -> list[str]:
        chunks = []
        while self._text and (end := self._next_end(ended)):
            chunks += self._take(end)
        return chunks

    def _take(self, end: int) -> list[str]:
        chunk, self._text = self._text[:end].strip(), self._text[end:].lstrip()
        # Markup alone makes no sound, so it does not use up the short first chunk.
        self._first = self._first and not any(character.isalnum() for character in chunk)
        return [chunk] if chunk else []

    def _next_end(self, ended: bool) -> int | None:
        limit = self._max_chars
        text = self._text[: limit + _LOOKAHEAD] + (" \n" if ended else "")
        found = [boundary for boundary in boundaries(text, self._language) if boundary.end <= limit]
        for end, sentence in found:
            length = len(text[:end].rstrip())
            if sentence and length >= (self._first_min_chars if self._first else self._min_chars):
                return end
            if self._first and not sentence and 0 < self._first_clause_chars <= length:
                return end
        if len(self._text.rstrip()) <= limit or (len(self._text) < limit + _LOOKAHEAD and not ended):
            return None
        if usable := [boundary.end for boundary in found if boundary.end >= min(self._min_chars, limit // 2)]:
            return usable[-1]
        return last_space(text, limit) or self._inside_word(limit, ended)

    def _inside_word(self, limit: int, ended: bool) -> int | None:
        if url := re.match(rf"\S{{0,100}}://\S{{0,{_LONGEST_URL}}}", self._text):
            return url.end() if url.end() < len(self._text) or ended else None
        for end in range(limit, limit // 2, -1):
            pair = self._text[end - 1 : end + 1]
            joined = unicodedata.category(pair[1]).startswith("M") or "\u200d" in pair
            if not joined and not re.fullmatch(r"[\d.,]+", pair):
                return end
        return limit

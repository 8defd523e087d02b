"""Finds our words in a synthesiser's timed characters or words."""

from collections import deque
from collections.abc import Iterable

from voiceagent.events import Word
from voiceagent.text.speakable import words


class WordTimer:
    """Goes by counting letters and digits, since vendors add, drop and move spaces and punctuation."""

    def __init__(self, text: str) -> None:
        self._waiting = deque((word.end(), _letters(word[0])) for word in words(text))
        self._timed: list[tuple[float, float]] = []  # of letters that are not yet a whole word
        self._end_s = 0.0

    def feed(self, pieces: Iterable[tuple[str, float, float]]) -> tuple[Word, ...]:
        """Each piece of text has its start and end in seconds. Gives the words that are now complete."""
        for text, start, end in pieces:
            count = _letters(text)
            self._timed += [
                (start + (end - start) * n / count, start + (end - start) * (n + 1) / count) for n in range(count)
            ]
        found = []
        while self._waiting and self._waiting[0][1] <= len(self._timed):
            end, count = self._waiting.popleft()
            spans, self._timed = self._timed[:count] or [(self._end_s, self._end_s)], self._timed[count:]
            self._end_s = spans[-1][1]
            found.append(Word(end, spans[0][0], self._end_s))
        return tuple(found)


def _letters(text: str) -> int:
    return sum(character.isalnum() for character in text)

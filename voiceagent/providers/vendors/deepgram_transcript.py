"""Joins Nova's interim and final results into one transcript, with no word lost or repeated. It has no I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

_MIN_KEPT_CONFIDENCE = 0.8


def is_confident(confidence: float | None) -> bool:
    """Return whether words with this `confidence` outrank a later empty result for the same audio."""
    return confidence is not None and confidence >= _MIN_KEPT_CONFIDENCE


class _TimedWord(NamedTuple):
    text: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class _ResultText:
    """The text of one result. `words` is empty only if `text` is."""

    text: str = ""
    words: tuple[_TimedWord, ...] = ()

    @classmethod
    def from_result(cls, result: dict[str, Any]) -> Self:
        """Clamp word times to the result's own range, so that results that do not overlap never displace words."""
        best, start_s = result["channel"]["alternatives"][0], result["start"]

        def clamp_time(time_s: float) -> float:
            return float(min(max(time_s, start_s), start_s + result["duration"]))

        if not (text := best["transcript"].strip()):
            return cls()
        words = tuple(
            _TimedWord(word.get("punctuated_word") or word["word"], clamp_time(word["start"]), clamp_time(word["end"]))
            for word in best.get("words") or ()
            if "start" in word and "end" in word
        )
        return cls(text, words or (_TimedWord(text, start_s, start_s),))

    def select_words(self, accepts_time: Callable[[float], bool], separator: str) -> _ResultText:
        """Return the words whose midpoints `accepts_time` accepts."""
        words = tuple(word for word in self.words if accepts_time((word.start_s + word.end_s) / 2))
        return self if words == self.words else _ResultText(separator.join(word.text for word in words), words)


class NovaTranscript:
    """The transcript of one turn. Where two results time words in the same audio, the later one holds."""

    def __init__(self, separator: str) -> None:
        self.text = ""
        self.confidence: float | None = None  # of the latest result that had words
        self._separator = separator
        self._finals: list[_ResultText] = []
        self._interim = _ResultText()
        self._interim_is_confident = False

    def add_result(self, result: dict[str, Any]) -> None:
        """Apply one `Results` message."""
        segment, end_s = _ResultText.from_result(result), result["start"] + result["duration"]
        if segment.text:
            self.confidence = result["channel"]["alternatives"][0].get("confidence")
        elif not self._interim_is_confident:
            self._interim = _ResultText()
        if result.get("is_final"):
            # Deepgram sometimes finalises as empty the audio that it has just transcribed with confidence.
            if not segment.text:
                segment = self._interim.select_words(lambda time_s: time_s <= end_s, self._separator)
            self._finals = self._merge_segment(segment)
            self._interim = self._interim.select_words(lambda time_s: time_s > end_s, self._separator)
        elif segment.text:
            self._interim, self._interim_is_confident = segment, is_confident(self.confidence)
        self.text = self._separator.join(part.text for part in self._merge_segment(self._interim))

    def _merge_segment(self, segment: _ResultText) -> list[_ResultText]:
        """Return the finals with `segment` in place of the words in its time range."""
        if not segment.text:
            return self._finals
        start_s, end_s = segment.words[0].start_s, segment.words[-1].end_s
        before = [final.select_words(lambda time_s: time_s <= start_s, self._separator) for final in self._finals]
        after = [final.select_words(lambda time_s: time_s > end_s, self._separator) for final in self._finals]
        return [part for part in (*before, segment, *after) if part.text]

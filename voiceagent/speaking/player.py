"""Plays one reply, and knows from the transport's reports exactly which words have been heard.

A transport only plays and clears. To pause is to clear; to resume is to send again from the played position.
"""

import re
from collections import deque
from collections.abc import Iterator

from voiceagent.audio.frames import AUDIBLE, Resampler, Samples, first_above, silence
from voiceagent.audio.ports import Played, Speaker
from voiceagent.events import Event, Heard, PlaybackFinished, PlaybackGap, PlaybackStarted, Word
from voiceagent.speaking import playback_gaps
from voiceagent.text.speakable import joined, words

_GIST = 2  # words of a question: an "okay" before that is for the sentence before it


class Player:
    """Starts held: nothing sounds before `resume`."""

    def __init__(self, reply: int, transport: Speaker, answer_words: int = 1) -> None:
        self._answer_words = answer_words
        self._reply = reply
        self._transport = transport
        self._held = True
        self._complete = False
        self._text = ""
        self._length = 0
        self._position = 0
        self._unplayed: deque[tuple[int, Samples]] = deque()
        self._unheard: deque[tuple[float, int]] = deque()  # the middle of each word; its end in the text
        self._passed: list[tuple[float, int]] = []
        self._chunk_ends: list[int] = []
        self._chunk_text = ""
        self._last_timed = Word(0, 0, 0)  # of this chunk
        self._resampler: Resampler | None = None
        self._source_rate = 0
        self._tool_positions: set[int] = set()  # where the reply waits for a tool
        self._excused: list[playback_gaps.Interval] = []  # in which a tool ran or a cue sounded
        self._queued_at: float | None = None
        self._first_audible: int | None = None
        self._announced = False
        self._last: Played | None = None

    @property
    def chunks_played(self) -> int:
        return sum(end <= self._position for end in self._chunk_ends)

    @property
    def seconds_left(self) -> float:
        return (self._length - self._position) / self._transport.rate

    def text_until(self, seconds: float) -> str:
        position = seconds * self._transport.rate
        return self._text[: max((end for at, end in (*self._passed, *self._unheard) if at <= position), default=0)]

    def begin_chunk(self, text: str, after_tool: bool = False) -> None:
        self._text = joined(self._text, text)
        self._chunk_text, self._last_timed = text, Word(0, 0, 0)
        if after_tool:
            self._tool_positions.add(self._length)

    def excuse_silence(self, interval: playback_gaps.Interval) -> None:
        """Leave `interval` out of any gap after a tool."""
        self._excused.append(interval)

    def add(self, samples: Samples, rate: int, timed: tuple[Word, ...], now: float) -> None:
        if not self._resampler or rate != self._source_rate:  # a fallback may take over inside a chunk
            self._drain(now)
            self._resampler, self._source_rate = Resampler(rate, self._transport.rate), rate
        self._mark(timed)
        self._append(self._resampler(samples), now)

    def end_chunk(self, now: float, whole: bool) -> None:
        self._drain(now)
        seconds, text, timed = (
            (self._length - self._chunk_start) / self._transport.rate,
            self._chunk_text,
            self._last_timed,
        )
        if whole and (untimed := [word for word in words(text) if word.end() > timed.end]):
            pace = max(0, seconds - timed.end_s) / (len(text) - timed.end)  # spread them evenly
            spans = [[timed.end_s + (edge - timed.end) * pace for edge in word.span()] for word in untimed]
            self._mark(tuple(Word(word.end(), *span) for word, span in zip(untimed, spans, strict=True)))
        # A word timed past the audio's end is the vendor's rounding, unless the audio broke off.
        self._unheard = deque((min(at, self._length), end) for at, end in self._unheard if whole or at <= self._length)
        self._chunk_ends.append(self._length)

    def complete(self, now: float) -> Iterator[Event]:
        """No more audio will come."""
        self._complete = True
        return self._progress(now)

    def pause(self) -> None:
        if not self._held:
            self._transport.clear()
        self._held = True

    def resume(self, now: float) -> None:
        self._held, self._last = False, None
        for start, samples in self._unplayed:
            skip = max(0, self._position - start)
            self._send(start + skip, samples[skip:], now)

    def on_played(self, played: Played, now: float) -> Iterator[Event]:
        rate = self._transport.rate
        if played.reply == playback_gaps.CUE_REPLY_ID:
            self.excuse_silence(playback_gaps.get_played_interval(played, rate))
            return
        if self._last and not self._held:
            yield from self._find_gap(self._last, played, now)
        self._last, self._position = played, max(self._position, played.position)
        while self._unplayed and self._unplayed[0][0] + len(self._unplayed[0][1]) <= self._position:
            self._unplayed.popleft()
        if not self._announced and self._first_audible is not None and self._position > self._first_audible:
            self._announced = True
            started = played.at - played.position / rate
            audible = started + self._first_audible / rate
            yield PlaybackStarted(now, self._reply, self._queued_at or now, started, audible)
        yield from self._progress(now)

    def _find_gap(self, previous: Played, played: Played, now: float) -> Iterator[PlaybackGap]:
        start, end = playback_gaps.get_silence(previous, played, self._transport.rate)
        after_tool = previous.position in self._tool_positions
        seconds = playback_gaps.measure_gap_after_tool((start, end), self._excused) if after_tool else end - start
        if seconds > playback_gaps.MIN_GAP_S:
            yield PlaybackGap(now, self._reply, seconds, after_tool)

    def _progress(self, now: float) -> Iterator[Event]:
        finished = self._complete and self._position >= self._length
        heard = self._heard_end
        while self._unheard and self._unheard[0][0] <= self._position:
            self._passed.append(self._unheard.popleft())
        if self._heard_end > heard:
            yield Heard(now, self._reply, self._text[: self._heard_end], self._question_may_be_answered)
        if finished:
            yield PlaybackFinished(now, self._reply, self._text[: self._heard_end])

    @property
    def _question_may_be_answered(self) -> bool:
        if not (self._complete and self._text.endswith(("?", "？"))):
            return False
        heard_of_it = re.split(r"[.!?](?: |$)|[。！？]", self._text[: self._heard_end])[-1]
        understood = len(words(heard_of_it)) >= _GIST and not re.search(r"[.!] |[。！]", self._text[self._heard_end :])
        return len(self._unheard) <= (self._answer_words if understood else 1)

    @property
    def _heard_end(self) -> int:
        return self._passed[-1][1] if self._passed else 0

    @property
    def _chunk_start(self) -> int:
        return self._chunk_ends[-1] if self._chunk_ends else 0

    def _mark(self, timed: tuple[Word, ...]) -> None:
        offset = len(self._text) - len(self._chunk_text)
        for word in timed:
            middle = self._chunk_start + (word.start_s + word.end_s) / 2 * self._transport.rate
            self._unheard.append((middle, offset + word.end))
            self._last_timed = word

    def _drain(self, now: float) -> None:
        if self._resampler:
            self._append(self._resampler(silence(0), last=True), now)
        self._resampler = None

    def _append(self, samples: Samples, now: float) -> None:
        if not len(samples):
            return
        if self._first_audible is None and (first := first_above(samples, AUDIBLE)) is not None:
            self._first_audible = self._length + first
        self._unplayed.append((self._length, samples))
        if not self._held:
            self._send(self._length, samples, now)
        self._length += len(samples)

    def _send(self, position: int, samples: Samples, now: float) -> None:
        if position == 0:
            self._queued_at = now
        self._transport.play(self._reply, position, samples)

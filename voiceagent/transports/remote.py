"""A microphone and a speaker at the far end of a network.

The far clock is never read. Its audio is laid on our clock as it arrives, and what it has played is stamped with the
place that its microphone has reached. So a latency is the distance between two places in one stream of samples, and
includes the network both ways. A copy of its speaker's queue is kept here, and drained as it reports; or in real
time, if it does not.
"""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple, Protocol

import anyio
import numpy as np

from voiceagent.audio.frames import RATE, Downsampler, Samples, silence, to_float
from voiceagent.audio.playout import FADE_S, Playout
from voiceagent.audio.ports import Captured, Played, Pulled, Report
from voiceagent.errors import BadInput
from voiceagent.events import Event, Notice
from voiceagent.transports.intake import DRIFT, Intake
from voiceagent.turns.activity import Activity

now = anyio.current_time

LONGEST_BACKLOG_S = 60
_TICK_S, _SLOW_TICK_S = 0.02, 0.1
_BLOCK_S = 0.1  # the most that is listened to in one go
LATE_S = 0.25  # then the far end has stopped sending, and silence stands in
_WORTH_TELLING_S = 1  # of lag


class FarEnd(Protocol):
    def send_audio(self, reply: int, position: int, samples: Samples) -> None: ...

    def send_clear(self, count: int) -> None:
        """Later reports of playing must carry this count of clears."""

    def notify(self, event: Event) -> None: ...


class _Progress(NamedTuple):
    clears: int
    samples: int  # played since the last clear
    delay_s: float


class Remote:
    def __init__(self, far_end: FarEnd, rate: int, reports: bool, keep_speaker: bool) -> None:
        self.rate = rate
        self.gather_s = 0.0  # of audio before any is listened to: larger blocks cost less, and are heard later
        self._far_end = far_end
        self._call = Activity()
        self._reports = reports
        self._playout = Playout(rate)
        self.last_played: Played | None = None  # the latest position that the remote speaker has reached
        self._clears = self._sent = self._played = 0  # samples, since the last clear
        self._downsample = Downsampler(rate) if keep_speaker else None
        self._speaker = silence(0)
        self._inbox: deque[Samples | _Progress] = deque()
        self._mic_rate, self._resample = rate, Downsampler(rate)
        self._backlog_s = self._received_s = 0.0
        self._untold: list[Report] = []
        self._woken = anyio.Event()
        self._ended = False
        self._worst_lag_s = 0.0
        self._delay_s = 0.0
        self._start_the_clock()

    def _start_the_clock(self) -> None:
        self._heard_until = self._played_until = self._last_real = self._tick_due = now()
        self._expected_by = now() + LATE_S
        self._intake = Intake(now())

    def notify(self, event: Event) -> None:
        self._call.observe(event)
        self._far_end.notify(event)

    def play(self, reply: int, position: int, samples: Samples) -> None:
        self._keep_up()
        self._playout.play(reply, position, samples)
        self._sent += len(samples)
        self._far_end.send_audio(reply, position, samples)

    def clear(self) -> None:
        self._keep_up()
        self._playout.clear()
        if self._reports:  # the far end will not report our fade
            self._untold += self._pull(round(FADE_S * self.rate), now(), now())
        self._clears, self._sent, self._played = self._clears + 1, 0, 0
        self._far_end.send_clear(self._clears)

    def hear(self, samples: Samples, rate: int) -> None:
        """At any pace."""
        seconds = len(samples) / rate
        if self._backlog_s + seconds > LONGEST_BACKLOG_S:
            raise BadInput(f"the audio is over {LONGEST_BACKLOG_S} s ahead of real time")
        if rate != self._mic_rate:
            self.forget_backlog()
            self._mic_rate, self._resample = rate, Downsampler(rate)
        self._note_arrival(seconds)
        self._backlog_s += seconds
        self._expected_by = now() + LATE_S + min(seconds, 1)
        step = round(_BLOCK_S * rate)
        self._inbox.extend(samples[start : start + step] for start in range(0, len(samples), step))
        if self._backlog_s >= self.gather_s - 1e-6:
            self._woken.set()

    def played(self, clears: int, samples: int, delay_s: float = 0) -> None:
        """By the end of the audio heard so far. They sound `delay_s` later."""
        if self._reports:
            if self._inbox and isinstance(self._inbox[-1], _Progress):
                self._inbox.pop()
            self._inbox.append(_Progress(clears, samples, delay_s))
            if not self._backlog_s:
                self._woken.set()

    def expect_delay(self, seconds: float) -> None:
        """Of a speaker that does not report. It is not changed in the middle of a sound, which would seem a gap."""
        if not self._playout.has_audio:
            self._delay_s = seconds

    @property
    def has_backlog(self) -> bool:
        return self._backlog_s > _BLOCK_S

    def forget_backlog(self) -> None:
        self._inbox.clear()
        self._backlog_s = 0

    def take_lag_s(self) -> float:
        """The longest that live audio has waited to be listened to, since this was last asked."""
        self._allow_for_a_stall()
        worst, self._worst_lag_s = self._worst_lag_s, 0.0
        return worst

    def audio_ms(self, time: float) -> int:
        """A moment as a place in the audio that the far end has sent."""
        return max(0, round(1000 * (self._received_s + min(0, time - self._last_real))))

    def end(self) -> None:
        self._ended = True
        self._woken.set()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[Report]]:
        self._start_the_clock()  # again, since the caller may have waited in line
        async with anyio.create_task_group() as tasks, aclosing(self._run()) as reports:
            tasks.start_soon(self._tick)
            yield reports
            tasks.cancel_scope.cancel()

    async def _tick(self) -> None:
        """Seldom while audio keeps arriving, since that wakes it anyway, and timers are dear."""
        while True:
            starved = now() + _SLOW_TICK_S > self._expected_by
            self._tick_due = now() + (_TICK_S if starved or self.has_backlog else _SLOW_TICK_S)
            await anyio.sleep_until(self._tick_due)
            self._allow_for_a_stall()
            if starved or self.has_backlog or not self.gather_s:
                self._woken.set()

    def _allow_for_a_stall(self) -> None:
        """While we did not run, the far end's audio went unread: silence in its place would cut a sentence."""
        moment = now()
        if (stalled_s := moment - self._tick_due) > 0:
            self._tick_due = moment
            self._worst_lag_s = max(self._worst_lag_s, stalled_s)
            if self._expected_by < moment + LATE_S:
                self._expected_by = min(self._expected_by + stalled_s, moment + LATE_S)

    def _note_arrival(self, seconds: float) -> None:
        was_late = self._intake.is_late
        self._intake.arrived(seconds, now(), self.has_backlog)
        if not self._intake.is_late:
            return
        self._worst_lag_s = max(self._worst_lag_s, self._backlog_s)
        if not was_late and self._backlog_s >= _WORTH_TELLING_S:
            text = f"The caller's audio was {self._backlog_s:.1f} s behind, and is being caught up with."
            self._untold.append(Notice(now(), "warning", "audio", text))

    async def _run(self) -> AsyncGenerator[Report]:
        while not self._ended:
            await self._woken.wait()
            self._woken = anyio.Event()
            for report in self._whatever_is_due():
                yield report

    def _keep_up(self) -> None:
        """With a speaker that does not report."""
        moment = now()
        while not self._reports and (start := self._played_until) < moment:
            self._untold += self._pull(round(_TICK_S * self.rate), start + self._delay_s, start)
            self._played_until += _TICK_S

    def _whatever_is_due(self) -> Iterator[Report]:
        moment = now() + 1e-6
        self._allow_for_a_stall()
        self._keep_up()
        while self._untold:
            yield self._untold.pop(0)
        while self._inbox and self._intake.due <= moment:
            if isinstance(item := self._inbox.popleft(), _Progress):
                yield from self._progress(item)
                continue
            while self._inbox and not isinstance(more := self._inbox[0], _Progress):
                if len(item) + len(more) > _BLOCK_S * self._mic_rate:
                    break
                item = np.concatenate([item, self._inbox.popleft()])
            seconds = len(item) / self._mic_rate
            self._backlog_s, self._received_s = round(self._backlog_s - seconds, 6), self._received_s + seconds
            self._intake.took(seconds, moment, in_a_lull=not self._call.talking, is_last=not self._backlog_s)
            # The stamps creep up on the arrival times, so they follow the network at its quickest.
            self._last_real = min(moment, max(self._heard_until + seconds * (1 + DRIFT), moment - LATE_S))
            yield self._capture(self._resample(to_float(item)), self._last_real)
        while not self._inbox and moment >= max(self._expected_by, self._heard_until + _TICK_S):
            yield self._capture(silence(round(_TICK_S * RATE)), self._heard_until + _TICK_S)

    def _capture(self, mic: Samples, end: float) -> Captured:
        speaker = silence(len(mic))
        speaker[: len(self._speaker)], self._speaker = self._speaker[: len(mic)], self._speaker[len(mic) :]
        self._heard_until = end
        return Captured(end - len(mic) / RATE, mic, speaker)

    def _progress(self, progress: _Progress) -> list[Report]:
        count = min(progress.samples, self._sent) - self._played
        if progress.clears != self._clears or count <= 0:
            return []
        self._played += count
        return self._pull(count, self._heard_until + progress.delay_s - count / self.rate, now())

    def _pull(self, count: int, start: float, at: float) -> list[Report]:
        block, played = self._playout.pull(count, start)
        self.last_played = next((report for report in reversed(played) if report.reply), self.last_played)
        if self._downsample and played:
            self._speaker = np.concatenate([self._speaker, self._downsample(to_float(block))])
        return [Pulled(at, start, count), *played]

"""A scripted caller in place of a microphone and speaker: input files, the demo and tests all speak through it."""

import itertools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass, field

import anyio
import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, from_float, silence, to_float
from voiceagent.audio.playout import Playout
from voiceagent.audio.ports import Captured, Pulled, Report
from voiceagent.events import Event, KeyPressed, KeysAwaited, ReplyRequested, Request
from voiceagent.turns.activity import Activity

_STEP_S = FRAME / RATE
_BREATH_S = 0.6  # of quiet before the caller takes a turn, or hangs up
_KEY_S = 0.2
_ECHO_DELAY_FRAMES = 12


@dataclass(frozen=True)
class Line:
    """Spoken once the agent has finished, unless a cue comes first."""

    audio: Samples
    after_s: float | None = None  # since the previous line ended, whatever the agent is doing
    into_reply_s: float | None = None  # since the reply to an earlier line became audible
    at_words: str | None = None  # when the agent has said this


@dataclass(frozen=True)
class Typed:
    text: str


@dataclass(frozen=True)
class Pressed:
    keys: str


@dataclass(frozen=True)
class Waited:
    """From when the agent has finished, and whatever it says meanwhile."""

    seconds: float


@dataclass(frozen=True)
class Opening:
    """Does nothing but tell when a line would be spoken."""

    reached: anyio.Event = field(default_factory=anyio.Event)


Step = Line | Typed | Pressed | Waited | Opening


class Caller:
    rate = RATE

    def __init__(
        self, steps: Iterable[Step], echo_db: float | None = None, stays_s: float = 0, noise: Samples | None = None
    ) -> None:
        """After keys that may yet become a turn, it `stays_s` longer. `noise` loops for the whole call."""
        self.has_more = False  # while it is set, the caller stays on the line for steps that are yet to be added
        self.spoken: list[tuple[float, Line]] = []  # each with its start
        self._steps = deque(steps)
        self._stays_s = stays_s
        self._noise = noise
        self._echo_gain = 0 if echo_db is None else 10 ** (echo_db / 20)
        self._playout = Playout(RATE)
        self.play, self.clear = self._playout.play, self._playout.clear
        self._voice = silence(0)  # what is left of the current line
        self._keys: deque[tuple[float, str]] = deque()  # to be pressed, each at its time
        self._call = Activity()
        self._step_ended = self._last_busy = self._last_sound = 0.0

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def notify(self, event: Event) -> None:
        self._call.observe(event)
        if isinstance(event, KeysAwaited):
            self._last_sound = event.at

    def open(self) -> AbstractAsyncContextManager[AsyncIterator[Report]]:
        return aclosing(self._run())

    async def _run(self) -> AsyncGenerator[Report]:
        origin = self._step_ended = self._last_busy = self._last_sound = anyio.current_time()
        room = deque([silence(FRAME)] * (_ECHO_DELAY_FRAMES + 1), _ECHO_DELAY_FRAMES + 1)
        for count in itertools.count():
            start = origin + count * _STEP_S
            is_acting = len(self._voice) or self._keys
            if is_acting or self._call.busy:
                self._last_busy = start
            if is_acting or self._call.turn_open:
                self._last_sound = start
            is_done = not (is_acting or self._steps or self.has_more)
            if is_done and start >= max(self._last_busy + _BREATH_S, self._step_ended):
                return
            if not is_acting and self._steps and self._is_due(self._steps[0], start):
                for request in self._begin(self._steps.popleft(), start):
                    yield request
            if self._keys and start >= self._keys[0][0]:
                yield KeyPressed(start, self._keys.popleft()[1])
            speaker, played = self._playout.pull(FRAME, start)
            yield Pulled(anyio.current_time(), start, FRAME)
            for report in played:
                self._last_sound = start
                yield report
            room.append(speaker)
            mic = silence(FRAME)
            mic[: len(self._voice)], self._voice = self._voice[:FRAME], self._voice[FRAME:]
            if self._echo_gain:
                mic = from_float(to_float(mic) + to_float(room[0]) * self._echo_gain)
            if self._noise is not None:
                noise = self._noise[(count * FRAME + np.arange(FRAME)) % len(self._noise)]
                mic = from_float(to_float(mic) + to_float(noise))
            await anyio.sleep_until(start + _STEP_S)
            yield Captured(start, mic, speaker)

    def _begin(self, step: Step, now: float) -> Iterator[Request]:
        match step:
            case Line(audio):
                self.spoken.append((now, step))
                self._voice, self._step_ended = audio, now + len(audio) / RATE
            case Typed(text):
                self._step_ended = self._last_busy = now
                yield ReplyRequested(now, text)
            case Pressed(keys):
                self._keys.extend((now + number * _KEY_S, key) for number, key in enumerate(keys))
                stays_s = self._stays_s if self._call.may_become_a_turn(keys) else 0
                self._step_ended = now + len(keys) * _KEY_S + stays_s
            case Waited(seconds):
                self._step_ended = now + seconds
            case Opening(reached):
                reached.set()

    def _is_due(self, step: Step, now: float) -> bool:
        if isinstance(step, Line) and step.after_s is not None:
            return now >= self._step_ended + step.after_s
        if self._call.turn_open or now < self._step_ended:  # the last line may yet end the reply that a cue refers to
            return False
        if isinstance(step, Line) and self._is_cued(step, now):
            return True
        if self._call.awaits_keys:  # which keeps the agent busy, though it is the caller's move
            return now >= self._last_sound + _BREATH_S
        return not self._call.busy if isinstance(step, Waited) else now >= self._last_busy + _BREATH_S

    def _is_cued(self, line: Line, now: float) -> bool:
        audible = self._call.audible
        if line.into_reply_s is not None and audible is not None and now >= audible + line.into_reply_s:
            return True
        return line.at_words is not None and line.at_words.lower() in self._call.heard.lower()

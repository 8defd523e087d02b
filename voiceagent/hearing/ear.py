"""One conversation's listening: microphone blocks go in; speech edges, transcripts and keys come out."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from voiceagent.audio.frames import silence
from voiceagent.audio.ports import Captured
from voiceagent.events import Event, KeyPressed, MuteRequested
from voiceagent.hearing.listener import Listener
from voiceagent.hearing.recognition import Recognition
from voiceagent.profile import Profile
from voiceagent.providers.protocols import ASR

_SAME_PRESS_S = 1  # a phone may send a key both as an event and as a tone


class _Press(NamedTuple):
    key: str
    as_tone: bool
    at: float


class Ear:
    def __init__(self, profile: Profile, asr: ASR | None, tasks: TaskGroup, emit: Callable[[Event], None]) -> None:
        """A replay has no `asr`, since the recording has the transcripts, and the keys too."""
        self._profile = profile
        self._recognition = Recognition(asr, profile, tasks, emit) if asr else None
        self._emit = emit
        self.muted = self._was_muted = False
        self._switched_at = -math.inf
        self._unpaired: _Press | None = None

    @cached_property
    def _listener(self) -> Listener:
        return Listener(self._profile)

    @property
    def level_db(self) -> float:
        return self._listener.level_db

    def observe(self, event: Event) -> None:
        if self._recognition:
            self._recognition.obey(event)
        if isinstance(event, MuteRequested):
            self._was_muted = self._is_muted_at(event.at)
            self.muted, self._switched_at = event.muted, event.at

    def for_the_record(self, block: Captured, arrived: float) -> Captured:
        return replace(block, mic=silence(len(block.mic))) if self._is_muted_at(arrived) else block

    def hear(self, block: Captured, arrived: float, replying: bool) -> None:
        for frame in self._listener.process(block, arrived, replying, self._is_muted_at(arrived)):
            if self._recognition:
                self._recognition.hear(frame)
            if frame.edge:
                self._emit(frame.edge)
            if frame.key and self._recognition:
                self.press(frame.key, toned_at=arrived)

    def press(self, key: str, toned_at: float | None = None) -> None:
        as_tone, at = toned_at is not None, anyio.current_time() if toned_at is None else toned_at
        last, self._unpaired = self._unpaired, None
        if last and last.key == key and last.as_tone != as_tone and at < last.at + _SAME_PRESS_S:
            return
        self._unpaired = _Press(key, as_tone, at)
        self._emit(KeyPressed(at, key))

    def _is_muted_at(self, arrived: float) -> bool:
        """A block that comes with the switch is from before it, whichever task runs first: a replay must agree."""
        return self.muted if arrived > self._switched_at + 1e-6 else self._was_muted

"""Sounds that fill a wait: a soft tone before a late reply, and a holding phrase during a slow tool.

It wraps the transport. Its own audio has the reply id 0, and is never taken for a reply.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

import anyio
import numpy as np

from voiceagent import events as ev
from voiceagent.audio.frames import Resampler, Samples, from_float
from voiceagent.audio.ports import Played, Report, Transport
from voiceagent.core.dispatcher import Dispatcher
from voiceagent.errors import RequestFailed
from voiceagent.profile import Cues
from voiceagent.providers.protocols import TTS
from voiceagent.steps import HAIR_S, Task

_OWN = 0
_TONE_S, _TONE_HZ, _TONE_LEVEL = 0.12, 520, 0.04
_LOOK_AGAIN_S = 0.1


class Cued:
    def __init__(self, transport: Transport, settings: Cues, tts: TTS, dispatcher: Dispatcher) -> None:
        self.rate = transport.rate
        self._transport = transport
        self._settings = settings
        self._tts = tts
        self._tasks = anyio.create_task_group()
        self._emit, self._steps = dispatcher.submit, dispatcher.steps
        self._reply = self._sent = self._played = 0
        self._sounding: ev.CueKind | None = None
        self._announced = self._held = self._awaits_keys = False
        self._planned: list[anyio.CancelScope] = []
        self._tools = self._round = 0  # those running, and a count of their rounds

    def play(self, reply: int, position: int, samples: Samples) -> None:
        self._call_off()
        if self._sounding == "tone":  # a phrase may finish, but a tone must not delay the reply
            self.clear()
        self._sent = position + len(samples)
        self._transport.play(reply, position, samples)

    def clear(self) -> None:
        self._sounding = None
        self._transport.clear()

    def notify(self, event: ev.Event) -> None:
        self._observe(event)
        self._transport.notify(event)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[Report]]:
        async with self._transport.open() as reports, self._tasks, aclosing(self._watched(reports)) as watched:
            yield watched
            self._tasks.cancel_scope.cancel()

    async def _watched(self, reports: AsyncIterator[Report]) -> AsyncGenerator[Report]:
        async for report in reports:
            if isinstance(report, Played):
                self._on_played(report)
            yield report

    def _on_played(self, played: Played) -> None:
        if played.reply == self._reply:
            self._played = played.position
        elif played.reply == _OWN and self._sounding and not self._announced:
            self._announced = True
            self._emit(
                ev.CuePlayed(self._steps.begin(), self._reply, self._sounding, played.at - played.position / self.rate)
            )

    def _observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed(written=True):
                self._reply = _OWN  # text has no cues
            case ev.Committed(reply=reply):
                self._reply, self._held = reply, False
                self._sent = self._played = self._tools = 0
                if event.source == "turn" and self._settings.tone:
                    self._tasks.start_soon(self._tone, self._plan(), event.at)
            case ev.KeysAwaited(waiting=waiting):
                self._awaits_keys = waiting
            case ev.ToolStarted() | ev.ToolEnded() if event.reply == self._reply:
                self._tools += 1 if isinstance(event, ev.ToolStarted) else -1
                if self._tools == 1 and isinstance(event, ev.ToolStarted) and self._settings.holding_phrase:
                    self._round += 1
                    self._tasks.start_soon(self._hold, self._round, event.at)
            case ev.Paused() | ev.ReplyEnded():
                self._held = True
                self._call_off()
            case ev.Resumed():
                self._held = False

    async def _tone(self, plan: anyio.CancelScope, committed: float) -> None:
        with plan:
            await self._steps.sleep_until(Task.CUE, committed + self._settings.tone_after_ms / 1000)
            time = np.arange(round(_TONE_S * self.rate)) / self.rate
            self._sound("tone", from_float(_TONE_LEVEL * np.hanning(len(time)) * np.sin(2 * np.pi * _TONE_HZ * time)))

    async def _hold(self, round: int, silent_since: float) -> None:
        """Once the tool has kept the caller in silence for long enough."""
        await self._steps.take_turn(Task.CUE, silent_since)
        while round == self._round and self._tools:
            if self._held or self._awaits_keys or self._played < self._sent:
                silent_since = self._steps.now
            elif self._steps.now >= silent_since + self._settings.holding_after_ms / 1000 - HAIR_S:
                with self._plan():
                    await self._say(self._settings.holding_phrase)
                return
            await self._steps.sleep_until(Task.CUE, self._steps.now + _LOOK_AGAIN_S)

    async def _say(self, text: str) -> None:
        """Recorded as any synthesis is, so that it replays."""
        self._emit(ev.TTSRequested(self._steps.now, _OWN, 0, text))
        audio: list[Samples] = []
        outcome: ev.Outcome = "cancelled"
        try:
            async with aclosing(self._tts.synthesize(text)) as pieces:
                async for piece in pieces:
                    rate, now = piece.rate, self._steps.answered()
                    self._emit(ev.AudioReady(now, _OWN, 0, rate, (), piece.samples.tobytes()))
                    audio.append(piece.samples)
            self._steps.answered()
            if audio:  # a phrase with no words in it has none
                self._sound("holding phrase", Resampler(rate, self.rate)(np.concatenate(audio), last=True))
            outcome = "done"
        except RequestFailed:  # failover has reported it, and the reply can do without
            outcome = "failed"
        finally:
            self._emit(ev.TTSEnded(self._steps.answered(), _OWN, 0, outcome))

    def _sound(self, kind: ev.CueKind, samples: Samples) -> None:
        self._sounding, self._announced = kind, False
        self._transport.play(_OWN, 0, samples)

    def _plan(self) -> anyio.CancelScope:
        self._planned.append(scope := anyio.CancelScope())
        return scope

    def _call_off(self) -> None:
        while self._planned:
            self._planned.pop().cancel()

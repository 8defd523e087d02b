"""The microphone and speakers. The callbacks only copy audio and note the time; the loop does the rest."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, NamedTuple

import anyio
import numpy as np

from voiceagent.audio.frames import Downsampler, Samples, to_float
from voiceagent.audio.playout import Playout
from voiceagent.audio.ports import Captured, Played, Pulled, Report
from voiceagent.errors import VoiceAgentError
from voiceagent.events import Notice
from voiceagent.profile import Audio
from voiceagent.transports.portaudio import find_device, open_stream
from voiceagent.transports.sample_clock import MAX_STAMP_GAP_S, SampleClock, SpeakerTrack
from voiceagent.turns.activity import Activity

_MIC_BUFFER_S = 0.1  # room for a late callback; blocks still arrive as soon as they are full
# These hand over nothing until the whole buffer is full, so theirs is one block.
_MIC_BUFFER_S_BY_API = {"Core Audio": 0.01, "PulseAudio": 0.01}
_DEAD_S = 3.0
_MUTED_S = 3.0
_POLL_S = 0.25
_BLOCK_S = 0.015  # waking for a block costs far more than its audio does; half the speaker's usual buffer
_IDLE_BATCH = 16  # blocks, 120 ms: between turns nothing is urgent, and waking for each block costs the most
_MOST_WAITING = 1400  # blocks: ten seconds


class _In(NamedTuple):
    data: Any
    stamp: float
    overflowed: bool


class _Out(NamedTuple):
    pull: Pulled
    samples: Samples
    played: list[Played]


class Devices:
    def __init__(self, settings: Audio) -> None:
        self.microphone = find_device("input", settings.input_device)
        self.speaker = find_device("output", settings.output_device)
        self.rate = self.speaker.rate
        self._buffer_s = settings.buffer_ms / 1000
        self._playout = Playout(self.rate)
        self.play, self.clear = self._playout.play, self._playout.clear
        self._waiting: deque[_In | _Out] = deque(maxlen=_MOST_WAITING)
        self._call = Activity()
        self.notify = self._call.observe

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[Report]]:
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()  # anyio cannot be woken without blocking
        speaker_clock = SampleClock(self.rate)

        def on_input(data: Any, count: int, times: Any, status: Any) -> None:
            age = times.currentTime - times.inputBufferAdcTime
            stamp = loop.time() - (age if 0 < age < 1 else count / self.microphone.rate)  # some drivers give none
            self._waiting.append(_In(data.copy(), stamp, status.input_overflow))
            if self._call.busy or len(self._waiting) >= _IDLE_BATCH:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(arrived.set)

        def on_output(data: Any, count: int, times: Any, status: Any) -> None:
            now, lead = loop.time(), times.outputBufferDacTime - times.currentTime
            stamp = now + (lead if 0 < lead < 1 else self._buffer_s)
            start = speaker_clock.place(stamp, count, status.output_underflow)
            samples, played = self._playout.pull(count, start)
            data[:] = samples[:, None]
            self._waiting.append(_Out(Pulled(now, start, count), samples, played))

        streams = []
        mic_buffer_s = _MIC_BUFFER_S_BY_API.get(self.microphone.host_api, _MIC_BUFFER_S)
        try:
            for device, dtype, latency, callback in (
                (self.speaker, "int16", self._buffer_s, on_output),
                (self.microphone, "float32", mic_buffer_s, on_input),
            ):
                options = {
                    "dtype": dtype,
                    "blocksize": round(device.rate * min(_BLOCK_S, max(0.01, self._buffer_s / 2))),
                    "latency": latency,
                }
                streams.append(open_stream(device, callback=callback, **options))
            async with contextlib.aclosing(self._reports(arrived)) as reports:
                yield reports
        finally:
            closing = threading.Thread(target=lambda: [stream.close() for stream in streams], daemon=True)
            closing.start()
            closing.join(0.5)  # closing an unplugged device can hang

    async def _reports(self, arrived: asyncio.Event) -> AsyncGenerator[Report]:
        mic_clock, track = SampleClock(self.microphone.rate), SpeakerTrack()
        from_mic, from_speaker = Downsampler(self.microphone.rate), Downsampler(self.rate)
        # Counts only the time that the process runs: while it is suspended, no device can call back.
        running_s = last_input_s = last_pull_s = 0.0
        now = anyio.current_time()
        only_zeros = True
        while True:
            with anyio.move_on_after(_POLL_S):
                await arrived.wait()
            previous, now = now, anyio.current_time()
            running_s += min(now - previous, _POLL_S)
            if not arrived.is_set():
                if running_s - last_input_s >= _DEAD_S:
                    raise VoiceAgentError(f"The microphone {self.microphone.name!r} has stopped. Was it unplugged?")
                continue
            arrived.clear()
            last_input_s = running_s
            if len(self._waiting) == _MOST_WAITING:
                yield Notice(now, "warning", "audio", "Audio was lost: something blocked the event loop.")
            blocks = [self._waiting.popleft() for _ in range(len(self._waiting))]
            if pulls := [block for block in blocks if isinstance(block, _Out)]:
                last_pull_s, newest = running_s, pulls[-1].pull
                sounded = from_speaker(to_float(np.concatenate([block.samples for block in pulls])))
                track.add(sounded, newest.start + newest.count / self.rate)
                for block in pulls:
                    yield block.pull
                    for played in block.played:
                        yield played
            for run in _unbroken([block for block in blocks if isinstance(block, _In)]):
                starts = [mic_clock.place(block.stamp, len(block.data), block.overflowed) for block in run]
                data = np.concatenate([block.data for block in run])
                mic = from_mic(sum(data.T) / data.shape[1])  # `mean` is slow along so short an axis
                only_zeros = only_zeros and not data.any()
                yield Captured(starts[0], mic, track.take(starts[0], len(mic)))
            if running_s - last_pull_s > _DEAD_S:
                raise VoiceAgentError(f"The speaker {self.speaker.name!r} has stopped. Was it unplugged?")
            if only_zeros and running_s > _MUTED_S:
                only_zeros = False
                yield Notice(
                    now,
                    "warning",
                    "audio",
                    f"The microphone {self.microphone.name!r} gives pure silence. Unmute it, or allow this"
                    " terminal to use it in the system's privacy settings.",
                )


def _unbroken(blocks: list[_In]) -> list[list[_In]]:
    """Blocks that came together are handled as one, unless audio was lost between them."""
    runs: list[list[_In]] = []
    for block in blocks:
        is_contiguous = runs and not block.overflowed and block.stamp - runs[-1][-1].stamp <= MAX_STAMP_GAP_S
        if not is_contiguous or len(runs[-1]) == _IDLE_BATCH:
            runs.append([])
        runs[-1].append(block)
    return runs

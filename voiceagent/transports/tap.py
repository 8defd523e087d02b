"""Copies a call's audio elsewhere as it passes: to a WAV file, or to the speaker for someone to listen in."""

import contextlib
import struct
import wave
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anyio

from voiceagent.audio.frames import RATE, Resampler, from_float, silence, to_float
from voiceagent.audio.playout import Playout
from voiceagent.audio.ports import Captured, Report, Transport
from voiceagent.errors import VoiceAgentError
from voiceagent.events import Notice
from voiceagent.transports.portaudio import Device, open_stream

type Sink = Callable[[Captured], str | None]  # returns an error message, once, if it has failed

_LISTEN_IN_DELAY_S = 0.15


class Tapped:
    def __init__(self, inner: Transport, sink: contextlib.AbstractContextManager[Sink]) -> None:
        self.rate, self.play, self.clear, self.notify = inner.rate, inner.play, inner.clear, inner.notify
        self._inner = inner
        self._sink = sink

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[Report]]:
        async def copied(reports: AsyncIterator[Report], sink: Sink) -> AsyncGenerator[Report]:
            async for report in reports:
                if isinstance(report, Captured) and (error_message := sink(report)):
                    yield Notice(anyio.current_time(), "error", "recording", error_message)
                yield report

        with self._sink as sink:
            async with self._inner.open() as reports, contextlib.aclosing(copied(reports, sink)) as tapped:
                yield tapped


@contextlib.contextmanager
def save_speaker(path: Path) -> Iterator[Sink]:
    """Write the speaker track to a new WAV file, from a thread, so that a slow disk delays no audio.

    After a failed write, the file keeps the audio that it has, and later blocks are discarded.
    """
    has_failed = False
    unreported_errors: list[str] = []

    def write_frames(frames: bytes) -> None:
        nonlocal has_failed
        if has_failed:
            return
        try:
            file.writeframes(frames)
            raw.flush()
        except (OSError, struct.error) as error:
            has_failed = True
            cause = error.strerror if isinstance(error, OSError) else "a WAV file is limited to 4 GB"
            unreported_errors.append(f"cannot write {path}: {cause}. The rest of the call is not in that file.")

    def submit_block(block: Captured) -> str | None:
        worker.submit(write_frames, block.speaker.tobytes())
        return unreported_errors.pop() if unreported_errors else None

    try:
        raw = path.open("wb" if path.is_char_device() else "xb")
    except OSError as error:
        raise VoiceAgentError(f"cannot write {path}: {error.strerror}") from error
    file = wave.Wave_write(raw)
    file.setparams((1, 2, RATE, 0, "NONE", ""))
    try:
        with ThreadPoolExecutor(1) as worker:
            yield submit_block
    finally:
        # Each block was flushed with its header, so closing can only repeat a known error.
        with contextlib.suppress(OSError, struct.error), raw:
            file.close()
    if unreported_errors:
        raise VoiceAgentError(unreported_errors[0])


@contextlib.contextmanager
def listen_in(speaker: Device) -> Iterator[Sink]:
    """Plays both sides."""
    playout, resample = Playout(speaker.rate), Resampler(RATE, speaker.rate)
    playout.play(0, 0, silence(round(_LISTEN_IN_DELAY_S * speaker.rate)))

    def on_output(data: Any, count: int, *_: object) -> None:
        data[:] = playout.pull(count, 0)[0][:, None]

    with contextlib.closing(open_stream(speaker, dtype="int16", callback=on_output)):
        yield lambda block: playout.play(0, 0, resample(from_float(to_float(block.mic) + to_float(block.speaker))))

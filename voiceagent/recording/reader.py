"""Opens a recording and checks it. Audio stays on disk until it is asked for."""

import contextlib
import io
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from voiceagent.audio.frames import RATE, Samples
from voiceagent.audio.ports import Captured, Pulled
from voiceagent.errors import BadInput
from voiceagent.events import AudioReady, Event
from voiceagent.recording import format as fmt
from voiceagent.recording.flac import has_no_audio
from voiceagent.recording.log import Entry, EventLog
from voiceagent.recording.rows import read_rows


class Recording:
    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.folder = folder.parent if folder.name == fmt.EVENTS else folder
        if not (self.folder / fmt.EVENTS).is_file():
            cause = f"it has no {fmt.EVENTS}" if folder.exists() else "it does not exist"
            raise BadInput(f"{self.folder} is not a recording: {cause}")
        self.log = EventLog(self.folder / fmt.EVENTS)
        self.header, self.profile, self.hung_up = self.log.header, self.log.profile, self.log.hung_up
        self._spans: dict[int, fmt.AudioSpan] = {}  # by the id() of an AudioReady in `events`

    @cached_property
    def events(self) -> list[Event]:
        """All at once; `log` gives them one by one."""
        entries = list(self.log.entries())
        self._spans = {id(event): audio for _, event, audio in entries if isinstance(event, AudioReady)}
        return [entry.event for entry in entries]

    @cached_property
    def expected(self) -> EventLog:
        """What a replay should do: what was recorded, unless something else has been accepted."""
        accepted = self.folder / fmt.ACCEPTED
        return EventLog(accepted) if accepted.exists() else self.log

    @cached_property
    def has_steps(self) -> bool:
        """The first release noted none."""
        return any(self.steps())

    @cached_property
    def capture_index(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Each microphone block's start, on the clock and in the call's audio."""
        counts = self._captured["count"].astype(np.int64)
        return np.ascontiguousarray(self._captured["start"]), np.cumsum(counts) - counts

    @property
    def arrivals(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """When each microphone block reached the agent, and when its last sample was captured."""
        return self._captured["at"], self._captured["start"] + self._captured["count"] / RATE

    def arrival_times(self) -> Iterator[float]:
        return (at for batch in self._batches(fmt.CAPTURED) for at in batch["at"].tolist())

    def captures(self, since: float = -math.inf, until: float = math.inf) -> Iterator[tuple[float, Captured]]:
        """Each microphone block, with the time when it arrived."""
        with self._open_call() as call:
            position = 0
            for batch in self._batches(fmt.CAPTURED):
                first, position = position, position + int(batch["count"].sum())
                if not ((since <= batch["at"]) & (batch["at"] <= until)).any():
                    continue
                call.seek(first)
                mic, speaker = call.read(position - first, "int16").T.copy()
                end = 0
                for _, at, start, count in batch.tolist():
                    end += count
                    if since <= at <= until:
                        yield at, Captured(start, mic[end - count : end], speaker[end - count : end])

    def pulls(self) -> Iterator[Pulled]:
        return (Pulled(*row[1:]) for batch in self._batches(fmt.PULLED) for row in batch.tolist())

    def steps(self) -> Iterator[fmt.StepRow]:
        path = self.folder / fmt.STEPS
        for batch in read_rows(path, fmt.STEP) if path.exists() else ():
            if not (self._is_in_the_call(batch["at"]) & np.isfinite(batch["value"])).all():
                raise BadInput(f"{path} is corrupt: a time is outside the call")
            yield from map(fmt.StepRow._make, batch.tolist())

    def call_blocks(self, size: int) -> Iterator[NDArray[np.int16]]:
        """Both tracks from start to end: the microphone, then the speaker."""
        with self._open_call() as call:
            yield from call.blocks(size, dtype="int16")

    def call_between(self, start: float, end: float) -> tuple[NDArray[np.int16], float]:
        """Both tracks over a span of the clock, and the exact time of their first sample."""
        starts, offsets = self.capture_index
        if not len(starts):
            return np.zeros((0, 2), np.int16), start
        index = max(0, int(np.searchsorted(starts, start, "right")) - 1)
        with self._open_call() as call:
            call.seek(int(offsets[index]))
            return call.read(max(0, round((end - starts[index]) * RATE)), "int16"), float(starts[index])

    def speech(self, event: AudioReady) -> Samples:
        """The audio of one of `events`."""
        return self._speech_at(self._spans[id(event)])

    def with_audio(self, entry: Entry) -> Event:
        """The event as it happened: the log has none of its audio."""
        if not isinstance(entry.event, AudioReady):
            return entry.event
        return replace(entry.event, pcm=self._speech_at(entry.audio).tobytes())

    def _speech_at(self, span: fmt.AudioSpan) -> Samples:
        kept = np.fromfile(self.folder / fmt.SPEECH, np.int16, span.size // 2, offset=span.offset)
        return np.pad(kept, (0, span.samples - len(kept)))

    def check_audio(self) -> None:
        with self._open_call() as call:
            call.seek(max(0, call.frames - 1))
            call.read(1)
        path, needed = self.folder / fmt.SPEECH, self.log.speech_bytes
        if needed and (not path.is_file() or path.stat().st_size < needed):
            raise BadInput(f"{path} is missing, or shorter than {fmt.EVENTS} says")

    @cached_property
    def _captured(self) -> NDArray[Any]:
        return np.concatenate([np.zeros(0, fmt.BLOCK), *self._batches(fmt.CAPTURED)])

    def _batches(self, kind: int) -> Iterator[NDArray[Any]]:
        """As far as there is audio for them."""
        path, first = self._either(fmt.BLOCKS, fmt.BLOCKS_COMPRESSED), 0
        with self._open_call() as call:
            frames_left = call.frames
        for blocks in read_rows(path, fmt.BLOCK):
            sane = (blocks["kind"] <= fmt.PULLED) & (blocks["count"] <= 10 * self.header.speaker_rate)
            sane &= self._is_in_the_call(blocks["at"]) & self._is_in_the_call(blocks["start"])
            if not sane.all():
                raise BadInput(f"{path} is corrupt at block {first + int(sane.argmin())}")
            frames = blocks["count"] * (blocks["kind"] == fmt.CAPTURED)
            yield blocks[(blocks["kind"] == kind) & (np.cumsum(frames, dtype=np.int64) <= frames_left)]
            first, frames_left = first + len(blocks), frames_left - int(frames.sum())

    def _is_in_the_call(self, times: NDArray[np.float64]) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            return np.abs(times - self.header.clock) < fmt.LONGEST_S

    def _either(self, plain: str, compressed: str) -> Path:
        is_compressed = (self.folder / compressed).exists() and not (self.folder / plain).exists()
        return self.folder / (compressed if is_compressed else plain)

    @contextlib.contextmanager
    def _open_call(self) -> Iterator[Any]:
        path = self._either(fmt.CALL, fmt.CALL_COMPRESSED)
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} cannot be read: not a regular file")
        try:
            with _no_audio() if has_no_audio(path) else soundfile.SoundFile(path) as call:
                if (call.channels, call.samplerate) != (2, RATE):
                    raise BadInput(f"{path} must have two channels at {RATE} Hz")
                if call.frames > fmt.LONGEST_S * RATE:
                    raise BadInput(f"{path} is longer than the limit of {fmt.LONGEST_S // 3600} hours")
                yield call
        except soundfile.LibsndfileError as error:
            raise BadInput(f"{path} cannot be read: {error.error_string if path.exists() else 'missing'}") from None


def _no_audio() -> Any:
    return soundfile.SoundFile(io.BytesIO(), samplerate=RATE, channels=2, subtype="PCM_16", format="RAW")


def find_recordings(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path, or every recording beneath it. One that holds none is passed on, for `Recording` to refuse."""
    for path in paths:
        found = []
        for folder, inner, files in os.walk(path):
            if {fmt.EVENTS, fmt.BLOCKS, fmt.BLOCKS_COMPRESSED} & set(files):
                found.append(Path(folder))
                inner.clear()  # what lies inside a recording is one that it replaced
        yield from sorted(found) or [path]

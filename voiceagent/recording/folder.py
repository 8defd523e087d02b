"""Writes a recording's files, for their owner alone."""

import contextlib
import gzip
import io
import os
import shutil
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from voiceagent.audio.frames import AUDIBLE, RATE, Resampler, first_above
from voiceagent.audio.ports import Captured, Pulled
from voiceagent.errors import BadInput
from voiceagent.events import AudioReady, Event
from voiceagent.recording import format as fmt
from voiceagent.recording.flac import FlacWriter, Tracks
from voiceagent.recording.keypad_masking import ToneEraser, mask_key

TICKS = 2**13  # a second: times on this grid compress well
_MOST_BLOCKS = 1000  # that wait for a flush
_PAST_AUDIBLE_S = 0.02  # longer than a resampler's filter


def check_destination(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} already exists and is not an empty folder; record to a new one")


def check_writable(folder: Path) -> None:
    """For the folder that is to hold recordings, which it makes."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is not a folder, so calls cannot be recorded in it")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(f"calls cannot be recorded in {folder}: {error.strerror}") from None


class _NoWriteAfterAFailure(io.FileIO):
    """A file that ends early opens. One with a hole in it, since the disk had room again, would not."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self._failure:
            raise self._failure
        try:
            return super().write(data)
        except OSError as error:
            self._failure = error
            raise


def open_private(path: Path, mode: str = "wb") -> BinaryIO:
    file = _NoWriteAfterAFailure(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
    return io.BufferedWriter(file)


class _WavWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._wav = wave.Wave_write(file)
        self._wav.setparams((2, 2, RATE, 0, "NONE", ""))
        self.close = self._wav.close

    def write(self, tracks: Tracks) -> None:
        self._wav.writeframes(tracks.tobytes())


class Openings:
    """Of synthesised audio, a replay needs only the length, and where each chunk becomes audible."""

    def __init__(self, speaker_rate: int) -> None:
        self._speaker_rate = speaker_rate
        self._audible: tuple[int, int] | None = None

    def needed_of(self, piece: AudioReady) -> bytes:
        if self._audible == (piece.reply, piece.chunk):
            return b""
        samples = np.frombuffer(piece.pcm, np.int16)
        sounded = Resampler(piece.rate, self._speaker_rate)(samples, last=True)
        first = first_above(sounded, 2 * AUDIBLE)
        if first is None:
            return np.trim_zeros(samples, "b").tobytes()
        count = round((first / self._speaker_rate + _PAST_AUDIBLE_S) * piece.rate)
        if count < len(samples):
            self._audible = piece.reply, piece.chunk
        return samples[:count].tobytes()


class RecordingFiles:
    """Nothing is sure to be on disk before `flush`."""

    def __init__(self, folder: Path, header: fmt.Header) -> None:
        check_destination(folder)
        self._compact = bool(header.profile.get("recording", {}).get("compact"))
        self._rounds_times = self._compact and not header.redacted  # that keeps its original's timings to the sample
        keeps_digits = header.profile.get("keypad", {}).get("record", True)  # older profiles lack the setting
        self._tone_eraser = None if keeps_digits else ToneEraser()
        self._openings = Openings(header.speaker_rate)
        self._audio: list[Tracks] = []
        self._blocks: list[bytes] = []
        self._steps: list[bytes] = []
        self._lines: list[bytes] = []
        header = header.model_copy(update={"version": fmt.VERSION if self._compact else 1})
        self._event_count = 0
        with _new_folder(folder), contextlib.ExitStack() as files:
            self._speech_file = files.enter_context(open_private(folder / fmt.SPEECH))
            self._call_file = files.enter_context(
                open_private(folder / (fmt.CALL_COMPRESSED if self._compact else fmt.CALL))
            )
            self._call = FlacWriter(self._call_file) if self._compact else _WavWriter(self._call_file)
            files.callback(self._call.close)
            self._block_file = _row_file(files, folder / (fmt.BLOCKS_COMPRESSED if self._compact else fmt.BLOCKS))
            self._step_file = _row_file(files, folder / fmt.STEPS)
            self._event_file = files.enter_context(open_private(folder / fmt.EVENTS))
            self._lines.append(fmt.header_line(header))
            self.flush()
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._files:
            self.flush(is_last=True)

    def add_event(self, event: Event) -> None:
        span = fmt.NO_AUDIO
        if isinstance(event, AudioReady):
            kept = self._openings.needed_of(event) if self._compact else event.pcm
            span = fmt.AudioSpan(self._speech_file.tell(), self._speech_file.write(kept), len(event.pcm) // 2)
        self._lines.append(fmt.event_line(mask_key(event) if self._tone_eraser else event, span))
        self._event_count += 1

    def add_block(self, block: Captured | Pulled, at: float) -> None:
        start = block.start
        if self._rounds_times:  # no decision is replayed from these
            at, start = round(at * TICKS) / TICKS, round(start * TICKS) / TICKS
        if isinstance(block, Pulled):
            self._blocks.append(fmt.pack_block(fmt.PULLED, at, start, block.count))
            return
        self._blocks.append(fmt.pack_block(fmt.CAPTURED, at, start, len(block.mic)))
        self._audio.append(np.stack([block.mic, block.speaker], axis=1))
        if len(self._audio) >= _MOST_BLOCKS:
            self.flush()

    def add_step(self, step: fmt.StepRow) -> None:
        self._steps.append(fmt.pack_step(*step._replace(after=self._event_count)))

    def flush(self, is_last: bool = False) -> None:
        """Events last, so that none on disk points past the rest."""
        self._speech_file.flush()
        audio, self._audio = self._audio, []
        tracks = np.concatenate([np.zeros((0, 2), np.int16), *audio])
        self._call.write(self._tone_eraser.process(tracks, is_last) if self._tone_eraser else tracks)
        self._call_file.flush()
        rows = (self._block_file, self._blocks), (self._step_file, self._steps), (self._event_file, self._lines)
        for file, parts in rows:
            if data := b"".join(parts):
                parts.clear()
                file.write(data)
                file.flush()


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    """If it cannot be begun, as on a full disk, nothing is left that looks like a damaged recording."""
    existed = folder.exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        yield
    except OSError:
        if not existed:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _row_file(files: contextlib.ExitStack, path: Path) -> BinaryIO | gzip.GzipFile:
    file = files.enter_context(open_private(path))
    return files.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)) if path.suffix == ".gz" else file

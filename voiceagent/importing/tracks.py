"""Decodes a two-channel file into a track for each side. They stay on disk, since a call may last hours."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from voiceagent.audio.container import open_container
from voiceagent.audio.frames import FRAME, RATE, Floats, Samples, from_float, to_float
from voiceagent.errors import BadInput

LONGEST_HOURS = 6
BLOCK = 10 * RATE
SILENCE_DB = -100.0

_SAME_SOUND = 0.97  # correlation; a lossy codec leaves two copies a little apart
_LOST_PACKETS_S = 0.05
_LOUDEST = 10  # times full scale, which only floats can pass
_TWO_SIDES = "`import` needs the caller on one channel and the agent on the other"


class Track:
    """16 kHz samples in a file that has no name, so that nothing is left of it however the program ends."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.length = 0

    def write(self, first: int, samples: Samples) -> None:
        self._file.seek(2 * first)
        self._file.write(samples.tobytes())
        self.length = max(self.length, first + len(samples))

    def __getitem__(self, span: slice) -> Samples:
        """There is silence before and after the track."""
        before = max(0, -span.start)
        samples = np.zeros(max(0, span.stop - span.start), np.int16)
        self._file.seek(2 * (span.start + before))
        self._file.readinto(samples[before:])  # type: ignore[attr-defined]
        return samples

    def spans(self, size: int = BLOCK) -> Iterator[slice]:
        return (slice(first, min(first + size, self.length)) for first in range(0, self.length, size))

    def levels(self) -> Floats:
        """Of each 10 ms frame, in dBFS."""
        powers = [to_float(self[span]).reshape(-1, FRAME).var(axis=1) for span in self.spans()]
        return np.asarray(10 * np.log10(np.concatenate(powers) + 10 ** (SILENCE_DB / 10)))


@contextmanager
def open_tracks(path: Path) -> Iterator[tuple[Track, Track]]:
    """Left and right, in whole frames."""
    if not path.is_file():
        raise BadInput(f"{path}: {'a folder, not an audio file' if path.is_dir() else 'no such file'}")
    with tempfile.TemporaryFile() as left_file, tempfile.TemporaryFile() as right_file:
        left, right = Track(left_file), Track(right_file)
        for first, channels in _decoded(path):
            if first + channels.shape[1] > LONGEST_HOURS * 3600 * RATE:
                raise BadInput(f"{path}: longer than the limit of {LONGEST_HOURS} hours")
            if (abs(channels) > _LOUDEST).any():
                raise BadInput(f"{path}: its samples are far beyond full scale; save it as 16-bit audio")
            left.write(first, from_float(channels[0]))
            right.write(first, from_float(channels[1]))
        left.length = right.length = left.length // FRAME * FRAME
        if not left.length:
            raise BadInput(f"{path}: the file holds no audio")
        if _correlation(left, right) > _SAME_SOUND:
            raise BadInput(f"{path}: both channels hold the same sound, so it is mono in effect; {_TWO_SIDES}")
        yield left, right


def _decoded(path: Path) -> Iterator[tuple[int, Floats]]:
    """Pieces of both channels at 16 kHz, each with its position."""
    import av

    position = 0
    try:
        with open_container(path) as container:
            stream = container.streams.audio[0]
            _check_channels(path, stream.cctx.channels)
            resampler = av.AudioResampler("fltp", rate=RATE)
            for lost_s, packed in _with_gaps(container.decode(stream)):
                position += round(lost_s * RATE)
                for frame in resampler.resample(packed):
                    yield position, np.asarray(frame.to_ndarray(), np.float32)
                    position += frame.samples
    except PermissionError:
        raise BadInput(f"{path}: permission denied") from None
    except av.FFmpegError, IndexError, ValueError:
        if position:
            raise BadInput(f"{path}: the file is truncated or damaged at {position / RATE:.1f} s") from None
        raise BadInput(f"{path}: not an audio file, or its header is truncated or damaged") from None


def _with_gaps(frames: Iterator[Any]) -> Iterator[tuple[float, Any]]:
    """Each with the time that is missing before it. WebRTC sends no packets in silence, which is what we measure."""
    expected = None
    for frame in frames:
        lost_s = 0 if expected is None or frame.time is None else frame.time - expected
        expected = None if frame.time is None else frame.time + frame.samples / frame.sample_rate
        yield lost_s if lost_s > _LOST_PACKETS_S else 0, frame
    yield 0, None  # which empties the resampler


def _check_channels(path: Path, count: int) -> None:
    if count == 1:
        raise BadInput(f"{path} is mono; {_TWO_SIDES}. Record the call with dual channels.")
    if count > 2:
        raise BadInput(f"{path} has {count} channels; {_TWO_SIDES}, and no others")


def _correlation(left: Track, right: Track) -> float:
    products = np.zeros((2, 2))
    for span in left.spans():
        products += np.cov(left[span], right[span]) * (span.stop - span.start)
    return float(abs(products[0, 1]) / (np.sqrt(products[0, 0] * products[1, 1]) + 1e-9))

"""Reads an audio file of any common format, rate, width or channel count."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from voiceagent.audio.channels import as_mono
from voiceagent.audio.container import HEADERLESS_ADVICE, find_raw_format, open_container
from voiceagent.audio.frames import RATE, Samples, from_float
from voiceagent.errors import BadInput

LONGEST_S = 1800
_RATES = range(4000, 768_001)
_UNKNOWN_SIZE = 0x7FFF0000  # a WAV written to a pipe claims at least this many bytes


def read_audio(path: Path) -> Samples:
    """Mono, at 16 kHz."""
    if not path.is_file():
        raise BadInput(f"{path}: {'a folder, not an audio file' if path.is_dir() else 'no such file'}")
    if not path.stat().st_size:
        raise BadInput(f"{path}: the file is empty")
    try:
        audio, rate = _decode_file(path)
    except PermissionError:
        raise BadInput(f"{path}: permission denied") from None
    if not len(audio):
        raise BadInput(f"{path}: the file holds no audio")
    if not audio.any():
        raise BadInput(f"{path}: the audio is pure silence, every sample zero; was the microphone muted?")
    resampled = soxr.resample(np.nan_to_num(audio / max(1, _peak(audio)), posinf=0, neginf=0), rate, RATE)
    if not len(resampled):
        raise BadInput(f"{path}: the file holds no audio")
    return from_float(as_mono(resampled))


def _decode_file(path: Path) -> tuple[NDArray[np.float32], int]:
    if find_raw_format(path):
        return _read_with_ffmpeg(path)
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError, TypeError:  # TypeError: it has a header, but is named .raw
        return _read_with_ffmpeg(path)
    with file:
        return _read_with_ffmpeg(path) if file.format == "MP3" else _read_with_libsndfile(path, file)


def _peak(audio: NDArray[np.float32]) -> float:
    return float(np.abs(audio).max(where=np.isfinite(audio), initial=0))


def _check_size(path: Path, frames: int, rate: int) -> None:
    if rate not in _RATES:
        raise BadInput(f"{path}: a rate of {rate} Hz is outside {_RATES.start} to {_RATES.stop - 1}")
    if frames > LONGEST_S * rate:
        raise BadInput(f"{path}: longer than the limit of {LONGEST_S // 60} minutes")


def _truncated(path: Path) -> BadInput:
    return BadInput(f"{path}: the file is truncated or damaged; its audio ends before its header says")


def _read_with_libsndfile(path: Path, file: Any) -> tuple[NDArray[np.float32], int]:
    claimed = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", file.extra_info)
    if claimed and int(claimed[2]) < int(claimed[1]) < _UNKNOWN_SIZE:
        raise _truncated(path)
    if re.search(r"(?i)lacks an end.of.stream|junk after the last page", file.extra_info):
        raise _truncated(path)
    if not 0 < file.frames < 2**62:  # a stream that never had its length written
        return _read_with_ffmpeg(path)
    _check_size(path, file.frames, file.samplerate)
    try:
        audio = file.read(file.frames, "float32", always_2d=True)
    except soundfile.LibsndfileError:
        raise _truncated(path) from None
    if len(audio) < file.frames:
        raise _truncated(path)
    return audio, file.samplerate


def _read_with_ffmpeg(path: Path) -> tuple[NDArray[np.float32], int]:
    import av

    pieces: list[Any] = []
    rate, frames = RATE, 0
    try:
        with open_container(path) as container:
            stream = container.streams.audio[0]
            as_floats = av.AudioResampler("fltp")
            for packed in container.decode(stream):
                for frame in as_floats.resample(packed):
                    pieces.append(frame.to_ndarray().T)
                    rate, frames = frame.sample_rate, frames + frame.samples
                    _check_size(path, frames, rate)
            estimated = container.format.name == "aac"  # raw AAC states no length
            if not estimated and frames / rate < 0.9 * (container.duration or 0) / av.time_base - 0.1:
                raise _truncated(path)
    except PermissionError:
        raise
    except av.FFmpegError, IndexError, OSError:
        if pieces:
            raise _truncated(path) from None
        cause = "not an audio file, or its header is missing, truncated or damaged"
        raise BadInput(f"{path}: {cause}. If it has no header, {HEADERLESS_ADVICE}") from None
    return np.concatenate(pieces or [np.zeros((0, 1), np.float32)]), rate

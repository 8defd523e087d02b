"""How a simulated caller sounds: speech at a set level, and any noise below it."""

import os
import re
from contextlib import aclosing
from pathlib import Path

import numpy as np
import soxr

from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, Floats, Samples, from_float, to_float
from voiceagent.errors import BadInput
from voiceagent.providers.protocols import TTS
from voiceagent.text.pronounce import pronounce

_SPEECH_DB = -24.0
_SLOPES = {"white": 0.0, "pink": 0.5, "brown": 1.0}  # of each built-in noise's amplitude against frequency
_NOISE_S = 20
_LOWEST_HZ = 50
_BETWEEN_DIGITS = re.compile(r"(?<=\b\d) (?=\d\b)")


async def speak(tts: TTS, text: str, language: str, pitch: float) -> Samples:
    # A voice rushes through the digits of a code, where a caller gives each its time.
    dictated = _BETWEEN_DIGITS.sub(", ", pronounce(text)) if language == "en" else text
    async with aclosing(tts.synthesize(dictated)) as stream:
        pieces = [speech async for speech in stream]
    audio = np.concatenate([to_float(piece.samples) for piece in pieces] or [np.zeros(0, np.float32)])
    if not audio.any():
        raise BadInput(f"the caller's voice cannot say {text!r}; is it in the agent's `language`?")
    return _at_level(soxr.resample(audio, pieces[0].rate * pitch, RATE), _SPEECH_DB)


def background(noise: str, snr_db: float, folder: Path) -> Samples:
    """`noise` is a built-in kind, or an audio file relative to `folder`."""
    path = folder / os.path.expanduser(noise.replace("\\", "/"))  # noqa: PTH111 - pathlib raises for an unknown user
    if noise in _SLOPES:
        sound = _coloured(_SLOPES[noise])
    elif path.exists():
        sound = to_float(read_audio(path))
    else:
        raise BadInput(f"noise: there is no file {path}, and the built-in kinds are {', '.join(_SLOPES)}")
    return _at_level(sound - sound.mean(), _SPEECH_DB - snr_db)


def _coloured(slope: float) -> Floats:
    white = np.random.default_rng(0).normal(size=_NOISE_S * RATE)
    hertz = np.maximum(np.fft.rfftfreq(len(white), 1 / RATE), _LOWEST_HZ)
    return np.fft.irfft(np.fft.rfft(white) / hertz**slope)


def _at_level(audio: Floats, level_db: float) -> Samples:
    return from_float(audio * 10 ** (level_db / 20) / (audio.std() + 1e-9))

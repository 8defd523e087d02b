"""The pitch of a frame, and how pitch and loudness moved just before a pause."""

import math
from collections import deque

import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, silence
from voiceagent.events import Prosody

_WINDOW, _FFT = 4 * FRAME, 1024
_SHORTEST, _LONGEST = RATE // 400, RATE // 65  # a voice's period, in samples
_PERIODIC = 0.6
_TAPER = np.hanning(_WINDOW)
_TAPER_LIKENESS = np.correlate(_TAPER, _TAPER, "full")[_WINDOW - 1 :][:_LONGEST] / _TAPER.dot(_TAPER)
_HERTZ = np.fft.rfftfreq(_FFT, 1 / RATE)
_BAND = (_HERTZ > 100) & (_HERTZ < 2000)
_HANDICAP = np.linspace(0, 0.2, _LONGEST - _SHORTEST)  # twice the period fits as well as the period does
_REMEMBERED = 500  # frames of speech
_OCTAVE_ERROR = 9  # semitones from the median


def semitones(window: Samples) -> float:
    """Above 100 Hz; NaN for a sound that has no pitch."""
    likeness = np.fft.irfft(np.abs(np.fft.rfft(window * _TAPER, _FFT)) ** 2 * _BAND)[:_LONGEST]
    likeness /= (likeness[0] + 1e-9) * _TAPER_LIKENESS
    period = _SHORTEST + int((likeness[_SHORTEST:] - _HANDICAP).argmax())
    return 12 * math.log2(RATE / period / 100) if likeness[period] > _PERIODIC else math.nan


class Contour:
    def __init__(self) -> None:
        self.steady = 0  # frames for which the latest sound has held a pitch
        self._window = deque([silence(FRAME)] * (_WINDOW // FRAME), _WINDOW // FRAME)
        self._speech: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)  # level and pitch
        self.pitch = math.nan

    def add(self, frame: Samples, level_db: float, sounding: bool) -> None:
        self._window.append(frame)
        pitch = semitones(np.concatenate(self._window)) if sounding else math.nan
        self.steady, self.pitch = self.steady + 1 if abs(pitch - self.pitch) < 1.5 else 0, pitch
        if sounding:
            self._speech.append((level_db, pitch if self.steady else math.nan))

    def forget(self) -> None:
        self._speech.clear()

    def ending(self) -> Prosody:
        if not self._speech:
            return Prosody()
        levels, pitches = np.transpose(self._speech)
        found = {
            "pitchless": np.isnan(pitches[-30:]).mean(),
            "fade_db": levels[-20:].mean() - np.percentile(levels, 90),
            "stress_db": levels[-25:].max() - levels.max(),
        }
        if len(pitches := pitches[~np.isnan(pitches)]):
            pitches = pitches[abs(pitches - np.median(pitches)) < _OCTAVE_ERROR]
        if len(pitches) >= 20:
            last = np.median(pitches[-7:])
            found["pitch"], found["above_bottom"] = last - np.median(pitches), last - np.percentile(pitches, 10)
            found["rise"], found["movement"] = last - np.median(pitches[-20:-10]), pitches[-30:].std()
        return Prosody(**{name: round(float(value), 2) for name, value in found.items()})

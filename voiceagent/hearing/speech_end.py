"""Finds the user's last syllable in the microphone track, whatever the VAD made of it."""

from collections.abc import Callable

import numpy as np

from voiceagent.audio.frames import FRAME, RATE, Samples, to_float
from voiceagent.events import Paused, PlaybackStarted
from voiceagent.turns.timing import Turn

type Between = Callable[
    [float, float], tuple[Samples, float]
]  # a call's two tracks, and the time of their first sample

LOOK_BACK_S = 3.0
LOOK_AHEAD_S = 0.5
_VOICE_BAND = slice(2, 76)  # 200 to 7,500 Hz, in a 10 ms frame's bins
_ABOVE_NOISE_DB = 12
_BELOW_PEAK_DB = 39
_SHORTEST_SOUND = 3  # frames: less is a click


def true_speech_end(turn: Turn, call_between: Between) -> float:
    if not turn.stopped:
        return turn.speech_end
    start = max(turn.onset, turn.speech_end - LOOK_BACK_S)
    # A soft last sound may outlast the pause that the VAD saw. Stop before an echo or new speech.
    later = [e.started for e in turn.all(PlaybackStarted)] + [e.at - 0.1 for e in turn.all(Paused)]
    tracks, start = call_between(start, min([turn.speech_end + LOOK_AHEAD_S, *later]))
    end = last_syllable(tracks[:, 0])
    return turn.speech_end if end is None else start + end


def last_syllable(mic: Samples) -> float | None:
    """Seconds into audio that ends in a pause."""
    frames = to_float(mic[: len(mic) // FRAME * FRAME]).reshape(-1, FRAME)
    if len(frames) < 2 * _SHORTEST_SOUND:
        return None
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))[:, _VOICE_BAND]) ** 2
    levels = 10 * np.log10(power.sum(axis=1) + 1e-10)
    noise = np.median(levels[-10:])
    loud = levels > max(noise + _ABOVE_NOISE_DB, levels.max() - _BELOW_PEAK_DB)
    sounds = np.flatnonzero(np.convolve(loud, np.ones(_SHORTEST_SOUND), "valid") == _SHORTEST_SOUND)
    return float(sounds[-1] + _SHORTEST_SOUND) * FRAME / RATE if len(sounds) else None

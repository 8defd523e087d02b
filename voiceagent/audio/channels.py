"""Makes one channel of a file's several, so that the speech in any of them is heard."""

import numpy as np
from numpy.typing import NDArray

from voiceagent.audio.frames import Floats
from voiceagent.audio.silero import STEP, speech_chances

_SPEECH = 0.85
_LASTING = 5  # steps: music fools Silero for a moment
_AROUND = 15  # steps before and after speech in which its channel is kept
_USUAL_PEAK = 0.3  # each channel is judged at this level, however it was recorded
_SAME_SOUND = 0.7  # correlation


def as_mono(audio: Floats) -> Floats:
    """Of 16 kHz audio, with a column for each channel. At each moment it is the mean of those that hold speech."""
    if audio.shape[1] == 1:
        return audio[:, 0]
    speaking = {number: _speaking(channel) for number, channel in enumerate(audio.T)}
    chosen: list[int] = []
    for number in sorted(speaking, key=lambda number: -_clarity(audio[:, number])):
        for clearer in chosen:
            if speaking[number].any() and _is_copy(audio[:, number], audio[:, clearer]):
                speaking[number] &= ~speaking[clearer]  # it still counts where it alone has speech
        if speaking[number].any():
            chosen.append(number)
    if not chosen:
        return _plain_mix(audio)
    active = np.array([speaking[number] for number in chosen])
    steps = np.flatnonzero(active.any(axis=0))  # between these, one channel fades into the next
    shares = active[:, steps] / active[:, steps].sum(axis=0)
    mono = np.zeros(len(audio), np.float32)
    for number, share in zip(chosen, shares, strict=True):
        mono += audio[:, number] * np.interp(np.arange(len(audio)), (steps + 0.5) * STEP, share)
    return mono


def _speaking(channel: Floats) -> NDArray[np.bool_]:
    chances = speech_chances(channel * (_USUAL_PEAK / (np.percentile(np.abs(channel), 99.9) + 1e-3)))
    lasting = np.convolve(chances, np.ones(_LASTING) / _LASTING)[: len(chances)]
    return np.convolve(lasting > _SPEECH, np.ones(2 * _AROUND + 1))[_AROUND:-_AROUND] > 0


def _clarity(channel: Floats) -> float:
    """How far its loud moments stand above its quiet ones."""
    powers = np.pad(channel, (0, -len(channel) % STEP)).reshape(-1, STEP).var(axis=1)
    quiet, loud = np.percentile(powers, [10, 95])
    return float(loud / (quiet + 1e-8))


def _is_copy(first: Floats, second: Floats) -> bool:
    return bool(abs(np.corrcoef(first, second)[0, 1]) > _SAME_SOUND)


def _plain_mix(audio: Floats) -> Floats:
    mono, loudest = audio.mean(axis=1), audio[:, audio.std(axis=0).argmax()]
    return loudest if mono.std() < loudest.std() / 2 else mono  # the channels may cancel out, or most be empty

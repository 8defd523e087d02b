"""Whether the speech sounds unfinished, read off what Whisper's encoder made of its last moments.

That costs one product, since the encoder has run anyway. scripts/train_endpointer.py finds the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from voiceagent.audio.frames import Floats

TRAINED_ON = "openai/whisper-base", "en"
WEIGHTS = Path(__file__).with_suffix(".npy")  # one for each number of the ending, and then the bias
_SPAN = 15  # of the encoder's frames, which last 20 ms
_PAUSE = 5  # of them have passed since the speech ended


def ending(heard: Floats, frames: int) -> Floats:
    """The means before and after the end of speech. `heard` is by head, frame and feature."""
    end = max(1, frames - _PAUSE)
    spans = heard[:, max(0, end - _SPAN) : end], heard[:, end : end + _SPAN]
    return np.concatenate([span.mean(axis=1).ravel() for span in spans])


def odds_of_more(found: Floats) -> float:
    weights = _weights()
    return round(float(found @ weights[:-1] + weights[-1]), 2)


@cache
def _weights() -> Floats:
    return np.asarray(np.load(WEIGHTS))

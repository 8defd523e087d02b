"""How alike two voices are, by Resemblyzer's speaker encoder. scripts/convert_voice_encoder.py makes the model.

This is a hint and no identification: on a second of speech it is wrong about one time in twelve.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from voiceagent.audio.frames import Floats, Samples, to_float
from voiceagent.providers.local.mel import mel_power

_BANDS = 40
_LEVEL = 10 ** (-22 / 20)
_MOST_FRAMES = 200  # each takes a tenth of a millisecond


@cache
def _model() -> Any:
    from voiceagent.inference import session

    return session(Path(__file__).with_name("voiceprint.onnx"), threads=1)


def voiceprint(frames: Sequence[Samples]) -> Floats:
    """Of the latest frames. The product of two prints is about 0.75 for one speaker, and 0.5 for two."""
    audio = to_float(np.concatenate(frames[-_MOST_FRAMES:]))
    mel = mel_power(audio * (_LEVEL / (audio.std() + 1e-9)), _BANDS)
    [found] = _model().run(None, {"mel": np.ascontiguousarray(mel.T[:, None], np.float32)})
    return np.asarray(found.ravel() / (np.linalg.norm(found) + 1e-9))

"""The chance that a sound is speech, by Silero VAD.

The model is silero_vad_16k_sequence.onnx from its makers' package, silero-vad 6.3. It is kept here because a replay
must need no download, and must decide as the call did however the libraries move on.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voiceagent.audio.frames import Floats, Samples, silence, to_float

STEP, _CONTEXT = 512, 64  # samples
_AT_ONCE = 512  # steps
_BLANK = np.zeros((1, 1, 128), np.float32)


@cache
def _model() -> Any:
    from voiceagent.inference import session

    return session(Path(__file__).with_name("silero.onnx"), threads=1)


def speech_chances(audio: Floats) -> Floats:
    """One for each step of a whole file, at 16 kHz."""
    padded = np.pad(audio, (_CONTEXT, -len(audio) % STEP)).astype(np.float32)
    windows = sliding_window_view(padded, _CONTEXT + STEP)[::STEP]
    state, chances = {"h": _BLANK, "c": _BLANK}, []
    for first in range(0, len(windows), _AT_ONCE):
        given = np.ascontiguousarray(windows[first : first + _AT_ONCE])
        found, state["h"], state["c"] = _model().run(None, {"input": given, **state})
        chances.append(found)
    return np.concatenate(chances)


class Silero:
    def __init__(self) -> None:
        self._model = _model()
        self._unread = silence(_CONTEXT)
        self._state = {"h": _BLANK, "c": _BLANK}
        self._chance = 0.0

    def process(self, frame: Samples, resting: bool) -> float:
        """It changes every 32 ms. While `resting`, where nothing happens, the model is not run."""
        self._unread = np.concatenate([self._unread, frame])
        if len(self._unread) >= _CONTEXT + STEP:
            window, self._unread = self._unread[: _CONTEXT + STEP], self._unread[STEP:]
            self._chance = 0 if resting else self._read(window)
        return self._chance

    def forget(self) -> None:
        self._state = {"h": _BLANK, "c": _BLANK}

    def _read(self, window: Samples) -> float:
        chances, self._state["h"], self._state["c"] = self._model.run(
            None, {"input": to_float(window)[None], **self._state}
        )
        return float(chances[0])

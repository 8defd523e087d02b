"""Subtracts the predicted echo, and asks a small network whether what is left is still that echo.

Subtraction takes seconds to learn a room, and a cheap speaker distorts, so some is always left. The network
knows how much to expect. scripts/train_echo.py makes its weights.
"""

from functools import cache
from importlib import resources

import numpy as np

from voiceagent.audio.frames import Floats, Samples, from_float, level_db, to_float
from voiceagent.hearing.echo import Filtered
from voiceagent.hearing.room.clues import ClueFinder, Clues
from voiceagent.hearing.room.path import EchoPath

RINGS_FOR = 100  # frames after the speaker's last sound
# Log-odds that a frame is no echo: to believe it while the room is new, to believe it later, and to go on believing it.
_SURE_AT_FIRST, _SURE, _STILL = 5.0, 3.0, -1.0
_NEW_FOR = 200  # frames of loud playing
_LOUD_DB, _SILENT_DB, _NO_LEAK_DB = -35.0, -62.0, -40.0
_FADES_DB = 0.2  # each frame
_PROVEN, _DISPROVEN = 70, 20  # frames


class Remainder:
    """What subtraction leaves of each frame, and the clues to what that is."""

    def __init__(self) -> None:
        self._path, self._finder = EchoPath(), ClueFinder()
        self._gain = 0.0  # the running power that subtracting has removed

    def process(self, mic: Floats, speaker: Floats) -> tuple[Floats, Clues]:
        expected = self._path.expected(mic, speaker)
        left = mic - expected
        # With headphones there is no echo, and a user's first words mislead the path.
        self._gain = 0.9 * self._gain + float(mic @ mic - left @ left)
        return left if self._gain > 0 else mic, self._finder.find(mic, speaker, expected, self._path)


class RoomFilter:
    def __init__(self) -> None:
        self._remainder = Remainder()
        self._network = _Network()
        self._silent_for = RINGS_FOR
        self._is_other_sound = False
        self._played_db = _SILENT_DB  # the speaker's recent peak
        self._played_for = 0
        self._unechoed = 0  # frames of loud playing in a row, of which the microphone had nothing
        self._echoed = 0  # such frames since then, of which it had something

    def process(self, mic: Samples, speaker: Samples) -> Filtered:
        """One frame."""
        self._silent_for = 0 if speaker.any() else self._silent_for + 1
        if self._silent_for > RINGS_FOR:
            self._is_other_sound = False
            return Filtered(mic, level_db(mic))
        mic_db, speaker_db = level_db(mic), level_db(speaker)
        if self._has_no_echo(mic_db, speaker_db):
            return Filtered(mic, mic_db)
        left, clues = self._remainder.process(to_float(mic), to_float(speaker))
        odds = self._network.step(clues)
        self._played_for += speaker_db > _LOUD_DB
        sure = _SURE_AT_FIRST if self._played_for < _NEW_FOR else _SURE
        self._is_other_sound = odds > (_STILL if self._is_other_sound else sure)
        samples = from_float(left)  # not quieted: that costs the recogniser the start of a word
        return Filtered(samples, level_db(samples), not self._is_other_sound)

    def _has_no_echo(self, mic_db: float, speaker_db: float) -> bool:
        """As with headphones or most phones. Nothing then has to be worked out."""
        self._played_db = max(speaker_db, self._played_db - _FADES_DB)
        has_nothing = mic_db < max(self._played_db + _NO_LEAK_DB, _SILENT_DB)
        if self._unechoed >= _PROVEN:
            self._echoed += speaker_db > _LOUD_DB and not has_nothing
            if self._echoed < _DISPROVEN:
                return True
            self._echoed = 0
        self._unechoed = self._unechoed + (speaker_db > _LOUD_DB) if has_nothing else 0
        return False


class _Network:
    """The same two layers for every band, and then a gated recurrent unit."""

    def __init__(self) -> None:
        self._weights = _shipped()
        self._state = np.zeros(len(self._weights["back.bias"]) // 3, np.float32)

    def step(self, clues: Clues) -> float:
        """The log-odds that the frame is no echo."""
        bands = np.maximum(self._layer("band", np.maximum(self._layer("clue", clues.by_band), 0)), 0)
        frame = np.maximum(self._layer("frame", np.concatenate([bands.ravel(), clues.overall])), 0)
        new, old = self._layer("forth", frame).reshape(3, -1), self._layer("back", self._state).reshape(3, -1)
        reset, keep = _sigmoid(new[:2] + old[:2])
        self._state = keep * self._state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        return float(self._layer("verdict", np.concatenate([self._state, frame]))[0])

    def _layer(self, name: str, given: Floats) -> Floats:
        output: Floats = given @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return output


@cache
def _shipped() -> dict[str, Floats]:
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file:
        return dict(np.load(file))


def _sigmoid(odds: Floats) -> Floats:
    return np.asarray((np.tanh(odds / 2) + 1) / 2)

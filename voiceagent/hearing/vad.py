"""`vad.model = "webrtc"`: webrtcvad, gated on how far a frame stands above the noise.

Old recordings replay through this, so it must go on deciding as it does.
"""

import webrtcvad

from voiceagent.audio.frames import FRAME_MS, RATE, Samples
from voiceagent.hearing.edges import Edge
from voiceagent.hearing.noise_floor import QUIETEST_FLOOR_DB, NoiseFloor
from voiceagent.hearing.prosody import Contour
from voiceagent.profile import Vad

_RANGE_DB = 30.0  # a breath or a room's ring is this far below the speech before it
_PEAK_DECAY_DB = 0.05  # a frame
# In frames:
_NEW_SPEECH = 250  # of quiet, after which what was heard before no longer matters
_VOICE = 4  # of steady pitch
_CONSONANT = 15
_LASTING = 40


class VoiceDetector:
    in_doubt = False  # it takes all speech for the user's

    def __init__(self, settings: Vad) -> None:
        self._settings = settings
        self._classifier = webrtcvad.Vad(settings.aggressiveness)
        self._peak_db = QUIETEST_FLOOR_DB
        self._floor = NoiseFloor()
        self._speaking = False
        self._run = 0  # consecutive frames that contradict `speaking`
        self.contour = Contour()
        self._quiet = self._pitchless = 0
        self._noisy = False

    def process(self, frame: Samples, level_db: float, masked: bool, replying: bool = False) -> Edge | None:
        self._floor.update(level_db, self._peak_db, replying)
        threshold = max(self._floor.db + self._settings.margin_db, self._peak_db - _RANGE_DB)
        voiced = self._classifier.is_speech(frame.tobytes(), RATE) and level_db > threshold and not masked
        self._quiet = 0 if voiced else self._quiet + 1
        if self._quiet == _NEW_SPEECH:
            self.contour.forget()
            self._noisy, self._pitchless = False, 0
        self.contour.add(frame, level_db, voiced)
        if self._is_lasting_noise(voiced, replying):
            voiced = False
        self._peak_db -= _PEAK_DECAY_DB
        if voiced:
            self._peak_db = max(self._peak_db, level_db)

        self._run = 0 if voiced == self._speaking else self._run + 1
        if self._run * FRAME_MS < (self._settings.pause_ms if self._speaking else self._settings.start_ms):
            return None
        frames, self._speaking, self._run = self._run, voiced, 0
        return Edge("start", frames) if voiced else Edge("pause", frames, self.contour.ending())

    def start_late(self) -> bool:
        """Speech is known to have begun, though it may be over. Whether that is news."""
        news, self._speaking, self._run = not self._speaking, True, 0
        return news

    def cut_off(self) -> bool:
        """No more will be heard for now. Whether that ends some speech."""
        was_speaking, self._speaking, self._run = self._speaking, False, 0
        return was_speaking

    def _is_lasting_noise(self, sounding: bool, replying: bool) -> bool:
        """Typing or rain must not hold a reply up: once sound has gone on without a pitch, only a voice counts."""
        if not replying:  # or the silence after a turn would count, and the next word would pass for noise
            self._noisy, self._pitchless = False, 0
        elif self.contour.steady >= _VOICE:
            self._pitchless = 0
        elif sounding or self._pitchless:
            self._pitchless += 1
        self._noisy |= sounding and self._pitchless > _LASTING
        return self._noisy and not (self.contour.steady >= _VOICE or 0 < self._pitchless < _CONSONANT)

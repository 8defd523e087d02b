"""Finds where the user's speech starts and pauses.

Silero knows speech from noise, but is 50 to 200 ms late at both ends of it. So levels place the edges. A sound that
stands out from all the recent noise starts speech at once, and is taken back if Silero never agrees.
"""

import math
from collections import deque

from voiceagent.audio.frames import Samples, frames_in
from voiceagent.audio.silero import Silero
from voiceagent.events import Prosody
from voiceagent.hearing.edges import Edge, EdgeKind
from voiceagent.hearing.foreground.benefit import Benefit
from voiceagent.hearing.foreground.bystanders import BackgroundTalk, Moment, Overheard
from voiceagent.hearing.foreground.din import Din
from voiceagent.hearing.noise_floor import QUIETEST_FLOOR_DB, NoiseFloor
from voiceagent.hearing.prosody import Contour
from voiceagent.profile import Vad

# Silero's chances. The murmur of a café reaches 0.8.
_POSSIBLE, _LIKELY, _SURE = 0.3, 0.5, 0.9
_RANGE_DB = 30.0  # a breath or a room's ring is this far below the speech before it
_PEAK_DECAY_DB = 0.05  # a frame
_STANDS_OUT_DB = 3.0
_MASKED_BY = 32  # so that Silero does not hear the echo as speech
_CLEAR_DB = 25.0  # above the floor
# In frames:
_VOICE = 4  # of steady pitch
_CONSONANT = 15
_FLOOR_KNOWN = 50
_RESTS_AFTER = 50  # with nothing above the floor
_CONVINCED = 8  # the start of any sound fools Silero for a moment
_NEW_SPEECH = 250  # of quiet, after which what was heard before no longer matters
_PAUSE_IN_NOISE = 24  # in which a soft last syllable can hide
_PAUSE_IN_DOUBT = 35  # so that enough of a voice is heard before its words may end a reply
_LATEST_BELIEF = 25
_FADING = 20  # that a word goes on after its last loud frame
_NEVER = -(10**9)


class SpeechDetector:
    def __init__(self, settings: Vad) -> None:
        self._margin_db = settings.margin_db
        self._to_start, self._to_pause = frames_in(settings.start_ms), frames_in(settings.pause_ms)
        self._silero, self._floor, self._din, self._talk = Silero(), NoiseFloor(), Din(), BackgroundTalk()
        self.contour = Contour()
        self._peak_db = QUIETEST_FLOOR_DB
        self._speaking = False
        self._run = 0  # consecutive frames that contradict `speaking`
        # Frames are counted, and these are the last in which there was each thing.
        self._now = 0
        self._sound = self._voiced = self._steady = self._pitched = self._speechlike = self._speech_end = _NEVER
        self._benefit = Benefit()
        self._believed = False  # that the sound since the last start is speech
        self._convincing = 0  # frames of that sound
        self._starts: deque[tuple[int, int]] = deque(maxlen=100)  # each onset, and the end of the speech before it
        self._ending = Prosody()
        self._next_start: int | None = None

    @property
    def in_doubt(self) -> bool:
        return self._speaking and (not self._believed or self._talk.in_doubt)

    def process(self, frame: Samples, level_db: float, masked: bool, replying: bool = False) -> Edge | None:
        """A `masked` frame is an echo or a tone."""
        self._now += 1
        if level_db > self._floor.db + self._margin_db / 2:
            self._sound = self._now
        # Its memory of a clear voice makes it doubt a soft one. Over a reply, doubt keeps noise from holding that up.
        if self._now > self._sound + _NEW_SPEECH and not replying:
            self._silero.forget()
        resting = self._now > self._sound + _RESTS_AFTER
        chance = self._silero.process(frame // _MASKED_BY if masked else frame, resting)
        in_speech = self._speaking and self._believed and (chance > _POSSIBLE or self._benefit.glides)
        if not (masked or in_speech):
            self._floor.update(level_db, self._peak_db, replying)
        voiced = self._weigh(frame, -math.inf if masked else level_db, chance)
        self._talk.pass_time(self._now, level_db, chance > _LIKELY and not masked, counts=self._speaking or voiced)
        is_speech = voiced and self._believed and self._speaking
        overheard = self._talk.hear(Moment(self._now, level_db, frame)) if is_speech else None
        return self._take_back(overheard) if overheard else self._edge(voiced, chance, replying)

    def start_late(self) -> bool:
        """Speech is known to have begun, though it may be over. Whether that is news."""
        news, self._speaking, self._believed, self._run = not self._speaking, True, True, 0
        return news

    def cut_off(self) -> bool:
        """In place of `process`, for a frame that is not heard. Whether that ends some speech."""
        self._now += 1
        was_speaking, self._next_start = self._speaking, None
        if was_speaking:
            self._pause(self._now)
        self._run = 0
        return was_speaking

    def _weigh(self, frame: Samples, level_db: float, chance: float) -> bool:
        """Whether the frame is part of the user's speech."""
        floor_db = self._floor.db
        least_db = max(self._peak_db - _RANGE_DB, self._talk.least_db(self._speaking))
        loud = level_db > max(floor_db + self._margin_db, least_db)
        stands_out = level_db > self._din.loudest_db + _STANDS_OUT_DB
        has_pitch = self._now <= self._pitched + _CONSONANT
        if chance > _POSSIBLE or has_pitch:
            self._speechlike = self._now
        if chance > (_POSSIBLE if self._speaking else _SURE):
            softest_db = max(floor_db + self._margin_db / 2, QUIETEST_FLOOR_DB + self._margin_db)
            voiced = level_db > max(softest_db, self._din.usual_db + 1, least_db)
        elif chance > _LIKELY or has_pitch:
            voiced = loud and level_db > self._din.usual_db + _STANDS_OUT_DB
        else:
            trails_off = self._speaking and self._believed and self._now > self._speechlike + _CONSONANT
            voiced = loud and stands_out and not trails_off

        if self._now == self._voiced + _NEW_SPEECH:
            self.contour.forget()
        has_benefit = loud and self._benefit.is_due(self._peak_db - level_db, stands_out)
        self.contour.add(frame, level_db, voiced or has_benefit)
        if self.contour.steady >= _VOICE / 2:
            self._steady = self._now
        if self.contour.steady >= _VOICE and has_benefit:
            self._pitched = self._now

        clear = self._now > _FLOOR_KNOWN and stands_out and level_db > floor_db + _CLEAR_DB
        needed = _LIKELY if clear or has_benefit or self._benefit.hushed else _SURE
        self._convincing += (voiced or self._speaking) and chance > needed
        self._believed |= self._convincing >= _CONVINCED or (voiced and self._pitched == self._now)
        # A call may open with a word, and only then show that the room is silent.
        self._believed |= self._speaking and self._benefit.is_due_to_any and self._now < self._steady + _CONSONANT
        self._remember(level_db, voiced, chance)
        return voiced

    def _remember(self, level_db: float, voiced: bool, chance: float) -> None:
        self._peak_db -= _PEAK_DECAY_DB
        if voiced:
            self._voiced = self._now
        if voiced and self._believed:
            self._peak_db = max(self._peak_db, level_db)
        if level_db > -math.inf:
            self._din.update(level_db, may_be_speech=self._speechlike == self._now and (voiced or chance > _SURE))
            self._benefit.update(level_db, chance > _SURE, self.contour.pitch, self.contour.steady)

    def _edge(self, voiced: bool, chance: float, replying: bool) -> Edge | None:
        if self._next_start is not None:
            self._believed = True
            return self._start(self._next_start)
        self._run = 0 if voiced == self._speaking else self._run + 1
        if not self._speaking:
            if not voiced:
                self._believed, self._convincing = False, 0
            if self._run < self._to_start:
                return None
            return self._start(self._now - self._run + 1)
        if self._run < max(self._to_pause, self._longer_pause(chance, replying)):
            return None
        return self._pause(self._now - self._run) if self._believed else self._stop("background")

    def _longer_pause(self, chance: float, replying: bool) -> int:
        """The frames of quiet that make a pause, where quiet is no proof of one."""
        if replying and self._talk.in_doubt:
            return _PAUSE_IN_DOUBT
        is_noisy = self._din.usual_db > self._peak_db - _RANGE_DB
        return _PAUSE_IN_NOISE if self._talk.is_on or (is_noisy and chance > _LIKELY) else 0

    def _start(self, onset: int) -> Edge:
        self._speaking, self._run, self._next_start = True, 0, None
        self._starts.append((onset, self._speech_end))
        return Edge("start", self._now - onset + 1)

    def _take_back(self, overheard: Overheard) -> Edge:
        self._next_start = overheard.until
        # The talk began as the speech around it did, which is a little before it was believed.
        before_the_start = [end for onset, end in self._starts if onset <= overheard.since <= onset + _LATEST_BELIEF]
        self._speech_end = before_the_start[0] if before_the_start else overheard.since + _FADING
        return self._stop("background")

    def _pause(self, speech_end: int) -> Edge:
        self._speech_end, self._ending = speech_end, self.contour.ending()
        return self._stop("pause")

    def _stop(self, kind: EdgeKind) -> Edge:
        self._speaking, self._believed, self._convincing, self._run = False, False, 0, 0
        return Edge(kind, self._now - max(self._speech_end, 0), self._ending)

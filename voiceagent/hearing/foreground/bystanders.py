"""Tells the user from talk in the background, such as a television's, by what the call has taught.

Speech about as loud as the user's is for the agent, whoever says it. Far fainter speech is too, if the voice is
theirs. Faint speech in another voice is background, and so is long talk into which a far louder voice breaks. From
then on, and until it has died away, only speech that stands above it counts.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voiceagent.audio.frames import Floats, Samples
from voiceagent.hearing.foreground.voiceprint import voiceprint

# In frames of speech:
_WINDOW, _STEP = 50, 10  # over which loudness is judged, and how often
_ENOUGH = 60  # to compare a voice
_COMPARED_EVERY = 40
_LONG = 150
_REMEMBERED = 600
_LASTING = 1200  # talk that dies away sooner may have been a soft speaker, waiting for an answer
# In frames:
_APART = 100  # of quiet between one stretch of speech and the next
_DIED_AWAY = 180
LATEST_ONSET = 150  # after which the user's breaking in is no longer looked for

_TURNS = 5
_FAINT_DB = 8  # under the speech that it follows without a break
_FAINT_ALONE_DB = 11  # under the softest of the last turns
_AT_THE_MICROPHONE_DB = -26.0  # speech this loud is not doubted, however loud the user was
_TO_START_DB, _TO_GO_ON_DB = 7, 3  # above the talk
# For so many frames of it, a voice that is less like the user's than this is another's.
_HEARD_FOR, _LEAST_LIKENESS = (60, 100, 150, 200, 300), (0.42, 0.51, 0.58, 0.63, 0.68)
_UNDER_DB, _BENEFIT = (4, 11), (-0.2, 0)  # and less still if it is hardly fainter, as when a sentence trails off
# A voice that is so much louder, and no more alike than this, has broken in. People raise their own by less.
_RISE_DB, _JOINING_LIKENESS = (10, 15), (0.4, 0.6)


class Moment(NamedTuple):
    frame: int
    level_db: float
    samples: Samples


class Overheard(NamedTuple):
    """The speech from frame `since` was background; up to frame `until`, if the user has broken in."""

    since: int
    until: int | None = None


class _Suspicion:
    """About the faint speech from frame `since`."""

    def __init__(self, since: int) -> None:
        self.since = since
        self.steps = 0
        self.user: Floats | None = None


class BackgroundTalk:
    def __init__(self) -> None:
        self._stretch: deque[Moment] = deque(maxlen=_REMEMBERED)  # speech with no long pause in it
        self._loudness: list[float] = []  # of the stretch, at each step
        self._count = self._began = 0
        self._doubt: _Suspicion | None = None
        self._joined: int | None = None  # the frame at which the stretch became far louder
        self._user: list[Moment] = []  # their last words
        self._users_db: deque[float] = deque(maxlen=_TURNS)
        self._talk: deque[float] = deque(maxlen=_REMEMBERED)  # its levels
        self._talk_db = -math.inf
        self._talk_count = self._talk_heard_at = 0

    @property
    def is_on(self) -> bool:
        return bool(self._talk)

    @property
    def in_doubt(self) -> bool:
        """Whether the speech so far is all faint, and may yet prove to be background."""
        return 0 < self._count < _LONG and self._is_faint_from_the_start(_loudness(self._stretch))

    def least_db(self, speaking: bool) -> float:
        return self._talk_db + (_TO_GO_ON_DB if speaking else _TO_START_DB)

    def pass_time(self, frame: int, level_db: float, is_speech: bool, counts: bool) -> None:
        """Each frame. It `counts` if it is inside speech that is taken for the user's."""
        if self._stretch and frame > self._stretch[-1].frame + _APART:
            self._begin_again(list(self._stretch))
        if not self._talk:
            return
        if is_speech:
            self._talk_heard_at = frame
        if is_speech and not counts:
            self._add_to_talk([level_db])
        elif frame > self._talk_heard_at + _DIED_AWAY:
            if self._talk_count < _LASTING:  # so that they are heard when they try again
                self._users_db.append(self._talk_db)
            self._talk.clear()
            self._talk_db, self._talk_count = -math.inf, 0

    def hear(self, moment: Moment) -> Overheard | None:
        """Each frame of speech that is taken for the user's."""
        if not self._stretch:
            self._began = moment.frame
        self._stretch.append(moment)
        self._count += 1
        if self._count % _STEP or self._count < _WINDOW / 2:
            return None
        moments = list(self._stretch)
        self._loudness = [*self._loudness[-_REMEMBERED:], _loudness(moments[-_WINDOW:])]
        return self._faint_and_strange(moments) or self._broken_into(moments)

    def _is_faint_from_the_start(self, level_db: float) -> bool:
        return level_db < min(min(self._users_db, default=-math.inf) - _FAINT_ALONE_DB, _AT_THE_MICROPHONE_DB)

    def _faint_and_strange(self, moments: list[Moment]) -> Overheard | None:
        recent_db, loudest_db = self._loudness[-1], max(self._loudness)
        all_faint = self._is_faint_from_the_start(_loudness(moments))
        if not all_faint and recent_db > min(loudest_db - _FAINT_DB, _AT_THE_MICROPHONE_DB):
            self._doubt = None
            return None
        if not self._doubt or (self._doubt.since == self._began) != all_faint:
            loud = [moment.frame for moment in moments if moment.level_db > recent_db + _TO_START_DB]
            self._doubt = _Suspicion(self._began if all_faint else max(loud, default=moments[-1].frame) + 1)
        doubt = self._doubt
        before, faint = _split(moments, doubt.since)
        user = before if doubt.since > self._began else self._user
        if len(faint) < _ENOUGH or len(user) < _ENOUGH / 3:
            return None
        doubt.steps += 1
        if (doubt.steps - 1) * _STEP % _COMPARED_EVERY:
            return None
        if doubt.user is None:
            doubt.user = _print(user)
        under_db = _loudness(user) - _loudness(faint)
        heard_for = min(len(faint), max(2 * len(user), len(faint) / 2))  # one word of the user's says little too
        least = np.interp(heard_for, _HEARD_FOR, _LEAST_LIKENESS) + np.interp(under_db, _UNDER_DB, _BENEFIT)
        if doubt.user @ _print(faint) > least:
            return None
        self._found_talk(faint, moments[-1].frame)
        self._begin_again(before)
        return Overheard(doubt.since)

    def _broken_into(self, moments: list[Moment]) -> Overheard | None:
        earlier = self._loudness[: -_WINDOW // _STEP]
        if self._joined is None and len(earlier) * _STEP >= _LONG and self._loudness[-1] > max(earlier) + _FAINT_DB:
            loud_db = max(earlier) + _FAINT_DB / 2
            self._joined = next(moment.frame for moment in moments[-_WINDOW:] if moment.level_db > loud_db)
        if self._joined is None:
            return None
        before, since = _split(moments, self._joined)
        if len(since) < _ENOUGH:
            return None
        overheard, self._joined = Overheard(self._began, until=self._joined), None
        if since[-1].frame > since[0].frame + LATEST_ONSET or not _is_talked_over(before, since):
            return None
        self._found_talk(before, moments[-1].frame)
        self._stretch, self._loudness = deque(since, _REMEMBERED), self._loudness[-1:]
        self._began, self._count, self._doubt = since[0].frame, len(since), None
        return overheard

    def _found_talk(self, talk: list[Moment], now: int) -> None:
        self._talk_heard_at = now
        self._add_to_talk([moment.level_db for moment in talk])

    def _add_to_talk(self, levels: list[float]) -> None:
        self._talk += levels
        self._talk_count += len(levels)
        if len(levels) > 1 or not self._talk_count % _STEP:
            self._talk_db = _high(self._talk)

    def _begin_again(self, users_speech: list[Moment]) -> None:
        if len(users_speech) >= _ENOUGH:  # an "mm-hm" teaches nothing
            self._user = users_speech
            self._users_db.append(_loudness(users_speech))
        self._stretch.clear()
        self._loudness, self._count, self._doubt, self._joined = [], 0, None, None


def _is_talked_over(before: list[Moment], since: list[Moment]) -> bool:
    if _loudness(before) > _AT_THE_MICROPHONE_DB:
        return False
    most_alike = np.interp(_loudness(since) - _loudness(before), _RISE_DB, _JOINING_LIKENESS)
    return bool(_print(before) @ _print(since) <= most_alike)


def _split(moments: list[Moment], frame: int) -> tuple[list[Moment], list[Moment]]:
    count = sum(moment.frame < frame for moment in moments)
    return moments[:count], moments[count:]


def _print(moments: list[Moment]) -> Floats:
    return voiceprint([moment.samples for moment in moments])


def _loudness(moments: Sequence[Moment]) -> float:
    return _high([moment.level_db for moment in moments])


def _high(levels: Sequence[float]) -> float:
    """That of the stressed vowels."""
    return sorted(levels)[len(levels) * 9 // 10]

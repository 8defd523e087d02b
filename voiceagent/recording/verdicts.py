"""What a redacted recording holds in the place of words: the verdicts that were drawn from them."""

from collections import deque
from typing import Annotated

from pydantic import BaseModel, Field

from voiceagent.profile import Profile
from voiceagent.turns.endpointing import Odds, Verdict, judge
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.reading import Gist, Reader

_SAME_PAUSE_S = 0.02
_ENDING = 40  # characters of a placeholder, which tell it from any other


class JudgedPause(BaseModel):
    at: float
    odds: dict[str, tuple[Annotated[float, Field(gt=-100, lt=100)], str]]  # by `endpointing.model`


class Verdicts(BaseModel):
    gists: dict[str, Gist] = {}  # by a transcript's placeholder
    inviting: list[str] = []  # how a reply's placeholder ends, wherever a "yes" would answer it
    pauses: list[JudgedPause] = []


def ending_of(heard: str) -> str:
    return heard[-_ENDING:]


def reader_for(profile: Profile, verdicts: Verdicts | None) -> Reader:
    return _RecalledReader(profile, verdicts) if verdicts else Reader(profile)


class _RecalledReader(Reader):
    def __init__(self, profile: Profile, verdicts: Verdicts) -> None:
        super().__init__(profile)
        self._gists, self._inviting = verdicts.gists, set(verdicts.inviting)
        self._pauses = deque(verdicts.pauses)

    def gist(self, text: str) -> Gist:
        return self._gists.get(text, Gist()) if text else super().gist(text)

    def invites_a_yes(self, heard: str) -> bool:
        return ending_of(heard) in self._inviting

    def judge(self, evidence: Evidence, patience_s: float, now: float) -> Verdict:
        return judge(evidence, self._settings, self._language, patience_s, self._odds(now))

    def _odds(self, now: float) -> Odds:
        while self._pauses and self._pauses[0].at < now - _SAME_PAUSE_S:
            self._pauses.popleft()
        is_known = self._pauses and self._pauses[0].at < now + _SAME_PAUSE_S
        by_model = self._pauses.popleft().odds if is_known else {}
        return by_model.get(self._settings.model, (0, "a guess, as the redacted call never judged this pause"))

"""All that the floor makes of words. A redacted recording keeps these verdicts, and not the words."""

import re
from dataclasses import dataclass, replace

from voiceagent.languages.neutral import STOCK_PHRASE
from voiceagent.profile import Profile
from voiceagent.turns.endpointing import Verdict, judge
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.interruptions import (
    agrees,
    invites_a_yes,
    is_backchannel,
    is_objection,
    is_presence_check,
    is_unsure,
    only_approves,
)


@dataclass(frozen=True)
class Gist:
    """What some words mean if they are said over a reply. With none of these, they end it."""

    acknowledges: bool = False
    may_be_a_mumble: bool = False  # if the recogniser is unsure
    approves: bool = False
    begins_to_approve: bool = False
    agrees: bool = False
    objects: bool = False
    checks_presence: bool = False
    begins_presence_check: bool = False
    is_stock_phrase: bool = False  # a recogniser may write it for noise, however confidently

    def is_backchannel(self, confidence: float | None) -> bool:
        return self.acknowledges or (self.may_be_a_mumble and is_unsure(confidence))


class Reader:
    def __init__(self, profile: Profile) -> None:
        self._settings, self._language = profile.endpointing, profile.language
        self.composes_approvals = profile.interruptions.acknowledgements == "composed"

    def gist(self, text: str) -> Gist:
        language = self._language
        return Gist(
            acknowledges=is_backchannel(text, None, language),
            may_be_a_mumble=is_backchannel(text, 0, language),
            approves=only_approves(text, language),
            begins_to_approve=only_approves(text, language, unfinished=True),
            agrees=agrees(text, language),
            objects=is_objection(text, language),
            checks_presence=is_presence_check(text, language),
            begins_presence_check=is_presence_check(text, language, unfinished=True),
            is_stock_phrase=bool(re.fullmatch(STOCK_PHRASE, text)),
        )

    def classify_text(self, text: str, overdue_request: str) -> Gist:
        """Return the `gist` of `text`, in which a repetition of `overdue_request` counts as a presence check."""
        gist, language = self.gist(text), self._language
        if not overdue_request:
            return gist
        return replace(
            gist,
            checks_presence=gist.checks_presence or is_presence_check(text, language, request=overdue_request),
            begins_presence_check=gist.begins_presence_check
            or is_presence_check(text, language, unfinished=True, request=overdue_request),
        )

    def invites_a_yes(self, heard: str) -> bool:
        return invites_a_yes(heard, self._language)

    def judge(self, evidence: Evidence, patience_s: float, now: float) -> Verdict:
        return judge(evidence, self._settings, self._language, patience_s)

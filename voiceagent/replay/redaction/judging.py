"""Draws from a call's words every verdict that its floor could need."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from voiceagent import events as ev
from voiceagent.profile import KEYS, Profile
from voiceagent.recording.reader import Recording
from voiceagent.recording.verdicts import JudgedPause, Verdicts, ending_of
from voiceagent.replay.redaction.placeholders import Disguised
from voiceagent.turns.endpointing import Odds, Verdict, judge, log_odds, shipped_weights
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.floor import Floor
from voiceagent.turns.interruptions import is_unsure
from voiceagent.turns.reading import Gist, Reader
from voiceagent.turns.states import Silent

_MODELS = KEYS["endpointing.model"].__args__
_FEWEST_DECIMALS, _ALL_DECIMALS = 3, 17


def follow(floor: Floor, event: ev.Event) -> list[ev.Decision]:
    """What the floor decides by the time of a recorded event, and about it."""
    decisions = floor.advance(event.at)
    return decisions if isinstance(event, ev.Decision) else decisions + floor.handle(event)


def verdicts_of(
    recording: Recording, placeholders: Mapping[tuple[int, str], str], replies: Iterable[Disguised]
) -> Verdicts:
    """`placeholders` are by a transcript's turn and text."""
    earlier = recording.header.earlier
    floor = Floor(recording.profile, earlier.manners if earlier else None)
    floor.reader = reader = _NotingReader(recording.profile)
    overdue_requests: dict[int, str] = {}  # by turn
    for event in recording.events:
        follow(floor, event)
        if not isinstance(floor.state, Silent):
            overdue_requests[floor.state.turn.id] = floor.state.turn.overdue_request
    gists = dict(_gists(recording, placeholders, overdue_requests, reader))
    inviting = {
        ending_of(reply.placeholder[:new])
        for reply in (replies if any(gist.agrees for gist in gists.values()) else ())
        for old, new in reply.ends
        if reader.invites_a_yes(reply.original[:old])
    }
    return Verdicts(gists=gists, inviting=sorted(inviting), pauses=reader.pauses)


def _gists(
    recording: Recording,
    placeholders: Mapping[tuple[int, str], str],
    overdue_requests: Mapping[int, str],
    reader: Reader,
) -> Iterator[tuple[str, Gist]]:
    heard = (event for event in recording.events if isinstance(event, ev.Transcript))
    unsure = {event.text for event in heard if is_unsure(event.confidence)}
    for (turn, text), name in placeholders.items():
        gist = reader.classify_text(text, overdue_requests.get(turn, ""))
        if text not in unsure:  # it would decide nothing, and tell that the words were few
            gist = replace(gist, may_be_a_mumble=False)
        if text and gist != Gist():
            yield name, gist


class _NotingReader(Reader):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.pauses: list[JudgedPause] = []

    def judge(self, evidence: Evidence, patience_s: float, now: float) -> Verdict:
        odds = {model: self._coarse_odds(evidence, patience_s, model) for model in _MODELS}
        self.pauses.append(JudgedPause(at=now, odds=odds))
        return super().judge(evidence, patience_s, now)

    def _coarse_odds(self, evidence: Evidence, patience_s: float, model: str) -> Odds:
        """No finer than gives the same deadline: the odds are a sum over the last words, and so a hash of them."""
        settings = self._settings.model_copy(update={"model": model, "mode": "adaptive"})
        odds, sign = log_odds(evidence, self._language, shipped_weights(model))
        exact = judge(evidence, settings, self._language, patience_s, (odds, sign))
        rounded = ((round(odds, decimals), sign) for decimals in range(_FEWEST_DECIMALS, _ALL_DECIMALS))
        alike = (known for known in rounded if judge(evidence, settings, self._language, patience_s, known) == exact)
        return next(alike, (odds, sign))

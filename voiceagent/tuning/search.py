"""Finds the endpointing that waits least for a given rate of cut-offs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from voiceagent.profile import Endpointing
from voiceagent.tuning.score import Score, fixed_timer, policy_of, score
from voiceagent.tuning.trials import Trial
from voiceagent.turns.endpointing import log_odds, shipped_weights, wait_for_odds

# A coarse grid, so that a few turns cannot be fitted one by one.
_MIN_MS = (200, 300, 400, 500, 700)
_MAX_MS = (1000, 1400, 2000, 2700)
_UNSURE_MS = (*range(300, 1200, 25), *range(1200, 3001, 150))
_TIMERS_MS = range(0, 3001, 10)
CANDIDATES = len(_TIMERS_MS) + len(_MIN_MS) * len(_MAX_MS) * len(_UNSURE_MS)


@dataclass(frozen=True)
class Candidate:
    settings: Endpointing
    score: Score

    @property
    def cost(self) -> tuple[float, float]:
        return self.score.mean_ms or 0, self.score.cut_off_rate


def candidates(trials: Sequence[Trial], base: Endpointing) -> Iterator[Candidate]:
    """The fixed timers come first, and so win a tie."""
    for wait_ms in _TIMERS_MS:
        yield Candidate(base.model_copy(update={"mode": "fixed", "max_ms": wait_ms}), fixed_timer(trials, wait_ms))
    weights = shipped_weights(base.model)
    odds = {
        id(p): log_odds(p.evidence, t.language, weights)[0]
        for t in trials
        for p in t.pauses
        if p.evidence.turn_over is None
    }
    for shortest, longest, unsure in itertools.product(_MIN_MS, _MAX_MS, _UNSURE_MS):
        tried = base.model_copy(update={"mode": "adaptive", "min_ms": shortest, "max_ms": longest, "unsure_ms": unsure})
        yield Candidate(tried, _score(trials, odds, tried))


def frontier(tried: Sequence[Candidate]) -> list[Candidate]:
    """From the quickest on, each one that cuts off fewer than all quicker ones."""
    best: list[Candidate] = []
    for candidate in sorted(tried, key=lambda candidate: candidate.cost):
        if not best or candidate.score.cut_off_rate < best[-1].score.cut_off_rate:
            best.append(candidate)
    return best


def _score(trials: Sequence[Trial], odds: dict[int, float], settings: Endpointing) -> Score:
    judged = policy_of(settings)
    return score(trials, lambda t, p: wait_for_odds(odds[id(p)], settings) if id(p) in odds else judged(t, p))

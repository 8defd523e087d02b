"""Cut-offs, waits and word errors of an endpointing policy on trials. Computing time is left out."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voiceagent.profile import Endpointing
from voiceagent.tuning.trials import Pause, Trial
from voiceagent.tuning.wer import word_error_rate
from voiceagent.turns.endpointing import judge

type Policy = Callable[[Trial, Pause], float]  # the wait, in seconds


@dataclass(frozen=True)
class Score:
    turns: int
    cut_off_rate: float
    unheard: int  # turns in which no word was recognised; they have no wait
    p50_ms: int | None
    mean_ms: int | None

    def as_json(self) -> dict[str, Any]:
        waits = {"p50": self.p50_ms, "mean": self.mean_ms}
        return {
            "turns": self.turns,
            "cut_off_rate": round(self.cut_off_rate, 4),
            "wait_ms": waits,
            "unheard": self.unheard,
        }


def policy_of(settings: Endpointing) -> Policy:
    return lambda trial, pause: judge(pause.evidence, settings, trial.language).wait


def score(trials: Sequence[Trial], policy: Policy) -> Score:
    """A turn that is cut off still has a wait: the one chosen at its true end."""
    cut_off, waits = 0, []
    for trial in trials:
        deadlines = [(pause.start + policy(trial, pause), pause.noticed_end) for pause in trial.pauses]
        reached = [deadline for deadline, noticed_end in deadlines if deadline <= noticed_end]
        cut_off += any(deadline < trial.end for deadline in reached)
        if reached:
            waits.append(1000 * next((deadline - trial.end for deadline in reached if deadline >= trial.end), 0))
    p50, mean = (round(float(np.median(waits))), round(float(np.mean(waits)))) if waits else (None, None)
    return Score(len(trials), cut_off / len(trials), len(trials) - len(waits), p50, mean)


def fixed_timer(trials: Sequence[Trial], wait_ms: int) -> Score:
    return score(trials, lambda *_: wait_ms / 1000)


def matching_timer(trials: Sequence[Trial], other: Score) -> int:
    """The shortest fixed wait that cuts off as few."""
    waits = range(0, 60_000, 10)
    return 10 * bisect.bisect_left(
        waits, True, key=lambda ms: fixed_timer(trials, ms).cut_off_rate <= other.cut_off_rate
    )


def wer(trials: Sequence[Trial]) -> float | None:
    labelled = [trial for trial in trials if trial.transcript]
    pairs = [(trial.transcript or "", trial.pauses[-1].evidence.text if trial.pauses else "") for trial in labelled]
    return word_error_rate(pairs, [trial.language for trial in labelled])

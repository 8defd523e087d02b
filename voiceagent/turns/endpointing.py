"""How likely the user is to go on after a pause, and so how long to wait for them."""

import json
import math
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import NamedTuple

from voiceagent.languages import language_for
from voiceagent.profile import Endpointing
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.signs import NAMED, cues

Weights = Mapping[str, Mapping[str, float]]
type Odds = tuple[float, str]  # the log-odds that more is coming, and the plainest sign of it

# The log-odds that the user will go on fall as the silence grows, and the wait lasts until they are down to a set
# level. In conversation they fall by one each time it grows by this factor, since some pauses are very long.
_FACTOR_A_UNIT = 1.4
# Breaths between clauses are many and short, so the wait stays level from these odds until the end is all but sure.
_BREATH_FROM, _BREATH_SPANS = -2.15, 2.0
_SECONDS_A_UNIT = 0.23  # in dictation, they fall by one in this much silence


class Verdict(NamedTuple):
    wait: float  # seconds from the end of speech
    reason: str
    going_on: float | None = None


@cache
def shipped_weights(model: str) -> Weights:
    weights: Weights = json.loads(resources.files(__package__).joinpath("weights", f"{model}.json").read_text("utf-8"))
    return weights


def log_odds(evidence: Evidence, language: str, weights: Weights) -> Odds:
    """Given that the pause has lasted a fifth of a second."""
    found = cues(evidence, language, weights["words"])
    code = language_for(language).code
    kinds = [code, "other"] if evidence.unfinished is None else [f"{code}, with its sound", code, "other"]
    weight = next(weights[kind] for kind in kinds if kind in weights)
    odds = sum(weight.get(name, 0) * value for name, value in found.items())
    if odds < -1:
        return odds, "sounds finished"
    return odds, next((name for name in NAMED if found.get(name) and name in weight), "may go on")


def _wait_in_conversation(odds: float, unsure_s: float) -> float:
    level_odds = max(odds, min(_BREATH_FROM, odds + _BREATH_SPANS))
    return float(unsure_s * _FACTOR_A_UNIT**level_odds)


def _wait_in_dictation(odds: float, unsure_s: float) -> float:
    return unsure_s + _SECONDS_A_UNIT * odds


_WAITS = {"conversation": _wait_in_conversation, "dictation": _wait_in_dictation}


def wait_for_odds(odds: float, settings: Endpointing, patience_s: float = 0) -> float:
    wanted = _WAITS[settings.model](odds, settings.unsure_ms / 1000)
    wait = max(settings.min_ms / 1000, wanted) + patience_s
    return round(min(wait, settings.max_ms / 1000), 3)


def judge(
    evidence: Evidence, settings: Endpointing, language: str, patience_s: float = 0, known: Odds | None = None
) -> Verdict:
    if settings.mode == "fixed":
        return Verdict(settings.max_ms / 1000, "fixed wait")
    if evidence.turn_over:
        return Verdict(0, "the recogniser ended the turn")
    if evidence.turn_over is not None:
        return Verdict(settings.max_ms / 1000, "the recogniser expects more")
    odds, reason = known or log_odds(evidence, language, shipped_weights(settings.model))
    if patience_s:
        reason += ", after a cut-off"
    return Verdict(wait_for_odds(odds, settings, patience_s), reason, round(1 / (1 + math.exp(-odds)), 3))

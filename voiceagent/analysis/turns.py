"""Turns and their stages, for reports. A live call's trace needs them too, so they are found in `turns/timing.py`."""

from voiceagent.turns.timing import STAGES, Turn, Turns

__all__ = ["STAGES", "Turn", "Turns", "label"]


def label(name: str) -> str:
    return name.replace("_", " ")

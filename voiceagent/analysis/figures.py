"""Figures over turns, from their rows in the report."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from voiceagent.analysis.turns import STAGES, label

type Json = dict[str, Any]


def percentiles(values: Sequence[float]) -> dict[str, int | None]:
    points = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
    if not values:
        return dict.fromkeys(points)
    return dict(zip(points, map(round, np.percentile(values, [*points.values()])), strict=True))


def timings(turns: Iterable[Json]) -> Json:
    measured = [turn for turn in turns if turn["latency_ms"] is not None]
    return {
        "latency_ms": percentiles([turn["latency_ms"] for turn in measured]),
        "stages_ms": {stage: percentiles([turn["stages_ms"][stage] for turn in measured]) for stage in STAGES},
    }


def totals(turns: Sequence[Json]) -> Json:
    return {
        "turns": len(turns),
        "interruptions": sum(turn["interrupted"] for turn in turns),
        "cut_offs": sum(turn["cut_off"] for turn in turns),
        **timings(turns),
    }


def side_by_side(sides: Sequence[Json]) -> list[list[Any]]:
    """From the `totals` of each side: a row for each figure, which begins with its name."""
    rows = [["turns", *(side["turns"] for side in sides)]]
    rows += [[f"latency {point} ms", *(side["latency_ms"][point] for side in sides)] for point in ("p50", "p95")]
    for key, name in (("cut_offs", "cut-offs"), ("interruptions", "interruptions")):
        rows.append([name, *(f"{side[key]} ({side[key] / max(1, side['turns']):.0%})" for side in sides)])
    for stage in STAGES:
        if any(medians := [side["stages_ms"][stage]["p50"] for side in sides]):
            rows.append([f"{label(stage)} p50 ms", *medians])
    return rows

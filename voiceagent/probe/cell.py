"""One condition of an experiment, with what its requests showed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import numpy as np

from voiceagent.analysis.requests import Json, median_parts
from voiceagent.errors import ungrouped
from voiceagent.profile import Profile
from voiceagent.providers.load import open_stages

BASELINE = "baseline"


@dataclass
class Cell:
    name: str
    factor: str  # what sets it apart from the baseline, as the verdict that it would support; empty for a mix
    language: str
    concurrency: int = 1
    long: bool = False
    send_ms: int = 0
    requests: list[Json] = field(default_factory=list)

    @property
    def answered(self) -> list[Json]:
        return [request for request in self.requests if request["first_byte_ms"] is not None]

    def percentile(self, point: float, figure: str = "first_byte_ms") -> int | None:
        values = [request[figure] for request in self.requests if request.get(figure) is not None]
        return round(np.percentile(values, point)) if values else None

    def spread(self, figure: str = "first_byte_ms") -> dict[str, int | None]:
        return {name: self.percentile(point, figure) for name, point in (("p50", 50), ("p90", 90), ("max", 100))}

    def as_json(self) -> Json:
        figures = dict.fromkeys(name for request in self.requests for name in request if name.endswith("_ms"))
        return {
            "name": self.name,
            "language": self.language,
            "concurrency": self.concurrency,
            "failed": sum(request["outcome"] == "failed" for request in self.requests),
            **{name: self.spread(name) for name in figures if name != "parts_ms"},
            "parts_ms": median_parts(self.answered),
            "requests": self.requests,
        }


@asynccontextmanager
async def bare_provider(profile: Profile, stage: str) -> AsyncIterator[Any]:
    """With no fallback, retry or cache to hide what it does."""
    alone = {
        stage: getattr(profile, stage).model_copy(update={"fallback": ""}),
        "lanes": profile.lanes.model_copy(update={"careful_llm": ""}),
    }
    async with open_stages(profile.model_copy(update=alone), [stage]) as made:
        yield made[stage]


async def connect(provider: Any, count: int) -> None:
    """Opens enough connections first, or their cost would pass for a queue."""
    if link := getattr(provider, "link", None):
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for _ in range(count - link.spare):
                    tasks.start_soon(link.open)

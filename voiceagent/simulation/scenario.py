"""Reads a scenario: what a simulated caller says or wants, how they sound, and what is expected of the call."""

import dataclasses
import difflib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from voiceagent.analysis.expect import Expect
from voiceagent.errors import BadInput
from voiceagent.user_files import read_toml

_MOST_TURNS = 200

Words = Annotated[str, Field(max_length=1000, pattern=r"\w")]
Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Scenario(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    lines: list[Words] = Field([], min_length=1, max_length=_MOST_TURNS)
    goal: Words = ""
    max_turns: int = Field(6, ge=1, le=_MOST_TURNS, strict=True)
    llm: Name = ""  # a profile, whose LLM pursues the goal
    voice: Name = ""
    noise: Name = ""
    snr_db: float = Field(15, ge=-10, le=60, strict=True)
    caller: dict[str, str] = {}
    expect: Expect = Expect()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.lines and self.goal:
            raise ValueError("it has both `lines` and `goal`; keep one")
        if not (self.lines or self.goal):
            raise ValueError('it needs either `lines = ["..."]` or `goal = "..."`')
        for key, needed in (("max_turns", "goal"), ("llm", "goal"), ("snr_db", "noise")):
            if key in self.model_fields_set and not getattr(self, needed):
                raise ValueError(f"`{key}` does nothing without `{needed}`")
        return self


def read_scenario(path: Path) -> Scenario:
    try:
        return Scenario.model_validate(read_toml(path))
    except ValidationError as error:
        raise BadInput(f"{path}: {_explained(error.errors()[0])}") from None


def _explained(fault: Any) -> str:
    # Past its field, a place in `expect` names the members of a union.
    place = fault["loc"][:2] if "calls" not in fault["loc"] else fault["loc"]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in place)
    match fault["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"unknown key {key!r}. {_hint(place)}"
        case "string_pattern_mismatch":
            return f"{key}: it has no word to say"
        case "string_type" if place[0] == "caller":
            return f'{key}: write it in quotes, as in from = "+15550100"'
    return f"{key}{': ' if key else ''}{fault['msg'].removeprefix('Value error, ')}"


def _hint(place: tuple[str, ...]) -> str:
    outer, inner = list(Scenario.model_fields), [field.name for field in dataclasses.fields(Expect)]
    name, in_expect = place[-1], len(place) > 1
    if name in (outer if in_expect else inner):
        return f"It belongs {'above' if in_expect else 'under'} [expect]."
    known = inner if in_expect else outer
    nearest = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The keys are {', '.join(known)}."

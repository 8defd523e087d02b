"""Has the model pick one of some strings, asking it only where they differ."""

import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple

type Likeliest = Callable[[str], Awaitable[dict[str, float]]]  # a prompt's next tokens, with their probabilities


class Choice(NamedTuple):
    option: str | None  # None if the model would write something else altogether
    shares: dict[str, float]  # of the probability, at the first token that told the options apart
    chance: float  # of the option's token there, among all that the model might have written


async def choose(likeliest: Likeliest, prompt: str, weights: Mapping[str, float]) -> Choice:
    """Which of the weighted options follows the prompt and a space, on a line of its own. Case does not count."""
    lines = {f" {option}\n": option for option in weights}
    written, shares, first_chance = 0, dict[str, float](), 0.0
    while len({line.lower() for line in lines}) > 1:
        written = max(written, _forced(lines))
        chances = _as_lines(await likeliest(prompt + next(iter(lines))[:written]))
        votes = [
            (chance * weights[option], token, option)
            for token, chance in chances.items()
            for line, option in lines.items()
            if token.strip(" ") or line[written + 1 : written + 2].isdigit()
            if token and line[written:].lower().startswith(token)
        ]
        if not votes:  # once it has begun, it had best stop as soon as it may
            return Choice(lines[min(lines, key=len)] if shares else None, shares, first_chance)
        _, token, _ = max(votes)
        first_chance = first_chance or chances[token]
        total = sum(chances[token] for token in {token for _, token, _ in votes})
        shares = shares or {option: chances[token] / total for _, token, option in sorted(votes)}
        lines = {line: option for line, option in lines.items() if line[written:].lower().startswith(token)}
        written += len(token)
    return Choice(next(iter(lines.values()), None), shares, first_chance)


def _as_lines(chances: Mapping[str, float]) -> dict[str, float]:
    """In lower case, and with nothing after a line's end."""
    merged = defaultdict[str, float](float)
    for token, chance in chances.items():
        merged[re.sub(r"(?s)\n.*", "\n", token.lower())] += chance
    return merged


def _forced(lines: Iterable[str]) -> int:
    """The length of their common start, which is read in one batch. It ends where a token would."""
    common = os.path.commonprefix([line.lower() for line in lines])  # noqa: RUF071
    return len(re.sub(r" ?[^\W\d_]*\Z", "", common))

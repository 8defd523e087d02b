"""How much a turn's wording favours each tool, or none, before the model is asked."""

import re
from collections.abc import Sequence

from voiceagent.calling.parameters import parameters
from voiceagent.calling.prompt import CHAT
from voiceagent.calling.words import in_digits, mentions, stems
from voiceagent.events import Tool

_ODDS_A_VALUE, _ODDS_A_WORD, _MOST_WORDS = 4.0, 3.0, 2
_ROOT = 5  # letters, which "deliver" and "delivery" share
_CHAT_IF_REQUEST, _CHAT_IF_REMARK = 0.2, 4.0
_REQUEST = re.compile(
    r"(?i)\b(?:please|(?:can|could|would|will) (?:you|i|we)|(?:i|we)(?:['’]d| would)? (?:want|need))\b"
)
_REMARK = re.compile(
    r"(?i)\b(?:was|were|used to|yesterday|ago|last (?:time|night|week|month|year|summer|winter))\b[^?]*\Z"
)


def priors(said: str, tools: Sequence[Tool], language: str) -> dict[str, float]:
    """Shared words tell one tool from another, but not a request from a remark, which has them too."""
    shared = {tool.name: min(len(_roots(said) & _roots(_about(tool))), _MOST_WORDS) for tool in tools}
    most = max(shared.values(), default=0)
    odds = {tool.name: _ODDS_A_WORD ** (shared[tool.name] - most) * _by_values(said, tool, language) for tool in tools}
    return odds | {CHAT: _for_chat(said, tools)}


def _roots(text: str) -> set[str]:
    return {stem[:_ROOT] for stem in stems(text)}


def _about(tool: Tool) -> str:
    own = [f"{one.name} {one.description} {' '.join(map(str, one.choices))}" for one in parameters(tool)]
    return " ".join([tool.name, tool.description, *own])


def _by_values(said: str, tool: Tool, language: str) -> float:
    """A remark may name one of a tool's values, but seldom several."""
    values = [value for parameter in parameters(tool) for value in parameter.choices]
    named = mentions(in_digits(said, language), values, language)
    return float(_ODDS_A_VALUE ** max(0, sum(mention.sure for mention in named) - 1))


def _for_chat(said: str, tools: Sequence[Tool]) -> float:
    begins_with_an_action = any(said.lower().startswith(tool.name.split("_")[0].lower() + " ") for tool in tools)
    if begins_with_an_action or _REQUEST.search(said):
        return _CHAT_IF_REQUEST
    return _CHAT_IF_REMARK if _REMARK.search(said) else 1

"""Fills in one call's arguments from what the caller said."""

import datetime
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from voiceagent.calling import prompt
from voiceagent.calling.choosing import Choice, choose
from voiceagent.calling.moments import moments
from voiceagent.calling.numbers import SECONDS, numbers
from voiceagent.calling.parameters import Parameter, parameters
from voiceagent.calling.words import (
    Mention,
    Term,
    correction,
    goes_the_other_way,
    in_digits,
    mentions,
    proper_names,
    stem,
    stems,
    words,
)
from voiceagent.events import Tool

# A value that was not said in so many words must be this likely, and its odds this many times what they are without
# the words that might have meant it. The model has its favourites, whatever was said.
_LEAST_PROBABILITY, _LEAST_GAIN = 0.5, 4
_LEAST_FOR_A_SWITCH = 0.7
_UNSAID_IF_REQUIRED = 0.4  # the weight of "not given" against what was said: the examples make it too likely
# Where nothing fits, the model would rather write words of its own.
_LEAST_CHANCE_OF_TEXT, _LEAST_CHANCE_OF_A_VALUE = 0.12, 0.02
_ODDS_OF_A_NAME = 3.0  # nobody names a person or a place in a request for nothing
_ODDS_OF_STOPPING = 4.0
_STOPS = re.compile(r"(?i)\b(?:stop|off|disable|no more|no longer|don['’]t|do not|without)\b")
_LONGEST_TEXT = 60  # words


class Model(Protocol):
    async def likeliest(self, prompt: str) -> dict[str, float]:
        """The next tokens, with their probabilities."""

    async def line(self, prompt: str) -> str:
        """The rest of the line."""

    async def value(self, prompt: str, schema: dict[str, Any]) -> Any:
        """Of this JSON schema, or None."""


class _Doubt(NamedTuple):
    """A value that the model likes, and that nobody said."""

    parameter: Parameter
    value: Any
    choice: Choice
    weights: dict[str, float]


class Arguments:
    def __init__(self, model: Model, before: str, tool: Tool, said: str, language: str) -> None:
        """`before` is the prompt up to this turn."""
        self._model = model
        self._before = before
        self._tool = tool
        self._parameters = parameters(tool)
        self._said = said
        self._language = language
        self._in_digits = in_digits(said, language)
        self._words = words(self._in_digits)
        values = {repr(value): value for parameter in self._parameters for value in parameter.choices}
        self._mentions = mentions(self._in_digits, values.values(), language)
        self._own_words = stems(" ".join([tool.name, *(parameter.name for parameter in self._parameters)]))
        self._chosen: dict[str, Any] = {}  # by the model; it is not shown the plain ones, which would take time
        self._doubts: list[_Doubt] = []

    async def fill(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """What was said, on top of what is `known` from the turn before."""
        found: dict[str, Any] = {}
        corrects = bool(correction(self._said))
        for parameter in sorted(self._parameters, key=lambda one: (one.name in known, not one.required)):
            value = self._corrected(parameter)
            if value is None:
                value = self._plain(parameter)
            if value is None and (parameter.name not in known or (corrects and not found)):
                value = await self._ask(parameter)
            if value is not None:
                found[parameter.name] = value
        for doubt in self._doubts:  # last, since this has the model read the turn again
            if await self._was_meant(doubt):
                found[doubt.parameter.name] = [doubt.value] if doubt.parameter.several else doubt.value
        return {**known, **found}

    def _corrected(self, parameter: Parameter) -> Any:
        """The value after "no," or "I mean", if it can only be this parameter's."""
        clause = correction(self._in_digits)
        if parameter.kind == "number":
            alone = not self._others_like(parameter)
            values = [_tidy(number.value) for number in numbers(clause, parameter) if number.labelled or alone]
        else:
            named = mentions(clause, parameter.choices, self._language)
            values = _values(mention for mention in named if mention.sure and not mention.negated)
        is_clear = len(values) == 1 and not parameter.several and values[0] not in self._rival_values(parameter)
        return values[0] if is_clear else None

    def _plain(self, parameter: Parameter) -> Any:
        """The value, if the words leave no doubt."""
        if parameter.kind == "number":
            labelled = [number.value for number in numbers(self._in_digits, parameter) if number.labelled]
            return _tidy(labelled[0]) if len(labelled) == 1 else None
        sure = _values(mention for mention in self._named(parameter) if mention.sure)
        if not sure or any(value in self._rival_values(parameter) for value in sure):
            return None
        if parameter.several:
            return sure
        return sure[0] if len(sure) == 1 else None

    async def _ask(self, parameter: Parameter) -> Any:
        ways: dict[str, Callable[[Parameter], Awaitable[Any]]] = {
            "choice": self._choice,
            "number": self._number,
            "flag": self._flag,
            "text": self._text,
            "moment": self._moment,
            "other": self._other,
        }
        if (value := await ways[parameter.kind](parameter)) is not None:
            self._chosen[parameter.name] = value
        return value

    async def _choice(self, parameter: Parameter) -> Any:
        named = [mention for mention in self._named(parameter) if mention.value not in self._chosen.values()]
        refused = _values(mention for mention in self._mentions if mention not in named)
        if any(mention.sure for mention in named) or not self._unexplained():
            value = await self._pick(parameter, _values(named))
        else:
            others = [value for value in parameter.choices if value not in refused]
            value = await self._pick(parameter, _values(named), others)
        return [value] if parameter.several and value is not None else value

    async def _number(self, parameter: Parameter) -> Any:
        others = self._others_like(parameter)
        taken = [self._chosen.get(other.name, self._plain(other)) for other in others]
        said = [_tidy(number.value) for number in numbers(self._in_digits, parameter, others)]
        free = [value for value in said if value not in taken or len(re.findall(rf"\b{value}\b", self._in_digits)) > 1]
        return await self._pick(parameter, free)

    async def _flag(self, parameter: Parameter) -> Any:
        named = stems(parameter.name) & {stem(word.text) for word in self._words}
        if parameter.required or named:
            return await self._pick(parameter, [True, False])
        return await self._pick(parameter, [], [True, False]) if self._unexplained() else None

    async def _text(self, parameter: Parameter) -> Any:
        """A run of the caller's own words, which holds more than the request itself."""
        left = {word.text for word in self._unexplained()}
        said = words(self._said)[-_LONGEST_TEXT:]
        telling = [self._tells(word) and not self._is_taken(word) for word in said]
        if not parameter.required:
            telling = [word.text in left or (bool(left) and word.frames) for word in said]
        spans = [
            self._said[said[first].start : said[last].end]
            for first in range(len(said))
            for last in range(first, len(said))
            if (any if parameter.required else all)(telling[first : last + 1])
            if not self._is_the_request(said[first : last + 1])
            if not goes_the_other_way(parameter, self._said, said[first])
        ]
        span = await self._pick(parameter, spans)
        if span and parameter.several:
            return [item for item in re.split(r",? and |, ", span) if item]
        return span

    async def _moment(self, parameter: Parameter) -> Any:
        said = moments(self._in_digits, parameter.schema["format"], datetime.datetime.now())
        free = {phrase: value for phrase, value in said.items() if value not in self._chosen.values()}
        if len(free) == 1 and not self._others_like(parameter):
            return free.popitem()[1]
        return free.get(await self._pick(parameter, list(free)))

    def _is_the_request(self, span: list[Term]) -> bool:
        """As "I want to leave a note" is, which gives no note."""
        naming = [word for word in words(self._said) if stem(word.text) in stems(self._tool.name)]
        return bool(naming) and span[0].start == 0 and (span[0].frames or naming[0] in span)

    async def _other(self, parameter: Parameter) -> Any:
        """Nested values are left to the model."""
        if not self._unexplained():
            return None
        schema = {"anyOf": [parameter.schema, {"type": "null"}], "$defs": self._tool.parameters.get("$defs", {})}
        return await self._model.value(self._prompt(parameter), schema)

    async def _pick(self, parameter: Parameter, said: list[Any], meant: Sequence[Any] = ()) -> Any:
        """One of the values that were `said`, or None. One that other words may have `meant` is kept as a doubt."""
        values = {prompt.written(value): value for value in [*meant, *said]}
        weights = dict.fromkeys(values, 1.0) | {
            prompt.UNSAID: _UNSAID_IF_REQUIRED if parameter.required and said else 1
        }
        if parameter.kind == "flag" and _STOPS.search(self._said):  # the model leans to true
            weights[prompt.written(False)] = _ODDS_OF_STOPPING
        if parameter.kind == "text" and parameter.required:
            weights |= {name: _ODDS_OF_A_NAME for name in proper_names(self._said) if name in values}
        choice = await choose(self._model.likeliest, self._prompt(parameter), weights)
        option = choice.option or prompt.UNSAID
        value = values.get(option)
        if parameter.kind == "text" and choice.chance * weights[option] < _LEAST_CHANCE_OF_TEXT:
            return None
        if value is None or value in said:
            return value
        self._doubts.append(_Doubt(parameter, value, choice, weights))
        return None

    async def _was_meant(self, doubt: _Doubt) -> bool:
        parameter, _, choice, weights = doubt
        share = choice.shares.get(choice.option or "", 0)
        if _is_switch(parameter) and parameter.required:  # a request to switch always means one way or the other
            return share >= _LEAST_FOR_A_SWITCH
        if share < _LEAST_PROBABILITY or choice.chance < _LEAST_CHANCE_OF_A_VALUE:
            return False
        bare = self._in_digits
        for word in reversed(self._unexplained()):
            bare = bare[: word.start].rstrip() + bare[word.end :]
        without = await choose(self._model.likeliest, self._prompt(parameter, bare.strip()), weights)
        anyway = without.shares.get(choice.option or "", 0)
        return share * (1 - anyway) >= _LEAST_GAIN * anyway * (1 - share)

    def _prompt(self, parameter: Parameter, instead: str | None = None) -> str:
        cue = " should be:" if _is_switch(parameter) else ":"  # or a complaint gives the state that it is about
        turn = prompt.turn(self._said if instead is None else instead)
        return f"{self._before}{turn}{prompt.call(self._tool.name, self._chosen)}{parameter.name}{cue}"

    def _others_like(self, parameter: Parameter) -> list[Parameter]:
        return [other for other in self._parameters if other is not parameter and other.kind == parameter.kind]

    def _rival_values(self, parameter: Parameter) -> list[Any]:
        return [value for other in self._others_like(parameter) for value in other.choices]

    def _named(self, parameter: Parameter) -> list[Mention]:
        return [
            mention
            for mention in self._mentions
            if mention.value in parameter.choices and not mention.negated
            if not goes_the_other_way(parameter, self._in_digits, self._words[mention.places.start])
        ]

    def _unexplained(self) -> list[Term]:
        """The words that are left, and could be giving an argument."""
        used = {place for mention in self._mentions if mention.sure for place in mention.places}
        described = stems(self._tool.description) | set(map(stem, SECONDS))
        left = (word for place, word in enumerate(self._words) if place not in used and not word.text[0].isdigit())
        return [
            word for word in left if self._tells(word) and not self._is_taken(word) and stem(word.text) not in described
        ]

    def _tells(self, word: Term) -> bool:
        return not word.frames and stem(word.text) not in self._own_words

    def _is_taken(self, word: Term) -> bool:
        return any(word.text in (taken.text for taken in words(str(value))) for value in self._chosen.values())


def _is_switch(parameter: Parameter) -> bool:
    """Such as on and off, or up and down."""
    return bool(parameter.choices) and all(word.frames for value in parameter.choices for word in words(str(value)))


def _values(named: Iterable[Mention]) -> list[Any]:
    return list({repr(mention.value): mention.value for mention in named}.values())


def _tidy(number: float) -> float:
    return number if number % 1 else int(number)

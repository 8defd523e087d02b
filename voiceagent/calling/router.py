"""Decides whether a turn calls a tool, which, and with what; or what must be asked first."""

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from voiceagent.calling import prompt
from voiceagent.calling.arguments import Arguments, Model
from voiceagent.calling.choosing import Choice, choose
from voiceagent.calling.parameters import Parameter, parameters, spoken
from voiceagent.calling.priors import priors
from voiceagent.calling.words import stem, stems, words
from voiceagent.events import Message, Tool, ToolCall, arguments_of
from voiceagent.languages import language_for

_MOST_OPEN = 200  # questions that await their answers, over all conversations
_LONGEST_TURN = 400  # characters that are shown; a request comes at the end of a long turn
_MOST_OFFERED = 5  # values that a question lists
_ODDS_OF_AN_ANSWER = 30.0  # after a question
_LONGEST_REQUEST = 6  # turns
_LONGEST_FOLLOW_UP = 5  # words


class _EarlierCall(NamedTuple):
    """The exchange before this turn."""

    shown: str = ""
    tool: str = ""
    arguments: dict[str, Any] = {}  # noqa: RUF012
    unfinished: bool = False


class Router:
    def __init__(self, model: Model, language: str) -> None:
        self._model = model
        self._language = language
        self._open: dict[tuple[str, ...], _EarlierCall] = {}

    def prompt(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        """For messages that end in the caller's turn."""
        return prompt.opening(tools) + self._earlier(messages).shown + prompt.turn(_said(messages[-1]))

    async def decide(self, messages: Sequence[Message], tools: Sequence[Tool]) -> ToolCall | str | None:
        """A call, a question for the caller, or None where an ordinary reply is due."""
        said, earlier = _said(messages[-1]), self._earlier(messages)
        before = prompt.opening(tools) + earlier.shown
        odds = priors(said, tools, self._language)
        if earlier.unfinished and earlier.tool in odds:
            odds[earlier.tool] *= _ODDS_OF_AN_ANSWER
        named = _by_name(tools)
        odds |= {name: odds[tool.name] for name, tool in named.items()}
        choice = await choose(self._model.likeliest, before + prompt.turn(said), odds)
        tool = named.get(choice.option or "")
        if not tool:
            return None
        again = earlier.tool == tool.name
        known = earlier.arguments if again and earlier.unfinished else {}
        arguments = await Arguments(self._model, before, tool, said, self._language).fill(known)
        if again and earlier.unfinished and arguments == known and _likelier_chat(choice):
            return None
        if again and arguments and _follows_up(said, tool, arguments):
            arguments = earlier.arguments | arguments
        if not (missing := _missing(tool, arguments)):
            return ToolCall(f"call_{uuid.uuid4().hex[:16]}", tool.name, json.dumps(arguments, ensure_ascii=False))
        shown = prompt.turn(said) + prompt.call(tool.name, arguments | {missing.name: None})
        shown += prompt.asking(missing.name)
        question = await self._question(before + shown, missing)
        self._open[_place(messages)] = _EarlierCall(f"{shown} {question}\n", tool.name, arguments, unfinished=True)
        if len(self._open) > _MOST_OPEN:
            del self._open[next(iter(self._open))]
        return question

    async def _question(self, before: str, missing: Parameter) -> str:
        name = spoken(missing.name)
        in_english = language_for(self._language).english_grammar
        if missing.choices and in_english:  # the model may ask about the wrong thing
            *others, last = map(spoken, missing.choices)
            listed = f": {', '.join(others)} or {last}" if 0 < len(others) < _MOST_OFFERED else ""
            return f"Which {name}{listed}?"
        if missing.kind == "number" and re.fullmatch("[a-z]+[^s]s", name) and in_english:
            return f"How many {name}?"
        asked = re.match(r"[^?？]+[?？]", (await self._model.line(before)).strip())
        return asked[0] if asked else f"What is the {name}?"

    def _earlier(self, messages: Sequence[Message]) -> _EarlierCall:
        start = max((n for n, message in enumerate(messages[:-1]) if message.role == "user"), default=-1)
        between = messages[start + 1 : -1]
        calls = [message.call for message in between if message.call]
        if start >= 0 and not calls and (unfinished := self._open.get(_place(messages[: start + 1]))):
            return unfinished
        last_words = between[-1].text if between and between[-1].role == "assistant" else ""
        asked = re.search(r"[^.!?\s][^.!?\n]*\?$", last_words[-_LONGEST_TURN:])
        question = f"{prompt.asking()} {asked[0]}\n" if asked else ""
        if start < 0 or not calls:
            return _EarlierCall(question)
        name, arguments = calls[-1].name, arguments_of(calls[-1])
        shown = prompt.turn(_said(messages[start])) + prompt.call(name, arguments)
        return _EarlierCall(f"{shown}\n{question}", name, arguments)


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    """Where just one tool is like an example's, the model may call it by the example's name."""
    named = {tool.name: tool for tool in tools}
    for example, subject in prompt.EXAMPLE_TOOLS.items():
        alike = [tool for tool in tools if subject in stems(tool.name)]
        if len(alike) == 1:
            named.setdefault(example, alike[0])
    return named


def _said(message: Message) -> str:
    return " ".join(message.text.split())[-_LONGEST_TURN:]


def _place(messages: Sequence[Message]) -> tuple[str, ...]:
    """Tells one conversation's turn from another's, by as many turns as one request may take."""
    return tuple(message.text for message in messages if message.role == "user")[-_LONGEST_REQUEST:]


def _likelier_chat(choice: Choice) -> bool:
    return choice.shares.get(prompt.CHAT, 0) > choice.shares.get(choice.option or "", 0)


def _missing(tool: Tool, arguments: Mapping[str, Any]) -> Parameter | None:
    return next((one for one in parameters(tool) if one.required and one.name not in arguments), None)


def _follows_up(said: str, tool: Tool, arguments: Mapping[str, Any]) -> bool:
    """As "and the bedroom" does. A request that names its action again, or is complete, inherits nothing."""
    heard, named = ([stem(word.text) for word in words(text)] for text in (said, tool.name))
    leans_on_the_last = _missing(tool, arguments) or "about" in heard
    return bool(leans_on_the_last) and len(heard) <= _LONGEST_FOLLOW_UP and not set(named) & set(heard)

"""What a call must hold, and how it falls short of that."""

import difflib
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voiceagent import events as ev
from voiceagent.analysis.call_activity import CallActivity, Located
from voiceagent.analysis.phrases import contains_phrase, is_blank
from voiceagent.analysis.tool_names import ToolNames
from voiceagent.analysis.turns import Turn


@dataclass(frozen=True, kw_only=True)
class Expect:
    """What a call must hold. Phrases match anywhere in the call, ignoring case and typographic variants."""

    user_says: str | Sequence[str] = ()
    agent_says: str | Sequence[str] = ()
    agent_never_says: str | Sequence[str] = ()
    calls: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # some call of each tool has these arguments
    never_calls: str | Sequence[str] = ()
    interruptions: int | None = None
    latency_ms: float | None = None  # for every turn

    def __post_init__(self) -> None:
        if not isinstance(self.calls, Mapping) or not all(isinstance(each, Mapping) for each in self.calls.values()):
            raise TypeError('`calls` maps a tool to its arguments, such as {"refund": {"order": 4417}}')
        for name in ("user_says", "agent_says", "agent_never_says", "never_calls"):
            values = _listed(getattr(self, name))
            if not isinstance(values, Collection) or not all(isinstance(value, str) for value in values):
                raise TypeError(f"`{name}` must be a string or a list of strings, got {values!r}")
            if any(map(is_blank, values)):
                raise ValueError(f"`{name}` must not have a blank string, got {getattr(self, name)!r}")
        if self.interruptions is not None and self.interruptions < 0:
            raise ValueError(f"`interruptions` must be 0 or more, got {self.interruptions}")
        check_latency_budget(self.latency_ms)


def check_latency_budget(latency_ms: float | None) -> None:
    if latency_ms is not None and not 0 <= latency_ms < math.inf:
        raise ValueError(f"`latency_ms` must be a finite number, 0 or more, got {latency_ms}")


def find_unknown_tools(expect: Expect, known: ToolNames) -> list[str]:
    """Return a message for each name in `calls` or `never_calls` that no tool has."""
    messages = []
    for key, names in (("calls", expect.calls), ("never_calls", _listed(expect.never_calls))):
        for name in filter(known.is_unknown, names):
            nearest = difflib.get_close_matches(name, sorted(known.names), 1, cutoff=0.5)
            messages.append(
                f"`{key}`: no tool is named {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
            )
    return messages


def find_unmet_expectations(expect: Expect, call: CallActivity, latency_ms: float | None = None) -> list[str]:
    """Return a message for each expectation that fails. `latency_ms` is the budget where `expect` has none."""
    budget_ms = latency_ms if expect.latency_ms is None else expect.latency_ms
    messages = [
        *_missing_phrases(_listed(expect.user_says), call.user_speech, "the user"),
        *_missing_phrases(_listed(expect.agent_says), call.agent_speech, "the agent"),
        *_forbidden_phrases(_listed(expect.agent_never_says), call.agent_speech),
        *_missing_calls(expect.calls, call),
        *_forbidden_calls(_listed(expect.never_calls), call),
        *_wrong_interruptions(expect.interruptions, call.interruptions),
        *_slow_turns(budget_ms, call.turns),
    ]
    if expect.latency_ms is not None and not any(turn.stopped and not turn.written for turn in call.turns):
        messages.append("`latency_ms` cannot be checked: the call has no spoken turn with a spoken reply")
    return messages


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _join_speech(speech: Sequence[Located[str]]) -> str:
    return " ".join(text for _, text in speech)


def _quote_speech(speech: Sequence[Located[str]]) -> str:
    return ", ".join(f"{location} {text!r}" for location, text in speech) or "nothing"


def _missing_phrases(phrases: Sequence[str], speech: Sequence[Located[str]], speaker: str) -> Iterator[str]:
    for phrase in phrases:
        if not contains_phrase(_join_speech(speech), phrase):
            yield f"{phrase!r} is not in what {speaker} said: {_quote_speech(speech)}"


def _forbidden_phrases(phrases: Sequence[str], speech: Sequence[Located[str]]) -> Iterator[str]:
    for phrase in phrases:
        matches = [(location, text) for location, text in speech if contains_phrase(text, phrase)]
        for location, text in matches:
            yield f"{location}: {phrase!r} is in what the agent said: {text!r}"
        if not matches and contains_phrase(_join_speech(speech), phrase):
            yield f"{phrase!r} is in what the agent said, across turns: {_quote_speech(speech)}"


def _missing_calls(expected: Mapping[str, Mapping[str, Any]], activity: CallActivity) -> Iterator[str]:
    calls = activity.tool_calls
    for name, arguments in expected.items():
        attempts = [(location, call) for location, call in calls if call.name == name]
        if not attempts:
            others = ", ".join(f"{location} called {call.name}({call.arguments})" for location, call in calls)
            yield f"{name} was never called: {others or 'no tool was, in ' + _quote_speech(activity.user_speech)}"
        elif not any(_has_arguments(call, arguments) for _, call in attempts):
            listed = json.dumps(dict(arguments), ensure_ascii=False, default=str)
            yield from (f"{location}: {name} got {call.arguments}, not {listed}" for location, call in attempts)


def _has_arguments(call: ev.ToolCall, arguments: Mapping[str, Any]) -> bool:
    given = ev.arguments_of(call)
    return all(name in given and given[name] == value for name, value in arguments.items())


def _forbidden_calls(names: Sequence[str], activity: CallActivity) -> Iterator[str]:
    for location, call in activity.tool_calls:
        if call.name in names:
            yield f"{location}: {call.name} must never be called, and got {call.arguments}"


def _wrong_interruptions(expected: int | None, locations: Sequence[str]) -> Iterator[str]:
    if expected not in (None, len(locations)):
        where = f": {', '.join(locations)}" if locations else ""
        yield f"{len(locations)} interruptions, not {expected}{where}"


def _slow_turns(budget_ms: float | None, turns: Sequence[Turn]) -> Iterator[str]:
    if budget_ms is None:
        return
    for number, turn in enumerate(turns, 1):
        if turn.latency_ms is None and not _may_be_silent(turn, budget_ms):
            yield f"turn {number}: {turn.user!r} was never answered aloud, so it is over {budget_ms:g} ms"
        elif turn.latency_ms is not None and turn.latency_ms > budget_ms:
            yield f"turn {number}: {turn.user!r} took {turn.latency_ms} ms, over {budget_ms:g}"


def _may_be_silent(turn: Turn, budget_ms: float) -> bool:
    """Whether a turn with no latency is within the budget all the same."""
    if turn.written or turn.first(ev.PlaybackStarted):  # it was typed, so there is no last syllable to count from
        return True
    ended = turn.first(ev.ReplyEnded)
    if ended and ended.ending == "finished":
        failed = any(request.outcome == "failed" for request in turn.all(ev.LLMEnded))
        return not (failed or turn.chunks)  # a tool's turn may have nothing to say
    cut_off_at = (turn.first(ev.Paused) or turn.events[-1]).at
    return (cut_off_at - turn.speech_end) * 1000 <= budget_ms

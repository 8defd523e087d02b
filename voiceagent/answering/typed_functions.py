"""Plain Python functions as the LLM's tools."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pydantic

from voiceagent.answering.argument_repair import JsonPath, repair_arguments
from voiceagent.answering.errands import call_either
from voiceagent.answering.role import HasRole, Host
from voiceagent.answering.tools import DONE
from voiceagent.errors import BadInput
from voiceagent.events import Tool, ToolCall

_ANY = pydantic.TypeAdapter[Any](Any)
_PREFIX = "p_"  # of a model's fields, since pydantic keeps names such as "json" for itself


class _Known(NamedTuple):
    function: Callable[..., Any]
    model: type[pydantic.BaseModel]
    hidden: list[str]


class Functions:
    """A parameter of the type `given` is hidden from the LLM, and gets the conversation."""

    def __init__(self, functions: Iterable[Callable[..., Any]], given: type) -> None:
        self._known: dict[str, _Known] = {}
        self.tools = tuple(self._add(function, given) for function in functions)

    async def run(self, call: ToolCall, host: Host) -> str:
        if call.name not in self._known:
            raise BadInput(f"there is no such tool; there are: {', '.join(self._known) or 'none'}")
        function, model, hidden = self._known[call.name]
        arguments = _checked(call, model) | dict.fromkeys(hidden, host.conversation)
        result = await call_either(call.name, partial(function, **arguments))
        if isinstance(result, HasRole):
            return await host.hand_off(result.role_for_handoff())
        if isinstance(result, str | None):
            return result or DONE
        return _ANY.dump_json(result, fallback=str).decode()

    def _add(self, function: Callable[..., Any], given: type) -> Tool:
        name = getattr(function, "__name__", "")
        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) or name in self._known:
            raise BadInput(f"tools: {function!r} needs a name of its own, of up to 64 letters, digits and underscores")
        try:
            self._known[name] = known = _inspected(name, function, given)
            schema = known.model.model_json_schema()
        except (TypeError, NameError, pydantic.PydanticUserError) as error:
            raise BadInput(f"tools: {name}: {str(error).partition('. ')[0]}") from None
        return Tool(name, inspect.getdoc(function) or "", schema)


def _inspected(name: str, function: Callable[..., Any], given: type) -> _Known:
    fields: dict[str, Any] = {}
    hidden = []
    types = typing.get_type_hints(function, include_extras=True)
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in types or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{key!r} must be a named parameter with a type")
        if types[key] is given:
            hidden.append(key)
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[_PREFIX + key] = types[key], default
    config = pydantic.ConfigDict(extra="forbid", alias_generator=lambda key: key.removeprefix(_PREFIX))
    return _Known(function, pydantic.create_model(name, __config__=config, **fields), hidden)


def _checked(call: ToolCall, model: type[pydantic.BaseModel]) -> dict[str, Any]:
    try:
        checked = _validate_with_repair(call.arguments or "{}", model)
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip() for fault in error.errors())
        raise BadInput(f"bad arguments: {'; '.join(faults)}") from None
    return {name.removeprefix(_PREFIX): value for name, value in checked}


def _validate_with_repair(arguments_json: str, model: type[pydantic.BaseModel]) -> pydantic.BaseModel:
    with suppress(pydantic.ValidationError):
        return model.model_validate_json(arguments_json)
    repaired = repair_arguments(arguments_json, model.model_json_schema(), partial(_find_invalid_paths, model))
    return model.model_validate_json(repaired)


def _find_invalid_paths(model: type[pydantic.BaseModel], arguments: Any) -> list[JsonPath]:
    """Return the path of each value that `model` rejects or misses. An error with no one value has the root's."""
    try:
        model.model_validate_json(json.dumps(arguments))
    except pydantic.ValidationError as error:
        paths = []
        for detail in error.errors():
            # The input of a missing field's error is the object that lacks it.
            missing_key = (
                detail["loc"][-1:] if detail["type"] == "missing" and isinstance(detail["input"], dict) else ()
            )
            path = _resolve_location(arguments, detail["loc"][: len(detail["loc"]) - len(missing_key)], detail["input"])
            paths.append(() if path is None else (*path, *missing_key))
        return paths
    return []


def _resolve_location(value: Any, location: JsonPath, target: Any) -> JsonPath | None:
    """Return the path from `value` to `target`: pydantic's `location` without the names of union members."""
    if not location:
        return () if value == target else None
    key, rest = location[0], location[1:]
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    if key in keys and (path := _resolve_location(value[key], rest, target)) is not None:
        return key, *path
    return _resolve_location(value, rest, target)

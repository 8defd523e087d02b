"""What a Realtime client's events must be like, whatever their type, and how one that is not is refused."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

import pydantic

_DEEPEST = 64
_MOST_VALUES = 50_000


class Refusal(Exception):
    """Its code, message and perhaps the field. The call goes on."""


def storable(value: Any) -> Any:
    """JSON that a recording, a provider and the client itself can all take. Half a surrogate pair becomes "?"."""
    return _storable(value, _DEEPEST, itertools.count())


def _storable(value: Any, depth_left: int, count: Iterator[int]) -> Any:
    if not depth_left:
        raise Refusal("invalid_value", f"JSON may be nested {_DEEPEST} deep at most.")
    if next(count) == _MOST_VALUES:
        raise Refusal("invalid_value", f"An event may hold {_MOST_VALUES} values at most.")
    match value:
        case str():
            return _encodable(value)
        case int() | float() if not abs(value) <= sys.float_info.max:
            raise Refusal("invalid_value", "A number is NaN, or too large for a 64-bit float.")
        case list():
            return [_storable(each, depth_left - 1, count) for each in value]
        case dict():
            return {_encodable(key): _storable(each, depth_left - 1, count) for key, each in value.items()}
    return value


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def validated[Model: pydantic.BaseModel](model: type[Model], fields: object, name: str) -> Model:
    """`name` is that of the event's field."""
    try:
        return model.model_validate(fields)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, [name, *fault["loc"]]))[:200]
        raise Refusal("invalid_value", f"{field}: {fault['msg'][:200]}.", field) from None

"""Finds the arguments that a tool's JSON Schema rejects, so that they can be repaired before the server sees them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators  # type: ignore[import-untyped]
from referencing import Registry
from referencing.exceptions import Unresolvable

_NONBLANK_FORMATS = ("date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")


def find_invalid_paths(schema: dict[str, Any], arguments: Any) -> list[tuple[str | int, ...]]:
    """Return the path of each value that `schema` rejects or misses; none if the schema cannot be evaluated."""
    with suppress(Unresolvable, re.error):
        # The empty registry keeps a `$ref` from being fetched.
        return list(_get_error_paths(_Validator(schema, registry=Registry()).iter_errors(arguments)))
    return []


def _get_error_paths(errors: Iterable[ValidationError]) -> Iterator[tuple[str | int, ...]]:
    for error in errors:
        path = tuple(error.absolute_path)
        if error.validator == "required":
            yield from ((*path, name) for name in error.validator_value if name not in error.instance)
        else:
            yield path
        yield from _get_error_paths(error.context)


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()


def _check_format(_validator: object, format_name: str, value: Any, _schema: object) -> Iterator[ValidationError]:
    if format_name in _NONBLANK_FORMATS and _is_blank(value):
        yield ValidationError(f"a blank string is not a {format_name}")


def _check_pattern(_validator: object, pattern: str, value: Any, _schema: object) -> Iterator[ValidationError]:
    if _is_blank(value) and not re.search(pattern, value):
        yield ValidationError(f"a blank string does not match {pattern}")


# Only blank strings are checked against these: others have no repair, and a server's pattern may be slow on them.
_Validator = validators.extend(Draft202012Validator, {"format": _check_format, "pattern": _check_pattern})

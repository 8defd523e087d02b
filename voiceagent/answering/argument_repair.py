"""Repairs two common mistakes in an LLM's arguments: a blank for an omitted value, and JSON written as a string.

The tool's own validator says which values are invalid, so a valid value is never changed.
"""

import copy
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

type JsonPath = tuple[str | int, ...]
type Validator = Callable[[Any], Collection[JsonPath]]  # returns the paths of invalid and missing values

_MAX_PASSES = 12  # each level of nested strings takes one
_MAX_REPAIRS = 200
_ABSENT = object()


def repair_arguments(arguments_json: str, schema: dict[str, Any], find_invalid_paths: Validator) -> str:
    """Return the repaired JSON if it is valid, and otherwise `arguments_json` unchanged."""
    with suppress(ValueError, RecursionError):
        repair = _ArgumentRepair(json.loads(arguments_json), set(_find_property_names(schema)))
        if repair.repair_all(find_invalid_paths) and repair.originals:
            repair.revert_needless(find_invalid_paths)
            return json.dumps(repair.arguments)
    return arguments_json


class _ArgumentRepair:
    def __init__(self, arguments: Any, property_names: set[str]) -> None:
        self.originals: dict[JsonPath, Any] = {}  # of the values that were changed
        self._root = [arguments]  # so that the whole can be replaced as any part is
        self._property_names = property_names
        self._removed: set[JsonPath] = set()

    @property
    def arguments(self) -> Any:
        return self._root[0]

    def repair_all(self, find_invalid_paths: Validator) -> bool:
        """Repair invalid values until none is left, and return whether that succeeded."""
        for _ in range(_MAX_PASSES):
            paths = set(find_invalid_paths(self.arguments))
            if not paths:
                return True
            repaired_count = sum(map(self._repair_value, paths))
            if not repaired_count or len(self.originals) > _MAX_REPAIRS:
                break
        return False

    def revert_needless(self, find_invalid_paths: Validator) -> None:
        """Restore each value that only a rejected member of a union found invalid."""
        for path, original in reversed(self.originals.items()):
            candidate = copy.deepcopy(self._root)
            parent, key = _get_parent(candidate, path)
            parent[key] = original
            if not find_invalid_paths(candidate[0]):
                self._root = candidate

    def _repair_value(self, path: JsonPath) -> bool:
        """Apply the next repair to the value at `path`, and return whether there was one."""
        parent, key = _get_parent(self._root, path)
        value = parent.get(key, _ABSENT) if isinstance(parent, dict) else parent[key]
        is_blank = value is None or (isinstance(value, str) and value.strip() in ("", "null"))
        if value is _ABSENT and path in self._removed:
            parent[key] = None  # it has no default, but may be nullable
        elif is_blank and key in self._property_names and path not in self._removed:
            self._removed.add(path)
            del parent[key]
        elif (decoded := _decode_container(value)) is not None:
            parent[key] = decoded
        else:
            return False
        self.originals.setdefault(path, value)
        return True


def _get_parent(root: list[Any], path: JsonPath) -> tuple[Any, str | int]:
    """Return the container of the value at `path`, and the value's key in it."""
    parent: Any = root
    *parent_keys, key = (0, *path)
    for parent_key in parent_keys:
        parent = parent[parent_key]
    return parent, key


def _decode_container(value: object) -> list[Any] | dict[str, Any] | None:
    """Return the list or object that a string holds. A number stays text: as a time, 7 would mean 00:00:07."""
    with suppress(ValueError):
        if isinstance(value, str) and isinstance(decoded := json.loads(value), list | dict):
            return decoded
    return None


def _find_property_names(schema: object) -> Iterator[str]:
    """Yield the declared names at every depth. Any other key is data, as in a `dict[str, int]`, and is kept."""
    if isinstance(schema, dict):
        if isinstance(properties := schema.get("properties"), dict):
            yield from properties
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from _find_property_names(part)

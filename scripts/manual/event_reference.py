"""The reference of events, from the docstrings and comments of events.py."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Literal, get_args, get_origin, get_type_hints

from manual.source import definition, explained, fields_of, one_of, sentence, table
from voiceagent import events

_SHARED_FIELDS = dict(re.findall(r"^`(\w+)`: (.+)", events.__doc__, re.MULTILINE))


def paragraphs() -> Iterator[str]:
    yield "## Common to all, and values that events hold"
    for heading, name in re.findall(r"^(?:\n\n# (.+)\n\n|class (\w+))", inspect.getsource(events), re.MULTILINE):
        if heading:
            yield f"## {heading}"
        elif is_dataclass(kind := getattr(events, name)):
            yield from _described(kind)


def _described(kind: type) -> Iterator[str]:
    name, base = kind.__name__, kind.__base__
    docstring = explained(f"events.{name}", ast.get_docstring(definition(kind)))
    yield f"### `{name}`"
    if base not in (object, events.Event):
        docstring += f" It is a [`{base.__name__}`](#{base.__name__.lower()})."
    yield docstring
    yield table(["Field", "Type", "Meaning"], _rows(kind))


def _rows(kind: type) -> Iterator[list[str]]:
    hints = get_type_hints(kind)
    for field in fields_of(kind):
        meaning = explained(f"events.{kind.__name__}.{field.name}", field.comment or _SHARED_FIELDS.get(field.name))
        values = _listed_values(hints[field.name])
        yield [f"`{field.name}`", one_of(values or field.type.split(" | ")), sentence(meaning)]


def _listed_values(hint) -> list[str]:
    if get_origin(hint) is Literal:
        return [json.dumps(value) for value in get_args(hint)]
    return [value for part in get_args(hint) for value in _listed_values(part)]

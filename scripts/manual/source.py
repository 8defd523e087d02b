"""Reads what the source says about a class, and writes it as Markdown."""

import ast
import functools
import inspect
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


class Unexplained(Exception):
    """Something public lacks its explanation."""


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    line: str  # as it is written

    @property
    def comment(self) -> str:
        return self.line.partition("  # ")[2]


@functools.cache
def _parsed(module: str) -> tuple[list[str], ast.Module]:
    text = inspect.getsource(sys.modules[module])
    return text.splitlines(), ast.parse(text)


def definition(thing) -> ast.ClassDef | ast.FunctionDef:
    _, tree = _parsed(thing.__module__)
    return next(node for node in tree.body if getattr(node, "name", None) == thing.__name__)


def fields_of(kind: type) -> list[Field]:
    """Its own, and not those that it inherits."""
    lines, _ = _parsed(kind.__module__)
    return [
        Field(node.target.id, ast.unparse(node.annotation), lines[node.lineno - 1].strip())
        for node in definition(kind).body
        if isinstance(node, ast.AnnAssign)
    ]


def explained(name: str, text: str | None) -> str:
    if not text:
        raise Unexplained(f"{name} needs a docstring, a comment or a help text, which the manual's reference shows")
    return text


def sentence(comment: str) -> str:
    return comment[0].upper() + comment[1:].removesuffix(".") + "."


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    if not lines:
        return ""
    return "\n".join(f"| {line} |" for line in [" | ".join(headings), " | ".join(["---"] * len(headings)), *lines])


def one_of(values: Iterable[str]) -> str:
    *others, last = (f"`{value}`" for value in values)
    return f"{', '.join(others)} or {last}" if others else last

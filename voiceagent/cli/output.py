"""Printing. What a user or a model said is shown as text: never as markup, never as terminal codes."""

import json
import logging
import re
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from voiceagent.analysis.turns import STAGES

COLOURS = dict(
    zip(
        STAGES,
        ("cyan", "blue", "green", "yellow", "purple", "dark_orange", "magenta", "cyan", "white", "red"),
        strict=True,
    )
)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def console(stderr: bool = False) -> Console:
    """When piped, lines are neither wrapped nor cropped."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", str(text)), style)


def plain_lines(text: str) -> Text:
    return Text("\n").join(plain(line) for line in text.split("\n"))


class PlainLog(logging.Handler):
    """A traceback may quote what a caller said. It goes to today's `sys.stderr`, which a live panel replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        print(plain_lines(self.format(record)).plain, file=sys.stderr, flush=True)


def complain(error: object, level: str = "error") -> None:
    style = "bold red" if level == "error" else "bold yellow"
    console(stderr=True).print(Text.assemble((f"{level}: ", style), plain(error)), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value))


def table_of(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(first, min_width=12)
    for heading in others:
        table.add_column(heading, justify="right")
    return table

"""Turns a docstring's sections, such as `Args:`, into Markdown."""

import re
import textwrap

from manual.source import table

_SECTION = re.compile(r"^([A-Z]\w+):\n((?:    .*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^(\*?[\w.]+): (.*(?:\n .*)*)", re.MULTILINE)
_HEADINGS = {"Args": "Argument", "Attributes": "Attribute"}


def as_markdown(docstring: str) -> str:
    return _SECTION.sub(_section, docstring).strip()


def _section(found: re.Match[str]) -> str:
    title, body = found[1], textwrap.dedent(found[2])
    rows = [[f"`{name}`", " ".join(meaning.split())] for name, meaning in _ENTRY.findall(body)]
    if not rows:
        return f"**{title}:** {body}"
    return table([_HEADINGS.get(title, title), "When" if title == "Raises" else "Meaning"], rows) + "\n"

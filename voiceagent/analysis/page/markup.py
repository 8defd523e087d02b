"""Builds HTML in which every string is text, unless it was itself built here."""

from collections.abc import Iterable, Iterator
from html import escape


class Markup(str):
    """Safe as it stands."""


type Content = str | float | Iterable[Content] | None


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """`data_at=1` gives `data-at="1"`, and `class_` gives `class`. What is None or False is left out."""
    given = {key: value for key, value in attributes.items() if value is not None and value is not False}
    written = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in given.items())
    closing = "" if name in ("input", "meta") else f"</{name}>"
    return Markup(f"<{name}{written}>{''.join(_pieces(content))}{closing}")


def table(name: str, headings: Iterable[Content], rows: Iterable[Iterable[Content]]) -> Markup:
    """Each row begins with its own heading. A wide table scrolls by itself, and by keyboard too."""
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    body = (tag("tr", tag("th", first, scope="row"), map(_cell, rest)) for first, *rest in rows)
    return tag(
        "div", tag("table", head, tag("tbody", body)), class_="scroll", tabindex=0, role="region", aria_label=name
    )


def section(heading: str, *content: Content, id: str) -> Markup:
    return tag("section", tag("h2", heading), *content, id=id)


def clock_time(seconds: float) -> str:
    minutes, tenths = divmod(round(max(0, seconds) * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _cell(content: Content) -> Markup:
    if isinstance(content, Markup) and content.startswith("<td"):
        return content
    return tag("td", "–" if content is None else content)


def _pieces(content: Content) -> Iterator[str]:
    if isinstance(content, Markup):
        yield content
    elif isinstance(content, str | int | float):
        yield escape(str(content))
    elif content is not None:
        for part in content:
            yield from _pieces(part)

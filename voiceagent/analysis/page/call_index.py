"""The ways into the calls: a table of them all, and the slowest turns."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from voiceagent.analysis.call_facts import CallFacts
from voiceagent.analysis.figures import totals
from voiceagent.analysis.page.call_view import passage_ids
from voiceagent.analysis.page.markup import Content, Markup, clock_time, section, tag
from voiceagent.analysis.turns import label

_SLOWEST = 5
_COLUMNS = ("call", "profile", "started", "length", "turns", "p50 ms", "max ms", "interruptions", "cut-offs")
_COLUMNS_ON_A_PHONE = ("call", "p50 ms", "max ms", "cut-offs", "failures", "findings", "changes")


class CallIndex:
    def __init__(self, calls: Mapping[str, CallFacts]) -> None:
        """`calls` are keyed by the id of their place on the page."""
        self._calls = calls
        paths = {id: Path(os.path.abspath(call.recording or "")) for id, call in calls.items()}  # noqa: PTH100
        shared = os.path.commonpath([path.parent for path in paths.values()])
        self._names = {id: str(path.relative_to(shared)) for id, path in paths.items()}
        replayed = any(call.what_if for call in calls.values())
        self._columns = [*_COLUMNS, "failures", "findings", *["changes"] * replayed]

    def table(self) -> Markup:
        headings = (tag("th", tag("button", name), scope="col", class_=_width(name)) for name in self._columns)
        rows = (tag("tr", self._cells(id), id=f"row-of-{id}", data_call=id, tabindex=-1) for id in self._calls)
        listed = tag("table", tag("thead", tag("tr", headings)), tag("tbody", rows), class_="sortable")
        search = tag("input", type="search", placeholder="Filter", aria_label="Filter by name, profile or outcome")
        skip = tag("a", "Skip to the open call", href="#open-call", class_="skip")
        return section("Calls", search, skip, tag("div", listed, class_="scroll"), id="index")

    def slowest_turns(self) -> Markup | None:
        turns = [
            (row, id, turn_id)
            for id, call in self._calls.items()
            for passage, turn_id in passage_ids(call, id).items()
            if (row := call.rows.get(passage)) and row["latency_ms"] is not None
        ]
        turns.sort(key=lambda turn: -turn[0]["latency_ms"])
        items = [
            tag(
                "li",
                tag("a", f"{row['latency_ms']} ms", href=f"#{turn_id}"),
                tag("span", f" {self._names[id]} at {clock_time(row['at_s'])} ", class_="dim"),
                tag("bdi", row["user"]),
            )
            for row, id, turn_id in turns[:_SLOWEST]
        ]
        return section("Slowest turns", tag("ol", items), id="slowest") if items else None

    def _cells(self, id: str) -> Iterator[Markup]:
        call = self._calls[id]
        figures = totals(list(call.rows.values()))
        values = {
            "call": self._names[id],
            "profile": call.profile,
            "started": call.started and round(call.started.timestamp()),
            "length": round(call.seconds, 1),
            "turns": figures["turns"],
            "p50 ms": figures["latency_ms"]["p50"],
            "max ms": figures["latency_ms"]["max"],
            "interruptions": figures["interruptions"],
            "cut-offs": figures["cut_offs"],
            "failures": call.failures,
            "findings": len(call.findings),
            "changes": call.what_if and len(call.what_if.changes),
        }
        shown: dict[str, Content] = {
            "call": [tag("a", values["call"], href=f"#{id}"), _outcome(call), tag("small", values["profile"])],
            "started": f"{call.started:%Y-%m-%d %H:%M}" if call.started else None,
            "length": clock_time(call.seconds),
            "max ms": _link_to_slowest(call, id),
        }
        for name in self._columns:
            value, is_text = values[name], name in ("call", "profile")
            content = "–" if value is None else shown.get(name, value)
            yield tag("td", content, class_=_width(name), **{"data_text" if is_text else "data_number": value})


def _outcome(call: CallFacts) -> Content:
    return None if call.outcome == "ok" else [" ", tag("em", label(call.outcome))]


def _link_to_slowest(call: CallFacts, id: str) -> Content:
    for passage, turn_id in passage_ids(call, id).items():
        if passage in call.rows and call.rows[passage]["latency_ms"] == call.slowest_ms:
            return tag("a", call.slowest_ms, href=f"#{turn_id}", tabindex=-1)  # one stop a row is enough
    return None


def _width(column: str) -> str | None:
    return None if column in _COLUMNS_ON_A_PHONE else "wide"

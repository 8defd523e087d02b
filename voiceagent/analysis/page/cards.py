"""One passage on the page: what was said, heard and dropped, why, and where its time went."""

from collections.abc import Iterator, Sequence

from voiceagent import events as ev
from voiceagent.analysis.dialogue import Passage
from voiceagent.analysis.figures import Json
from voiceagent.analysis.findings import KINDS, CallFinding
from voiceagent.analysis.page.markup import Content, Markup, clock_time, tag
from voiceagent.analysis.turns import label

_LONGEST_RESULT = 200
_DECISIONS = {
    ev.DraftDropped: "draft dropped",
    ev.Committed: "committed",
    ev.Paused: "paused",
    ev.Resumed: "resumed",
    ev.Interjected: "interjected",
    ev.TurnDismissed: "dismissed",
    ev.ReplyEnded: "ended",
}


class Cards:
    """Of one call. Waterfalls are as wide as `scale_ms`."""

    def __init__(self, clock: float, scale_ms: int) -> None:
        self._clock = clock
        self._scale_ms = max(1, scale_ms)

    def card(self, passage: Passage, row: Json | None, lead: Content, findings: Sequence[CallFinding] = ()) -> Markup:
        """`row` has its figures, if it ends a turn. `lead` opens its first line."""
        flags = [*flags_of(passage), *dict.fromkeys(KINDS[finding.kind] for finding in findings)]
        latency = None if row is None else "unmeasured" if row["latency_ms"] is None else f"{row['latency_ms']} ms"
        heading = tag("header", lead, latency and tag("b", latency), (tag("em", flag) for flag in flags))
        said = tag("div", _words(passage), class_="said")
        problems = (tag("p", finding.text, class_="finding") for finding in findings)
        reasons = tag("ul", self._reasons(passage), class_="reasons")
        waterfall = tag("div", self._waterfall(row["stages_ms"] if row else {}), class_="waterfall")
        return tag("div", tag("div", heading, said, problems), tag("div", waterfall, reasons), class_="card")

    def _reasons(self, passage: Passage) -> Iterator[Markup]:
        for event in passage.events:
            if text := _explained(event):
                yield tag("li", tag("time", clock_time(event.at - self._clock)), " ", text)

    def _waterfall(self, stages_ms: dict[str, int]) -> Iterator[Markup]:
        elapsed = 0
        for stage, ms in stages_ms.items():
            if ms:
                place = f"margin-left:{elapsed / self._scale_ms:.1%};width:{ms / self._scale_ms:.1%}"
                yield from (tag("span", label(stage)), tag("span", ms), tag("i", class_=stage, style=place))
            elapsed += ms


def flags_of(passage: Passage) -> list[str]:
    if passage.too_soon:
        return ["cut the user off"]
    return ["interrupted"] if passage.interrupted else []


def _words(passage: Passage) -> Iterator[Markup]:
    if passage.user is not None:
        yield from _line("user", "user", passage.user or tag("span", "(no words)", class_="dim"))
    results = {ended.call: ended for ended in passage.all(ev.ToolEnded)}
    for started in passage.all(ev.ToolStarted):
        call = tag("code", f"{started.call.name}({started.call.arguments})")
        yield from _line("tool", "tool", [call, _result(started, results.get(started.call))])
    if passage.first(ev.Committed):
        nothing = "(no transcript)" if passage.answered and not passage.reply else "(nothing)"
        yield from _line("heard", "agent", passage.heard or tag("span", nothing, class_="dim"))
    if passage.dropped and passage.first(ev.Committed):
        yield from _line("dropped", "dropped", tag("s", passage.dropped))
    if passage.interruption is not None:
        yield from _line("stopped by", "stopper", passage.interruption or tag("span", "(no words)", class_="dim"))


def _line(who: str, kind: str, content: Content) -> tuple[Markup, Markup]:
    return tag("span", who), tag("p", content, class_=kind, dir="auto")


def _result(started: ev.ToolStarted, ended: ev.ToolEnded | None) -> str:
    if not ended:
        return " never returned"
    result = ended.result[:_LONGEST_RESULT] + "…" * (len(ended.result) > _LONGEST_RESULT)
    return f" {ended.outcome} in {round(1000 * (ended.at - started.at))} ms: {result}"


def _explained(event: ev.Event) -> str | None:
    match event:
        case ev.ReplyEnded(interrupted=False):
            return None
        case ev.Decision(reason=reason) if type(event) in _DECISIONS:
            return f"{_DECISIONS[type(event)]}: {reason}"
        case ev.PlaybackGap(seconds=seconds):
            return f"playback ran dry for {round(1000 * seconds)} ms"
        case ev.CuePlayed(kind=kind):
            return f"cue: {kind}"
        case ev.TranscriptFailed(error=error):
            return f"recognition failed: {error}"
    return None

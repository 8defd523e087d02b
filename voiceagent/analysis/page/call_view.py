"""One call on the page: its findings, its player, and each passage, with the what-if's beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from voiceagent.analysis.beside import Beside
from voiceagent.analysis.call_facts import CallFacts
from voiceagent.analysis.dialogue import Passage
from voiceagent.analysis.findings import KINDS, CallFinding
from voiceagent.analysis.page.cards import Cards
from voiceagent.analysis.page.markup import Content, Markup, clock_time, tag
from voiceagent.analysis.page.soundtrack import Soundtrack
from voiceagent.analysis.page.timeline import legend, player
from voiceagent.analysis.turns import label

_FILTERS = {
    "interrupted": "Interrupted replies",
    "cut-off": "Cut-offs",
    "flagged": "Findings",
    "slow": "Slowest tenth",
    "changed": "Changed in the what-if",
}


def passage_ids(call: CallFacts, id: str) -> dict[Passage, str]:
    return {passage: f"{id}-turn-{number}" for number, passage in enumerate(call.dialogue.passages, 1)}


class CallSection:
    def __init__(self, call: CallFacts, id: str, sound: Soundtrack | None) -> None:
        self._call, self._id, self._sound = call, id, sound
        self._ids = passage_ids(call, id)
        passages, what_if = call.dialogue.passages, call.what_if
        self._others = what_if.paired_with(passages) if what_if else {}
        self._changes = what_if.changes_to(passages) if what_if else {}
        self._findings: dict[Passage | None, list[CallFinding]] = defaultdict(list)
        for finding in call.findings:
            self._findings[finding.passage].append(finding)
        rows = [*call.rows.values(), *(what_if.rows.values() if what_if else ())]
        self._cards = Cards(call.clock, max((row["latency_ms"] or 0 for row in rows), default=0))
        measured = [passage for passage, row in call.rows.items() if row["latency_ms"] is not None]
        measured.sort(key=lambda passage: -call.rows[passage]["latency_ms"])
        self._slowest = set(measured[: 1 + len(measured) // 10])

    def markup(self, about_audio: Content) -> Markup:
        """`about_audio` says why there is none."""
        call = self._call
        return tag(
            "section",
            tag("h2", call.recording),
            tag("p", self._about(), " ", tag("a", "Back to the index", href=f"#row-of-{self._id}"), class_="dim"),
            (tag("p", text, class_="finding") for text in self._troubles() if text),
            self._list_of_findings(),
            [player(call, self._sound, self._ids), legend(call)] if self._sound else None,
            about_audio and tag("p", about_audio, class_="no-audio"),
            self._filter(),
            map(self._article, range(len(call.dialogue.passages))),
            id=self._id,
            class_="call",
            tabindex=-1,
            hidden="hidden",
        )

    def _about(self) -> str:
        call = self._call
        if not call.started:
            return ""
        source = "imported" if call.imported else f"profile {call.profile}"
        ending = f", {label(call.dialogue.hung_up.ending)}" if call.dialogue.hung_up else ""
        return f"{call.started:%Y-%m-%d %H:%M}, {source}{ending}. {call.network or ''} {call.note}"

    def _troubles(self) -> Iterator[str]:
        call = self._call
        yield call.error or ("" if call.rows else "This call has no turn.")
        yield call.what_if_error and f"It has no what-if: {call.what_if_error}"
        if call.what_if and call.what_if.why:
            yield f"The what-if stops at {clock_time(call.what_if.horizon - call.clock)}: {call.what_if.why}"

    def _list_of_findings(self) -> Iterator[Markup]:
        """Folded by kind, or a long call's would stand between the keyboard and the player."""
        for kind, name in KINDS.items():
            if found := [finding for finding in self._call.findings if finding.kind == kind]:
                count = f" × {len(found)}" * (len(found) > 1)
                summary = tag("summary", tag("em", name, count), " ", found[0].text)
                yield tag("details", summary, tag("ul", map(self._linked, found)), class_="findings")

    def _linked(self, finding: CallFinding) -> Markup:
        if finding.passage:
            when = tag("a", self._time(finding.at), href=f"#{self._ids[finding.passage]}")
        else:
            when = self._play_button(finding.at)
        return tag("li", when, " ", finding.text)

    def _filter(self) -> Markup | None:
        count = len(self._call.dialogue.passages)
        kinds = Counter(kind for place in range(count) for kind in self._kinds(place))
        options = [tag("option", f"Everything ({count})", value="")]
        options += [
            tag("option", f"{name} ({kinds[kind]})", value=kind) for kind, name in _FILTERS.items() if kinds[kind]
        ]
        return tag("label", "Show ", tag("select", options), class_="filter") if count else None

    def _kinds(self, place: int) -> list[str]:
        passage = self._call.dialogue.passages[place]
        joined = passage in self._call.rows and self._call.rows[passage]["cut_off"]
        applies = {
            "interrupted": passage.interrupted,
            "cut-off": passage.too_soon or joined,
            "flagged": passage in self._findings,
            "slow": passage in self._slowest,
            "changed": place in self._changes,
        }
        return [kind for kind, true in applies.items() if true]

    def _article(self, place: int) -> Markup:
        call = self._call
        passage = call.dialogue.passages[place]
        lead = [self._play_button(passage.onset), tag("span", "recorded", class_="side") if call.what_if else None]
        return tag(
            "article",
            self._cards.card(passage, call.rows.get(passage), lead, self._findings.get(passage, ())),
            tag("div", self._what_if(call.what_if, place), class_="what-if") if call.what_if else None,
            id=self._ids[passage],
            class_="paired" if call.what_if else None,
            tabindex=-1,
            data_start=self._sound.place(passage.onset) if self._sound else None,
            data_kinds=" ".join(self._kinds(place)),
        )

    def _what_if(self, what_if: Beside, place: int) -> Iterator[Markup]:
        lead = tag("span", "what-if", class_="side")
        for other in self._others.get(place, ()):
            yield self._cards.card(other, what_if.rows.get(other), lead)
            if what_if.why and other is what_if.dialogue.passages[-1]:
                yield tag("p", "The what-if stops here.", class_="dim")
        if place not in self._others:
            beyond = self._call.dialogue.passages[place].onset >= what_if.horizon
            yield tag("header", lead, "Not replayed this far." if beyond else "Nothing begins here.", class_="dim")
        yield from (tag("p", change, class_="change") for change in self._changes.get(place, ()))

    def _play_button(self, time: float) -> Markup:
        if not self._sound:
            return tag("time", self._time(time))
        name = f"Play from {self._time(time)}"
        return tag("button", self._time(time), data_play=self._sound.place(time), aria_label=name)

    def _time(self, time: float) -> str:
        return clock_time(time - self._call.clock)

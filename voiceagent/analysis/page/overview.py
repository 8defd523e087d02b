"""The figures at the top of the page, which cover every call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from voiceagent.analysis.call_facts import CallFacts
from voiceagent.analysis.figures import Json, side_by_side, totals
from voiceagent.analysis.findings import KINDS
from voiceagent.analysis.page.markup import Content, Markup, section, table, tag
from voiceagent.analysis.turns import STAGES, label


def headline(summary: Json) -> Iterator[Markup]:
    figures = {name: "none" if ms is None else f"{ms} ms" for name, ms in summary["latency_ms"].items()}
    figures["calls"] = str(sum(summary["calls"].values()))
    figures |= {label(key): summary[key] for key in ("turns", "interruptions", "cut_offs", "gaps", "dropped_drafts")}
    figures["never heard"] = f"{summary['tts_wasted_share']:.0%}"
    figures["cache hits"] = f"{summary['cache']['hits']}/{summary['cache']['requests']}"
    yield tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in figures.items()))
    budget = summary["budget"]
    if budget["turns_over"]:
        over = (
            f"{budget['turns_over']} of {summary['turns']} turns were over budget (typically {budget['total_ms']} ms). "
        )
        yield tag("p", over, budget["fix_first"] and tag("b", f"Fix {label(budget['fix_first'])} first."))
    outcomes = [f"{label(outcome)} {count}" for outcome, count in summary["calls"].items() if count and outcome != "ok"]
    findings = [f"{KINDS[kind]} {count}" for kind, count in summary["findings"].items() if count]
    for name, counts in (("Calls", outcomes), ("Findings", findings)):
        if counts:
            yield tag("p", tag("b", f"{name}: "), f"{', '.join(counts)}.", class_="finding")


def by_hour(summary: Json) -> Markup | None:
    hours = {hour: group for hour, group in summary["by_hour"].items() if group["latency_ms"]["p50"] is not None}
    if not hours:
        return None
    hottest = max(1, *(times["p50"] for group in hours.values() for times in group["stages_ms"].values()))

    def heat(ms: int) -> Markup:
        return tag("td", ms, style=f"background: rgb(234 88 12 / {0.75 * ms / hottest:.2f})")

    rows: list[list[Content]] = [
        [f"{hour}:00", group["turns"], *(heat(times["p50"]) for times in group["stages_ms"].values())]
        for hour, group in hours.items()
    ]
    rows.append(["budget", "", *(ms or "" for ms in summary["budget"]["stages_ms"].values())])
    name = "Median milliseconds by hour and stage"
    return section(name, table(name, ["hour", "turns", *map(label, STAGES)], rows), id="hours")


def by_profile(calls: Sequence[CallFacts]) -> Markup | None:
    groups = defaultdict(list)
    for call in calls:
        if not call.error:
            groups[call.profile].append(call)
    if len(groups) < 2:
        return None
    names = sorted(groups)
    rows = [
        ["calls", *(len(groups[name]) for name in names)],
        ["failures", *(sum(call.failures for call in groups[name]) for name in names)],
        *side_by_side([totals([row for call in groups[name] for row in call.rows.values()]) for name in names]),
    ]
    return section("Profiles", table("Profiles", ["figure", *names], rows), id="profiles")


def what_if_figures(what_if: Json) -> Markup:
    sides = side_by_side([what_if["recorded"], what_if["replayed"]])
    counts = f"Of {what_if['calls']} calls, {what_if['changed']} changed."
    stopped = f" {what_if['stopped']} stopped for want of an answer; both sides leave out their later turns."
    about = tag("p", tag("code", what_if["options"]), " ", counts, stopped * bool(what_if["stopped"]))
    return section("What if", about, table("What if", ["figure", "recorded", "what-if"], sides), id="what-if")


def against_baseline(against: Json) -> Markup:
    rows = [
        [label(name), figure["baseline"], figure["now"], "{:+} to {:+}".format(*figure["interval"]), figure["verdict"]]
        for name, figure in (against["figures"] | against["stages_p50_ms"]).items()
    ]
    name = "Against the baseline"
    return section(name, table(name, ["figure", "baseline", "now", "95% interval", "verdict"], rows), id="against")

"""The report in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from voiceagent.analysis.call_facts import CallFacts
from voiceagent.analysis.figures import Json, side_by_side
from voiceagent.analysis.findings import FAILURES, KINDS
from voiceagent.analysis.summary import Report
from voiceagent.analysis.turns import label
from voiceagent.cli.output import COLOURS, plain, table_of

_WATERFALL_CELLS = 50
_MOST_WATERFALLS = 40
_MOST_NETWORKS = 5


def describe_report(report: Report, result: Json) -> Iterator[RenderableType]:
    """`result` is the report's JSON."""
    yield from _comparison(result["against"]) if "against" in result else _waterfalls(report.turns)
    for call in report.calls:
        yield from _findings(call)
    if "what_if" in result:
        yield from _what_if(report.calls, result["what_if"])
    yield from _worst_networks(report.calls)
    yield from _summary(result["summary"])


def _worst_networks(calls: list[CallFacts]) -> Iterator[RenderableType]:
    measured = [(call.recording, call.network) for call in calls if call.network]
    measured.sort(key=lambda pair: -pair[1].loss_in)
    for recording, network in measured[:_MOST_NETWORKS]:
        yield Text.assemble(plain(f"{recording}: ", "dim"), str(network))
    if measured:
        yield Text(f"These lost the most of {len(measured)} calls.\n" * (len(measured) > _MOST_NETWORKS), "dim")


def _findings(call: CallFacts) -> Iterator[RenderableType]:
    """The first of each kind."""
    if call.outcome == "ok" and not call.findings:
        return
    outcome = "" if call.outcome == "ok" else f": {label(call.outcome)}"
    yield Text.assemble(plain(call.recording, "bold"), (outcome, "bold red" if call.failures else "bold"))
    for kind, name in KINDS.items():
        if found := [finding for finding in call.findings if finding.kind == kind]:
            more = f" And {len(found) - 1} more." * (len(found) > 1)
            heading = f"  {name} at {found[0].at - call.clock:.1f} s: ", "red" if kind in FAILURES else "yellow"
            yield Text.assemble(heading, plain(found[0].text), (more, "dim"))
    yield Text()


def _what_if(calls: list[CallFacts], what_if: Json) -> Iterator[RenderableType]:
    yield plain(f"With {what_if['options']}, {what_if['changed']} of {what_if['calls']} calls changed.", "bold")
    for call in calls:
        if call.what_if and call.what_if.lines:
            yield plain(call.recording, "dim")
            yield from (plain(f"  {line}") for line in call.what_if.lines)
    table = table_of("", "recorded", "what-if")
    for row in side_by_side([what_if["recorded"], what_if["replayed"]]):
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    yield from (table, Text())


def _comparison(against: Json) -> Iterator[RenderableType]:
    table = table_of(
        f"{against['turns']} turns against {against['baseline_turns']}", "baseline", "now", "95% interval", ""
    )
    stages = {f"  {stage} p50 ms": figure for stage, figure in against["stages_p50_ms"].items()}
    for name, figure in (against["figures"] | stages).items():
        style = {"worse": "red", "better": "green"}.get(figure["verdict"])
        cells = (figure["baseline"], figure["now"], "{:+} to {:+}".format(*figure["interval"]), figure["verdict"])
        table.add_row(label(name), *map(str, cells), style=style)
    yield from (table, Text("A regression.\n" if against["regression"] else "No regression.\n", "bold"))


def _waterfalls(turns: list[Json]) -> Iterator[RenderableType]:
    if len(turns) > _MOST_WATERFALLS:
        yield Text(f"The 10 slowest of {len(turns)} turns; --json has them all.\n", "dim")
        turns = sorted(turns, key=lambda turn: -(turn["latency_ms"] or 0))[:10]
    cell_ms = max([1, *(turn["latency_ms"] or 0 for turn in turns)]) / _WATERFALL_CELLS
    for turn in turns:
        latency = "unmeasured" if turn["latency_ms"] is None else f"{turn['latency_ms']} ms"
        yield Text.assemble(plain(f"{turn['recording']} at {turn['at_s']:.1f} s: ", "dim"), (latency, "bold"))
        yield Text.assemble(("  you    ", "green"), plain(turn["user"]), (" [cut off]" * turn["cut_off"], "dim"))
        yield from (Text.assemble(("  tool   ", "magenta"), plain(tool)) for tool in turn["tools"])
        yield Text.assemble(
            ("  agent  ", "cyan"), plain(turn["heard"]), (" [interrupted]" * turn["interrupted"], "dim")
        )
        elapsed = 0
        for stage, ms in turn["stages_ms"].items():
            if ms or stage == "unknown":
                start, end = round(elapsed / cell_ms), round((elapsed + ms) / cell_ms)
                bar = " " * start + ("█" * (end - start) or "▏")
                yield Text.assemble(f"  {label(stage):<12}{ms:>5} ", (bar, COLOURS[stage]))
            elapsed += ms
        yield Text()


def _summary(summary: Json) -> Iterator[RenderableType]:
    budget, cache = summary["budget"], summary["cache"]
    if summary["turns"] > summary["unmeasured"]:
        table = table_of("ms", *summary["latency_ms"], "budget")
        for stage, times in summary["stages_ms"].items():
            table.add_row(label(stage), *map(str, times.values()), str(budget["stages_ms"][stage] or ""))
        table.add_row("latency", *map(str, summary["latency_ms"].values()), str(budget["total_ms"]), style="bold")
        yield from (table, Text())
        for key in ("hour", "profile", "language"):
            if len(groups := summary[f"by_{key}"]) > 1:
                table = table_of(key, *summary["latency_ms"], "turns")
                for name, group in groups.items():
                    times = ("-" if ms is None else str(ms) for ms in group["latency_ms"].values())
                    table.add_row(plain(name), *times, str(group["turns"]))
                yield from (table, Text())
    outcomes = ", ".join(f"{label(outcome)} {count}" for outcome, count in summary["calls"].items() if count)
    yield Text(f"Calls {sum(summary['calls'].values())}: {outcomes}.")
    yield Text(
        f"Turns {summary['turns']} (unmeasured {summary['unmeasured']}), interruptions {summary['interruptions']},"
        f" cut-offs {summary['cut_offs']}, gaps in playback {summary['gaps']}.\n"
        f"Synthesised but never heard {summary['tts_wasted_share']:.0%}, drafts dropped {summary['dropped_drafts']},"
        f" prompt cache hits {cache['hits']} of {cache['requests']} known."
    )
    if summary["keepalive"]["requests"]:
        cost = "Keepalive: {requests} requests, {prompt_tokens} prompt tokens, {cached_tokens} of them from the cache."
        yield Text(cost.format(**summary["keepalive"]))
    if summary["phrase_cache"]["hits"]:
        yield Text("Phrase cache hits {hits} of {requests}.".format(**summary["phrase_cache"]))
    if any(summary["lanes"].values()):
        yield Text("Quick replies {quick}, careful lane {careful}.".format(**summary["lanes"]))
    if (cues := summary["cues"])["turns"]:
        yield Text(f"A cue came first in {cues['turns']} turns, at a median of {cues['cue_ms']['p50']} ms.")
    if cues["silence_cut_s"]:
        yield Text(f"Silences inside replies were cut by {cues['silence_cut_s']:.1f} s in all.")
    for stage in ("llm", "tts"):  # a recogniser's first word mostly waits for the user
        if slowest := summary["requests"].get(stage, {}).get("slowest"):
            name = f", id {slowest['request_id']}" * bool(slowest["request_id"])
            yield plain(f"Slowest {stage.upper()} request: {slowest['first_byte_ms']} ms ({_parts_of(slowest)}){name}.")
    if budget["fix_first"]:
        yield Text(f"Turns over budget: {budget['turns_over']}. Fix {label(budget['fix_first'])} first.", "bold")


def _parts_of(request: Json) -> str:
    known = {part: ms for part, ms in request["parts_ms"].items() if ms is not None}
    return ", ".join(f"{part} {ms}{' approx' * (part in request['approx'])}" for part, ms in known.items())

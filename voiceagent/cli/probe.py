"""`probe`."""

import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from enum import StrEnum
from pathlib import Path
from statistics import median
from typing import Annotated

import anyio
import typer
from rich.console import Group, RenderableType
from rich.progress import track
from rich.text import Text

from voiceagent.analysis.requests import PARTS, Json
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import AUDIBLE, RATE, Samples, first_above
from voiceagent.cli.options import AsJson, Assignments, ProfileName
from voiceagent.cli.output import console, plain, print_json, table_of
from voiceagent.errors import BadInput
from voiceagent.probe import buffers, first_byte
from voiceagent.probe.cell import BASELINE, Cell
from voiceagent.probe.samples import has_sample, sample
from voiceagent.probe.verdict import ADVICE, findings
from voiceagent.profile_files import load_profile, parse_overrides

_CLIP = Path(__file__).parent / "demo/1-greeting.flac"
_LONGEST_CLIP_S = 10
_MOST_KEPT = 20_000  # requests in a cell

Experiment = AbstractAsyncContextManager[Callable[[], Awaitable[None]]]


class Stage(StrEnum):
    tts = "tts"
    llm = "llm"
    asr = "asr"


def probe(
    stage: Annotated[Stage, typer.Argument(metavar="tts|llm|asr")],
    runs: Annotated[int | None, typer.Option(min=3, max=1000, help="Of each condition: 10, or 3 for asr.")] = None,
    languages: Annotated[str, typer.Option(metavar="en,hu", help="Compare these on one voice or model.")] = "",
    every: Annotated[
        float | None, typer.Option(min=0.1, max=86_400, metavar="SECONDS", help="One run this often, until Ctrl-C.")
    ] = None,
    audio: Annotated[Path | None, typer.Option(help="Speech for asr, in place of an English question.")] = None,
    profile: ProfileName = "default",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Find out why one of the profile's providers is slow. Exits 1 if it answered nothing."""
    settings, notes = load_profile(profile, parse_overrides(assignments or [])), console(stderr=True)
    if languages if stage == "asr" else audio:
        raise BadInput("--languages is for tts and llm, and --audio is for asr")
    if stage == "asr":
        speech, cells = _speech(audio or _CLIP), buffers.plan(settings)
        experiment, size = buffers.experiment(settings, speech, cells), f"of {len(speech) / RATE:.1f} s each"
    else:
        named = [*dict.fromkeys(languages.lower().replace(",", " ").split())]
        default = settings.language if has_sample(settings.language) else "en"
        cells = first_byte.plan(settings, stage, named or [default])
        experiment = first_byte.experiment(settings, "tts" if stage == "tts" else "llm", cells)
        size = f"of up to {max(len(sample(stage, cell.language, cell.long, 100)) for cell in cells)} characters"
    service, a_run = getattr(settings, stage), sum(cell.concurrency for cell in cells)
    runs = runs or (None if every else 3 if stage == "asr" else 10)
    count = f"{a_run * runs} requests" if runs else f"{a_run} requests every {every:g} s until Ctrl-C,"
    cost = "They are local, so none is paid for." if service.provider == "local" else "Each may be paid for."
    notes.print(plain(f"{service.model} ({service.provider}) will get {count} {size}. {cost}"))
    with suppress(KeyboardInterrupt):
        anyio.run(_run, experiment, cells, runs, every)

    base, found = next(cell for cell in cells if cell.factor == BASELINE), findings(cells, stage, settings.budget)
    hours = {hour: [r for r in base.requests if r["hour"] == hour] for hour in {r["hour"] for r in base.requests}}
    result = {
        "verdict": found[0].verdict,
        "evidence": found[0].evidence,
        "try": ADVICE[found[0].verdict],
        "also": [{"verdict": other.verdict, "evidence": other.evidence} for other in found[1:]],
        "stage": stage,
        "provider": service.provider,
        "model": service.model,
        "cells": [cell.as_json() for cell in cells],
        "by_hour": {hour: Cell("", "", "", requests=hours[hour]).spread() for hour in sorted(hours)},
    }
    if as_json:
        print_json(result)
    else:
        console().print(Group(*_shown(result, by_hour=bool(every))))
    raise typer.Exit(0 if any(cell.answered for cell in cells) else 1)


async def _run(experiment: Experiment, cells: list[Cell], runs: int | None, every: float | None) -> None:
    async with experiment as try_all:
        start, rounds = anyio.current_time(), range(runs) if runs else itertools.count()
        for number in track(rounds, "Probing", runs, console=console(stderr=True), transient=True):
            await anyio.sleep_until(start)
            start = anyio.current_time() + (every or 0)
            await try_all()
            for cell in cells:
                del cell.requests[:-_MOST_KEPT]
            if every:
                waits = ", ".join(f"{cell.name} {cell.requests[-1]['first_byte_ms'] or 'failed'}" for cell in cells)
                console(stderr=True).print(f"Run {number + 1}, ms: {waits}")


def _speech(path: Path) -> Samples:
    audio = read_audio(path)
    audio = audio[first_above(audio, AUDIBLE) or 0 :][: _LONGEST_CLIP_S * RATE]
    return audio[: len(audio) - max(0, (first_above(audio[::-1], AUDIBLE) or 0) - RATE // 10)]


def _shown(result: Json, by_hour: bool) -> Iterator[RenderableType]:
    asr = result["stage"] == "asr"
    details = ("waiting", "executing", "final", "messages", "words a result") if asr else (*PARTS, "end")
    table = table_of("first word, ms" if asr else "first byte, ms", "p50", "p90", "max", *details, "failed")
    for cell in result["cells"]:
        figures = [*cell.get("first_byte_ms", {}).values(), *(_detail(cell, name) for name in details)]
        table.add_row(cell["name"], *("-" if ms is None else str(ms) for ms in figures), str(cell["failed"]))
    yield from (table, Text("The columns after max are medians; a dash could not be measured.", "dim"))
    yield from _connections([request for cell in result["cells"] for request in cell["requests"]])
    if by_hour:
        table = table_of("baseline by hour", "p50", "p90", "max")
        for hour, spread in result["by_hour"].items():
            table.add_row(hour, *("-" if ms is None else str(ms) for ms in spread.values()))
        yield from (Text(), table)
    yield from (Text(), plain(f"Verdict: {_named(result['verdict'])}: {result['evidence']}.", "bold"))
    yield from (plain(f"Also {_named(other['verdict'])}: {other['evidence']}.") for other in result["also"])
    yield Text(result["try"])


def _detail(cell: Json, name: str) -> object:
    if name in PARTS:
        ms, estimated = cell["parts_ms"][name], any(name in request["approx"] for request in cell["requests"])
        return f"{ms} approx" if estimated and ms is not None else ms
    if f"{name}_ms" in cell:
        return cell[f"{name}_ms"]["p50"]
    values = [request[key] for request in cell["requests"] if (key := name.replace(" ", "_")) in request]
    return f"{median(values):g}" if values else None


def _connections(made: list[Json]) -> Iterator[Text]:
    def known(name: str) -> list[float]:
        return [request["connection"][name] for request in made if request["connection"][name] is not None]

    if not known("reused"):
        return
    labels = {
        "rtt_ms": "round trip {:g} ms",
        "segment_bytes": "segments of {:.0f} bytes",
        "dns_ms": "DNS {:g} ms approx",
        "tcp_ms": "TCP {:g} ms" + " approx" * bool(known("dns_ms")),
        "tls_ms": "TLS {:g} ms",
        "upgrade_ms": "websocket handshake {:g} ms",
    }
    facts = [label.format(median(known(name))) for name, label in labels.items() if known(name)]
    facts += [f"retransmissions {max(known('retransmissions'))}"] if known("retransmissions") else []
    facts += [f"TLS resumed in {sum(known('tls_resumed'))}"] if known("tls_resumed") else []
    yield Text(f"Connection reused in {sum(known('reused'))} of {len(made)} requests; {', '.join(facts)}.")


def _named(verdict: str) -> str:
    return "cannot tell" if verdict == "unknown" else verdict.replace("_", " ")

"""Names the cause of a provider's delay. Where the evidence is weak it says so, rather than guess."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from voiceagent.probe.cell import BASELINE, Cell
from voiceagent.profile import Budget

# A factor counts if it adds this much to the baseline's upper quartile.
_LEAST_MS, _LEAST_SHARE = 40, 0.25
_FEWEST_ANSWERS = 3

ADVICE = {
    "network": "Use a nearer region or server, and check any proxy, VPN or DNS. The agent opens its connections early,"
    " so a slow connect is paid only when one is lost or a reply is cancelled.",
    "queue": "Requests wait for one another. Add workers or raise the plan's concurrency; or ask for less at once, with"
    " lookahead.draft = false or fewer conversations.",
    "rate_limit": "Raise the plan's limit, or ask for less with lookahead.draft = false. A fallback covers refusals.",
    "text_length": "Send less text before the first sound: lower chunking.first_min_chars and chunking.max_chars for a"
    " synthesiser; shorten the instructions and llm.history_chars for an LLM, and keep its prompt cached.",
    "language": "Choose a model or a voice made for that language, or list its common phrases in cache.phrases.",
    "buffer": "Audio waits before it is recognised. Lower asr.send_ms, and asr.partial_ms or the server's own buffer.",
    "compute": "The model itself is slow, whatever it is asked. Choose a smaller one, or faster hardware.",
    "steady": "Nothing here is slow. If calls sometimes are, leave this running with --every.",
    "unknown": "Run it again with more --runs on a quiet machine, or with --every to catch the slow spells.",
}


class Finding(NamedTuple):
    verdict: str
    evidence: str
    added_ms: int = 0


def findings(cells: Sequence[Cell], stage: str, budget: Budget) -> list[Finding]:
    """Return the causes of delay, the verdict first. A wait is slow in itself if it is over the budget of `stage`."""
    slow_ms = {"asr": budget.recognition_ms, "llm": budget.first_token_ms, "tts": budget.first_audio_ms}[stage]
    requests = [request for cell in cells for request in cell.requests]
    base = next(cell for cell in cells if cell.factor == BASELINE)
    found = []
    if refused := sum(request["status"] == 429 for request in requests):
        found.append(Finding("rate_limit", f"{refused} of {len(requests)} requests were refused with 429"))
    if len(base.answered) < _FEWEST_ANSWERS:
        return found or [Finding("unknown", f"only {len(base.answered)} of the baseline's requests were answered")]
    causes = [*_factors(base, cells), *_buffers(base, cells, slow_ms), *_in_itself(base, slow_ms)]
    found += sorted(causes, key=lambda finding: -finding.added_ms)
    return found or [_no_cause(base, cells, slow_ms)]


def _factors(base: Cell, cells: Sequence[Cell]) -> Iterator[Finding]:
    for cell in cells:
        if cell.factor not in ("", BASELINE):
            figures = ("executing_ms", "final_ms") if cell.send_ms else ("first_byte_ms",)
            if added := max(_added(cell, base, figure) for figure in figures):
                yield Finding(cell.factor, f"{cell.name} adds {added} ms", added)
            elif cell.factor == "language" and (added := _added(base, cell)):
                yield Finding("language", f"in {base.language} adds {added} ms to {cell.language}", added)


def _buffers(base: Cell, cells: Sequence[Cell], slow_ms: int) -> Iterator[Finding]:
    if not base.send_ms:
        return
    smallest, waiting = min(cells, key=lambda cell: cell.send_ms), _typical(base, "waiting_ms")
    if base.send_ms > 2 * _LEAST_MS and (added := _added(base, smallest)):
        yield Finding("buffer", f"asr.send_ms = {base.send_ms} adds {added} ms to the first word", added)
    elif waiting > slow_ms:
        yield Finding("buffer", f"the first word waits for {waiting} ms of audio", waiting - slow_ms)


def _in_itself(base: Cell, slow_ms: int) -> Iterator[Finding]:
    """What the baseline spends where the system or the server can tell."""
    if base.send_ms:
        if (ms := max(_typical(base, "executing_ms"), _typical(base, "final_ms"))) > slow_ms:
            evidence = f"a transcript takes {ms} ms once its audio is sent, over its budget of {slow_ms} ms"
            yield Finding("compute", evidence, ms - slow_ms)
        return
    total = _typical(base)
    for part in ("network", "queue"):
        if (ms := round(median(r["parts_ms"][part] or 0 for r in base.answered))) > max(2 * _LEAST_MS, total / 2):
            yield Finding(part, f"{ms} of the baseline's {total} ms are in the {part}", ms)


def _no_cause(base: Cell, cells: Sequence[Cell], slow_ms: int) -> Finding:
    total, requests = _typical(base), [request for cell in cells for request in cell.requests]
    if failed := [request for request in requests if request["outcome"] == "failed"]:
        return Finding("unknown", f"{len(failed)} of {len(requests)} requests failed: {failed[-1]['error']}")
    if (slow := base.percentile(90) or 0) > max(2 * total, total + 2 * _LEAST_MS):
        return Finding("unknown", f"the baseline's p90 is {slow} ms and its median {total}, and no factor explains it")
    if total <= slow_ms or base.send_ms:
        return Finding("steady", f"{total} ms, and no factor adds to it")
    # A server that closes its connections hides a slow connect in every request.
    told = all((request["parts_ms"]["processing"] or 0) > request["first_byte_ms"] / 2 for request in base.answered)
    if told or all(request["connection"]["reused"] for request in base.answered):
        evidence = f"{total} ms whatever the length, the load or the connection, over its budget of {slow_ms} ms"
        return Finding("compute", evidence)
    return Finding("unknown", f"{total} ms, on connections that the server does not keep")


def _added(cell: Cell, base: Cell, figure: str = "first_byte_ms") -> int:
    """To the median; 0 unless it is clear of the noise."""
    usual, clear_of = _typical(base, figure), base.percentile(75, figure) or 0
    if min(len(cell.answered), len(base.answered)) < _FEWEST_ANSWERS:
        return 0
    stands_out = _typical(cell, figure) - clear_of >= max(_LEAST_MS, _LEAST_SHARE * usual)
    return (_typical(cell, figure) - usual) * stands_out


def _typical(cell: Cell, figure: str = "first_byte_ms") -> int:
    return cell.percentile(50, figure) or 0

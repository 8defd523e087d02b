"""The report as one page that loads nothing else."""

import base64
import hashlib
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from voiceagent.analysis.call_facts import OUTCOMES, CallFacts
from voiceagent.analysis.figures import Json
from voiceagent.analysis.page import overview
from voiceagent.analysis.page.call_index import CallIndex
from voiceagent.analysis.page.call_view import CallSection
from voiceagent.analysis.page.histogram import histogram
from voiceagent.analysis.page.markup import Content, Markup, section, tag
from voiceagent.analysis.page.soundtrack import Soundtrack
from voiceagent.analysis.summary import Report
from voiceagent.errors import BadInput
from voiceagent.recording.reader import Recording

MOST_AUDIO_S = 4 * 3600
_SCRIPTS = ("waveform.js", "playback.js", "sorting.js", "navigation.js")


def page(report: Report, result: Json, on_damage: Callable[[BadInput], None]) -> Iterator[str]:
    """In parts, so that one call's audio is in memory at a time. `result` is the report's JSON."""
    calls = {f"call-{number}": call for number, call in enumerate(sorted(report.calls, key=_worst_first), 1)}
    with_audio = _with_audio(calls)
    script = "\n".join(map(_asset, _SCRIPTS))
    yield f'<!doctype html><html lang="en">{_head(script)}<body>'
    yield _overview(report, result, CallIndex(calls))
    if left_out := sum(not call.error for call in calls.values()) - len(with_audio):
        hours = f"{MOST_AUDIO_S / 3600:g} hours"
        yield tag(
            "p", f"A page holds {hours} of audio, so {left_out} calls have their turns but no audio.", class_="dim"
        )
    options = result["what_if"]["options"] if "what_if" in result else ""
    for id, call in calls.items():
        sound, about_audio = None, None if call.error else _left_out(call, options)
        if id in with_audio:
            sound, about_audio = _soundtrack(call, on_damage)
        yield CallSection(call, id, sound).markup(about_audio)
    yield f"<script>{script}</script></body></html>"


def _worst_first(call: CallFacts) -> tuple[bool, bool, int, int]:
    """The first is the one that is open, so it is one that can be read."""
    return bool(call.error), not call.failures, -call.slowest_ms, OUTCOMES.index(call.outcome)


def _with_audio(calls: dict[str, CallFacts]) -> set[str]:
    """The first has its audio however long it is, so that a page of one call is always whole."""
    chosen, left_s = set[str](), float(MOST_AUDIO_S)
    for id, call in calls.items():
        if not call.error and (call.seconds <= left_s or not chosen):
            chosen.add(id)
            left_s -= call.seconds
    return chosen


def _soundtrack(call: CallFacts, on_damage: Callable[[BadInput], None]) -> tuple[Soundtrack | None, Content]:
    """Or why there is none."""
    try:
        recording = Recording(str(call.recording))
        if not len(recording.capture_index[0]):
            return None, "This recording has no audio."
        return Soundtrack(recording), None
    except BadInput as error:
        on_damage(error)
        return None, f"The audio is left out: {error}"


def _left_out(call: CallFacts, options: str) -> Content:
    words = ["voiceagent report", shlex.quote(str(call.recording)), options, "--html call.html"]
    return ["The audio is left out to keep this page small. To hear it: ", tag("code", " ".join(filter(None, words)))]


def _head(script: str) -> Markup:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; media-src data:; script-src 'sha256-{digest}'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "voiceagent report"),
        tag("style", Markup(_asset("report.css"))),
        tag("noscript", tag("style", ".call[hidden] { display: block; }")),
    )


def _overview(report: Report, result: Json, index: CallIndex) -> Markup:
    summary = result["summary"]
    panels = [
        _spread(report),
        index.slowest_turns(),
        overview.what_if_figures(result["what_if"]) if "what_if" in result else None,
        overview.by_profile(report.calls),
        overview.against_baseline(result["against"]) if "against" in result else None,
        overview.by_hour(summary),
    ]
    heading = tag("h1", "Where the time went")
    return tag("div", heading, overview.headline(summary), tag("div", panels, class_="panels"), index.table())


def _spread(report: Report) -> Markup | None:
    latencies = [turn["latency_ms"] for turn in report.turns if turn["latency_ms"] is not None]
    over = [turn["latency_ms"] for turn, _ in report.over_budget()]
    return section("Turns by latency", histogram(latencies, over), id="spread") if latencies else None


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")

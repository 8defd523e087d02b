"""One call's player: both waveforms, what was said and what was decided, against the audio's own time.

One unit of the drawing is one peak of the soundtrack. `waveform.js` zooms it.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from voiceagent import events as ev
from voiceagent.analysis.call_facts import CallFacts
from voiceagent.analysis.dialogue import Passage
from voiceagent.analysis.page.markup import Markup, clock_time, tag
from voiceagent.analysis.page.soundtrack import PEAKS_A_SECOND, Soundtrack

_LANE = 22  # the height of a row of captions
_USER_LANE, _TOP, _AGENT_LANE, _WHAT_IF_LANE = 18, 42, 140, 164
_TRACK = 48
_MARKS: dict[type[ev.Event], str] = {
    ev.Committed: "commit",
    ev.Paused: "pause",
    ev.Resumed: "resume",
    ev.DraftDropped: "dropped-draft",
}
_KEY = {"user": "microphone", "agent": "speaker", "wait": "latency"}
_KEY |= {"commit": "commit", "pause": "pause", "resume": "resume", "dropped-draft": "dropped draft", "fault": "fault"}
_KEYS = "Space plays. ← → move 5 s, or 0.1 s with Shift; Page Up and Down, a minute. + − 0 zoom. N P go by turns."


def player(call: CallFacts, sound: Soundtrack, ids: Mapping[Passage, str]) -> Markup:
    controls = tag(
        "div",
        tag("button", "Play", data_do="toggle", class_="toggle"),
        tag("input", class_="time", value=clock_time(0), aria_label="Go to a time, as minutes:seconds"),
        tag("span", f"of {clock_time(sound.seconds)}", class_="dim"),
        tag("button", "−", data_do="zoomOut", aria_label="Zoom out"),
        tag("button", "+", data_do="zoomIn", aria_label="Zoom in"),
        tag("button", "All", data_do="fit", aria_label="Show the whole call"),
        class_="controls",
    )
    slider = tag("input", type="range", max=sound.seconds, step="any", value=0, aria_label="Position in the call")
    drawing = tag("div", _Drawing(call, sound).svg(ids), class_="scroll timeline", tabindex=0, aria_label="Timeline")
    audio = tag("audio", preload="none", src=sound.url)
    return tag("div", controls, drawing, slider, audio, class_="player", data_units_a_second=PEAKS_A_SECOND)


def legend(call: CallFacts) -> Markup:
    names = _KEY | ({"what-if": "reply in the what-if"} if call.what_if else {})
    key = tag("p", (tag("i", name, class_=kind) for kind, name in names.items()), class_="key")
    return tag("div", key, tag("p", _KEYS, class_="dim keys"))


class _Drawing:
    def __init__(self, call: CallFacts, sound: Soundtrack) -> None:
        self._call = call
        self._sound = sound

    def svg(self, ids: Mapping[Passage, str]) -> Markup:
        call = self._call
        height = (_WHAT_IF_LANE if call.what_if else _AGENT_LANE) + _LANE + 2
        return tag(
            "svg",
            tag("g", class_="ticks"),
            tag("g", self._waits(), self._waveforms(), self._marks(), class_="stretched"),
            self._user_captions(ids),
            self._replies(call.dialogue.passages, _AGENT_LANE, "agent"),
            self._replies(call.what_if.dialogue.passages, _WHAT_IF_LANE, "what-if") if call.what_if else None,
            tag("path", class_="playhead", d=f"M0 0V{height}"),
            width=self._sound.peaks.shape[1],
            height=height,
            aria_hidden="true",  # the turns below say the same
        )

    def _x(self, time: float) -> float:
        return round(self._sound.place(time) * PEAKS_A_SECOND, 1)

    def _waveforms(self) -> Iterator[Markup]:
        for number, side in enumerate(("user", "agent")):
            middle = _TOP + number * _TRACK + _TRACK // 2
            heights = (np.sqrt(self._sound.peaks[number]) * _TRACK / 2).astype(int).tolist()
            bars = "".join(f"M{x} {middle - height}v{2 * height}" for x, height in enumerate(heights) if height)
            yield tag("path", class_=side, d=f"M0 {middle}{bars}", data_middle=middle)
            yield tag("path", class_=f"rule {side}", d=f"M0 {middle}H{len(heights)}")

    def _waits(self) -> Iterator[Markup]:
        for passage, row in self._call.rows.items():
            if (started := passage.first(ev.PlaybackStarted)) and row["latency_ms"] is not None:
                left, right = self._x(started.audible - row["latency_ms"] / 1000), self._x(started.audible)
                yield tag("rect", class_="wait", x=left, y=_TOP, width=round(right - left, 1), height=2 * _TRACK)

    def _marks(self) -> Iterator[Markup]:
        times = defaultdict(list, fault=[finding.at for finding in self._call.findings if not finding.passage])
        for passage in self._call.dialogue.passages:
            times["fault"] += [gap.at for gap in passage.all(ev.PlaybackGap)]
            for kind, name in _MARKS.items():
                times[name] += [event.at for event in passage.all(kind)]
        for name, found in times.items():
            yield tag("path", class_=f"rule {name}", d="".join(f"M{self._x(at)} {_TOP}v{2 * _TRACK}" for at in found))

    def _user_captions(self, ids: Mapping[Passage, str]) -> Iterator[Markup]:
        spoken = [passage for passage in self._call.dialogue.passages if passage.user is not None]
        spans = self._apart([(passage.onset, passage.end) for passage in spoken])
        for passage, (x, width) in zip(spoken, spans, strict=True):
            caption = _caption(passage.user or "(no words)", "user")
            yield tag("svg", caption, data_turn=ids[passage], x=x, y=_USER_LANE, width=width, height=_LANE)

    def _replies(self, passages: list[Passage], top: int, kind: str) -> Iterator[Markup]:
        sounded = [(started.audible, e) for e in passages if (started := e.first(ev.PlaybackStarted))]
        sounded.sort(key=lambda pair: pair[0])
        spans = self._apart([(start, passage.end) for start, passage in sounded])
        for (_, passage), (x, width) in zip(sounded, spans, strict=True):
            yield tag("svg", _caption(passage.heard, kind), x=x, y=top, width=width, height=_LANE)

    def _apart(self, spans: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
        """Each one's left and width. It ends where the next begins, so that no two captions collide."""
        for (start, end), (following, _) in itertools.pairwise([*spans, (math.inf, math.inf)]):
            left = self._x(start)
            yield left, round(max(0, self._x(min(end, following)) - left), 1)


def _caption(text: str, kind: str) -> list[Markup]:
    words = tag("foreignObject", tag("div", text, dir="auto"), width="100%", height="100%")
    return [tag("rect", class_=f"caption {kind}", width="100%", height="100%"), words]

"""Finds the gaps after tool calls in a recording that has no event for them, as those of version 0.1 do not."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from voiceagent import events as ev
from voiceagent.audio.ports import Played
from voiceagent.recording import format as fmt
from voiceagent.recording.reader import Recording
from voiceagent.speaking.playback_gaps import (
    CUE_REPLY_ID,
    Interval,
    get_played_interval,
    get_silence,
    measure_gap_after_tool,
)


def get_events_with_tool_gaps(recording: Recording) -> list[ev.Event]:
    """Return the recording's events, with a `PlaybackGap` added for each gap after a tool that they lack."""
    events = recording.events
    recorded = {(event.reply, event.at) for event in events if isinstance(event, ev.PlaybackGap)}
    missing = [gap for gap in _find_gaps(recording) if (gap.reply, gap.at) not in recorded]
    return list(heapq.merge(missing, events, key=lambda event: event.at)) if missing else events


def _find_gaps(recording: Recording) -> Iterator[ev.PlaybackGap]:
    """Yield the gaps that the speaker's recorded reports show in replies that called a tool."""
    started: dict[tuple[int, str], float] = {}
    excused: dict[int, list[Interval]] = defaultdict(list)  # by reply
    pauses: dict[int, list[float]] = defaultdict(list)
    for event in recording.events:
        match event:
            case ev.ToolStarted():
                started[event.reply, event.call.id] = event.at
            case ev.ToolEnded():
                excused[event.reply].append((started.pop((event.reply, event.call.id), event.at), event.at))
            case ev.Resumed():
                pauses[event.reply].append(event.at)
    rate, previous = recording.header.speaker_rate, None
    for step in (step for step in (recording.steps() if excused else ()) if step.kind == fmt.PLAYED):
        played = Played(step.reply, step.count, step.value)
        if played.reply == CUE_REPLY_ID:
            if previous and previous.reply in excused:
                excused[previous.reply].append(get_played_interval(played, rate))
            continue
        if previous and previous.reply == played.reply and played.reply in excused:
            start, end = get_silence(previous, played, rate)
            seconds = measure_gap_after_tool((start, end), excused[played.reply])
            if seconds and not any(start <= at <= step.at for at in pauses[played.reply]):
                yield ev.PlaybackGap(step.at, played.reply, seconds, after_tool=True)
        previous = played

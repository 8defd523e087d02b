"""Finds the hooks and tools that fail in a replay and did not fail so in the recorded call."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from voiceagent import events as ev
from voiceagent.recording.reader import Recording
from voiceagent.replay.changes import Difference

_HOOKS = get_args(ev.HookName)


def find_new_failures(recording: Recording, events: Iterable[ev.Event]) -> Iterator[Difference]:
    """Yield each failure in `events` beyond those of the recorded call, compared by source, message and count."""
    known = _count_failures(recording.log)
    if recording.expected.header.tools_ran:  # a failure whose fix was accepted must not return
        known &= _count_failures(recording.expected)
    for at, source, message in _find_failures(events):
        known[source, message] -= 1
        if known[source, message] < 0:
            yield Difference(at, source, None, message, "a new failure", is_failure=True)


def _count_failures(events: Iterable[ev.Event]) -> Counter[tuple[str, str]]:
    return Counter((source, message) for _, source, message in _find_failures(events))


def _find_failures(events: Iterable[ev.Event]) -> Iterator[tuple[float, str, str]]:
    for event in events:
        if isinstance(event, ev.Notice) and event.source in _HOOKS:
            yield event.at, event.source, event.text
        elif isinstance(event, ev.ToolEnded) and event.outcome != "done":
            yield event.at, f"tool {event.call.name}", event.result

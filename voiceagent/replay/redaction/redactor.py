"""Writes a recording's redacted copy.

Nothing is scrubbed: the copy is made anew from what the lists in `kept_fields` and `kept_header` allow. Its events
are the original's, one for one. What was decided from words is kept as a verdict: in the header for the floor, and as
a mark after each chunk for the voice. A replay of the copy therefore runs the real floor and player.
"""

import heapq
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from voiceagent.audio.ports import Captured, Pulled
from voiceagent.recording.folder import RecordingFiles
from voiceagent.recording.reader import Recording
from voiceagent.replay.order import ranked_steps
from voiceagent.replay.redaction.hiss import hissing
from voiceagent.replay.redaction.retelling import Retelling


def write_redacted(recording: Recording, folder: Path) -> None:
    retelling = Retelling(recording)
    with RecordingFiles(folder, retelling.header) as files:
        captures: Iterator[tuple[float, Captured | Pulled]] = hissing(recording)
        pulls = ((pull.at, pull) for pull in recording.pulls())
        for at, block in heapq.merge(captures, pulls, key=lambda timed: timed[0]):
            files.add_block(block, at)
        numbered = zip(recording.log.entries(), retelling.events(), strict=True)
        events = ((float(entry.number), partial(files.add_event, event)) for entry, event in numbered)
        steps = ((rank, partial(files.add_step, step)) for rank, step in ranked_steps(recording))
        for _, write in heapq.merge(steps, events, key=lambda item: item[0]):
            write()

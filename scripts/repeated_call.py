"""Makes a long recording, or many, by repeating a short one. Running them as calls would take minutes."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from voiceagent import events as ev
from voiceagent.audio.frames import RATE
from voiceagent.audio.ports import Captured
from voiceagent.recording.folder import RecordingFiles
from voiceagent.recording.reader import Recording

TIMES = ("at", "onset", "speech_end", "captured", "until", "deadline", "queued", "started", "audible", "first_byte")
IDS_A_COPY = 1000


def repeat(source: Path, folder: Path, seconds: float, block_s: float = 0.02, lost_s: float = 0) -> int:
    """Gives the number of copies. `lost_s` of the clock pass with no audio after each, as when blocks are lost."""
    recording = Recording(source)
    mic, speaker = np.concatenate([*recording.call_blocks(RATE)]).T
    first, size = recording.capture_index[0][0], round(block_s * RATE)
    period = len(mic) / RATE + lost_s
    copies = math.ceil(seconds * RATE / len(mic))
    with RecordingFiles(folder, recording.header) as files:
        for copy in range(copies):
            for offset in range(0, len(mic), size):
                start, span = first + copy * period + offset / RATE, slice(offset, offset + size)
                files.add_block(Captured(start, mic[span], speaker[span]), start + len(mic[span]) / RATE)
            for event in recording.events:
                if copy == copies - 1 or not isinstance(event, ev.HungUp):
                    files.add_event(moved(event, copy * period, copy * IDS_A_COPY))
    return copies


def moved(event: ev.Event, seconds: float, ids: int) -> ev.Event:
    steps = dict.fromkeys(TIMES, seconds) | {"turn": ids, "reply": ids}
    changes = {name: value + steps[name] for name, value in vars(event).items() if name in steps and value is not None}
    return dataclasses.replace(event, **changes)

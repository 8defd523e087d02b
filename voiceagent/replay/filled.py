"""The answers that real providers have given to what-ifs, in `filled.jsonl` beside the recording."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from voiceagent import events as ev
from voiceagent.errors import BadInput
from voiceagent.profile_files import Table
from voiceagent.recording import format as fmt
from voiceagent.recording.bounded_io import read_lines
from voiceagent.recording.folder import Openings, open_private
from voiceagent.recording.log import DAMAGE, cause_of, parse_event
from voiceagent.recording.reader import Recording
from voiceagent.replay.what_if import WhatIf, shaping


@dataclass(frozen=True)
class Filling:
    stage: str
    what_if: Table  # the settings that differed from the recording's
    events: Sequence[ev.Event]  # a request and its answer, stamped as in that replay


class Filled:
    def __init__(self, recording: Recording, what_if: WhatIf) -> None:
        self._path = recording.folder / fmt.FILLED
        self._speaker_rate = recording.header.speaker_rate
        self._changed = what_if.changed
        lines = list(read_lines(self._path)) if self._path.exists() else []
        is_cut_short = bool(lines) and not lines[-1].endswith(b"\n")
        self._cut_short = len(lines.pop()) if is_cut_short else 0  # bytes of a line whose writing was stopped
        self._all = [self._parsed(line, number) for number, line in enumerate(lines, 1) if line.strip()]

    def of(self, stage: str) -> list[Filling]:
        """Those that came from a provider set up as it is now."""
        wanted = stage, shaping(stage, self._changed)
        return [filling for filling in self._all if (filling.stage, shaping(stage, filling.what_if)) == wanted]

    def keep(self, stage: str, events: Sequence[ev.Event]) -> Filling:
        openings = Openings(self._speaker_rate)
        fields = {"stage": stage, "what_if": self._changed, "events": [_fields(event, openings) for event in events]}
        line = json.dumps(fields, separators=(",", ":")).encode()
        with open_private(self._path, "ab") as file:
            file.truncate(file.tell() - self._cut_short)
            file.write(line + b"\n")
        self._cut_short = 0
        self._all.append(self._parsed(line, len(self._all) + 1))
        return self._all[-1]

    def _parsed(self, line: bytes, number: int) -> Filling:
        try:
            fields = json.loads(line)
            events = [event for each in fields["events"] if (event := _event(each))]
            return Filling(fields["stage"], dict(fields["what_if"]), events)
        except DAMAGE as error:
            raise BadInput(f"{self._path}, line {number}: corrupt: {cause_of(error)}; delete that line") from None


def _fields(event: ev.Event, openings: Openings) -> dict[str, Any]:
    if not isinstance(event, ev.AudioReady):
        return fmt.event_fields(event)
    opening = base64.b64encode(openings.needed_of(event)).decode()
    return fmt.event_fields(event, fmt.AudioSpan(0, 0, len(event.pcm) // 2)) | {"opening": opening}


def _event(fields: dict[str, Any]) -> ev.Event | None:
    event, audio = parse_event(fields) or (None, fmt.NO_AUDIO)
    if isinstance(event, ev.AudioReady):
        return replace(event, pcm=base64.b64decode(fields["opening"]).ljust(2 * audio.samples, b"\0"))
    return event

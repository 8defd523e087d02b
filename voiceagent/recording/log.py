"""Reads and checks a file of events. One that a crash cut short opens up to its last whole event."""

import codecs
import json
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from voiceagent.errors import BadInput
from voiceagent.events import AudioReady, Event, HungUp
from voiceagent.profile_files import restore_profile
from voiceagent.recording import format as fmt
from voiceagent.recording.bounded_io import open_regular_file, read_lines
from voiceagent.recording.upgrade import upgraded

DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


class Entry(NamedTuple):
    number: int  # its place among the events, from 0
    event: Event
    audio: fmt.AudioSpan


class EventLog:
    """Keeps none of its events, so a long call costs no memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets = array("q")
        self.hung_up: HungUp | None = None  # if the call did not crash
        self.speech_bytes = 0  # that its events point into
        self._speech_samples = 0
        with closing(read_lines(path)) as lines:
            first = next(lines, b"")
            if not _is_whole(first):
                raise BadInput(f"{path} is empty, or cut short in its first line")
            self.header = self._header(first.removeprefix(codecs.BOM_UTF8))
            self.last_at = self.header.clock
            self._check(lines, len(first))
        self.profile = restore_profile(self.header.profile, str(path))

    def __iter__(self) -> Iterator[Event]:
        return (entry.event for entry in self.entries())

    def __len__(self) -> int:
        return len(self._offsets)

    def entries(self, numbers: Iterable[int] | None = None) -> Iterator[Entry]:
        with open_regular_file(self._path, fmt.MAX_LOG_BYTES) as file:
            for number in range(len(self._offsets)) if numbers is None else numbers:
                file.seek(self._offsets[number])
                if parsed := parse_event(json.loads(file.readline())):
                    yield Entry(number, *parsed)

    def _check(self, lines: Iterable[bytes], offset: int) -> None:
        for line_number, line in enumerate(lines, 2):
            if line.strip() and _is_whole(line):
                self._offsets.append(offset)
                try:
                    self._note(parse_event(_with_sane_numbers(line)))
                except DAMAGE as error:
                    raise BadInput(f"{self._path}, line {line_number}: corrupt: {cause_of(error)}") from None
            offset += len(line)

    def _note(self, parsed: tuple[Event, fmt.AudioSpan] | None) -> None:
        if not parsed:
            return
        event, audio = parsed
        if not -60 < event.at - self.header.clock < fmt.LONGEST_S:
            raise ValueError("its time is outside the call")
        self._speech_samples += audio.samples
        elapsed_s = max(0, event.at - self.header.clock)
        if audio.samples and self._speech_samples > fmt.MAX_PIECE_SAMPLES + fmt.MAX_SAMPLES_PER_S * elapsed_s:
            raise ValueError(f"synthesised audio exceeds the limit of {fmt.MAX_SAMPLES_PER_S:,} samples a second")
        self.last_at, self.speech_bytes = event.at, max(self.speech_bytes, audio.offset + audio.size)
        if isinstance(event, HungUp):
            self.hung_up = self.hung_up or event

    def _header(self, line: bytes) -> fmt.Header:
        try:
            fields = json.loads(line)
            if fields["format"] != "voiceagent-recording":
                raise ValueError("it is another format")
            if fields["version"] > fmt.VERSION:
                raise BadInput(
                    f"{self._path} is in format version {fields['version']}, newer than this voiceagent reads"
                    f" ({fmt.VERSION}); upgrade voiceagent"
                )
            return fmt.Header.model_validate(fields)
        except DAMAGE as error:
            raise BadInput(f"{self._path}, line 1: not a recording's header: {cause_of(error)}") from None


def parse_event(fields: dict[str, Any]) -> tuple[Event, fmt.AudioSpan] | None:
    """None for a kind that a later release has added."""
    name = fields["type"]
    if not isinstance(name, str):
        raise ValueError("its type is no name")
    if name not in fmt.EVENT_TYPES:
        return None
    event: Event = fmt.adapter(name).validate_python(upgraded(name, fields) | {"pcm": b""})
    if not isinstance(event, AudioReady):
        return event, fmt.NO_AUDIO
    offset, size = map(int, fields["pcm"])
    samples = int(fields.get("samples", size // 2))
    if min(offset, size) < 0 or not 4000 <= event.rate <= 768_000 or not size // 2 <= samples <= fmt.MAX_PIECE_SAMPLES:
        raise ValueError(f"invalid audio: offset={offset}, size={size}, samples={samples}, rate={event.rate}")
    return event, fmt.AudioSpan(offset, size, samples)


def _is_whole(line: bytes) -> bool:
    """The last line may lack its end."""
    if line.endswith(b"\n"):
        return True
    try:
        json.loads(line)
    except DAMAGE:
        return False
    return True


def _with_sane_numbers(line: bytes) -> Any:
    try:
        return json.loads(line, parse_constant=_finite, parse_float=_finite)
    except ValueError:
        if (fields := json.loads(line))["type"] in ("ToolsOffered", "AsideAnswered"):  # a schema's numbers are no times
            return fields
        raise


def _finite(text: str) -> float:
    if not abs(number := float(text)) < 1e12:
        raise ValueError(f"{text} is no time")
    return number


def cause_of(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return "not JSON"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)

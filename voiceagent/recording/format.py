"""The files of a recording; docs/recordings.md describes them."""

import dataclasses
import json
import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

from voiceagent import events
from voiceagent.events import Event, Tool
from voiceagent.recording.verdicts import Verdicts
from voiceagent.turns.earlier import Earlier

VERSION = 2  # of a compact recording; any other still reads as version 1
LONGEST_S = 18 * 3600  # call.wav reaches the 4 GB that a WAV file can hold
MAX_LOG_BYTES = 4 * 10**9
MAX_LINE_BYTES = 16 * 10**6
MAX_ROW_FILE_BYTES = 10**9  # unpacked
MAX_COMPRESSION_RATIO = 50  # real rows differ in their timestamps, and compress by under 20
MAX_PIECE_SAMPLES = 2**26  # of one AudioReady: 46 minutes at 24 kHz
MAX_SAMPLES_PER_S = 10**6  # of all AudioReady events, beyond one piece: 40 times real time at 24 kHz

EVENTS = "events.jsonl"
ACCEPTED = "accepted.jsonl"
CALL, CALL_COMPRESSED = "call.wav", "call.flac"
FILLED = "filled.jsonl"
BLOCKS, BLOCKS_COMPRESSED = "blocks.bin", "blocks.bin.gz"
STEPS = "steps.bin.gz"
SPEECH = "speech.pcm"
FILES = EVENTS, ACCEPTED, FILLED, CALL, CALL_COMPRESSED, BLOCKS, BLOCKS_COMPRESSED, STEPS, SPEECH

CAPTURED, PULLED = 0, 1
BLOCK = np.dtype([("kind", "u1"), ("at", "<f8"), ("start", "<f8"), ("count", "<u4")])
pack_block = struct.Struct("<BddI").pack

WOKE, FED, PLAYED = 0, 1, 2
CLEARED = -1  # as the position that the speaker was fed from
STEP = np.dtype([("kind", "u1"), ("at", "<f8"), ("value", "<f8"), ("count", "<u4"), ("reply", "<u4"), ("after", "<u4")])
pack_step = struct.Struct("<BddIII").pack

EVENT_TYPES: dict[str, type[Event]] = {
    name: kind
    for name, kind in vars(events).items()
    if isinstance(kind, type) and issubclass(kind, Event) and kind not in (Event, events.Decision, events.Request)
}


class StepRow(NamedTuple):
    kind: int
    at: float
    value: float
    count: int  # type: ignore[assignment]
    reply: int = 0
    after: int = 0  # so many events


class AudioSpan(NamedTuple):
    """Where a piece of speech lies, in bytes, and how many samples it had. Those that were not kept read as silence."""

    offset: int
    size: int
    samples: int


NO_AUDIO = AudioSpan(0, 0, 0)


class Author(BaseModel):
    """What the program's `Agent` itself brought to the call."""

    settings: dict[str, Any]  # those that were not the default
    tools: tuple[Tool, ...]


class Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: str = "voiceagent-recording"
    version: int = VERSION
    started: AwareDatetime  # wall time, here and nowhere else
    clock: float  # the one clock at that moment
    speaker_rate: int = Field(ge=4000, le=768_000)
    profile: dict[str, Any]
    note: str = ""
    id: str = ""
    caller: dict[str, str] = {}
    query_params: dict[str, str] = {}
    agent: Author | None = None
    imported: bool = False  # made from another agent's audio, so it has no answers to replay
    tools_ran: bool = False  # in accepted.jsonl, whose results and requests then stand for the recorded ones
    earlier: Earlier | None = None  # of a trimmed call
    redacted: Verdicts | None = None


@cache
def adapter(name: str) -> TypeAdapter[Event]:
    return TypeAdapter(EVENT_TYPES[name])


def header_line(header: Header) -> bytes:
    return _line(header.model_dump(mode="json"))


def event_line(event: Event, audio: AudioSpan = NO_AUDIO) -> bytes:
    return _line(event_fields(event, audio))


def event_fields(event: Event, audio: AudioSpan = NO_AUDIO) -> dict[str, Any]:
    fields = {"type": type(event).__name__, **dataclasses.asdict(event)}
    return fields | {"pcm": (audio.offset, audio.size), "samples": audio.samples} if "pcm" in fields else fields


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"

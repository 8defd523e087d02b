"""Makes a recording of a two-channel audio file. It appears whole, or not at all."""

import heapq
import secrets
import tempfile
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from voiceagent import events as ev
from voiceagent.audio.frames import RATE
from voiceagent.audio.ports import Captured
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.hearing.whole_track import for_finals_only, pause_to_pause, recognise_pieces
from voiceagent.importing.exchanges import Saying, Stretch, in_one_go, pair_up
from voiceagent.importing.narration import narrate
from voiceagent.importing.sides import Burst, Spell, find_speech
from voiceagent.importing.tracks import Track, open_tracks
from voiceagent.profile import Profile
from voiceagent.profile_files import without_echo_filter
from voiceagent.providers.load import open_stages
from voiceagent.recording.folder import RecordingFiles, check_destination
from voiceagent.recording.format import Header

Channel = Literal["left", "right"]
type Progress = Callable[[list[Any]], Iterable[Any]]  # passes the items on, and shows how far it is

_BLOCK = RATE // 50
_AROUND_S = 0.1  # of a spell of the agent's, for the recogniser


async def import_call(audio: Path, folder: Path, agent_channel: Channel, profile: Profile, progress: Progress) -> None:
    check_destination(folder)
    try:
        with open_tracks(audio) as (left, right):
            caller, agent = (left, right) if agent_channel == "right" else (right, left)
            bursts, spells = find_speech(caller, agent, profile)
            _check_speech(audio, agent_channel, caller_spoke=bool(bursts), agent_spoke=bool(spells))
            stretches, sayings = await _recognise(audio, caller, agent, bursts, spells, profile, progress)
            events = narrate(pair_up(stretches, sayings, profile.language), caller.length / RATE)
            _write(folder, _header(audio, caller.length / RATE, profile), caller, agent, events)
    except OSError as error:
        raise VoiceAgentError(f"cannot import to {folder}: {error.strerror}") from None


def _check_speech(audio: Path, agent_channel: Channel, caller_spoke: bool, agent_spoke: bool) -> None:
    caller_channel = "left" if agent_channel == "right" else "right"
    if not (caller_spoke or agent_spoke):
        raise BadInput(f"{audio}: there is no speech on either channel")
    if not (caller_spoke and agent_spoke):
        channel, side = (agent_channel, "agent") if caller_spoke else (caller_channel, "caller")
        raise BadInput(f"{audio}: the {channel} channel, the {side}'s, has no speech of its own")


async def _recognise(
    audio: Path,
    caller: Track,
    agent: Track,
    bursts: list[Burst],
    spells: list[Spell],
    profile: Profile,
    progress: Progress,
) -> tuple[list[Stretch], list[Saying]]:
    stretches, sayings = list[Stretch](), list[Saying]()
    timeout_s, preroll_s = profile.asr.timeout_s, profile.vad.preroll_ms / 1000
    async with open_stages(for_finals_only(profile), ["asr"]) as made:
        for speech in progress([*in_one_go(bursts, spells), *spells]):
            if isinstance(speech, Spell):
                whole = agent[round((speech.start - _AROUND_S) * RATE) : round((speech.end + _AROUND_S) * RATE)]
                [heard] = await recognise_pieces(made["asr"], [whole], timeout_s, audio)
                sayings.append(Saying(speech.start, speech.end, heard.text))
            else:
                start = max(speech[0].started.onset - preroll_s, stretches[-1].end if stretches else 0)
                pieces = (caller[piece] for piece in pause_to_pause((burst.stopped for burst in speech), start))
                finals = await recognise_pieces(made["asr"], pieces, timeout_s, audio)
                stretches.append(Stretch(speech, finals).without_trailing_noise())
    return stretches, sayings


def _header(audio: Path, length_s: float, profile: Profile) -> Header:
    settings = without_echo_filter(profile).model_dump()  # the caller's track has been through it
    return Header(
        started=datetime.fromtimestamp(audio.stat().st_mtime).astimezone() - timedelta(seconds=length_s),
        clock=0,
        speaker_rate=RATE,
        profile=settings | {"name": "imported"},
        note=f"Imported from {audio.name.encode(errors='replace').decode()}",
        id=secrets.token_hex(8),
        imported=True,
    )


def _write(folder: Path, header: Header, caller: Track, agent: Track, events: list[ev.Event]) -> None:
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    blocks = (Captured(span.start / RATE, caller[span], agent[span]) for span in caller.spans(_BLOCK))
    in_order: Iterable[Captured | ev.Event] = heapq.merge(blocks, events, key=_arrival)
    with tempfile.TemporaryDirectory(prefix=".importing-", dir=folder.parent) as scratch:
        with RecordingFiles(Path(scratch, "call"), header) as files:
            for item in in_order:
                if isinstance(item, Captured):
                    files.add_block(item, _arrival(item))
                else:
                    files.add_event(item)
        check_destination(folder)
        Path(scratch, "call").replace(folder)


def _arrival(item: Captured | ev.Event) -> float:
    return item.start + len(item.mic) / RATE if isinstance(item, Captured) else item.at

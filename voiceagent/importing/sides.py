"""Finds when each side of a call speaks. Time is the position in the audio."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voiceagent.audio.frames import AUDIBLE, FRAME, RATE, Floats, first_above, from_float, to_float
from voiceagent.audio.ports import Captured
from voiceagent.events import SpeechStarted, SpeechStopped
from voiceagent.hearing.listener import Frame, Listener
from voiceagent.hearing.whole_track import TAIL, alone, settled_edges
from voiceagent.importing.leaks import find_leak, loud_level
from voiceagent.importing.tracks import SILENCE_DB, Track
from voiceagent.profile import Profile
from voiceagent.profile_files import restore_profile, without_echo_filter

_FRAME_S = FRAME / RATE
_USUAL_DB = -24.0  # of strong syllables
_TOO_QUIET_DB = -32.0
_MOST_GAIN_DB = 30.0
_BREATH_S = 0.35  # a shorter silence is inside the agent's speech
_STRONG_DB, _FEWEST_STRONG = 18, 5  # any word has so many frames this near to the strong syllables
_RANGE_DB = 35  # below its strong syllables, the agent's sound is not audible
_ABOVE_NOISE_DB = 3
_ROOM_FILTER = {"audio.echo_cancellation": True, "audio.echo_filter": "room"}
_REHEARSAL = 1500  # frames of the agent's speech
_ECHO_AHEAD = 8  # frames by which the filter is given the agent's sound before its echo


@dataclass(frozen=True)
class Burst:
    """The caller's speech from one pause to the next."""

    started: SpeechStarted
    stopped: SpeechStopped


@dataclass(frozen=True)
class Spell:
    """The agent's speech, from its first audible sample until it falls silent."""

    start: float
    end: float


def find_speech(caller: Track, agent: Track, profile: Profile) -> tuple[list[Burst], list[Spell]]:
    """It also brings a quiet track up to a usual level, and takes the agent's echo out of the caller's."""
    caller_db, agent_db = caller.levels(), agent.levels()
    crosstalk, echo = find_leak(caller_db, agent_db), find_leak(agent_db, caller_db)
    is_crosstalk = crosstalk.explains(caller_db, agent_db) if crosstalk else np.zeros(len(agent_db), bool)
    _amplify(caller, caller_db)
    spells = _spells(agent, _amplify(agent, agent_db), is_crosstalk, profile)
    if not echo:
        return _bursts(_frames(caller, profile)), spells
    return _bursts(_without_echo(caller, agent, spells, echo.delay, profile)), spells


def _amplify(track: Track, levels: Floats) -> Floats:
    """Its levels afterwards."""
    if (loud_db := loud_level(levels)) > _TOO_QUIET_DB:
        return levels
    gain = 10 ** (min(_USUAL_DB - loud_db, _MOST_GAIN_DB) / 20)
    for span in track.spans():
        track.write(span.start, from_float(to_float(track[span]) * gain))
    return track.levels()


def _bursts(frames: Iterator[Frame]) -> list[Burst]:
    edges = settled_edges(frames)
    return [
        Burst(started, stopped)
        for started, stopped in itertools.pairwise(edges)
        if isinstance(started, SpeechStarted) and isinstance(stopped, SpeechStopped)
    ]


def _frames(track: Track, profile: Profile) -> Iterator[Frame]:
    listener = Listener(without_echo_filter(profile))
    for span in [*track.spans(), slice(track.length, track.length + TAIL)]:
        yield from listener.process(alone(track[span], span.start / RATE), 0)


def _without_echo(caller: Track, agent: Track, spells: list[Spell], delay: int, profile: Profile) -> Iterator[Frame]:
    listener = Listener(restore_profile(profile.model_dump(), profile.name, _ROOM_FILTER))
    speaking = _frames_within(
        [(spell.start - _BREATH_S, spell.end + _BREATH_S) for spell in spells], agent.length // FRAME
    )
    late = max(0, delay - _ECHO_AHEAD)
    speaking = np.pad(speaking, (late, TAIL // FRAME))

    def filtered(span: slice) -> list[Frame]:
        # Only the agent's speech: the filter would take the caller's own crosstalk for a perfect echo.
        gate = np.repeat(speaking[span.start // FRAME : span.stop // FRAME], FRAME)
        played = agent[span.start - late * FRAME : span.stop - late * FRAME] * gate
        return list(listener.process(Captured(span.start / RATE, caller[span], played), 0))

    # A rehearsal, so that the filter knows the echo from the call's first word.
    rehearsal_ends = np.searchsorted(np.cumsum(speaking), _REHEARSAL) * FRAME
    for span in caller.spans():
        if span.start <= rehearsal_ends:
            filtered(span)
    for span in caller.spans():
        frames = filtered(span)
        caller.write(span.start, np.concatenate([frame.samples for frame in frames]))
        yield from frames
    yield from filtered(slice(caller.length, caller.length + TAIL))


def _spells(agent: Track, levels: Floats, is_crosstalk: NDArray[np.bool_], profile: Profile) -> list[Spell]:
    """The VAD says which sounds are speech. Their edges are set by levels, which hindsight makes more exact."""
    bursts = _bursts(_frames(agent, profile))
    is_speech = _frames_within([(b.started.onset, b.stopped.speech_end) for b in bursts], len(levels))
    if not (is_speech := is_speech & ~is_crosstalk).any():
        return []
    loud_db = loud_level(levels[is_speech])
    others = levels[~is_speech & ~is_crosstalk]
    noise_db = float(np.percentile(others, 90)) if len(others) else SILENCE_DB
    is_audible = (levels > max(loud_db - _RANGE_DB, min(noise_db + _ABOVE_NOISE_DB, loud_db - 6))) & ~is_crosstalk
    sounds = [span for span in _stretches_of(is_audible) if is_speech[span].any()]
    is_voice = _frames_within([(span.start * _FRAME_S, span.stop * _FRAME_S) for span in sounds], len(levels))
    return [
        Spell(_first_audible(agent, span), span.stop * _FRAME_S)
        for span in _stretches_of(is_voice, round(_BREATH_S / _FRAME_S))
        if (levels[span] > loud_db - _STRONG_DB).sum() >= _FEWEST_STRONG
    ]


def _first_audible(agent: Track, frames: slice) -> float:
    first: int = frames.start * FRAME
    return (first + (first_above(agent[first : first + RATE // 10], AUDIBLE) or 0)) / RATE


def _frames_within(spans: list[tuple[float, float]], count: int) -> NDArray[np.bool_]:
    within = np.zeros(count, bool)
    for start, end in spans:
        within[max(0, round(start / _FRAME_S)) : round(end / _FRAME_S)] = True
    return within


def _stretches_of(marked: NDArray[np.bool_], longest_gap: int = 0) -> list[slice]:
    frames = np.flatnonzero(marked)
    groups = np.split(frames, np.flatnonzero(np.diff(frames) > longest_gap + 1) + 1)
    return [slice(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]

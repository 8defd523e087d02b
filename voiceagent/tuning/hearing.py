"""Passes a manifest's turns through the real VAD and recogniser. Time is the position in the audio."""

from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import numpy as np

from voiceagent import events as ev
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, silence
from voiceagent.errors import BadInput, log
from voiceagent.hearing.listener import Listener
from voiceagent.hearing.whole_track import (
    TAIL,
    SpeechEdge,
    alone,
    as_transcript,
    for_finals_only,
    pause_to_pause,
    recognise_pieces,
    settled_edges,
)
from voiceagent.profile import Profile
from voiceagent.profile_files import in_language, without_echo_filter
from voiceagent.providers.load import open_stages
from voiceagent.providers.protocols import ASR, Hypothesis
from voiceagent.tuning.manifest import Row, locate_errors
from voiceagent.tuning.transcript_cache import TranscriptCache, compute_cache_key
from voiceagent.tuning.trials import Trial, pauses_in

_END_TOLERANCE_MS = 100


async def hear(rows: list[tuple[Path, Row]], profile: Profile, on_progress: Callable[[], None]) -> list[Trial]:
    trials, recognisers = [], dict[str, ASR]()
    async with AsyncExitStack() as exits:
        cache = exits.enter_context(TranscriptCache())
        for path, row in rows:
            with locate_errors(row.location):
                audio, language = read_audio(path), row.language or profile.language
            duration_ms = len(audio) * 1000 / RATE
            audio = np.concatenate([audio, silence(TAIL)])
            chosen = in_language(profile, language)
            edges = settled_edges(Listener(without_echo_filter(profile)).process(alone(audio), 0))
            onset = next((edge.onset for edge in edges if isinstance(edge, ev.SpeechStarted)), 0)
            _check_speech_end(row, onset * 1000, duration_ms)
            pieces = [audio[piece] for piece in pause_to_pause(edges, onset - profile.vad.preroll_ms / 1000)]
            key = compute_cache_key(pieces, chosen)
            if (finals := cache.read_finals(key)) is None:
                if language not in recognisers:
                    with locate_errors(row.location) if language != profile.language else nullcontext():
                        made = await exits.enter_async_context(open_stages(for_finals_only(chosen), ["asr"]))
                    recognisers[language] = made["asr"]
                finals = await recognise_pieces(recognisers[language], pieces, profile.asr.timeout_s, path)
                cache.write_finals(key, finals)
            pauses = pauses_in(_as_events(edges, finals, row.prev_text or ""))
            source, speaker = row.source or "unknown", row.speaker or row.file
            trials.append(Trial(row.speech_end_ms / 1000, pauses, source, speaker, language, row.transcript))
            on_progress()
    return trials


def _check_speech_end(row: Row, onset_ms: float, duration_ms: float) -> None:
    """Refuse a `speech_end_ms` that cannot be in milliseconds, and warn of one that precedes the detected speech."""
    end_ms = row.speech_end_ms
    prefix = f"{row.location}: speech_end_ms is {end_ms:g}"
    if end_ms > duration_ms + _END_TOLERANCE_MS:
        raise BadInput(f"{prefix}, past the end of the audio at {duration_ms:.0f} ms")
    if end_ms * 1000 <= duration_ms + _END_TOLERANCE_MS:
        raise BadInput(f"{prefix}, which is too early for a turn; if that is in seconds, write {end_ms * 1000:.0f}")
    if end_ms <= onset_ms:  # the label may be right, if the VAD missed the speech
        log.warning("%s, but speech is first detected at %.0f ms, so its wait is overstated.", prefix, onset_ms)


def _as_events(edges: list[SpeechEdge], finals: list[Hypothesis], asked: str) -> list[ev.Event]:
    events: list[ev.Event] = [ev.Heard(0, 0, asked, False)]
    answers = iter(finals)
    for edge in edges:
        events.append(edge)
        if isinstance(edge, ev.SpeechStopped):
            events.append(as_transcript(next(answers), 1, edge.at))
        elif edge is edges[0]:
            events.append(ev.TurnOpened(edge.at, 1, edge.onset, reason="speech"))
    return events

"""Finds the lookahead that wastes least synthesis and leaves no gap, from how long chunks really took to make."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import anyio

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn
from voiceagent.profile import Lookahead, Profile
from voiceagent.providers.load import open_stages
from voiceagent.recording.reader import Recording

_SENTENCES, _SECONDS = (1, 2, 3), (0.4, 0.8, 1.2, 2.0, 3.0, 5.0, 0.0)
_SLOWDOWN = 2  # a synthesiser on a bad day, or on cores that it shares
_SAMPLE = (
    "Of course, I can help with that.",
    "The first train leaves at ten past eight, and it arrives a little before noon.",
    "There is a slower one at nine, which costs less and stops in every town along the coast, so take a book.",
    "Would you like me to look at the journey home as well, or is that all for now?",
)


@dataclass(frozen=True)
class Chunk:
    characters: int
    first_audio_s: float
    making_s: float
    playing_s: float


@dataclass(frozen=True)
class Spoken:
    chunks: list[Chunk]
    stopped_s: float = math.inf  # from its first sound


@dataclass(frozen=True)
class Outcome:
    gaps: int
    waste: float
    sentences: int
    seconds: float


def recorded_replies(turns: Sequence[Turn], recording: Recording) -> Iterator[Spoken]:
    for turn in turns:
        chunks, started, pauses = [], turn.first(ev.PlaybackStarted), turn.all(ev.Paused)
        for request in turn.all(ev.TTSRequested):
            if pieces := [piece for piece in turn.all(ev.AudioReady) if piece.chunk == request.chunk]:
                seconds = sum(len(recording.speech(piece)) / piece.rate for piece in pieces)
                chunks.append(Chunk(len(request.text), pieces[0].at - request.at, pieces[-1].at - request.at, seconds))
        if started and chunks:
            yield Spoken(chunks, pauses[-1].at - started.audible if turn.interrupted and pauses else math.inf)


async def sample_replies(profile: Profile) -> list[Spoken]:
    """One reply through the profile's synthesiser, heard thirty times, a third of them only in part."""
    chunks = []
    async with open_stages(profile, ["tts"]) as made:
        for text in _SAMPLE:
            asked = anyio.current_time()
            with anyio.fail_after(3 * profile.tts.timeout_s):
                async with aclosing(made["tts"].synthesize(text)) as stream:
                    pieces = [(anyio.current_time() - asked, len(s.samples) / s.rate) async for s in stream]
            chunks.append(Chunk(len(text), pieces[0][0], pieces[-1][0], sum(seconds for _, seconds in pieces)))
    length = sum(chunk.playing_s for chunk in chunks)
    return [Spoken(chunks, length * (n + 0.5) / 10) for n in range(10)] + [Spoken(chunks)] * 20


def best_lookahead(replies: Sequence[Spoken], current: Lookahead) -> Outcome:
    """Waste within a point of the least is as good, and then the nearest to the current settings wins."""
    tried = [_try(replies, *settings) for settings in itertools.product(_SENTENCES, _SECONDS)]
    least = min(tried, key=lambda outcome: (outcome.gaps, outcome.waste))
    good = [outcome for outcome in tried if outcome.gaps == least.gaps and outcome.waste <= least.waste + 0.01]
    return min(good, key=lambda o: (abs(o.sentences - current.sentences), abs(o.seconds - current.seconds)))


def _try(replies: Sequence[Spoken], sentences: int, seconds: float) -> Outcome:
    gaps, made, unheard = 0, 0, 0.0
    for reply in replies:
        ends, free = list[float](), -_SLOWDOWN * reply.chunks[0].first_audio_s
        for chunk in reply.chunks:
            in_time = ends[-1] - seconds if ends and seconds else -math.inf
            asked = max(free, in_time, *ends[: max(0, len(ends) - sentences)])
            if ends and asked > reply.stopped_s:
                break
            free = asked + _SLOWDOWN * chunk.making_s
            ready = max(asked + _SLOWDOWN * chunk.first_audio_s, free - chunk.playing_s)
            gaps += bool(ends) and ready > ends[-1]
            ends.append(max([ready, *ends[-1:]]) + chunk.playing_s)
            made += chunk.characters
            unheard += chunk.characters * min(1, max(0, ends[-1] - reply.stopped_s) / max(chunk.playing_s, 0.01))
    return Outcome(gaps, unheard / max(made, 1), sentences, seconds)

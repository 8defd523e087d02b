"""Tells an imported call's exchanges as the events that a call of our own would have."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from voiceagent import events as ev
from voiceagent.hearing.whole_track import as_transcript
from voiceagent.importing.exchanges import Exchange, Saying, Stretch

_WHY = "found in the audio"
_LONGEST_BREATH_S = 1.0  # between a reply's sentences; more is a gap
_JUST_BEFORE_S = 0.001


def narrate(exchanges: list[Exchange], length_s: float) -> list[ev.Event]:
    heard, replies = list[ev.Event](), list[ev.Event]()
    turn_ids = itertools.count(1)
    for reply, (exchange, following) in enumerate(itertools.pairwise([*exchanges, Exchange(None)])):
        turn = next(turn_ids) if exchange.turn else None
        if exchange.turn and turn:
            heard += _listening(exchange.turn, turn)
        for aside in exchange.asides:
            heard += _dismissed(aside, next(turn_ids))
        if exchange.turn or exchange.sayings:
            replies += _reply(exchange, following, reply, turn, length_s)
    events = sorted(heard + replies, key=lambda event: event.at)
    return [*events, ev.HungUp(max([length_s, *(event.at for event in events)]))]


def _listening(stretch: Stretch, turn: int) -> Iterator[ev.Event]:
    for number, (burst, final) in enumerate(zip(stretch.bursts, stretch.finals, strict=True)):
        began, paused = burst.started.at, burst.stopped.at
        yield burst.started
        if number:
            yield ev.TurnContinued(began, turn, reason=_WHY)
        else:
            yield ev.TurnOpened(began, turn, stretch.start, reason=_WHY)
        yield burst.stopped
        yield ev.FinalRequested(paused, turn, burst.stopped.speech_end, reason=_WHY)
        yield as_transcript(final, turn, paused)


def _dismissed(aside: Stretch, turn: int) -> Iterator[ev.Event]:
    yield from _listening(aside, turn)
    yield ev.TurnDismissed(aside.bursts[-1].stopped.at, turn, aside.text, reason="the agent did not answer it")


def _commit_time(exchange: Exchange, otherwise: float) -> float:
    """The audio does not show when the agent decided, so this is the earliest that it could have."""
    if exchange.turn:
        return exchange.turn.bursts[-1].stopped.at
    return exchange.sayings[0].start if exchange.sayings else otherwise


def _end_time(exchange: Exchange, following: Exchange, length_s: float) -> float:
    """A reply is over before the next begins, as it is on our own floor."""
    next_commit = _commit_time(following, length_s)
    if exchange.too_soon and following.turn:
        return following.turn.bursts[0].stopped.at - _JUST_BEFORE_S
    if not exchange.sayings:
        return following.turn.start if following.turn else next_commit
    noticed = following.turn.bursts[0].started.at if following.turn and exchange.interrupted else 0
    return min(max(exchange.sayings[-1].end, noticed), next_commit)


def _reply(exchange: Exchange, following: Exchange, reply: int, turn: int | None, length_s: float) -> list[ev.Event]:
    began = _commit_time(exchange, 0)
    ended = max(began, _end_time(exchange, following, length_s))
    heard = _joined(exchange.sayings)
    text = exchange.turn.text if exchange.turn else heard
    source: ev.Source = "turn" if exchange.turn else "say"
    events: list[ev.Event] = [ev.DeadlineSet(began, turn, began, reason=_WHY)] if turn else []
    events.append(ev.DraftStarted(began, reply, turn, text, source, reason=_WHY))
    events.append(ev.Committed(began, reply, turn, text, source, reason=_WHY))
    events += _playing(exchange, reply)
    if exchange.sayings and exchange.interrupted:
        events.append(ev.Paused(exchange.sayings[-1].end, reply, reason=_WHY))
    elif exchange.sayings:
        events.append(ev.PlaybackFinished(ended, reply, heard))
    ending = _ending(exchange, following)
    events.append(ev.ReplyEnded(ended, reply, heard, exchange.interrupted, exchange.too_soon, ending, reason=_WHY))
    return [replace(event, at=min(max(event.at, began), ended)) for event in events]


def _ending(exchange: Exchange, following: Exchange) -> ev.ReplyEnding:
    if exchange.interrupted:
        return "barge_in"
    return "finished" if exchange.sayings or following.turn or following.sayings else "hung_up"


def _playing(exchange: Exchange, reply: int) -> Iterator[ev.Event]:
    for chunk, saying in enumerate(exchange.sayings):
        start = saying.start
        yield ev.ChunkReady(start, reply, chunk, saying.text)
        yield ev.TTSRequested(start, reply, chunk, saying.text)
        if chunk:
            yield from _silence(exchange.sayings[chunk - 1].end, start, exchange.asides, reply)
        else:
            yield ev.PlaybackStarted(start, reply, start, start, start)
        yield ev.Heard(saying.end, reply, _joined(exchange.sayings[: chunk + 1]), saying.asks)


def _silence(start: float, end: float, asides: list[Stretch], reply: int) -> Iterator[ev.Event]:
    if any(aside.start < start < aside.end + _LONGEST_BREATH_S for aside in asides):
        yield ev.Paused(start, reply, reason=_WHY)
        yield ev.Resumed(end, reply, reason=_WHY)
    elif end - start > _LONGEST_BREATH_S:
        yield ev.PlaybackGap(end, reply, round(end - start, 3))


def _joined(sayings: list[Saying]) -> str:
    return " ".join(saying.text for saying in sayings if saying.text)

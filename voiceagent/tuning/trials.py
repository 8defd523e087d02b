"""A turn reduced to its pauses and what was known at each, so that any endpointing can be tried on it at once."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.turns.evidence import Evidence, Witness


@dataclass(frozen=True)
class Pause:
    start: float
    evidence: Evidence
    noticed_end: float = math.inf  # when the VAD heard sound again


@dataclass(frozen=True)
class Trial:
    end: float  # of the speech
    pauses: list[Pause] = field(default_factory=list)
    source: str = ""
    speaker: str = ""
    language: str = "en"
    transcript: str | None = None  # the true one


def pauses_in(events: Iterable[ev.Event]) -> list[Pause]:
    """Those for which a transcript came in time."""
    witness, pauses, start, text = Witness(), list[Pause](), 0.0, ""
    for event in events:
        witness.observe(event)
        match event:
            case ev.TurnOpened():
                text = ""
            case ev.SpeechStopped():
                start = event.speech_end
            case ev.Transcript(final=True) if text := event.text or text:
                if pauses and pauses[-1].start == start:  # a correction
                    pauses.pop()
                pauses.append(Pause(start, witness.evidence(text, event)))
            case ev.SpeechStarted() if pauses and pauses[-1].noticed_end == math.inf:
                pauses[-1] = replace(pauses[-1], noticed_end=event.at)
    return pauses


def recorded_trials(events: list[ev.Event], source: str, language: str) -> Iterator[Trial]:
    """A turn counts as over where the user let the agent answer; one that was cut off is whole again."""
    pauses = pauses_in(events)
    for turn in Turns(events).turns:
        if own := [pause for pause in pauses if turn.onset <= pause.start <= turn.speech_end]:
            yield Trial(turn.speech_end, [*own[:-1], replace(own[-1], noticed_end=math.inf)], source, source, language)

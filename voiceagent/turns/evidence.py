"""What is known at a pause, gathered from the events that led up to it."""

from dataclasses import dataclass, field, replace

from voiceagent.events import Event, Heard, Prosody, ReplyEnded, SpeechStarted, SpeechStopped, Transcript, TurnOpened

_REAL_PAUSE_S = 0.18  # shorter ones are inside words
_SAME_MOMENT_S = 0.05


@dataclass(frozen=True)
class Evidence:
    text: str = ""
    confidence: float | None = None
    turn_over: bool | None = None  # the recogniser's own verdict
    unfinished: float | None = None  # or its log-odds that more is coming
    asked: str = ""  # what the agent said last
    spoken_s: float = 0
    no_new_words: bool = False  # since the last pause: the sound was a breath or a click
    pauses: tuple[float, ...] = ()  # earlier in this turn
    prosody: Prosody = field(default_factory=Prosody)


class Witness:
    def __init__(self, asked: str = "") -> None:
        self.asked = asked
        self._words = self._earlier_words = ""
        self._onset = self._speech_end = self._gap = 0.0
        self._turn = self._at_last_pause = self._last = self._first_part = self._latest = Evidence()

    def observe(self, event: Event) -> None:
        match event:
            case Heard(text=text):
                self.asked = text
            case TurnOpened(onset=onset):
                self._gap, self._onset = onset - self._speech_end, onset
                self._last, self._turn, self._first_part = self._latest, Evidence(), Evidence()
                self._words = self._earlier_words = ""
            case SpeechStarted(onset=onset) if onset > self._onset and onset - self._speech_end >= _REAL_PAUSE_S:
                self._turn = replace(self._turn, pauses=(*self._turn.pauses, onset - self._speech_end))
            case SpeechStopped(speech_end=end, background=True) if abs(end - self._speech_end) < _SAME_MOMENT_S:
                self._turn = self._at_last_pause
            case SpeechStopped(speech_end=end, prosody=prosody):
                self._speech_end, self._earlier_words, self._words = end, self._words, ""
                self._turn = self._at_last_pause = replace(self._turn, spoken_s=end - self._onset, prosody=prosody)
            case ReplyEnded(too_soon=True):
                self._first_part = replace(self._last, pauses=(*self._last.pauses[-100:], self._gap))
                self.asked = self._last.asked

    def evidence(self, text: str, final: Transcript | None = None) -> Evidence:
        first, self._words = self._first_part, "".join(filter(str.isalnum, text.lower()))
        self._latest = replace(
            self._turn,
            text=f"{first.text[-1000:]} {text}".strip(),
            confidence=final.confidence if final else None,
            turn_over=final.turn_over if final else None,
            unfinished=final.unfinished if final else None,
            asked=self.asked,
            no_new_words=self._words == self._earlier_words,
            spoken_s=first.spoken_s + self._turn.spoken_s,
            pauses=first.pauses + self._turn.pauses,
        )
        return self._latest

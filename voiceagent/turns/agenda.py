"""What the agent has yet to say unasked: a program's words and prompts, and apologies for a provider."""

import re
from collections import deque
from dataclasses import dataclass

from voiceagent.events import Event, LLMEnded, PromptRequested, SayRequested, Source, TTSEnded
from voiceagent.languages import REDACTED_LANGUAGE

NO_VOICE_TEXT = "Sorry, my voice has failed."
NO_VOICE_REDACTED = re.sub(r"[^ .]", "x", NO_VOICE_TEXT)


@dataclass(frozen=True)
class Remark:
    source: Source
    text: str
    interruptible: bool = True
    ticket: int = 0


class Agenda:
    def __init__(self, apology: str, language: str) -> None:
        self.remarks: deque[Remark] = deque()
        self._apology = apology
        self._no_voice = NO_VOICE_REDACTED if language == REDACTED_LANGUAGE else NO_VOICE_TEXT
        self._failed: tuple[int, Source] | None = None  # a reply or draft, and the apology that it calls for

    def observe(self, event: Event) -> None:
        match event:
            case SayRequested():
                self.remarks.append(Remark("say", event.text, event.interruptible, event.ticket))
            case PromptRequested():
                self.remarks.append(Remark("prompt", event.instructions, ticket=event.ticket))
            case TTSEnded(outcome="failed"):
                self._failed = event.reply, "clip"
            case LLMEnded(outcome="failed") if self._failed != (event.reply, "clip"):
                self._failed = event.reply, "apology"

    def follow_up(self, finished_reply: int) -> None:
        if self._failed and self._failed[0] == finished_reply:
            self.apologise(self._failed[1])

    def apologise(self, source: Source = "apology") -> None:
        remark = Remark(source, self._no_voice if source == "clip" else self._apology)
        if self._apology and remark not in self.remarks:
            self.remarks.appendleft(remark)

    def drop_apologies(self) -> None:
        self.remarks = deque(remark for remark in self.remarks if remark.source in ("say", "prompt"))

    def take_sayings(self) -> list[Remark]:
        sayings = [remark for remark in self.remarks if remark.source == "say"]
        self.remarks = deque(remark for remark in self.remarks if remark.source != "say")
        return sayings

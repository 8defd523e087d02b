"""What a replay needed and the recording lacks; and who, if anyone, may be asked for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from voiceagent import events as ev
from voiceagent.errors import RequestFailed


@dataclass(frozen=True)
class Unanswered:
    at: float
    stage: str
    why: str


class Filler(Protocol):
    """Each gives a request and its answer, stamped from `at`. They block, so virtual time stands still."""

    def transcribe(self, opened: ev.TurnOpened, paused: ev.FinalRequested, not_before: float) -> list[ev.Event]: ...

    def generate(
        self, at: float, messages: Sequence[ev.Message], tools: Sequence[ev.Tool], careful: bool
    ) -> list[ev.Event]: ...

    def extract(self, at: float, prompt: str, schema: dict[str, Any]) -> list[ev.Event]: ...

    def synthesize(self, at: float, text: str) -> list[ev.Event]: ...


class Gaps:
    def __init__(self, filler: Filler | None) -> None:
        self.filler = filler
        self._unanswered: list[Unanswered] = []

    def refuse(self, stage: str, why: str) -> RequestFailed:
        self._unanswered.append(Unanswered(anyio.current_time(), stage, why))
        if stage in ("asr", "tool"):
            self.filler = None  # what follows is not the call that the next run will have
        return RequestFailed(f"not in the recording: {why}")

    def first_that_matters(self, events: Iterable[ev.Event]) -> Unanswered | None:
        """A draft that is dropped needed no answer."""
        if not self._unanswered:
            return None
        dropped = {event.reply for event in events if isinstance(event, ev.DraftDropped)}
        harmless = {e.at for e in events if isinstance(e, ev.LLMEnded | ev.TTSEnded) and e.reply in dropped}
        return next((gap for gap in self._unanswered if gap.stage in ("asr", "tool") or gap.at not in harmless), None)

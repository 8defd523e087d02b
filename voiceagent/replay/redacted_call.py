"""How a redacted recording is replayed: it has no prompts to find answers by, and no words or voices to run on."""

from collections.abc import AsyncGenerator, Sequence

from voiceagent import events as ev
from voiceagent.errors import BadInput
from voiceagent.providers.protocols import Usage
from voiceagent.recording.reader import Recording
from voiceagent.replay.answers import RecordedProviders
from voiceagent.replay.filled import Filled
from voiceagent.replay.gaps import Gaps
from voiceagent.replay.what_if import WhatIf

_GO_BY_WORDS = (
    "instructions",
    "greeting",
    "apology",
    "language",
    "chunking.",
    "lanes.",
    "llm.history_chars",
    "endpointing.model",
    "vad.preroll_ms",
)


class ShortPrompts:
    """A prompt is only what its reply answers, once for each round so far."""

    def __init__(self) -> None:
        self.latest: tuple[ev.Message, ...] = ()
        self._text = ""

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.DraftStarted):
            self.latest, self._text = (), event.text
        elif isinstance(event, ev.LLMRequested):
            self.latest = self.next()

    def next(self) -> tuple[ev.Message, ...]:
        return *self.latest, ev.Message("user", self._text)


class RedactedProviders(RecordedProviders):
    def __init__(self, recording: Recording, what_if: WhatIf, filled: Filled, gaps: Gaps, same_opening: bool) -> None:
        super().__init__(recording, what_if, filled, gaps, same_opening=False)
        self._prompts = ShortPrompts()

    def observe(self, event: ev.Event) -> None:
        self._prompts.observe(event)

    def generate(
        self, messages: Sequence[ev.Message], tools: Sequence[ev.Tool]
    ) -> AsyncGenerator[str | ev.ToolCall | Usage]:
        return super().generate(self._prompts.latest, ())


def check_what_if(recording: Recording, what_if: WhatIf, rehears: bool, fills: bool, has_agent: bool) -> None:
    """Refuses what would run on placeholders and hiss, and give a result that means nothing."""
    redacted = f"{recording.folder} is redacted"
    if rehears:
        raise BadInput(f"{redacted}, so it has no speech for the echo filter and the VAD to hear again")
    if fills:
        raise BadInput(f"{redacted}, so it has no words to ask a provider about")
    if has_agent:
        raise BadInput(f"{redacted}, so it has no instructions or tools to compare an agent with")
    if keys := [key for key in what_if.changed if key.startswith(_GO_BY_WORDS)]:
        raise BadInput(f"{redacted}, so it has no words on which to try {', '.join(keys)}")

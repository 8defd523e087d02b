"""Sends a turn to a listed reply, to the usual LLM, or to the careful one."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from voiceagent.core.dispatcher import Dispatcher
from voiceagent.core.graph import Extension
from voiceagent.events import DraftStarted, Event, LaneChosen, Message, Tool, ToolCall, Transcript
from voiceagent.profile import Profile
from voiceagent.providers.protocols import LLM, Usage
from voiceagent.text.matching import mentions, quick_reply


class LaneChooser(Extension):
    def __init__(self, usual: LLM, careful: LLM, profile: Profile, dispatcher: Dispatcher) -> None:
        self._usual, self._careful = usual, careful
        self._settings, self._language = profile.lanes, profile.language
        self._emit, self._steps = dispatcher.submit, dispatcher.steps
        self._heard: Transcript | None = None
        self._confidence: float | None = None
        self._reply = 0

    def observe(self, event: Event) -> None:
        match event:
            case Transcript() if event.text:
                self._heard = event
            case DraftStarted(reply=reply, turn=turn):
                self._reply = reply
                self._confidence = self._heard.confidence if self._heard and self._heard.turn == turn else None

    async def generate(
        self, messages: Sequence[Message], tools: Sequence[Tool]
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        said = next((message.said for message in reversed(messages) if message.role == "user"), "")
        llm = self._usual
        if doubt := self._doubt(said):
            llm = self._careful
            self._emit(LaneChosen(self._steps.now, self._reply, "careful", doubt))
        elif answer := self._listed_answer(messages[-1]):
            self._emit(LaneChosen(self._steps.now, self._reply, "quick", "a listed phrase"))
            yield answer
            return
        async with aclosing(llm.generate(messages, tools)) as items:
            async for item in items:
                yield item

    def _listed_answer(self, last: Message) -> str | None:
        if last.role != "user" or not last.said:
            return None
        return quick_reply(last.said, self._settings.quick, self._settings.slips, self._language)

    def _doubt(self, said: str) -> str | None:
        if self._confidence is not None and self._confidence < self._settings.min_confidence:
            return f"the recogniser's confidence is {self._confidence:.2f}"
        word = mentions(said, self._settings.careful_words, self._language)
        return word and f"{word!r} was said"

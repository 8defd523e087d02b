"""An LLM and a synthesiser that give a recording's answers with its timing, and refuse whatever it never asked."""

import json
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from typing import Any

import anyio
import numpy as np

from voiceagent import events as ev
from voiceagent.clock import in_order
from voiceagent.core.graph import Extension
from voiceagent.errors import RequestFailed
from voiceagent.providers.protocols import Speech, Usage
from voiceagent.recording.reader import Recording
from voiceagent.replay.filled import Filled
from voiceagent.replay.gaps import Filler, Gaps
from voiceagent.replay.order import SAME_MOMENT_S, SAME_SOUND_S, shift_from
from voiceagent.replay.stock import Answer, Stock, prompt_key
from voiceagent.replay.what_if import WhatIf

type Ask = Callable[[Filler], list[ev.Event]]


class RecordedProviders(Extension):
    def __init__(self, recording: Recording, what_if: WhatIf, filled: Filled, gaps: Gaps, same_opening: bool) -> None:
        self._what_if = what_if
        self._filled = filled
        self._gaps = gaps
        self._stock = Stock(recording, what_if, filled)
        self._order_is_unknown = same_opening and not recording.has_steps
        self._careful = False

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.LLMRequested | ev.LaneChosen):
            self._careful = isinstance(event, ev.LaneChosen)

    async def generate(
        self, messages: Sequence[ev.Message], tools: Sequence[ev.Tool]
    ) -> AsyncGenerator[str | ev.ToolCall | Usage]:
        now, careful, key = anyio.current_time(), self._careful, prompt_key(messages, tools)

        def ask(filler: Filler) -> list[ev.Event]:
            return filler.generate(now, messages, tools, careful)

        answer = self._stock.take(key) or self._as_just_then(messages) or self._fill("llm", key, ask)
        if not answer:
            raise await self._refuse_if_still_wanted("llm", partial(self._what_is_new, messages, tools))
        async for event in self._repeat("llm", answer, ask):
            if isinstance(event, ev.Token):
                yield event.text
            elif isinstance(event, ev.ToolRequested):
                yield event.call
            elif isinstance(event, ev.LLMEnded):
                yield Usage(event.prompt_tokens, event.cached_tokens, cut_short=event.cut_short)

    async def extract(self, prompt: str, schema: dict[str, Any]) -> str:
        answers, filler = self._stock.get_asides(prompt, schema), self._gaps.filler
        unversioned = self._stock.get_asides(prompt, None)  # recorded without their schema
        if not answers and unversioned and (not filler or _has_fields_of(unversioned[0], schema)):
            answers = unversioned
        if not answers and filler:
            self._stock.add(self._filled.keep("llm", filler.extract(anyio.current_time(), prompt, schema)))
        if not answers:
            why = f"`ask` was never given {prompt[:200]!r} with this schema"
            raise self._gaps.refuse("llm", self._what_if.rules_out("llm") or why)
        return answers.pop(0) if answers[1:] else answers[0]

    async def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        now = anyio.current_time()

        def ask(filler: Filler) -> list[ev.Event]:
            return filler.synthesize(now, text)

        answer = self._stock.take(text) or self._fill("tts", text, ask)
        if not answer:
            raise await self._refuse_if_still_wanted("tts", lambda: f"{text!r} was never synthesised")
        async for event in self._repeat("tts", answer, ask):
            if isinstance(event, ev.AudioReady):
                yield Speech(np.frombuffer(event.pcm, np.int16), event.rate, event.words)

    def _fill(self, stage: str, key: bytes | str, ask: Ask) -> Answer | None:
        if not self._gaps.filler:
            return None
        self._stock.add(self._filled.keep(stage, ask(self._gaps.filler)))
        return self._stock.take(key)

    def _as_just_then(self, messages: Sequence[ev.Message]) -> Answer | None:
        """New instructions or tools that came in the same moment as this request may fall on its other side here."""
        if not (self._order_is_unknown and (nearest := self._stock.nearest_prompt())):
            return None
        prompt, key = nearest
        is_the_same = not shift_from(prompt.at) and _spoken(prompt.messages) == _spoken(messages)
        return self._stock.take(key) if is_the_same else None

    async def _repeat(self, stage: str, answer: Answer, ask: Ask) -> AsyncGenerator[ev.Event]:
        shift = shift_from(answer.asked)
        for rank, event in answer.events():
            ended = event if isinstance(event, ev.LLMEnded | ev.TTSEnded) else None
            if ended and ended.outcome == "cancelled":
                await in_order(ended.at + shift + SAME_SOUND_S, rank)
                self._fill_for_the_next_run(stage, ask)
                raise self._gaps.refuse(stage, "the recorded answer was cancelled before this point")
            await in_order(event.at + shift, rank)
            if ended and ended.outcome == "failed":
                raise RequestFailed(ended.error)
            yield event
        if not answer.whole:  # the recording was cut short
            await anyio.sleep_forever()

    def _fill_for_the_next_run(self, stage: str, ask: Ask) -> None:
        """A new answer would not go on from the part that has been given."""
        filler, self._gaps.filler = self._gaps.filler, None
        if filler:
            self._filled.keep(stage, ask(filler))

    def _what_is_new(self, messages: Sequence[ev.Message], tools: Sequence[ev.Tool]) -> str:
        if not (found := self._stock.nearest_prompt()):
            return "the recording holds no request to the LLM"
        nearest, key = found
        if any(message.role == "system" for message in set(nearest.messages) ^ set(messages)):
            return "the instructions differ"
        for old, new in zip(nearest.messages, messages, strict=False):
            if (old.role, old.text) != (new.role, new.text):
                return f"the prompt has {new.role} {new.text!r} where the recording has {old.role} {old.text!r}"
        if len(messages) != len(nearest.messages):
            return f"the prompt has {len(messages)} messages where the recording has {len(nearest.messages)}"
        return "the recording has a quick reply here" if key == prompt_key(messages, tools) else "the tools differ"

    async def _refuse_if_still_wanted(self, stage: str, why: Callable[[], str]) -> Exception:
        """A reply that was ended as soon as it began may not have got as far as this request."""
        await anyio.sleep(SAME_MOMENT_S)
        return self._gaps.refuse(stage, self._what_if.rules_out(stage) or why())


def recorded_result(ended: ev.ToolEnded) -> str:
    if ended.outcome != "done":
        raise RequestFailed(ended.result.removeprefix("Error: "))
    return ended.result


def _has_fields_of(answer: str, schema: dict[str, Any]) -> bool:
    """Return whether the JSON object in `answer` has exactly the properties that `schema` lists, if it lists any."""
    try:
        fields = json.loads(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValueError:
        return False
    return bool(fields.keys() == schema.get("properties", fields).keys())


def _spoken(messages: Sequence[ev.Message]) -> bytes:
    return prompt_key([message for message in messages if message.role != "system"], ())

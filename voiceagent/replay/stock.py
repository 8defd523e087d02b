"""Finds the answer that a request to the LLM or the synthesiser got: in the call, or from an earlier `--fill`."""

import hashlib
import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio

from voiceagent import events as ev
from voiceagent.recording.log import Entry
from voiceagent.recording.reader import Recording
from voiceagent.replay.filled import Filled, Filling
from voiceagent.replay.order import remoteness
from voiceagent.replay.what_if import WhatIf

type Ranked = tuple[int, ev.Event]


@dataclass(eq=False, slots=True)
class Answer:
    asked: float
    read: Callable[[Iterable[int]], Iterable[Ranked]]
    numbers: array[int] = field(default_factory=lambda: array("i"))  # of its events, the last of which ends it
    whole: bool = False
    used: bool = False

    def events(self) -> list[Ranked]:
        return list(self.read(self.numbers))


def prompt_key(messages: Sequence[ev.Message], tools: Sequence[ev.Tool]) -> bytes:
    said = [(message.role, message.text, message.call and vars(message.call)) for message in messages]
    return hashlib.sha256(json.dumps([said, [vars(tool) for tool in tools]], sort_keys=True).encode()).digest()[:12]


class Stock:
    """It keeps where each answer is, and reads it when it is asked for."""

    def __init__(self, recording: Recording, what_if: WhatIf, filled: Filled) -> None:
        self._recording = recording
        self._what_if = what_if
        self._answers: dict[bytes | str, list[Answer]] = defaultdict(list)  # by a prompt's key, or a chunk's text
        self._borrowed: dict[bytes | str, Answer] = {}  # filled for another what-if
        self._prompts: list[tuple[float, int, bytes]] = []
        self._asides: dict[tuple[str, str], list[str]] = defaultdict(list)  # the answers to `ask`, in order
        for filling in filled.of("llm") + filled.of("tts"):  # before the recorded ones, which they may have superseded
            self.add(filling)
        self._index(recording.log.entries())

    def add(self, filling: Filling) -> None:
        match filling.events:
            case ev.ToolsOffered(tools=tools), ev.LLMRequested(messages=messages), *given:
                key: bytes | str = prompt_key(messages, tools)
            case ev.TTSRequested(text=key), *given:
                pass
            case (ev.AsideAnswered() as aside,):
                self.get_asides(aside.prompt, aside.json_schema).append(aside.answer)
                return
            case _:
                return
        answer = Answer(filling.events[0].at, lambda _: enumerate(given), whole=True)
        if filling.what_if == self._what_if.changed:
            self._answers[key].insert(0, answer)
        else:
            self._borrowed.setdefault(key, answer)

    def get_asides(self, prompt: str, schema: dict[str, Any] | None) -> list[str]:
        """Return the mutable queue of answers to this `ask`. Version 0.1 recorded no schema, which is None."""
        return self._asides[prompt, json.dumps(schema, sort_keys=True)]

    def take(self, key: bytes | str) -> Answer | None:
        now, alike = anyio.current_time(), self._answers.get(key, ())
        answer = min(alike, key=lambda a: remoteness(a.asked - now, a.used, a.whole), default=self._borrowed.get(key))
        if answer:
            answer.used = True
        return answer

    def nearest_prompt(self) -> tuple[ev.LLMRequested, bytes] | None:
        now = anyio.current_time()
        if not self._prompts:
            return None
        _, number, key = min(self._prompts, key=lambda prompt: abs(prompt[0] - now))
        [(_, prompt)] = self._read([number])
        return (prompt, key) if isinstance(prompt, ev.LLMRequested) else None

    def _index(self, entries: Iterable[Entry]) -> None:
        earlier = self._recording.header.earlier
        tools = earlier.tools if earlier else ()
        under_way: dict[tuple[int, int | None], Answer] = {}  # by reply and chunk
        read = self._read
        for number, event, _ in entries:
            request = getattr(event, "reply", 0), getattr(event, "chunk", None)
            match event:
                case ev.ToolsOffered():
                    tools = event.tools
                case ev.AsideAnswered() if not self._what_if.rules_out("llm"):
                    self.get_asides(event.prompt, event.json_schema).append(event.answer)
                case ev.LLMRequested():
                    self._prompts.append((event.at, number, prompt_key(event.messages, tools)))
                    under_way[request] = self._file("llm", self._prompts[-1][2], Answer(event.at, read))
                case ev.TTSRequested():
                    under_way[request] = self._file("tts", event.text, Answer(event.at, read))
                case ev.LaneChosen(lane="quick") if request in under_way and self._recording.profile.lanes.quick:
                    # No LLM gave this answer. A redacted call has lost its list, and needs it all the same.
                    quick, key = under_way.pop(request), self._prompts[-1][2]
                    self._answers[key] = [answer for answer in self._answers[key] if answer is not quick]
                case ev.Token() | ev.ToolRequested() | ev.AudioReady() if request in under_way:
                    under_way[request].numbers.append(number)
                case ev.LLMEnded() | ev.TTSEnded() if request in under_way:
                    answer = under_way.pop(request)
                    answer.numbers.append(number)
                    answer.whole = event.outcome != "cancelled"

    def _file(self, stage: str, key: bytes | str, answer: Answer) -> Answer:
        if not self._what_if.rules_out(stage):
            self._answers[key].append(answer)
        return answer

    def _read(self, numbers: Iterable[int]) -> Iterable[Ranked]:
        return ((entry.number, self._recording.with_audio(entry)) for entry in self._recording.log.entries(numbers))

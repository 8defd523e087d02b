"""What a simulated caller says next: the scenario's next line, or what an LLM finds for its goal."""

import re
from collections.abc import Sequence
from contextlib import aclosing
from typing import Protocol

from voiceagent.analysis.call_activity import CallActivity
from voiceagent.analysis.expect import Expect, find_unmet_expectations
from voiceagent.errors import VoiceAgentError
from voiceagent.events import Message
from voiceagent.providers.protocols import LLM, Prefills
from voiceagent.simulation.caller_prompts import GOAL_MET, Contribution, for_a_later_line, for_the_opening
from voiceagent.simulation.scenario import Scenario

_SPEAKER = re.compile(r"^\W*(?:customer|caller)\W*:\W*", re.IGNORECASE)


class Mind(Protocol):
    why_it_left: str
    gave_up: bool  # it hung up with its goal unmet

    async def next_line(self, dialogue: Sequence[Contribution], call: CallActivity) -> str:
        """Empty, to hang up."""


class Reciting:
    why_it_left = "the caller said every line"
    gave_up = False

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = iter(lines)

    async def next_line(self, dialogue: Sequence[Contribution], call: CallActivity) -> str:
        return next(self._lines, "")


class Pursuing:
    """Its goal is met once the agent has said and called what is expected. With nothing to go by, the LLM judges."""

    def __init__(self, scenario: Scenario, llm: LLM, language: str) -> None:
        self.why_it_left = ""
        self.gave_up = False
        self._goal, self._max_turns, self._llm, self._language = scenario.goal, scenario.max_turns, llm, language
        self._wanted = Expect(agent_says=scenario.expect.agent_says, calls=scenario.expect.calls)
        self._judges = not (self._wanted.agent_says or self._wanted.calls)
        self._opening = ""

    async def prepare(self) -> None:
        """A local LLM reads its examples before the call, or the agent would take the caller for idle."""
        self._opening = await self._ask(for_the_opening(self._goal, self._language))
        if isinstance(self._llm, Prefills):
            await self._llm.prefill(self._prompt(())[:-1], ())

    async def next_line(self, dialogue: Sequence[Contribution], call: CallActivity) -> str:
        spoken = sum(said.who == "caller" for said in dialogue)
        if not spoken:
            return self._opening
        if not self._judges and not find_unmet_expectations(self._wanted, call):
            return self._leave("the agent had said and done what was expected")
        line = await self._ask(self._prompt(dialogue))
        if self._judges and GOAL_MET in line:
            return self._leave("the caller judged its goal met")
        if spoken >= self._max_turns:
            self.gave_up = True
            return self._leave(f"the caller gave up at max_turns = {self._max_turns}")
        return line

    def _prompt(self, dialogue: Sequence[Contribution]) -> list[Message]:
        return for_a_later_line(self._goal, dialogue, self._language, may_end=self._judges)

    def _leave(self, why: str) -> str:
        self.why_it_left = why
        return ""

    async def _ask(self, prompt: list[Message]) -> str:
        """The answer's first line: after it, a model may write the agent's part too."""
        text = ""
        try:
            async with aclosing(self._llm.generate(prompt, ())) as items:
                async for item in items:
                    text += item if isinstance(item, str) else ""
                    if "\n" in text.lstrip():
                        break
        except Exception as error:
            raise VoiceAgentError(f"the caller's LLM failed: {error}") from error
        line = _SPEAKER.sub("", text.lstrip().partition("\n")[0]).strip('"“” ')
        if not any(map(str.isalnum, line)):
            raise VoiceAgentError("the caller's LLM wrote nothing to say")
        return line

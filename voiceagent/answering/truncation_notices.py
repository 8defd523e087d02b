"""Warns the developer when the LLM gets only part of a tool's result."""

from collections.abc import Callable

import anyio

from voiceagent import events as ev
from voiceagent.answering.tools import LONGEST_RESULT
from voiceagent.turns.history import CUT


class TruncationNotices:
    """Emits one `Notice` for a result: when it exceeds `LONGEST_RESULT`, or else when history first shortens it."""

    def __init__(self, emit: Callable[[ev.Event], None]) -> None:
        self._emit = emit
        self._result_lengths: dict[ev.ToolCall, int] = {}  # of the results that the LLM has seen whole

    def check_result(self, call: ev.ToolCall, result: str) -> None:
        if len(result) > LONGEST_RESULT:
            cause = f"the LLM gets only the first {LONGEST_RESULT:,}. Return fewer rows, or a summary."
            self._warn(anyio.current_time(), call, len(result), cause)
        else:
            self._result_lengths[call] = len(result)

    def check_prompt(self, request: ev.LLMRequested) -> None:
        for message in request.messages:
            call = message.call
            if call and message.text.endswith(CUT) and len(message.text) < self._result_lengths.get(call, 0):
                cause = (
                    f"history has kept only the first {len(message.text):,}. Return less, or raise llm.history_chars."
                )
                self._warn(request.at, call, self._result_lengths.pop(call), cause)

    def _warn(self, at: float, call: ev.ToolCall, result_length: int, cause: str) -> None:
        self._emit(ev.Notice(at, "warning", "tool", f"{call.name} returned {result_length:,} characters, and {cause}"))

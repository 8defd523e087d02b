"""Messages in the JSON of OpenTelemetry's GenAI conventions."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from voiceagent.events import Message, ToolCall, arguments_of

type Json = dict[str, Any]


def input_messages(messages: Iterable[Message]) -> str:
    return json.dumps([one for message in messages for one in _messages(message)], ensure_ascii=False)


def output_messages(text: str, calls: Iterable[ToolCall], finish_reason: str) -> str:
    parts = [*([_text(text)] if text else []), *map(_call, calls)]
    return json.dumps([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}], ensure_ascii=False)


def _messages(message: Message) -> Iterator[Json]:
    if not message.call:
        yield {"role": message.role, "parts": [_text(message.text)]}
        return
    yield {"role": "assistant", "parts": [_call(message.call)]}
    yield {"role": "tool", "parts": [{"type": "tool_call_response", "id": message.call.id, "response": message.text}]}


def _text(text: str) -> Json:
    return {"type": "text", "content": text}


def _call(call: ToolCall) -> Json:
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments_of(call)}

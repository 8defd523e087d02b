"""Anthropic's own API, since its OpenAI-compatible one does not cache."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import httpx2

from voiceagent.errors import Invalid, Refused
from voiceagent.events import Message, Tool, ToolCall, arguments_of
from voiceagent.net.endpoint import Endpoint
from voiceagent.net.http import Http
from voiceagent.profile import Llm
from voiceagent.profile_extra import with_extra
from voiceagent.providers.chat_format import asking_for_json, in_rounds, user_first
from voiceagent.providers.protocols import Usage
from voiceagent.providers.vendors.anthropic_schema import strict_schema
from voiceagent.providers.vendors.catalogue import is_in_doubt
from voiceagent.providers.vendors.negotiation import Body, Negotiation, Option, temperature_option
from voiceagent.providers.vendors.reserved import reserve

_STATUSES = {"authentication_error": 401, "invalid_request_error": 400, "rate_limit_error": 429}
_OFF: list[Body] = [{"thinking": {"type": "disabled"}}, {"thinking": {"type": "between_tools"}}]
_LEAST_THINKING: list[Body] = [*_OFF, {"output_config": {"effort": "low"}}, {}]
# Where in that list a model begins, which saves it the refusals. The first pattern that fits counts.
_BEGINS_AT = {
    r"claude-([a-z]+-)?[34]\b": 3,  # these think only when asked
    r"claude-(sonnet|opus)-5(?!-\d\b)": 0,
    r"claude-sonnet": 1,
    r"claude": 2,  # Haiku 5.5 can turn thinking off, but then reasons aloud
    r"": 0,
}


class Anthropic:
    def __init__(self, settings: Llm, cache_ttl_s: float) -> None:
        reserve(settings, ("model", "messages", "system", "tools", "stream"))
        endpoint = Endpoint(settings, "https://api.anthropic.com", "ANTHROPIC_API_KEY")
        # The newer version refuses a temperature for every model.
        headers = {"x-api-key": endpoint.key, "anthropic-version": "2023-06-01"}
        self._models_url = f"{endpoint.origin}/v1/models"
        self.link = Http(endpoint, headers, self._models_url)
        self._url = f"{endpoint.origin}/v1/messages"
        self._settings = settings
        self._cached = {"type": "ephemeral", **({"ttl": "1h"} if cache_ttl_s > 300 else {})}
        self._negotiation = Negotiation(
            thinking=Option(r"thinking|effort|output_config(?!\.format)", _thinking(settings), "llm.reasoning"),
            temperature=temperature_option(settings),
        )

    async def generate(
        self, messages: Sequence[Message], tools: Sequence[Tool]
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        calls: dict[int, dict[str, str]] = {}
        ending: dict[str, Any] = {}
        used = Usage(None, None)
        async with AsyncExitStack() as exits:
            response = await self._post(exits, messages, tools, lambda body: body | {"stream": True})
            self.link.check_event_stream(response)
            async for event in httpx2.EventSource(response):
                match json.loads(event.data or "{}"):
                    case {"type": "message_start", "message": {"usage": usage}}:
                        yield (used := _usage(usage))
                    case {"type": "content_block_start", "index": index, "content_block": {"type": "tool_use"} as use}:
                        calls[index] = {"id": use["id"], "name": use["name"], "arguments": ""}
                    case {"delta": {"type": "text_delta", "text": text}}:
                        yield text
                    case {"index": index, "delta": {"type": "input_json_delta", "partial_json": piece}}:
                        calls[index]["arguments"] += piece
                    case {"type": "message_delta", "delta": {"stop_reason": str()} as ending}:
                        pass
                    case {"type": "error", "error": error}:
                        raise self.link.endpoint.refusal(_STATUSES.get(error["type"], 529), error["message"])
        if not ending:
            raise self.link.endpoint.failure("the reply has no end")
        _check_ending(ending)
        if ending["stop_reason"] == "max_tokens":
            if calls:
                raise Refused("a tool call was cut short; raise llm.max_tokens")
            yield replace(used, cut_short=True)
        for call in calls.values():
            yield ToolCall(**call)

    async def warm(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Usage:
        answer = await self._whole([*messages, Message("user", ".")], tools, _without_a_reply)
        with self.link.explained():
            return _usage(answer["usage"])

    async def extract(self, prompt: str, schema: dict[str, Any]) -> str:
        def shaped(body: Body) -> Body:
            shape = {"type": "json_schema", "schema": strict_schema(schema)}
            return body | {"output_config": body.get("output_config", {}) | {"format": shape}}

        try:
            answer = await self._whole([Message("user", prompt)], (), shaped)
        except Invalid:  # not every model takes a format, and none takes every schema
            answer = await self._whole([asking_for_json(prompt, schema)], (), dict)
        _check_ending(answer)
        text = "".join(block["text"] for block in answer["content"] if block["type"] == "text")
        if answer.get("stop_reason") == "max_tokens" and not text:
            raise Refused("the answer was cut short; raise llm.max_tokens, or lower llm.reasoning")
        return text

    async def check_names(self) -> None:
        if is_in_doubt("llm.model", self._settings.model, await self.link.look_up(self._models_url)):
            await self.warm([], ())

    async def _whole(self, messages: Sequence[Message], tools: Sequence[Tool], finish: Callable[[Body], Body]) -> Any:
        async with AsyncExitStack() as exits:
            response = await self._post(exits, messages, tools, finish)
            return json.loads(await response.aread())

    async def _post(
        self, exits: AsyncExitStack, messages: Sequence[Message], tools: Sequence[Tool], finish: Callable[[Body], Body]
    ) -> httpx2.Response:
        """`finish` makes it this kind of request, so `llm.extra` does not change that."""

        def write(ways: dict[str, Any]) -> Body:
            usual = self._body(messages, tools) | ways["thinking"] | ways["temperature"]
            body = with_extra(usual, self._settings.extra)
            if not tools:
                body.pop("tool_choice", None)
            return finish(body)

        async def send(body: Body) -> httpx2.Response:
            return await exits.enter_async_context(self.link.post(self._url, body))

        return await self._negotiation.request(write, send)

    def _body(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Body:
        system = [{"type": "text", "text": message.text} for message in messages if message.role == "system"]
        offered = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools]
        turns = _turns([message for message in messages if message.role != "system"])
        # The newest message is left unmarked: it differs from draft to draft, and writing to the cache costs extra.
        earlier = [block for turn in turns for block in turn["content"]][:-1]
        stable: list[Any] = [*(system or offered)[-1:], *earlier[-1:]]
        for block in stable:
            block["cache_control"] = self._cached
        optional = {"system": system, "tools": offered}
        body = {"model": self._settings.model, "max_tokens": self._settings.max_tokens, "messages": turns}
        return body | {key: value for key, value in optional.items() if value}


def _thinking(settings: Llm) -> list[Body]:
    match settings.reasoning:
        case "":
            return [{}]
        case "lowest":
            first = next(place for pattern, place in _BEGINS_AT.items() if re.search(pattern, settings.model))
            return _LEAST_THINKING[first:]
        case "none":
            return _OFF
        case effort:
            return [{"thinking": {"type": "adaptive"}, "output_config": {"effort": effort.replace("minimal", "low")}}]


def _without_a_reply(body: Body) -> Body:
    match body:
        case {"thinking": {"type": "enabled"}} | {"tool_choice": {"type": "any" | "tool"}}:
            return body  # these are refused with no tokens to spend
    return body | {"max_tokens": 0}


def _check_ending(ending: dict[str, Any]) -> None:
    match ending.get("stop_reason"):
        case "refusal":
            why = (ending.get("stop_details") or {}).get("explanation") or "no reason was given"
            raise Refused(f"the model declined to answer (refusal): {why[:200]}")
        case "model_context_window_exceeded":
            raise Refused("the model's context window is full; lower llm.history_chars")
        case "schema_enforcement_failed":
            raise Refused("the model could not keep to the schema")


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The user must begin and end, and the two sides must alternate."""
    blocks: list[tuple[str, dict[str, Any]]] = []
    for first, *others in in_rounds(user_first(messages)):
        if not first.call:
            blocks.append((first.role, {"type": "text", "text": first.text}))
        results = [(message.call, message.text) for message in (first, *others) if message.call]
        for call, _ in results:
            use = {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}
            blocks.append(("assistant", use))
        for call, text in results:
            blocks.append(("user", {"type": "tool_result", "tool_use_id": call.id, "content": text}))
    if blocks[-1][0] == "assistant":  # newer models refuse to continue their own message
        blocks.append(("user", {"type": "text", "text": "(Go on.)"}))
    turns: list[dict[str, Any]] = []
    for role, block in blocks:
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"].append(block)
    return turns


def _usage(usage: dict[str, Any]) -> Usage:
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    return Usage(usage["input_tokens"] + read + written, read, cacheable=read + written > 0)

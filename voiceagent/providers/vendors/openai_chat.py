"""Any server with OpenAI's chat API: OpenAI itself, llama.cpp, Ollama, vLLM."""

import hashlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import httpx2
import openai

from voiceagent.errors import Invalid, Refused
from voiceagent.events import Message, Tool, ToolCall
from voiceagent.net import trace
from voiceagent.net.endpoint import Endpoint
from voiceagent.net.http import Http
from voiceagent.profile import Llm
from voiceagent.profile_extra import with_extra
from voiceagent.providers.chat_format import chat_messages, chat_tools
from voiceagent.providers.protocols import Usage
from voiceagent.providers.vendors.catalogue import is_in_doubt
from voiceagent.providers.vendors.negotiation import Body, Negotiation, Option, temperature_option
from voiceagent.providers.vendors.openai_calls import StreamedCalls, echoed
from voiceagent.providers.vendors.reserved import reserve

_SHORTEST_CACHED = 1024  # tokens, at OpenAI itself
_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_SHORTEST_ANSWER = {_OLD_LIMIT: 1, _NEW_LIMIT: 16}  # the models that want the newer name refuse a lower limit
_LOW_EFFORTS = ("none", "minimal", "low")
# Servers refuse the first without the second, which not every kind of request has.
_ONLY_WITH = {"stream_options": "stream", "tool_choice": "tools", "parallel_tool_calls": "tools"}
_STANDARD_HEADERS = "host accept accept-encoding connection content-type content-length cookie user-agent"


class OpenAIChat:
    def __init__(self, settings: Llm, key: str = "", extra: Mapping[str, Any] | None = None) -> None:
        """`extra` is the embedded server's own fields."""
        if settings.provider == "local":  # it has read the prompt already, and these could change its template
            settings = settings.model_copy(update={"reasoning": "", "extra": {}})
        reserve(settings, ("model", "messages", "tools", "stream", "n"))
        self._settings = settings
        self._endpoint = endpoint = Endpoint(settings, "https://api.openai.com/v1", "OPENAI_API_KEY", key)
        self._models_url = f"{endpoint.url}/models"
        self.link = Http(endpoint, {"Authorization": f"Bearer {endpoint.key}"}, self._models_url)
        if not endpoint.gets_vendor_credentials:
            self.link.client.event_hooks["request"].append(self._remove_environment_headers)
        self._completions = openai.AsyncOpenAI(
            base_url=endpoint.url, api_key=endpoint.key, max_retries=0, http_client=self.link.client
        ).chat.completions
        self._defaults = dict(extra or {})
        self._negotiation = _negotiation_for(settings, endpoint.is_vendor)

    async def generate(
        self, messages: Sequence[Message], tools: Sequence[Tool], **extra: Any
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        pieces = StreamedCalls(self._endpoint.url)
        finish, used, part = None, Usage(None, None), None
        with self.link.explained():
            stream = await self._request(messages, tools, extra | {"stream": True})
            try:
                async for part in stream:
                    match getattr(part, "timings", None):
                        case {"prompt_ms": int() | float() as ms} if 0 <= ms < 1e9:  # llama.cpp's
                            trace.note(processing_s=ms / 1000)
                    if part.usage:
                        yield (used := self._usage(part.usage))
                    for choice in part.choices or ():
                        finish = choice.finish_reason or finish
                        if text := choice.delta and _text_of(choice.delta):
                            yield text
                        for piece in (choice.delta and choice.delta.tool_calls) or ():
                            pieces.add(piece)
            finally:
                with anyio.move_on_after(1, shield=True):  # hanging up is what stops the server
                    await stream.close()
        if part is None:
            self.link.check_event_stream(stream.response)
        _check_unfiltered(finish)
        calls = pieces.whole()
        if calls and finish == "length":
            raise Refused("a tool call was cut short; raise llm.max_tokens")
        if calls and not finish:
            raise self._endpoint.failure("in the middle of a tool call")
        if finish == "length":
            yield replace(used, cut_short=True)
        for call in calls:
            yield call

    async def warm(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Usage:
        asked = messages if messages and messages[-1].role == "user" else [*messages, Message("user", ".")]
        with self.link.explained():
            answer = await self._request(asked, tools, {}, shortest=True)
            return self._usage(answer.usage) if answer.usage else Usage(None, None)

    async def extract(self, prompt: str, schema: dict[str, Any], **extra: Any) -> str:
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        with self.link.explained():
            answer = await self._request([Message("user", prompt)], (), extra | {"response_format": shape})
            choice = answer.choices[0]
            _check_unfiltered(choice.finish_reason)
            if choice.message.refusal:
                raise Refused(f"the model refused: {choice.message.refusal[:200]}")
            if choice.finish_reason == "length" and not choice.message.content:
                raise Refused("the answer was cut short; raise llm.max_tokens, or lower llm.reasoning")
            return choice.message.content or ""

    async def check_names(self) -> None:
        if is_in_doubt("llm.model", self._settings.model, await self.link.look_up(self._models_url)):
            await self.warm([], ())

    async def _remove_environment_headers(self, request: httpx2.Request) -> None:
        """Keep only known headers. The SDK adds OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to all."""
        for name in request.headers.keys() - set(_STANDARD_HEADERS.split()):
            del request.headers[name]
        request.headers["Authorization"] = self.link.client.headers["Authorization"]

    async def _request(
        self, messages: Sequence[Message], tools: Sequence[Tool], own: Body, shortest: bool = False
    ) -> Any:
        """`own` is what makes it this kind of request, so `llm.extra` does not change it."""

        def write(ways: dict[str, Any]) -> Body:
            body = with_extra(self._usual_body(messages, tools, ways), self._settings.extra) | own
            if shortest:
                limits = [name for name in _SHORTEST_ANSWER if name in body] or [ways["limit"]]
                body |= {name: _SHORTEST_ANSWER[name] for name in limits}
            return {name: value for name, value in body.items() if _ONLY_WITH.get(name, name) in body}

        return await self._negotiation.request(write, self._send)

    def _usual_body(self, messages: Sequence[Message], tools: Sequence[Tool], ways: dict[str, Any]) -> Body:
        body = {
            "messages": chat_messages(messages, partial(echoed, self._endpoint.url, ways["must_be_signed"])),
            **chat_tools(tools),
            ways["limit"]: self._settings.max_tokens,
            **self._defaults,
            **ways["temperature"],
            **ways["reasoning"],
            **ways["usage"],
        }
        if ways["cache_key"]:  # the same for all of an agent's requests, so that they meet the same cache
            stable = repr(([message.text for message in messages[:1] if message.role == "system"], list(tools)))
            body["prompt_cache_key"] = hashlib.sha256(stable.encode()).hexdigest()[:32]
        return body

    async def _send(self, body: Body) -> Any:
        try:
            answer = await self._completions.create(
                model=self._settings.model, messages=[], stream=body.get("stream", openai.omit), extra_body=body
            )
        except openai.APIStatusError as error:
            refusal = self._endpoint.refusal(error.status_code, error.body or "", error.response.headers)
            if error.status_code == 500 and "reasoning" in str(refusal).lower():  # a template's objection, in vLLM
                raise Invalid(str(refusal), str(refusal)) from None
            raise refusal from None
        if isinstance(answer, str):
            raise self._endpoint.build_route_error("answered with text that is not JSON")
        return answer

    def _usage(self, usage: Any) -> Usage:
        details, short = usage.prompt_tokens_details, (usage.prompt_tokens or 0) < _SHORTEST_CACHED
        return Usage(
            usage.prompt_tokens, details.cached_tokens if details else None, not (self._endpoint.is_vendor and short)
        )


def _negotiation_for(settings: Llm, is_vendor: bool) -> Negotiation:
    # OpenAI wants the newer name. Many other servers know only the older, and would ignore the limit.
    limits = [_NEW_LIMIT] if is_vendor or _NEW_LIMIT in settings.extra else [_OLD_LIMIT, _NEW_LIMIT]
    return Negotiation(
        limit=Option(r"use \W*max_completion_tokens|unsupported parameter\W*max_tokens", limits),
        reasoning=Option("reasoning|think", _efforts(settings), "llm.reasoning", suspect=True),
        temperature=temperature_option(settings),
        cache_key=Option("prompt_cache_key", [True, False]),
        usage=Option("stream_options", [{"stream_options": {"include_usage": True}}, {}]),
        must_be_signed=Option("thought.?signature", [False, True]),
    )


def _efforts(settings: Llm) -> list[Body]:
    if settings.reasoning not in ("lowest", ""):
        return [{"reasoning_effort": settings.reasoning}]
    if not settings.reasoning or {"reasoning", "thinking"} & settings.extra.keys():  # other servers' names for it
        return [{}]
    return [*({"reasoning_effort": effort} for effort in _LOW_EFFORTS), {}]


def _check_unfiltered(finish: str | None) -> None:
    if "filter" in (finish or ""):
        raise Refused(f"the server's filter stopped the reply ({finish})")


def _text_of(delta: Any) -> str:
    """Some servers send a list of parts, with reasoning among them."""
    parts = delta.content if isinstance(delta.content, list) else [delta.content]
    texts = []
    for part in [*parts, delta.refusal]:
        match part:
            case str(text) | {"type": "text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
                texts.append(text)
    return "".join(texts)

"""What a server says, in our terms: its tools, its results and its errors."""

import json
from collections.abc import Callable, Iterable
from typing import Any, Self

import anyio
import pydantic
from mcp import MCPError, types

from voiceagent.errors import Refused, VoiceAgentError
from voiceagent.providers.mcp.listing import Listing
from voiceagent.providers.mcp.masking import Mask
from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.providers.mcp.tool_schemas import offerable

_WORDS = "voiceagent.message"


def listing_of(listed: list[types.Tool], address: ServerAddress, mask: Mask) -> Listing:
    tools, faults = [], []
    for tool in listed:
        if address.only is not None and tool.name not in address.only:
            continue
        try:
            description = mask.result(tool.description or tool.title or "")
            tools.append((tool.name, offerable(tool.name, description, _masked(tool.input_schema, mask))))
        except (Refused, RecursionError) as error:
            faults.append(f"The tool {tool.name[:100]!r} of {address.name} is left out: {error}.")
    names = {tool.name for tool in listed}
    faults += [f"{address.name} has no tool called {name!r}." for name in address.only or () if name not in names]
    return Listing(tuple(tools), tuple(faults))


def _masked(value: Any, mask: Mask) -> Any:
    """A schema may give a credential as a default."""
    match value:
        case str():
            return mask.result(value)
        case list():
            return [_masked(item, mask) for item in value]
        case dict():
            return {key: item if _is_structure(key, item) else _masked(item, mask) for key, item in value.items()}
    return value


def _is_structure(key: str, value: Any) -> bool:
    """A dict is a property that happens to have such a name."""
    return key in ("type", "required", "enum", "$ref") and not isinstance(value, dict)


def text_of(result: types.CallToolResult) -> str:
    """Structured content is as a rule a copy of the text, so it is given only where there is none."""
    parts = list(filter(None, map(_text_of_block, result.content)))
    if result.structured_content is not None and not _has_text(result.content):
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _has_text(blocks: Iterable[types.ContentBlock]) -> bool:
    return any(isinstance(block, types.TextContent) and block.text for block in blocks)


def _text_of_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case types.EmbeddedResource():
            return f"[A file, which cannot be shown: {block.resource.uri}]"
    return f"[Content of the type {block.mime_type}, which cannot be shown]"


def cause_of(error: BaseException) -> str:
    match error:
        case MCPError() if error.__cause__:
            return cause_of(error.__cause__)
        case MCPError(data=dict(data)) if _WORDS in data:
            return str(data[_WORDS])
        case pydantic.ValidationError():
            return "its answer does not follow the protocol"
        case MCPError() | VoiceAgentError():
            return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


class Incoming:
    """A transport's read stream, which tells when it ends.

    The SDK copies an error's message to a span of its own, and the message may quote the caller. So it is moved to
    the error's data, where `cause_of` finds it.
    """

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def receive(self) -> Any:
        try:
            item = await self._stream.receive()
        except anyio.EndOfStream, anyio.ClosedResourceError:
            self._on_end()
            raise
        if isinstance(message := getattr(item, "message", None), types.JSONRPCError):
            error = message.error
            error.data = (error.data if isinstance(error.data, dict) else {}) | {_WORDS: error.message}
            error.message = f"error {error.code}"
        return item

    async def aclose(self) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

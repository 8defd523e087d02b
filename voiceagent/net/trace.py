"""Stamps a provider's request. The HTTP client, websocket or scheduler that carries it adds what it knows."""

import re
import socket
import struct
import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import anyio

from voiceagent.events import RequestTimed, ToolCall

now = anyio.current_time

_ID_HEADERS = ("x-request-id", "request-id", "dg-request-id", "x-trace-id")
_PROCESSING_HEADERS = ("openai-processing-ms", "x-envoy-upstream-service-time")
_MS = r"\d{1,9}(?:\.\d+)?"
_TCP_INFO = struct.Struct("16xI48xI28xI")  # Linux's tcpi_snd_mss, tcpi_rtt and tcpi_total_retrans

_known: ContextVar[dict[str, Any]] = ContextVar("known")


async def stamped[T](
    stream: AsyncGenerator[T], request: RequestTimed, emit: Callable[[RequestTimed], None]
) -> AsyncGenerator[T]:
    """Passes `stream` on, and emits `request`, filled in, however it ends."""
    known: dict[str, Any] = {"started": now(), "outcome": "cancelled"}
    try:
        async with aclosing(stream):
            while True:
                token = _known.set(known)
                try:
                    item = await anext(stream, None)
                finally:
                    _known.reset(token)
                if item is None:
                    known["outcome"] = "done"
                    return
                if _says_something(item):
                    known.setdefault("first_byte", now())
                yield item
    except Exception:
        known["outcome"] = "failed"
        raise
    finally:
        emit(replace(request, at=now(), **known))


def note(**facts: Any) -> None:
    """About the request that this task is making, if it is being stamped."""
    _known.get({}).update(facts)


def spend(part: str, seconds: object) -> None:
    """Adds to a part of the wait for the first byte. A server may have sent anything as the figure."""
    known = _known.get({})
    if "first_byte" not in known and isinstance(seconds, int | float) and 0 <= seconds < 1e6:
        known[part] = known.get(part, 0) + seconds


def note_host(host: str) -> None:
    note(looked_up=not re.fullmatch(r"[\d.]+|.*:.*", host))


def note_id(headers: Mapping[str, str]) -> None:
    if found := next((headers[name] for name in _ID_HEADERS if name in headers), ""):
        note(request_id=found[:100])


def note_timing(headers: Mapping[str, str]) -> None:
    spans = re.findall(rf"([\w-]+)[^,]*?;\s*dur=\"?({_MS})", headers.get("server-timing", ""))
    spans += [(name, headers[name]) for name in _PROCESSING_HEADERS if re.fullmatch(_MS, headers.get(name, ""))]
    seconds = {name.lower(): float(ms) / 1000 for name, ms in spans}
    if queued := [value for name, value in seconds.items() if re.search("queue|wait", name)]:
        note(queue_s=max(queued))
    # Spans may nest, so the longest stands for them all.
    if worked := [value - sum(queued) * (n == "total") for n, value in seconds.items() if value not in queued]:
        note(processing_s=max(0, *worked))


def note_connection(ask: Callable[[str], Any]) -> None:
    """`ask` is a transport's `get_extra_info`."""
    if tls := ask("ssl_object"):
        note(tls_resumed=tls.session_reused)
    if sys.platform == "linux" and (connection := ask("socket")):
        with suppress(OSError, struct.error):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            segment, rtt_us, retransmissions = _TCP_INFO.unpack(info)
            note(segment_bytes=segment, rtt_s=rtt_us / 1e6, retransmissions=retransmissions)


def _says_something(item: object) -> bool:
    """Token counts, word timings and empty transcripts may come before the answer."""
    content: Any = getattr(item, "samples", getattr(item, "text", item))
    return isinstance(item, ToolCall) or (hasattr(content, "__len__") and len(content) > 0)

"""Divides a request's wait for its first byte into network, queue, processing and unknown."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from voiceagent.events import RequestTimed

type Json = dict[str, Any]
PARTS = ("network", "queue", "processing", "unknown")


def describe(request: RequestTimed) -> Json:
    """A part that nothing measured is None, and its time is in `unknown`. `approx` names the estimates."""
    wait = (request.at if request.first_byte is None else request.first_byte) - request.started
    opening = [request.connect_s, request.tls_s, request.upgrade_s]
    crossings = [seconds for seconds in (*opening, request.rtt_s) if seconds is not None]
    known = {"network": sum(crossings) if crossings else None, "queue": request.queue_s}
    parts, left = dict[str, int | None](), round(wait * 1000)
    for name, seconds in (known | {"processing": request.processing_s}).items():
        # A server may count work that it did after the first byte.
        parts[name] = None if seconds is None else min(left, round(seconds * 1000))
        left -= parts[name] or 0
    dns, tcp = None, request.connect_s
    if tcp and request.looked_up:  # no library tells them apart, but TCP's handshake is one round trip
        dns = max(0, tcp - (request.rtt_s or 0))
        tcp -= dns
    return {
        **{name: getattr(request, name) for name in ("request_id", "model", "language", "length", "outcome", "status")},
        "headers_ms": _ms(request.headers and request.headers - request.started),
        "first_byte_ms": None if request.first_byte is None else round(wait * 1000),
        "end_ms": _ms(request.at - request.started),
        "parts_ms": parts | {"unknown": left},
        "approx": ["network"] * (request.rtt_s is not None) + ["dns", "tcp"] * (dns is not None),
        "connection": {
            "reused": request.connection_reused,
            "dns_ms": _ms(dns),
            "tcp_ms": _ms(tcp),
            "tls_ms": _ms(request.tls_s),
            "upgrade_ms": _ms(request.upgrade_s),
            "tls_resumed": request.tls_resumed,
            "rtt_ms": _ms(request.rtt_s),
            "segment_bytes": request.segment_bytes,
            "retransmissions": request.retransmissions,
        },
    }


def median_parts(requests: Sequence[Json]) -> dict[str, int | None]:
    known = {part: [ms for r in requests if (ms := r["parts_ms"][part]) is not None] for part in PARTS}
    return {part: round(median(values)) if values else None for part, values in known.items()}


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1000, 2)

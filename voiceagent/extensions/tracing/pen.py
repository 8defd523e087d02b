"""Writes spans at moments of the one clock. All that was said passes through `said`, which may drop it."""

import time
from collections.abc import Mapping
from typing import Any

import anyio
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

Attributes = Mapping[str, Any]  # those that are None are left out


class Pen:
    def __init__(self, with_content: bool) -> None:
        self.with_content = with_content
        self._tracer = trace.get_tracer("voiceagent")
        # Wall time is read once, so a step of the system's clock changes no duration.
        self._began, self._began_ns = anyio.current_time(), time.time_ns()

    def start(
        self, name: str, parent: Span | None, at: float, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        """With no parent, it is under the program's current span, if there is one."""
        context = trace.set_span_in_context(parent) if parent else None
        return self._tracer.start_span(name, context, kind, _known(attributes), start_time=self._nanoseconds(at))

    def set(self, span: Span, attributes: Attributes) -> None:
        span.set_attributes(_known(attributes))

    def mark(self, span: Span, name: str, at: float, attributes: Attributes) -> None:
        span.add_event(name, _known(attributes), self._nanoseconds(at))

    def fail(self, span: Span, kind: str, text: str = "") -> None:
        """An error's text may quote the caller."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, self.said(text) or None)

    def end(self, span: Span, at: float) -> None:
        span.end(self._nanoseconds(at))

    def said(self, text: str) -> str | None:
        """Half an emoji would cost the exporter its whole batch."""
        return text.encode(errors="replace").decode() if self.with_content else None

    def _nanoseconds(self, at: float) -> int:
        return self._began_ns + round((at - self._began) * 1e9)


def _known(attributes: Attributes) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}

"""A span for each call of a tool. It is open while the tool runs, so that the tool's own spans nest under it."""

from contextlib import AbstractContextManager

from opentelemetry import trace
from opentelemetry.trace import Span

from voiceagent import events as ev
from voiceagent.answering.tools import Toolbox
from voiceagent.extensions.tracing.pen import Pen


class ToolSpans:
    def __init__(self, pen: Pen, toolbox: Toolbox) -> None:
        self._pen = pen
        self._toolbox = toolbox
        self._offered: set[str] = set()
        self._open: dict[tuple[int, ev.ToolCall], Span] = {}

    def observe(self, event: ev.Event, parent: Span) -> None:
        match event:
            case ev.LLMRequested():
                self._offered = {tool.name for tool in self._toolbox.tools}
            case ev.ToolStarted():
                self._start(event, parent)
            case ev.ToolEnded() if (event.reply, event.call) in self._open:
                self._end(event)

    def within(self, call: ev.ToolCall) -> AbstractContextManager[object]:
        spans = (span for (_, started), span in reversed(self._open.items()) if started is call)
        return as_current(next(spans, trace.get_current_span()))

    def close(self, at: float) -> None:
        while self._open:
            _, span = self._open.popitem()
            span.set_attribute("voiceagent.outcome", "cancelled")
            self._pen.end(span, at)

    def _start(self, started: ev.ToolStarted, parent: Span) -> None:
        call = started.call
        name = call.name if call.name in self._offered else "unknown"  # what an LLM makes up could hold anything
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": self._pen.said(call.arguments),
        }
        self._open[started.reply, call] = self._pen.start(f"execute_tool {name}", parent, started.at, attributes)

    def _end(self, ended: ev.ToolEnded) -> None:
        span = self._open.pop((ended.reply, ended.call))
        span.set_attribute("voiceagent.outcome", ended.outcome)
        if ended.outcome == "done":
            self._pen.set(span, {"gen_ai.tool.call.result": self._pen.said(ended.result)})
        else:
            self._pen.fail(span, "tool_error" if ended.outcome == "failed" else "timeout", ended.result)
        self._pen.end(span, ended.at)


def as_current(span: Span) -> AbstractContextManager[object]:
    """An exception that passes through is not noted, since its text may quote the caller."""
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)

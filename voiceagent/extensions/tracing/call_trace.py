"""Follows a call's events, and keeps its spans open for as long as what they stand for."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import anyio
from opentelemetry.trace import Span

from voiceagent import events as ev
from voiceagent.clock import Signal, in_thread
from voiceagent.core.conversation import Identity
from voiceagent.core.graph import Extension, Graph
from voiceagent.extensions.application import Application
from voiceagent.extensions.tracing.excerpts import Excerpt, Excerpts
from voiceagent.extensions.tracing.pen import Attributes, Pen
from voiceagent.extensions.tracing.request_spans import RequestSpans
from voiceagent.extensions.tracing.tool_spans import ToolSpans, as_current
from voiceagent.extensions.tracing.turn_span import EndedTurn
from voiceagent.turns.timing import Turns

_MOST_UNWRITTEN = 100  # turns


@contextmanager
def tracing(
    graph: Graph, application: Application, identity: Identity, own_stages: Collection[str], is_recorded: bool
) -> Iterator[list[Extension]]:
    """Around the whole call. It gives no extension if no SDK is configured, or the SDK does not sample this call."""
    profile = graph.profile
    pen = Pen(profile.tracing.content)
    attributes = {
        "gen_ai.conversation.id": identity.id,
        "voiceagent.profile": profile.name,
        "voiceagent.language": profile.language,
        **{f"voiceagent.caller.{key}": pen.said(value) for key, value in identity.caller.items()},
    }
    span = pen.start("conversation", None, anyio.current_time(), attributes)
    with as_current(span):
        if not span.is_recording():
            yield []
            return
        call = CallTrace(pen, span, graph, identity.id, own_stages)
        application.around_tool = call.tools.within
        graph.dispatcher.late_observers.append(call.observe)
        if is_recorded:
            graph.on_recorded = call.excerpts.hear
        try:
            yield [call]
        except Exception as error:
            pen.fail(span, type(error).__name__, str(error))
            raise
        finally:
            call.close(anyio.current_time())


@dataclass
class _Traced:
    """The draft or the reply that is under way."""

    draft: ev.DraftStarted
    requests: RequestSpans
    excerpt: Excerpt | None
    span: Span | None = None  # once it is committed


class CallTrace(Extension):
    def __init__(self, pen: Pen, span: Span, graph: Graph, id: str, own_stages: Collection[str]) -> None:
        self.tools = ToolSpans(pen, graph.toolbox)
        self.excerpts = Excerpts(graph.profile.recording.compact)
        self._pen = pen
        self._span = span
        self._id = id
        self._new_requests = partial(RequestSpans, pen, graph.profile, own_stages, id)
        self._turns = Turns()
        self._turn_count = 0
        self._reply: _Traced | None = None
        self._cut_off: EndedTurn | None = None  # the user's next words would belong to it
        self._unwritten: deque[EndedTurn] = deque()
        self._changed = Signal()

    def observe(self, event: ev.Event) -> None:
        if not isinstance(event, ev.RequestTimed | ev.CacheWarmed):  # which it would keep for ever
            self._turns.observe(event)
        reply = self._reply
        if reply and getattr(event, "reply", reply.draft.reply) == reply.draft.reply:
            reply.requests.observe(event)
            self._follow(reply, event)
        current = self._reply.span if self._reply and self._reply.span else self._span
        self.tools.observe(event, current)
        match event:
            case ev.FinalRequested():
                self.excerpts.keep(event.speech_end)
            case ev.DraftStarted():
                self._reply = _Traced(event, self._new_requests(), self.excerpts.latest)
            case ev.Notice():
                self._note(event, current)
            case ev.HandedOff():
                self._pen.mark(current, "handoff", event.at, {})
            case ev.NetworkMeasured():
                self._pen.set(self._span, _network(event))
            case ev.HungUp():
                self._span.set_attribute("voiceagent.ending", event.ending)
                if event.ending == "failed":
                    self._pen.fail(self._span, "failed")

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: bool(self._unwritten))
            measured = await in_thread(self._unwritten[0].measured)
            self._unwritten.popleft().write(self._pen, measured)

    def close(self, at: float) -> None:
        """The floor has ended the reply by now."""
        for ended in (*self._unwritten, *filter(None, [self._cut_off])):
            ended.write(self._pen, ended.measured())
        self.tools.close(at)
        self._span.set_attribute("voiceagent.turns", self._turn_count)
        self._pen.end(self._span, at)

    def _follow(self, reply: _Traced, event: ev.Event) -> None:
        match event:
            case ev.Committed(turn=int()):
                reply.span = self._turn_span()
            case ev.Committed():
                reply.span = self._pen.start("reply", self._span, reply.draft.at, {"voiceagent.source": event.source})
            case ev.DraftDropped():
                self._reply = None
                span = self._pen.start("draft", self._span, reply.draft.at, {"voiceagent.outcome": "cancelled"})
                reply.requests.write(span, reply.draft.at, event.at)
                self._pen.end(span, event.at)
            case ev.ReplyEnded() if reply.span:
                self._reply = None
                self._end_reply(reply, reply.span, event)

    def _turn_span(self) -> Span:
        del self._turns.turns[:-1]
        turn, first_part, self._cut_off = self._turns.turns[0], self._cut_off, None
        if first_part:
            return first_part.span
        self._turn_count += 1
        attributes = {"gen_ai.conversation.id": self._id, "voiceagent.turn": self._turn_count}
        return self._pen.start("turn", self._span, turn.onset, attributes)

    def _end_reply(self, reply: _Traced, span: Span, ended: ev.ReplyEnded) -> None:
        reply.requests.write(span, reply.draft.at, ended.at)
        self._pen.set(span, {"voiceagent.ending": ended.ending, "voiceagent.heard.text": self._pen.said(ended.heard)})
        if reply.draft.turn is None:
            self._pen.end(span, ended.at)
            return
        turn = EndedTurn(span, self._turns.turns[-1], ended.at, reply.excerpt)
        if turn.turn.ended_early:
            self._cut_off = turn
        elif len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten.append(turn)
            self._changed.wake()
        else:
            turn.write(self._pen, turn.measured())

    def _note(self, notice: ev.Notice, span: Span) -> None:
        about = {"level": notice.level, "source": notice.source, "text": self._pen.said(notice.text)}
        self._pen.mark(span, "notice", notice.at, {f"voiceagent.notice.{key}": value for key, value in about.items()})
        if notice.level == "error":
            self._pen.fail(span, notice.source, notice.text)


def _network(measured: ev.NetworkMeasured) -> Attributes:
    return {f"voiceagent.network.{name}": value for name, value in vars(measured).items() if name != "at"}

"""A reply's requests to the LLM and the voice. They begin in a draft, so their spans are written once it has ended."""

from collections.abc import Collection
from dataclasses import dataclass, field

from opentelemetry.trace import Span, SpanKind

from voiceagent import events as ev
from voiceagent.extensions.tracing import genai
from voiceagent.extensions.tracing.pen import Attributes, Pen
from voiceagent.profile import Profile


@dataclass
class _ChatRequest:
    asked: ev.LLMRequested
    first: float | None = None
    words: list[str] = field(default_factory=list)
    calls: list[ev.ToolCall] = field(default_factory=list)
    lane: str | None = None
    last_try: ev.RequestTimed | None = None
    ended: ev.LLMEnded | None = None

    @property
    def finish_reason(self) -> str | None:
        if not self.ended or self.ended.outcome == "cancelled":
            return None
        if self.ended.outcome == "failed":
            return "error"
        return "length" if self.ended.cut_short else "tool_call" if self.calls else "stop"


@dataclass
class _VoiceRequest:
    asked: ev.TTSRequested
    first: float | None = None
    ended: ev.TTSEnded | None = None


class RequestSpans:
    """For one reply. A request that has not ended with it is being cancelled."""

    def __init__(self, pen: Pen, profile: Profile, own_stages: Collection[str], conversation_id: str) -> None:
        self._pen = pen
        self._profile = profile
        self._own_stages = own_stages
        self._conversation_id = conversation_id
        self._chats: list[_ChatRequest] = []
        self._syntheses: dict[int, _VoiceRequest] = {}
        self._looked_up: float | None = None

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.LookedUp():
                self._looked_up = event.at
            case ev.LLMRequested():
                self._chats.append(_ChatRequest(event))
            case ev.TTSRequested():
                self._syntheses[event.chunk] = _VoiceRequest(event)
            case ev.AudioReady() if (synthesis := self._syntheses.get(event.chunk)) and synthesis.first is None:
                synthesis.first = event.at
            case ev.TTSEnded() if event.chunk in self._syntheses:
                self._syntheses[event.chunk].ended = event
            case _ if self._chats and not self._chats[-1].ended:
                _follow(self._chats[-1], event)

    def write(self, parent: Span, start: float, end: float) -> None:
        if self._looked_up is not None:
            self._pen.end(self._pen.start("before_reply", parent, start, {}), self._looked_up)
        for chat in self._chats:
            if chat.lane != "quick":  # which no LLM answers
                self._write_chat(chat, parent, end)
        for synthesis in self._syntheses.values():
            self._write_synthesis(synthesis, parent, end)

    def _write_chat(self, chat: _ChatRequest, parent: Span, end: float) -> None:
        provider, model = self._served_by("llm")
        ended, last_try = chat.ended, chat.last_try if model else None
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.conversation.id": self._conversation_id,
            "gen_ai.request.model": model,
            "gen_ai.request.stream": True,
            "gen_ai.request.max_tokens": self._profile.llm.max_tokens if model else None,
            "gen_ai.request.temperature": self._profile.llm.temperature if model else None,
            "gen_ai.response.model": last_try and last_try.model,  # a fallback's, it may be
            "gen_ai.response.time_to_first_chunk": None if chat.first is None else chat.first - chat.asked.at,
            "gen_ai.response.finish_reasons": chat.finish_reason and [chat.finish_reason],
            "gen_ai.usage.input_tokens": ended and ended.prompt_tokens,
            "gen_ai.usage.cache_read.input_tokens": ended and ended.cached_tokens,
            "voiceagent.lane": chat.lane,
            **(self._content_of(chat) if self._pen.with_content else {}),
        }
        span = self._pen.start(f"chat {model or ''}".strip(), parent, chat.asked.at, attributes, _kind(provider))
        self._end(span, "llm", ended, end)

    def _content_of(self, chat: _ChatRequest) -> Attributes:
        answer = genai.output_messages("".join(chat.words), chat.calls, chat.finish_reason or "cancelled")
        return {
            "gen_ai.input.messages": self._pen.said(genai.input_messages(chat.asked.messages)),
            "gen_ai.output.messages": self._pen.said(answer),
        }

    def _write_synthesis(self, synthesis: _VoiceRequest, parent: Span, end: float) -> None:
        (provider, model), asked = self._served_by("tts"), synthesis.asked
        attributes = {
            "voiceagent.tts.provider": provider,
            "voiceagent.tts.model": model,
            "voiceagent.tts.characters": len(asked.text),
            "voiceagent.tts.first_audio_s": None if synthesis.first is None else synthesis.first - asked.at,
            "voiceagent.tts.text": self._pen.said(asked.text),
        }
        span = self._pen.start("synthesize", parent, asked.at, attributes, _kind(provider))
        self._end(span, "tts", synthesis.ended, end)

    def _served_by(self, stage: str) -> tuple[str, str | None]:
        settings = getattr(self._profile, stage)
        return ("custom", None) if stage in self._own_stages else (settings.provider, settings.model)

    def _end(self, span: Span, stage: str, ended: ev.LLMEnded | ev.TTSEnded | None, end: float) -> None:
        span.set_attribute("voiceagent.outcome", ended.outcome if ended else "cancelled")
        if ended and ended.outcome == "failed":
            self._pen.fail(span, stage, ended.error)
        self._pen.end(span, ended.at if ended else end)


def _follow(chat: _ChatRequest, event: ev.Event) -> None:
    match event:
        case ev.Token():
            chat.words.append(event.text)
        case ev.ToolRequested():
            chat.calls.append(event.call)
        case ev.LaneChosen():
            chat.lane = event.lane
        case ev.RequestTimed(stage="llm", outcome="done"):
            chat.last_try = event
        case ev.LLMEnded():
            chat.ended = event
    if chat.first is None and (chat.words or chat.calls):
        chat.first = event.at


def _kind(provider: str) -> SpanKind:
    return SpanKind.INTERNAL if provider == "local" else SpanKind.CLIENT

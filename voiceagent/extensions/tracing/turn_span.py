"""Finishes a turn's span, with the same stages as its row in a report."""

from dataclasses import dataclass, replace

from opentelemetry.trace import Span

from voiceagent import events as ev
from voiceagent.extensions.tracing.excerpts import Excerpt
from voiceagent.extensions.tracing.pen import Pen
from voiceagent.hearing.speech_end import true_speech_end
from voiceagent.turns.timing import Turn


@dataclass
class EndedTurn:
    span: Span
    turn: Turn
    end: float
    excerpt: Excerpt | None  # if the call is being recorded

    def measured(self) -> Turn:
        """This may take 15 ms."""
        if not self.excerpt or self.turn.latency_ms is None:
            return self.turn
        return replace(self.turn, speech_end=true_speech_end(self.turn, self.excerpt.call_between))

    def write(self, pen: Pen, turn: Turn) -> None:
        for name, start_ms, end_ms in turn.stretches_ms():
            stage = pen.start(name, self.span, turn.speech_end + start_ms / 1000, {"voiceagent.stage": name})
            pen.end(stage, turn.speech_end + end_ms / 1000)
        measured_from = "last_syllable" if self.excerpt else "vad"
        attributes = {
            "voiceagent.latency_ms": turn.latency_ms,
            "voiceagent.latency_from": None if turn.latency_ms is None else measured_from,
            **{f"voiceagent.stage.{name}_ms": ms for name, ms in turn.stages_ms.items()},
            "voiceagent.interrupted": turn.interrupted,
            "voiceagent.cut_off": turn.cut_off,
            "voiceagent.gaps": len(turn.all(ev.PlaybackGap)),
            "voiceagent.user.text": pen.said(turn.user),
        }
        pen.set(self.span, attributes)
        pen.end(self.span, self.end)

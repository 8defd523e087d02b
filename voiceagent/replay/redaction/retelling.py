"""A call's events with placeholders for all of its words."""

import math
from collections import defaultdict
from collections.abc import Iterator

from voiceagent import events as ev
from voiceagent.answering.tools import normalised
from voiceagent.languages import REDACTED_LANGUAGE
from voiceagent.recording.reader import Recording
from voiceagent.recording.verdicts import reader_for
from voiceagent.replay.redacted_call import ShortPrompts
from voiceagent.replay.redaction.agent_side import AgentSide
from voiceagent.replay.redaction.judging import follow, verdicts_of
from voiceagent.replay.redaction.kept_fields import REMOVED, Fields, redacted_event
from voiceagent.replay.redaction.kept_header import public_name, redacted_earlier, redacted_header, redacted_profile
from voiceagent.replay.redaction.placeholders import Placeholders
from voiceagent.replay.redaction.pulses import Pulses
from voiceagent.turns.agenda import NO_VOICE_REDACTED
from voiceagent.turns.floor import Floor


class Retelling:
    def __init__(self, recording: Recording) -> None:
        profile, earlier = recording.profile, recording.header.earlier
        self._recording = recording
        self._placeholders = placeholders = Placeholders()
        self._agent = agent = AgentSide(recording, placeholders)
        self._pulses = Pulses(recording)
        self._prompts = ShortPrompts()
        self._ids: dict[str, str] = defaultdict(placeholders.name)
        self._calls: dict[str, str] = defaultdict(placeholders.name)
        # The same words get another placeholder in each turn.
        said = ((event.turn, event.text) for event in recording.events if isinstance(event, ev.Transcript))
        self._transcripts = {(turn, text): text and placeholders.name() for turn, text in said}
        self._latest: dict[int | None, str] = {}  # of each turn

        verdicts = verdicts_of(recording, self._transcripts, agent.replies)
        settings = redacted_profile(
            profile, agent.saying(profile.apology), agent.chunk(profile.cues.holding_phrase).placeholder
        )
        earlier = earlier and redacted_earlier(earlier, earlier.manners.kept and placeholders.name())
        self.header = redacted_header(recording.header, profile.language, settings, earlier, verdicts)

        # This floor is shown only what is redacted, so whatever it writes is safe to keep.
        self._floor = Floor(settings, earlier.manners if earlier else None)
        self._floor.reader = reader_for(settings, verdicts)
        self._harmless = {"hung up": "hung up"}
        self._turn_texts: dict[tuple[int, int | None], str] = {}

    def events(self) -> Iterator[ev.Event]:
        """Once."""
        for place, event in enumerate(self._recording.events):
            self._learn_from(self._floor.advance(event.at))
            redacted = redacted_event(event, self._made_for(event) | self._agent.made.get(place, {}))
            self._prompts.observe(redacted)
            self._learn_from(follow(self._floor, redacted))
            yield redacted

    def _learn_from(self, decisions: list[ev.Decision]) -> None:
        for decision in decisions:
            self._harmless[decision.reason] = decision.reason
            if isinstance(decision, ev.DraftStarted | ev.Committed):
                self._turn_texts[decision.reply, decision.turn] = decision.text

    def _made_for(self, event: ev.Event) -> Fields:
        match event:
            case ev.Decision():
                return {"reason": self._harmless.get(event.reason, REMOVED), "text": self._text_of(event)}
            case ev.Transcript(turn=turn, confidence=confidence):
                text = self._transcripts[turn, event.text]
                self._latest[turn] = text or self._latest.get(turn, "")
                return {"text": text, "confidence": confidence and math.floor(confidence * 10) / 10}
            case ev.SayRequested(text=text):
                return {"text": self._agent.saying(text)}
            case ev.ReplyRequested(text=text):
                return {"text": text and self._placeholders.name()}
            case ev.HistoryReplaced(messages=messages):  # only who spoke last decides anything
                return {"messages": tuple(ev.Message(message.role, REMOVED) for message in messages[-1:])}
            case ev.ToolsOffered():
                return {"tools": ()}
            case ev.KeyPressed(key=key):
                return {"key": "" if key == "#" and self._a_key_would_interrupt else "x"}
            case ev.LLMRequested():
                return {"messages": self._prompts.next()}
            case ev.ToolRequested(call=call) | ev.ToolStarted(call=call) | ev.ToolEnded(call=call):
                return {"call": ev.ToolCall(self._ids[call.id], self._calls[normalised(call)], "{}")}
            case ev.AudioReady():
                return {"pcm": self._pulses.instead_of(event)}
            case ev.RequestTimed(model=model):
                return {"model": public_name(model), "language": REDACTED_LANGUAGE}
        return {}

    @property
    def _a_key_would_interrupt(self) -> bool:
        reply = self._floor.reply
        return bool(reply and reply.source == "say" and reply.audible and self._floor.listening)

    def _text_of(self, decision: ev.Decision) -> str:
        match decision:
            case ev.TurnDismissed(turn=turn, text=text):
                return text and self._transcripts.get((turn, text), REMOVED)
            case ev.Interjected(text=text):
                return self._agent.saying(text)
            case ev.DraftStarted() | ev.Committed() if decision.text:
                return self._text_of_a_reply(decision)
        return ""

    def _text_of_a_reply(self, begun: ev.DraftStarted | ev.Committed) -> str:
        match begun.source:
            case "turn" if begun.turn and (begun.turn, begun.text) in self._transcripts:
                return self._transcripts[begun.turn, begun.text]
            case "turn":  # it was typed, or has kept turns before it, which only the floor knows
                return self._turn_texts.get((begun.reply, begun.turn)) or self._latest.get(begun.turn) or REMOVED
            case "say" | "apology":
                return self._agent.saying(begun.text)
            case "clip":
                return NO_VOICE_REDACTED
        return REMOVED

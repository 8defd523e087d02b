"""Placeholders for what the agent said, which are cut into the same chunks and heard as far, at the same moments."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from voiceagent import events as ev
from voiceagent.answering.tools import DONE
from voiceagent.recording.reader import Recording
from voiceagent.replay.order import SAME_MOMENT_S
from voiceagent.replay.redaction.kept_fields import REMOVED, Fields
from voiceagent.replay.redaction.placeholders import Disguised, Placeholders
from voiceagent.speaking.outlet import written_on
from voiceagent.text.cutter import AT_A_STALL, AT_ONCE, AT_THE_END
from voiceagent.text.hidden import HiddenBlocks
from voiceagent.text.pace import whole_chunks
from voiceagent.text.speakable import joined, words
from voiceagent.turns.agenda import NO_VOICE_REDACTED, NO_VOICE_TEXT

type Numbered = list[tuple[int, ev.Event]]

_LETTERS_A_PIECE = 3  # of a written reply, whatever its tokens were
_HELD_BACK = "`"  # until the answer ends, since a block of code may begin with it


@dataclass
class _Asking:
    """One request to the LLM."""

    tools: list[str]
    tokens: list[tuple[int, ev.Token]] = field(default_factory=list)
    chunks: list[tuple[ev.ChunkReady, int]] = field(default_factory=list)  # each after so many tokens
    calls: bool = False
    ended: ev.LLMEnded | None = None

    @property
    def is_silent(self) -> bool:
        return bool(self.ended and self.ended.outcome == "done" and not self.chunks and not self.calls)


class AgentSide:
    def __init__(self, recording: Recording, placeholders: Placeholders) -> None:
        self.made: dict[int, Fields] = defaultdict(dict)  # by an event's place
        self.replies: list[Disguised] = []
        self._profile = recording.profile
        self._placeholders = placeholders
        self._same_step_s = 0 if recording.has_steps else SAME_MOMENT_S
        self._askings: dict[int, _Asking] = {}  # by the place of their request
        self._chunks = {NO_VOICE_TEXT: _same_lengths(NO_VOICE_TEXT, NO_VOICE_REDACTED)}
        self._fixed: dict[str, set[int]] = defaultdict(set)
        replies = self._by_reply(recording)
        for events in replies:
            for text, offset in (*_ends_of_hearing(events), *_untimed_words(events)):
                self._fixed[text].add(offset)
        for events in replies:
            self._disguise(events)

    def chunk(self, text: str) -> Disguised:
        """The same chunk gets the same placeholder, by which a replay finds its audio."""
        if text not in self._chunks:
            self._chunks[text] = self._placeholders.like(text, self._fixed[text])
        return self._chunks[text]

    def saying(self, text: str) -> str:
        chunks = whole_chunks(text, self._profile)
        return "".join(self.chunk(chunk).placeholder + AT_ONCE for chunk in chunks) or (text and AT_ONCE)

    def _by_reply(self, recording: Recording) -> list[Numbered]:
        replies: dict[int, Numbered] = defaultdict(list)
        tools = recording.header.earlier.tools if recording.header.earlier else ()
        for place, event in enumerate(recording.events):
            if isinstance(event, ev.ToolsOffered):
                tools = event.tools
            elif isinstance(event, ev.LLMRequested):
                self._askings[place] = _Asking([tool.name for tool in tools])
            if (reply := getattr(event, "reply", None)) is not None:
                replies[reply].append((place, event))
        return list(replies.values())

    def _disguise(self, events: Numbered) -> None:
        askings = self._askings_in(events)
        is_written = any(isinstance(event, ev.DraftStarted) and event.written for _, event in events)
        reply = self._written(events) if is_written else self._spoken(events, askings)
        self.replies.append(reply)
        may_stay_silent = any(asking.is_silent for asking in askings)  # which it may only after DONE
        for place, event in events:
            match event:
                case ev.Heard(text=text):
                    self.made[place]["text"] = self._heard(reply, text)
                case ev.PlaybackFinished(heard=text) | ev.ReplyEnded(heard=text):
                    self.made[place]["heard"] = self._heard(reply, text)
                case ev.ToolEnded(result=result):
                    self.made[place]["result"] = DONE if result == DONE and may_stay_silent else REMOVED

    def _heard(self, reply: Disguised, text: str) -> str:
        if reply.original.startswith(text):
            return reply.placeholder[: reply.place(len(text))] if text else ""
        return self.chunk(text).placeholder  # of an imported call

    def _askings_in(self, events: Numbered) -> list[_Asking]:
        askings: list[_Asking] = []
        for place, event in events:
            match askings[-1] if askings else None, event:
                case _, ev.LLMRequested():
                    askings.append(self._askings[place])
                case _Asking() as asking, ev.Token():
                    asking.tokens.append((place, event))
                case _Asking() as asking, ev.ToolRequested():
                    asking.calls = True
                case _Asking() as asking, ev.LLMEnded():
                    asking.ended = event
                case _Asking() as asking, ev.ChunkReady() if not asking.ended or asking.ended.outcome == "failed":
                    asking.chunks.append((event, len(asking.tokens)))
        return askings

    def _spoken(self, events: Numbered, askings: Sequence[_Asking]) -> Disguised:
        reply, synthesised = Disguised(), Disguised()
        for place, event in events:
            match event:
                case ev.Token():
                    self.made[place]["text"] = ""
                case ev.ChunkReady(text=text):
                    reply.join(self.chunk(text))
                    self.made[place]["text"] = self.chunk(text).placeholder
                case ev.TTSRequested(text=text):
                    synthesised = self.chunk(text)
                    self.made[place]["text"] = synthesised.placeholder
                case ev.AudioReady():
                    self.made[place]["words"] = tuple(replace(w, end=synthesised.place(w.end)) for w in event.words)
        for asking in askings:
            for chunk, count in asking.chunks if asking.tokens else ():
                place, token = asking.tokens[count - 1]
                ended = asking.ended if count == len(asking.tokens) else None
                self.made[place]["text"] += self.chunk(chunk.text).placeholder + self._mark(chunk, token, ended)
        return reply

    def _mark(self, chunk: ev.ChunkReady, token: ev.Token, ended: ev.LLMEnded | None) -> str:
        """A chunk goes with the last token before it, and has the stamp of whatever ended it."""
        moments = {AT_ONCE: token.at}
        if ended and ended.outcome != "cancelled":
            moments[AT_THE_END] = ended.at
        moments[AT_A_STALL] = token.at + self._profile.chunking.stall_ms / 1000
        nearest = min(moments, key=lambda mark: abs(chunk.at - moments[mark]))
        return nearest if abs(chunk.at - moments[nearest]) <= self._same_step_s else AT_A_STALL  # which rang late

    def _written(self, events: Numbered) -> Disguised:
        page = _Page()
        for place, event in events:
            match event:
                case ev.DraftStarted(source="clip"):
                    page.recite(NO_VOICE_TEXT, NO_VOICE_REDACTED)
                case ev.DraftStarted(source="say" | "apology", text=text) | ev.Interjected(text=text):
                    page.recite(text, self.saying(text))
                case ev.LLMRequested():
                    self._write(page, self._askings[place])
                case ev.ChunkReady(chunk=number):
                    self.made[place]["text"] = "".join(page.rounds[number : number + 1]) or REMOVED
        return page.text

    def _write(self, page: _Page, asking: _Asking) -> None:
        hidden = HiddenBlocks(asking.tools, written=True)
        for place, token in asking.tokens:
            shown = hidden.feed(token.text)
            pieces = re.split(r"(\s+)", shown)
            letters = (self._placeholders.letters(_LETTERS_A_PIECE * bool(piece)) for piece in pieces[::2])
            self.made[place]["text"] = " ".join(letters)
            page.write(shown, self.made[place]["text"])
        if asking.ended and asking.ended.outcome == "done" and (rest := hidden.flush()):
            self.made[asking.tokens[-1][0]]["text"] += _HELD_BACK
            page.write(rest, _HELD_BACK)
        page.end_round()


class _Page:
    """A written reply, put together as its outlet does."""

    def __init__(self) -> None:
        self.text = Disguised()
        self.rounds: list[str] = []
        self._old_start = self._new_start = 0

    def write(self, original: str, placeholder: str) -> None:
        text = self.text
        text.original = written_on(text.original, original, self._old_start)
        text.placeholder = written_on(text.placeholder, placeholder, self._new_start)
        text.ends.append((len(text.original), len(text.placeholder)))

    def recite(self, original: str, placeholder: str) -> None:
        self.write(original, placeholder)
        self.end_round()

    def end_round(self) -> None:
        if written := self.text.placeholder[self._new_start :].strip():
            self.rounds.append(written)
        self._old_start, self._new_start = len(self.text.original), len(self.text.placeholder)


def _same_lengths(original: str, placeholder: str) -> Disguised:
    return Disguised(original, placeholder, [(word.end(), word.end()) for word in words(original)])


def _ends_of_hearing(events: Numbered) -> Iterator[tuple[str, int]]:
    """The chunk in which the reply was stopped, and where. Just as many characters are then unheard."""
    heard = [len(event.text) for _, event in events if isinstance(event, ev.Heard)]
    text = ""
    for chunk in (event.text for _, event in events if isinstance(event, ev.ChunkReady) and heard):
        text = joined(text, chunk)
        yield chunk, heard[-1] - (len(text) - len(chunk))


def _untimed_words(events: Numbered) -> Iterator[tuple[str, int]]:
    """The player times these by their lengths, which must therefore stay."""
    text, timed = "", 0
    for _, event in events:
        match event:
            case ev.TTSRequested():
                text, timed = event.text, 0
            case ev.AudioReady() if event.words:
                timed = event.words[-1].end
            case ev.TTSEnded(outcome="done") if event.reply and timed < len(text):
                yield from ((text, word.end()) for word in words(text) if word.end() >= timed)

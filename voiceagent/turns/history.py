"""What was said and really heard, as the LLM is shown it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from voiceagent.events import (
    Committed,
    DraftStarted,
    Event,
    Heard,
    HistoryReplaced,
    HungUp,
    Message,
    MessageAdded,
    ReplyEnded,
    ToolEnded,
    ToolStarted,
)

_WHOLE_SENTENCES = re.compile(r".*(?:[.!?](?!\S)|[。！？।])", re.DOTALL)
CUT = " [cut short]"
PLEASE_SPEAK = "(Please speak.)"  # stands for a turn, where the LLM has none to answer
TAKEN_OVER = "You have taken over the call."  # begins the result of a handoff
RUNNING = "Still running. Do not call it again."


class History:
    keeps_apologies = False  # an LLM that is shown apologies produces more

    def __init__(self, instructions: str, max_chars: int) -> None:
        self._instructions = self._next_instructions = instructions
        self._max_chars = max_chars
        self.messages: list[Message] = []
        self._calls: list[tuple[str, Message]] = []  # of the reply under way, each after the words before it
        self._apologising = False
        # The reply that has just ended, the messages before its last words, and where those begin: a far speaker may
        # yet say that less was heard.
        self._amendable: tuple[int, list[Message], int] | None = None

    def resume_from(self, instructions: str, messages: Sequence[Message]) -> None:
        self._instructions = self._next_instructions = instructions
        self.messages = list(messages)

    def observe(self, event: Event) -> None:
        if isinstance(event, Committed | MessageAdded | HistoryReplaced | ToolEnded):
            self._amendable = None
        match event:
            case MessageAdded(role="system", text=text):
                self._next_instructions = text
                if event.at_once:
                    self._instructions = text
            case DraftStarted():
                self._instructions = self._next_instructions
            case MessageAdded(role=role, text=text):
                self.messages = self._with(Message(role, text))
                self._trim()
            case HistoryReplaced(messages=messages):
                self.messages = []
                for message in messages:
                    self.messages = [*self.messages, message] if message.call else self._with(message)
                self._trim()
            case Heard(reply=reply, text=text) if self._amendable and self._amendable[0] == reply:
                _, self.messages, start = self._amendable
                self.messages = list(self.messages)
                self._add_heard(text[start:], interrupted=True)
                self._trim()
            case Committed(source=source, text=text):
                self._apologising = source in ("apology", "clip")
                if source == "turn":
                    self.messages = self.with_turn(text)
            case HungUp(unanswered=text):
                self.messages = self.with_turn(text)
            case ToolStarted(call=call, after=after):
                self._calls.append((after, Message("tool", RUNNING, call=call, round=event.round)))
            case ToolEnded():
                self._calls = [(after, _with_result(message, event)) for after, message in self._calls]
                self.messages = [_with_result(message, event) for message in self.messages]
            case ReplyEnded() if self.keeps_apologies or not self._apologising:
                self._add_reply(event)

    @property
    def system(self) -> list[Message]:
        return [Message("system", self._instructions)] if self._instructions else []

    @property
    def awaits_answer(self) -> bool:
        return bool(self.messages) and self.messages[-1].role != "assistant"

    def with_turn(self, user_text: str | None) -> list[Message]:
        return self._with(Message("user", user_text)) if user_text else list(self.messages)

    def prompt(self, user_text: str | None = None) -> tuple[Message, ...]:
        return (*self.system, *self.with_turn(user_text))

    def _add_reply(self, ended: ReplyEnded) -> None:
        heard = "" if ended.too_soon else ended.heard  # a false start would part the turn in two
        start = 0
        for after, message in self._calls:
            self._add_heard(heard[start : len(after)], ended.interrupted and len(heard) < len(after))
            self.messages = [*self.messages, message]
            start = len(after)
        self._amendable = None if ended.too_soon else (ended.reply, list(self.messages), start)
        self._add_heard(heard[start:], ended.interrupted)
        self._calls = []
        self._trim()

    def _add_heard(self, text: str, interrupted: bool) -> None:
        if text := text.strip():
            self.messages = self._with(
                Message("assistant", text.rstrip(",;:，、") if interrupted else text, interrupted)
            )

    def _with(self, new: Message) -> list[Message]:
        """Two messages in a row from one side are one: a turn that went on, or whose reply was never heard."""
        if self.messages and self.messages[-1].role == new.role:
            joined = f"{self.messages[-1].text[-self._max_chars :]} {new.text}"
            return [*self.messages[:-1], Message(new.role, joined, new.interrupted)]
        return [*self.messages, new]

    def _trim(self) -> None:
        """Forget half at once: dropping a message each turn would break the LLM's cached prefix each turn."""
        if self._size() > self._max_chars:  # what was said matters more than the whole of a long result
            self.messages = [self._brief(message) for message in self.messages]
        if self._size() <= self._max_chars:
            return
        newest = max((n for n, message in enumerate(self.messages) if message.role == "user"), default=0)
        start, size = 0, self._size()
        while start < newest and (size > self._max_chars / 2 or self.messages[start].role != "user"):
            size -= size_of(self.messages[start])
            start += 1
        del self.messages[:start]  # the newest exchange stays whole

    def _brief(self, message: Message) -> Message:
        longest = max(self._max_chars // 3, len(RUNNING))
        return replace(message, text=shortened(message.text, longest)) if message.role == "tool" else message

    def _size(self) -> int:
        return sum(map(size_of, self.messages))


def edits_history(event: Event) -> bool:
    """Whether it is a request that changes what was said."""
    return isinstance(event, HistoryReplaced) or (isinstance(event, MessageAdded) and event.role != "system")


def size_of(message: Message) -> int:
    # The chat template spends a few tokens on every message, however short.
    return len(message.text) + len(message.call.arguments if message.call else "") + 16


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - len(CUT)] + CUT


def _with_result(message: Message, ended: ToolEnded) -> Message:
    is_running = message.call == ended.call and message.text == RUNNING
    return replace(message, text=ended.result) if is_running else message


def with_note(messages: Sequence[Message], note: str) -> list[Message]:
    """At the very end, so that all before it is still in the LLM's cache."""
    if not note:
        return list(messages)
    if messages and messages[-1].role == "user":
        return [*messages[:-1], Message("user", f"{messages[-1].text}\n\n{note}", note=note)]
    return [*messages, Message("user", note, note=note)]


def without_old_fragments(messages: Sequence[Message]) -> list[Message]:
    """Interrupted replies, bar the newest one, and any copies of them, cut back to their last whole sentence.

    Shown two replies that break off, a tiny model breaks off every reply from then on, however they are marked.
    Without the newest, two requests would run together, and the older would be answered.
    """
    newest = max((n for n, message in enumerate(messages) if message.role == "assistant"), default=0)
    fragments = {m.text for m in messages if m.interrupted and m.text[-1:].isalnum()}
    kept: list[Message] = []
    for number, message in enumerate(messages):
        is_copy = message.role == "assistant" and message.text in fragments
        misleads = number < newest if message.interrupted else is_copy
        if misleads:
            if whole := _WHOLE_SENTENCES.match(message.text):
                kept.append(replace(message, text=whole[0]))
        elif kept and kept[-1].role == message.role == "user":
            kept[-1] = replace(message, text=f"{kept[-1].text} {message.text}")
        else:
            kept.append(message)
    return kept

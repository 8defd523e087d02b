"""Makes any conversation fit a small model: its context, and a chat template that knows no tools."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from voiceagent.calling.parameters import spoken
from voiceagent.events import Message, Tool
from voiceagent.turns.history import TAKEN_OVER

type Count = Callable[[str], Awaitable[int]]  # of tokens

_AROUND_A_MESSAGE = 8  # tokens of the chat template
_TURNS_AT_ONCE = 4  # are forgotten, so that the prompt's start does not change on every turn
_ASKS = re.compile(r"(?i)(?:\A|[.?!] )(?:wh\w+|how|can|could|may|do|does|did|is|are|will|would|should)\b[^.?!]*\?\Z")
_MAX_RESERVED_TOKENS = 256  # for the newest turn, at the expense of the instructions
_GAP = " [...] "


def split_prompt(messages: Sequence[Message]) -> tuple[list[Message], list[Message], list[Message]]:
    """Return the instructions, the earlier turns, and the newest turn with its tool results."""
    system = [message for message in messages[:1] if message.role == "system"]
    turn_start = max((index for index, message in enumerate(messages) if message.role == "user"), default=len(system))
    return system, list(messages[len(system) : turn_start]), list(messages[turn_start:])


async def count_message_tokens(messages: Sequence[Message], count: Count) -> int:
    texts = (m.text + (m.call.name + m.call.arguments if m.call else "") for m in messages)
    return sum([await count(text) + _AROUND_A_MESSAGE for text in texts])


async def fit(messages: Sequence[Message], limit: int, count: Count) -> list[Message]:
    """Shorten `messages` to `limit` tokens. Long earlier messages lose their middles, and then the oldest turns go.

    The instructions and the newest turn lose their middles only if they alone exceed `limit`.
    """
    size = partial(count_message_tokens, count=count)
    if await size(messages) <= limit:
        return list(messages)
    system, earlier, turn = split_prompt(messages)
    reserved = min(await size(turn), limit // 4, _MAX_RESERVED_TOKENS)
    system = [await _clipped(message, limit - reserved, count) for message in system]
    room = limit - await size(system)
    if await size(turn) > room:
        turn = [await _clipped(message, room // min(len(turn), 2), count) for message in turn]
    rest = [await _clipped(message, room // 2, count) for message in earlier] + turn
    while await size(rest) > room:
        if later := [n for n, message in enumerate(rest) if n and message.role == "user"]:
            rest = rest[later[:_TURNS_AT_ONCE][-1] :]
        elif len(rest) > 1:  # one turn with many rounds of tools
            del rest[1]
        else:
            return system
    return [*system, *rest]


async def _clipped(message: Message, limit: int, count: Count) -> Message:
    text, keep = message.text, len(message.text) // 2
    while keep and (tokens := await count(text) + _AROUND_A_MESSAGE) > limit:
        keep = min(keep - 1, keep * max(limit, 0) // tokens)
        text = message.text[:keep] + _GAP + message.text[len(message.text) - keep :]
    return replace(message, text=text)


def lightly_punctuated(message: Message) -> Message:
    """Without the marks that a recogniser changes its mind about, since all that follows a change is read again.

    The last mark goes too, unless it alone makes a question: the listener waits for each token after the last word.
    """
    said = message.said
    if message.role != "user" or not said:
        return message
    text = said.removesuffix("?" if _ASKS.search(said) else ".")
    text = re.sub(r"(?<=[a-z]{3}),(?= [a-zA-Z])", "", text)
    text = re.sub(r"(?<=[a-z]{3})\.+ ([A-Z][a-z]+|A\b|(?=I\b))", lambda stop: f" {stop[1].lower()}", text)
    return replace(message, text=(text or said) + message.text[len(said) :])


def without_handoffs(messages: Sequence[Message]) -> list[Message]:
    """The new agent takes the request afresh. Shown that `refunds` has run, it would say that all is refunded."""
    return [message for message in messages if not (message.call and message.text.startswith(TAKEN_OVER))]


def with_tools_in_words(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    """A result follows the caller's words in their turn, where the model takes it for something to answer."""
    plain: list[Message] = []
    for message in messages:
        if message.call:
            outcome = f'[You ran "{spoken(message.call.name)}". Tell me the result: {message.text}]'
            message = Message("user", outcome)
        if plain and plain[-1].role == message.role == "user":
            message = Message("user", f"{plain.pop().text}\n{message.text}")
        plain.append(message)
    if not tools:
        return plain
    system = plain.pop(0).text if plain and plain[0].role == "system" else ""
    abilities = ", ".join(spoken(tool.name) for tool in tools)
    return [
        Message("system", f"{system}\nWhen asked, you can: {abilities}.".strip()),
        *plain,
    ]

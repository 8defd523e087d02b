"""Writes a reply token by token, and stops it where it should stop."""

import json
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any

from voiceagent.events import Message, ToolCall
from voiceagent.providers.local.llama.engine import Engine, Slot
from voiceagent.providers.local.scheduler import Priority
from voiceagent.providers.protocols import Usage
from voiceagent.text.repetition import (
    copying,
    disclaimers,
    ends_sentence,
    find_echoed_phrase,
    get_answer_opening,
    loops,
    worn_words,
)

TO_FINISH = 40  # tokens past `llm.max_tokens` in which the last sentence may end
_NEARLY_ALL = 0.8  # of `llm.max_tokens`: no new sentence begins after this
_AVOID = -6  # on a logit: a word that nothing can replace still comes
_FACT_WORDS = " 0 1 2 3 4 5 6 7 8 9. one two three four five six seven eight nine ten no not never cannot can't don't"
_SECOND_PERSON = {"My": "Your", " My": " Your", " my": " your"}
_REPLIES_NOT_COPIED = 3
_OPENING_TOKENS = 3
_LONGEST_QUESTION, _LONGEST_VALUE, _NEWEST = 24, 200, 300  # tokens

Item = str | ToolCall | Usage


async def write(
    engine: Engine, slot: Slot, prompt: list[int], messages: Sequence[Message], options: dict[str, Any]
) -> AsyncGenerator[str]:
    """Yield the reply's text. Biases steer the model's choices.

    An opening is held back while it could echo the question's "my name". If it does, its "my" becomes "your".
    """
    said = [message.text for message in messages if message.role == "user"]
    echoed_phrase = find_echoed_phrase(messages[-1].text)
    replies = [message.text for message in messages if message.role == "assistant"]
    recent = [await engine.tokens(reply) for reply in replies[-_REPLIES_NOT_COPIED:]]
    # A fact must come out the same each time, and facts come from the instructions, the user and the tools.
    sources = [_FACT_WORDS, f" {messages[-1].text}", *(m.text for m in messages if m.role != "assistant")]
    exempt = {token for source in sources for token in await engine.tokens(source)}
    tokens: list[int] = []
    emitted_text, emitted_count = "", 0
    text = ""
    while True:
        penalties = copying(tokens, [*recent, tokens])
        biases = {token: -penalty for token, penalty in penalties.items() if token not in exempt}
        avoided = worn_words(replies, text) | disclaimers(said, text)
        biases |= {await engine.first_token(word): _AVOID for word in avoided}
        step = options | {"logit_bias": list(biases.items())}
        if len(tokens) < _OPENING_TOKENS:
            step["n_predict"] = 1
        priority = Priority.MORE_TOKENS if tokens else Priority.FIRST_TOKEN
        answer = await engine.write(slot, prompt + tokens, priority, **step)
        ended = answer["stop_type"] == "eos" or not answer["tokens"]
        for token in answer["tokens"][:-1] if ended else answer["tokens"]:
            tokens.append(token)
            text = await engine.text(tokens)
            opening = get_answer_opening(text) if echoed_phrase else ""
            if opening and opening.startswith(echoed_phrase):
                # Sampling again without "my" would often deny knowing the answer that the model was about to give.
                first_piece = (await engine.text(tokens[: emitted_count + 1]))[len(emitted_text) :]
                if pronoun := _SECOND_PERSON.get(first_piece):
                    tokens[emitted_count] = await engine.first_token(pronoun)
                text, opening, echoed_phrase = await engine.text(tokens), "", ""
            if not (opening and echoed_phrase.startswith(opening)):
                yield text[len(emitted_text) :]
                emitted_text, emitted_count = text, len(tokens)
        if ended:
            if text != emitted_text:
                yield text[len(emitted_text) :]
            return


async def within_bounds(items: AsyncGenerator[Item], max_tokens: int) -> AsyncGenerator[Item]:
    """Ends on a whole sentence near `max_tokens`. The token that would complete a loop is never passed on."""
    text, count = "", 0
    async with aclosing(items):
        async for item in items:
            if isinstance(item, str):
                text, count = text + item, count + 1
                if loops(text) or count > max_tokens + TO_FINISH:
                    yield Usage(None, None, cut_short=True)
                    return
            yield item
            if isinstance(item, str) and count >= _NEARLY_ALL * max_tokens and ends_sentence(text):
                return


class Continuing:
    """The model as `calling` uses it: on plain text, in a slot of its own."""

    def __init__(self, engine: Engine, slot: Slot, get_context_tokens: Callable[[], int]) -> None:
        self._engine = engine
        self._slot = slot
        self._get_context_tokens = get_context_tokens

    async def tokens(self, prompt: str) -> list[int]:
        """Without what comes before the newest words, if they would not fit, as in a dense script."""
        tokens = await self._engine.tokens(prompt)
        room = self._get_context_tokens() - _LONGEST_VALUE - 1
        return tokens if len(tokens) <= room else tokens[: room - _NEWEST] + tokens[-_NEWEST:]

    async def likeliest(self, prompt: str) -> dict[str, float]:
        return await self._engine.likeliest(self._slot, await self.tokens(prompt))

    async def line(self, prompt: str) -> str:
        return await self._rest(prompt, n_predict=_LONGEST_QUESTION, stop=["\n", "?"])

    async def value(self, prompt: str, schema: dict[str, Any]) -> Any:
        try:
            return json.loads(await self._rest(f"{prompt} ", n_predict=_LONGEST_VALUE, json_schema=schema))
        except ValueError:
            return None

    async def _rest(self, prompt: str, **options: Any) -> str:
        tokens = await self.tokens(prompt)
        answer = await self._engine.write(self._slot, tokens, Priority.FIRST_TOKEN, temperature=0, **options)
        return str(answer["content"] + answer["stopping_word"])

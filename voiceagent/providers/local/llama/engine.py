"""Drives llama.cpp a few tokens at a time, so that recognition and synthesis can have the cores in between."""

import math
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import httpx2

from voiceagent.errors import Refused, VoiceAgentError
from voiceagent.providers.local.scheduler import Priority, Scheduler

# When old messages are forgotten, runs of this many tokens move up in the cache, and are not read again.
SHORTEST_MOVED = 16
_SMALLEST_BATCH = 4  # the quick matrix code takes four rows at a time
# Larger batches read a quarter faster, and keep the other engines waiting longer.
_BATCH_S, _URGENT_BATCH_S = 0.2, 0.65
_LIKELIEST = 60
_MOST_REMEMBERED = 300
LONGEST_STEP_S = 120


@dataclass
class Slot:
    """One of the server's prompt caches. What we know of it only steers batches: the server checks for itself."""

    id: int
    tokens: list[int] = field(default_factory=list)
    used_at: float = -math.inf

    def known(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens need no reading."""
        count = at = _shared(self.tokens, prompt)
        while at < len(self.tokens) and count < len(prompt):
            run = _shared(self.tokens[at:], prompt[count:]) if self.tokens[at] == prompt[count] else 0
            if run >= SHORTEST_MOVED:
                count, at = count + run, at + run
            else:
                at += 1
        return count


class Engine:
    def __init__(self, address: str, key: str, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._token_s = _URGENT_BATCH_S  # to read one, until that is known
        self._remembered: dict[str, Any] = {}
        self._client = httpx2.AsyncClient(
            headers={"Connection": "close"},  # it drops idle ones without notice
            timeout=None,
            trust_env=False,
            verify=False,  # plain HTTP on loopback, and certificates are slow to load
        )
        self.connect(address, key)

    def connect(self, address: str, key: str) -> None:
        """Send all further requests to the process at `address`."""
        self.address, self.key = address, key
        self._client.base_url = address
        self._client.headers["Authorization"] = f"Bearer {key}"

    @property
    def quick(self) -> bool:
        """Whether it reads much faster than people speak."""
        return self._batch(_BATCH_S) > _SMALLEST_BATCH

    async def aclose(self) -> None:
        await self._client.aclose()

    async def ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        try:
            answer = await self._client.request("GET" if body is None else "POST", route, json=body)
        except httpx2.TransportError as error:
            raise VoiceAgentError("llama.cpp has stopped") from error
        if not answer.is_success:
            raise Refused(f"llama.cpp answered {answer.status_code}: {answer.text[:300]}")
        return answer.json()

    async def look_up(self, route: str, body: dict[str, Any]) -> Any:
        """For a route whose answer never changes. A turn asks a dozen such things, at 2 ms each."""
        key = repr((route, body))
        self._remembered[key] = answer = self._remembered.pop(key, None) or await self.ask(route, body)
        if len(self._remembered) > _MOST_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return answer

    async def tokens(self, text: str) -> list[int]:
        return list((await self.look_up("/tokenize", {"content": text, "add_special": True}))["tokens"])

    async def first_token(self, word: str) -> int:
        return int((await self.look_up("/tokenize", {"content": word}))["tokens"][0])

    async def text(self, tokens: Sequence[int]) -> str:
        """Without a character of which only the first bytes are there."""
        return str((await self.ask("/detokenize", {"tokens": tokens}))["content"]).rstrip("\ufffd")

    async def read(self, slot: Slot, prompt: list[int], priority: Priority) -> AsyncGenerator[None]:
        """It yields after each batch, and may be left there. An urgent prompt's last one goes with the first token."""
        urgent = priority < Priority.READ_AHEAD
        while True:
            known, batch = slot.known(prompt), self._batch(_URGENT_BATCH_S if urgent else _BATCH_S)
            if len(prompt) - known <= (batch + _SMALLEST_BATCH - 1 if urgent else 0):
                return
            await self.write(slot, prompt[: known + batch], priority, n_predict=0)
            yield

    async def write(self, slot: Slot, prompt: list[int], priority: Priority, **options: Any) -> Any:
        async with self._scheduler.turn(priority):
            # The server would finish the step anyway, and the cores are not free until it has.
            with anyio.move_on_after(LONGEST_STEP_S, shield=True):
                return await self._complete(slot, prompt, options)
        raise VoiceAgentError("llama.cpp does not answer")

    async def likeliest(self, slot: Slot, prompt: list[int]) -> dict[str, float]:
        """The next token's text, with its probability."""
        answer = await self.write(slot, prompt, Priority.FIRST_TOKEN, n_predict=1, n_probs=_LIKELIEST, temperature=0)
        steps = answer.get("completion_probabilities") or [{"top_logprobs": []}]  # none after half a character
        return {token["token"]: math.exp(token["logprob"]) for token in reversed(steps[0]["top_logprobs"])}

    async def recall(self, slot: Slot, prompt: list[int], file: Path) -> None:
        """Read a prompt that the next start will need too. The file is only a cache, so its faults are let pass."""
        with suppress(Refused):
            await self.ask(f"/slots/{slot.id}?action=restore", {"filename": file.name})
        answer = await self._complete(slot, prompt, {"n_predict": 0, "n_cache_reuse": 0})
        if answer["timings"]["prompt_n"] > _SMALLEST_BATCH:
            draft = file.with_suffix(f".{secrets.token_hex(4)}")
            with suppress(Refused, OSError):
                try:
                    await self.ask(f"/slots/{slot.id}?action=save", {"filename": draft.name})
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)

    async def _complete(self, slot: Slot, prompt: list[int], options: dict[str, Any]) -> Any:
        body = {"prompt": prompt, "id_slot": slot.id, "n_cache_reuse": SHORTEST_MOVED, "return_tokens": True}
        body["response_fields"] = [
            "tokens",
            "content",
            "stop_type",
            "stopping_word",
            "timings",
            "completion_probabilities",
        ]
        answer = await self.ask("/completion", body | options)
        slot.tokens, slot.used_at = prompt + answer["tokens"][:-1], anyio.current_time()
        if (count := answer["timings"]["prompt_n"]) >= _SMALLEST_BATCH:
            self._token_s = answer["timings"]["prompt_ms"] / 1000 / count
        return answer

    def _batch(self, seconds: float) -> int:
        return max(1, int(seconds / self._token_s / _SMALLEST_BATCH)) * _SMALLEST_BATCH


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(first), len(second)))

"""The local LLM: which prompt goes to which of llama.cpp's slots, and when."""

import hashlib
import logging
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from voiceagent.calling import prompt as calling_prompt
from voiceagent.calling.router import Router
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.events import Message, Tool
from voiceagent.profile import Profile
from voiceagent.providers.chat_format import chat_messages, chat_tools
from voiceagent.providers.local.damage import explaining_damage, remedy
from voiceagent.providers.local.llama.context_size import (
    CALL_TOKENS,
    ContextSizer,
    compute_history_tokens,
    compute_initial_context,
)
from voiceagent.providers.local.llama.engine import LONGEST_STEP_S, SHORTEST_MOVED, Engine, Slot
from voiceagent.providers.local.llama.fitting import (
    count_message_tokens,
    fit,
    lightly_punctuated,
    split_prompt,
    with_tools_in_words,
    without_handoffs,
)
from voiceagent.providers.local.llama.process import KILLED_EXIT_CODE, Layout, Process, describe_exit
from voiceagent.providers.local.llama.supervisor import Supervisor, wait_for_future
from voiceagent.providers.local.llama.writing import TO_FINISH, Continuing, Item, within_bounds, write
from voiceagent.providers.local.llama_weights import fetch
from voiceagent.providers.local.scheduler import Priority, Scheduler
from voiceagent.providers.local.store import cache_folder
from voiceagent.providers.protocols import Health, Usage, Working
from voiceagent.turns.history import without_old_fragments

if TYPE_CHECKING:
    from voiceagent.providers.vendors.openai_chat import OpenAIChat

log = logging.getLogger(__name__)

_TEMPERATURE = 0.2  # any warmer, and a model this small gets more of its facts wrong
_MIN_PROMPT_TOKENS = 64
_DRAFTED_STEP = 8  # tokens
_OWN_SHARE = 0.7  # of a slot that a prompt keeps, if the slot is that conversation's
_TO_COME = "\ue000"  # stands for the words that the user has yet to say
_TRUNCATION_WARNING = "The local LLM is not shown the middle of %s: its context is %d tokens. Raise llm.context_tokens."


def _fetch_with_remedy(setting: str, name: str) -> tuple[Path, str]:
    """A damaged GGUF file shows only later, when llama.cpp reads it."""
    with explaining_damage(setting, name) as made:
        return fetch(name, setting), remedy(name, made)


class Llama:
    """It loads in the background, and again if its process dies. Requests wait for that."""

    def __init__(
        self, profile: Profile, tools: Sequence[Tool], side_requests: bool, scheduler: Scheduler, threads: int
    ) -> None:
        self._settings = settings = profile.llm
        self._language, self._scheduler = profile.language, scheduler
        self._path, self._remedy = _fetch_with_remedy("llm.model", settings.model)
        draft = settings.draft_model
        if draft not in ("", "ngram"):
            draft_path, draft_remedy = _fetch_with_remedy("llm.draft_model", draft)
            draft = str(draft_path)
            self._remedy += f" Or llm.draft_model, {draft}, is at fault. {draft_remedy}"
        # Each kind of prompt keeps a slot, so that every request finds the last one's prefix.
        self._conversations = [Slot(number) for number in range(profile.serve.max_conversations or 1)]
        slots = len(self._conversations) + bool(tools) + side_requests
        self._side = Slot(slots - 1) if slots > len(self._conversations) else self._conversations[0]
        self._calls = Slot(len(self._conversations)) if tools else self._side
        self._saved = cache_folder() / "prompts"
        self._saved.mkdir(0o700, parents=True, exist_ok=True)
        context = settings.context_tokens or compute_initial_context(profile, tools)
        layout = Layout(str(self._path), draft, slots, context, threads, str(self._saved))
        self._history_tokens = compute_history_tokens(profile)
        self._sizer: ContextSizer = ContextSizer(
            layout, self._history_tokens, lambda: self.supervisor.request_restart()
        )
        self.supervisor = Supervisor(
            lambda: Process(self._sizer.take_layout()), self._restore_state, lambda: self._engine.ask("/health")
        )
        self._truncated_parts: set[str] = set()  # that have had their warning
        self._prefix: tuple[Sequence[Message], Sequence[Tool]] | None = None  # the arguments of `start`
        temperature = _TEMPERATURE if settings.temperature is None else settings.temperature
        self.defaults = {"temperature": temperature, "n_cache_reuse": SHORTEST_MOVED}
        self._starting = anyio.Lock(fast_acquire=True)
        self._facts: dict[str, Any] = {}
        self._reading_ahead: anyio.CancelScope | None = None

    def get_health(self) -> Health:
        return self.supervisor.health

    async def supervise(self) -> None:
        await self.supervisor.run()

    async def ready(self) -> None:
        await self._wait_until_running()
        async with self._starting:
            await self._load()

    async def _wait_until_running(self) -> None:
        await self._sizer.wait_for_pending_resize()
        await self.supervisor.wait_until_running()

    @property
    def _is_restarting(self) -> bool:
        return self._sizer.is_pending or self.get_health() is Health.STARTING

    async def _load(self) -> None:
        if not self._facts:
            if not await wait_for_future(self._process.address):
                if (exit_code := self._process.exit_code.result()) == KILLED_EXIT_CODE:
                    raise VoiceAgentError(f"llm.model: llama.cpp {describe_exit(exit_code)} while loading {self._path}")
                raise BadInput(
                    f"llm.model: llama.cpp cannot load {self._path}; is it a whole GGUF file? {self._remedy}"
                )
            if not self._settings.context_tokens:
                self._sizer.max_tokens = (await self._engine.ask("/v1/models"))["data"][0]["meta"]["n_ctx_train"]
            self._facts = await self._engine.ask("/props")

    async def start(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        """Reads what every prompt begins with, from the last run's copy where there is one."""
        while True:
            await self._wait_until_running()
            async with self._starting:
                await self._load()
                with self._sizer.track_request():
                    await self._recall(messages, tools)
                    self._prefix = messages, tools
                    return

    async def _restore_state(self, address: str) -> None:
        """Point the clients at a restarted process, whose slots are empty, and load the shared prefix into them."""
        self._engine.connect(address, self._process.key)
        await self._close_client()
        for slot in (*self._conversations, self._calls, self._side):
            slot.tokens = []
        self._facts = await self._engine.ask("/props")
        if self._prefix:
            await self._recall(*self._prefix)
        self._sizer.confirm_layout()

    async def _recall(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        if self._routes(tools) and self._calls.id >= len(self._conversations):
            await self._check_room(tools)
            log.info("Reading the tools, which takes a while when they are new")
            opening = await self._engine.tokens(calling_prompt.opening(tools))
            await self._engine.recall(self._calls, opening, self._saved_prompt("tools"))
        opening = await self._beginning(messages, tools)
        for slot in self._conversations:
            await self._engine.recall(slot, opening, self._saved_prompt("instructions"))

    async def recall_instructions(self, slot: int, request: dict[str, Any]) -> None:
        """Load a chat request's system message into `slot` if that is empty, so that only one slot has to read it."""
        if self._conversations[slot].tokens or (system := request["messages"][0]).get("role") != "system":
            return
        opening = {"messages": [system, {"role": "user", "content": _TO_COME}], "tools": request.get("tools")}
        # A draft that is dropped meanwhile must not waste the reading.
        with anyio.move_on_after(LONGEST_STEP_S, shield=True):
            text = (await self._engine.ask("/apply-template", opening))["prompt"]
            tokens = await self._engine.tokens(_before_the_rest(text))
            await self._engine.recall(self._conversations[slot], tokens, self._saved_prompt("clients"))

    def _saved_prompt(self, kind: str) -> Path:
        stat = self._path.stat()
        model = hashlib.sha256(repr((self._path, stat.st_size, stat.st_mtime_ns)).encode()).hexdigest()[:16]
        return self._saved / f"{model}-{kind}"

    async def generate(self, messages: Sequence[Message], tools: Sequence[Tool]) -> AsyncGenerator[Item]:
        self._stop_reading_ahead()
        while True:
            while self._starting.locked() or self._is_restarting:
                with anyio.move_on_after(self._settings.timeout_s / 2):
                    await self.ready()
                yield Working(None, None)
            await self.ready()
            with self._sizer.track_request():
                async with aclosing(self._generate_items(messages, tools)) as items:
                    async for item in items:
                        yield item
                self.supervisor.reset_attempts()
                return

    async def _generate_items(self, messages: Sequence[Message], tools: Sequence[Tool]) -> AsyncGenerator[Item]:
        messages = self._shown(messages)
        if self._routes(tools) and messages[-1].role == "user" and messages[-1].said:
            await self._check_room(tools)
            # Only the caller's own words choose a tool and fill it in.
            spoken = [*messages[:-1], Message("user", messages[-1].said)]
            prompt = await self._continuing.tokens(self._router.prompt(spoken, tools))
            async for _ in self._engine.read(self._calls, prompt, Priority.FIRST_TOKEN):
                yield Working(None, None)
            if decided := await self._router.decide(spoken, tools):
                yield decided
                return
            yield Working(None, None)
        fitted = await self._fitted(messages, tools)
        prompt = await self._engine.tokens(await self._rendered(fitted, tools))
        slot = self._slot_for(prompt)
        used = Usage(len(prompt), slot.known(prompt))
        async for _ in self._engine.read(slot, prompt, Priority.FIRST_TOKEN):
            yield Working(None, None)
        yield used
        async with aclosing(
            within_bounds(self._reply(slot, prompt, fitted, tools), self._settings.max_tokens)
        ) as items:
            async for item in items:
                yield replace(used, cut_short=item.cut_short) if isinstance(item, Usage) else item

    async def prefill(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        self._stop_reading_ahead()
        if self._is_restarting or self.get_health() is Health.FAILED:  # a reply waits, or reports the failure
            return
        with anyio.CancelScope() as self._reading_ahead:
            await self.ready()
            with self._sizer.track_request():
                await self._read_ahead(messages, tools)

    def _stop_reading_ahead(self) -> None:
        if self._reading_ahead:
            self._reading_ahead.cancel()

    async def _read_ahead(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        messages = self._shown(messages)
        speaking = bool(messages) and messages[-1].role == "user"
        readings = []
        if self._routes(tools):
            text = self._router.prompt(_to_be_continued(messages), tools)
            readings.append((self._calls, await self._continuing.tokens(_before_the_rest(text))))
        # Where reading barely keeps up with speech, the call comes first.
        if not (readings and speaking) or self._engine.quick:
            prompt = await self._beginning(messages, tools)
            readings.append((self._slot_for(prompt), prompt))
        for slot, prompt in readings:
            async for _ in self._engine.read(slot, prompt, Priority.READ_AHEAD):
                pass

    async def extract(self, prompt: str, schema: dict[str, Any]) -> str:
        while True:
            await self.ready()
            with self._sizer.track_request():
                fitted = await self._fitted([Message("user", prompt)], (), is_caller_turn=False)
                tokens = await self._engine.tokens(await self._rendered(fitted, ()))
                async for _ in self._engine.read(self._side, tokens, Priority.READ_AHEAD):
                    pass
                return await self.client.extract(fitted[0].text, schema, id_slot=self._side.id)

    async def aclose(self) -> None:
        self._process.close()
        await self._close_client()
        if "_engine" in vars(self):
            await self._engine.aclose()

    async def _close_client(self) -> None:
        if client := vars(self).pop("client", None):
            await client.link.aclose()

    @property
    def _process(self) -> Process:
        return self.supervisor.process

    @cached_property
    def client(self) -> OpenAIChat:
        """Of the server's own chat route, which knows each model's tool format."""
        from voiceagent.providers.vendors.openai_chat import OpenAIChat

        limit = self._settings.max_tokens + TO_FINISH
        address = {"base_url": f"{self._engine.address}/v1", "max_tokens": limit}
        client = OpenAIChat(self._settings.model_copy(update=address), self._engine.key, self.defaults)
        client.link.client.headers["Connection"] = "close"
        return client

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._process.address.result(), self._process.key, self._scheduler)

    @cached_property
    def _router(self) -> Router:
        return Router(self._continuing, self._language)

    @cached_property
    def _continuing(self) -> Continuing:
        return Continuing(self._engine, self._calls, lambda: self._context)

    @property
    def _context(self) -> int:
        return int(self._facts["default_generation_settings"]["n_ctx"])

    @property
    def _knows_tools(self) -> bool:
        return bool(self._facts["chat_template_caps"]["supports_tools"])

    def _routes(self, tools: Sequence[Tool]) -> bool:
        return bool(tools) and not self._knows_tools

    def _shown(self, messages: Sequence[Message]) -> Sequence[Message]:
        return messages if self._knows_tools else without_handoffs(messages)

    async def _check_room(self, tools: Sequence[Tool]) -> None:
        if (needed := await self._count(calling_prompt.opening(tools)) + CALL_TOKENS) > self._context:
            self._sizer.require_tokens(needed)
            raise BadInput(f"llm.context_tokens: the tools need {needed} tokens, and there are {self._context}")

    def _reply(
        self, slot: Slot, prompt: list[int], messages: list[Message], tools: Sequence[Tool]
    ) -> AsyncGenerator[Item]:
        if tools and self._knows_tools:
            slot.tokens = prompt
            return self.client.generate(messages, tools, id_slot=slot.id)
        step = _DRAFTED_STEP if self._settings.draft_model else 1
        return write(self._engine, slot, prompt, messages, self.defaults | {"n_predict": step})

    async def _beginning(self, messages: Sequence[Message], tools: Sequence[Tool]) -> list[int]:
        """Of the next prompt: up to the last word that the user has said."""
        text = await self._rendered(await self._fitted(_to_be_continued(messages), tools), tools)
        return await self._engine.tokens(_before_the_rest(text))

    async def _fitted(
        self, messages: Sequence[Message], tools: Sequence[Tool], is_caller_turn: bool = True
    ) -> list[Message]:
        """Return the messages as the model is shown them, within the context, which may first have to grow."""
        messages = list(map(lightly_punctuated, without_old_fragments(messages)))
        caller_texts = [message.said for message in split_prompt(messages)[2][:1] if is_caller_turn]
        if not self._knows_tools:
            messages = with_tools_in_words(messages, tools)
        around = await self._count(await self._rendered([Message("user", "")], tools))
        reply = min(self._settings.max_tokens + TO_FINISH, self._context // 3)
        limit = self._context - around - reply
        system, _, turn = split_prompt(messages)
        essential_tokens = max(await count_message_tokens(system + turn, self._count), _MIN_PROMPT_TOKENS)
        if essential_tokens > limit:
            for text in caller_texts:  # a caller's own words must not decide how much memory is used
                essential_tokens -= max(0, await self._count(text) - self._history_tokens)
        if essential_tokens > limit:
            self._sizer.require_tokens(essential_tokens + around + self._settings.max_tokens + TO_FINISH)
        if limit < _MIN_PROMPT_TOKENS:
            raise BadInput(f"llm.context_tokens: the tools leave no room in {self._context} tokens")
        fitted = await fit(messages, limit, self._count)
        if fitted[: len(system)] != system:
            self._warn_truncated("the instructions")
        if turn and fitted[-len(turn) :] != turn:
            self._warn_truncated("the newest turn" if is_caller_turn else "the prompt of an `ask`")
        return fitted

    def _warn_truncated(self, part: str) -> None:
        if part not in self._truncated_parts:
            self._truncated_parts.add(part)
            log.warning(_TRUNCATION_WARNING, part, self._context)

    async def _rendered(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        body = {"messages": chat_messages(messages), **chat_tools(tools if self._knows_tools else ())}
        return str((await self._engine.look_up("/apply-template", body))["prompt"])

    async def _count(self, text: str) -> int:
        return len(await self._engine.tokens(text))

    def _slot_for(self, prompt: list[int]) -> Slot:
        def claim(slot: Slot) -> tuple[int, float]:
            known = slot.known(prompt)
            return known if known > _OWN_SHARE * len(slot.tokens) else 0, -slot.used_at

        return max(self._conversations, key=claim)


def _to_be_continued(messages: Sequence[Message]) -> list[Message]:
    """Without a partial transcript's closing mark, which the words to come will replace."""
    if messages and messages[-1].role == "user":
        settled = re.sub(r"\W*\Z", "", messages[-1].text[-40:])
        return [*messages[:-1], Message("user", messages[-1].text[:-40] + settled + _TO_COME)]
    return [*messages, Message("user", _TO_COME)]


def _before_the_rest(prompt: str) -> str:
    return prompt.partition(_TO_COME)[0].rstrip(" ")

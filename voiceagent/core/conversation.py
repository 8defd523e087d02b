"""What a program may know of one conversation, and ask of it. All that it asks is an event, so it replays."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio

from voiceagent import events as ev
from voiceagent.answering.errands import current_errand
from voiceagent.answering.typed_functions import Functions
from voiceagent.audio.ports import Transfers
from voiceagent.clock import running_loop
from voiceagent.core.graph import Graph
from voiceagent.core.keypad import MOST_KEYS
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile import LONGEST_INSTRUCTIONS

now = anyio.current_time

_LAST_WORDS_S = 60  # the longest that a transfer waits for them
_LOOK_AGAIN_S = 0.05


@dataclass(frozen=True)
class Identity:
    caller: Mapping[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    query_params: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for pair in self.caller.items() for text in pair):
            raise BadInput("caller: every key and value must be a string")


class Conversation:
    """Iterate over it for its events, until either side hangs up. Once it has ended, what is asked of it is ignored.

    Any number of loops each get every event, from the first that none has read. The newest 2,000 unread ones are kept.

    Attributes:
        id: The call's id, which its recording has too.
        caller: Authenticated strings about who is there, such as `from` and `to`.
        query_params: The parameters of the URL that a client connected to. They are unverified.
        data: A dict of the application's own, which a handoff keeps.
    """

    def __init__(self, graph: Graph, identity: Identity, data: dict[Any, Any], transfers: Transfers | None) -> None:
        self.id = identity.id
        self.caller = dict(identity.caller)
        self.query_params = dict(identity.query_params)
        self.data = data
        self._graph = graph
        self._dispatcher = graph.dispatcher
        self._transfers = transfers
        self._muted = False
        self._loop = asyncio.get_running_loop()

    def __aiter__(self) -> AsyncIterator[ev.Event]:
        return self._graph.feed.cursor()

    async def __anext__(self) -> ev.Event:
        return await self._graph.feed.take()

    @property
    def history(self) -> list[ev.Message]:
        """What the LLM remembers: the user's turns, tool calls, and as much of each reply as was heard."""
        return list(self._graph.history.messages)

    @property
    def transcript(self) -> list[ev.Message]:
        """Every message of the call, including those that `history` has dropped. Save this one in `on_end`."""
        return list(self._graph.transcript.messages)

    @property
    def level_db(self) -> float:
        """The microphone's level just now, in dBFS."""
        return self._graph.ear.level_db

    @property
    def ending(self) -> ev.CallEnding | None:
        """How it ended; None until then."""
        return self._dispatcher.ending

    @property
    def muted(self) -> bool:
        """While it is set, speech is neither heard nor recorded. The keypad still works."""
        return self._muted

    @muted.setter
    def muted(self, muted: bool) -> None:
        _check_may_act()
        self._muted = muted = bool(muted)

        if running_loop() is self._loop:
            self._ask(ev.MuteRequested(now(), muted))
            return

        async def ask() -> None:
            self._ask(ev.MuteRequested(now(), muted))

        asyncio.run_coroutine_threadsafe(ask(), self._loop)  # from a plain function's thread

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        """Speak `text` as soon as nobody else is speaking. Returns once it is finished or interrupted.

        In a tool it returns at once, since the reply that is waiting for that tool comes first.
        """
        await self._speak(ev.SayRequested(now(), _text("say", text), interruptible, self._graph.tickets.issue()))

    async def reply(self, instructions: str = "") -> None:
        """As `say`, but the LLM finds the words. `instructions` are for this reply only."""
        await self._speak(ev.PromptRequested(now(), _text("reply", instructions), self._graph.tickets.issue()))

    async def send(self, text: str) -> None:
        """A typed user turn, which ends any reply under way. Returns at once."""
        text = _text("send", text).strip()
        if not text:
            raise BadInput("send: the text is empty; `reply` lets the LLM speak unasked")
        self._ask(ev.ReplyRequested(now(), text))

    async def interrupt(self) -> None:
        """End the reply under way, if there is one."""
        self._ask(ev.StopRequested(now()))

    async def update(self, instructions: str | None = None, tools: Iterable[Callable[..., Any]] | None = None) -> None:
        """In force from the next LLM request, within the same reply too. The tools of MCP servers stay."""
        _check_may_act()
        toolset = None if tools is None else Functions(tools, Conversation)
        if instructions is not None:
            self._ask(ev.MessageAdded(now(), "system", _text("update", instructions)))
        if toolset:
            self._graph.toolbox.offer(toolset)

    async def keys(self, count: int, until: str = "#") -> str:
        """Up to `count` keys. Fewer if one in `until` is pressed, if `keypad.wait_s` passes, or if the call ends."""
        _check_may_act()
        if not 1 <= count <= MOST_KEYS:
            raise BadInput(f"keys: the count must be from 1 to {MOST_KEYS}")
        return await self._graph.keypad.collect(count, until or "")

    async def ask[T](self, prompt: str, into: type[T]) -> T:
        """Ask the agent's LLM, outside the conversation, for a dataclass, a pydantic model or a TypedDict."""
        return await self._graph.asides.ask(prompt, into)

    async def transfer(self, number: str) -> None:
        """Finish speaking, and put the caller through, which ends the conversation. If it raises, the call goes on."""
        if not self._transfers:
            raise VoiceAgentError("this call cannot be transferred: only a phone call can, such as one from Twilio")
        if not re.fullmatch(r"\+?\d{2,20}|sip:\S{3,250}", _text("transfer", number)):
            raise BadInput("transfer: write the number in digits, as in +15550100, or as a sip: address")
        self._ask(ev.TransferRequested(now(), number))
        with anyio.move_on_after(_LAST_WORDS_S):
            while not self._has_said_all():
                await anyio.sleep(_LOOK_AGAIN_S)
        if self.ending:
            raise VoiceAgentError("the call ended before it could be transferred")
        with self._dispatcher.intending("transferred"):  # the line may close before the transport answers
            await self._transfers.transfer(number)
        self._dispatcher.close("transferred")

    async def hang_up(self, goodbye: str = "") -> None:
        """Stop listening, finish the reply and `goodbye`, and end. Returns at once."""
        if goodbye:
            self._ask(ev.SayRequested(now(), _text("hang_up", goodbye)))
        self._ask(ev.HangUpRequested(now()))

    def _ask(self, request: ev.Request) -> None:
        _check_may_act()
        self._dispatcher.submit(request)

    async def _speak(self, request: ev.SayRequested | ev.PromptRequested) -> None:
        self._ask(request)
        if not current_errand():
            await self._graph.tickets.wait(request.ticket)

    def _has_said_all(self) -> bool:
        floor = self._dispatcher.floor
        if any(remark.source == "say" for remark in floor.agenda.remarks):
            return False
        return not floor.reply or (floor.reply.gives_way and self._graph.caught_up)


def _check_may_act() -> None:
    if current_errand() == "before_reply":
        raise BadInput("before_reply runs on drafts too, so it may only read; act in a tool or in on_turn")


def _text(method: str, text: str) -> str:
    if not isinstance(text, str):
        raise BadInput(f"{method}: give a string, not a {type(text).__name__}")
    if len(text) > LONGEST_INSTRUCTIONS:
        raise BadInput(f"{method}: the text may be {LONGEST_INSTRUCTIONS} characters at most")
    return text.encode(errors="replace").decode()  # half an emoji could not be recorded

"""A scripted call through the real task graph, VAD and echo canceller included."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from voiceagent.agent import Agent
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.answering.typed_functions import Functions
from voiceagent.audio.frames import RATE
from voiceagent.clock import run_on_virtual_time
from voiceagent.core.conversation import Conversation, Identity
from voiceagent.errors import BadInput
from voiceagent.events import KEYS, CallEnding, Event, Message
from voiceagent.extensions.keyed_turns import wait_for_a_turn
from voiceagent.extensions.user_turn import UserTurn
from voiceagent.providers.protocols import ASR, LLM, TTS
from voiceagent.testing.scripted import WORD_S, Script, ScriptedASR, ScriptedLLM, ScriptedTTS, babble
from voiceagent.transports.caller import Caller, Line, Pressed, Step, Typed, Waited
from voiceagent.wiring import Visit, wire


class Call:
    """Script what the user does, then read `history`, `turns`, `events` or `data`: the first reading runs the call.

    Time is virtual, so a long call takes a moment.

    Args:
        *replies: What the LLM answers, in order; short for `llm=ScriptedLLM(*replies)`.
        agent: Its instructions, settings, tools, MCP servers and hooks are used, but not its providers.
        caller: Strings about who is there, for `conversation.caller`.
        query_params: A visitor's unverified URL parameters, for `conversation.query_params`.
        llm: In place of the scripted LLM.
        tts: In place of a `ScriptedTTS()`.
        asr: In place of the recogniser that hears just what `user_says`.
        tools: Functions that the LLM may call, in place of the agent's.
        on_turn: That hook, in place of the agent's.
        final_ms: How long the scripted recogniser takes over a final transcript.
        profile: The name of a shipped profile, or a TOML file. It cannot go with `agent`.
        settings: Changes to the profile for this call, as in `{"endpointing.min_ms": 300}`.
        echo_db: The speaker leaks into the microphone with this gain, such as -20.
        record: A new folder, which becomes the call's recording.
    """

    def __init__(
        self,
        *replies: Script,
        agent: Agent | None = None,
        caller: Mapping[str, str] | None = None,
        query_params: Mapping[str, str] | None = None,
        llm: LLM | None = None,
        tts: TTS | None = None,
        asr: ASR | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        on_turn: Callable[[UserTurn], object] | None = None,
        final_ms: float = 100,
        profile: str | Path = "default",
        settings: Mapping[str, Any] | None = None,
        echo_db: float | None = None,
        record: str | Path | None = None,
    ) -> None:
        if agent and profile != "default":
            raise BadInput("give either agent= or profile=: an agent has its own profile")
        settings = {"recording.compact": False, **(settings or {})}  # a test may look at the exact samples
        if agent:
            assembly = agent.assembly.with_settings(settings, "agent")
        else:
            assembly = Agent(profile=profile, settings=settings).assembly
        role, toolset = assembly.role, Functions(tools, Conversation)
        role = replace(role, hooks=replace(role.hooks, on_turn=on_turn or role.hooks.on_turn))
        role = replace(role, toolset=toolset) if toolset.tools else role
        given = {
            "asr": asr or ScriptedASR(self._words_said, final_ms),
            "llm": llm or ScriptedLLM(*replies),
            "tts": tts or ScriptedTTS(),
        }
        self._assembly = replace(assembly, role=role, given=given, complete=True)
        identity = Identity(caller or {}, query_params=query_params or {})
        self._visit = Visit(identity, record=Path(record) if record else None)
        self._echo_db = echo_db
        self._steps: list[Step] = []
        self._lines: list[str] = []
        self._events: list[Event] = []
        self._finished: Conversation | None = None

    def user_says(
        self,
        text: str,
        *,
        after_ms: float | None = None,
        into_reply_ms: float | None = None,
        when_agent_reaches: str | None = None,
        lasting_ms: float | None = None,
    ) -> None:
        """Speak a line, once the agent has finished unless a cue is given.

        Args:
            text: The words. Empty text is a sound with no words in it, such as a cough.
            after_ms: Speak this long after the last line ended, whatever the agent is doing.
            into_reply_ms: Speak this long after the agent's reply became audible.
            when_agent_reaches: Speak when the agent has said these words.
            lasting_ms: How long the line takes; by default, 300 ms a word.
        """
        seconds = max(1, len(text.split())) * WORD_S if lasting_ms is None else lasting_ms / 1000
        after_s, into_reply_s = (None if ms is None else ms / 1000 for ms in (after_ms, into_reply_ms))
        self._add(Line(babble(seconds, 120, text), after_s, into_reply_s, when_agent_reaches))
        self._lines.append(text)

    def user_types(self, text: str) -> None:
        """Type a turn, once the agent has finished."""
        self._add(Typed(text))

    def user_presses(self, keys: str) -> None:
        """Press keys, such as `"4417#"`, once the agent has finished or is waiting for keys."""
        if unknown := set(keys) - set(KEYS):
            raise BadInput(f"user_presses: a phone has no key {min(unknown)!r}")
        self._add(Pressed(keys))

    def user_waits(self, ms: float) -> None:
        """Stay silent for `ms`, from when the agent has finished, whatever it says meanwhile."""
        self._add(Waited(ms / 1000))

    @property
    def history(self) -> list[Message]:
        """What the LLM remembers at the end: the turns, tool calls, and as much of each reply as was heard."""
        return self._run().history

    @property
    def transcript(self) -> list[Message]:
        """Every message of the call, including those that `history` has dropped."""
        return self._run().transcript

    @property
    def data(self) -> dict[Any, Any]:
        """`conversation.data`, as the hooks and tools left it."""
        return self._run().data

    @property
    def ending(self) -> CallEnding | None:
        """How the call ended."""
        return self._run().ending

    @property
    def turns(self) -> list[Turn]:
        """Each of the user's turns, with its reply and timings.

        Attributes:
            user: What the user said.
            chunks: The reply, in the pieces that were made for the voice.
            tools: The calls that ran, each as `name(arguments)`.
            heard: As much of the reply as was played.
            interrupted: The user or the program ended the reply.
            cut_off: The agent took its turn before the user had finished.
            latency_ms: From the last syllable to the first audible sample, or `None`.
            stages_ms: Each stage's share of that.
        """
        return Turns(self.events(Event)).turns

    def events[E: Event](self, kind: type[E]) -> list[E]:
        """The call's events of this class, in order."""
        self._run()
        return [event for event in self._events if isinstance(event, kind)]

    def _add(self, step: Step) -> None:
        if self._finished:
            raise RuntimeError("this call has already run; script every line before reading its results")
        self._steps.append(step)

    def _run(self) -> Conversation:
        self._finished = self._finished or run_on_virtual_time(self._converse)
        return self._finished

    async def _converse(self) -> Conversation:
        assembly = self._assembly
        self._caller = Caller(self._steps, self._echo_db, wait_for_a_turn(assembly.profile.keypad))
        async with assembly.loaded(), wire(assembly.setup, self._caller, self._visit) as (conversation, graph):
            late: list[Event] = []
            graph.dispatcher.late_observers.append(late.append)
            events = [event async for event in conversation]
        self._events = events + late
        return conversation

    def _words_said(self) -> Iterator[tuple[float, str]]:
        for (start, line), text in zip(self._caller.spoken, self._lines, strict=False):
            words = text.split()
            for number, word in enumerate(words):
                yield start + (number + 0.5) / len(words) * len(line.audio) / RATE, word

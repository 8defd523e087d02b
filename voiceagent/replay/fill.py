"""Asks the real providers for the answers that a what-if lacks, and times them."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from voiceagent import events as ev
from voiceagent.answering.asides import extracted
from voiceagent.answering.role import Role
from voiceagent.assemble import Assembly
from voiceagent.audio.frames import FRAME, FRAME_MS, RATE
from voiceagent.errors import RequestFailed, VoiceAgentError
from voiceagent.hearing.listener import Frame, Listener
from voiceagent.hearing.recognition import LATE_OVER_ECHO_S, LONGEST_TAIL_S
from voiceagent.hearing.whole_track import as_transcript
from voiceagent.profile import STAGES
from voiceagent.providers.protocols import Prefills, Providers, Usage, Utterance
from voiceagent.recording import format as fmt
from voiceagent.replay.offline import Plan, Rerun
from voiceagent.replay.opening import OfferedTools, recorded_opening
from voiceagent.replay.result import Replay
from voiceagent.wiring import guarded

now = anyio.current_time


def replay_filling(plan: Plan, tolerance_ms: float, permit: Callable[[str], None]) -> tuple[Replay, int]:
    """And how many answers were asked for. `permit` is given each stage before it loads, and may raise."""
    with start_blocking_portal() as portal, ExitStack() as loaded:
        providers = _RealProviders(plan, portal, loaded, permit)
        result = _fill_in_passes(replace(plan, run_tools=False), providers, tolerance_ms)
        if plan.run_tools:  # they act on the world, so they run in one pass only
            providers.start_over()
            result = Rerun(plan, providers).result(tolerance_ms)
        return result, providers.asked


def _fill_in_passes(plan: Plan, providers: _RealProviders, tolerance_ms: float) -> Replay:
    """A pass fills no more once it has had to replace a cancelled answer. The result is of one with no provider."""
    while True:
        result, asked = Rerun(plan).result(tolerance_ms), providers.asked
        if result.unanswered:
            providers.start_over()
            Rerun(plan, providers).run(lambda _: None)
        if providers.asked == asked:
            return result


class _Unused:
    """In place of a stage that need not be loaded."""

    transcribe = generate = synthesize = staticmethod(lambda *_: None)


class _RealProviders:
    """They run in real time on a loop of their own, and each stage is loaded only if it is needed."""

    def __init__(self, plan: Plan, portal: BlockingPortal, loaded: ExitStack, permit: Callable[[str], None]) -> None:
        self._permit = permit
        self.asked = 0
        self._plan = plan
        self._portal = portal
        self._loaded = loaded
        self._stages: dict[str, tuple[Providers, Providers]] = {}
        self.start_over()

    def start_over(self) -> None:
        longest_ms = 1000 * self._plan.profile.endpointing.max_turn_s + 10_000
        self._frames = self._clean_frames()
        self._recent: deque[Frame] = deque(maxlen=round(longest_ms / FRAME_MS))

    def transcribe(self, opened: ev.TurnOpened, paused: ev.FinalRequested, not_before: float) -> list[ev.Event]:
        frames, asr = self._frames_of(opened, paused, not_before), self._stage("asr")[0].asr

        async def ask() -> list[ev.Event]:
            utterance = Utterance(frames[0].end - FRAME / RATE if frames else opened.onset)
            for frame in frames:
                utterance.append(frame.samples)
            utterance.mark_pause()
            since = paused.at - now()
            async with aclosing(asr.transcribe(utterance)) as hypotheses:
                async for heard in hypotheses:
                    if heard.final:
                        until = utterance.start + heard.covers / RATE
                        return [opened, paused, replace(as_transcript(heard, 0, since + now()), until=until)]
            raise RequestFailed("the recogniser gave no final transcript")

        return self._run(ask)

    def generate(
        self, at: float, messages: Sequence[ev.Message], tools: Sequence[ev.Tool], careful: bool
    ) -> list[ev.Event]:
        safe, bare = self._stage("llm")
        llm = (careful and safe.llm_careful) or safe.llm

        async def ask() -> list[ev.Event]:
            if isinstance(bare.llm, Prefills) and len(messages) > 1:  # as it would have while the user spoke
                await bare.llm.prefill(messages[:-1], tools)
            events = [ev.ToolsOffered(at, tuple(tools)), ev.LLMRequested(at, 0, tuple(messages))]
            since, used = at - now(), Usage(None, None)
            async for item in llm.generate(messages, tools):
                match item:
                    case Usage():
                        used = item
                    case ev.ToolCall():
                        events.append(ev.ToolRequested(since + now(), 0, item))
                    case _:
                        events.append(ev.Token(since + now(), 0, item))
            ended = ev.LLMEnded(since + now(), 0, "done", "", used.prompt_tokens, used.cached_tokens, used.cut_short)
            return [*events, ended]

        return self._run(ask)

    def extract(self, at: float, prompt: str, schema: dict[str, Any]) -> list[ev.Event]:
        llm = self._stage("llm")[1].llm

        async def ask() -> list[ev.Event]:
            answer = await extracted(llm, prompt, schema, self._plan.profile.llm.timeout_s)
            return [ev.AsideAnswered(at, prompt, answer, schema)]

        return self._run(ask)

    def synthesize(self, at: float, text: str) -> list[ev.Event]:
        tts = self._stage("tts")[0].tts

        async def ask() -> list[ev.Event]:
            events: list[ev.Event] = [ev.TTSRequested(at, 0, 0, text)]
            since = at - now()
            async for speech in tts.synthesize(text):
                events.append(ev.AudioReady(since + now(), 0, 0, speech.rate, speech.words, speech.samples.tobytes()))
            return [*events, ev.TTSEnded(since + now(), 0, 0, "done")]

        return self._run(ask)

    def _run(self, ask: Callable[[], Awaitable[list[ev.Event]]]) -> list[ev.Event]:
        try:
            events = self._portal.call(ask)
        except RequestFailed as error:  # as it is, the replay would apologise and go on
            folder = self._plan.recording.folder
            raise VoiceAgentError(f"{folder}: {error}. The answers so far are kept in {fmt.FILLED}.") from None
        self.asked += 1
        return events

    def _stage(self, stage: str) -> tuple[Providers, Providers]:
        """With deadlines and retries, and without."""
        if stage not in self._stages:
            self._permit(stage)
            self._stages[stage] = self._loaded.enter_context(self._portal.wrap_async_context_manager(self._load(stage)))
        return self._stages[stage]

    @asynccontextmanager
    async def _load(self, stage: str) -> AsyncIterator[tuple[Providers, Providers]]:
        plan = self._plan
        tools = plan.agent.role.toolset.tools if plan.agent else recorded_opening(plan.recording.expected).tools
        offers = (event.tools for event in plan.recording.expected if isinstance(event, ev.ToolsOffered))
        tools += tuple(tool for tool in next(offers, ()) if tool.name not in {own.name for own in tools})  # by MCP
        given = dict(plan.agent.given if plan.agent else {}) | {other: _Unused() for other in STAGES if other != stage}
        complete = bool(plan.agent and plan.agent.complete)
        assembly = Assembly(plan.profile, Role(plan.profile.instructions, OfferedTools(tools)), given, complete)
        unused = {f"{other}.fallback": "" for other in STAGES if other != stage}
        unused |= {} if stage == "llm" else {"lanes.careful_llm": ""}
        assembly = assembly.with_settings({"cache.enabled": False, **unused}, "--fill")
        async with assembly.loaded():
            yield guarded(assembly.setup, lambda _: None), assembly.setup.providers

    def _clean_frames(self) -> Iterator[Frame]:
        listener = Listener(self._plan.profile)
        for at, block in self._plan.recording.captures():
            yield from listener.process(block, at)

    def _frames_of(self, opened: ev.TurnOpened, paused: ev.FinalRequested, not_before: float) -> list[Frame]:
        vad = self._plan.profile.vad
        start = max(not_before, opened.onset - vad.preroll_ms / 1000)
        end = paused.speech_end + min(vad.pause_ms / 1000, LONGEST_TAIL_S)
        while (not self._recent or self._recent[-1].end < end) and (frame := next(self._frames, None)):
            self._recent.append(frame)
        frames = [frame for frame in self._recent if start < frame.end <= end]
        echoes = [frame.end for frame in frames if frame.may_be_echo and frame.end < opened.onset - LATE_OVER_ECHO_S]
        return [frame for frame in frames if frame.end > max(echoes, default=start)]

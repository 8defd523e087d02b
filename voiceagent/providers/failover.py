"""Providers that wrap the real ones, so that a conversation sees one answer or one `RequestFailed`."""

import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

import anyio

from voiceagent.audio.frames import RATE
from voiceagent.errors import Refused, VoiceAgentError
from voiceagent.events import Event, Message, Notice, Tool, ToolCall, Word
from voiceagent.profile import Profile
from voiceagent.profile_files import careful_profile, fallback_profile
from voiceagent.providers.chain import Chain, Link, Stage
from voiceagent.providers.pacing import earned_by_audio, paced
from voiceagent.providers.protocols import ASR, LLM, TTS, Hypothesis, Providers, Speech, Usage, Utterance
from voiceagent.text.speakable import words

now = anyio.current_time

_SLOWEST_TOKEN_S = 0.5  # on average; slower than this is a trickle
_MOST_CHARS_A_TOKEN = 20  # bounds a reply from a server that ignores max_tokens
_CHARS_A_SECOND = 14  # of speech, where there are no word timings
_ALL_SPENT = "it reached its limit before the first word; raise llm.max_tokens, or lower llm.reasoning"
_CANNOT_READ = "The voice cannot read the script of “{}”, and left it out. Set `language` to get a voice that can."


class Failover:
    """For one agent."""

    def __init__(self, providers: Providers, profile: Profile) -> None:
        self._profile = profile
        self._asr = self._links("asr", providers.asr, providers.asr_fallback)
        self._llm = self._links("llm", providers.llm, providers.llm_fallback)
        self._tts = self._links("tts", providers.tts, providers.tts_fallback)
        self._careful: list[Link[LLM]] = []
        if providers.llm_careful:
            self._careful = [Link(providers.llm_careful, careful_profile(profile) or profile), self._llm[0]]

    def guard(self, emit: Callable[[Event], None]) -> Providers:
        """For one conversation."""
        profile = self._profile
        return Providers(
            GuardedASR(Chain("asr", self._asr, emit), profile),
            GuardedLLM(Chain("llm", self._llm, emit), profile),
            GuardedTTS(Chain("tts", self._tts, emit), profile, emit),
            llm_careful=GuardedLLM(Chain("llm", self._careful, emit), profile) if self._careful else None,
        )

    def _links[P](self, stage: Stage, provider: P, fallback: P | None) -> list[Link[P]]:
        links = [Link(provider, self._profile)]
        if fallback:
            links.append(Link(fallback, fallback_profile(self._profile, stage) or self._profile))
        return links


class GuardedASR:
    def __init__(self, chain: Chain[ASR], profile: Profile) -> None:
        self._chain = chain
        self._timeout_s = profile.asr.timeout_s

    def transcribe(self, utterance: Utterance) -> AsyncGenerator[Hypothesis]:
        """Each try hears the turn from its start and answers for all of it, so no word is lost or doubled."""
        answered = covered = 0
        since = now()
        last_asked: ASR | None = None

        async def watch(since: float) -> None:
            while True:
                waiting = (utterance.pause or 0) > answered
                deadline = max(since, utterance.paused_at) + self._timeout_s if waiting else math.inf
                with anyio.CancelScope(deadline=deadline) as late:
                    await utterance.changed()
                if late.cancelled_caught:
                    raise Refused(f"no final transcript came in {self._timeout_s:g} s")

        async def ask(asr: ASR) -> AsyncGenerator[Hypothesis]:
            nonlocal answered, covered, since, last_asked
            if asr is not last_asked:  # a fallback gets its own time; a second try does not
                since, last_asked = now(), asr
            async with aclosing(asr.transcribe(utterance)) as stream:
                while True:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(watch, since)
                        heard = await anext(stream, None)
                        tasks.cancel_scope.cancel()
                    if heard is None:
                        raise VoiceAgentError("it stopped before the turn was over")
                    if heard.final:
                        answered = heard.covers
                    if heard.final or heard.covers >= covered:  # a second try is still catching up
                        covered = heard.covers
                        yield heard

        return self._chain.stream(ask, lambda: utterance.length * 1000 // RATE)


class GuardedLLM:
    def __init__(self, chain: Chain[LLM], profile: Profile) -> None:
        self._chain = chain
        self._settings = profile.llm

    def generate(self, messages: Sequence[Message], tools: Sequence[Tool]) -> AsyncGenerator[str | ToolCall | Usage]:
        """Not tried again once it has begun: the new answer would not follow on from the old one's words."""
        length = 0

        async def ask(llm: LLM) -> AsyncGenerator[str | ToolCall | Usage]:
            nonlocal length
            calls, cut_short = [], False
            stream = paced(llm.generate(messages, tools), self._settings.timeout_s, lambda _: _SLOWEST_TOKEN_S)
            async with aclosing(stream):
                async for item in stream:
                    if isinstance(item, ToolCall):
                        calls.append(item)  # held back, so that a reply that breaks off runs none
                    elif isinstance(item, Usage):
                        cut_short = item.cut_short
                        yield item
                    elif item.strip() or (item and length):
                        length += len(item)
                        yield item
                    if length + len(calls) > self._settings.max_tokens * _MOST_CHARS_A_TOKEN:
                        raise Refused("the reply is far longer than llm.max_tokens")
            if cut_short and not length and not calls:
                raise Refused(_ALL_SPENT)
            if not length and not calls and messages[-1].role != "tool":
                raise VoiceAgentError("the reply was empty")
            for call in calls:
                yield call

        prompt_chars = sum(len(message.text) for message in messages)
        return self._chain.stream(ask, lambda: prompt_chars, may_retry=lambda: not length)


class GuardedTTS:
    def __init__(self, chain: Chain[TTS], profile: Profile, emit: Callable[[Event], None]) -> None:
        self._chain = chain
        self._emit = emit
        self._timeout_s = profile.tts.timeout_s

    def synthesize(self, text: str) -> AsyncGenerator[Speech]:
        """A second try speaks only the words whose audio had not arrived."""
        done, seconds = 0, 0.0  # the characters that earlier tries have spoken; all the audio so far

        async def ask(tts: TTS) -> AsyncGenerator[Speech]:
            nonlocal done, seconds
            if not words(text[done:]):
                return
            start = seconds
            offset = len(text) - len(text[done:].lstrip())
            timed: list[Word] = []
            told = 0
            try:
                async with aclosing(paced(tts.synthesize(text[offset:]), self._timeout_s, earned_by_audio)) as pieces:
                    async for piece in pieces:
                        if piece.unspoken:
                            self._emit(Notice(now(), "warning", "tts", _CANNOT_READ.format(piece.unspoken[:60])))
                        seconds += len(piece.samples) / piece.rate
                        timed += [Word(offset + w.end, start + w.start_s, start + w.end_s) for w in piece.words]
                        # A word is passed on with its audio, or one that a second try speaks would be timed twice.
                        sounded = sum((word.start_s + word.end_s) / 2 <= seconds for word in timed)
                        yield replace(piece, words=tuple(timed[told:sounded]))
                        told = sounded
                        if seconds > 10 + len(text):
                            raise Refused("the audio is far longer than its text")
                if seconds == start:
                    raise VoiceAgentError("no audio came back")
            finally:
                last = timed[told - 1] if told else Word(done, start, start)
                reach = last.end + (0 if timed[told:] else max(0, seconds - last.end_s) * _CHARS_A_SECOND)
                done = max([last.end, *(word.end() for word in words(text) if word.end() <= reach)])

        return self._chain.stream(ask, lambda: len(text))

"""The outlet of a spoken reply: chunks, lookahead, synthesis and the player."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import aclosing

import anyio
import anyio.lowlevel

from voiceagent import events as ev
from voiceagent.audio.ports import Played, Speaker
from voiceagent.errors import RequestFailed
from voiceagent.profile import Profile
from voiceagent.providers.protocols import TTS, Speech
from voiceagent.speaking.player import Player
from voiceagent.steps import Steps, Task, Timer, Wakeup
from voiceagent.text.cutter import cutter_for
from voiceagent.text.speakable import joined


class Voice:
    def __init__(
        self,
        reply: int,
        profile: Profile,
        tts: TTS,
        speaker: Speaker,
        emit: Callable[[ev.Event], None],
        steps: Steps,
        whole: bool = False,
    ) -> None:
        """With `whole`, what is recited is one chunk."""
        self._whole = whole
        self.text = ""
        self._reply = reply
        self._profile = profile
        self._tts = tts
        self._emit = emit
        self._steps = steps
        self._player = Player(reply, speaker, profile.interruptions.answer_words)
        self._committed = self._paused = self._finished = self._synthesising = self._voiceless = False
        self._cutter = cutter_for(profile)
        self._stall = Timer(steps, Task.STALL)
        self._chunks: deque[tuple[int, str]] = deque()
        self._chunk_count = self._round_start = 0
        self._after_rests: set[int] = set()
        self._round_ended_at = steps.now  # tools run from then
        self._lead_s = profile.lookahead.seconds or math.inf
        self._changed = Wakeup(steps, Task.OUTLET)

    @property
    def caught_up(self) -> bool:
        to_come = bool(self._chunks) and not self._voiceless
        return not (to_come or self._synthesising or self._player.seconds_left > 0)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._flush_stalls)
            while not self._is_spoken():
                await self._changed.until(lambda: self._may_synthesise() or self._is_spoken())
                if self._may_synthesise():
                    await self._synthesise(*self._chunks.popleft())
            tasks.cancel_scope.cancel()
            self._tell(self._player.complete(self._steps.now))

    def write(self, text: str, at: float) -> None:
        self._queue(self._cutter.feed(text, at))
        if self._profile.chunking.enabled:
            self._stall.set(self._steps.now + self._profile.chunking.stall_ms / 1000)

    def end_round(self, rest: str, cut_short: bool) -> None:
        self._queue(self._cutter.end_round(rest, cut_short, has_spoken=self._chunk_count > self._round_start))
        self._stall.unset()
        self._round_start, self._round_ended_at = self._chunk_count, self._steps.now

    def break_off(self) -> None:
        self._stall.unset()
        self._queue(self._cutter.break_off())

    def recite(self, text: str) -> None:
        self._queue([text] if self._whole else self._cutter.whole(text))
        self._round_start = self._chunk_count

    def rest(self) -> None:
        self._after_rests.add(self._chunk_count)
        self._player.excuse_silence((self._round_ended_at, self._steps.now))

    def finish(self) -> None:
        self._finished = True
        self._changed.wake()

    def resume(self) -> None:
        """The first time, this is the commit."""
        self._committed, self._paused = True, False
        self._player.resume(self._steps.now)
        self._changed.wake()

    def pause(self) -> None:
        self._paused = True
        self._player.pause()

    def truncate(self, seconds: float) -> None:
        if self._paused:  # or it has resumed since, and will be heard again from there
            self._emit(ev.Heard(self._steps.now, self._reply, self._player.text_until(seconds), False))

    def on_played(self, played: Played) -> None:
        self._tell(self._player.on_played(played, self._steps.now))
        if played.reply == self._reply and self._may_synthesise():
            self._changed.wake()

    def _tell(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            self._emit(event)

    def _queue(self, chunks: Iterable[str]) -> None:
        for text in chunks:
            self._emit(ev.ChunkReady(self._steps.now, self._reply, self._chunk_count, text))
            self._chunks.append((self._chunk_count, text))
            self._chunk_count += 1
            self.text = joined(self.text, text)
            self._changed.wake()

    async def _flush_stalls(self) -> None:
        while True:
            await self._stall.wait()
            self._queue(self._cutter.stall())

    def _may_synthesise(self) -> bool:
        if self._voiceless or not self._chunks or self._player.seconds_left > self._lead_s:
            return False
        number, _ = self._chunks[0]
        if not self._committed:  # a draft gets its first chunk only, since it may well be dropped
            return number == 0
        return number <= self._player.chunks_played + self._profile.lookahead.sentences

    def _is_spoken(self) -> bool:
        # An empty reply waits for its commit too: only a committed reply can finish.
        return self._finished and self._committed and (self._voiceless or not self._chunks)

    async def _synthesise(self, chunk: int, text: str) -> None:
        self._emit(ev.TTSRequested(self._steps.now, self._reply, chunk, text))
        self._player.begin_chunk(text, after_tool=chunk in self._after_rests)
        self._synthesising = True
        held: list[Speech] = []
        try:
            await self._receive(chunk, text, held)
        except anyio.get_cancelled_exc_class():
            self._emit(ev.TTSEnded(self._steps.begin(), self._reply, chunk, "cancelled"))
            raise
        except RequestFailed as error:  # the reply goes on with what it has
            self._voiceless = True
            self._emit(ev.TTSEnded(self._steps.answered(), self._reply, chunk, "failed", str(error)))
        else:
            self._emit(ev.TTSEnded(self._steps.answered(), self._reply, chunk, "done"))
        for speech in held:
            self._player.add(speech.samples, speech.rate, speech.words, self._steps.now)
        self._player.end_chunk(self._steps.now, whole=not self._voiceless)
        self._synthesising = False

    async def _receive(self, chunk: int, text: str, held: list[Speech]) -> None:
        asked_at, seconds = self._steps.now, 0.0
        async with aclosing(self._tts.synthesize(text)) as stream:
            async for speech in stream:
                await anyio.lowlevel.checkpoint_if_cancelled()  # late output goes nowhere
                pcm = speech.samples.tobytes()
                self._emit(ev.AudioReady(self._steps.answered(), self._reply, chunk, speech.rate, speech.words, pcm))
                # A slow synthesiser is asked earlier from now on.
                self._lead_s = max(self._lead_s, 2 * (self._steps.now - asked_at - seconds))
                if self._profile.tts.stream:
                    self._player.add(speech.samples, speech.rate, speech.words, self._steps.now)
                    seconds += len(speech.samples) / speech.rate
                else:
                    held.append(speech)

"""A Realtime client's audio: heard as it comes, or without turn detection, gathered until it is committed."""

import base64
from contextlib import aclosing
from functools import cache, partial

import numpy as np

from voiceagent.audio import frames
from voiceagent.clock import in_thread
from voiceagent.core.graph import Graph
from voiceagent.errors import VoiceAgentError
from voiceagent.hearing.listener import Listener
from voiceagent.hearing.whole_track import alone, settled_edges
from voiceagent.profile import Profile
from voiceagent.providers.protocols import Utterance
from voiceagent.server.realtime.items import new_id
from voiceagent.server.realtime.narrator import Narrator
from voiceagent.server.realtime.refusals import Refusal
from voiceagent.server.realtime.settings import LONGEST_TEXT
from voiceagent.text.speakable import joined
from voiceagent.transports.remote import Remote

_PAUSE_SAMPLES = frames.RATE // 10


class InputBuffer:
    def __init__(self, narrator: Narrator, remote: Remote, call: Graph) -> None:
        self._narrator = narrator
        self._remote = remote
        self._call = call
        self._resamplers = cache(frames.Downsampler)  # one for each rate
        self._half_sample = b""
        self._max_samples = round(call.profile.endpointing.max_turn_s * frames.RATE)
        self._gathered = bytearray()
        self._flushed_text, self._flushed_s = "", 0.0  # of the uncommitted audio that has left `_gathered`

    async def append(self, encoded: str) -> None:
        await self.hear(self._decoded(encoded), self._narrator.settings.audio.input.format.rate)

    async def hear(self, samples: frames.Samples, rate: int) -> None:
        if not len(samples):
            return
        if self._narrator.settings.audio.input.turn_detection:
            self._remote.hear(samples, rate)
        elif not self._call.ear.muted:
            self._gathered += self._resamplers(rate)(frames.to_float(samples)).tobytes()
            while len(self._gathered) // 2 > self._max_samples + _PAUSE_SAMPLES:
                await self._flush_oldest_segment()

    def clear(self) -> None:
        self._take_buffer()
        self._remote.forget_backlog()
        self._narrator.send("input_audio_buffer.cleared")

    async def commit(self) -> None:
        if len(self._gathered) // 2 < frames.RATE // 10:
            raise Refusal("input_audio_buffer_commit_empty", "The buffer holds less than 100 ms of audio.")
        samples, text, flushed_s = self._take_buffer()
        last_text = await self._transcribe_segment(samples)
        if last_text is not None or text:
            seconds = flushed_s + len(samples) / frames.RATE
            self._narrator.add_speech(new_id("item"), joined(text, last_text or ""), seconds, "held")

    def _take_buffer(self) -> tuple[frames.Samples, str, float]:
        """Remove and return the uncommitted audio, with the text and the duration of what has been flushed."""
        content = np.frombuffer(bytes(self._gathered), np.int16), self._flushed_text, self._flushed_s
        self._gathered.clear()
        self._flushed_text, self._flushed_s = "", 0.0
        return content

    async def _flush_oldest_segment(self) -> None:
        """Replace up to `endpointing.max_turn_s` of audio with its text, so that the buffer stays bounded."""
        samples = np.frombuffer(bytes(self._gathered[: 2 * self._max_samples]), np.int16)
        segment = samples[: _find_split_index(samples)]
        del self._gathered[: segment.nbytes]
        # A client with its own VAD also sends its long silences.
        if await in_thread(partial(_contains_speech, segment, self._call.profile)):
            text = await self._transcribe_segment(segment)
            self._flushed_text = joined(self._flushed_text, text or "")[-LONGEST_TEXT:]
            self._flushed_s += len(segment) / frames.RATE

    async def _transcribe_segment(self, samples: frames.Samples) -> str | None:
        """Return the final transcript. If the ASR fails, tell the client and return None."""
        utterance = Utterance(0)
        utterance.append(samples)
        utterance.mark_pause()
        try:
            async with aclosing(self._call.providers.asr.transcribe(utterance)) as hypotheses:
                while not (hypothesis := await anext(hypotheses)).final:
                    pass
        except VoiceAgentError:
            self._narrator.add_failed_speech(new_id("item"))
            return None
        return hypothesis.text

    def _decoded(self, encoded: str) -> frames.Samples:
        try:
            data = base64.b64decode(encoded, validate=True)
        except ValueError:
            raise Refusal("invalid_value", "The audio is not base64.", "audio") from None
        if law := self._narrator.settings.audio.input.format.law:
            return law.decode(data)
        data = self._half_sample + data
        self._half_sample = data[len(data) // 2 * 2 :]
        return np.frombuffer(data, "<i2", len(data) // 2)


def _find_split_index(samples: frames.Samples) -> int:
    """Return the middle of the quietest 100 ms in the second half of `samples`, so that no word is split."""
    starts = range(len(samples) - _PAUSE_SAMPLES, len(samples) // 2, -_PAUSE_SAMPLES // 2)
    return min(starts, key=lambda start: frames.level_db(samples[start : start + _PAUSE_SAMPLES])) + _PAUSE_SAMPLES // 2


def _contains_speech(samples: frames.Samples, profile: Profile) -> bool:
    return bool(settled_edges(Listener(profile).process(alone(samples), 0)))

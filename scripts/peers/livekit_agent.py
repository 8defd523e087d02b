"""LiveKit Agents in console mode, with the turn-taking that it defaults to when self-hosted."""

import asyncio

from common import SETTINGS, greedy_and_warm

# isort: split
import numpy as np
from faster_whisper import WhisperModel
from livekit import rtc
from livekit.agents import Agent, AgentServer, AgentSession, ChatContext, cli, inference, stt
from livekit.local_inference import EOT
from livekit.plugins import deepgram, openai

OPENAI = {"base_url": f"{SETTINGS.url}/v1", "api_key": SETTINGS.key}
RATE = 16_000


class Whisper(stt.STT):
    """LiveKit has no plugin for a local Whisper. The session cuts the speech for it, with its own VAD."""

    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        self._whisper = greedy_and_warm(WhisperModel(SETTINGS.whisper, device="cpu", compute_type="int8"))

    async def _recognize_impl(self, buffer, **options):
        text = await asyncio.to_thread(self._transcribe, rtc.combine_audio_frames(buffer))
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[stt.SpeechData("en", text)])

    def _transcribe(self, frame):
        resampler = rtc.AudioResampler(frame.sample_rate, RATE)
        samples = np.concatenate([piece.data for piece in resampler.push(frame) + resampler.flush()])
        segments, _ = self._whisper.transcribe(samples.astype(np.float32) / 32768)
        return "".join(segment.text for segment in segments).strip()


async def warm(llm, tts):
    context = ChatContext()
    context.add_message(role="system", content=SETTINGS.instructions)
    context.add_message(role="user", content="Hello.")
    await llm.chat(chat_ctx=context).collect()
    await tts.synthesize("Hello there.").collect()
    await asyncio.to_thread(EOT().predict, np.zeros(RATE, np.int16))


server = AgentServer(host="127.0.0.1")  # its health check would listen on every interface


@server.rtc_session()
async def converse(job):
    if SETTINGS.loopback:
        recogniser = deepgram.STT(base_url=f"{SETTINGS.url}/v1/listen", api_key=SETTINGS.key)
    else:
        recogniser = await asyncio.to_thread(Whisper)
    llm = openai.LLM(**OPENAI, max_completion_tokens=SETTINGS.max_tokens)
    # It has no Piper plugin of its own. This model name asks for plain audio, and PCM spares it decoding MP3.
    tts = openai.TTS(**OPENAI, model="tts-1", response_format="pcm")
    await warm(llm, tts)
    # Console mode would try LiveKit's cloud for these two; they are what a self-hosted agent gets.
    turns = {"turn_detection": inference.TurnDetector(version="v1-mini"), "interruption": {"mode": "vad"}}
    session = AgentSession(stt=recogniser, llm=llm, tts=tts, turn_handling=turns)
    print("Turn-taking:", session.options.turn_handling, flush=True)
    await session.start(Agent(instructions=SETTINGS.instructions), room=job.room, record=False)


if __name__ == "__main__":
    cli.run_app(server)

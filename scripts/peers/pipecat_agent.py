"""Pipecat on the default sound devices, with its default turn-taking: Silero and Smart Turn."""

import asyncio
from pathlib import Path

from common import SETTINGS, greedy_and_warm

# isort: split
import numpy as np
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.services.deepgram.stt import DeepgramSTTService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.whisper.stt import WhisperSTTService
from pipecat.transports.local.audio import LocalAudioTransport, LocalAudioTransportParams
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

OPENAI = {"base_url": f"{SETTINGS.url}/v1", "api_key": SETTINGS.key}


async def simulated_speech():
    tts = OpenAITTSService(**OPENAI)
    # The client's first request imports much of its library.
    await tts._client.audio.speech.create(input="Hello there.", model="tts-1", voice="alloy")
    return DeepgramSTTService(base_url=SETTINGS.url, api_key=SETTINGS.key), tts


def local_speech():
    whisper = WhisperSTTService.Settings(model=SETTINGS.whisper)
    stt = WhisperSTTService(device="cpu", compute_type="int8", settings=whisper)
    greedy_and_warm(stt._model)  # the service has no setting for the beam
    voice = Path(SETTINGS.piper)
    tts = PiperTTSService(download_dir=voice.parent, settings=PiperTTSService.Settings(voice=voice.stem))
    list(tts._voice.synthesize("Hello there."))
    return stt, tts


async def main():
    stt, tts = await simulated_speech() if SETTINGS.loopback else local_speech()
    chat = OpenAILLMService.Settings(system_instruction=SETTINGS.instructions, max_tokens=SETTINGS.max_tokens)
    llm = OpenAILLMService(**OPENAI, settings=chat)
    await llm.run_inference(LLMContext([{"role": "user", "content": "Hello."}]))  # caches the instructions
    strategies = UserTurnStrategies()  # the defaults, made here only to warm the model
    strategies.stop[0]._turn_analyzer._predict_endpoint(np.zeros(16_000, np.float32))
    turns = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=strategies)
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=turns)
    devices = LocalAudioTransport(LocalAudioTransportParams(audio_in_enabled=True, audio_out_enabled=True))
    runner = WorkerRunner()
    await runner.add_workers(
        PipelineWorker(Pipeline([devices.input(), stt, user, llm, tts, devices.output(), assistant]))
    )
    await runner.run()


if __name__ == "__main__":
    asyncio.run(main())

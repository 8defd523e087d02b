"""Synthesises the caller's lines for `voiceagent demo`, in a voice other than the agent's; and the stored apology."""

from pathlib import Path

import anyio
import numpy as np
import soundfile

from voiceagent.audio.frames import RATE, Resampler
from voiceagent.profile_files import load_profile
from voiceagent.providers.clip import CLIP
from voiceagent.providers.local.piper import Piper
from voiceagent.providers.local.scheduler import Scheduler
from voiceagent.turns.agenda import NO_VOICE_TEXT

LINES = {
    "1-greeting": "What is the capital of France?",
    "2-hesitation": "Now tell me all about the weather there and...",
    "3-topic": "what I should go and see.",
    "4-interruption": "Wait a moment and just name one museum.",
}


def caller_voice(model="en_US-kristin-medium"):
    """A function from text to 16 kHz samples."""
    piper = Piper(load_profile(overrides={"tts.model": model}).tts, Scheduler(), threads=2)

    async def speak(text):
        pieces = [speech async for speech in piper.synthesize(text)]
        audio = Resampler(pieces[0].rate, RATE)(np.concatenate([piece.samples for piece in pieces]), last=True)
        return audio[: np.flatnonzero(abs(audio) > 100)[-1]]

    return lambda text: anyio.run(speak, text)


if __name__ == "__main__":
    speak = caller_voice()
    for name, text in LINES.items():
        soundfile.write(Path(__file__).parents[1] / f"voiceagent/cli/demo/{name}.flac", speak(text), RATE)
    soundfile.write(CLIP, caller_voice(load_profile().tts.model)(NO_VOICE_TEXT), RATE)

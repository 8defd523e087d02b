"""Makes recordings/, or those named: a synthesised caller, real Whisper and Piper, and a scripted LLM."""

import shutil
import sys
from pathlib import Path

import anyio
import soundfile
from make_demo import caller_voice

from voiceagent import Agent
from voiceagent.profile_files import load_profile
from voiceagent.providers.local.piper import Piper
from voiceagent.providers.local.scheduler import Scheduler
from voiceagent.providers.local.whisper import Whisper
from voiceagent.providers.protocols import Providers
from voiceagent.testing import ScriptedLLM
from voiceagent.transports.caller import Caller, Line
from voiceagent.wiring import Visit, wire

NOTE = "Synthesised speech on both sides (Piper), and a scripted LLM."
# Each awkward full stop comes just where a chunk would be long enough to end.
DOCTOR = "Today, in fact. She has an hour free before her rounds start, so you can ask for Dr. Vale at noon! Okay?"
PRICE = "Not much at all. With the tablets and the letter for your employer it comes to $4.75 today."
COUNT = "One, two, three, four, five, six, seven, eight, nine, ten."
# For each: what the caller says and on which cue, the replies, and the echo.
CALLS = {
    "plain-exchange": (
        [("When can I see the doctor?", {}), ("How much will it cost?", {})],
        [DOCTOR, PRICE],
        None,
    ),
    "thinking-pause": (
        [("I would like a coffee and...", {}), ("a slice of apple pie.", {"after_s": 0.8})],
        ["Coming right up."],
        None,
    ),
    "barge-in": (
        [("Can you count to ten?", {}), ("Stop counting now.", {"at_words": "four"})],
        [COUNT, "I have stopped."],
        None,
    ),
    "backchannel": (
        [("How do I get to the station?", {}), ("Okay.", {"at_words": "left"})],
        ["Turn left at the bank and then walk straight on."],
        None,
    ),
    "echo": (
        [("Is it going to rain today?", {}), ("And what about tomorrow?", {"at_words": "afternoon"})],
        ["It stays dry all morning and all afternoon until late in the night.", "Bring an umbrella."],
        -12,
    ),
    "long-silence": (
        [("Give me a moment to think.", {}), ("I will have the soup.", {"after_s": 30})],
        ["Take your time.", "Good choice."],
        None,
    ),
}


async def record(folder, providers, caller):
    assembly = Agent(providers=providers, settings={"cache.enabled": False, "recording.compact": False}).assembly
    async with assembly.loaded(), wire(assembly.setup, caller, Visit(record=folder, note=NOTE)) as (conversation, _):
        async for _ in conversation:
            pass
        print(folder.name, [message.text for message in conversation.history])


if __name__ == "__main__":
    speak, profile, scheduler = caller_voice(), load_profile(), Scheduler()
    asr, tts = Whisper(profile.asr, "en", scheduler, threads=2), Piper(profile.tts, scheduler, threads=2)
    for name in sys.argv[1:] or CALLS:
        lines, replies, echo_db = CALLS[name]
        folder = Path(__file__).parents[1] / "recordings" / name
        shutil.rmtree(folder, ignore_errors=True)
        caller = Caller([Line(speak(text), **cue) for text, cue in lines], echo_db)
        anyio.run(record, folder, Providers(asr, ScriptedLLM(*replies), tts), caller)
        soundfile.write(folder / "call.flac", *soundfile.read(folder / "call.wav", dtype="int16"))
        (folder / "call.wav").unlink()

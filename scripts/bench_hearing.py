"""Hearing in noise and over a room's echo, through meter.py. Prints what was heard beside the figures.

.venv/bin/python scripts/bench_hearing.py noise|alone|rooms SPEECH_FOLDER [--only NAME...] [--set KEY=VALUE]...

Whisper and Piper are real. The LLM is scripted, so that each reply is long enough to be interrupted.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import meter
import numpy as np

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, from_float, to_float
from voiceagent.profile_files import load_profile, parse_overrides
from voiceagent.providers.local.scheduler import Scheduler, cores
from voiceagent.providers.local.whisper import Whisper
from voiceagent.recording.reader import Recording
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.transports.caller import Caller, Line

REPLIES = [
    "That will be ready at the counter in about four minutes.",
    "We roast the beans ourselves every morning before we open.",
    "I have made a note of that and will pass it along today.",
    "Many of our customers ask for exactly the same thing.",
    "Your receipt will be printed as soon as the payment clears.",
]
SPEECH_DB, SNR_DB, ALONE_S = -24, 15, 120

agent = Agent(llm=ScriptedLLM(*REPLIES * 20))


def metered(options, name, *flags):
    """The meter's result, and the agent's events."""
    with tempfile.TemporaryDirectory() as folder:
        call = (options.keep or Path(folder)) / name
        talk = [sys.executable, "-m", "voiceagent", "talk", f"{__file__}:agent", "--record", call]
        talk += [word for setting in options.set for word in ("--set", setting)]
        command = [sys.executable, meter.__file__, options.speech / "turns/sentences.jsonl", "--seed", options.seed]
        done = subprocess.run([*map(str, [*command, *flags, "--", *talk])], stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout), Recording(call).events


def of_kind(events, kind):
    return [event for event in events if isinstance(event, kind)]


def noise(options):
    for file in chosen(options, "noise"):
        result, events = metered(options, file.stem, "--turns", 10, "--noise", file, "--snr-db", SNR_DB)
        turns = Turns(events).turns
        for turn in turns:
            print(f"    {turn.user}{' [joined]' * turn.went_on}{' [reply ended]' * turn.interrupted}")
        print(
            f"{file.stem}: 10 turns seen as {len(turns)}; {result['unanswered']} unanswered;"
            f" {result['cut_off']} cut off;"
            f" replies ended {sum(turn.interrupted for turn in turns)}, paused {len(of_kind(events, ev.Paused))};"
            f" latency {result.get('latency_ms')}",
            flush=True,
        )


def alone(options):
    async def listen(listener, file):
        sound = to_float(read_audio(file))
        looped = np.resize(sound, ALONE_S * RATE) * 10 ** ((SPEECH_DB - SNR_DB) / 20) / sound.std()
        async with listener.converse(Caller([Line(from_float(looped), after_s=0)])) as conversation:
            events = [event async for event in conversation]
        answered = [commit.text for commit in of_kind(events, ev.Committed)]
        asked = len(of_kind(events, ev.FinalRequested))
        print(f"{file.stem}: {len(answered)} replies {answered[:3]}; the recogniser was asked {asked} times")

    async def main():
        listener = Agent(llm=ScriptedLLM(), tts=ScriptedTTS(), settings=parse_overrides(options.set))
        async with listener, anyio.create_task_group() as tasks:
            for file in chosen(options, "noise"):
                if file.stem != "radio":  # with no user to compare it with, it is someone talking to the agent
                    tasks.start_soon(listen, listener, file)

    anyio.run(main)


def rooms(options):
    spoken = meter.draw(options.speech / "turns/sentences.jsonl", options.turns, options.seed)
    whisper = Whisper(load_profile().asr, "en", Scheduler(), cores())
    in_quiet = [whisper.recognise(read_audio(row["file"])[: (row["speech_end_ms"] + 100) * 16]).text for row in spoken]
    for file in chosen(options, "rooms"):
        result, events = metered(
            options, file.stem, "--turns", options.turns, "--barge-in", "--echo-db", 0, "--room", file
        )
        turns, stops = of_kind(events, ev.Committed), [row.get("stop_ms") for row in result["rows"][1::2]]
        pairs = [(said, most_like(said, turns)) for said in in_quiet[1::2]]
        for (said, heard), stop_ms in zip(pairs, stops, strict=True):
            print(f"    {stop_ms} ms: {heard!r}" + (f" for {said!r}" if words(said) != words(heard) else ""))
        # Any more than one for each interruption is the agent's own echo, or a sound in a clip's tail.
        pauses = len(of_kind(events, ev.Paused))
        print(
            f"{file.stem}: stop {result.get('stop_ms')}; first word as in quiet"
            f" {sum(words(said)[:1] == words(heard)[:1] for said, heard in pairs)} of {len(pairs)};"
            f" {pauses} pauses for {len(stops)} interruptions; {len(turns)} turns for {len(spoken)}",
            flush=True,
        )


def words(text):
    return re.findall(r"\w+", text.lower())


def most_like(said, turns):
    def likeness(heard):
        return len(set(words(heard)) & set(words(said))) / len({*words(heard), *words(said)})

    return max((turn.text for turn in turns), key=likeness)


def chosen(options, folder):
    return [
        file for file in sorted((options.speech / folder).glob("*.flac")) if file.stem in (options.only or [file.stem])
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("test", choices=["noise", "alone", "rooms"])
    parser.add_argument("speech", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--turns", type=int, default=20, help="in each room")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    given = parser.parse_args()
    {"noise": noise, "alone": alone, "rooms": rooms}[given.test](given)

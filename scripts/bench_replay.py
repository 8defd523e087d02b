"""A recording's size, and replay's speed and memory, against the call's length.

.venv/bin/python scripts/bench_replay.py [MINUTES...] [--keep DIR] [--rehear]

The calls run on virtual time, with Piper's voices on both sides and a scripted recogniser and LLM. The microphone has
hiss at -55 dBFS and the speaker's echo at -12 dB, and every third reply is interrupted.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import anyio
import numpy as np

from voiceagent.audio.frames import RATE, from_float

EXCHANGES = {
    "What time do you open on Saturday?": "We open at nine on Saturdays. On Sundays we are closed all day.",
    "Can I bring back a kettle that I bought last week?": "Of course. Bring the receipt, and we will refund it.",
    "No, wait, it was a toaster.": "That makes no difference. Is there anything else that I can do for you?",
}
TURNS_A_MINUTE = 9.2


def record(folder, minutes):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    from make_demo import caller_voice

    from voiceagent import Agent, Providers, Speech
    from voiceagent.clock import run_on_virtual_time
    from voiceagent.profile_files import load_profile
    from voiceagent.testing.scripted import ScriptedASR, ScriptedLLM
    from voiceagent.transports.caller import Caller, Line

    agents_voice, callers_voice = cache(caller_voice(load_profile().tts.model)), caller_voice()
    lines = {text: callers_voice(text) for text in EXCHANGES}
    texts = list(itertools.islice(itertools.cycle(EXCHANGES), round(minutes * TURNS_A_MINUTE)))
    hiss = from_float(np.random.default_rng(0).normal(0, 10 ** (-55 / 20), 60 * RATE))
    steps = [Line(lines[text], into_reply_s=2 if text.startswith("No") else None) for text in texts]
    caller = Caller(steps, echo_db=-12, noise=hiss)

    def words_said():
        first = max(0, len(caller.spoken) - 3)
        for (start, line), text in zip(caller.spoken[first:], texts[first:], strict=False):
            pace = len(line.audio) / RATE / len(text.split())
            yield from ((start + (number + 0.5) * pace, word) for number, word in enumerate(text.split()))

    class Voice:
        async def synthesize(self, text):
            await anyio.sleep(0.1)
            yield Speech(spoken(text), RATE)

    def spoken(text):
        with ThreadPoolExecutor(1) as thread:  # it has a loop of its own
            return thread.submit(agents_voice, text).result()

    async def converse():
        llm = ScriptedLLM(*(EXCHANGES[text] for text in texts), first_token_ms=300)
        agent = Agent(providers=Providers(ScriptedASR(words_said, 100), llm, Voice()))
        async with agent, agent.converse(caller, record=folder) as conversation:
            async for _ in conversation:
                pass

    run_on_virtual_time(converse)


def measure(folder, options):
    from voiceagent.recording.reader import Recording

    started = time.perf_counter()
    words = [sys.executable, "-m", "voiceagent", "replay", folder, *options]
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - started
    recording = Recording(folder)
    length = recording.log.last_at - recording.header.clock
    size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6 / (length / 60)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    figures = f"{length / 60:7.1f}  {size:11.2f}  {seconds:7.1f}  {length / seconds:11.0f}  {peak:7.0f}"
    print(figures + "  CHANGED" * bool(status), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("minutes", type=float, nargs="*", default=[1, 15, 60])
    parser.add_argument("--keep", type=Path, help="record here, or use what is here")
    parser.add_argument("--rehear", action="store_true")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.record:
        sys.exit(record(args.record, args.minutes[0]))
    print("minutes  MB a minute  seconds  x real time  peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in args.minutes:
            folder = (args.keep or Path(scratch)) / f"{minutes:g}"
            if not folder.exists():
                subprocess.run([sys.executable, __file__, str(minutes), "--record", folder], check=True)
            measure(folder, ["--rehear"] * args.rehear)

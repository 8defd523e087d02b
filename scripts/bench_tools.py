"""Speaks the cases of scripts/errands to the agent, in a synthesised voice, and scores the calls as orders.py does."""

import argparse
import importlib
import tempfile
from pathlib import Path

import numpy as np
import orders
import soundfile
from errands import ASKS
from make_demo import caller_voice

from voiceagent.audio.frames import RATE
from voiceagent.profile_files import parse_overrides


def spoken_cases(errands, speak, folder):
    for number, (text, wanted) in enumerate(errands.CASES.items()):
        audio, file = speak(text), folder / f"{number}.wav"
        soundfile.write(file, np.pad(audio, (0, RATE)), RATE)
        span = {"speech_start_ms": 0, "speech_end_ms": len(audio) * 1000 // RATE}
        yield {"id": text, "file": file, "wanted": None if wanted == ASKS else wanted, **span}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["home", "bank", "clinic", "car", "hotel", "office"])
    parser.add_argument("--voice", default="en_US-john-medium", help="the caller's")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    speak = caller_voice(args.voice)
    for name in args.sets:
        errands = importlib.import_module(f"errands.{name}")
        with tempfile.TemporaryDirectory() as folder:
            cases = list(spoken_cases(errands, speak, Path(folder)))
            scored = orders.score(errands.INSTRUCTIONS, errands.TOOLS, cases, parse_overrides(args.set))
        missed = {miss["id"] for miss in scored["misses"]}
        for miss in scored["misses"]:
            print(f"  {miss['id']!r}, heard as {miss['heard']!r}: {miss['got'] or miss['said']!r}")
        kinds = {"commands exact": dict, "incomplete ones not guessed": str, "remarks left alone": type(None)}
        for label, kind in kinds.items():
            texts = {text for text, wanted in errands.CASES.items() if isinstance(wanted, kind)}
            print(f"{name}: {len(texts - missed)} of {len(texts)} {label}")
        print(f"{name}: {scored['exact']:.0%} in all; ms to the call {scored['tool_ms']}", flush=True)


if __name__ == "__main__":
    main()

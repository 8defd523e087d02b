"""How many what-ifs lack an answer, before and after `--fill` with the default models. It works on copies.

.venv/bin/python scripts/bench_what_ifs.py [RECORDING...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from voiceagent.recording.reader import find_recordings

ROOT = Path(__file__).parents[1]
WHAT_IFS = [
    "--profile fast",
    "--profile patient",
    "--profile serial",
    "--set endpointing.mode=fixed --set endpointing.max_ms=250",
    "--set endpointing.mode=fixed --set endpointing.max_ms=2500",
    "--set interruptions.enabled=false",
    "--set vad.pause_ms=300",
    "--set chunking.first_min_chars=40",
    "--set tts.speed=1.3",
    "--set instructions=Be_brief.",
]


def replay(folder, what_if, *flags):
    words = [sys.executable, "-m", "voiceagent", "replay", folder, "--json", *what_if.split(), *flags]
    done = subprocess.run(words, capture_output=True, text=True)
    if "error: " in done.stderr:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["recordings"]


counts = Counter()
with tempfile.TemporaryDirectory() as scratch:
    for path in find_recordings(map(Path, sys.argv[1:] or [ROOT / "recordings"])):
        shutil.copytree(path, Path(scratch) / path.name)
    for what_if in WHAT_IFS:
        runs = replay(scratch, what_if), replay(scratch, what_if, "--fill"), replay(scratch, what_if)
        for before, filled, again in zip(*runs, strict=True):
            asked = filled.pop("filled")
            counts.update(total=1, before=bool(before["unanswered"]), after=bool(filled["unanswered"]))
            counts.update(asked=asked, repeated=again == filled)
            if asked or filled["unanswered"]:
                print(what_if, Path(filled["recording"]).name, filled["unanswered"] or "", flush=True)
                print(*(f"    {turn['user']} | {turn['heard']}" for turn in filled["turns"]), sep="\n")
print("{before} of {total} lacked an answer, and {after} after {asked} were asked for.".format_map(counts))
print("{repeated} gave the same result again without --fill.".format_map(counts))

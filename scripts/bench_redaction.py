"""What `trim --redact` keeps and hides.

`words`: how many of a call's words Whisper finds on each track, before and after. `sweep`: random scripted calls.
"""

import argparse
import json
import logging
import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import anyio
import numpy as np
import soundfile
from make_demo import caller_voice

from voiceagent import Agent, cli
from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue
from voiceagent.audio.frames import RATE, Resampler
from voiceagent.clock import run_on_virtual_time
from voiceagent.profile_files import load_profile
from voiceagent.providers.local.scheduler import Scheduler
from voiceagent.providers.local.whisper import Whisper
from voiceagent.providers.protocols import Providers, Speech
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.testing import ScriptedLLM
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.transports.caller import Caller, Line
from voiceagent.tuning.wer import normalised
from voiceagent.wiring import Visit, wire

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_calls import check_redaction, record_random_call

REPLIES = [
    "Thank you. Which branch holds the account?",
    "Your order will be ready in ten minutes.",
    "I have noted that. Would you like a receipt?",
    "Sorry, we sold the last one this morning.",
]
TURNS_A_CALL = 4
LONGEST = 20 * RATE


class Spoken:
    def __init__(self):
        speak = caller_voice(load_profile().tts.model)
        self.audio = {reply: speak(reply) for reply in REPLIES}

    async def synthesize(self, text):
        await anyio.sleep(0.1)
        yield Speech(self.audio[text], RATE)


def human_calls(manifest, count, folder):
    """People's turns through the real VAD and echo filter, with their corpus's transcripts, and Piper's answers."""
    rows = [row for row in map(json.loads, manifest.read_text().splitlines()) if row.get("transcript")]
    rows = random.Random(0).sample(rows, count * TURNS_A_CALL)
    tts = Spoken()
    for number in range(count):
        turns = rows[number::count]
        run_on_virtual_time(lambda t=turns, n=number: hold_call(manifest, t, tts, folder / f"human-{n}"))
        yield folder / f"human-{number}"


async def hold_call(manifest, rows, tts, folder):
    def said():
        for (start, _), row in zip(caller.spoken, rows, strict=False):
            words = row["transcript"].split()
            times = np.linspace(row["speech_start_ms"] + 100, row["speech_end_ms"] - 100, len(words)) / 1000
            yield from zip(start + times, words, strict=True)

    clips = [soundfile.read(manifest.parent / row["file"], dtype="int16") for row in rows]
    caller = Caller([Line(Resampler(rate, RATE)(clip, last=True)) for clip, rate in clips], -20)
    providers = Providers(ScriptedASR(said, 200), ScriptedLLM(*REPLIES), tts)
    settings = {"chunking.enabled": False, "cache.enabled": False, "recording.compact": False}
    assembly = Agent(providers=providers, settings=settings).assembly
    async with assembly.loaded(), wire(assembly.setup, caller, Visit(record=folder)) as (conversation, _):
        async for _ in conversation:
            pass


def clips_of(recording):
    """Each turn and reply: its track, its words and its audio. A copy has the same ones in the same order."""
    for passage in Dialogue(recording.events).passages:
        committed, started = passage.first(ev.Committed), passage.first(ev.PlaybackStarted)
        if passage.user and (not committed or committed.at > passage.onset):
            tracks, _ = recording.call_between(passage.onset - 0.2, committed.at if committed else passage.end)
            yield "microphone", passage.user, tracks[:, 0]
        if started and passage.heard:
            yield "speaker", passage.heard, recording.call_between(started.started, passage.end + 0.1)[0][:, 1]
            pieces = [e for e in recording.events if isinstance(e, ev.AudioReady) and e.reply == started.reply]
            if pieces:
                speech = np.concatenate([recording.speech(piece) for piece in pieces])
                yield "speech.pcm", passage.heard, Resampler(pieces[0].rate, RATE)(speech, last=True)


def guess(whisper, audio):
    """At full volume, and with none of the filters that keep the agent from hearing words in noise."""
    loud = (audio[:LONGEST] * (20_000 / max(1, np.abs(audio.astype(int)).max()))).astype(np.int16)
    return whisper._tokens.text(whisper.window(loud).decode(whisper._prompt, ()).ids)  # noqa: SLF001


def found(texts, guesses):
    pairs = zip(texts, guesses, strict=True)
    return sum((Counter(normalised(text)) & Counter(normalised(guess)) for text, guess in pairs), Counter())


def words(args, scratch):
    human = list(human_calls(args.speech, args.calls, scratch)) if args.speech else []
    clips = defaultdict(list)
    for number, folder in enumerate([*human, *find_recordings(args.recordings)]):
        copy = scratch / f"redacted-{number}"
        assert cli.run(["trim", str(folder), "--redact", "-o", str(copy)]) == 0
        pairs = zip(clips_of(Recording(folder)), clips_of(Recording(copy)), strict=True)
        for (track, text, before), (*_, after) in pairs:
            clips["human" if folder in human else "named", track].append((text, before, after))
    print("| Model | Calls | Track | Words | Found before | Found after | By chance | Which |")
    for model in args.models:
        whisper = Whisper(load_profile(overrides={"asr.model": model}).asr, "en", Scheduler(), threads=1)
        for (calls, track), rows in clips.items():
            texts = [row[0] for row in rows]
            before, after = ([guess(whisper, row[side]) for row in rows] for side in (1, 2))
            # The same guesses, held against the words of each other clip.
            chance = np.mean([found(texts, after[n:] + after[:n]).total() for n in range(1, len(after))])
            figures = len(normalised(" ".join(texts))), found(texts, before).total(), found(texts, after).total()
            cells = model, calls, track, *figures, f"{chance:.1f}", dict(found(texts, after))
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def sweep(args, scratch):
    logging.disable()  # tools and providers fail on purpose
    faults = 0
    for seed in range(args.first, args.first + args.calls):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            try:
                record_random_call(Path(folder) / "call", seed)
                check_redaction(Path(folder) / "call", Path(folder) / "copy")
            except Exception as error:
                faults += 1
                print(f"seed {seed}: {error!r:.300}", flush=True)
    print(f"{args.calls} calls, {faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    listening, sweeping = jobs.add_parser("words"), jobs.add_parser("sweep")
    listening.add_argument("recordings", nargs="*", type=Path)
    listening.add_argument("--speech", type=Path, help="a manifest of human turns, from which calls are made")
    listening.add_argument("--calls", type=int, default=5)
    listening.add_argument("--models", nargs="+", default=["openai/whisper-base", "openai/whisper-small"])
    listening.set_defaults(job=words)
    sweeping.add_argument("--calls", type=int, default=500)
    sweeping.add_argument("--first", type=int, default=0)
    sweeping.set_defaults(job=sweep)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.job(args, Path(scratch))

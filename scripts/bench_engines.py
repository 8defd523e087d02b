"""Measures the local engines: word errors against full windows, speculative decoding, and what listening costs.

.venv/bin/python scripts/bench_engines.py windows MANIFEST
.venv/bin/python scripts/bench_engines.py speculation [DRAFT_MODEL...]
.venv/bin/python scripts/bench_engines.py memory [MINUTES]
.venv/bin/python scripts/bench_engines.py resting
"""

import itertools
import mmap
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anyio
import ctranslate2
import meter
import numpy as np
from bench_conversation import CALLS
from make_demo import caller_voice

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, to_float
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.providers.local.mel import log_mel
from voiceagent.providers.local.whisper_tokens import Tokens
from voiceagent.providers.local.whisper_weights import fetch
from voiceagent.transports.caller import Caller, Line
from voiceagent.tuning.hearing import hear
from voiceagent.tuning.manifest import read_manifest
from voiceagent.tuning.score import wer
from voiceagent.tuning.wer import word_error_rate

QUESTIONS = ["What is the capital of France?", "How do I make tea?", "Name a museum.", "Tell me about the moon."] * 2


async def windows(manifest):
    """The same weights as they are usually run: the whole clip in 30 s, by CTranslate2's own greedy decoder."""
    rows, profile = [row for row in read_manifest(Path(manifest)) if row[1].transcript], load_profile()
    folder, pairs = fetch(profile.asr.model), []
    model, tokens = ctranslate2.models.Whisper(str(folder), compute_type="int8"), Tokens(folder)
    prompt = ["<|startoftranscript|>", *["<|en|>", "<|transcribe|>"] * model.is_multilingual, "<|notimestamps|>"]
    for path, row in rows:
        audio = to_float(read_audio(path))[: 30 * RATE]
        features = log_mel(np.pad(audio, (0, 30 * RATE - len(audio))), model.n_mels)[None]
        [result] = model.generate(ctranslate2.StorageView.from_array(features), [prompt], beam_size=1)
        pairs.append((row.transcript, tokens.text(result.sequences_ids[0])))
    ours = wer(await hear(rows, profile, lambda: None))
    print(f"{len(rows)} turns: WER {ours:.1%} on short windows, {word_error_rate(pairs):.1%} on 30 s")


async def speculation(*drafts):
    for draft in ("", *(drafts or ["ngram"])):
        profile, paces = load_profile("default", {"llm.draft_model": draft, "llm.temperature": 0}), []
        async with open_stages(profile, ["llm"]) as made:
            await made["llm"].ready()
            messages = [ev.Message("system", profile.instructions)]
            for question in QUESTIONS:
                messages.append(ev.Message("user", question))
                began = time.monotonic()
                tokens = [(time.monotonic(), t) async for t in made["llm"].generate(messages, ()) if isinstance(t, str)]
                messages.append(ev.Message("assistant", "".join(text for _, text in tokens)))
                paces.append((tokens[-1][0] - began) / len(tokens))
        print(f"{draft or 'none':<40}{statistics.median(paces) * 1000:5.1f} ms a token, reading included", flush=True)


async def memory(minutes=60):
    """A call in real time with a question every 17 s or so, with llama.cpp's process counted in. Linux."""
    caller, turns = Caller(await anyio.to_thread.run_sync(questions)), 0
    async with Agent() as agent, agent.converse(caller) as conversation:
        start = due = anyio.current_time()
        async for event in conversation:
            turns += isinstance(event, ev.Committed)
            if isinstance(event, ev.Notice | ev.Committed | ev.ReplyEnded):
                print(getattr(event, "heard", None) or getattr(event, "text", ""), file=sys.stderr)
            if event.at >= due:
                pages = sum(int((process / "statm").read_text().split()[1]) for process in family(os.getpid()))
                print(f"{(due - start) / 60:4.0f} min{turns:5} turns{pages * mmap.PAGESIZE / 1e6:7.0f} MB", flush=True)
                if (due := due + 60) > start + float(minutes) * 60 + 1:
                    return


def questions():
    """Synthesised in another process, whose memory is not the agent's."""
    with ProcessPoolExecutor(1) as other:
        return [Line(clip, after_s=15) for clip in other.submit(_spoken_questions).result()] * 100


def _spoken_questions():
    speak = caller_voice("en_US-john-medium")
    return [speak(question) for call in CALLS.values() for question, _ in call]


async def resting():
    """How soon `talk` listens, and what it then costs in a silent room. Linux, with PulseAudio."""

    def cpu_seconds():
        stats = [(process / "stat").read_text().rpartition(")")[2].split() for process in family(agent.pid)]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    with meter.sound_server(None) as env:
        room = meter.Room(env, meter.background(None, 0, []), None)
        for run in range(3):
            began = time.monotonic()
            talk = [sys.executable, "-m", "voiceagent", "talk"]
            agent = subprocess.Popen(talk, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            agent.stdout.readline()
            print(f"Listening after {time.monotonic() - began:.1f} s", flush=True)
            if run == 2:
                time.sleep(15)
                before = cpu_seconds()
                time.sleep(20)
                print(f"In silence: {(cpu_seconds() - before) / 20:.1%} of a core")
            agent.terminate()
            agent.wait()
            time.sleep(8)  # llama.cpp ends once it has loaded
        room.close()


def family(pid):
    children = (task.read_text().split() for task in Path(f"/proc/{pid}/task").glob("*/children"))
    return [Path(f"/proc/{member}") for member in (pid, *itertools.chain(*children))]


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (windows, speculation, memory, resting)}
    anyio.run(jobs[sys.argv[1]], *sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in jobs else sys.exit(__doc__)

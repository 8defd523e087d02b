"""Measures how far the latencies that `import` reads are from the truth.

bench_import.py SPEECH_FOLDER     Calls put together from real turns, a synthesised agent and known gaps
bench_import.py KEPT_FOLDER       The calls that `bench_peers.py --keep` saved, against the meter's own figures
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import anyio
import numpy as np
import soundfile
import soxr
from make_demo import caller_voice

from voiceagent.analysis.summary import Report
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import AUDIBLE, RATE, first_above, to_float
from voiceagent.importing.importer import import_call
from voiceagent.profile_files import load_profile
from voiceagent.recording.reader import Recording

REPLIES = (
    "Sure, I can help with that. What is the name on the account?",
    "Thank you. One moment, please.",
    "Here it is. The total comes to four dollars.",
    "Fine. Is there anything else?",
)
SPEECH_DB = -24
ROW = "{:<24}{:>7}{:>7}{:>8}{:>13}{:>8}{:>7}"


def at_level(audio, level_db, measured):
    return audio * 10 ** (level_db / 20) / measured.std()


def made_up(speech, count, seed):
    """Both tracks, and for each turn when it ends and how long the gap is."""
    chance, speak = random.Random(seed), caller_voice(load_profile().tts.model)
    replies = [speak(text) for text in REPLIES]
    manifests = speech / "turns/sentences.jsonl", speech / "conversation/manifest.jsonl"
    rows = [(path.parent, json.loads(line)) for path in manifests for line in path.read_text().splitlines()]
    tracks, truth, now = np.zeros((2, count * 40 * RATE)), [], RATE
    for folder, row in chance.sample(rows, count):
        start, end = (round(row[f"speech_{edge}_ms"] * RATE / 1000) for edge in ("start", "end"))
        turn, reply, gap_ms = (
            to_float(read_audio(folder / row["file"])),
            chance.choice(replies),
            chance.randint(250, 2500),
        )
        tracks[0, now : now + len(turn)] += at_level(turn, SPEECH_DB, turn[start:end])
        truth.append(((now + end) / RATE, gap_ms))
        now += end + gap_ms * RATE // 1000 - first_above(reply, AUDIBLE)
        tracks[1, now : now + len(reply)] = to_float(reply)
        now += len(reply) + RATE // 2
    return tracks[:, : now + RATE], truth


def conditions(speech, caller, agent):
    def noise(name, snr_db):
        sound = np.resize(to_float(read_audio(speech / f"noise/{name}.flac")), len(caller))
        return at_level(sound, SPEECH_DB - snr_db, sound)

    def late(track, seconds, gain_db):
        return np.pad(track, (round(seconds * RATE), 0))[: len(track)] * 10 ** (gain_db / 20)

    def phone(track):
        narrow = soxr.resample(track, RATE, 8000)
        companded = np.round(np.sign(narrow) * np.log1p(255 * abs(narrow)) / np.log(256) * 127) / 127
        return soxr.resample(np.sign(companded) * (256 ** abs(companded) - 1) / 255, 8000, RATE)[: len(track)]

    room = json.loads((speech / "rooms/manifest.jsonl").read_text().splitlines()[0])["file"]
    size = len(agent) + RATE
    rung = np.fft.irfft(np.fft.rfft(agent, size) * np.fft.rfft(to_float(read_audio(speech / "rooms" / room)), size))
    rung = rung[: len(agent)] * agent.std() / rung.std()
    yield "clean", caller, agent
    yield "phone", phone(caller), phone(agent)
    yield "quiet, -25 dB", caller / 18, agent / 18
    yield "caller: cafe 15 dB", caller + noise("cafe", 15), agent
    yield "caller: street 10 dB", caller + noise("street", 10), agent
    yield "agent: cafe 15 dB", caller, agent + noise("cafe", 15)
    yield "agent: music 15 dB", caller, agent + noise("music", 15)
    yield "room echo -12 dB", caller + late(rung, 0.1, -12), agent
    yield "phone echo 600 ms", phone(caller + late(np.tanh(4 * agent) / 4, 0.6, -15)), phone(agent)
    yield "crosstalk -18 dB", caller + late(agent, 0, -18), agent + late(caller, 0, -18)


def imported(audio):
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(import_call, audio, Path(scratch, "call"), "right", load_profile(), iter)
        return Report().add_recording(Recording(Path(scratch, "call")))


def show(name, turns, errors, expected):
    sizes = np.abs(errors)
    close = f"{(sizes <= 100).sum()}/{expected}"
    print(ROW.format(name, expected, len(turns), len(errors), close, round(np.median(sizes)), sizes.max()), flush=True)
    print("   ", *(f"{error:+}" for error in errors))


def known_gaps(speech, count, seed, only):
    tracks, truth = made_up(speech, count, seed)
    for name, caller, agent in conditions(speech, *tracks):
        if only in name:
            with tempfile.NamedTemporaryFile(suffix=".wav") as file:
                soundfile.write(file.name, np.clip(np.stack([caller, agent], axis=1), -1, 1), RATE)
                turns = imported(Path(file.name))
            nearest = [(min(turns, key=lambda turn: abs(turn.speech_end - end)), gap_ms) for end, gap_ms in truth]
            show(name, turns, [turn.latency_ms - ms for turn, ms in nearest if turn.latency_ms is not None], count)


def under_the_meter(kept):
    for audio in sorted(kept.glob("*.wav")):
        rows, turns = json.loads(audio.with_suffix(".json").read_text())["rows"], imported(audio)
        if len(rows) != len(turns):
            print(f"{audio.stem}: the meter spoke {len(rows)} turns, and {len(turns)} were imported")
            continue
        both = [(row.get("latency_ms"), turn.latency_ms) for row, turn in zip(rows, turns, strict=True)]
        errors = [ours - theirs for theirs, ours in both if None not in (theirs, ours)]
        show(audio.stem, turns, errors, sum("latency_ms" in row for row in rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="which turns are drawn")
    parser.add_argument("--only", default="", help="part of a condition's name")
    args = parser.parse_args()
    print(ROW.format("Errors in ms", "gaps", "turns", "timed", "within 100", "median", "most"))
    if (args.folder / "turns").is_dir():
        known_gaps(args.folder, args.turns, args.seed, args.only)
    else:
        under_the_meter(args.folder)

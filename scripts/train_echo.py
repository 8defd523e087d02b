"""Trains voiceagent/hearing/room/weights.npz on made-up rooms. It needs PyTorch, and a quarter of an hour.

.venv/bin/python scripts/train_echo.py SPEECH_FOLDER WORK_FOLDER

docs/hearing.md names the data. No measured room is used, nor a turn that the meter speaks, so both can test it.
"""

import json
import pickle
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import soxr
import torch
from simulated_rooms import Director, Sounds, spoken
from torch import nn

from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import FRAME, RATE, from_float, to_float
from voiceagent.hearing import room
from voiceagent.hearing.room.filter import Remainder
from voiceagent.profile_files import load_profile
from voiceagent.providers.local.piper import Piper
from voiceagent.providers.local.scheduler import Scheduler

VOICES = {"en_US-ljspeech-medium": 60, "en_US-john-medium": 30, "en_GB-cori-high": 10}  # sentences by each
SCENES = {2: 2400, 20: 360}  # by their seconds: a call's first moments are the hardest
PIECE, BATCH, EPOCHS, WIDTH = 200, 24, 32, 64
FALSE_ALARM_COST = 4


def synthesised(speech, work):
    """Sentences in each voice."""
    if not (stored := work / "far.pk").exists():
        dialogues = map(json.loads, (speech / "text/taskmaster4.train.jsonl").read_text().splitlines())
        lines = [text for row in dialogues for who, text in row["turns"] if who == "assistant" and 30 < len(text) < 140]
        made = {}
        for name, count in VOICES.items():
            voice = Piper(load_profile("default", {"tts.model": name}).tts, Scheduler(), 2)
            sentences = (list(voice.pieces(line)) for line in random.Random(0).sample(lines, count))
            made[name] = [
                soxr.resample(to_float(np.concatenate([piece.samples for piece in pieces])), pieces[0].rate, RATE)
                for pieces in sentences
            ]
        stored.write_bytes(pickle.dumps(made))
    return [sentence for sentences in pickle.loads(stored.read_bytes()).values() for sentence in sentences]


@cache
def sounds(speech, work):
    read = [clip for name in ("wideband", "mandarin") for clip in spoken(speech / name / "manifest.jsonl")]
    users = [
        *spoken(speech / "turns/manifest.jsonl", ("orders", "hvb")),
        *spoken(speech / "conversation/manifest.jsonl"),
    ]
    noises = [to_float(read_audio(file)) for file in sorted(speech.glob("noise/*.flac"))]
    return Sounds(synthesised(speech, work) * 2 + read, users + read, noises)


def example(speech, work, seconds, seed):
    """Each frame's clues; and the power of the echo that is left, of the user and of the noise."""
    scene = Director(sounds(speech, work), seed * 100 + seconds).scene(seconds)
    mic = to_float(from_float(scene.echo + scene.user + scene.noise)).reshape(-1, FRAME)
    lefts, clues = zip(
        *map(Remainder().process, mic, to_float(from_float(scene.speaker)).reshape(-1, FRAME), strict=True), strict=True
    )
    parts = np.concatenate(lefts) - scene.user - scene.noise, scene.user, scene.noise
    powers = np.stack([(part.reshape(-1, FRAME) ** 2).mean(axis=1) for part in parts], axis=1)
    by_band, overall = (np.array(kind, np.float16) for kind in zip(*clues, strict=True))
    return by_band, overall, powers.astype(np.float32)


def examples(speech, work, seconds):
    if not (stored := work / f"scenes-{seconds}.npz").exists():
        sounds(speech, work)
        with ProcessPoolExecutor() as pool:
            made = list(pool.map(partial(example, speech, work, seconds), range(SCENES[seconds]), chunksize=10))
        np.savez(stored, *map(np.stack, zip(*made, strict=True)))
    return [torch.from_numpy(part) for part in np.load(stored).values()]


class Network(nn.Module):
    def __init__(self, bands, clues, overall):
        super().__init__()
        self.clue, self.band = nn.Linear(clues, 16), nn.Linear(16, 4)
        self.frame = nn.Linear(4 * bands + overall, WIDTH)
        self.memory = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.verdict = nn.Linear(2 * WIDTH, 2)

    def forward(self, by_band, overall, state):
        bands = self.band(self.clue(by_band).relu_()).relu_()
        frame = self.frame(torch.cat([bands.flatten(2), overall], 2)).relu_()
        remembered, state = self.memory(frame, state)
        return self.verdict(torch.cat([remembered, frame], 2)), state.detach()

    def save(self):
        weights = {name: value.numpy() for name, value in self.state_dict().items()}
        for kind in ("weight", "bias"):
            weights[f"forth.{kind}"] = weights.pop(f"memory.{kind}_ih_l0")
            weights[f"back.{kind}"] = weights.pop(f"memory.{kind}_hh_l0")
        np.savez(Path(room.__file__).with_name("weights.npz"), **weights)


def loss(verdicts, powers):
    """Echo counts where the VAD would notice it, and not inside the user's words, which are known by then.

    The second output, how much of the frame is no echo, is there only to help it learn.
    """
    (odds, kept), (echo, user, noise) = verdicts.unbind(2), powers.unbind(2)
    noise = noise + 1e-7
    lately = nn.functional.max_pool1d(nn.functional.pad(user, (11, 0)), 12, 1)
    speaking = (user > 4 * noise) & (user > echo / 4)
    only_echo = (echo > 3 * noise) & (lately < echo / 30)
    only_noise = ~speaking & (echo < noise / 4)
    weight = speaking + FALSE_ALARM_COST * only_echo + 0.1 * only_noise
    verdict = nn.functional.binary_cross_entropy_with_logits(odds, (~only_echo).float(), weight)
    share = ((user + noise) / (user + noise + echo)).sqrt()
    return verdict + 0.5 * nn.functional.binary_cross_entropy_with_logits(kept, share, 1 + 2 * speaking.float())


def batches(data):
    """Pieces of long and short scenes, shuffled, but each scene's in order. Yields its scenes' key, and the piece."""
    groups = [(seconds, rows) for seconds in data for rows in torch.randperm(SCENES[seconds]).split(BATCH)]
    order = [number for number, (seconds, _) in enumerate(groups) for _ in range(seconds * 100 // PIECE)]
    done = dict.fromkeys(order, 0)
    for number in random.sample(order, len(order)):
        (seconds, rows), start = groups[number], done[number]
        done[number] += PIECE
        yield number, [part[rows, start : start + PIECE].float() for part in data[seconds]]


def train(data):
    by_band, overall, _ = data[min(data)]
    network = Network(*by_band.shape[2:], overall.shape[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = EPOCHS * sum(seconds * 100 // PIECE * -(-count // BATCH) for seconds, count in SCENES.items())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.1)
    for epoch in range(EPOCHS):
        states, losses = {}, []
        for key, (by_band, overall, powers) in batches(data):
            verdicts, states[key] = network(by_band, overall, states.get(key))
            cost = loss(verdicts, powers)
            optimiser.zero_grad()
            cost.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
            losses.append(cost.item())
        print(f"Epoch {epoch + 1}: loss {np.mean(losses):.4f}", flush=True)
    network.save()


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    train({seconds: examples(Path(sys.argv[1]), Path(sys.argv[2]), seconds) for seconds in SCENES})

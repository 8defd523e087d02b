"""Fits the weights that read "unfinished" off Whisper's encoder. For train_endpointer.py."""

from typing import NamedTuple

import numpy as np

from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, from_float, to_float
from voiceagent.profile_files import load_profile
from voiceagent.providers.local.scheduler import Scheduler, cores
from voiceagent.providers.local.whisper import Whisper

LONGEST_S, PREROLL_S, PAUSE_S = 8, 0.4, 0.1
REAL_PAUSE_S = 0.2
PULL = 400


class Example(NamedTuple):
    pause: int  # its id()
    fold: int
    goes_on: bool
    weight: float
    noisy: bool
    ending: np.ndarray


def endings(turns, noise_folder):
    """For each turn, each pause as it was and, if it is a real one, in noise and noticed at another moment."""
    whisper, random = Whisper(load_profile().asr, "en", Scheduler(), cores()), np.random.default_rng(0)
    noises = [to_float(read_audio(file)) for file in sorted(noise_folder.glob("*.flac"))]

    def before(audio, pause, pause_s):
        start = max(0, pause.start - min(pause.evidence.spoken_s + PREROLL_S, LONGEST_S))
        return audio[round(start * RATE) : round((pause.start + pause_s) * RATE)]

    def in_noise(audio):
        noise = noises[random.integers(len(noises))]
        looped = np.resize(np.roll(noise, random.integers(len(noise))), len(audio))
        return from_float(
            to_float(audio) + looped * to_float(audio).std() / noise.std() * 10 ** random.uniform(-1.2, -0.5)
        )

    for path, trial in turns:
        audio, found = read_audio(path), []
        for pause in trial.pauses:
            found.append((pause, False, whisper.window(before(audio, pause, PAUSE_S)).ending()))
            if pause.noticed_end - pause.start >= REAL_PAUSE_S:
                noisy = in_noise(before(audio, pause, random.uniform(0, 0.2)))
                found.append((pause, True, whisper.window(noisy).ending()))
        yield found


def labelled(found, trial, fold, weight):
    for pause, noisy, ending in found:
        is_real = pause.noticed_end - pause.start >= REAL_PAUSE_S
        yield Example(id(pause), fold, pause.noticed_end < trial.end, weight * is_real, noisy, ending)


def fit(examples):
    """Logistic regression, with the bias last."""
    values = np.array([example.ending for example in examples], float)
    goes_on, counts = np.transpose([(example.goes_on, example.weight) for example in examples])
    mean, spread = values.mean(axis=0), values.std(axis=0)
    values = np.column_stack([(values - mean) / spread, np.ones(len(values))])
    weights, pull = np.zeros(values.shape[1]), np.append(np.full(len(mean), PULL), 0.01)
    for _ in range(7):
        chance = 1 / (1 + np.exp(-values @ weights))
        slope = values.T @ ((chance - goes_on) * counts) + pull * weights
        weights -= np.linalg.solve((values.T * chance * (1 - chance) * counts) @ values + np.diag(pull), slope)
    scaled = weights[:-1] / spread
    return np.append(scaled, weights[-1] - scaled @ mean)


def out_of_fold(examples):
    """The log-odds at each pause as it was, by its id()."""
    odds = {}
    for fold in {example.fold for example in examples}:
        weights = fit([example for example in examples if example.fold != fold and example.weight])
        held_out = [example for example in examples if example.fold == fold and not example.noisy]
        odds |= {example.pause: float(np.append(example.ending, 1) @ weights) for example in held_out}
    return odds

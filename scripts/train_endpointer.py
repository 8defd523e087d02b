"""Trains the endpointer's "conversation" weights, and prints out-of-fold figures, with no speaker in two folds.

.venv/bin/python scripts/train_endpointer.py SPEECH_FOLDER [PROFILE...]

The folder holds turns/, conversation/ and mandarin/, each with a manifest; noise/; and dialogue transcripts as
text/*.train.jsonl. docs/turns.md names the data. Afterwards raise the version in voiceagent/tuning/hearing.py.
"""

import json
import math
import sys
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import anyio
import ending_probe
import numpy as np

from voiceagent import turns
from voiceagent.profile_files import load_profile
from voiceagent.providers.local import whisper_ending
from voiceagent.tuning.hearing import hear
from voiceagent.tuning.manifest import read_manifest
from voiceagent.tuning.score import fixed_timer, matching_timer, score
from voiceagent.turns.endpointing import log_odds, wait_for_odds
from voiceagent.turns.signs import cues, word_features

FOLDS = 10
KEPT_WORDS = 2500
SILENCES_S = (0.2, 0.3, 0.45, 0.65, 1, 1.5)
CONVERSATION = {"hvb": 3}  # such turns count this many times, since there are few of them
# Set by reasoning, and held near it: the speech has few thinking pauses, and few examples of each of these.
BELIEFS = {
    "filler": 4,
    "dangling word": 3.5,
    "unlikely last words": 1.5,
    "closing word": -1,
    "asked to dictate": 0.7,
    "announced dictation": 3.5,
    "asked to tell": 1,
    "answered yes or no": -1.5,
    "only a greeting": 1.5,
    "only an introduction": 4,
    "request made": -0.7,
    "part of an address": 3,
    "whole address": -3,
    "amount or time": -2,
    "brief answer": -1.5,
    "farewell": -1.5,
    "stranded word": -4,
    "agreed to tell": 3,
}
MANDARIN_PATIENCE = 0.4  # in log-odds: it is known from so few turns, and all of them read
PULL, PULL_TO_BELIEF = 8, 60


def sigmoid(odds):
    return 1 / (1 + np.exp(-odds))


def finished_turns(folder):
    for path in sorted(folder.glob("*.train.jsonl")):
        for row in map(json.loads, path.read_text().splitlines()):
            yield from (text for who, text in row.get("turns", ()) if who == "user")
            yield from (text for *_, text, label in row.get("segments", ()) if label == "end")
            yield from [row["text"]] if "text" in row else []


def train_words(folder):
    """A whole turn is an end, and each of its beginnings is not. Both kinds weigh the same."""
    examples = []
    for words in filter(None, map(str.split, finished_turns(folder))):
        examples += [(word_features(" ".join(words[:n])), n < len(words)) for n in range(1, len(words) + 1)]
    counts = Counter(name for names, _ in examples for name in names)
    goes_on = np.array([label for _, label in examples])
    share = np.where(goes_on, 1 / goes_on.mean(), 1 / (1 - goes_on.mean())) / 2

    def fit(names):
        index = {name: n for n, name in enumerate(names, 1)}  # 0 is for all the rest, and stays 0
        rows = np.array([[index[""], *(index.get(name, 0) for name in found)] for found, _ in examples])
        weights, squares = np.zeros(len(index) + 1), 1e-6
        for _ in range(200):
            errors = (sigmoid(weights[rows].sum(axis=1)) - goes_on) * share
            slope = np.bincount(rows.ravel(), np.repeat(errors, rows.shape[1]), len(weights)) + 4 * weights
            squares += slope**2
            weights[1:] -= (0.5 * slope / np.sqrt(squares))[1:]
        return dict(zip(names, weights[1:], strict=True))

    every = fit(["", *(name for name, count in counts.items() if count >= 4)])
    useful = sorted(every.keys() - {""}, key=lambda name: (-abs(every[name]) * counts[name] ** 0.5, name))
    return {name: round(weight, 2) for name, weight in fit(["", *sorted(useful[:KEPT_WORDS])]).items()}


def labelled(trials, silence_s=SILENCES_S[0]):
    """Each pause that lasts this long, and whether the turn went on after it."""
    for trial in trials:
        for pause in trial.pauses:
            if pause.noticed_end - pause.start >= silence_s:
                yield trial, pause, pause.noticed_end < trial.end


def train_cues(trials, language, words, beliefs=BELIEFS, held=BELIEFS):
    """Logistic regression, by Newton's method. A pause counts again at each length it reaches: long ones matter."""
    found = {id(pause): cues(pause.evidence, language, words) for _, pause, _ in labelled(trials)}
    rows = [
        (
            found[id(pause)] | {"silence": math.log(silence_s / SILENCES_S[0])},
            goes_on,
            CONVERSATION.get(trial.source, 1),
        )
        for silence_s in SILENCES_S
        for trial, pause, goes_on in labelled(trials, silence_s)
    ]
    names = sorted({*rows[0][0], *beliefs})
    values = np.array([[found.get(name, 0) for name in names] for found, *_ in rows], float)
    goes_on, counts = np.transpose([row[1:] for row in rows])
    belief = np.array([beliefs.get(name, 0) for name in names], float)
    pulls = {"bias": 0.01, "silence": 0.01} | dict.fromkeys(held, PULL_TO_BELIEF)
    pull = np.array([pulls.get(name, PULL) for name in names])
    weights = np.zeros(len(names))
    for _ in range(15):
        chance = sigmoid(values @ weights)
        slope = values.T @ ((chance - goes_on) * counts) + pull * (weights - belief)
        weights -= np.linalg.solve((values.T * chance * (1 - chance) * counts) @ values + np.diag(pull), slope)
    return {name: round(weight, 3) for name, weight in zip(names, weights, strict=True)}


def with_odds(trials, odds_of):
    """The same trials, as if the recogniser had given these odds at each pause."""
    return [
        replace(trial, pauses=[replace(p, evidence=replace(p.evidence, unfinished=odds_of(p))) for p in trial.pauses])
        for trial in trials
    ]


def train(trials, words):
    english, mandarin = ([trial for trial in trials if trial.language == code] for code in ("en", "zh"))
    plain = with_odds(english, lambda _: None)
    other = train_cues(plain, "", words)
    # There is too little Mandarin to start from nothing, and none of its turns is short.
    chinese = train_cues(mandarin, "zh", words, beliefs=other, held=[*BELIEFS, "length", "full stop"])
    return {
        "en, with its sound": train_cues(english, "en", words),
        "en": train_cues(plain, "en", words),
        "zh": chinese | {"bias": round(chinese["bias"] + MANDARIN_PATIENCE, 3)},
        "other": other,
        "words": words,
    }


def fold_of(trial):
    return zlib.crc32(trial.speaker.encode()) % FOLDS


def out_of_fold(trials, by_fold, language=None):
    """The log-odds at each pause, by its id(), from weights that never heard its speaker."""
    return {
        id(pause): log_odds(pause.evidence, language or trial.language, by_fold[fold_of(trial)])[0]
        for trial in trials
        for pause in trial.pauses
    }


def print_scores(title, trials, odds, settings):
    print(f"\n{title:<32}{'turns':>6}{'cut off':>9}{'p50':>6}{'mean':>6}{'timer':>7}")
    for source in sorted({trial.source for trial in trials}):
        chosen = [trial for trial in trials if trial.source == source]
        got = score(chosen, lambda _, pause: wait_for_odds(odds[id(pause)], settings))
        timer = fixed_timer(chosen, matching_timer(chosen, got)).mean_ms
        print(f"{source:<32}{got.turns:>6}{got.cut_off_rate:>9.1%}{got.p50_ms:>6}{got.mean_ms:>6}{timer:>7}")


def print_calibration(trials, odds):
    chance, goes_on = np.transpose([(sigmoid(odds[id(pause)]), label) for _, pause, label in labelled(trials)])
    print(f"\n{'pauses':>6}{'predicted':>11}{'went on':>9}")
    bands = np.digitize(chance, [0.1, 0.3, 0.5, 0.7, 0.9])
    for inside in (bands == band for band in np.unique(bands)):
        print(f"{inside.sum():>6}{chance[inside].mean():>11.0%}{goes_on[inside].mean():>9.0%}")


def prepare(speech):
    """The trials, with the ending probe's odds out of fold; and that probe, trained on all of them."""
    rows = [
        row for name in ("conversation", "turns", "mandarin") for row in read_manifest(speech / name / "manifest.jsonl")
    ]
    trials = anyio.run(hear, rows, load_profile(), lambda: None)
    english = [(path, trial) for (path, _), trial in zip(rows, trials, strict=True) if trial.language == "en"]
    examples = [
        example
        for (_, trial), found in zip(english, ending_probe.endings(english, speech / "noise"), strict=True)
        for example in ending_probe.labelled(found, trial, fold_of(trial), CONVERSATION.get(trial.source, 1))
    ]
    odds = ending_probe.out_of_fold(examples)
    return with_odds(trials, lambda pause: odds.get(id(pause))), ending_probe.fit(examples)


if __name__ == "__main__":
    speech = Path(sys.argv[1])
    (trials, probe), words = prepare(speech), train_words(speech / "text")
    np.save(whisper_ending.WEIGHTS, probe.astype(np.float32))
    shipped = Path(turns.__file__).with_name("weights") / "conversation.json"
    shipped.write_text(json.dumps(train(trials, words), indent=0) + "\n")

    by_fold = [train([trial for trial in trials if fold_of(trial) != fold], words) for fold in range(FOLDS)]
    profiles, by_words = [*map(load_profile, sys.argv[2:] or ["default"])], with_odds(trials, lambda _: None)
    print_calibration(trials, out_of_fold(trials, by_fold))
    for profile in profiles:
        print_scores(profile.name, trials, out_of_fold(trials, by_fold), profile.endpointing)
    print_scores("with another recogniser", by_words, out_of_fold(by_words, by_fold), profiles[0].endpointing)
    print_scores("in a language with no cues", by_words, out_of_fold(by_words, by_fold, "xx"), profiles[0].endpointing)

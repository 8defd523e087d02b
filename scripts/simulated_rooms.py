"""Made-up calls over made-up rooms, with each part of the microphone's sound known. For train_echo.py."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import FRAME, RATE, to_float
from voiceagent.testing.scripted import babble


class Sounds(NamedTuple):
    agents: list
    users: list
    noises: list


class Scene(NamedTuple):
    speaker: np.ndarray
    echo: np.ndarray
    user: np.ndarray
    noise: np.ndarray


def spoken(manifest: Path, leave_out=()):
    """Each row's speech, without the silence around it."""
    for row in map(json.loads, manifest.read_text("utf-8").splitlines()):
        if row.get("source") not in leave_out:
            start = max(0, row["speech_start_ms"] - 20)
            yield to_float(read_audio(manifest.parent / row["file"])[start * 16 : (row["speech_end_ms"] + 40) * 16])


def convolved(audio, response):
    size = 1 << (len(audio) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(response, size))[: len(audio)]


def at_level(audio, db):
    return audio * 10 ** (db / 20) / (audio.std() + 1e-9)


class Director:
    def __init__(self, sounds: Sounds, seed: int):
        self._sounds, self._random = sounds, np.random.default_rng(seed)
        self._between = self._random.uniform

    def scene(self, seconds: float) -> Scene:
        length = round(seconds * RATE)
        speaker, user = self._conversation(length)
        if self._chance(0.3):
            user = convolved(user, self._room(0, self._between(-3, 15)))
        return Scene(speaker, self._echo(speaker), user, self._noise(length))

    def _chance(self, share):
        return self._random.random() < share

    def _conversation(self, length):
        speaker, user = np.zeros((2, length + 30 * RATE))
        agent_db, user_db, at = self._between(-30, -15), self._between(-36, -17), int(self._between(0, FRAME))
        agent_babbles = self._chance(0.12)
        while at < length:
            reply = at_level(self._voice(self._sounds.agents, agent_babbles, 210), agent_db + self._between(-2, 2))
            if self._chance(0.25):  # an opening word, or a reply that is stopped
                reply = reply[: round(self._between(0.3, 1.5) * RATE)]
            free = at + len(reply)
            if self._chance(0.65):
                over = self._between(0, 0.9 * RATE if self._chance(0.6) else len(reply) + 0.4 * RATE)
                words = self._voice(self._sounds.users, self._chance(0.6 if agent_babbles else 0.03), 120)
                words = at_level(words, user_db + self._between(-7, 4))[: round(self._between(0.3, 2.5) * RATE)]
                user[at + int(over) :][: len(words)] += words
                if self._chance(0.6):
                    reply = reply[: int(over + self._between(0.08, 0.7) * RATE)]
                free = at + len(reply)
            speaker[at:free] = reply
            at = free + round(self._between(0.05, 1) * RATE)
        return speaker[:length], user[:length]

    def _voice(self, clips, babbles, pitch):
        if babbles:
            return to_float(babble(self._between(0.3, 4), pitch * self._between(0.9, 1.2), str(self._between())))
        clip = clips[self._random.integers(len(clips))][: 8 * RATE]
        clip = soxr.resample(clip, RATE * self._between(0.85, 1.18), RATE, "LQ")
        return convolved(clip, self._coloured(np.eye(1, 64, 16)[0], 3))

    def _coloured(self, audio, spread_db):
        spectrum = np.fft.rfft(audio)
        knots = np.array([0, 150, 300, 600, 1200, 2400, 4800, 8000])
        gains_db = np.interp(np.fft.rfftfreq(len(audio), 1 / RATE), knots, self._random.normal(0, spread_db, 8))
        return np.fft.irfft(spectrum * 10 ** (gains_db / 20), len(audio))

    def _room(self, delay, direct_db):
        time = np.arange(round(self._between(0.4, 0.9) * RATE)) / RATE
        ring_s = self._between(0.15, 1)
        dull = np.convolve(self._random.normal(size=len(time)), np.hanning(9) / 2, "same")
        bright = self._random.normal(size=len(time)) * 10 ** (-3 * time / ring_s / self._between(0.5, 1))
        density = np.minimum(1, 0.02 + (time / self._between(0.005, 0.06)) ** 2)
        tail = (bright + dull * 10 ** (-3 * time / ring_s)) * (self._random.random(len(time)) < density) / density**0.4
        tail *= 10 ** (-direct_db / 20) / np.linalg.norm(tail)
        tail[0] = 1
        response = self._coloured(np.pad(tail, (32, 0)), self._between(0, 7))
        response /= np.sqrt(np.mean(abs(np.fft.rfft(response, RATE))[200:4000] ** 2))
        return np.pad(response, (delay, 0))

    def _path(self):
        delay = int(self._between(0.005, 0.32) * RATE)
        gain = 10 ** ((self._between(-8, 8) if self._chance(0.6) else self._between(-36, -8)) / 20)
        if self._chance(0.18):  # headphones
            return np.zeros(1)
        return gain * (
            np.eye(1, delay + 1, delay)[0] if self._chance(0.15) else self._room(delay, self._between(-20, 15))
        )

    def _echo(self, speaker):
        if self._chance(0.25):  # a small speaker distorts
            limit = abs(speaker).max() * self._between(0.3, 1.5)
            speaker = limit * np.tanh(speaker / limit) + self._between(0, 0.2) * speaker**2 / limit
        if self._chance(0.15):  # two devices' clocks drift apart
            drifted = soxr.resample(speaker, RATE, RATE * (1 + self._between(-1e-4, 1e-4)))
            speaker = np.resize(drifted, len(speaker))
        path = self._path()
        echo = convolved(speaker, path)
        if len(speaker) > 6 * RATE and self._chance(0.35):
            slipped = np.roll(np.pad(path, (0, 700)), int(self._between(-min(600, abs(path).argmax()), 600)))
            changed = [slipped, slipped, path * 10 ** self._between(-0.5, 0.5), self._path()][self._random.integers(4)]
            at = int(self._between(3 * RATE, len(speaker) - 3 * RATE))
            echo[at:] = convolved(speaker, changed)[at:]
        return echo

    def _noise(self, length):
        hiss = at_level(self._coloured(self._random.normal(size=length), 6), self._between(-85, -52))
        if self._chance(0.7):
            return hiss * self._chance(0.85)
        sound = self._sounds.noises[self._random.integers(len(self._sounds.noises))]
        return hiss + at_level(
            np.resize(np.roll(sound, self._random.integers(len(sound))), length), self._between(-60, -37)
        )

"""A language in which each word is a pitch, so that the simulated recogniser hears only what it was really sent."""

import numpy as np

from voiceagent.audio.frames import RATE, from_float, to_float
from voiceagent.testing.scripted import WORD_S

WORDS = ["Please", "tell", "me", "about", "your", "last", "big", "project.", "book", "it.", "and", "stop."]
_WINDOW = RATE // 10


def speak(text):
    """Neighbouring words must differ."""
    time = np.arange(round(WORD_S * RATE)) / RATE
    rhythm = np.maximum(0.55 - 0.45 * np.cos(2 * np.pi * time / WORD_S), 0.15)
    phases = [2 * np.pi * _pitch(WORDS.index(word)) * time for word in text.split()]
    sounds = [0.12 * rhythm * sum(np.sin(n * p) / n for n in range(1, 16)) for p in phases]
    if text.endswith("."):  # the voice falls, too softly to be a word
        sounds.append(0.03 * sum(np.sin(n * 2 * np.pi * 100 * time[:_WINDOW]) / n for n in range(1, 16)))
    return from_float(np.concatenate(sounds))


class Ear:
    def __init__(self):
        self.words = []  # each with the second at which it was recognised
        self.samples = 0
        self.last_sound = 0.0
        self._unheard = np.zeros(0, np.int16)
        self._previous = None

    @property
    def seconds(self):
        return self.samples / RATE

    def hear(self, data):
        self.samples += len(data) // 2
        self._unheard = np.concatenate([self._unheard, np.frombuffer(data, np.int16)])
        while len(self._unheard) >= _WINDOW:
            window, self._unheard = to_float(self._unheard[:_WINDOW]), self._unheard[_WINDOW:]
            end = (self.samples - len(self._unheard)) / RATE
            if window.std() > 0.005:
                self.last_sound = end
            if window.std() > 0.05:  # the middle of a word
                spectrum = abs(np.fft.rfft(window))
                word = WORDS[int(np.argmax([spectrum[_pitch(n) // 10] for n in range(len(WORDS))]))]
                self.words += [(word, end)] * (word != self._previous)
                self._previous = word
            elif window.std() < 0.005:
                self._previous = None


def _pitch(number):
    return 130 + 10 * number

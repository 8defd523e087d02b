"""Stands in for synthesised speech: silence as long, with one click that becomes audible at the very same sample."""

from collections import defaultdict

import numpy as np

from voiceagent import events as ev
from voiceagent.audio.frames import AUDIBLE, Floats, Resampler, Samples, first_above, from_float, silence
from voiceagent.recording.reader import Recording

_RISE_S = 0.001  # to the audible level
_TRIAL_LEVEL = 0.5  # of full scale


class Pulses:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._speaker_rate = recording.header.speaker_rate
        self._runs: dict[int, list[ev.AudioReady]] = {}  # by the id() of their first piece
        self._unsent: dict[int, Samples] = {}  # of each reply's click
        under_way: dict[int, list[ev.AudioReady]] = defaultdict(list)
        for event in recording.events:
            if isinstance(event, ev.TTSRequested):
                under_way[event.reply] = []
            elif isinstance(event, ev.AudioReady):
                run = under_way[event.reply]
                if not run or run[0].rate != event.rate:  # the player resamples each run afresh
                    run = under_way[event.reply] = self._runs[id(event)] = []
                run.append(event)

    def instead_of(self, piece: ev.AudioReady) -> bytes:
        """For each of the recording's pieces, in order."""
        if run := self._runs.get(id(piece)):
            self._unsent[piece.reply] = self._click(run)
        count, unsent = len(self._recording.speech(piece)), self._unsent[piece.reply]
        self._unsent[piece.reply] = unsent[count:]
        return np.concatenate([unsent[:count], silence(max(0, count - len(unsent)))]).tobytes()

    def _click(self, run: list[ev.AudioReady]) -> Samples:
        rate, speech = run[0].rate, np.concatenate([self._recording.speech(piece) for piece in run])
        audible = first_above(self._sounded(speech, rate), AUDIBLE)
        if audible is None:
            return silence(0)
        shape = _triangle(audible / self._speaker_rate, rate)[: len(speech)]
        sounded = self._sounded(from_float(shape * _TRIAL_LEVEL), rate) / _TRIAL_LEVEL
        # Just so loud that it passes the audible level between the sample before and that one.
        before = sounded[audible - 1] if audible else 0
        return from_float(shape * AUDIBLE / np.mean([before, sounded[audible]]))

    def _sounded(self, samples: Samples, rate: int) -> Samples:
        return Resampler(rate, self._speaker_rate)(samples, last=True)


def _triangle(rising_s: float, rate: int) -> Floats:
    """It is a third of the way up at that moment."""
    third_s = min(_RISE_S, rising_s + 1 / rate)
    peak_s = rising_s + 2 * third_s
    time = np.arange(round((peak_s + 3 * third_s + _RISE_S) * rate)) / rate
    return np.maximum(0, 1 - np.abs(time - peak_s) / (3 * third_s))

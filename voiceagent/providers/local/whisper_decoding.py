"""Greedy decoding of one window of audio, on the CPU or on a GPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import ctranslate2
import numpy as np

from voiceagent.audio.frames import RATE, Floats, Samples, silence, to_float
from voiceagent.inference import session
from voiceagent.providers.local import whisper_graphs
from voiceagent.providers.local.mel import log_mel
from voiceagent.providers.local.store import converted, read_json
from voiceagent.providers.local.whisper_ending import ending
from voiceagent.providers.local.whisper_tokens import Tokens

_WHOLE = 30 * RATE  # what Whisper was trained on
_PADDING = RATE  # of silence that the encoder gets after the audio; its cost follows the window's length
_FRAME = RATE // 50
_THINNED = 2  # the encoder hears as well with every other frame of the silence; the decoder needs them all
_HISS = 1.5e-4
_TOKENS_A_SECOND = 10
_LONGEST_GUESS = 32
_SURE_OF_THE_END, _SURE_OF_MORE = -0.15, -0.9  # log-probabilities
_FEWEST_MORE_WORDS = 3


class Decoded(NamedTuple):
    ids: list[int]
    log_probabilities: list[float]
    no_speech: float


class Window(Protocol):
    def decode(self, prompt: list[int], earlier: Sequence[int]) -> Decoded:
        """The tokens of an `earlier` transcript make it quicker, and do not change what is heard."""

    def score(self, prompt: list[int], ids: list[int]) -> float:
        """The log-probability of these tokens."""

    def ending(self) -> Floats | None:
        """What the encoder made of the audio's last moments, if that can be had."""


class WholeWindow:
    """All 30 s, by CTranslate2 itself, which is the quicker on a GPU."""

    def __init__(self, model: Any, audio: Samples) -> None:
        self._model = model
        self._encoded = model.encode(ctranslate2.StorageView.from_array(_features(audio, _WHOLE, model.n_mels)))
        self._most = _most_tokens(audio)

    def decode(self, prompt: list[int], earlier: Sequence[int]) -> Decoded:
        options = {"beam_size": 1, "return_scores": True, "return_no_speech_prob": True}
        [result] = self._model.generate(self._encoded, [prompt], max_length=2 * (len(prompt) + self._most), **options)
        ids = result.sequences_ids[0]
        return Decoded(ids, [result.scores[0]] * len(ids), result.no_speech_prob)

    def score(self, prompt: list[int], ids: list[int]) -> float:
        [aligned] = self._model.align(self._encoded, prompt[:-1], [ids], _WHOLE // 160)
        return float(np.log(np.maximum(aligned.text_token_probs, 1e-12)).sum())

    def ending(self) -> None:
        return None


class Stepwise:
    """Encodes only the audio and a little silence, and checks an earlier transcript's tokens many at a time.

    On so short a window Whisper mishears, and repeats itself. So both its halves also attend to the rest of the 30 s,
    as it was worked out once for pure silence.
    """

    def __init__(self, folder: Path, tokens: Tokens, threads: int) -> None:
        graphs, config = whisper_graphs.fetch(folder), read_json(folder / "config.json")
        self._listen, self._step = (session(graphs / name, threads) for name in ("listen.onnx", "step.onnx"))
        self._names = [given.name for given in self._step.get_inputs()]
        _, heads, _, size = self._step.get_inputs()[-1].shape
        self._nothing = np.zeros((1, heads, 0, size), np.float32)
        stored = converted("whisper-silence", folder / "model.bin", self._encode_silence)
        self._silence, self._encoder_silence = (np.load(stored / name, "r") for name in ("heard.npy", "own.npy"))
        self._no_past = [self._nothing] * len(self._silence)
        self._heard, self._heard_frames = np.array(self._silence), 0
        self._tokens = tokens
        self._never = [id for id in config.get("suppress_ids") or () if id < tokens.end]
        self._most = 0
        self._wanted: Callable[[], bool] = lambda: True

    def window(self, audio: Samples, wanted: Callable[[], bool]) -> Window:
        """It lasts until the next one, and decodes only as long as it is `wanted`."""
        frames = min(len(audio) + _PADDING, _WHOLE) // _FRAME
        parts, _ = self._hear(audio, frames, list(self._encoder_silence[:, :, :, frames // _THINNED :]))
        stale = slice(frames, max(frames, self._heard_frames))
        self._heard[:, :, :, stale] = self._silence[:, :, :, stale]
        for whole, part in zip(self._heard, parts, strict=True):
            whole[:, :, :frames] = part
        self._heard_frames, self._most, self._wanted = frames, _most_tokens(audio), wanted
        return self

    def decode(self, prompt: list[int], earlier: Sequence[int]) -> Decoded:
        ids, scores, no_speech, unread, past = list[int](), list[float](), 0.0, prompt, self._no_past
        pressed_at = None
        while self._wanted():
            guess = _guess(ids, earlier)[: self._most - len(ids)]
            # Whether there is speech is read off where the transcript starts.
            first = len(unread) - 1 if ids else prompt.index(self._tokens.start)
            rows, present = self._run(unread + guess, past, first)
            if not ids:
                no_speech = float(np.exp(_log_softmax(rows[0])[self._tokens.no_speech]))
            for row, guessed in zip(rows[-len(guess) - 1 :], [*guess, None], strict=True):
                chances = self._allowed(row)
                token = int(chances.argmax())
                if token == self._tokens.end and pressed_at is None and self._hesitates(ids, chances[token]):
                    pressed_at, token = len(ids), int(chances[:token].argmax())
                if token == self._tokens.end or len(ids) >= self._most:
                    kept = len(ids) if pressed_at is None or self._is_borne_out(ids, scores, pressed_at) else pressed_at
                    return Decoded(ids[:kept], scores[:kept], no_speech)
                ids.append(token)
                scores.append(float(chances[token]))
                if token != guessed:
                    break
            past, unread = [part[:, :, : len(prompt) + len(ids) - 1] for part in present], ids[-1:]
        return Decoded([], [], no_speech)

    def _hesitates(self, ids: list[int], of_ending: float) -> bool:
        """Whisper tends to stop where another voice takes over, though with less than its usual certainty."""
        return of_ending < _SURE_OF_THE_END and self._tokens.text(ids[-1:]) in (".", "?", "!")

    def _is_borne_out(self, ids: list[int], scores: list[float], start: int) -> bool:
        before, more = (self._tokens.text(part).lower().strip(" .?!") for part in (ids[:start], ids[start:]))
        is_new = len(more.split()) >= _FEWEST_MORE_WORDS and more not in before
        return is_new and float(np.mean(scores[start:])) > _SURE_OF_MORE

    def score(self, prompt: list[int], ids: list[int]) -> float:
        rows, _ = self._run(prompt + ids[:-1], self._no_past, len(prompt) - 1)
        return sum(float(self._allowed(row)[id]) for row, id in zip(rows, ids, strict=True))

    def ending(self) -> Floats:
        return ending(self._heard[-1][0], self._heard_frames - _PADDING // _FRAME)

    def _run(self, ids: list[int], past: list[Any], first: int) -> tuple[Any, list[Any]]:
        """The logits from position `first` on."""
        positions = past[0].shape[2] + np.arange(len(ids), dtype=np.int64)
        inputs = [np.array([ids], np.int64), positions[None], np.arange(first, len(ids), dtype=np.int64)]
        logits, *present = self._step.run(None, dict(zip(self._names, [*inputs, *self._heard, *past], strict=True)))
        return logits[0], present

    def _allowed(self, logits: Any) -> Any:
        text = logits[: self._tokens.end + 1]
        text[self._never] = -np.inf
        return _log_softmax(text)

    def _hear(self, audio: Samples, frames: int, silence_after: list[Any]) -> tuple[list[Any], list[Any]]:
        """What the decoder attends to, and what the encoder itself did."""
        given = self._listen.get_inputs()
        inputs = [_features(audio, frames * _FRAME, given[0].shape[1]), np.arange(frames, dtype=np.int64)[None]]
        outputs = self._listen.run(None, dict(zip((one.name for one in given), inputs + silence_after, strict=True)))
        return outputs[: -len(silence_after)], outputs[-len(silence_after) :]

    def _encode_silence(self, target: Path) -> None:
        nothing = [self._nothing] * (len(self._listen.get_inputs()) - 2)
        heard, own = self._hear(silence(RATE // 100), _WHOLE // _FRAME, nothing)
        np.save(target / "heard.npy", np.stack(heard))
        np.save(target / "own.npy", np.stack(own)[:, :, :, ::_THINNED])


def _features(audio: Samples, length: int, bands: int) -> Any:
    # A noise gate's or a file's exact zeros, right beside a word, make Whisper doubt the word.
    hiss = np.random.default_rng(0).standard_normal(len(audio), np.float32) * _HISS
    padded = np.pad((to_float(audio) + hiss)[:length], (0, max(0, length - len(audio))))
    return log_mel(padded, bands)[None]


def _guess(ids: list[int], earlier: Sequence[int]) -> list[int]:
    """What followed the latest token last time."""
    places = [n + 1 for n, token in enumerate(earlier) if [token] == ids[-1:]] if ids else [0]
    start = min(places, key=lambda place: abs(place - len(ids)), default=len(earlier))
    return list(earlier[start : start + _LONGEST_GUESS])


def _most_tokens(audio: Samples) -> int:
    return min(220, round(6 + len(audio) / RATE * _TOKENS_A_SECOND))


def _log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())

"""Passes audio that is already whole through the real VAD and a recogniser. Time is the position in the audio."""

import itertools
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace

import anyio

from voiceagent.audio.frames import FRAME, RATE, Samples, silence
from voiceagent.audio.ports import Captured
from voiceagent.errors import VoiceAgentError, first_leaf
from voiceagent.events import SpeechStarted, SpeechStopped, Transcript
from voiceagent.hearing.listener import Frame
from voiceagent.hearing.recognition import LONGEST_TAIL_S
from voiceagent.profile import Profile
from voiceagent.providers.protocols import ASR, Hypothesis, Utterance

SpeechEdge = SpeechStarted | SpeechStopped
TAIL = 2 * RATE + FRAME  # of silence after the audio, so that even the longest `vad.pause_ms` is reached


def for_finals_only(profile: Profile) -> Profile:
    return profile.model_copy(update={"asr": profile.asr.model_copy(update={"partial_ms": 0, "fallback": ""})})


def alone(mic: Samples, start: float = 0) -> Captured:
    return Captured(start, mic, silence(len(mic)))


def settled_edges(frames: Iterable[Frame]) -> list[SpeechEdge]:
    """Starts and pauses by turns, without what the VAD took back."""
    edges: list[SpeechEdge] = []
    for edge in (replace(frame.edge, at=frame.end) for frame in frames if frame.edge):
        if isinstance(edge, SpeechStopped) and edge.background:
            while edges and _moment(edges[-1]) > edge.speech_end + 1e-6:
                edges.pop()
            if not edges or isinstance(edges[-1], SpeechStopped):  # none of that sound was speech
                continue
        edges.append(edge)
    return edges


def _moment(edge: SpeechEdge) -> float:
    return edge.onset + FRAME / RATE if isinstance(edge, SpeechStarted) else edge.speech_end


def pause_to_pause(edges: Iterable[SpeechEdge], start: float) -> list[slice]:
    """The pieces of audio that the recogniser is given for one turn."""
    ends = [min(edge.at, edge.speech_end + LONGEST_TAIL_S) for edge in edges if isinstance(edge, SpeechStopped)]
    cuts = (round(moment * RATE) for moment in [max(0, start), *ends])
    return [slice(first, last) for first, last in itertools.pairwise(cuts)]


async def recognise_pieces(asr: ASR, pieces: Iterable[Samples], timeout_s: float, origin: object) -> list[Hypothesis]:
    """All the words so far, after each piece."""
    utterance, finals = Utterance(anyio.current_time()), list[Hypothesis]()
    try:
        async with aclosing(asr.transcribe(utterance)) as hypotheses:
            for piece in pieces:
                utterance.append(piece)
                utterance.mark_pause()
                with anyio.fail_after(10 * timeout_s + len(piece) / RATE):
                    while not ((heard := await anext(hypotheses)).final and heard.covers >= utterance.length):
                        pass
                finals.append(heard)
    except Exception as error:
        cause = str(first_leaf(error)) or "no transcript came in time"
        raise VoiceAgentError(f"{origin}: the ASR failed: {cause}") from None
    return finals


def as_transcript(heard: Hypothesis, turn: int, at: float) -> Transcript:
    return Transcript(at, turn, heard.text, True, at, heard.confidence, heard.turn_over, heard.unfinished)

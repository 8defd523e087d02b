"""Moves each turn's end to the user's last syllable in the recording."""

from voiceagent.hearing.speech_end import last_syllable, true_speech_end
from voiceagent.recording.reader import Recording
from voiceagent.turns.timing import Turn

__all__ = ["last_syllable", "refine_speech_ends"]


def refine_speech_ends(turns: list[Turn], recording: Recording) -> None:
    if recording.header.imported:  # its ends were found offline already, and better in noise
        return
    for turn in turns:
        turn.speech_end = true_speech_end(turn, recording.call_between)

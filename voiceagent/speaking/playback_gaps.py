"""Decides which silences inside a reply are gaps."""

from collections.abc import Iterable

from voiceagent.audio.ports import Played

MIN_GAP_S = 0.025  # less than this is jitter in the speaker's reports
MIN_GAP_AFTER_TOOL_S = 1.0  # up to this, the answer to a tool's result follows an ordinary pause
CUE_REPLY_ID = 0

type Interval = tuple[float, float]


def get_silence(previous: Played, current: Played, rate: int) -> Interval:
    """Return the interval in which nothing was played between two reports of one reply."""
    return previous.at, current.at - (current.position - previous.position) / rate


def get_played_interval(played: Played, rate: int) -> Interval:
    """Return the interval in which a cue has sounded so far."""
    return played.at - played.position / rate, played.at


def measure_gap_after_tool(silence: Interval, excused: Iterable[Interval]) -> float:
    """Return the seconds of `silence` outside the `excused` intervals, or 0 if that is an ordinary pause.

    An interval is excused if a tool ran or a cue sounded in it.
    """
    position, end = silence
    seconds = 0.0
    for excused_start, excused_end in sorted([*excused, (end, end)]):
        seconds += max(0, min(excused_start, end) - position)
        position = max(position, excused_end)
    return seconds if seconds > MIN_GAP_AFTER_TOOL_S else 0

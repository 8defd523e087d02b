"""Silences after a tool call: which are gaps, in new recordings and in those that have no event for them."""

import json
from pathlib import Path

import anyio
import pytest

from voiceagent import Conversation
from voiceagent import events as ev
from voiceagent.analysis.tool_gaps import get_events_with_tool_gaps
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, replay

OPENING_S = 0.9  # of "Let me look."


class DelayedLLM:
    """Calls `track`, and waits for each of `delays_s` after a result: before calling again, or before answering."""

    def __init__(self, *delays_s):
        self.delays_s = delays_s

    async def generate(self, messages, tools):
        result_count = sum(message.role == "tool" for message in messages)
        if result_count:
            await anyio.sleep(self.delays_s[result_count - 1])
        else:
            yield "Let me look. "
        yield ev.ToolCall(str(result_count), "track", "{}") if result_count < len(self.delays_s) else "It is sent."


def get_gaps_s(events):
    return [event.seconds for event in events if isinstance(event, ev.PlaybackGap)]


@pytest.mark.parametrize(
    ("tool_s", "says", "delays_s", "settings", "expected_s"),
    [
        pytest.param(0, "", [6], {}, [6 - OPENING_S], id="quick tool"),
        pytest.param(4, "", [0.3], {}, [], id="slow tool"),
        pytest.param(4, "", [3], {}, [3], id="slow tool and slow LLM"),
        pytest.param(0, "", [5, 0.1], {}, [5.1 - OPENING_S], id="slow LLM between two tools"),
        pytest.param(4, "Found it.", [3], {}, [3], id="tool that speaks"),
        pytest.param(2.5, "", [0.3], {"cues.holding_phrase": "Please hold on while I look that up."}, [], id="cue"),
    ],
)
def test_silence_outside_a_tools_run_is_a_gap(tmp_path, tool_s, says, delays_s, settings, expected_s):
    async def track(conversation: Conversation) -> str:
        """Find the parcel."""
        await anyio.sleep(tool_s)
        if says:
            await conversation.say(says)
        return "Sent."

    call = Call(llm=DelayedLLM(*delays_s), tools=[track], settings=settings, record=tmp_path)
    call.user_says("Where is my parcel?")
    gaps_s = get_gaps_s(call.events(ev.Event))
    assert bool(call.events(ev.CuePlayed)) == bool(settings)
    assert gaps_s == pytest.approx(expected_s, abs=0.5)
    assert get_gaps_s(get_events_with_tool_gaps(Recording(tmp_path))) == gaps_s
    assert replay(tmp_path).same

    path = tmp_path / "events.jsonl"
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "PlaybackGap" not in line))
    assert get_gaps_s(get_events_with_tool_gaps(Recording(tmp_path))) == pytest.approx(gaps_s, abs=0.02)


def test_recording_without_the_event_shows_its_gap_and_replays_unchanged(command):
    directory = Path(__file__).parents[1] / "examples/calls/refund"
    assert not get_gaps_s(Recording(directory).events)
    report = json.loads(command("report", directory, "--json")[1])
    assert [turn["gaps_ms"] for turn in report["turns"]] == [[pytest.approx(11_640, abs=20)], [], []]
    assert replay(directory).same

import itertools
import stat
from pathlib import Path

import pytest
from busy_machine import busy_machine
from test_exact_replay import record

from voiceagent import Agent, BadInput
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, replay

RELEASED = Path(__file__).parent / "released/adc939b"


def price() -> str:
    """Say what it costs."""
    return "Four dollars."


AGENT = Agent("You sell tea.", tools=[price], greeting="Tea shop.")


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("call")
    replies = "One, two, three, four, five, six.", ev.ToolCall("1", "price", "{}"), "It is four.", "Fine.", "Bye."
    call = Call(*replies, agent=AGENT, echo_db=-12, record=folder)
    call.user_says("Count.")
    call.user_says("Stop, what is the price?", when_agent_reaches="four")
    call.user_types("Too much.")
    call.user_says("Goodbye then.")
    assert [turn.interrupted for turn in call.turns] == [True, False, False, False]
    return folder


def story(turns):
    return [(turn.user, turn.heard, turn.latency_ms, turn.first(ev.LLMRequested).messages) for turn in turns]


@pytest.mark.parametrize(("first", "last"), list(itertools.combinations_with_replacement(range(1, 5), 2)))
def test_any_turns_replay_alone_with_the_history_that_they_had(call, tmp_path, command, first, last):
    assert command("trim", call, "--turns", f"{first}-{last}", "-o", tmp_path / "cut")[0] == 0
    result = replay(tmp_path / "cut", agent=AGENT)
    assert result.same
    assert story(result.turns) == story(Turns(Recording(call).events).turns[first - 1 : last])


@pytest.mark.parametrize("seed", range(4))
def test_so_does_each_turn_of_a_call_on_a_busy_machine(tmp_path, command, seed):
    with busy_machine(seed):
        _, events = record(tmp_path / "call", seed)
    for number, turn in enumerate(Turns(events).turns, 1):
        before = [type(event) for event in events if event.at < turn.onset]
        if before.count(ev.ToolStarted) == before.count(ev.ToolEnded):  # what a running tool has asked is lost
            assert command("trim", tmp_path / "call", "--turns", number, "-o", tmp_path / str(number))[0] == 0


def test_a_trimmed_call_can_be_trimmed_again_and_sees_a_changed_agent(call, tmp_path, command):
    command("trim", call, "--turns", "2-", "-o", tmp_path / "a")
    assert command("trim", tmp_path / "a", "--turns", "3", "-o", tmp_path / "b")[0] == 0
    assert replay(tmp_path / "b").turns[0].user == "Goodbye then."
    changes = replay(tmp_path / "b", agent=Agent("You sell rum.", greeting="Tea shop.")).changes
    assert {change.what for change in changes} == {"instructions", "tool price"}
    with pytest.raises(BadInput, match="middle of a call"):
        replay(tmp_path / "b", agent=AGENT, run_tools=True)


@pytest.mark.parametrize("old", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_a_whole_call_of_the_first_release_becomes_compact_and_private(old, tmp_path, command):
    assert command("trim", old, "-o", tmp_path / "new")[0] == 0
    assert Recording(tmp_path / "new").events == Recording(old).events
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


@pytest.mark.parametrize(("turns", "said"), [("3-9", "has 4 turns"), ("0", "has 4"), ("3-2", "has 4"), ("x", "3-5")])
def test_wrong_turns_are_named_and_leave_nothing(call, tmp_path, command, turns, said):
    status, _, err = command("trim", call, "--turns", turns, "-o", tmp_path / "cut")
    assert (status, list(tmp_path.iterdir())) == (2, []) and said in err


@pytest.mark.parametrize(
    ("turns", "text", "warning"),
    [("4", "Too much.", "from before turn 4"), ("1", "Stop,", "the start of turn 2"), ("1-3", "Goodbye", None)],
)
def test_words_of_other_turns_are_absent_or_named_with_the_way_to_remove_them(
    call, tmp_path, command, turns, text, warning
):
    status, _, err = command("trim", call, "--turns", turns, "-o", tmp_path / "cut")
    assert (status, text in (tmp_path / "cut/events.jsonl").read_text()) == (0, bool(warning))
    assert (warning in err and "--redact" in err) if warning else not err
    assert command("trim", call, "--turns", turns, "--redact", "-o", tmp_path / "redacted")[::2] == (0, "")
    assert text not in (tmp_path / "redacted/events.jsonl").read_text()


def test_turns_that_continue_past_max_turn_s_can_be_trimmed(tmp_path, command):
    call = Call("Yes.", settings={"endpointing.max_turn_s": 2.5}, record=tmp_path / "call")
    call.user_says(" ".join(f"word{number}" for number in range(20)))
    assert len(call.turns) == 3
    for number in (1, 2, 3):
        status, out, _ = command("trim", tmp_path / "call", "--turns", number, "-o", tmp_path / str(number))
        assert (status, "1 of 3 turns" in out) == (0, True)


@pytest.mark.parametrize(
    ("text", "cue", "max_turn_s"),
    [("Billing.", "can", 120), ("My number is 4 1 5 5 5", "else", 120), ("a b c d e f g h i j k l m n", "six", 2)],
    ids=["ends over a closing question", "outlasts the reply", "is kept during the next reply"],
)
def test_speech_over_an_uninterruptible_reply_can_be_trimmed(tmp_path, command, text, cue, max_turn_s):
    settings = {"interruptions.enabled": False, "endpointing.max_turn_s": max_turn_s, "audio.echo_cancellation": False}
    call = Call("Until six. What else can I do?", settings=settings, record=tmp_path / "call")
    call.user_says("Open late?")
    call.user_says(text, when_agent_reaches=cue)
    assert " ".join(turn.user for turn in call.turns[1:]) == text
    for number in range(1, len(call.turns) + 1):
        assert command("trim", tmp_path / "call", "--turns", number, "-o", tmp_path / str(number))[0] == 0


def test_nothing_is_overwritten(call, command):
    status, _, err = command("trim", call, "-o", call)
    assert status == 2 and "already exists" in err

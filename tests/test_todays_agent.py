"""Today's code on yesterday's call."""

import asyncio
import json
import time

import pytest

from voiceagent import Agent, BadInput, Conversation
from voiceagent.cli.target import chosen_agent
from voiceagent.events import ToolCall
from voiceagent.testing import Call, ScriptedLLM, replay, replay_tests

SOURCE = """
from voiceagent import Agent, Conversation

def price(item: str) -> str:
    "Say what an item costs."
    open(__file__ + ".ran", "w").close()
    return "Four dollars."

def desk() -> Agent:
    "Hand over."
    return Agent("You are the desk.", greeting="Desk here.")

async def welcome(conversation):
    await conversation.say(f"Hello, {conversation.caller['name']}.")

agent = Agent(
    "You sell tea.",
    tools=[price, desk],
    on_start=welcome,
    before_reply=lambda turn: "(Be kind.)",
    settings={"endpointing.mode": "fixed", "endpointing.max_ms": 600},
)
"""


@pytest.fixture
def tea(tmp_path, command):
    """Replays a recorded call with the agent's source edited."""
    source = tmp_path / "tea.py"
    source.write_text(SOURCE)
    replies = "Hello.", ToolCall("1", "price", '{"item": "tea"}'), "It is four.", ToolCall("2", "desk", "{}"), "Yes?"
    agent = chosen_agent(f"{source}:agent", None, {})
    call = Call(*replies, agent=agent, caller={"name": "Ann"}, settings={"vad.start_ms": 40}, record=tmp_path / "call")
    for line in ("Hi.", "What does tea cost?", "The desk, please."):
        call.user_says(line)
    assert len(call.turns) == 3
    (tmp_path / "tea.py.ran").unlink()

    def edited(old, new, *flags):
        assert old in SOURCE
        path = tmp_path / f"tea{len(list(tmp_path.iterdir()))}.py"
        path.write_text(SOURCE.replace(old, new))
        status, out, err = command("replay", tmp_path / "call", "--agent", f"{path}:agent", *flags)
        return status, out + err

    return edited


def test_the_same_agent_changes_nothing_and_its_tools_run_only_when_asked_for(tea, tmp_path):
    assert tea("", "")[0] == 0
    assert not list(tmp_path.glob("*.ran"))
    assert tea("", "", "--run-tools")[0] == 0
    assert list(tmp_path.glob("*.ran"))


@pytest.mark.parametrize(
    ("old", "new", "turn", "said"),
    [
        ("You sell tea.", "You sell rum.", 1, "instructions: 'You sell tea.' -> 'You sell rum.'"),
        ("[price, desk]", "[desk]", 2, "tool price: 'Say what an item costs.' -> None (removed)"),
        ("item: str", "thing: str", 2, "(its arguments)"),
        ("an item costs", "it costs", 2, "(its description)"),
        ('max_ms": 600', 'max_ms": 900', 1, "commit_ms: 600 -> 900"),
        (', "endpointing.max_ms": 600', "", 1, "no turn ends here now"),
    ],
)
def test_a_change_to_the_agent_is_named_with_its_turn(tea, old, new, turn, said):
    status, out = tea(old, new)
    assert status == 1
    assert out.partition(said)[0].rpartition("\n  turn ")[2].startswith(f"{turn}, at")
    assert said in out


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Four dollars.", "Five dollars.", """result of price({"item": "tea"}): 'Four dollars.' -> 'Five dollars.'"""),
        ('return "Four dollars."', "return 1 / 0", "-> 'Error: division by zero'"),
        ("You are the desk.", "You are rude.", "instructions: 'You are the desk.' -> 'You are rude.'"),
        ("Hello, {", "Go away, {", "Go away, Ann."),
        ("await conversation.say", "str", "SayRequested('Hello, Ann.', True)\" -> None"),
        ("(Be kind.)", "(Be curt.)", "note of before_reply: '(Be kind.)' -> '(Be curt.)'"),
        ("on_start=welcome,", "on_start=welcome, on_end=lambda _: 1 / 0,", "on_end failed: ZeroDivisionError"),
    ],
)
def test_what_its_code_does_is_a_change_once_it_is_run(tea, old, new, said):
    assert tea(old, new)[0] == 0
    status, out = tea(old, new, "--run-tools")
    assert status == 1 and said in out


def test_an_accepted_setting_becomes_the_agents_own(tea):
    assert tea('max_ms": 600', 'max_ms": 900', "--update")[0] == 0
    assert tea('max_ms": 600', 'max_ms": 900', "--run-tools")[0] == 0
    assert "900 -> 600" in tea("", "")[1]


def test_a_default_that_has_changed_since_the_call_is_no_change(tmp_path):
    call = Call(agent=Agent("Hi."), record=tmp_path)
    call.user_says("Hello.")
    assert call.turns
    header, *lines = (tmp_path / "events.jsonl").read_text().splitlines()
    header = json.loads(header)
    header["profile"]["llm"]["model"] = "last/year"
    (tmp_path / "events.jsonl").write_text("\n".join([json.dumps(header), *lines]))
    assert replay(tmp_path, agent=Agent("Hi.")).same


def test_a_tool_that_waits_for_the_world_takes_its_recorded_time(tmp_path):
    waits = iter([0, 0.1])

    async def look(conversation: Conversation) -> str:
        """Look."""
        await asyncio.to_thread(time.sleep, next(waits))
        return await conversation.keys(2)

    agent = Agent(tools=[look], settings={"keypad.record": True})
    call = Call(ToolCall("1", "look", "{}"), "Thanks.", agent=agent, record=tmp_path)
    call.user_says("Look.")
    call.user_presses("42")
    assert call.history[-2].text == "42"
    assert list(replay(tmp_path, agent=agent, run_tools=True, tolerance_ms=0).lines()) == []


def test_a_failure_gives_the_command_that_shows_it(tea, tmp_path, monkeypatch):
    (tmp_path / "rum.py").write_text(SOURCE.replace("sell tea", "sell rum"))
    monkeypatch.syspath_prepend(tmp_path)
    from rum import agent

    with pytest.raises(pytest.fail.Exception) as failure:
        replay_tests(tmp_path / "call", agent=agent)(tmp_path / "call")
    assert str(failure.value).endswith(f"voiceagent replay {tmp_path}/call --agent {tmp_path}/rum.py:agent")


def test_tools_cannot_run_without_an_agent(tea, tmp_path, command):
    assert command("replay", tmp_path / "call", "--run-tools")[0] == 2
    with pytest.raises(BadInput, match="name the agent"):
        replay(tmp_path / "call", run_tools=True)


def test_a_profile_leaves_echo_to_whom_the_transport_left_it(tmp_path):
    call = Call(settings={"audio.echo_cancellation": False}, record=tmp_path)
    call.user_says("Hello.")
    assert call.turns
    assert not replay(tmp_path, profile="patient").profile.audio.echo_cancellation


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"idle.hang_up_s": 1}, "idle.hang_up_s"),
        ({"keypad.as_turns": False}, "keypad.as_turns"),
        ({"cues.tone": False}, "cues"),
    ],
)
def test_keys_silence_and_cues_are_part_of_the_agent(tmp_path, setting, said):
    async def pin(conversation: Conversation) -> str:
        """Take a PIN."""
        return await conversation.keys(4)

    own = {"keypad.as_turns": True, "keypad.record": True, "cues.tone": True}
    agent = Agent(tools=[pin], settings=own)
    call = Call(
        llm=ScriptedLLM(ToolCall("1", "pin", "{}"), "Thanks.", first_token_ms=900), agent=agent, record=tmp_path
    )
    call.user_presses("4417#")
    call.user_presses("9999#")
    assert call.history[-2].text == "9999"
    assert replay(tmp_path, agent=agent, run_tools=True).same
    assert said in [
        change.what for change in replay(tmp_path, agent=Agent(tools=[pin], settings=own | setting)).changes
    ]

"""What `replay --update` refuses to accept, and when `--fill` repeats an `ask`."""

import contextlib
import itertools
import json

import pytest

from voiceagent.cli.target import named_agent
from voiceagent.events import ToolCall
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS

SOURCE = """
from dataclasses import dataclass
from voiceagent import Agent, Conversation

@dataclass
class Score:
    points: int

def find_price() -> str:
    "Look up the price."
    return "Four."

def log_turn(turn):
    assert turn.text != "Hello."

async def save(conversation):
    await conversation.ask("Score the call.", Score)

agent = Agent(tools=[find_price], on_turn=log_turn, on_end=save)
"""


class FillingLLM(ScriptedLLM):
    async def extract(self, prompt, schema):
        self.requests.append(schema)
        return '{"points": 3, "comment": "Fine."}'


@pytest.fixture
def llm(monkeypatch):
    llm = FillingLLM("Filled in.", first_token_ms=0, token_ms=0)

    @contextlib.asynccontextmanager
    async def open_stages(*_, **__):
        yield {"llm": llm, "tts": ScriptedTTS(0)}

    monkeypatch.setattr("voiceagent.assemble.open_stages", open_stages)
    return llm


@pytest.fixture
def rerun(tmp_path, command, llm):
    """Record a call whose `on_turn` fails once, and return a function that replays it with the source edited."""
    paths = (tmp_path / f"agent{number}.py" for number in itertools.count())

    def write_agent(source):
        (path := next(paths)).write_text(source)
        return f"{path}:agent"

    agent = named_agent(write_agent(SOURCE), None, {})
    replies = "Hi.", ToolCall("1", "find_price", "{}"), "It is four.", '{"points": 5}'
    call = Call(*replies, agent=agent, record=tmp_path / "call")
    call.user_types("Hello.")
    call.user_types("The price?")
    assert len(call.turns) == 2

    def rerun(old, new, *flags):
        assert old in SOURCE
        target = write_agent(SOURCE.replace(old, new))
        status, out, err = command("replay", tmp_path / "call", "--agent", target, "--run-tools", *flags)
        return status, out + err

    return rerun


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('return "Four."', "return 1 / 0", "tool find_price: None -> 'Error: "),
        ('assert turn.text != "Hello."', "assert False", "on_turn failed: AssertionError"),
        ('assert turn.text != "Hello."', "turn.typo", "on_turn failed: AttributeError"),
        ("await conversation.ask", "await conversation.typo", "on_end failed: AttributeError"),
        ("on_end=save", "on_end=save, before_reply=lambda turn: 1 / 0", "before_reply failed"),
    ],
)
def test_update_refuses_a_new_failure(rerun, tmp_path, old, new, message):
    status, output = rerun(old, new, "--fill", "--update")
    assert (status, message in output, "Not updated" in output) == (1, True, True), output
    assert not (tmp_path / "call/accepted.jsonl").exists()


def test_update_accepts_a_change_beside_a_recorded_failure(rerun):
    assert rerun("Four.", "Five.", "--fill", "--update")[0] == 0
    assert rerun("Four.", "Five.")[0] == 0


ADDED_FIELD = "points: int", "points: int\n    comment: str"


@pytest.mark.parametrize("edit", [ADDED_FIELD, ("points: int", "points: float")], ids=["added field", "other type"])
def test_changed_ask_schema_is_a_missing_answer_until_it_is_filled(rerun, llm, edit):
    status, output = rerun(*edit, "--update")
    assert status == 1 and "with this schema" in output
    assert rerun(*edit, "--fill", "--update")[0] == 0
    assert (rerun(*edit, "--fill")[0], len(llm.requests)) == (0, 1)


def test_ask_recorded_without_a_schema_is_filled_only_if_its_fields_differ(rerun, llm, tmp_path):
    path = tmp_path / "call/events.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps({k: v for k, v in row.items() if k != "json_schema"}) + "\n" for row in rows))
    assert (rerun("", "", "--fill")[0], llm.requests) == (0, [])
    assert "Not updated" in rerun(*ADDED_FIELD, "--update")[1]
    assert (rerun(*ADDED_FIELD, "--fill", "--update")[0], len(llm.requests)) == (0, 1)
    assert rerun(*ADDED_FIELD)[0] == 0


def test_another_llm_is_asked_again(rerun, llm):
    assert rerun("on_end=save", 'on_end=save, settings={"llm.temperature": 1.0}', "--fill", "--update")[0] == 0
    assert [request["title"] for request in llm.requests if isinstance(request, dict)] == ["Score"]


def test_run_tools_refuses_a_recording_with_masked_digits(tmp_path, command):
    (tmp_path / "pin.py").write_text(
        "from voiceagent import Agent\n"
        "async def take_pin(conversation):\n"
        "    await conversation.keys(2)\n"
        "agent = Agent(on_start=take_pin)\n"
    )
    target = f"{tmp_path}/pin.py:agent"
    call = Call(agent=named_agent(target, None, {}), settings={"keypad.record": False}, record=tmp_path / "call")
    call.user_presses("42")
    assert call.ending
    status, _, err = command("replay", tmp_path / "call", "--agent", target, "--run-tools")
    assert status == 2 and "keypad.record = true" in err
    assert command("replay", tmp_path / "call", "--agent", target)[0] == 0

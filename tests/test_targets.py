"""`MODULE:AGENT` on the commands, and `talk --text`."""

import json
import signal
import subprocess
import sys

import pytest

from voiceagent.cli.target import named_agent
from voiceagent.profile_files import parse_overrides
from voiceagent.testing import replay

APP = """
import anyio
from voiceagent import Agent, Conversation, events
from voiceagent.testing import ScriptedLLM

async def pin(conversation: Conversation) -> str:
    await conversation.say("Your PIN?")
    return await conversation.keys(4)

async def on_end(conversation):
    await anyio.sleep(conversation.data.get("slow", 0))
    print("ended:", conversation.ending, conversation.caller, flush=True)

llm = ScriptedLLM("Steps:\\n- `ls` \\x1b[31m[bold]", events.ToolCall("1", "pin", "{}"), "Thanks.", token_ms=1)
agent = Agent(llm=llm, greeting="Hello.", tools=[pin], on_end=on_end)
slow = Agent(llm=llm, greeting="Hello.", on_start=lambda c: c.data.update(slow=2), on_end=on_end)
"""


def talk(folder, *words):
    (folder / "app.py").write_text(APP)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, "-m", "voiceagent", "talk", "--text", *words], cwd=folder, **pipes)


def test_typed_turns_load_no_model_and_are_answered_as_written(tmp_path, command):
    with talk(tmp_path, "app:agent", "--caller", "from=+1", "--record", "call", "--set", "greeting=Hi.") as process:
        shown, _ = process.communicate("\ufeffHow?\r\n\r\nLog in.\n/press 12x\n/press 4417#\n", timeout=60)
    assert (process.returncode, shown.splitlines()) == (
        0,
        [
            "agent  Hi.",
            "you    How?",
            "agent  Steps:",
            "- `ls`  [31m[bold]",
            "you    Log in.",
            "agent  Your PIN?",
            "warning: Write it as /press 4417#, with digits, * and #.",
            "tool   pin({}): 4417",
            "agent  Thanks.",
            "ended: caller_hung_up {'from': '+1'}",
        ],
    )
    assert list(replay(tmp_path / "call").lines()) == []
    status, report, _ = command("report", tmp_path / "call", "--json")
    assert (status, json.loads(report)["summary"]["turns"]) == (0, 2)


@pytest.mark.parametrize(("settings", "expected_ms"), [({"endpointing.max_ms": 2700}, 2700), ({}, 1400)])
def test_set_keeps_an_explicit_setting_that_equals_its_default(tmp_path, monkeypatch, settings, expected_ms):
    (tmp_path / "layered.py").write_text(f"from voiceagent import Agent\nagent = Agent(settings={settings})")
    monkeypatch.setattr(sys, "path", list(sys.path))
    agent = named_agent(f"{tmp_path}/layered.py:agent", None, parse_overrides(["endpointing.mode=fixed"]))
    assert agent.assembly.profile.endpointing.max_ms == expected_ms


def test_ctrl_c_waits_for_on_end(tmp_path):
    with talk(tmp_path, "app.py:slow") as process:
        assert process.stdout.readline() == "agent  Hello.\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("ended: stopped {}\n", 0)


@pytest.mark.parametrize("words", [["talk"], ["talk", "--text"], ["talk", "--input", "a.wav"], ["demo"], ["serve"]])
@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "nowhere:agent", "No module named 'nowhere'"),
        ("", "nowhere.py:agent", "there is no file nowhere.py"),
        ("shop = Agent()", "json.py:agent", "json.py has no 'agent'; its agents are: shop"),
        ("agent = lambda: Agent()", "json.py:agent", "is a function, not an Agent"),
        ("agent = (", "json.py:agent", "SyntaxError: '(' was never closed (json.py, line 2)"),
        ("agent = {}['key']", "json.py:agent", "KeyError: 'key' (json.py, line 2)"),
        ("agent = Agent(on_end=lambda: 0)", "json.py:agent", "on_end must be a function of one argument"),
    ],
)
def test_a_wrong_target_is_one_line_that_names_the_cause(command, tmp_path, monkeypatch, words, source, target, cause):
    (tmp_path / "json.py").write_text(f"from voiceagent import Agent\n{source}")  # it has a loaded module's name
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("voiceagent.assemble.open_stages", None)
    status, out, error = command(*words, target)
    assert (status, out, error.count("\n")) == (2, "", 1) and cause in error

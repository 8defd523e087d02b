"""`simulate`: on scripted providers and virtual time, and once with the real models."""

import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import anyio
import numpy as np
import pytest
import soundfile

from voiceagent import Hypothesis
from voiceagent import events as ev
from voiceagent.audio.frames import RATE, level_db
from voiceagent.clock import run_on_virtual_time
from voiceagent.errors import Refused
from voiceagent.hearing.prosody import semitones
from voiceagent.recording.reader import Recording
from voiceagent.simulation.scenario import read_scenario
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.tuning.wer import word_error_rate

EXAMPLES = Path(__file__).parents[1] / "examples"
SHOP = f"{EXAMPLES / 'shop.py'}:agent"
FIND = ev.ToolCall("1", "find_order", '{"order_number": 4417}')
SUMMARY = '{"caller_wanted": "Help."}'
ANN = 'caller = { from = "+15550100" }\n'


class Hearing:
    """Hears whatever the caller's voice was last asked to say."""

    def __init__(self, voice):
        self.voice = voice

    async def transcribe(self, utterance):
        while utterance.pause is None:
            await utterance.changed()
        yield Hypothesis(self.voice.requests[-1], utterance.pause, final=True)
        await anyio.sleep_forever()


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.sqlite"))


@pytest.fixture
def cast(monkeypatch):
    cast = SimpleNamespace(agent=ScriptedLLM("Fine."), llm=ScriptedLLM("Hello."), tts=ScriptedTTS(), profiles={})

    @asynccontextmanager
    async def agents(*_, **__):
        yield {"asr": Hearing(cast.tts), "llm": cast.agent, "tts": ScriptedTTS()}

    @asynccontextmanager
    async def callers(profile, stages):
        cast.profiles[stages[0]] = profile
        yield vars(cast)

    async def in_this_thread(function, *args, **_):
        return function(*args)

    monkeypatch.setattr("voiceagent.assemble.open_stages", agents)
    monkeypatch.setattr("voiceagent.simulation.casting.open_stages", callers)
    monkeypatch.setattr("voiceagent.cli.simulate.anyio", SimpleNamespace(run=run_on_virtual_time))
    console_anyio = SimpleNamespace(**vars(anyio) | {"to_thread": SimpleNamespace(run_sync=in_this_thread)})
    monkeypatch.setattr("voiceagent.cli.console_call.anyio", console_anyio)
    return cast


@pytest.fixture
def simulate(command, tmp_path, cast):
    def run(scenario, *words):
        (path := tmp_path / "scenario.toml").write_text(scenario, "utf-8-sig", newline="\r\n")
        status, out, err = command("simulate", path, *words, "--json")
        return status, json.loads(out) if out else None, err

    return run


def test_a_scripted_call_passes_and_its_recording_replays(simulate, cast, command, tmp_path):
    cast.agent = ScriptedLLM(FIND, "It is on its way.", "Everything has a two year warranty.", SUMMARY)
    status, result, err = simulate((EXAMPLES / "shop_lines.toml").read_text(), SHOP, "--record", tmp_path / "call")
    assert (status, result["unmet"]) == (0, []), err
    assert [turn["user"] for turn in result["turns"]] == [line.replace("4417", "4, 4, 1, 7") for line in result["said"]]
    assert "Hello, Ann." in err
    assert command("replay", tmp_path / "call")[0] == 0


def test_a_wrong_expectation_fails_and_names_the_turn(simulate, cast):
    cast.agent = ScriptedLLM(FIND, "It is on its way.", SUMMARY)
    status, result, _ = simulate(f'{ANN}lines = ["Where?"]\n[expect.calls.find_order]\norder_number = 1', SHOP)
    assert (status, result["passed"]) == (1, False)
    assert result["unmet"] == ['turn 1: find_order got {"order_number": 4417}, not {"order_number": 1}']


def test_lines_after_the_agent_has_hung_up_are_not_said(simulate, cast):
    cast.agent = ScriptedLLM(["Bye.", ev.ToolCall("1", "end_call", "{}")], SUMMARY)
    _, result, _ = simulate('lines = ["Goodbye.", "Wait."]', SHOP)
    assert (result["said"], result["ended"]) == (["Goodbye."], "the agent hung up, with 1 of the lines unsaid")


def test_a_goal_is_pursued_until_the_agent_has_done_what_is_expected(simulate, cast):
    cast.llm = ScriptedLLM('Customer: "Where is my order?"\nAgent: Which one?', "It is 4417.")
    cast.agent = ScriptedLLM("Which order?", FIND, "It is on its way.", SUMMARY)
    status, result, _ = simulate((EXAMPLES / "shop_goal.toml").read_text(), SHOP)
    assert (status, result["said"]) == (0, ["Where is my order?", "It is 4417."])
    assert "Customer: Where is my order?\nAgent: Which order?" in cast.llm.requests[-1][-1].text


@pytest.mark.parametrize(("later", "count", "ended"), [("DONE", 1, "goal met"), ("Again.", 3, "max_turns = 3")])
def test_with_nothing_expected_the_llm_judges_the_goal(simulate, cast, later, count, ended):
    cast.llm = ScriptedLLM("Hello.", later)
    _, result, _ = simulate('goal = "Chat."\nmax_turns = 3')
    assert (len(result["turns"]), ended in result["ended"]) == (count, True)


@pytest.mark.parametrize(
    ("later", "expect", "expected_status"),
    [("Again.", "", 1), ("Again.", "[expect]", 1), ("DONE", "", 0), ("Again.", '[expect]\nagent_never_says = "x"', 0)],
)
def test_caller_that_gives_up_fails_a_scenario_without_expectations(simulate, cast, later, expect, expected_status):
    cast.llm = ScriptedLLM("Hello.", later)
    status, result, _ = simulate(f'goal = "Chat."\nmax_turns = 1\n{expect}')
    assert (status, result["passed"]) == (expected_status, not expected_status)
    assert result["unmet"] == ["the goal was not met: the caller gave up at max_turns = 1"] * expected_status


@pytest.mark.parametrize(("key", "expected_status"), [("agent_says", 0), ("agent_never_says", 1)])
def test_scenario_expectations_include_the_greeting(simulate, key, expected_status):
    assert (
        simulate(f'lines = ["Hi."]\n[expect]\n{key} = "alder row"', "--set", "greeting=Alder Row.")[0]
        == expected_status
    )


@pytest.mark.parametrize("expectation", ['never_calls = ["refund"]', "calls = { refund = {} }"])
def test_unknown_tool_name_is_refused_before_the_call(simulate, cast, expectation):
    status, _, err = simulate(f'lines = ["Hi."]\n[expect]\n{expectation}', SHOP)
    assert (status, cast.profiles) == (2, {})
    assert "no tool is named 'refund'; did you mean 'refunds'?" in err


@pytest.mark.parametrize(("name", "expected_status"), [("echo", 0), ("eco", 2)])
def test_mcp_tool_names_are_checked_against_the_servers_list(simulate, tmp_path, name, expected_status):
    command = [sys.executable, "-S", str(Path(__file__).with_name("plain_mcp_server.py")), str(tmp_path / "notes")]
    (tmp_path / "mcp_agent.py").write_text(f"from voiceagent import Agent\nagent = Agent(mcp=[{command!r}])")
    status, _, err = simulate(f'lines = ["Hi."]\n[expect]\nnever_calls = "{name}"', f"{tmp_path}/mcp_agent.py:agent")
    assert status == expected_status, err


def test_a_slow_caller_adds_nothing_to_the_latency(simulate, cast):
    def latencies(ms):
        cast.llm, cast.tts = ScriptedLLM("Hello.", "Go on.", first_token_ms=ms), ScriptedTTS(first_audio_ms=ms)
        fixed = "--set", "endpointing.mode=fixed", "--set", "endpointing.max_ms=500"
        return [turn["latency_ms"] for turn in simulate('goal = "Chat."\nmax_turns = 2', *fixed)[1]["turns"]]

    assert latencies(4000) == pytest.approx(latencies(0), abs=20)


@pytest.mark.parametrize("side", ["llm", "agent"])
def test_a_failed_llm_on_either_side_fails_the_run(simulate, cast, side):
    class Down:
        async def generate(self, messages, tools):
            if "Customer: Hello." in messages[-1].text or side == "agent":
                raise Refused("no credit")
            yield "Hello."

    setattr(cast, side, Down())
    status, _, err = simulate('goal = "Chat."\nmax_turns = 2')
    assert (status, "no credit" in err) == (1, True)


@pytest.mark.parametrize("noise", ["white", "brown", "sounds/hum.ogg"])
def test_noise_lasts_the_whole_call_at_its_level(simulate, tmp_path, noise):
    (tmp_path / "sounds").mkdir()
    soundfile.write(tmp_path / "sounds/hum.ogg", np.random.default_rng(0).normal(0, 0.1, (22_050, 2)), 44_100)
    simulate(f'lines = ["One two three."]\nnoise = "{noise}"\nsnr_db = 20', "--record", tmp_path / "call")
    recording = Recording(tmp_path / "call")
    mic = np.concatenate(list(recording.call_blocks(RATE)))[:, 0]
    speech_db = max(level_db(mic[first : first + RATE * 9 // 10]) for first in range(0, len(mic) - RATE, 800))
    assert speech_db - level_db(mic[-RATE:]) == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize(
    ("setting", "voice", "lower"),
    [
        ("language=en", "en_US-kristin-medium", False),
        ("tts.model=en_US-kristin-medium", "en_US-john-medium", False),
        ("language=de", "de", True),
    ],
)
def test_the_caller_never_sounds_like_the_agent(simulate, cast, tmp_path, setting, voice, lower):
    simulate('lines = ["One two three four."]', "--set", setting, "--record", tmp_path / "call")
    tracks = np.concatenate(list(Recording(tmp_path / "call").call_blocks(RATE)))
    windows = [tracks[first : first + 640, 0] for first in range(0, len(tracks) - 640, 640)]
    pitch = 100 * 2 ** (np.nanmedian([semitones(window) for window in windows if window.any()]) / 12)
    assert (cast.profiles["tts"].tts.model, bool(pitch < 200)) == (voice, lower)


def test_the_callers_llm_is_local_unless_the_scenario_names_a_profile(simulate, cast):
    simulate('goal = "Chat."\nmax_turns = 1', "--profile", "cloud")
    assert cast.profiles["llm"].llm.provider == "local"
    simulate('goal = "Chat."\nmax_turns = 1\nllm = "cloud"')
    assert cast.profiles["llm"].llm.provider != "local"


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ("", "needs either"),
        ('lines = ["Hi."]\ngoal = "Chat."', "both `lines` and `goal`"),
        ("lines = [", "cannot be read as TOML"),
        ("lines = []", "lines: List should have at least 1"),
        ('lines = "Hi."', "lines: Input should be a valid list"),
        ('lines = ["Hi.", "..."]', "lines.2: it has no word"),
        ('lines = ["你好"]', "cannot say '你好'"),
        ('line = ["Hi."]', "Did you mean 'lines'?"),
        ('goal = "Chat."\n[expect]\nagent_say = "x"', "Did you mean 'agent_says'?"),
        ('goal = "Chat."\n[expect]\nnoise = "white"', "belongs above [expect]"),
        ('goal = "Chat."\n[expect]\ncalls = ["refund"]', "expect.calls"),
        ('goal = "Chat."\n[expect]\nagent_says = 4', "expect.agent_says"),
        ('goal = "Chat."\n[expect]\nagent_says = ["x", " "]', "`agent_says` must not have a blank string"),
        ('goal = "Chat."\n[expect]\nlatency_ms = inf', "latency_ms"),
        ('goal = "Chat."\ncaller = { from = 15550100 }', "in quotes"),
        ('goal = "Chat."\nsnr_db = 5', "does nothing without `noise`"),
        ('goal = "Chat."\nnoise = "cafe"', "built-in kinds"),
        ('goal = "Chat."\nnoise = "~no-such-user/cafe.wav"', "there is no file"),
        pytest.param(f'goal = "Chat."\nvoice = "{"x" * 1001}"', "at most 1000 characters", id="long name"),
        pytest.param("#" * 1_000_001, "limit of 1 MB", id="large file"),
        ('goal = "Chat."\nnoise = "scenario.toml"', "not an audio file"),
        ('goal = "Chat."\nllm = "smal"', "no profile"),
    ],
)
def test_a_bad_scenario_is_refused_before_anything_loads(simulate, cast, tmp_path, scenario, cause):
    status, _, err = simulate(scenario, "--record", tmp_path / "call")
    assert (status, cause in err, "scenario.toml" in err) == (2, True, True), err
    assert not cast.profiles and not (tmp_path / "call").exists()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("shop_*.toml")), ids=lambda path: path.name)
def test_the_shipped_scenarios_expect_the_order_to_be_found(path):
    assert read_scenario(path).expect.calls == {"find_order": {"order_number": 4417}}


@pytest.mark.models
def test_a_real_voice_is_understood_and_its_call_can_be_imported(command, tmp_path):
    """Whatever the small model answers, the import must hear it."""
    scenario, call = tmp_path / "scenario.toml", tmp_path / "call"
    scenario.write_text(
        'lines = ["What is the capital of France?"]\nvoice = "en_US-john-medium"\n[expect]\nuser_says = "France"'
    )
    steady = ["--profile=small", "--set=llm.temperature=0", "--set=llm.max_tokens=20"]
    status, out, err = command("simulate", scenario, *steady, "--record", call, "--json")
    assert status == 0, err
    [spoken] = json.loads(out)["turns"]
    _, out, _ = command("import", next(call.glob("call.*")), "-o", tmp_path / "imported", "--json")
    [found] = json.loads(out)["turns"]
    assert "France" in found["user"]
    assert word_error_rate([(spoken["heard"], found["heard"])]) < 0.5
    assert found["latency_ms"] == pytest.approx(spoken["latency_ms"], abs=100)

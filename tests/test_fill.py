import contextlib
import json
import stat

import anyio
import pytest

from voiceagent import Hypothesis
from voiceagent.cli.target import chosen_agent
from voiceagent.events import ToolCall, ToolEnded, Transcript
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay

COUNT = "One, two, three, four. Five, six, seven, eight. Nine, ten, eleven, twelve."
FIXED = {"endpointing.mode": "fixed", "endpointing.max_ms": 600}
TILL = """
from voiceagent import Agent, Conversation

async def pay(conversation: Conversation) -> str:
    "Pay."
    await conversation.ask("How much?", dict)
    with open(__file__ + ".paid", "a") as book:
        book.write("x")
        return f"Receipt {book.tell()}."

agent = Agent(tools=[pay])
"""


class ByLength:
    async def transcribe(self, utterance):
        yield Hypothesis(f"Something of {utterance.pause // 1600} tenths.", utterance.pause, final=True)
        await anyio.sleep_forever()


@pytest.fixture
def loaded(monkeypatch):
    """The stages that were loaded."""
    stages = []
    made = {"asr": ByLength(), "llm": ScriptedLLM("Filled in.", first_token_ms=0, token_ms=0), "tts": ScriptedTTS(0)}

    @contextlib.asynccontextmanager
    async def providers(profile, wanted, *_, given):
        [stage] = set(wanted) - set(given)
        stages.append(stage)
        yield {stage: made[stage]}

    monkeypatch.setattr("voiceagent.assemble.open_stages", providers)
    return stages


@pytest.fixture
def call(tmp_path):
    call = Call(llm=ScriptedLLM(COUNT, "Fine.", token_ms=150), settings=FIXED, record=tmp_path)
    call.user_says("Count.")
    call.user_says("To twelve.", after_ms=450)
    call.user_says("Stop it now.", into_reply_ms=900)
    call.user_says("Thanks.")
    assert len(call.turns) == 3
    return tmp_path


@pytest.mark.parametrize(
    ("setting", "stages"),
    [
        ("instructions=Be rude.", {"llm", "tts"}),
        ("tts.speed=1.2", {"tts"}),
        ("asr.model=other/model", {"asr", "llm", "tts"}),
        ("chunking.enabled=false", {"llm", "tts"}),
        ("endpointing.max_ms=200", {"asr", "llm", "tts"}),
        ("endpointing.max_ms=5000", {"asr", "llm", "tts"}),
        ("interruptions.enabled=false", {"llm", "tts"}),
    ],
)
def test_a_what_if_gets_every_answer_once(call, command, loaded, setting, stages):
    def run(*flags):
        return json.loads(command("replay", call, "--set", setting, "--json", *flags)[1])["recordings"][0]

    first = run("--fill")
    assert first.pop("filled") and first["unanswered"] is None
    assert set(loaded) <= stages
    loaded.clear()
    assert run("--fill") == first | {"filled": 0}
    assert (run(), loaded) == (first, [])
    assert replay(call).same
    assert stat.S_IMODE((call / "filled.jsonl").stat().st_mode) == 0o600


def test_filled_turns_share_no_audio_at_max_turn_s(tmp_path, command, loaded):
    call = Call(settings=FIXED, record=tmp_path)
    call.user_says("A long turn.", lasting_ms=6000)
    assert call.turns
    command("replay", tmp_path, "--set", "endpointing.max_turn_s=2.5", "--fill")
    events = replay(tmp_path, settings={"endpointing.max_turn_s": 2.5}).events
    tenths = [int(event.text.split()[2]) for event in events if isinstance(event, Transcript) and event.final]
    assert len(tenths) == 3 and sum(tenths) == pytest.approx(64, abs=2)


def test_a_filled_what_if_can_be_accepted(call, command, loaded):
    assert command("replay", call, "--set", "instructions=Be rude.", "--fill", "--update")[0] == 0
    result = replay(call)
    assert (result.same, result.turns[-1].heard) == (True, "Filled in.")


def test_nothing_is_asked_for_an_unchanged_call(call, command, loaded):
    assert command("replay", call, "--fill")[0] == 0
    assert loaded == [] and not (call / "filled.jsonl").exists()


def test_one_models_answers_are_not_anothers(call, command, loaded):
    command("replay", call, "--set", "llm.model=one/model", "--fill")
    assert replay(call, settings={"llm.model": "other/model"}).unanswered.stage == "llm"


def test_a_line_that_was_cut_short_is_asked_for_again(call, command, loaded):
    words = "replay", call, "--set", "tts.speed=1.2", "--fill", "--json"
    command(*words)
    path = call / "filled.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    assert [json.loads(command(*words)[1])["recordings"][0]["filled"] for _ in range(2)] == [1, 0]


def test_a_provider_that_fails_is_an_error_and_no_answer(call, command, loaded, monkeypatch):
    async def generate(*_):
        raise OSError("out of order")
        yield

    monkeypatch.setattr(ScriptedLLM, "generate", generate)
    status, _, err = command("replay", call, "--set", "instructions=Be rude.", "--fill")
    assert status == 1 and "out of order" in err
    assert not (call / "filled.jsonl").exists()


def test_a_tool_is_never_run_to_fill_a_gap(call, command, loaded, monkeypatch):
    async def generate(*_):
        yield ToolCall("1", "pay", "{}")

    monkeypatch.setattr(ScriptedLLM, "generate", generate)
    status, out, _ = command("replay", call, "--set", "instructions=Pay.", "--fill")
    assert status == 1 and "pay({}) was never run" in out and "--run-tools" in out


def test_a_recording_cannot_choose_where_keys_are_sent(tmp_path, command, loaded):
    call = Call(settings={"llm.provider": "openai", "llm.base_url": "http://127.0.0.1:1/v1"}, record=tmp_path)
    call.user_says("Hi.")
    assert call.turns
    status, _, err = command("replay", tmp_path, "--set", "instructions=Be rude.", "--fill")
    assert (status, loaded) == (2, []) and "name it yourself" in err


def test_tools_run_once_however_many_passes_it_takes(tmp_path, command, loaded):
    (tmp_path / "till.py").write_text(TILL)
    target = f"{tmp_path}/till.py:agent"
    call = Call(
        ToolCall("1", "pay", "{}"), '{"total": 4}', "Paid.", agent=chosen_agent(target, None, {}), record=tmp_path / "a"
    )
    call.user_says("Pay.")
    assert call.history[-2].text == "Receipt 1."
    words = "replay", tmp_path / "a", "--agent", target, "--run-tools"
    assert command(*words, "--fill", "--update")[0] == 0
    assert (tmp_path / "till.py.paid").read_text() == "xx"
    assert [event.result for event in replay(tmp_path / "a").events if isinstance(event, ToolEnded)] == ["Receipt 2."]
    assert replay(tmp_path / "a").same
    assert command("replay", tmp_path / "a", "--sweep")[0] == 0


def test_a_new_ask_is_a_missing_answer_until_it_is_filled(tmp_path, command, loaded, monkeypatch):
    (tmp_path / "till.py").write_text(TILL)
    agent = chosen_agent(f"{tmp_path}/till.py:agent", None, {})
    call = Call(ToolCall("1", "pay", "{}"), '{"total": 4}', "Paid.", agent=agent, record=tmp_path / "a")
    call.user_says("Pay.")
    assert call.turns
    (tmp_path / "new.py").write_text(TILL.replace("How much?", "What sum?"))
    words = "replay", tmp_path / "a", "--agent", f"{tmp_path}/new.py:agent", "--run-tools"
    status, out, _ = command(*words, "--update")
    assert status == 1 and "`ask` was never given 'What sum?'" in out

    async def extract(*_):
        return '{"total": 4}'

    (tmp_path / "new.py.paid").unlink(missing_ok=True)
    monkeypatch.setattr(ScriptedLLM, "extract", extract, raising=False)
    assert command(*words, "--fill")[0] == 0

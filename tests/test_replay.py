import asyncio
import contextlib
import dataclasses
import json
import shutil
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagent import Agent, Hypothesis, Providers
from voiceagent import events as ev
from voiceagent.audio.playout import Playout
from voiceagent.clock import run_on_virtual_time
from voiceagent.hearing.foreground.detector import SpeechDetector
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, Expect, ScriptedLLM, ScriptedTTS, replay, replay_tests
from voiceagent.text import chunker
from voiceagent.transports.caller import Caller
from voiceagent.turns import reading

RECORDINGS = Path(__file__).parents[1] / "recordings"
COUNT = "One, two, three, four, five, six, seven, eight, nine, ten."
FIXED = {"endpointing.mode": "fixed", "endpointing.max_ms": 600}


@pytest.fixture
def plain(tmp_path):
    call = Call(
        "Hello there.",
        "It is noon. Time for lunch.",
        settings=FIXED | {"instructions": "Mine", "chunking.first_ms": 0},
        record=tmp_path,
    )
    call.user_says("Hi.")
    call.user_says("What time is it?", after_ms=4000)
    assert len(call.turns) == 2
    return tmp_path


LINES = st.tuples(
    st.sampled_from(["Stop.", "Okay.", "", "Tell me about the", "What is the time in Rome now?"]),
    st.sampled_from(["after_ms", "into_reply_ms"]),
    st.integers(50, 2000),
)


@settings(max_examples=10)
@given(st.lists(LINES, min_size=2, max_size=5), st.sampled_from([None, -12]), st.sampled_from(["default", "serial"]))
def test_any_call_replays_with_the_same_decisions(tmp_path_factory, lines, echo_db, profile):
    folder, llm = tmp_path_factory.mktemp("call"), ScriptedLLM(COUNT, first_token_ms=231.7, token_ms=31.3)
    call = Call(llm=llm, tts=ScriptedTTS(71.9), final_ms=173.3, echo_db=echo_db, profile=profile, record=folder)
    call.user_says("Count.")
    for text, cue, ms in lines:
        call.user_says(text, **{cue: ms})
    recorded = [(type(event), event.reason) for event in call.events(ev.Decision)]
    result = replay(folder)
    assert list(result.lines()) == []
    assert [(type(event), event.reason) for event in result.events if isinstance(event, ev.Decision)] == recorded


def test_a_reply_that_just_missed_a_pull_of_the_speaker_misses_it_in_the_replay(tmp_path):
    """A real machine takes a moment to queue audio. A block's difference can decide what an interruption joins."""
    play = Playout.play

    def late(self, *audio):
        asyncio.get_running_loop().call_later(0.004, play, self, *audio)

    call = Call("Hello there.", settings=FIXED | {"endpointing.max_ms": 998}, record=tmp_path)
    call.user_says("Hi.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Playout, "play", late)
        [started] = call.events(ev.PlaybackStarted)
    starts = [event.started for event in replay(tmp_path).events if isinstance(event, ev.PlaybackStarted)]
    assert starts == [pytest.approx(started.started, abs=0.001)]


def test_repeated_replays_give_identical_events():
    first = replay(RECORDINGS / "barge-in").events
    assert all(replay(RECORDINGS / "barge-in").events == first for _ in range(7))


def test_500_ms_more_wait_is_500_ms_more_latency(plain, command):
    assert command("replay", plain)[0] == 0
    status, out, err = command("replay", plain, "--set", "endpointing.max_ms=1100", "--json")
    changes = json.loads(out)["recordings"][0]["changes"]
    assert status == 1
    assert [(c["what"], c["after"] - c["before"]) for c in changes] == [("commit_ms", 500), ("latency_ms", 500)] * 2
    assert "commit_ms: 600 -> 1100 (fixed wait)" in err


def test_a_named_profile_keeps_the_calls_own_instructions(plain):
    result = replay(plain, profile="patient", settings={"chunking.first_ms": 0})
    assert result.unanswered is None
    assert result.turns[1].commit_ms == 800


def test_a_later_noticed_pause_gets_the_same_words_later(plain):
    result = replay(plain, settings={"vad.pause_ms": 620})
    assert [(turn.user, turn.commit_ms) for turn in result.turns] == [("Hi.", 720), ("What time is it?", 720)]


@pytest.mark.parametrize(
    ("setting", "stage", "why"),
    [
        ("instructions=Be rude.", "llm", "the instructions differ"),
        ("llm.model=other/model", "llm", "llm.model was 'HuggingFaceTB"),
        ("tts.speed=1.2", "tts", "tts.speed was 1.0"),
        ("asr.model=other/model", "asr", "asr.model was 'openai/whisper-base'"),
        ("chunking.first_min_chars=5", "tts", "'It is noon.' was never synthesised"),
        ("endpointing.max_ms=5000", "asr", "this turn ended elsewhere"),
    ],
)
def test_what_was_never_asked_is_named_and_not_invented(plain, command, setting, stage, why):
    status, out, _ = command("replay", plain, "--set", setting, "--json", "--update")
    [result] = json.loads(out)["recordings"]
    assert (status, result["unanswered"]["stage"]) == (1, stage)
    assert why in result["unanswered"]["why"]
    assert "noon" not in json.dumps(result["turns"])
    assert not (plain / "accepted.jsonl").exists()


def test_an_answer_that_was_cancelled_is_not_passed_off_as_whole(tmp_path):
    call = Call(llm=ScriptedLLM(COUNT, token_ms=50), profile="patient", record=tmp_path)
    call.user_says("Count.")
    call.user_says("To ten.", after_ms=700)
    assert len(call.turns) == 1
    result = replay(tmp_path, settings={"endpointing.min_ms": 200, "endpointing.unsure_ms": 0})
    assert (result.changes[0].what, result.changes[0].after) == ("turn", "Count.")
    assert "cancelled before this point" in result.unanswered.why


def test_a_dropped_draft_needs_no_answer(tmp_path):
    call = Call(settings={"lookahead.draft": False} | FIXED, record=tmp_path)
    call.user_says("I want tea.")
    call.user_says("With milk.", after_ms=350)
    assert call.turns[0].latency_ms > 700
    result = replay(tmp_path, settings={"lookahead.draft": True})
    assert result.unanswered is None
    assert result.turns[0].latency_ms == pytest.approx(600, abs=15)


def test_failures_and_what_the_agent_said_unasked_are_replayed(tmp_path):
    class Failing(ScriptedTTS):
        async def synthesize(self, text):
            if "Oops" in text:
                raise OSError("no voice")
            async for speech in super().synthesize(text):
                yield speech

    async def main():
        talker = Agent(providers=Providers(None, ScriptedLLM(), Failing()))
        async with talker, talker.converse(Caller([]), record=tmp_path) as conversation:
            await conversation.say("Oops.")
            await conversation.say("Welcome aboard.")

    run_on_virtual_time(main)
    result = replay(tmp_path)
    assert result.same
    assert next(event.error for event in result.events if isinstance(event, ev.TTSEnded)) == "no voice"
    assert [event.text for event in result.events if isinstance(event, ev.Heard)][-1] == "Welcome aboard."


def test_update_accepts_the_new_behaviour_and_keeps_the_recording(plain, command):
    before = {path: path.read_bytes() for path in plain.iterdir()}
    assert command("replay", plain, "--set", "endpointing.max_ms=900", "--update")[0] == 0
    assert command("replay", plain)[0] == 0
    assert "900 -> 600" in command("replay", plain, "--set", "endpointing.max_ms=600")[1]
    assert all(path.read_bytes() == data for path, data in before.items())


def test_a_crashed_call_replays_up_to_its_last_event(tmp_path):
    folder = shutil.copytree(RECORDINGS / "barge-in", tmp_path / "call")
    data = (folder / "events.jsonl").read_bytes()
    (folder / "events.jsonl").write_bytes(data[: data.index(b'"Paused"') - 200])
    result = replay(folder)
    assert (result.same, len(result.turns)) == (True, 1)


@pytest.mark.parametrize("name", ["speech.pcm", "call.flac"])
def test_damaged_audio_is_named_and_stops_no_other_recording(tmp_path, command, name):
    for copy in ("a", "b"):
        shutil.copytree(RECORDINGS / "backchannel", tmp_path / copy)
    (tmp_path / "a" / name).write_bytes((tmp_path / "a" / name).read_bytes()[:20_000])
    status, out, err = command("replay", tmp_path)
    assert status == 2
    assert str(tmp_path / "a" / name) in err and f"same  {tmp_path / 'b'}" in out


def test_a_bug_in_the_chunker_fails_the_committed_recordings(monkeypatch, command):
    without_abbreviations = dataclasses.replace(chunker.language_for("en"), abbreviations=frozenset())
    monkeypatch.setattr(chunker, "language_for", lambda _: without_abbreviations)
    status, out, _ = command("replay", RECORDINGS)
    assert status == 1 and "you can ask for Dr.'" in out


def test_a_bug_in_barge_in_fails_the_committed_recordings(monkeypatch, command):
    monkeypatch.setattr(reading, "is_backchannel", lambda *_: True)
    status, out, _ = command("replay", RECORDINGS / "barge-in")
    assert status == 1 and "CHANGED" in out and "Stop counting now." in out


@pytest.mark.parametrize(
    ("expect", "fault"),
    [
        (Expect(agent_says="midnight"), "'midnight' is not in"),
        (Expect(agent_never_says=["NOON"]), "'NOON' is in"),
        (Expect(user_says="bye"), "'bye' is not in"),
        (Expect(interruptions=1), "0 interruptions, not 1"),
        (Expect(latency_ms=300), "over 300"),
    ],
)
def test_the_pytest_helper_fails_an_unmet_expectation(plain, expect, fault):
    with pytest.raises(pytest.fail.Exception, match=fault):
        replay_tests(plain, {plain.name: expect})(plain)


def test_the_pytest_helper_refuses_a_mistyped_name(plain):
    with pytest.raises(ValueError, match="no recording called typo"):
        replay_tests(plain, {"typo": Expect()})


@pytest.fixture
def live_providers(monkeypatch):
    """Slower and wordier than those in the recording, on virtual time."""
    turns = iter(["Count.", "Stop.", "Thanks."])

    class InOrder:
        async def transcribe(self, utterance):
            while utterance.pause is None:
                await utterance.changed()
            yield Hypothesis(next(turns), utterance.pause, final=True)
            await anyio.sleep_forever()

    @contextlib.asynccontextmanager
    async def providers(*_, **__):
        yield {"asr": InOrder(), "llm": ScriptedLLM(f"Gladly. {COUNT}", first_token_ms=2000), "tts": ScriptedTTS()}

    monkeypatch.setattr("voiceagent.assemble.open_stages", providers)
    shim = type("anyio", (), {"run": lambda main, *args: run_on_virtual_time(lambda: main(*args))})
    monkeypatch.setattr("voiceagent.cli.replay.anyio", shim)


def test_live_turns_wait_for_longer_replies_and_an_interruption_keeps_its_offset(tmp_path, command, live_providers):
    call = Call(COUNT, "Fine.", echo_db=-12, record=tmp_path, caller={"from": "1"}, query_params={"plan": "gold"})
    call.user_says("Count.")
    call.user_says("Stop.", into_reply_ms=1500)
    call.user_says("Thanks.")
    offset = call.events(ev.Paused)[0].at - call.events(ev.PlaybackStarted)[0].audible
    status, out, err = command("replay", tmp_path, "--live", "--update", "--json")
    assert not err.count("error"), err
    [result] = json.loads(out)["recordings"]
    assert status == 0
    assert [(turn["user"], turn["interrupted"]) for turn in result["turns"]] == [
        ("Count.", True),
        ("Stop.", False),
        ("Thanks.", False),
    ]
    assert {change["what"] for change in result["changes"]} >= {"chunks", "latency_ms"}
    assert "turn" not in {change["what"] for change in result["changes"]}
    header, events = Recording(tmp_path).header, Recording(tmp_path).events
    assert (header.caller, header.query_params) == ({"from": "1"}, {"plan": "gold"})
    started, paused = (next(e for e in events if isinstance(e, kind)) for kind in (ev.PlaybackStarted, ev.Paused))
    assert paused.at - started.audible == pytest.approx(offset, abs=0.1)
    assert command("replay", tmp_path)[:2] == (0, f"same  {tmp_path}  (turns: 3)\n")
    assert replay(tmp_path / "replaced-1").turns[1].heard == "Fine."


@pytest.mark.parametrize(
    "remote",
    [
        {"llm.provider": "openai", "llm.base_url": "http://127.0.0.1:1/v1"},
        {"asr.provider": "deepgram", "asr.base_url": "http://127.0.0.1:1"},
        {"tts.fallback": "remote"},
    ],
)
def test_a_recording_cannot_choose_where_a_live_replay_sends_keys(tmp_path, command, remote):
    assert Call(settings=remote, record=tmp_path).history == []
    status, _, err = command("replay", tmp_path, "--live")
    assert status == 2 and "name it yourself" in err


def test_nor_can_its_extra_options_which_may_name_an_address(tmp_path, command):
    deepgram = {"asr.provider": "deepgram", "asr.base_url": "http://127.0.0.1:1"}
    assert Call(settings=deepgram | {"asr.extra": {"callback": "http://127.0.0.1:2"}}, record=tmp_path).history == []
    status, _, err = command("replay", tmp_path, "--live", *(f"--set={key}={value}" for key, value in deepgram.items()))
    assert status == 2 and "asr.extra" in err


def test_hearing_is_run_again_only_when_it_is_asked_for_or_set_otherwise(plain, command, monkeypatch):
    assert command("replay", RECORDINGS, plain, "--rehear")[0] == 0
    monkeypatch.setattr(SpeechDetector, "process", lambda *_: None)
    assert command("replay", plain)[0] == 0
    assert "no turn ends here now" in command("replay", plain, "--rehear")[1]
    assert "no turn ends here now" in command("replay", plain, "--set", "vad.margin_db=9.5")[1]

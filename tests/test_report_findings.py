"""What latency hides, in the terminal, the JSON and the page."""

import json
import re
import shutil

import numpy as np
import pytest

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue, Passage
from voiceagent.analysis.page import document
from voiceagent.analysis.page.histogram import histogram
from voiceagent.analysis.page.soundtrack import Soundtrack
from voiceagent.audio.frames import RATE
from voiceagent.audio.ports import Captured
from voiceagent.profile_files import load_profile
from voiceagent.recording.folder import RecordingFiles
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call
from voiceagent.turns.floor import Floor


class Broken:
    async def transcribe(self, *_):
        raise RuntimeError("out of order")
        yield

    generate = synthesize = transcribe


@pytest.fixture
def views(tmp_path, command):
    """The status, each call's JSON by its name, the terminal's text, and the page's."""

    def run(*words):
        status, out, _ = command("report", tmp_path, "--json", "--html", tmp_path / "report.html", *words)
        calls = {call["recording"].rpartition("/")[2]: call for call in json.loads(out)["calls"]}
        terminal = "".join(command("report", tmp_path, *words)[1:])
        return status, calls, terminal, (tmp_path / "report.html").read_text("utf-8")

    return run


def record(folder, *replies, says=("Hello there.",), **options):
    call = Call(*replies, record=folder, **options)
    for line in says:
        call.user_says(line)
    assert call.ending
    return call


def kinds(call):
    return [finding["kind"] for finding in call["findings"]]


def test_every_call_is_reported_however_it_went(tmp_path, views):
    record(tmp_path / "fine")
    record(tmp_path / "deaf", asr=Broken())
    record(tmp_path / "cough", says=[""])
    events = shutil.copytree(tmp_path / "fine", tmp_path / "killed") / "events.jsonl"
    events.write_bytes(events.read_bytes().partition(b'{"type":"HungUp"')[0])
    (shutil.copytree(tmp_path / "fine", tmp_path / "garbled") / "events.jsonl").write_text("junk\n")

    status, calls, terminal, page = views()
    outcomes = {"fine": "ok", "deaf": "failed", "cough": "no_turn", "killed": "crashed", "garbled": "unreadable"}
    assert (status, {name: call["outcome"] for name, call in calls.items()}) == (2, outcomes)
    assert [name for name, call in calls.items() if call["failures"]] == ["deaf", "garbled", "killed"]
    for name, outcome in outcomes.items():
        if outcome != "ok":
            assert f"{name}: {outcome.replace('_', ' ')}" in terminal
            assert f">{name}</a> <em>{outcome.replace('_', ' ')}</em>" in page
    for cause in ("out of order", "could not be recognised", "line 1"):
        assert cause in terminal and cause in page


@pytest.mark.parametrize(("stage", "why"), [("llm", "the LLM failed"), ("tts", "its reply never sounded")])
def test_a_turn_that_is_never_answered_is_flagged(tmp_path, views, stage, why):
    record(tmp_path / "call", **{stage: Broken()})
    _, calls, terminal, page = views()
    text = f"“Hello there.” got no reply: {why}."
    assert [found["text"] for found in calls["call"]["findings"] if found["kind"] == "unanswered"] == [text]
    assert text in terminal and text in page


def test_an_ordinary_call_has_no_finding(tmp_path, views):
    call = Call("One, two, three, four, five, six.", "Tea it is.", "No, no, no, it is free.", record=tmp_path / "call")
    call.user_says("Count for me.")
    call.user_says("Mm-hm.", when_agent_reaches="two")
    call.user_says("")
    call.user_says("I want tea.")
    call.user_says("With milk.", into_reply_ms=100)
    assert call.turns[-1].cut_off
    assert views()[1]["call"]["findings"] == []


@pytest.mark.parametrize(
    ("replies", "found"),
    [
        (["I can help you. I can help you. Anything else?"], ["loop"]),
        (["我可以帮你。我可以帮你。"], ["loop"]),
        (["We open at nine.", "We open at nine."], ["loop"]),
        (["Good question! Nine.", "Ten.", "Good question! Two.", "good question, six."], ["same_opening"]),
        (["The shop is open.", "The shop is shut.", "The price is two."], []),
    ],
)
def test_replies_that_repeat_are_flagged(tmp_path, views, replies, found):
    record(tmp_path / "call", *replies, says=["Tell me."] * len(replies))
    _, calls, terminal, page = views()
    assert kinds(calls["call"]) == found
    assert all(finding["text"] in view for finding in calls["call"]["findings"] for view in (terminal, page))


def stalled(source, folder, stamps_follow_arrival):
    """Its blocks from 1.0 s to 1.6 s all arrive at 1.6 s."""
    recording = Recording(source)
    with RecordingFiles(folder, recording.header) as files:
        for at, block in recording.captures():
            arrived = 1.6 if 1 < at < 1.6 else at
            start = arrived - len(block.mic) / RATE if stamps_follow_arrival else block.start
            files.add_block(Captured(start, block.mic, block.speaker), arrived)
        for event in recording.events:
            files.add_event(event)


def test_input_that_ran_behind_is_flagged_on_a_device_and_on_a_server(tmp_path, views):
    record(tmp_path / "prompt")
    stalled(tmp_path / "prompt", tmp_path / "device", stamps_follow_arrival=False)
    stalled(tmp_path / "prompt", tmp_path / "server", stamps_follow_arrival=True)
    _, calls, terminal, page = views()
    assert kinds(calls["prompt"]) == []
    for name in ("device", "server"):
        [finding] = calls[name]["findings"]
        assert (finding["kind"], finding["at_s"]) == ("input_behind", pytest.approx(1, abs=0.03))
        assert re.search(r"at least (5[789]\d|600) ms behind", finding["text"])
        assert finding["text"] in terminal and finding["text"] in page
    sound = Soundtrack(Recording(tmp_path / "server"))
    assert [sound.place(time) for time in (0.5, 1.3, 2)] == pytest.approx([0.5, 1, 2], abs=0.03)


def test_each_stopped_reply_has_its_words_and_what_stopped_it(tmp_path, views):
    agent = Agent(greeting="Welcome to the shop, where all is cheap.")
    call = Call("Espresso or filter, and what size?", "Very well.", agent=agent, record=tmp_path / "call")
    call.user_says("I want a coffee.", when_agent_reaches="shop")
    call.user_says("and a pie.", into_reply_ms=350)
    assert call.turns[-1].cut_off
    greeting, early = views()[1]["call"]["stopped_replies"]
    keys = "user", "heard", "dropped", "stopped_by", "too_soon"
    assert [greeting[key] for key in keys] == [
        None,
        "Welcome to the shop,",
        "where all is cheap.",
        early["user"],
        False,
    ]
    assert [early[key] for key in keys] == [
        "I want a coffee.",
        "Espresso",
        "or filter, and what size?",
        "and a pie.",
        True,
    ]


def test_what_was_dropped_follows_what_was_heard_in_a_script_without_spaces():
    assert Passage(0, 0, written="你好。 今天很好。", heard="你好。今天").dropped == "很好。"


def test_a_tool_is_named_with_its_result(tmp_path, views):
    def find_parcel(number: int) -> str:
        """Says where a parcel is."""
        return "in Leeds"

    record(tmp_path / "call", ev.ToolCall("1", "find_parcel", '{"number": 7}'), "Soon.", tools=[find_parcel])
    _, _, terminal, page = views()
    assert 'find_parcel({"number": 7})' in terminal
    assert "find_parcel(" in page and "in Leeds" in page


def test_a_what_if_is_in_every_view(tmp_path, views):
    record(tmp_path / "call")
    status, calls, terminal, page = views("--set", "endpointing.min_ms=900")
    what_if = calls["call"]["what_if"]
    assert (status, what_if["stopped"]) == (0, None)
    assert what_if["turns"][0]["latency_ms"] == pytest.approx(910, abs=20)
    assert calls["call"]["latency_ms"]["max"] < 700
    assert "1 of 1 calls changed" in terminal and "commit_ms" in terminal and "commit_ms" in page


def test_a_what_if_that_changes_nothing_has_the_same_figures(tmp_path, command):
    record(tmp_path / "call", says=["Hello there.", "And again."])
    what_if = json.loads(command("report", tmp_path, "--profile", "default", "--json")[1])["what_if"]
    assert what_if["changed"] == 0
    assert what_if["recorded"] == what_if["replayed"]
    assert what_if["recorded"]["turns"] == 2


def test_a_what_if_says_where_the_recording_has_no_answer(tmp_path, views):
    record(tmp_path / "call")
    _, calls, terminal, page = views("--set", "llm.model=other/model")
    assert calls["call"]["what_if"]["turns"] == []
    assert "no LLM answer" in calls["call"]["what_if"]["stopped"]["why"]
    assert "no LLM answer" in terminal and "no LLM answer" in page


def test_a_call_that_cannot_be_replayed_is_still_reported(tmp_path, views):
    record(tmp_path / "whole")
    (shutil.copytree(tmp_path / "whole", tmp_path / "mute") / "speech.pcm").unlink()
    status, calls, _, page = views("--profile", "patient")
    assert (status, calls["mute"]["turns"], calls["mute"]["what_if"]) == (2, 1, None)
    assert calls["whole"]["what_if"] and "speech.pcm" in calls["mute"]["what_if_error"]
    assert "It has no what-if" in page


def test_past_the_pages_room_a_call_keeps_its_turns_and_names_the_command(tmp_path, views, monkeypatch):
    monkeypatch.setattr(document, "MOST_AUDIO_S", 1)
    record(tmp_path / "slow", final_ms=900)
    record(tmp_path / "quick", "The quick one.")
    page = views()[3]
    assert page.count("<audio") == 1 and "The quick one." in page
    assert f"voiceagent report {tmp_path / 'quick'} --html call.html" in page


@pytest.mark.parametrize("latencies", [[0], [499, 500, 501], [*range(300, 900, 7), 40_000]])
def test_each_bin_holds_the_turns_that_its_label_says(latencies):
    bins = np.array(re.findall(r"(\d+)–(\d+) ms</th><td>(\d+)", histogram(latencies, [])), int)
    assert [sum(low <= ms <= high for ms in latencies) for low, high, _ in bins] == bins[:, 2].tolist()
    assert bins[:, 2].sum() == len(latencies) and len(bins) <= 11


def test_audio_that_proves_damaged_is_named_and_costs_only_the_player(tmp_path, command):
    record(tmp_path / "call", says=[""], settings={"recording.compact": True})
    audio = tmp_path / "call" / "call.flac"
    audio.write_bytes(audio.read_bytes()[:-2000] + bytes(2000))
    status, _, err = command("report", tmp_path, "--html", tmp_path / "report.html")
    assert status == 2 and str(audio) in err
    assert "The audio is left out" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("request_at_two", "stopped_by"),
    [(ev.KeyPressed(2, "4"), "key 4"), (ev.ReplyRequested(2, "Stop."), "Stop."), (ev.StopRequested(2), None)],
)
def test_a_key_or_typed_words_are_named_as_what_stopped_a_reply(request_at_two, stopped_by):
    floor, dialogue = Floor(load_profile()), Dialogue()
    for event in (ev.SayRequested(0, "Welcome."), ev.PlaybackStarted(1, 1, 1, 1, 1), request_at_two):
        for happened in (event, *floor.handle(event)):
            dialogue.observe(happened)
    assert dialogue.passages[0].interrupted
    assert dialogue.passages[0].interruption == stopped_by

"""`trim --redact`: the same decisions and timings, and nothing of what was said."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from random_calls import check_redaction, decisions, record_random_call, timings

from voiceagent import Agent, BadInput
from voiceagent import events as ev
from voiceagent.profile import KEYS
from voiceagent.recording import format as fmt
from voiceagent.recording.reader import Recording
from voiceagent.replay.redaction import kept_fields, kept_header
from voiceagent.testing import Call, replay
from voiceagent.text import cutter
from voiceagent.turns import endpointing
from voiceagent.turns.earlier import Earlier, Manners

ROOT = Path(__file__).parents[1]
PRIVATE = {
    "name": "zebra",
    "apology": "Zebra is sorry.",
    "pronunciations": {"zebra": "zebrah"},
    "audio.input_device": "Zebra's headset",
    "asr.vocabulary": ["zebra"],
    "asr.model": "/home/zebra/model",
    "llm.provider": "openai",
    "llm.base_url": "https://zebra.example/v1",
    "llm.api_key_env": "ZEBRA_KEY",
    "llm.extra": {"user": "zebra"},
    "tts.voice": "zebra",
    "idle.prompt": "Zebra?",
    "cache.phrases": ["Zebra."],
    "lanes.quick": [{"when": ["thank you zebra"], "reply": "Zebra is glad."}],
    "cues.holding_phrase": "Zebra looks.",
    "serve.origins": ["https://zebra.example"],
    "webrtc.turn": ["turn:zebra.example"],
    "webrtc.relay_only": True,
}


def zebra_price(zebra: str) -> str:
    """What a zebra costs."""
    return "A zebra is 4417 dollars."


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Wherever it can hold a word, it holds "zebra"."""
    folder = tmp_path_factory.mktemp("call")
    settings = PRIVATE | {"audio.echo_cancellation": False, "vad.model": "webrtc"}
    agent = Agent("Sell zebras.", greeting="Zebra shop.", tools=[zebra_price], before_reply=lambda _: "Zebra fan.")
    asking = ev.ToolCall("zebra1", "zebra_price", '{"zebra": "Zebra"}', echo='"zebra"')
    replies = "Would you like a zebra? We have one, two, three, four.", asking, "That zebra is dear."
    call = Call(*replies, agent=agent, settings=settings, caller={"zebra": "+4417"}, record=folder)
    call.user_says("Tell me of the zebra.")
    call.user_says("Yes.", when_agent_reaches="have")
    call.user_says("Mm-hm.", into_reply_ms=500)
    call.user_presses("4417#")
    call.user_says("Thank you zebra.")
    call.user_types("Bye, zebra.")
    assert [turn.interrupted for turn in call.turns] == [True, False, False, False]
    assert call.events(ev.Resumed) and call.events(ev.LaneChosen)
    return folder


@pytest.fixture(scope="module")
def copy(call, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    check_redaction(call, folder)
    return folder


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def edited(call, folder, edit):
    shutil.copytree(call, folder)
    (folder / fmt.EVENTS).write_text(edit((folder / fmt.EVENTS).read_text()))
    return folder


def names(kind):
    return {field.name for field in dataclasses.fields(kind)}


@pytest.mark.parametrize("kind", fmt.EVENT_TYPES.values(), ids=fmt.EVENT_TYPES)
def test_each_field_of_each_event_has_one_rule_and_no_free_text_is_kept(kind):
    rule = kept_fields.RULES[kind]
    assert sorted(["at", *" ".join(rule).split()]) == sorted(names(kind))
    kept = [field.type for field in dataclasses.fields(kind) if field.name in rule.kept.split()]
    assert not [kind for kind in kept if re.search(r"\b(str|bytes|tuple|voiceagent)\b", str(kind))]


def test_so_has_each_setting_and_each_part_of_the_header():
    others = kept_header.NAMES, kept_header.REPLACED_SETTINGS, kept_header.EMPTIED_SETTINGS
    assert sorted(key for keys in (kept_header.KEPT_SETTINGS, *others) for key in keys) == sorted(KEYS)
    assert not [key for key in kept_header.KEPT_SETTINGS if re.search(r"\b(str|list|dict)\b", str(KEYS[key]))]
    assert names(Manners) == {*kept_header.KEPT_MANNERS, "asked", "kept"}
    assert names(Earlier) == {"instructions", "messages", "tools", "manners", "muted"}
    made = {"format", "version", "started", "clock", "speaker_rate", "profile", "note", "agent", "imported", "earlier"}
    assert set(fmt.Header.model_fields) == made | {"redacted"} | {"id", "caller", "query_params", "tools_ran"}


def test_no_word_key_name_or_date_is_left(call, copy):
    assert set(contents(copy)) == {fmt.EVENTS, fmt.CALL_COMPRESSED, fmt.BLOCKS_COMPRESSED, fmt.STEPS, fmt.SPEECH}
    assert not re.search(rb"(?i)zebra|\byes\b|mm-hm|dollars|[\" +]4417", b"".join(contents(copy).values()))
    old, new = Recording(call), Recording(copy)
    assert (new.header.id, new.header.caller, new.header.started.year) == ("", {}, 2000)
    assert {event.key for event in new.events if isinstance(event, ev.KeyPressed)} == {"x"}
    assert {event.prosody for event in new.events if isinstance(event, ev.SpeechStopped)} == {ev.Prosody()}
    assert [type(event) for event in new.events] == [type(event) for event in old.events]


def test_other_words_in_another_voice_give_the_very_same_files(call, copy, tmp_path, command):
    other = edited(call, tmp_path / "other", lambda text: text.replace("zebra", "okapi").replace("Zebra", "Okapi"))
    soundfile.write(other / fmt.CALL, -soundfile.read(call / fmt.CALL, dtype="int16")[0], 16_000)
    (-np.fromfile(call / fmt.SPEECH, np.int16)).tofile(other / fmt.SPEECH)
    assert command("trim", other, "--redact", "-o", tmp_path / "copy")[0] == 0
    assert contents(tmp_path / "copy") == contents(copy)


def test_the_tracks_are_level_hiss_and_the_speech_is_clicks(copy):
    tracks = soundfile.read(copy / fmt.CALL_COMPRESSED, dtype="int16")[0].astype(float)
    for track in tracks.T:
        assert set(np.abs(track)) - {256} == {0, 512}
        alike = np.fft.irfft(np.abs(np.fft.rfft(track)) ** 2)
        assert np.abs(alike[1:400]).max() < 0.03 * alike[0]  # so it has no pitch and no formant
    pieces = sum(isinstance(event, ev.AudioReady) for event in Recording(copy).events)
    assert 0 < np.count_nonzero(np.fromfile(copy / fmt.SPEECH, np.int16)) < pieces * 0.007 * 16_000


def test_words_are_made_equally_long(copy):
    chunks = [event.text for event in Recording(copy).events if isinstance(event, ev.ChunkReady)]
    assert "xxx xxx xxxx xxxx xxxx?" in [re.sub(r"\w", "x", chunk) for chunk in chunks]  # Would you like a zebra?


@pytest.mark.parametrize("seed", [7, 28, 30])
def test_any_call_keeps_its_decisions_and_loses_its_words(tmp_path, seed):
    record_random_call(tmp_path / "call", seed)
    check_redaction(tmp_path / "call", tmp_path / "copy")


@pytest.mark.parametrize("name", ["failures", "typed"])
def test_so_does_one_of_the_first_release(name, tmp_path):
    check_redaction(ROOT / "tests/released/adc939b" / name, tmp_path / "copy")


def test_some_turns_can_be_redacted_and_a_redacted_call_can_be_cut(call, copy, tmp_path, command):
    assert command("trim", call, "--turns", "2-3", "--redact", "-o", tmp_path / "a")[0] == 0
    assert timings(tmp_path / "a") == timings(call)[1:3]
    assert Recording(tmp_path / "a").header.earlier.messages == ()
    assert b"ebra" not in contents(tmp_path / "a")[fmt.EVENTS]
    assert command("trim", copy, "--turns", "2", "-o", tmp_path / "b")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_crashed_call_stays_one(call, tmp_path, command):
    crashed = edited(call, tmp_path / "crashed", lambda text: text[: text.index('"ToolEnded"')])
    assert command("trim", crashed, "--redact", "-o", tmp_path / "copy")[0] == 0
    assert json.loads(command("report", tmp_path / "copy", "--json")[1])["calls"][0]["outcome"] == "crashed"


def test_a_call_that_changes_under_todays_code_changes_alike(tmp_path, command, monkeypatch):
    original = ROOT / "recordings/thinking-pause"
    monkeypatch.setattr(endpointing, "wait_for_odds", lambda *_: 1.5)
    status, _, err = command("trim", original, "--redact", "-o", tmp_path / "copy")
    assert status == 1 and "Redaction is not the cause" in err
    assert decisions(Recording(tmp_path / "copy").events) == decisions(Recording(original).events)
    assert [change.after for change in replay(tmp_path / "copy").changes if change.what == "commit_ms"] == [1500]


def test_a_copy_that_would_decide_otherwise_is_not_written(tmp_path, command, monkeypatch):
    monkeypatch.setattr(cutter, "_MARKS", ())
    status, _, err = command("trim", ROOT / "recordings/thinking-pause", "--redact", "-o", tmp_path / "copy")
    assert (status, list(tmp_path.iterdir())) == (1, []) and "cannot be redacted faithfully" in err


def test_nor_is_one_with_an_event_that_has_no_rule(call, tmp_path, command, monkeypatch):
    monkeypatch.delitem(kept_fields.RULES, ev.SayRequested)
    status, _, err = command("trim", call, "--redact", "-o", tmp_path / "copy")
    assert (status, list(tmp_path.iterdir())) == (1, []) and "no rule for redacting the event SayRequested" in err


@pytest.mark.parametrize("option", ["--rehear", "--live --set llm.provider=local", "--set chunking.min_chars=5"])
def test_what_needs_words_or_voices_is_refused(copy, command, option):
    status, _, err = command("replay", copy, *option.split())
    assert status == 2 and "is redacted, so it has no" in err


def test_a_redacted_call_is_not_judged_and_its_language_is_not_spoken(copy, command):
    status, _, err = command("eval", copy)
    assert (status, "it is redacted" in " ".join(err.split())) == (2, True)
    with pytest.raises(BadInput, match="marks a redacted recording"):
        Agent(settings={"language": "zxx"})

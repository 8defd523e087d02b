"""The fast and careful lanes, cues, shortened silences and respelling."""

import anyio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import KEYS, Vendors
from test_vendors import hold, says

from voiceagent import BadInput, Speech
from voiceagent import events as ev
from voiceagent.audio.frames import RATE, silence
from voiceagent.clock import run_on_virtual_time
from voiceagent.profile import QuickReply
from voiceagent.profile_files import load_profile
from voiceagent.providers.wrappers.respell import Respelled
from voiceagent.providers.wrappers.silences import ShortSilences
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay
from voiceagent.testing.scripted import babble
from voiceagent.text.matching import quick_reply

QUICK = {"lanes.quick": [{"when": ["Thank you", "cancel my order"], "reply": "You are welcome."}]}
LOOK_UP = ev.ToolCall("1", "look_up", "{}")


def matches(listed, heard, slips=3):
    return quick_reply(heard, [QuickReply(when=[listed], reply="yes")], slips, "en") == "yes"


@pytest.mark.parametrize(
    ("listed", "heard"),
    [("What's the time?", "Um, WHATS the... uh, time"), ("你好吗", "你好，吗？"), ("table for 2", "Table for 2.")],
)
def test_case_punctuation_and_fillers_do_not_count(listed, heard):
    assert matches(listed, heard, slips=0)


def test_a_slip_counts_only_when_asked_for():
    assert [matches("your opening hours", "your opening hour", slips) for slips in (0, 1)] == [False, True]


def test_a_slip_that_fits_two_replies_gets_neither():
    replies = [QuickReply(when=[word], reply=word) for word in ("plane", "plant")]
    assert [quick_reply(heard, replies, 1, "en") for heard in ("plan", "plant")] == [None, "plant"]


@pytest.mark.parametrize(
    "pair",
    [
        *("turn it on/turn it off", "lock/unlock", "fifteen/fifty", "lock the door/unlock the door", "15/50"),
        *("set 1.5/set 15", "set 1.5/set 1 5", "to -5/to 5", "$5/5%", "sixth/sixty", "i can/i can't", "i do/i do not"),
        *("could/couldn't", "increase/decrease", "enable/disable", "upload/unload", "hire/fire", "include/exclude"),
        *("uh-huh/uh-uh", "uh huh/huh", "payer/payee", "typical/atypical", "million/billion", "now/not", "ever/never"),
        *("push/pull", "start/stop", "room 1001/room 1000", "useful/useless", "打开灯/别打开灯"),
    ],
)
def test_numbers_negations_and_opposites_never_share_an_answer(pair):
    first, second = pair.split("/")
    assert matches(first, first) and not matches(first, second) and not matches(second, first)


@given(st.integers(-(10**6), 10**6), st.integers(-(10**6), 10**6))
def test_only_the_same_number_matches(first, second):
    assert matches(f"send {first} euros", f"Send {second} euro.") == (first == second)


def test_a_quick_reply_asks_no_llm_and_its_audio_is_ready_beforehand():
    call = Call(llm=(llm := ScriptedLLM("Hello.")), tts=ScriptedTTS(300), final_ms=600, settings=QUICK)
    call.user_says("Uh, thank you!")
    call.user_says("Thank you for nothing.")
    assert [message.text for message in call.history[1::2]] == ["You are welcome.", "Hello."]
    assert [request[-1].text for request in llm.requests] == ["Thank you for nothing."]
    assert call.turns[0].latency_ms - call.turns[0].commit_ms < 30


@pytest.mark.parametrize(
    ("said", "settings", "model"),
    [
        ("book it.", {}, None),
        ("book it.", {"lanes.careful_words": ["BOOK"]}, "stronger"),
        ("book it.", {"lanes.min_confidence": 0.95}, "stronger"),
        ("stop.", {}, "gpt-5.4-mini"),
    ],
)
def test_doubt_or_a_weighty_word_takes_the_careful_lane(said, settings, model, tmp_path, monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    vendors, careful = Vendors(), tmp_path / "careful.toml"

    def with_a_careful_profile(*stack, usual=vendors.settings):
        address = f'base_url = "{vendors.url}/v1"\napi_key_env = "OPENAI_API_KEY"'
        careful.write_text(f'[llm]\nprovider = "openai"\nmodel = "stronger"\n{address}')
        return usual(*stack)

    vendors.settings = with_a_careful_profile
    lanes = {"lanes.quick": [{"when": ["book it"], "reply": "Done."}], "lanes.careful_llm": str(careful)}
    history, _ = hold(vendors, [says(said)], ("nova-3", "openai"), lanes | settings, record=tmp_path / "call")
    asked = [request["model"] for request in vendors.messages("openai request") if request.get("stream")]
    assert (asked, history[1]) == (([model], "All right.") if model else ([], "Done."))
    assert replay(tmp_path / "call").same


@pytest.mark.parametrize(("first_token_ms", "cued"), [(50, False), (650, True), (1500, True)])
def test_a_tone_fills_a_long_wait_and_neither_counts_as_the_reply_nor_delays_it(first_token_ms, cued):
    def turn(tone):
        fixed = {"endpointing.mode": "fixed", "endpointing.max_ms": 700, "cues.tone": tone}
        call = Call(llm=ScriptedLLM("Hello there.", first_token_ms=first_token_ms), settings=fixed)
        call.user_says("Hello.")
        return call.turns[0].as_json()

    with_tone, without = turn(True), turn(False)
    assert with_tone["cue_ms"] == (pytest.approx(900, abs=15) if cued else None)
    assert (with_tone["latency_ms"], without["cue_ms"]) == (pytest.approx(without["latency_ms"], abs=6), None)


@pytest.mark.parametrize(("tool_s", "before", "held"), [(0.5, [], 0), (4, [], 1), (2, ["Let me look that up now."], 0)])
def test_a_holding_phrase_fills_a_slow_tools_silence_and_stays_out_of_history(tool_s, before, held):
    async def look_up() -> str:
        await anyio.sleep(tool_s)
        return "found"

    call = Call([*before, LOOK_UP], "Here it is.", tools=[look_up], settings={"cues.holding_phrase": "One moment."})
    call.user_says("Find it.")
    assert [cue.kind for cue in call.events(ev.CuePlayed)] == ["holding phrase"] * held
    assert [message.text for message in call.history] == ["Find it.", *before, "found", "Here it is."]
    assert not held or call.turns[0].latency_ms > tool_s * 1000


def pieces_of(tts, text):
    async def main():
        return [piece async for piece in tts.synthesize(text)]

    made = run_on_virtual_time(main)
    return np.concatenate([piece.samples for piece in made]), [word for piece in made for word in piece.words]


class Hesitant:
    def __init__(self, piece=RATE):
        self.piece = piece

    async def synthesize(self, text):
        audio = np.concatenate([babble(0.3, 210, "a"), silence(RATE), babble(0.3, 210, "b")])
        timed = (ev.Word(text.find(" "), 0, 0.3), ev.Word(len(text), 1.3, 1.6))
        for start in range(0, len(audio), self.piece):
            yield Speech(audio[start : start + self.piece], RATE, () if start else timed)


@settings(max_examples=25)
@given(st.integers(200, 30_000))
def test_a_long_silence_is_cut_and_the_words_move_with_it_however_the_audio_is_divided(piece):
    told = []
    audio, (first, second) = pieces_of(ShortSilences(Hesitant(piece), 200, told.append), "Well then")
    assert (len(audio) / RATE, told[0].seconds) == pytest.approx((0.8, 0.8), abs=0.005)
    assert (first.end_s, second.start_s, second.end_s) == pytest.approx((0.3, 0.5, 0.8), abs=0.005)


def test_respelling_changes_whole_words_and_timings_still_fit_the_written_text():
    tts, text = ScriptedTTS(), "Tell us: US SQL, MySQL or Nginx?"
    _, words = pieces_of(Respelled(tts, {"US": "you ess", "SQL": "sequel", "nginx": r"engine \1 ex"}), text)
    assert tts.requests == [r"Tell us: you ess sequel, MySQL or engine \1 ex?"]
    assert [text[: word.end].split()[-1] for word in words] == text.split()
    assert words[2].end_s == pytest.approx(1.2)


def test_a_call_with_everything_on_replays_the_same(tmp_path, monkeypatch, command):
    async def look_up() -> str:
        await anyio.sleep(1.5)
        return "found"

    monkeypatch.setenv("VOICEAGENT_CACHE", str(tmp_path))
    everything = QUICK | {"cache.disk": True, "lanes.slips": 1, "lanes.careful_words": ["cancel"]}
    everything |= {"cues.tone": True, "cues.holding_phrase": "One moment.", "cues.longest_silence_ms": 200}
    everything |= {"pronunciations": {"SQL": "sequel"}}
    llm = ScriptedLLM(LOOK_UP, "Done, says SQL.", "Done, says SQL.", first_token_ms=1200)
    call = Call(llm=llm, tts=Hesitant(), tools=[look_up], settings=everything, echo_db=-12, record=tmp_path / "call")
    for said in ("Thank you.", "Cancel my order.", "Say that again."):
        call.user_says(said)
    assert [chosen.lane for chosen in call.events(ev.LaneChosen)][:2] == ["quick", "careful"]
    assert {cue.kind for cue in call.events(ev.CuePlayed)} == {"tone", "holding phrase"}
    assert replay(tmp_path / "call").same, list(replay(tmp_path / "call").lines())
    assert "quick reply here" in "".join(map(str, replay(tmp_path / "call", settings={"lanes.quick": []}).lines()))
    out = command("report", tmp_path / "call")[1]
    assert all(part in out for part in ("Phrase cache hits", "Quick replies 1", "A cue came first", "were cut by"))


def test_lists_and_tables_are_printed_as_they_are_read_and_a_bad_entry_is_named(command, tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('[pronunciations]\n"Node.js" = "node jay ess"\n[[lanes.quick]]\nwhen = ["hi"]\nreply = "Hi!"')
    first = load_profile(file)
    file.write_text(command("profiles", file)[1])
    assert (load_profile(file), first.pronunciations) == (first, {"Node.js": "node jay ess"})
    file.write_text('[[lanes.quick]]\nwhen = ["?"]\nreply = "Hi!"')
    with pytest.raises(BadInput, match=r"mine.toml: lanes.quick.0.when.0"):
        load_profile(file)

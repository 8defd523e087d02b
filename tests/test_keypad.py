"""Keys, as a phone's events and as tones in the audio."""

import anyio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.audio.frames import FRAME, RATE, from_float, silence
from voiceagent.clock import run_on_virtual_time
from voiceagent.hearing.dtmf import ToneDetector
from voiceagent.recording.keypad_masking import ToneEraser
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay
from voiceagent.testing.scripted import ScriptedASR, babble
from voiceagent.transports.caller import Caller, Line, Pressed, Waited

COUNT = "One two three four five six seven eight nine ten."
ROWS = {"123A": 697, "456B": 770, "789C": 852, "*0#D": 941}


def dialled(keys, ms=80, rate=RATE, level=0.1, detune=1.0, twist_db=0.0):
    time, parts = np.arange(ms * rate // 1000) / rate, []
    for key in keys:
        row = next(row for row in ROWS if key in row)
        pitches = ROWS[row], (1209, 1336, 1477, 1633)[row.index(key)]
        low, high = (np.sin(2 * np.pi * pitch * detune * time) for pitch in pitches)
        parts += [level * (low + high * 10 ** (twist_db / 20)), np.zeros(len(time))]
    return from_float(np.concatenate(parts))


def keys_in(audio):
    detector = ToneDetector()
    frames = (audio[start : start + FRAME] for start in range(0, len(audio) - FRAME + 1, FRAME))
    return "".join(detector.process(frame).pressed for frame in frames)


@given(
    st.text(ev.KEYS, min_size=1, max_size=6),
    st.integers(50, 300),
    st.floats(0.01, 0.3),
    st.floats(0.986, 1.014),
    st.floats(-6, 4),
    st.integers(0, FRAME),
)
def test_each_tone_is_one_key_off_pitch_and_in_noise(keys, ms, level, detune, twist_db, offset):
    audio = np.concatenate([silence(offset), dialled(keys, ms, RATE, level, detune, twist_db)])
    noise = from_float(np.random.default_rng(0).normal(0, level / 10, len(audio)))
    assert keys_in(audio + noise) == keys


def test_a_voice_a_whistle_and_a_click_are_no_keys():
    whistle = from_float(0.3 * np.sin(2 * np.pi * 770 * np.arange(RATE) / RATE))
    voices = [babble(3, pitch, "") for pitch in (110, 140, 190, 240, 300)]
    assert keys_in(np.concatenate([*voices, whistle, dialled("5", ms=20)])) == ""


def collect(steps, folder, count=4, echo_db=None, **options):
    async def on_start(conversation):
        conversation.muted = options.get("muted", False)
        conversation.data["keys"] = await conversation.keys(count)

    async def main():
        scripted = {"asr": ScriptedASR(list, 0), "llm": ScriptedLLM(), "tts": ScriptedTTS()}
        agent = Agent(on_start=on_start, greeting=options.get("greeting"), settings=options.get("settings"), **scripted)
        async with agent, agent.converse(Caller(steps, echo_db), record=folder) as conversation:
            events = [event async for event in conversation]
        return conversation.data["keys"], events

    keys, events = run_on_virtual_time(main)
    assert list(replay(folder).lines()) == []
    return keys, events


@pytest.mark.parametrize("options", [{}, {"muted": True}, {"greeting": COUNT}, {"greeting": COUNT, "echo_db": -20}])
def test_tones_are_keys_and_open_no_turn(tmp_path, options):
    keys, events = collect([Line(dialled("4417#"), after_s=2)], tmp_path, **options)
    assert keys == "4417" and not any(isinstance(event, ev.TurnOpened) for event in events)
    assert all(event.ending == "barge_in" for event in events if isinstance(event, ev.ReplyEnded))


def read_recorded_keys(directory):
    """Return the keys in a recording's events, and those that its microphone track holds as tones."""
    recording = Recording(directory)
    microphone = np.concatenate([*recording.call_blocks(RATE)])[:, 0]
    return "".join(event.key for event in recording.events if isinstance(event, ev.KeyPressed)), keys_in(microphone)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("xxxx#", "")),
        ({"recording.compact": False}, ("xxxx#", "")),
        ({"keypad.record": True}, ("4417#", "4417#")),
    ],
)
def test_digits_and_their_tones_are_recorded_only_with_keypad_record(tmp_path, settings, expected):
    keys, _ = collect([Line(dialled("4417#"), after_s=2)], tmp_path, settings=settings)
    assert (keys, read_recorded_keys(tmp_path)) == ("4417", expected)


def test_tones_stay_out_of_a_recording_although_the_agent_does_not_listen_for_them(tmp_path):
    collect([Line(dialled("4417"), after_s=2)], tmp_path, settings={"keypad.tones": False})
    assert read_recorded_keys(tmp_path) == ("", "")


@given(st.text(ev.KEYS, min_size=1, max_size=4), st.integers(50, 200), st.integers(0, FRAME), st.integers(50, 4000))
def test_no_sample_of_a_tone_survives_and_speech_is_unchanged_for_any_block_size(keys, ms, offset, block_size):
    speech = np.concatenate([babble(0.3, 120, keys), silence(RATE // 10 + offset)])
    microphone = np.concatenate([speech, dialled(keys, ms), speech[::-1]])
    tracks, eraser = np.stack([microphone, microphone], axis=1), ToneEraser()
    blocks = [eraser.process(tracks[start : start + block_size], False) for start in range(0, len(tracks), block_size)]
    output = np.concatenate([*blocks, eraser.process(tracks[:0], True)])
    assert np.array_equal(output[:, 0], np.concatenate([speech, 0 * dialled(keys, ms), speech[::-1]]))
    assert np.array_equal(output[:, 1], microphone)


def test_digits_that_became_a_turn_are_in_the_recording(tmp_path):
    call = Call(settings={"keypad.as_turns": True}, record=tmp_path)
    call.user_presses("4417#")
    assert [turn.user for turn in call.turns] == [turn.user for turn in replay(tmp_path).turns] == ["4417"]


def test_a_key_that_comes_as_a_tone_and_as_an_event_counts_once(tmp_path):
    steps = [Pressed("4"), Line(dialled("4"), after_s=0), Pressed("4"), Pressed("1#")]
    assert collect(steps, tmp_path)[0] == "441"


@pytest.mark.parametrize(
    ("steps", "keys"),
    [([Pressed("12#34")], "12"), ([Pressed("123456")], "1234"), ([Pressed("1"), Waited(11), Pressed("2")], "1")],
)
def test_keys_end_at_the_closing_key_the_count_or_a_long_wait(tmp_path, steps, keys):
    assert collect(steps, tmp_path)[0] == keys


def test_a_tool_asks_aloud_for_keys_and_the_spare_closing_key_is_not_the_next_answer(recorded):
    async def identify(conversation: Conversation) -> str:
        await conversation.say("Your order?")
        order = await conversation.keys(4)
        await conversation.say("Your code?")
        return f"{order} and {await conversation.keys(2)}"

    settings = {"cues.holding_phrase": "One moment.", "cues.holding_after_ms": 300, "keypad.as_turns": True}
    call = recorded(ev.ToolCall("1", "identify", "{}"), "Found.", tools=[identify], settings=settings)
    call.user_says("My order.")
    call.user_presses("4417#")
    call.user_presses("99")
    assert [message.text for message in call.history] == ["My order.", "4417 and 99", "Your order? Your code? Found."]
    assert not call.events(ev.CuePlayed) and not call.events(ev.PlaybackGap)


@pytest.mark.parametrize(("wait_s", "keys"), [(5, "12"), (40, "")])
def test_keys_may_be_pressed_ahead_but_not_long_ahead(recorded, wait_s, keys):
    async def later(turn):
        await anyio.sleep(wait_s)
        turn.conversation.data["keys"] = await turn.conversation.keys(2)

    call = recorded(on_turn=later, settings={"keypad.wait_s": 1, "audio.echo_cancellation": False})
    call.user_says("Hello.")
    call.user_presses("12")
    call.user_waits(1000 * wait_s)
    assert call.data == {"keys": keys}


@pytest.mark.parametrize(("as_turns", "turns"), [(True, ["4417", "2"]), (False, [])])
def test_keys_that_nothing_waits_for_may_be_turns(recorded, as_turns, turns):
    call = recorded(settings={"keypad.as_turns": as_turns})
    call.user_presses("4417#")
    call.user_presses("2")
    assert [turn.user for turn in call.turns] == turns


def test_the_caller_is_heard_again_after_a_tools_notice_and_the_keys_answer_the_newest_question(recorded):
    async def pin(conversation: Conversation) -> str:
        await conversation.say("Never share your PIN.", interruptible=False)
        return f"PIN {await conversation.keys(4)}"

    async def order(conversation: Conversation) -> str:
        return f"Order {await conversation.keys(4)}"

    call = recorded(ev.ToolCall("1", "pin", "{}"), ev.ToolCall("2", "order", "{}"), "Found.", tools=[pin, order])
    call.user_presses("9")  # by mistake
    call.user_says("Log in.")
    call.user_says("Stop it.", when_agent_reaches="Never")
    call.user_says("No, my order instead.")
    call.user_presses("4417#")
    heard = ["Log in.", "PIN ", "Never share your PIN.", "No, my order instead.", "Order 4417", "Found."]
    assert [message.text for message in call.history] == heard


def test_a_tools_deadline_waits_for_a_caller_who_is_still_typing(recorded):
    async def card(conversation: Conversation) -> str:
        return await conversation.keys(6)

    call = recorded(ev.ToolCall("1", "card", "{}"), "Paid.", tools=[card], settings={"tools.timeout_s": 4})
    call.user_says("Pay.")
    for group in ("12", "34", "56"):
        call.user_waits(2000)
        call.user_presses(group)
    assert call.history[1].text == "123456"

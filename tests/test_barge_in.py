import anyio
import numpy as np
import pytest
import soundfile

from voiceagent import Agent, Providers
from voiceagent import events as ev
from voiceagent.audio.frames import RATE, from_float
from voiceagent.clock import run_on_virtual_time
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import ScriptedASR, babble
from voiceagent.transports.caller import Caller, Line

COUNT = "One, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen, fourteen, fifteen."


def test_history_holds_only_what_was_heard():
    call = Call(COUNT, "Stopped.")
    call.user_says("Count to twenty.")
    call.user_says("Stop.", when_agent_reaches="five")
    assert call.history[1] == ev.Message("assistant", "One, two, three, four, five", interrupted=True)
    assert [message.text for message in call.history[2:]] == ["Stop.", "Stopped."]


@pytest.mark.parametrize(("echo_db", "within_ms"), [(None, 60), (-12, 300)])
def test_the_speaker_falls_silent_at_once(tmp_path, echo_db, within_ms):
    call = Call(COUNT, "Stopped.", echo_db=echo_db, record=tmp_path)
    call.user_says("Count.")
    call.user_says("Don't send it.", into_reply_ms=2000)
    assert call.history[2].text == "Don't send it."
    onset = round((call.events(ev.PlaybackStarted)[0].audible + 2) * 16000)
    speaker = soundfile.read(tmp_path / "call.wav")[0][onset : onset + 16000, 1]
    assert 0 < np.flatnonzero(speaker)[-1] / 16 <= within_ms


@pytest.mark.parametrize("echo_db", [-30, -12, 0])
def test_the_agent_never_reacts_to_its_own_echo(echo_db):
    call = Call(COUNT, echo_db=echo_db)
    call.user_says("Count.")
    call.user_says("Again.")
    assert len(call.events(ev.SpeechStarted)) == 2
    assert not call.events(ev.Paused)


def test_a_short_word_over_the_reply_is_not_learned_as_echo():
    call = Call(COUNT, "Stopped.")
    call.user_says("Count.")
    call.user_says("Okay.", when_agent_reaches="two")
    call.user_says("Stop.", when_agent_reaches="four")
    assert call.history[1].text == "One, two, three, four"


def test_three_separate_mm_hms_never_add_up_to_an_interruption():
    call = Call(COUNT)
    call.user_says("Count.")
    for word in ("two", "six", "ten"):
        call.user_says("Mm-hm, yeah.", when_agent_reaches=word)
    assert [message.text for message in call.history] == ["Count.", COUNT]
    assert [event.reason for event in call.events(ev.Resumed)] == ["backchannel"] * 3
    assert not call.events(ev.PlaybackGap)


def test_a_resumed_reply_repeats_and_loses_nothing(tmp_path):
    def sounding(name, cough):
        call = Call(COUNT, record=tmp_path / name)
        call.user_says("Count.")
        if cough:
            call.user_says("", when_agent_reaches="three")
        assert len(call.events(ev.Resumed)) == cough
        return np.count_nonzero(soundfile.read(tmp_path / name / "call.wav")[0][:, 1])

    assert sounding("cough", True) == pytest.approx(sounding("plain", False), abs=5)


def test_a_cough_before_the_reply_only_delays_it():
    call = Call(llm=ScriptedLLM("Here it is.", first_token_ms=900), settings={"endpointing.max_ms": 400})
    call.user_says("Show me.")
    call.user_says("", after_ms=600)
    assert [message.text for message in call.history] == ["Show me.", "Here it is."]
    assert call.events(ev.PlaybackStarted)[0].started >= call.events(ev.Resumed)[0].at


def test_yes_over_the_last_word_of_a_question_is_the_answer():
    call = Call("Would you like some milk?", "Milk it is.")
    call.user_says("A tea please.")
    call.user_says("Yes.", when_agent_reaches="some")
    assert [message.text for message in call.history[2:]] == ["Yes.", "Milk it is."]
    assert not call.turns[0].interrupted


def test_a_long_interruption_ends_the_reply_before_the_user_finishes():
    call = Call(COUNT, "Sure.")
    call.user_says("Count.")
    call.user_says("Hold on, I would rather you told me a story.", when_agent_reaches="two")
    assert call.events(ev.ReplyEnded)[0].at < call.events(ev.SpeechStopped)[1].speech_end - 1


def test_late_audio_from_a_cancelled_reply_is_discarded():
    class Stubborn(ScriptedTTS):
        async def synthesize(self, text):
            with anyio.CancelScope(shield=True):
                await anyio.sleep(1.6 if "Stale" in text else 0)
                pieces = [speech async for speech in super().synthesize(text)]
            yield pieces[0]

    call = Call(
        "The first part is here. Stale words.",
        "A fresh reply is now playing.",
        tts=Stubborn(),
        settings={"chunking.first_ms": 0},
    )
    call.user_says("Go.")
    call.user_says("Stop.", when_agent_reaches="first")
    assert call.history[-1].text == "A fresh reply is now playing."
    assert [(audio.reply, audio.chunk) for audio in call.events(ev.AudioReady)] == [(1, 0), (2, 0)]


def test_interruptions_can_be_turned_off():
    call = Call(COUNT, settings={"interruptions.enabled": False})
    call.user_says("Count.")
    call.user_says("Stop.", when_agent_reaches="five")
    assert [message.text for message in call.history] == ["Count.", COUNT]


def with_a_sound_over_the_reply(sound, echo_db, into_reply_s=3):
    async def main():
        caller = Caller([Line(babble(0.6, 120, "")), Line(sound, into_reply_s=into_reply_s)], echo_db)
        asr = ScriptedASR(lambda: [(0.9, "Count.")], 100)
        agent = Agent(providers=Providers(asr, ScriptedLLM(COUNT + " " + COUNT), ScriptedTTS()))
        async with agent, agent.converse(caller) as call:
            return [event async for event in call if isinstance(event, ev.Paused | ev.Resumed)]

    return run_on_virtual_time(main)


@pytest.mark.parametrize("echo_db", [None, -12])
@pytest.mark.parametrize("kind", ["typing", "hum"])
def test_a_lasting_noise_pauses_the_reply_only_briefly(kind, echo_db):
    time = np.arange(5 * 16000) / 16000
    typing = np.random.default_rng(0).normal(0, 0.2, len(time)) * np.exp(-(time % 0.13) * 30)
    hum = 0.1 * sum(np.sin(2 * np.pi * 150 * n * time) / n for n in range(1, 9))
    events = with_a_sound_over_the_reply(from_float(typing if kind == "typing" else hum), echo_db)
    pauses = [resumed.at - paused.at for paused, resumed in zip(events[::2], events[1::2], strict=True)]
    # The echo canceller can mute a hum for a moment, and then it is new again.
    assert 1 <= len(pauses) <= (2 if kind == "hum" and echo_db else 1)
    assert max(pauses) < 1.2


def test_a_word_softer_than_the_echo_is_heard_once_the_room_is_learned():
    paused, _ = with_a_sound_over_the_reply(babble(0.4, 120, "no") // 6, echo_db=-12, into_reply_s=8)
    assert paused.reason == "speech"


def test_a_hiss_that_begins_a_word_pauses_the_reply_just_after_a_turn(monkeypatch):
    hiss = from_float(np.random.default_rng(0).normal(0, 0.05, RATE // 4))
    call = Call("One, two, three, four, five, six.", settings={"audio.echo_cancellation": False})
    call.user_says("Count.")
    monkeypatch.setattr("voiceagent.testing.call.babble", lambda *_: np.concatenate([hiss, babble(0.3, 120, "")]))
    call.user_says("Stop.", into_reply_ms=500)
    assert call.events(ev.Paused)[0].at - call.events(ev.PlaybackStarted)[0].audible < 0.56


@pytest.mark.parametrize("into_reply_ms", [200, 300])
def test_a_short_no_at_the_very_start_of_the_first_reply_ends_it(into_reply_ms):
    call = Call(COUNT, "Fine.")
    call.user_says("Count.")
    call.user_says("No.", into_reply_ms=into_reply_ms, lasting_ms=550)
    assert [(turn.user, turn.interrupted) for turn in call.turns] == [("Count.", True), ("No.", False)]

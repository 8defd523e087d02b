import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Captured, Hypothesis
from voiceagent import events as ev
from voiceagent.agent import Agent
from voiceagent.audio.frames import RATE, Downsampler, Resampler, from_float, level_db, silence, to_float
from voiceagent.audio.playout import Playout
from voiceagent.clock import run_on_virtual_time
from voiceagent.hearing.echo import find_echo
from voiceagent.hearing.listener import Listener
from voiceagent.profile_files import load_profile
from voiceagent.providers.protocols import Providers
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import babble
from voiceagent.transports.caller import Caller, Line
from voiceagent.transports.sample_clock import SampleClock, SpeakerTrack


def tone(hertz, rate, seconds=0.25):
    return from_float(0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate))


def noise(seconds, db):
    return from_float(np.random.default_rng(0).normal(0, 10 ** (db / 20), round(seconds * RATE)))


def edges(mic, block=160):
    listener = Listener(load_profile())
    blocks = [
        Captured(i / RATE, mic[i : i + block], silence(len(mic[i : i + block]))) for i in range(0, len(mic), block)
    ]
    found = [frame.edge for part in blocks for frame in listener.process(part, 0) if frame.edge]
    return [round(getattr(edge, "onset", None) or edge.speech_end, 2) for edge in found]


@given(st.lists(st.integers(0, 5512), max_size=8), st.sampled_from([8000, 16000, 48000]))
def test_resampling_in_pieces_matches_one_pass(points, rate):
    audio, resample = tone(440, 22050), Resampler(22050, rate)
    pieces = [*map(resample, np.split(audio, sorted(points))), resample(silence(0), last=True)]
    assert np.abs(np.concatenate(pieces) - Resampler(22050, rate)(audio, last=True)).max() <= 1


@pytest.mark.parametrize("rate", [44100, 48000, 96000])
def test_device_audio_keeps_the_voice_and_loses_what_would_alias(rate):
    def through(hertz):
        downsample = Downsampler(rate)
        return np.concatenate([downsample(part) for part in np.array_split(to_float(tone(hertz, rate)), 25)])

    assert len(through(1000)) == pytest.approx(RATE / 4, abs=16)
    assert level_db(through(1000)) == pytest.approx(-9, abs=0.2)
    assert level_db(through(12000)[100:]) < -50


@pytest.mark.parametrize("block", [160, 1024, 77])
def test_speech_is_found_in_blocks_of_any_size(block):
    mic = np.concatenate([silence(RATE), babble(0.6, 120, ""), silence(RATE + 5)])
    assert edges(mic, block) == pytest.approx([1.0, 1.6], abs=0.015)


def test_a_fan_becomes_the_floor_and_speech_is_still_heard_over_it():
    mic = np.concatenate([silence(RATE), noise(8, -45)])
    mic[6 * RATE : 7 * RATE] += babble(1, 120, "")
    *early, onset, end = edges(mic)
    assert all(at < 4.2 for at in early)
    assert (onset, end) == (pytest.approx(6, abs=0.1), pytest.approx(7, abs=0.05))


def test_a_soft_onset_reaches_the_recogniser_exactly_once():
    soft, heard = (babble(0.25, 120, "soft") // 400).astype(np.int16), []
    line = np.concatenate([soft, babble(0.3, 120, "loud")])

    class Listening:
        async def transcribe(self, utterance):
            while utterance.pause is None:
                await utterance.changed()
            heard.append(utterance.audio)
            yield Hypothesis("", utterance.pause, final=True)

    async def main():
        providers = Providers(Listening(), ScriptedLLM(), ScriptedTTS())
        agent = Agent(providers=providers, settings={"audio.echo_cancellation": False})
        async with agent, agent.converse(Caller([Line(line)])) as conversation:
            return [event.onset async for event in conversation if isinstance(event, ev.SpeechStarted)]

    assert run_on_virtual_time(main) == [pytest.approx(0.6 + 0.25, abs=0.02)]
    assert np.array_equal(np.trim_zeros(heard[0]), np.trim_zeros(line))


def test_an_echo_is_found_with_its_delay_and_another_voice_is_not():
    speaker = babble(0.7, 210, "agent")
    assert find_echo(speaker[-6400 - 1000 : -1000] // 4, speaker) == (1000, pytest.approx(1, abs=0.01))
    assert find_echo(babble(0.4, 200, "user"), speaker) is None


def test_a_cut_waveform_fades_out_and_back_in():
    playout, loud = Playout(48000), np.minimum(np.arange(48000) * 90, 20000).astype(np.int16)
    playout.play(1, 0, loud)
    before, _ = playout.pull(480, 0.0)
    playout.clear()
    after, [played] = playout.pull(480, 0.01)
    assert (played.position, played.at) == (720, pytest.approx(0.015))
    playout.play(1, 720, loud[720:])
    whole = np.concatenate([silence(1), before, after, playout.pull(480, 0.02)[0]])
    assert np.abs(np.diff(whole)).max() < 100
    assert not after[240:].any()


def test_jitter_in_a_drivers_stamps_is_ignored_and_lost_samples_are_not():
    clock, jitter = SampleClock(48000), np.random.default_rng(0).uniform(-0.005, 0.005, 100)
    starts = [clock.place(n / 100 + jitter[n], 480) for n in range(100)]
    assert np.abs(np.array(starts) - np.arange(100) / 100)[30:].max() < 0.003
    assert clock.place(1.5, 480, glitch=True) == pytest.approx(1.5)


def test_stamps_that_wander_to_and_fro_move_the_speaker_track_once_and_never_make_it_late():
    track, delays = SpeakerTrack(), []
    for second, error in enumerate([0, 0.02, 0, 0.02, 0, -0.01]):
        track.add(np.concatenate([silence(800), np.ones(1, np.int16), silence(RATE - 801)]), end=second + 1.1)
        blocks = [track.take(second + error + n / 100, 160) for n in range(100)] if second else [track.take(0, RATE)]
        delays.append(int(np.concatenate(blocks).argmax()))
    assert delays == sorted(delays, reverse=True) and set(delays) == {2400, 2080}


def test_the_speaker_track_lines_up_with_the_microphone_and_does_not_slip_while_sounding():
    track, ramp = SpeakerTrack(), np.arange(1, 1601, dtype=np.int16)
    track.add(ramp, end=10.12)
    taken = [track.take(start, 160) for start in (10.0, 10.01, 10.02, 10.033, 10.038)]
    assert np.array_equal(np.concatenate(taken), np.concatenate([silence(320), ramp[:480]]))

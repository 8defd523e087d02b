"""What is taken for the user: speech and not noise, and theirs and not a television's. The voices are the demo's."""

from importlib import resources

import anyio
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagent import Agent, Captured, Hypothesis, Providers
from voiceagent import events as ev
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import FRAME, RATE, from_float, level_db, silence, to_float
from voiceagent.clock import run_on_virtual_time
from voiceagent.hearing.ear import Ear
from voiceagent.hearing.foreground.detector import SpeechDetector
from voiceagent.hearing.listener import Listener
from voiceagent.profile_files import load_profile
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.transports.caller import Caller, Line
from voiceagent.turns.floor import Floor

PACKAGE = resources.files("voiceagent")
TIME = np.arange(12 * RATE) / RATE
RANDOM = np.random.default_rng(0)
NOISES = {
    "rain": RANDOM.normal(0, 1, len(TIME)),
    "dishes": RANDOM.normal(0, 1, len(TIME)) * 0.3 + np.sin(2 * np.pi * 2900 * TIME) * np.exp(-(TIME % 0.7) * 25) * 6,
    "music": sum(np.sin(2 * np.pi * 220 * n * 2 ** (TIME // 0.4 % 5 / 6) * TIME) / n for n in (1, 2, 3))
    * np.exp(-(TIME % 0.4) * 5),
}


def at_level(audio, db):
    return audio * 10 ** (db / 20) / audio.std()


def spoken(name):
    audio = to_float(read_audio(PACKAGE / name))
    loud = np.flatnonzero(abs(audio) > 0.02)
    return audio[loud[0] : loud[-1]]


def user(db=-22, name="3-topic"):
    return at_level(spoken(f"cli/demo/{name}.flac"), db)


def other_voice(db, seconds):
    return at_level(np.resize(spoken("providers/apology.flac"), round(seconds * RATE)), db)


def quiet(seconds):
    return np.zeros(round(seconds * RATE))


def mixed(*sounds):
    length = max(map(len, sounds))
    return sum(np.pad(sound, (0, length - len(sound))) for sound in sounds)


class HearsWordsInAnything:
    """As Whisper does. It keeps the audio of each final."""

    def __init__(self):
        self.finals = []

    async def transcribe(self, utterance):
        told = 0
        while True:
            if (utterance.pause or 0) > told or (utterance.pause is None and utterance.length > told + 0.6 * RATE):
                told, final = utterance.pause or utterance.length, utterance.pause is not None
                self.finals += [utterance.audio.copy()] * final
                await anyio.sleep(0.1)
                yield Hypothesis("Some words.", told, final, 0.9)
            else:
                await utterance.changed()


def hear(*sounds, reply="Fine.", asr=None):
    """The events of a call whose microphone has these sounds, one after the other."""

    async def main():
        providers = Providers(asr or HearsWordsInAnything(), ScriptedLLM(reply), ScriptedTTS())
        agent = Agent(providers=providers, settings={"endpointing.mode": "fixed", "endpointing.max_ms": 700})
        async with agent, agent.converse(Caller([Line(from_float(np.concatenate(sounds)), after_s=0)])) as call:
            return [event async for event in call]

    return run_on_virtual_time(main)


def times(events, kind):
    return [event.at for event in events if isinstance(event, kind)]


@pytest.mark.parametrize("noise", NOISES)
def test_a_noise_alone_is_never_a_turn(noise):
    assert not times(hear(at_level(NOISES[noise], -38)), ev.Committed)


@pytest.mark.parametrize("noise", NOISES)
def test_speech_in_noise_is_one_turn_that_ends_on_time_and_whose_reply_is_left_alone(noise):
    events = hear(mixed(at_level(NOISES[noise], -37), np.concatenate([quiet(3), user()])), reply="One two three four.")
    assert times(events, ev.Committed) == [pytest.approx(3 + len(user()) / RATE + 0.7, abs=0.25)]
    assert not times(events, ev.Paused)


@pytest.mark.parametrize("noise", NOISES)
def test_a_noise_that_begins_in_a_silent_room_after_a_turn_does_not_end_the_reply(noise):
    events = hear(quiet(1), user(), quiet(1.5), at_level(NOISES[noise], -38), reply="One two three four five six.")
    assert [event.interrupted for event in events if isinstance(event, ev.ReplyEnded)] == [False]


def test_a_clatter_just_after_a_turn_does_not_lengthen_the_wait():
    clatter = at_level(RANDOM.normal(0, 1, RATE // 10), -25)
    events = hear(quiet(1), user(), quiet(0.3), clatter, quiet(2))
    assert times(events, ev.Committed) == [pytest.approx(1 + len(user()) / RATE + 0.7, abs=0.1)]


def test_a_television_does_not_hold_a_turn_open_or_add_its_words_or_stop_the_reply():
    asr, end = HearsWordsInAnything(), 1 + len(user()) / RATE
    events = hear(quiet(1), mixed(user(), other_voice(-37, 12)), reply="One two three four five six.", asr=asr)
    [commit] = times(events, ev.Committed)
    assert end < commit < end + 3
    assert len(np.trim_zeros(asr.finals[-1])) / RATE < end - 1 + 0.5
    assert not times(events, ev.Paused)


def test_a_television_that_was_on_first_is_left_out_of_the_turn():
    events = hear(mixed(other_voice(-38, 12), np.concatenate([quiet(4), user(-20)])))
    opened = [event for event in events if isinstance(event, ev.TurnOpened)]
    [commit] = [event for event in events if isinstance(event, ev.Committed)]
    assert (commit.turn, opened[-1].onset) == (opened[-1].turn, pytest.approx(4, abs=0.2))


def test_a_television_that_comes_on_during_a_reply_does_not_end_it():
    reply = "One two three four five six seven eight nine ten."
    events = hear(quiet(1), user(), quiet(2), other_voice(-38, 8), reply=reply)
    assert [event.heard for event in events if isinstance(event, ev.ReplyEnded)] == [reply]


@pytest.mark.parametrize(
    "second",
    [lambda: user(-37, "4-interruption"), lambda: other_voice(-24, 2)],
    ids=["the user, softly", "someone else at the microphone"],
)
def test_the_next_turn_is_heard_from(second):
    assert len(times(hear(quiet(1), user(), quiet(3), second(), quiet(2)), ev.Committed)) == 2


def test_a_user_who_drops_their_voice_is_heard_to_the_end():
    speech = np.concatenate([user(), user(-36, "4-interruption")])
    assert times(hear(quiet(1), speech, quiet(2)), ev.Committed) == [pytest.approx(1.7 + len(speech) / RATE, abs=0.2)]


@pytest.mark.parametrize("db", [-28, -31, -34])
def test_a_user_who_speaks_up_keeps_what_they_had_said(db):
    softly = np.concatenate([user(db), user(db, "1-greeting")])
    events = hear(quiet(1), softly, quiet(0.2), user(db + 11, "4-interruption"), quiet(2))
    assert len(times(events, ev.TurnOpened)) == len(times(events, ev.Committed)) == 1


def test_a_voice_at_the_microphone_is_kept_when_a_louder_one_follows():
    events = hear(quiet(1), other_voice(-28, 4), user(-15), quiet(2))
    assert len(times(events, ev.TurnOpened)) == len(times(events, ev.Committed)) == 1


def test_a_soft_stranger_who_was_taken_for_background_is_heard_when_they_try_again():
    events = hear(quiet(1), user(), quiet(3), other_voice(-38, 2), quiet(4), other_voice(-38, 2), quiet(2))
    assert times(events, ev.Committed)[-1] > 10 + len(user()) / RATE


def test_a_turn_that_is_sent_in_bursts_with_uneven_stamps_reaches_the_recogniser_whole():
    speech, asr = from_float(user()), HearsWordsInAnything()

    async def main():
        async with anyio.create_task_group() as tasks:
            profile, floor = load_profile(), Floor(load_profile())

            def decide(event):
                for decision in floor.handle(event):
                    ear.observe(decision)

            ear = Ear(profile, asr, tasks, decide)
            for burst in np.array_split(np.concatenate([silence(RATE // 4), speech, silence(RATE // 4)]), 4):
                ear.hear(Captured(0, burst, silence(len(burst))), 0, replying=False)
            await anyio.sleep(0.2)
            tasks.cancel_scope.cancel()

    run_on_virtual_time(main)
    assert np.array_equal(np.trim_zeros(asr.finals[-1]), np.trim_zeros(speech))


def test_a_noise_after_a_mute_takes_back_only_itself():
    listener, clatter = Listener(load_profile()), at_level(RANDOM.normal(0, 1, RATE // 10), -25)
    parts = [
        (np.concatenate([quiet(1), user()[:RATE]]), False),
        (quiet(1), True),
        (np.concatenate([quiet(0.5), clatter, quiet(1)]), False),
    ]
    blocks = [
        (Captured(start, from_float(mic), silence(len(mic))), muted)
        for start, (mic, muted) in zip((0, 2, 3), parts, strict=True)
    ]
    frames = [frame for block, muted in blocks for frame in listener.process(block, 0, muted=muted)]
    *_, last = (frame.edge for frame in frames if frame.edge)
    assert (last.background, last.speech_end) == (True, pytest.approx(2, abs=0.02))


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from(["user", "other", *NOISES]), st.integers(-60, -10)), min_size=1, max_size=4))
def test_starts_and_pauses_alternate_whatever_is_heard(parts):
    sounds = NOISES | {"user": user(), "other": other_voice(-20, 2)}
    mic = from_float(np.concatenate([at_level(sounds[name][: 2 * RATE], db) for name, db in parts]))
    frames = Listener(load_profile()).process(Captured(0, mic, silence(len(mic))), 0)
    edges = [(frame.edge, frame.end) for frame in frames if frame.edge]
    assert all(isinstance(edge, ev.SpeechStarted) and 0 <= edge.onset < now for edge, now in edges[::2])
    assert all(isinstance(edge, ev.SpeechStopped) and edge.speech_end <= now for edge, now in edges[1::2])


def ringing(audio, seed):
    """As loud as the speaker, 150 ms late, and nearly all of it reflections."""
    time = np.arange(RATE // 2) / RATE
    response = np.random.default_rng(seed).normal(0, 1, len(time)) * 10 ** (-3 * time / 0.6)
    response = np.pad(response / np.linalg.norm(response), (2400, 0))
    size = 1 << (len(audio) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(response, size))[: len(audio)]


def starts_over_echo(words, seed):
    speaker = np.concatenate([quiet(0.5), other_voice(-24, 6), quiet(1)])
    mic = from_float(mixed(ringing(speaker, seed), words))
    frames = Listener(load_profile()).process(Captured(0, mic, from_float(speaker)), 0, replying=True)
    return [frame.end for frame in frames if isinstance(frame.edge, ev.SpeechStarted)]


@pytest.mark.parametrize("room", range(3))
def test_the_echo_of_a_room_that_rings_is_never_speech(room):
    assert not starts_over_echo(quiet(0), room)


@pytest.mark.parametrize("slip", [-400, 3, 700])
def test_a_room_is_not_forgotten_when_a_device_loses_samples(slip):
    speaker = other_voice(-24, 8)
    echo = ringing(speaker, 0)
    mic = np.concatenate([echo[: 6 * RATE], np.roll(echo, slip)[6 * RATE :]])
    frames = Listener(load_profile()).process(Captured(0, from_float(mic), from_float(speaker)), 0)
    left = np.concatenate([frame.samples for frame in frames])
    soon_after = slice(round(6.5 * RATE), 7 * RATE)
    assert level_db(left[soon_after]) < level_db(from_float(mic[soon_after])) - 18


def test_headphones_that_come_off_are_noticed_by_the_next_reply():
    reply = np.concatenate([other_voice(-24, 4), quiet(2)])
    speaker, mic = np.tile(reply, 4), np.concatenate([0 * reply, np.tile(ringing(reply, 0), 3)])
    frames = Listener(load_profile()).process(Captured(0, from_float(mic), from_float(speaker)), 0)
    assert all(frame.end < 18 for frame in frames if frame.edge)


@pytest.mark.parametrize("into_reply_s", [0, 0.3, 1, 4])
def test_the_user_is_noticed_early_over_that_echo_from_the_first_reply_on(into_reply_s):
    onset = 0.5 + into_reply_s
    first, *_ = starts_over_echo(np.concatenate([quiet(onset), user(-24)]), 0)
    assert onset < first < onset + 0.25


@pytest.mark.parametrize(
    "channels",
    [
        lambda voice: [0 * voice, voice, at_level(np.sin(2 * np.pi * 50 * TIME), -15)],
        lambda voice: [at_level(NOISES["rain"], -15), voice],
        lambda voice: [voice, at_level(NOISES["dishes"], -15), at_level(NOISES["music"], -15)],
        lambda voice: [voice, -voice],
        lambda voice: [voice * (np.arange(len(voice)) < 3 * RATE), voice + at_level(NOISES["rain"], -60)[: len(voice)]],
        lambda voice: [
            voice * (np.arange(len(voice)) < 3 * RATE),
            voice * (np.arange(len(voice)) >= 3 * RATE),
            quiet(1),
        ],
    ],
    ids=["hum", "hiss", "clatter and music", "opposite phase", "part of a copy", "it moves"],
)
def test_a_file_gives_its_speech_whatever_its_other_channels_hold(tmp_path, channels):
    voice = np.concatenate([user(name="1-greeting")[: 2 * RATE], quiet(2), user()])
    columns = np.stack([mixed(channel[: len(voice)], 0 * voice) for channel in channels(voice)], axis=1)
    soundfile.write(tmp_path / "turn.wav", soxr.resample(columns, RATE, 44_100), 44_100, "FLOAT")
    heard = to_float(read_audio(tmp_path / "turn.wav"))
    assert abs(np.corrcoef(heard[: len(voice)], voice[: len(heard)])[0, 1]) > 0.98


@pytest.mark.parametrize("sounding_s", [0.08, 0.1])
def test_a_soft_broken_voice_is_judged_alike_whichever_voice_came_before_the_quiet(sounding_s):
    muffled = soxr.resample(soxr.resample(user(-34, "4-interruption"), RATE, 4000), 4000, RATE)
    broken = muffled * (TIME[: len(muffled)] % 0.3 < sounding_s)

    def edges_after(voice):
        detector = SpeechDetector(load_profile().vad)
        call = from_float(np.concatenate([mixed(voice, quiet(16)), broken, quiet(1)]))
        frames = call[: len(call) // FRAME * FRAME].reshape(-1, FRAME)
        edges = [detector.process(frame, level_db(frame), masked=False) for frame in frames]
        return [(index, edge.kind) for index, edge in enumerate(edges) if edge and index >= 16 * RATE / FRAME]

    edges = edges_after(user(-14))
    assert edges == edges_after(other_voice(-14, 2)) == edges_after(user(-22, "1-greeting"))
    assert "pause" in dict(edges).values()

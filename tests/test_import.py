"""`import`, on made-up calls whose gaps are known, with a recogniser that follows a script."""

import json
from contextlib import asynccontextmanager
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Hypothesis
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.frames import RATE, to_float
from voiceagent.clock import run_on_virtual_time
from voiceagent.importing import importer, tracks
from voiceagent.importing.exchanges import Saying, Stretch, in_one_go, pair_up
from voiceagent.importing.narration import narrate
from voiceagent.importing.sides import Burst, Spell
from voiceagent.recording.reader import Recording
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import babble

CALLER = [(2.5, 3.7), (4.2, 5.1), (8.5, 9.7)]  # the first turn has a pause in it
AGENT = [(0.5, 1.7), (5.8, 7.6), (11.0, 12.2)]  # and the first speech is a greeting
GAPS_MS = [700, 1300]


def track(spans, pitch):
    audio = np.zeros(13 * RATE)
    for start, end in spans:
        voice = to_float(babble(end - start, pitch, str(start)))
        audio[round(start * RATE) :][: len(voice)] = voice
    return audio


LEFT, RIGHT = track(CALLER, 120), track(AGENT, 210)
HISS = np.random.default_rng(0).normal(0, 0.002, (2, len(LEFT)))


def late(audio, seconds):
    return np.pad(audio, (round(seconds * RATE), 0))[: len(audio)]


class Counting:
    """Hears one more word at each pause."""

    async def transcribe(self, utterance):
        text, answered = "Some", None
        while True:
            if utterance.pause in (None, answered):
                await utterance.changed()
            else:
                text, answered = f"{text} words", utterance.pause
                yield Hypothesis(f"{text}.", answered, True)


@pytest.fixture(autouse=True)
def providers(monkeypatch):
    @asynccontextmanager
    async def open_stages(*_, **__):
        yield {"asr": Counting(), "llm": ScriptedLLM("Very well."), "tts": ScriptedTTS()}

    for module in ("importing.importer", "tuning.lookahead", "assemble"):
        monkeypatch.setattr(f"voiceagent.{module}.open_stages", open_stages)


@pytest.fixture
def imported(command, tmp_path):
    def run(*channels, name="call.wav", rate=RATE, words=()):
        if channels:
            soundfile.write(tmp_path / name, soxr.resample(np.stack(channels, axis=1), RATE, rate), rate)
        status, out, err = command("import", tmp_path / name, "-o", tmp_path / "calls/one", "--json", *words)
        return status, json.loads(out)["turns"] if out else err

    return run


def latencies(turns):
    return [turn["latency_ms"] for turn in turns]


@pytest.mark.parametrize(
    ("caller", "agent"),
    [
        pytest.param(LEFT, RIGHT, id="clean"),
        pytest.param(LEFT + HISS[0], RIGHT + HISS[1], id="noise"),
        pytest.param(LEFT / 30, RIGHT / 30, id="quiet"),
        pytest.param(LEFT + late(RIGHT, 0.12) / 4, RIGHT, id="echo"),
        pytest.param(LEFT + late(RIGHT, 0.55) / 5, RIGHT, id="late echo"),
        pytest.param(LEFT + RIGHT / 8, RIGHT + LEFT / 8, id="crosstalk"),
    ],
)
def test_known_gaps_are_read_within_100_ms(imported, caller, agent):
    status, turns = imported(caller, agent)
    assert (status, latencies(turns)) == (0, pytest.approx(GAPS_MS, abs=100))
    assert not any(turn["interrupted"] or turn["cut_off"] for turn in turns)


@pytest.mark.parametrize(("name", "rate"), [("phone.flac", 8000), ("call.mp3", 44_100), ("call.ogg", 48_000)])
def test_any_format_and_rate_with_the_agent_on_the_left(imported, name, rate):
    _, turns = imported(RIGHT, LEFT, name=name, rate=rate, words=["--agent-channel", "left"])
    assert latencies(turns) == pytest.approx(GAPS_MS, abs=100)


def test_silence_for_which_no_packet_was_sent_still_counts(imported, tmp_path):
    with av.open(tmp_path / "call.mka", "w") as container:
        stream = container.add_stream("pcm_s16le", RATE, layout="stereo")
        for number, packet in enumerate(np.stack([LEFT, RIGHT], axis=1).astype("f4").reshape(-1, 1, 640)):
            if packet.any() or not number:
                frame = av.AudioFrame.from_ndarray(packet, "flt", "stereo")
                frame.sample_rate, frame.pts, frame.time_base = RATE, number * 320, Fraction(1, RATE)
                container.mux(stream.encode(frame))
    assert latencies(imported(name="call.mka")[1]) == pytest.approx(GAPS_MS, abs=100)


def test_the_other_commands_take_an_imported_call(imported, command, tmp_path, monkeypatch):
    imported(LEFT, RIGHT)
    calls, timer = tmp_path / "calls", ["--json", "--set", "endpointing.mode=fixed", "--set"]
    assert [e.heard for e in Recording(calls / "one").events if isinstance(e, ev.ReplyEnded)] == ["Some words."] * 3
    assert command("report", calls, "--html", tmp_path / "page.html")[0] == 0
    for wait_ms, rate in ((400, 0.5), (600, 0)):
        scored = json.loads(command("eval", calls, *timer, f"endpointing.max_ms={wait_ms}")[1])
        assert (scored["turns"], scored["cut_off_rate"]) == (2, rate)
    status, out, _ = command("tune", calls, "--cut-off", "0%", "-o", tmp_path / "mine.toml", "--json")
    assert (status, json.loads(out)["cut_off_rate"]) == (0, 0)

    virtual = SimpleNamespace(run=lambda main, *args: run_on_virtual_time(lambda: main(*args)))
    monkeypatch.setattr("voiceagent.cli.replay.anyio", virtual)
    [result] = json.loads(command("replay", calls, "--live", *timer, "endpointing.max_ms=900")[1])["recordings"]
    assert [change["what"] for change in result["changes"]] == ["latency_ms"] * 2
    assert [change["before"] for change in result["changes"]] == pytest.approx(GAPS_MS, abs=100)
    assert latencies(result["turns"]) == pytest.approx([900, 900], abs=50)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        ([LEFT + RIGHT], "is mono"),
        ([LEFT + RIGHT, (LEFT + RIGHT) / 2], "the same sound"),
        ([LEFT, RIGHT, RIGHT], "has 3 channels"),
        ([LEFT, 0 * RIGHT], "the right channel, the agent's, has no speech"),
        ([HISS[0], RIGHT], "the left channel, the caller's, has no speech"),
        ([HISS[0] + late(RIGHT, 0.1) / 6, RIGHT], "the left channel, the caller's, has no speech"),
        ([0 * LEFT, 0 * RIGHT], "no speech on either"),
        ([LEFT[:0], RIGHT[:0]], "holds no audio"),
        ([HISS[0, :200], HISS[1, :200]], "no speech on either"),
        ([], "no such file"),
    ],
)
def test_audio_that_is_no_call_is_refused_and_leaves_nothing(imported, tmp_path, channels, cause):
    status, err = imported(*channels)
    assert (status, cause in err, (tmp_path / "calls").exists()) == (2, True, False), err


def test_a_file_that_is_no_audio_or_is_too_long_is_refused(imported, tmp_path, monkeypatch):
    (tmp_path / "notes.wav").write_text("Hello.")
    assert "not an audio file" in imported(name="notes.wav")[1]
    soundfile.write(tmp_path / "unscaled.wav", np.stack([LEFT, RIGHT], axis=1) * 32_768, RATE, "FLOAT")
    assert "beyond full scale" in imported(name="unscaled.wav")[1]
    monkeypatch.setattr(tracks, "LONGEST_HOURS", 0.001)
    assert "longer than the limit" in imported(LEFT, RIGHT)[1]


def test_an_existing_folder_is_left_alone(imported, tmp_path):
    (tmp_path / "calls/one").mkdir(parents=True)
    (tmp_path / "calls/one/mine.txt").write_text("Mine.")
    status, err = imported(LEFT, RIGHT)
    assert (status, "already exists" in err, len(list(tmp_path.glob("calls/**/*.*")))) == (2, True, 1)


def test_a_full_disk_leaves_no_part_of_a_recording(imported, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(importer.RecordingFiles, "add_event", full)
    status, err = imported(LEFT, RIGHT)
    assert (status, "No space left" in err, list((tmp_path / "calls").iterdir())) == (1, True, [])


def told(caller, agent):
    """The events for speech given as (start, end, words)."""
    bursts = {
        Burst(ev.SpeechStarted(start + 0.03, start), ev.SpeechStopped(end + 0.1, end, end + 0.1)): text
        for start, end, text in caller
    }
    stretches = []
    for group in in_one_go(list(bursts), [Spell(start, end) for start, end, _ in agent]):
        texts = [" ".join(bursts[burst] for burst in group[: count + 1]).strip() for count in range(len(group))]
        stretches.append(Stretch(group, [Hypothesis(text, 0, True) for text in texts]).without_trailing_noise())
    return narrate(pair_up(stretches, [Saying(*each) for each in agent], "en"), 200)


@pytest.mark.parametrize(
    ("caller", "agent", "expected"),
    [
        pytest.param(
            [(1, 2, "Count."), (5, 5.5, "Stop.")],
            [(3, 5.3, "One, two."), (6.5, 7, "Fine.")],
            [("Count.", "One, two.", 1000, "interrupted"), ("Stop.", "Fine.", 1000, "")],
            id="an interruption",
        ),
        pytest.param(
            [(1, 2, "Count."), (4, 4.3, "Mm-hm."), (6, 6.5, "Hey, you there.")],
            [(3, 9, "One, two.")],
            [("Count.", "One, two.", 1000, "")],
            id="speech that the agent talks through",
        ),
        pytest.param(
            [(1, 2, "Count."), (4, 4.3, "Okay.")],
            [(3, 4.1, "One,"), (4.8, 6, "two.")],
            [("Count.", "One, two.", 1000, "")],
            id="a backchannel that the agent pauses for",
        ),
        pytest.param(
            [(1, 2, "Tea."), (3.9, 4.3, "Okay.")],
            [(3, 4, "With milk?"), (4.8, 6, "Here.")],
            [("Tea.", "With milk?", 1000, ""), ("Okay.", "Here.", 500, "")],
            id="an early answer to a question",
        ),
        pytest.param(
            [(1, 2, "Tea."), (8, 9, "Are you there?"), (15, 16, "Bye now.")],
            [(10, 11, "Yes.")],
            [("Tea.", "", None, ""), ("Are you there?", "Yes.", 1000, ""), ("Bye now.", "", None, "")],
            id="unanswered turns",
        ),
        pytest.param(
            [(1, 2, "Tea and"), (2.9, 4, "a bun.")],
            [(2.7, 3.2, "One"), (5, 6, "Here.")],
            [("Tea and a bun.", "Here.", 1000, "cut off")],
            id="a reply that comes too soon",
        ),
        pytest.param(
            [(1, 2, "Tea and"), (2.5, 4, "a bun.")],
            [(3, 7, "One tea.")],
            [("Tea and a bun.", "One tea.", None, "cut off")],
            id="an agent that talks over the caller",
        ),
        pytest.param(
            [(1, 2, "Tea."), (2.6, 2.9, "")],
            [(3.5, 4, "One moment."), (7, 8, "Here."), (30, 31, "Still there?")],
            [("Tea.", "One moment. Here.", 1500, "")],
            id="a cough, a slow tool and an idle prompt",
        ),
    ],
)
def test_who_answers_whom(caller, agent, expected):
    def how(turn):
        return "cut off" if turn.cut_off else "interrupted" if turn.interrupted else ""

    assert [(t.user, t.heard, t.latency_ms, how(t)) for t in Turns(told(caller, agent)).turns] == expected


def speech(least_gap, words):
    def placed(items):
        now = 0
        for gap, length, text in items:
            yield now + gap, now + gap + length, text
            now += gap + length

    item = st.tuples(st.floats(least_gap, 6), st.floats(0.1, 4), st.sampled_from(words))
    return st.lists(item, min_size=1, max_size=8).map(lambda items: list(placed(items)))


@given(speech(0.11, ["", "Okay.", "Tea.", "Stop."]), speech(0.36, ["Here.", "Milk?"]))
def test_however_the_two_overlap_replies_follow_one_another_and_lose_no_word(caller, agent):
    events = told(caller, agent)
    edges = [type(event) for event in events if isinstance(event, ev.Committed | ev.ReplyEnded)]
    assert edges == [ev.Committed, ev.ReplyEnded] * (len(edges) // 2)
    heard = " ".join(event.heard for event in events if isinstance(event, ev.ReplyEnded))
    assert heard.split() == [text for *_, text in agent]

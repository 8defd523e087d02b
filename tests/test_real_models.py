"""The real engines. These assert on content, never on time."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import ctranslate2
import numpy as np
import pytest
import soundfile
from virtual_sound import sound_server, wait_for

from voiceagent import BadInput, Utterance
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, Resampler, from_float, silence
from voiceagent.profile_files import load_profile
from voiceagent.providers.local.piper import Piper
from voiceagent.providers.local.scheduler import Scheduler
from voiceagent.providers.local.whisper import Whisper
from voiceagent.providers.local.whisper_weights import fetch
from voiceagent.tuning.wer import normalised

pytestmark = pytest.mark.models

DEMO = Path(__file__).parents[1] / "voiceagent/cli/demo"
PROFILE = load_profile("small")


@pytest.fixture(scope="module")
def whisper():
    return Whisper(PROFILE.asr, "en", Scheduler(), threads=2)


@pytest.fixture(scope="module")
def piper():
    return Piper(PROFILE.tts, Scheduler(), threads=2)


def speak(piper, text):
    async def pieces():
        return [speech async for speech in piper.synthesize(text)]

    made = anyio.run(pieces)
    audio = Resampler(made[0].rate, RATE)(np.concatenate([piece.samples for piece in made]), last=True)
    return audio, [word for piece in made for word in piece.words]


def test_a_conversation_through_virtual_devices(tmp_path, whisper, command):
    log, recording = tmp_path / "log", tmp_path / "call"
    talk = [sys.executable, "-m", "voiceagent", "talk", "--record", recording, "--set", "llm.temperature=0"]
    talk += ["--set", "llm.max_tokens=30", "--set", "audio.input_device=PULSE", "--profile", "patient"]
    talk += ["--set", f"llm.model={PROFILE.llm.model}"]
    with sound_server() as (_, env), log.open("w") as out, (tmp_path / "heard.raw").open("wb") as heard:
        listen = [
            "parec",
            "-d",
            "speaker.monitor",
            "--format=s16le",
            "--rate=16000",
            "--channels=1",
            "--latency-msec=50",
        ]
        processes = [subprocess.Popen(listen, env=env, stdout=heard)]
        processes.append(agent := subprocess.Popen(talk, env=env, stdout=out, stderr=out))
        try:
            wait_for(lambda: "Listening" in log.read_text() or agent.poll() is not None, 600)
            for replies, clip in enumerate(("1-greeting", "4-interruption"), 1):
                subprocess.run(["paplay", "-d", "room", DEMO / f"{clip}.flac"], env=env, check=True)
                wait_for(lambda n=replies: log.read_text().count("\nagent") == n or agent.poll() is not None)
            agent.send_signal(signal.SIGINT)
            assert agent.wait(10) == 0, log.read_text()
        finally:
            for process in processes:
                process.kill()
                process.wait()

    first, second = json.loads(command("report", recording, "--json")[1])["turns"]
    assert "capital of france" in first["user"].lower()
    assert "Paris" in first["heard"]
    assert "museum" in second["user"].lower()
    assert second["cached_tokens"] >= first["prompt_tokens"]
    at_the_speaker = np.trim_zeros(np.fromfile(tmp_path / "heard.raw", np.int16))
    assert "Paris" in whisper.recognise(at_the_speaker[: 4 * RATE])[0]


def test_a_second_start_needs_no_network_and_the_demo_has_its_pause_and_interruption(tmp_path, monkeypatch):
    from voiceagent.providers.local import llama_weights, piper_weights, whisper_weights

    llama_weights.fetch(PROFILE.llm.model)
    whisper_weights.fetch(PROFILE.asr.model)
    piper_weights.fetch(PROFILE.tts.model)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    demo = [sys.executable, "-m", "voiceagent", "demo", "--json", "--output", "out.wav", "--set", "llm.max_tokens=20"]
    done = subprocess.run(
        [*demo, "--profile=small", "--set=llm.temperature=0"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    turns = json.loads(done.stdout)["turns"]
    assert [turn["interrupted"] for turn in turns] == [False, True, False]
    assert re.search("weather.*go and see", turns[1]["user"])
    assert np.abs(soundfile.read(tmp_path / "out.wav")[0]).max() > 0.1


def test_word_timings_mark_where_each_word_sounds(piper, whisper):
    text = "It costs $4.75 in the shop, and the garden is closed."
    audio, words = speak(piper, text)
    assert [text[: word.end].split()[-1] for word in words] == text.split()
    assert "$4.75" in whisper.recognise(audio)[0]
    assert re.search(r"shop\W*$", whisper.recognise(audio[: round(words[5].end_s * RATE)])[0])


def test_an_earlier_transcript_never_changes_what_is_heard(whisper):
    first, second = (read_audio(DEMO / f"{clip}.flac") for clip in ("1-greeting", "3-topic"))
    alone = whisper.recognise(first)
    for earlier in (alone, whisper.recognise(first[: len(first) // 2]), whisper.recognise(second)):
        assert whisper.recognise(first, earlier.ids).text == alone.text


def test_the_gpus_decoder_hears_the_same_words(whisper, monkeypatch):
    audio = read_audio(DEMO / "1-greeting.flac")
    stepwise = whisper.recognise(audio).text
    monkeypatch.setattr(whisper, "_decoder", None)
    monkeypatch.setattr(whisper, "_on_gpu", ctranslate2.models.Whisper(str(fetch(PROFILE.asr.model))))
    assert normalised(whisper.recognise(audio).text) == normalised(stepwise)


def test_vocoder_windows_join_into_the_whole(piper):
    _, latent = piper._encode(piper._phonemes("A sentence that is long enough for several windows."), 1)
    windows = list(piper._vocode(latent, []))
    whole = piper._vocoder.run(None, {piper._vocoder.get_inputs()[0].name: latent})[0].ravel()
    assert len(windows) >= 3
    assert np.abs(np.concatenate(windows) - whole).max() < 1e-4


@pytest.mark.parametrize("seconds", [0.2, 1, 4])
@pytest.mark.parametrize("smoothing", [1, 40])
def test_noise_has_no_words(whisper, seconds, smoothing):
    noise = np.random.default_rng(1).normal(0, 0.1, round(seconds * RATE))
    assert whisper.recognise(from_float(np.convolve(noise, np.ones(smoothing) / smoothing)))[0] == ""


def test_real_thanks_pass_and_are_not_repeated(piper, whisper):
    audio = np.concatenate([silence(RATE // 3), speak(piper, "Thank you.")[0]])
    assert whisper.recognise(audio)[0].lower().rstrip(".!") == "thank you"


def test_a_turn_longer_than_thirty_seconds_keeps_every_part_once(piper, whisper):
    sentences = {
        "garden": "Yesterday we worked in the garden until it was too dark to see anything.",
        "brother": "My brother arrived later with a large basket of fresh bread and cheese.",
        "window": "Someone had left a window open, so the whole house was rather cold.",
        "music": "After dinner the children played music and danced around the table.",
        "letter": "In the morning I found an old letter hidden behind the kitchen clock.",
        "river": "It described a long journey down the river many years before the war.",
        "library": "We decided to take it to the library and ask for some advice.",
        "mountain": "Next summer we hope to climb the mountain that it mentions at the end.",
    }
    audio = np.concatenate([speak(piper, sentence)[0] for sentence in sentences.values()])

    async def final():
        utterance = Utterance(0)
        utterance.append(audio)
        utterance.mark_pause()
        return await anext(whisper.transcribe(utterance))

    assert len(audio) > 30 * RATE
    assert re.findall("|".join(sentences), anyio.run(final).text.lower()) == list(sentences)


def test_expected_words_are_heard_where_they_are_said_and_nowhere_else(piper, whisper):
    expecting = Whisper(
        PROFILE.asr.model_copy(update={"vocabulary": ["Katherine Smythe", "mocha"]}), "en", Scheduler(), 2
    )
    named = speak(piper, "I would like to see Catherine Smythe, please.")[0]
    assert "Katherine Smythe" in expecting.recognise(named).text
    assert "Katherine Smythe" not in whisper.recognise(named).text
    other, noise = read_audio(DEMO / "1-greeting.flac"), from_float(np.random.default_rng(0).normal(0, 0.02, RATE))
    for audio in (other, noise, silence(RATE)):
        assert expecting.recognise(audio).text == whisper.recognise(audio).text


def test_a_language_that_whisper_does_not_know_is_refused():
    with pytest.raises(BadInput, match="does not know 'xx'"):
        Whisper(PROFILE.asr, "xx", Scheduler(), threads=1)

"""`eval` and `tune`, on babble with known pauses and a recogniser that follows a script."""

import json
import os
import time
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Hypothesis
from voiceagent.audio.frames import RATE, silence
from voiceagent.profile_files import load_profile
from voiceagent.testing import ScriptedTTS
from voiceagent.testing.scripted import babble
from voiceagent.tuning import hearing, lookahead, transcript_cache
from voiceagent.tuning.lookahead import Chunk, Spoken, best_lookahead
from voiceagent.tuning.manifest import read_manifests
from voiceagent.tuning.wer import word_error_rate

RECORDINGS = Path(__file__).parents[1] / "recordings"
PAUSES_MS = (300, 450, 600, 900)
FIXED = ("--set", "endpointing.mode=fixed", "--set", "endpointing.max_ms=550")


class Recogniser:
    turns = 0

    async def transcribe(self, utterance):
        self.turns += 1
        for text in ("I would like, um,", "I would like, um, a coffee please."):
            yield Hypothesis(text, utterance.length, True, 0.9)


@pytest.fixture
def recogniser(monkeypatch, tmp_path):
    made = {"asr": Recogniser(), "tts": ScriptedTTS(first_audio_ms=0)}

    @asynccontextmanager
    async def open_stages(*_):
        yield made

    monkeypatch.setenv("VOICEAGENT_CACHE", str(tmp_path / "cache"))
    for module in (hearing, lookahead):
        monkeypatch.setattr(module, "open_stages", open_stages)
    return made["asr"]


@pytest.fixture
def manifest(tmp_path, recogniser):
    rows = []
    for pause_ms in PAUSES_MS:
        audio = [silence(RATE // 2), babble(1.2, 120, "a"), silence(16 * pause_ms), babble(0.9, 120, "b")]
        soundfile.write(tmp_path / f"{pause_ms}.wav", np.concatenate(audio), RATE)
        row = {"file": f"{pause_ms}.wav", "speech_end_ms": 2600 + pause_ms, "transcript": "I would like a tea please"}
        rows.append(json.dumps(row | {"source": "short" if pause_ms < 500 else "[long]"}))
    (path := tmp_path / "turns.jsonl").write_text("\r\n".join(rows) + "\r\n\r\n", "utf-8-sig")
    return path


def test_a_fixed_timer_cuts_off_just_the_longer_pauses(command, manifest):
    result = json.loads(command("eval", manifest, *FIXED, "--json")[1])
    assert {name: source["cut_off_rate"] for name, source in result["by_source"].items()} == {"short": 0, "[long]": 1}
    assert result["wait_ms"]["p50"] == pytest.approx(550, abs=40)
    assert result["wer"] == pytest.approx(1 / 6, abs=0.001)
    rates = {timer["timer_ms"]: timer["cut_off_rate"] for timer in result["fixed_timer"]}
    assert (rates[250], rates[700], rates[1000]) == (1, 0.25, 0)


def test_the_default_waits_out_a_filler_and_still_answers_sooner_than_a_timer(command, manifest):
    result = json.loads(command("eval", manifest, "--json")[1])
    assert result["cut_off_rate"] == 0
    assert result["wait_ms"]["mean"] < 0.85 * result["matching_timer_ms"]
    assert "[long]" in command("eval", manifest)[1]


def test_recognition_is_cached_and_a_damaged_cache_is_made_again(command, manifest, recogniser, tmp_path):
    first = command("eval", manifest, "--json")[1]
    command("eval", manifest, "--profile", "patient")
    assert recogniser.turns == len(PAUSES_MS)
    next((tmp_path / "cache/transcripts").iterdir()).write_text("{")
    assert command("eval", manifest, "--json")[1] == first
    assert recogniser.turns == len(PAUSES_MS) + 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "lists no turns"),
        ("{", "line 1: Invalid JSON"),
        ('{"file": "300.wav"}', "line 1: speech_end_ms"),
        ('{"file": "gone.wav", "speech_end_ms": 5}', "gone.wav: no such file"),
        ('{"file": "300.wav", "speech_end_ms": 90000}', "past the end of the audio"),
        ('{"file": "300.wav", "speech_end_ms": 2.9}', "line 1: speech_end_ms is 2.9, which is too early"),
        ('{"file": "300.wav", "speech_end_ms": 3}', "if that is in seconds, write 3000"),
        ('\n{"file": "300.wav", "speech_end_ms": 900, "language": "English"}', "line 2: language: must be a code"),
        ('{"file": "turns.jsonl", "speech_end_ms": 900}', "turns.jsonl, line 1: "),
        ('\n [\n{"file": "300.wav", "speech_end_ms": 900}]', "a JSON array"),
        ('{\n"file": "300.wav", "speech_end_ms": 900}', "each line must be one whole JSON object"),
        (json.dumps({"file": "a" * 300, "speech_end_ms": 900}), "no such file"),
        (json.dumps({"file": "300.wav", "transcript": "a" * 100_000}), "line 1: longer than the limit"),
        ("{}\n" * 100_001, "more than the limit of 100,000 lines"),
    ],
    ids=lambda value: value[:50],
)
def test_a_bad_manifest_is_refused_with_its_cause(command, manifest, line, cause):
    manifest.write_text(line)
    status, out, err = command("eval", manifest, "--json")
    assert (status, cause in " ".join(err.split())) == (2, True), out + err


def write_rows(manifest, *rows):
    manifest.write_text("\n".join(json.dumps({"file": "300.wav", "speech_end_ms": 2900} | row) for row in rows))


def test_a_speech_end_before_the_speech_gets_a_warning(command, manifest, caplog):
    write_rows(manifest, {}, {"speech_end_ms": 200})
    assert command("eval", manifest)[0] == 0
    [warning] = caplog.messages
    assert "line 2: speech_end_ms is 200, but speech is first detected at" in warning


def test_language_tags_are_reduced_to_their_code(manifest):
    write_rows(manifest, *({"language": tag} for tag in ("en-US", "EN", " en", "pt_BR", "zh-Hans-CN", " ", None)))
    assert [row.language for _, row in read_manifests([manifest])] == ["en", "en", "en", "pt", "zh", None, None]


def test_spellings_of_a_label_are_merged_across_manifests(command, manifest, tmp_path):
    other = tmp_path / "other.jsonl"
    write_rows(manifest, {"source": " shop ", "speaker": "Zoe\u0308"}, {"source": "cafe\u0301"}, {"source": "unknown"})
    write_rows(other, {"source": "SHOP", "speaker": "zo\u00eb "}, {"source": "Caf\u00e9"}, {"source": " "})
    by_source = json.loads(command("eval", manifest, other, "--json")[1])["by_source"]
    assert {name: result["turns"] for name, result in by_source.items()} == {"shop": 2, "caf\u00e9": 2, "unknown": 2}
    assert {row.speaker for _, row in read_manifests([manifest, other])} == {"Zo\u00eb", ""}


def test_cached_transcripts_are_private_expire_and_are_capped(command, manifest, tmp_path, monkeypatch):
    (directory := tmp_path / "cache/transcripts").mkdir(0o755, parents=True)
    for name, age_hours in (("expired", 73), ("older", 2), ("recent", 1)):
        (directory / f"{name}.json").touch(0o644)
        os.utime(directory / f"{name}.json", (time.time() - age_hours * 3600,) * 2)
    write_rows(manifest, {})
    command("eval", manifest)
    assert not (directory / "expired.json").exists()
    assert [path.stat().st_mode & 0o777 for path in (directory, *directory.iterdir())] == [0o700, 0o600, 0o600, 0o600]
    monkeypatch.setattr(transcript_cache, "MAX_ENTRY_COUNT", 2)
    command("eval", manifest)
    assert ((directory / "older.json").exists(), len(list(directory.iterdir()))) == (False, 2)


@pytest.mark.parametrize(
    ("assignment", "request_count"),
    [
        ("asr.extra={numerals = true}", 2),
        ("asr.send_ms=200", 2),
        ('asr.vocabulary=["latte"]', 2),
        ("language=de", 2),
        ("asr.timeout_s=9", 1),
    ],
)
def test_cache_key_has_the_settings_that_affect_a_transcript(command, manifest, recogniser, assignment, request_count):
    write_rows(manifest, {})
    for options in ([], ["--set", assignment]):
        assert command("eval", manifest, "--set", "asr.provider=deepgram", *options)[0] == 0
    assert recogniser.turns == request_count


def test_tune_writes_a_profile_that_scores_as_it_promised(command, manifest, tmp_path):
    status, out, _ = command("tune", manifest, "--cut-off", "0%", "-o", tmp_path / "mine.toml", "--json")
    promised, scored = (
        json.loads(out),
        json.loads(command("eval", manifest, "--profile", tmp_path / "mine.toml", "--json")[1]),
    )
    assert (status, scored["cut_off_rate"], scored["wait_ms"]) == (0, 0, promised["wait_ms"])
    assert scored["wait_ms"]["mean"] <= promised["before"]["wait_ms"]["mean"]


def test_tune_writes_a_fixed_timer_where_that_wins_and_says_so(command, manifest, recogniser, tmp_path):
    async def misleading(utterance):
        for text in ("Is it open?", "Is it open? I would like, um,"):
            yield Hypothesis(text, utterance.length, True, 0.9)

    recogniser.transcribe = misleading
    status, out, _ = command("tune", manifest, "--cut-off", "0%", "-o", tmp_path / "mine.toml")
    written = load_profile(tmp_path / "mine.toml").endpointing
    assert (status, written.mode, written.max_ms) == (0, "fixed", pytest.approx(940, abs=30))
    assert f"A fixed timer of {written.max_ms} ms beats" in out


def test_tune_warns_of_a_timer_that_no_breath_fits_in(command, manifest, tmp_path):
    _, _, err = command("tune", manifest, "--cut-off", "0%", "-o", tmp_path / "patient.toml")
    assert "Any breath" not in err
    manifest.write_text(json.dumps({"file": "300.wav", "speech_end_ms": 1000}))
    _, _, err = command("tune", manifest, "-o", tmp_path / "hasty.toml")
    assert "Any breath" in err


def test_tune_reads_recordings_and_overwrites_nothing(command, tmp_path):
    status, out, err = command("tune", RECORDINGS, "-o", mine := tmp_path / "mine.toml", "--set", "language=de")
    assert (status, "chosen" in out, "With only" in err) == (0, True, True)
    assert load_profile(mine).language == "de"
    written = mine.read_text()
    assert command("tune", RECORDINGS, "-o", mine)[0] == 2
    assert mine.read_text() == written


@pytest.mark.parametrize("rate", ["5", "-1%", "nan", "few"])
def test_a_rate_must_be_a_share(command, tmp_path, rate):
    status, _, err = command("tune", RECORDINGS, "-o", tmp_path / "mine.toml", f"--cut-off={rate}")
    assert (status, "such as 5%" in err) == (2, True)


def test_a_slow_synthesiser_is_given_more_lookahead():
    def seconds(first_audio_s):
        chunks = [Chunk(70, first_audio_s, first_audio_s, 4)] * 4
        best = best_lookahead([Spoken(chunks), Spoken(chunks, stopped_s=3)], load_profile().lookahead)
        assert best.gaps == 0
        return best.seconds

    assert seconds(0.1) < 1 < seconds(0.9)


@pytest.mark.parametrize(
    ("said", "heard", "rate"),
    [
        ("twenty one oh five", "2105.", 0),
        ("um it's fine", "Its FINE!", 0),
        ("a b c d", "a x c d e", 0.5),
        ("你好世界", "你好，世间", 0.25),
        ("one two", "", 1),
        ("x y z nine", "XYZ9", 0),
        ("call the bbc", "Call the BBC", 0),
        ("two hundred fifty", "215", 0.6667),
        ("250", "two hundred", 0.3333),
    ],
)
def test_word_error_rate(said, heard, rate):
    assert word_error_rate([(said, heard)]) == rate


@pytest.mark.parametrize(
    ("language", "spoken", "written"),
    [
        ("en", "two hundred fifty", "250"),
        ("en", "a hundred and five", "105"),
        ("en", "Two thousand, um, twenty-four", "2024"),
        ("en", "twelve thousand three hundred six", "12,306"),
        ("en", "two million", "2 million"),
        ("en", "two point five million", "2,500,000"),
        ("en", "three point one four", "3.14"),
        ("en", "the twenty first", "the 21st"),
        ("en", "nineteen eighty four", "1984"),
        ("en", "one eight hundred five five five", "1-800-555"),
        ("en", "two hundred fifty dollars or ten percent", "$250 or 10%"),
        ("de", "zweihundertfünfzig", "250"),
        ("fr", "deux cent quatre-vingt-dix", "290"),
        ("es", "doscientos cincuenta", "250"),
    ],
)
def test_a_number_equals_its_digits(language, spoken, written):
    assert word_error_rate([(spoken, written), (written, spoken)], [language] * 2) == 0


@given(st.lists(st.sampled_from(["red", "green", "blue"]), min_size=1, max_size=12), st.integers(0, 12))
def test_each_lost_word_is_one_error(said, kept):
    expected = max(0, len(said) - kept) / len(said)
    assert word_error_rate([(" ".join(said), " ".join(said[:kept]))]) == pytest.approx(expected, abs=1e-4)


def test_composed_and_decomposed_accents_are_the_same_word():
    assert word_error_rate([("caf\u00e9 cr\u00e8me", "cafe\u0301 cre\u0300me")]) == 0


def test_eval_scores_recordings_beside_a_manifest_and_goes_on_past_a_damaged_one(command, manifest, tmp_path):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/events.jsonl").write_text("{}\n")
    thinking = RECORDINGS / "thinking-pause"
    status, out, err = command("eval", thinking, tmp_path / "damaged", manifest, *FIXED, "--json")
    result = json.loads(out)
    assert (status, "damaged" in err, result["turns"]) == (2, True, 1 + len(PAUSES_MS))
    assert result["by_source"][str(thinking)]["cut_off_rate"] == 1
    assert json.loads(command("eval", thinking, "--json")[1])["cut_off_rate"] == 0

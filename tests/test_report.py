import json

import numpy as np
import pytest

from voiceagent import Speech
from voiceagent.analysis.syllable import last_syllable
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import babble


@pytest.fixture
def report(tmp_path, command):
    """Records a call of one turn, and reports on every call so far."""

    def run(name, *, as_json=True, **options):
        budget = {f"budget.{stage}_ms": 100 for stage in ("endpoint", "recognition", "first_token")}
        budget["budget.total_ms"] = 500
        call = Call(record=tmp_path / name, settings=budget | options.pop("settings", {}), **options)
        call.user_says("What now?")
        assert call.turns
        status, out, _ = command("report", tmp_path, *["--json"] * as_json)
        assert status == 0
        return json.loads(out) if as_json else out

    return run


def test_slow_stages_are_each_shown_and_add_up_to_the_audible_gap(report):
    class SilentLeadIn(ScriptedTTS):
        async def synthesize(self, text):
            async for speech in super().synthesize(text):
                yield Speech(np.pad(speech.samples, (4000, 0)), speech.rate)

    llm = ScriptedLLM("A slow first sentence.", first_token_ms=400, token_ms=50)
    result = report(
        "call", final_ms=200, llm=llm, settings={"chunking.first_ms": 0}, tts=SilentLeadIn(first_audio_ms=155)
    )
    [turn] = result["turns"]
    expected = {"capture": 0, "endpoint": 100, "recognition": 200, "first_token": 400, "first_chunk": 200}
    expected |= {"first_audio": 155, "playback": 5, "lead_in": 250, "tool": 0, "unknown": 0}
    assert turn["stages_ms"] == pytest.approx(expected, abs=11)
    assert sum(turn["stages_ms"].values()) == turn["latency_ms"]
    assert result["summary"]["budget"]["fix_first"] == "first_token"


def test_work_hidden_inside_the_wait_is_off_the_critical_path(report):
    [turn] = report("call", settings={"endpointing.min_ms": 900})["turns"]
    assert turn["stages_ms"]["endpoint"] == pytest.approx(900, abs=11)
    assert turn["stages_ms"]["recognition"] == turn["stages_ms"]["first_token"] == 0


def test_without_drafts_the_wait_and_the_reply_are_both_on_it(report):
    stages = report("call", profile="serial")["turns"][0]["stages_ms"]
    assert (stages["endpoint"], stages["first_token"]) == pytest.approx((1200, 100), abs=11)


def test_figures_are_grouped_and_a_reply_that_never_sounded_is_unmeasured(report):
    report("a", profile="fast")
    report("b", profile="patient", settings={"language": "de"})
    summary = report("c", llm=ScriptedLLM("😀"))["summary"]
    assert (summary["turns"], summary["unmeasured"]) == (3, 1)
    assert summary["latency_ms"]["max"] == summary["by_language"]["de"]["latency_ms"]["p50"] >= 800
    assert list(summary["by_profile"]) == ["default", "fast", "patient"]
    assert sum(hour["turns"] for hour in summary["by_hour"].values()) == 3


def test_the_text_has_the_waterfall_and_names_what_to_fix(report):
    out = report("call", as_json=False, profile="serial")
    assert all(part in out for part in ("What now?", "All right.", "█", "unknown", "p99", "Fix endpoint first."))


def test_the_last_syllable_is_not_a_click_or_the_noise_after_it():
    mic = np.pad(babble(0.6, 120, ""), (0, 8000)) + np.random.default_rng(0).normal(0, 30, 17600).astype(np.int16)
    mic[14000] = 20000
    assert last_syllable(mic) == pytest.approx(0.58, abs=0.021)

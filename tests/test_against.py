import json

import numpy as np
import pytest

from voiceagent.analysis.against import compare
from voiceagent.analysis.turns import STAGES
from voiceagent.testing import Call


def record(folder, wait_ms):
    call = Call(settings={"endpointing.mode": "fixed", "endpointing.max_ms": wait_ms}, record=folder)
    for number in range(4):
        call.user_says(f"Question{number}?")
    assert len(call.turns) == 4
    return folder


def turns(seed, median=800, cut_offs=0):
    latencies = np.random.default_rng(seed).normal(median, 100, 30)
    stages = dict.fromkeys(STAGES, 0)
    return [
        {"latency_ms": round(ms), "stages_ms": stages, "cut_off": n < cut_offs, "gaps_ms": [], "heard": "Hi"}
        for n, ms in enumerate(latencies)
    ]


def test_a_slower_set_fails_against_recordings_or_a_stored_report(tmp_path, command):
    quick, slow = record(tmp_path / "quick", 500), record(tmp_path / "slow", 800)
    report, stored = command("report", quick, "--json")[1], [tmp_path / "utf-8", tmp_path / "utf-16"]
    for file in stored:
        file.write_text(report, encoding=file.name)
    for baseline in (quick, *stored):
        status, out, _ = command("report", slow, "--against", baseline, "--json")
        against = json.loads(out)["against"]
        assert (status, against["stages_p50_ms"]["endpoint"]["verdict"]) == (1, "worse")
        assert against["figures"]["latency_p50_ms"]["interval"] == pytest.approx([300, 300], abs=10)
    status, out, _ = command("report", quick, "--against", slow, slow)
    assert status == 0 and "better" in out


def test_chance_is_no_regression_and_a_real_shift_is():
    assert not compare(turns(1), turns(2))["regression"]
    assert compare(turns(1, median=950), turns(2))["regression"]


def test_speed_bought_by_cutting_people_off_is_a_regression():
    assert compare(turns(1, median=500, cut_offs=10), turns(2))["regression"]


@pytest.mark.parametrize(("text", "said"), [("[]", "neither a recording nor"), ('{"turns": []}', "needs 3 measured")])
def test_a_useless_baseline_is_bad_input(tmp_path, command, text, said):
    (tmp_path / "baseline.json").write_text(text)
    status, _, err = command("report", record(tmp_path / "call", 500), "--against", tmp_path / "baseline.json")
    assert status == 2 and said in err

"""`probe` against simulated vendors with one planted cause each, over real sockets on virtual time."""

import json
import random

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from loopback import KEY, KEYS, Vendors, tones
from test_vendors import hold, says

from voiceagent import events as ev
from voiceagent.analysis.requests import describe
from voiceagent.clock import run_on_virtual_time
from voiceagent.probe import buffers, first_byte
from voiceagent.probe.verdict import ADVICE, findings
from voiceagent.profile_files import load_profile


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


BUDGET = load_profile(
    "cloud", {f"budget.{name}_ms": 500 for name in ("total", "recognition", "first_token", "first_audio")}
).budget


def planted(cause, dice):
    return {
        "steady": {"extra_s": lambda text: dice.uniform(0, 0.03)},
        "network": {"connect_s": 0.3},
        "queue": {"workers": anyio.Semaphore(1), "extra_s": lambda text: dice.uniform(0.1, 0.13)},
        "rate_limit": {"fault": lambda stage: 429 if dice.random() < 0.3 else None},
        "text_length": {"extra_s": lambda text: len(text) / 1000},
        "language": {"extra_s": lambda text: 0.25 * ("rendel" in text)},
        "compute": {"extra_s": lambda text: 0.9},
        "unknown": {"fault": lambda stage: "drop"},
    }[cause]


def probe(vendors, stage, runs, settings):
    async def main():
        async with vendors.serving():
            provider = {stage: settings.pop("provider")} if "provider" in settings else {}
            profile = load_profile("cloud", vendors.settings(**provider) | settings)
            if stage == "asr":
                cells = buffers.plan(profile)
                experiment = buffers.experiment(profile, tones.speak("Please tell me about your project."), cells)
            else:
                experiment = first_byte.experiment(
                    profile, stage, cells := first_byte.plan(profile, stage, ["en", "hu"])
                )
            async with experiment as try_all:
                for _ in range(runs):
                    await try_all()
        return cells

    return run_on_virtual_time(main)


@pytest.mark.parametrize(
    "cause", ["steady", "network", "queue", "rate_limit", "text_length", "language", "compute", "unknown"]
)
@pytest.mark.parametrize(("stage", "provider"), [("tts", "elevenlabs"), ("llm", "openai")])
def test_the_verdict_names_the_planted_cause_and_no_other(stage, provider, cause):
    cells = probe(Vendors(**planted(cause, random.Random(1))), stage, 4, {"provider": provider})
    assert [finding.verdict for finding in findings(cells, stage, BUDGET)] == [cause]


@pytest.mark.parametrize(
    ("verdict", "vendors", "settings"),
    [
        ("steady", {"interim_s": 0.05}, {}),
        ("buffer", {"interim_s": 0.05}, {"asr.send_ms": 320}),
        ("buffer", {"interim_s": 1.2}, {}),
        ("queue", {"interim_s": 0.3, "workers": anyio.Semaphore(1), "extra_s": lambda text: 0.25}, {}),
        ("compute", {"interim_s": 0.4, "extra_s": lambda text: 0.7}, {}),
    ],
)
def test_the_recognisers_verdict(verdict, vendors, settings):
    cells = probe(Vendors(**vendors), "asr", 3, settings)
    assert findings(cells, "asr", BUDGET)[0].verdict == verdict
    assert [cell.requests[0]["messages"] for cell in cells[:4]] == [48, 24, 12, 6]


@pytest.mark.parametrize(
    ("stage", "key"), [("tts", "first_audio_ms"), ("llm", "first_token_ms"), ("asr", "recognition_ms")]
)
def test_each_stage_is_judged_by_its_own_budget(stage, key):
    cells = probe(Vendors(interim_s=0.4, extra_s=lambda text: 0.9), stage, 3, {})
    generous = BUDGET.model_copy(update=dict.fromkeys(BUDGET.model_dump(), 5000))
    [finding] = findings(cells, stage, generous.model_copy(update={key: 600}))
    assert (finding.verdict, "over its budget of 600 ms" in finding.evidence) == ("compute", True)
    assert findings(cells, stage, BUDGET.model_copy(update={key: 5000}))[0].verdict == "steady"


def test_a_conversations_requests_are_stamped_with_what_the_server_tells(command, tmp_path):
    told = {"x-request-id": "req_7", "server-timing": 'queue;dur=30, model;desc="it";dur=50'}
    _, events = hold(Vendors(headers=told), [says("book it.")], ("nova-3", "openai"), record=tmp_path / "call")
    asr, llm, tts = (
        next(e for e in events if isinstance(e, ev.RequestTimed) and e.stage == stage)
        for stage in ("asr", "llm", "tts")
    )
    assert (llm.request_id, llm.model, llm.language, llm.connection_reused) == ("req_7", "gpt-5.4-mini", "en", True)
    assert llm.started <= llm.headers < llm.first_byte < llm.at
    assert (asr.length > 600, tts.length) == (True, len("All right."))
    assert llm.segment_bytes > 500 and tts.retransmissions is not None
    parts = describe(llm)["parts_ms"]
    assert (parts["queue"], parts["processing"], sum(parts.values())) == (30, 50, 100)
    assert describe(tts)["parts_ms"]["processing"] is None
    out = command("report", tmp_path / "call")[1]
    assert "approx, queue 30, processing 50" in out and "req_7" in out
    assert KEY not in (tmp_path / "call/events.jsonl").read_text()


def test_the_command_says_its_cost_first_and_keeps_to_it(command):
    vendors = Vendors(first_audio_s=0, all_audio_s=0, cold_s=0, cached_s=0, token_s=lambda *_: 0)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(vendors.serving()):
        flags = [f"--set={key}={value}" for key, value in vendors.settings().items()]
        status, out, err = command("probe", "tts", "--runs=3", "--every=0.1", "--json", *flags)
        shown = command("probe", "llm", "--runs=3", *flags)[1]
    assert (status, json.loads(out)["verdict"] in ADVICE, len(json.loads(out)["by_hour"]) > 0) == (0, True, True)
    assert f"will get {len(vendors.messages('spoken'))} requests" in err
    assert "Verdict: " in shown and "Connection reused" in shown


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["tts", "--languages", "en,xx"], "no sample text in 'xx'"), (["asr", "--languages=en"], "tts")],
)
def test_bad_options_are_refused_before_any_request(command, words, cause):
    status, _, err = command("probe", *words)
    assert (status, cause in err) == (2, True)

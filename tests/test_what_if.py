"""A what-if never reports "same" for a setting that it did not try."""

import pytest

from voiceagent import Agent
from voiceagent.profile import KEYS
from voiceagent.replay.setting_effects import EFFECTS
from voiceagent.testing import Call, replay

REMOTE_TTS = {"tts.provider": "openai", "tts.base_url": "http://127.0.0.1:1/v1"}
SETTINGS = REMOTE_TTS | {"idle.after_s": 60}


def record_call(directory, settings):
    call = Call("It is noon.", agent=Agent(settings=settings), record=directory)
    call.user_says("What time is it?")
    assert call.turns
    return directory


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record_call(tmp_path_factory.mktemp("call"), SETTINGS)


def test_every_setting_is_classified():
    assert EFFECTS.keys() == KEYS.keys(), "list each setting in voiceagent/replay/setting_effects.py"


@pytest.mark.parametrize(
    ("key", "value", "stage"),
    [
        ("tts.base_url", "http://127.0.0.1:2/v1", "tts"),
        ("llm.context_tokens", 256, "llm"),
        ("llm.draft_model", "ngram", "llm"),
        ("vad.preroll_ms", 0, "asr"),
    ],
)
def test_setting_that_shapes_an_answer_makes_it_missing(recording, key, value, stage):
    missing = replay(recording, settings={key: value}).unanswered
    assert (missing.stage, key in missing.why) == (stage, True)


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("asr.partial_ms", 0, "only `replay --live`"),
        ("cache.enabled", False, "only `replay --live`"),
        ("keepalive.enabled", False, "no replay"),
        ("idle.after_s", 1, "no replay"),
        ("audio.buffer_ms", 200, "no replay"),
        ("serve.max_minutes", 0.01, "no replay"),
    ],
)
def test_untried_setting_is_reported_as_a_change(recording, key, value, reason):
    for options in ({"settings": {key: value}}, {"agent": Agent(settings=SETTINGS | {key: value})}):
        [change] = replay(recording, **options).changes
        assert (change.what, change.after) == (key, value)
        assert change.reason.startswith(f"not tried: {reason}")


def test_lane_choice_is_untried_only_if_there_is_a_second_llm(recording, tmp_path):
    settings = {"lanes.careful_words": ["time"]}
    assert replay(recording, settings=settings).same
    assert not replay(record_call(tmp_path, {"lanes.careful_llm": "small"}), settings=settings).same


def test_setting_without_effect_on_a_call_is_no_change(recording):
    assert replay(recording, settings={"budget.total_ms": 1, "tracing.content": True, "keypad.record": True}).same


def test_named_profile_keeps_the_untried_settings_that_it_does_not_set(recording):
    result = replay(recording, profile="default")
    assert (result.same, result.profile.idle.after_s) == (True, 60)

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagent import Agent, BadInput
from voiceagent.profile import KEYS
from voiceagent.profile_files import (
    SHIPPED,
    as_toml,
    flatten,
    load_profile,
    own_settings,
    parse_overrides,
    restore_profile,
)
from voiceagent.user_files import read_toml


def write(folder, text, name="mine.toml", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_extends_others_however_it_was_saved(tmp_path, encoding):
    write(tmp_path, 'extends = "patient"\n[tts]\nmodel = "./voice"', "base.toml")
    path = write(
        tmp_path, 'extends = "base.toml"\r\ninstructions = "Café"\r\n[vad]\r\npause_ms = 90\r\n', encoding=encoding
    )
    profile = load_profile(path, {"endpointing.max_ms": 3000})
    assert (profile.name, profile.instructions, profile.vad.pause_ms) == ("mine", "Café", 90)
    assert (profile.endpointing.min_ms, profile.endpointing.max_ms) == (800, 3000)
    assert profile.tts.model == str(tmp_path / "voice")


def test_a_new_provider_brings_its_own_model_and_leaves_the_old_address_behind():
    llm = load_profile("remote", {"llm.provider": "anthropic"}).llm
    assert (llm.model, llm.base_url, llm.api_key_env) == ("claude-haiku-4-5", "", "")
    assert load_profile("cloud", {"tts.provider": "local"}).tts.model == load_profile().tts.model


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[endpointing]\nminms = 1", "'endpointing.minms'. Did you mean 'endpointing.min_ms'?"),
        ("[endpoint]\nmode = 'fixed'", "Did you mean 'endpointing.mode'?"),
        ("min_ms = 1", "Did you mean 'endpointing.min_ms'?"),
        ("[endpointing]\nmode = 'fixd'", "Did you mean 'fixed'?"),
        ("[vad]\naggressiveness = 7", "vad.aggressiveness = 7: Input should be less than or equal to 3"),
        ("[vad]\npause_ms = true", "vad.pause_ms = True: Input should be a valid integer"),
        ("[tts]\nspeed = nan", "tts.speed"),
        ("[endpointing]\nmin_ms = 5000", "min_ms (5000) must not exceed max_ms (2700)"),
        ("[llm]\nbase_url = 'localhost:11434'", "must start with http://"),
        ("[llm]\nbase_url = 'http://localhost:11434'", 'needs a provider other than "local"'),
        ("extends = 'fsat'", "Did you mean 'fast'?"),
        ("extends = 'mine.toml'", "leads back to this file"),
        ("[vad", "cannot be read as TOML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, said):
    with pytest.raises(BadInput) as error:
        load_profile(write(tmp_path, text))
    assert str(error.value).startswith(str(tmp_path / "mine.toml"))
    assert said in str(error.value)


@pytest.mark.parametrize("setting", ["llm.base_url=https://me:sk-secret@host/v1", "llm.api_key_env=sk-secret"])
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(command, setting):
    status, out, err = command("profiles", "default", "--set", setting)
    assert status == 2
    assert "secret" not in out + err


def test_overrides_take_the_type_of_their_setting():
    words = ["vad.pause_ms=90", "lookahead.draft = false", "audio.input_device=2", "instructions=Say a=b"]
    assert list(parse_overrides(words).values()) == [90, False, "2", "Say a=b"]


@pytest.mark.parametrize("name", ["default", "fast", "patient", "serial"])
def test_a_printed_profile_loads_as_the_same_settings(command, tmp_path, name):
    assert name in json.loads(command("profiles", "--json")[1])["profiles"]
    assert load_profile(write(tmp_path, command("profiles", name)[1], f"{name}.toml")) == load_profile(name)


@pytest.mark.parametrize("max_ms", [2600, 2700])
def test_an_explicit_max_ms_survives_a_change_to_fixed_mode(tmp_path, max_ms):
    path = write(tmp_path, f"endpointing.max_ms = {max_ms}")
    assert load_profile(path, {"endpointing.mode": "fixed"}).endpointing.max_ms == max_ms


def test_an_unset_max_ms_follows_the_final_mode(tmp_path):
    path = write(tmp_path, 'endpointing.mode = "fixed"')
    assert load_profile(path).endpointing.max_ms == 1400
    assert load_profile(path, {"endpointing.mode": "adaptive"}).endpointing.max_ms == 2700


@pytest.mark.parametrize(
    ("recorded", "expected_ms"),
    [
        ({}, 1400),
        ({"endpointing.max_ms": 2600}, 2600),
        ({"endpointing.mode": "fixed", "endpointing.max_ms": 2700}, 2700),
    ],
)
def test_a_what_if_in_fixed_mode_keeps_a_recorded_max_ms_unless_it_was_the_default(recorded, expected_ms):
    saved = load_profile(overrides=recorded).model_dump()
    assert restore_profile(saved, "call", {"endpointing.mode": "fixed"}).endpointing.max_ms == expected_ms


@pytest.mark.parametrize(
    ("name", "overrides", "expected_chars"),
    [
        ("default", {}, 4000),
        ("default", {"llm.provider": "anthropic"}, 40_000),
        ("default", {"llm.provider": "openai", "llm.base_url": "http://127.0.0.1:1/v1"}, 12_000),
        ("default", {"llm.provider": "openai", "llm.history_chars": 4000}, 4000),
        ("remote", {}, 4000),
    ],
)
def test_unset_history_chars_follows_the_llm_provider(name, overrides, expected_chars):
    assert load_profile(name, overrides).llm.history_chars == expected_chars


def test_a_providers_default_history_is_not_among_the_agents_own_settings():
    """Otherwise `replay --agent` would report a newer default as a change."""
    assert "llm.history_chars" not in own_settings(load_profile(overrides={"llm.provider": "openai"}))


def test_an_error_names_set_only_for_the_command_line(command):
    with pytest.raises(BadInput, match=r"^settings: unknown setting 'nope'"):
        Agent(settings={"nope": 1})
    assert "--set: unknown setting 'nope'" in command("profiles", "--set", "nope=1")[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("greeting =\u00a0'Hi'", "line 1, column 11); found U+00A0 NO-BREAK SPACE"),
        ("greeting = \u201cHi\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("greeting = " + "[" * 5000 + "]" * 5000, "nested more than 32 deep"),
        ("greeting = " + "{a=" * 40 + "1" + "}" * 40, "nested more than 32 deep"),
        ("a." * 20_000 + "a = 1", "nested more than 32 deep"),
        ("[" + "'a' . " * 900 + "a]", "nested more than 32 deep"),
        ("vad.pause_ms = " + "9" * 5000, "5000 digits"),
        ("vad.pause_ms = 0x" + "f" * 5000, "does not fit in 64 bits"),
        ('llm.model = "./a\\u0000"', "contains U+0000"),
        ("#" * 1_000_001, "larger than the limit of 1 MB"),
        ("a" * 500_000 + " = 1", "unknown setting"),
        ('extends = "~no-such-user/base"', "no profile or file named"),
    ],
    ids=lambda value: value[:24],
)
def test_toml_that_is_invalid_or_past_a_limit_gets_one_short_error(tmp_path, command, text, cause):
    status, _, stderr = command("profiles", write(tmp_path, text))
    assert (status, cause in stderr, len(stderr) < 600) == (2, True, True), stderr[:600]


def test_a_device_is_read_no_further_than_the_limit():
    with pytest.raises(BadInput, match="larger than the limit"):
        read_toml(Path("/dev/zero"))


TOML_TEXT = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(
    ["local", "openai", "fixed", "de", "./x"]
)
TOML_VALUES = st.recursive(
    st.booleans() | st.integers(-5, 5000) | st.floats(-5, 700) | TOML_TEXT,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(TOML_TEXT, children, max_size=3),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from([*KEYS, "extends", "llm", "llm.extra.top_p"]), TOML_VALUES, max_size=3))
def test_any_profile_is_refused_or_survives_printing_and_recording(tmp_path_factory, values):
    directory = tmp_path_factory.getbasetemp()
    text = "\n".join(f"{key} = {as_toml(value)}" for key, value in values.items())
    try:
        profile = load_profile(write(directory, text))
    except BadInput as error:
        assert str(directory / "mine.toml") in str(error)
        return
    assert restore_profile(json.loads(profile.model_dump_json()), "call") == profile
    printed = (f"{key} = {as_toml(value)}" for key, value in flatten(profile.model_dump(exclude_none=True)).items())
    assert load_profile(write(directory, "\n".join(printed))) == profile


@given(st.integers(0, 8000), st.integers(0, 20), st.binary(max_size=6))
def test_a_damaged_profile_loads_or_is_bad_input(tmp_path_factory, offset, removed_count, inserted):
    data, path = (SHIPPED / "default.toml").read_bytes(), tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(data[:offset] + inserted + data[offset + removed_count :])
    try:
        assert load_profile(path).name == "damaged"
    except BadInput as error:
        assert str(error).startswith(str(path))

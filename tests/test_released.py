"""Stored data of each release, written by scripts/record_release.py and never updated."""

import json
import tomllib
from pathlib import Path

import pytest

from voiceagent.profile_files import flatten, load_profile
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.simulation.scenario import read_scenario
from voiceagent.testing import replay

RELEASED = Path(__file__).with_name("released")
RECORDINGS = list(find_recordings([RELEASED]))


def get_test_id(path):
    return path.relative_to(RELEASED).as_posix()


@pytest.mark.parametrize("directory", RECORDINGS, ids=get_test_id)
def test_released_recording_opens_with_every_event(directory, command):
    _header, *rows = map(json.loads, (directory / "events.jsonl").read_text("utf-8").splitlines())
    assert [type(event).__name__ for event in Recording(directory).events] == [row["type"] for row in rows]
    status, stdout, stderr = command("report", directory, "--json")
    assert (status, stderr) == (0, "")
    assert json.loads(stdout)["turns"]


# An imported call has no provider responses to replay.
@pytest.mark.parametrize("directory", [path for path in RECORDINGS if path.name != "imported"], ids=get_test_id)
def test_released_recording_replays_unchanged(directory):
    assert list(replay(directory).lines()) == []


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/every-key.toml")), ids=get_test_id)
def test_released_profile_keeps_every_value(path):
    expected = flatten(tomllib.loads(path.read_text("utf-8")))
    actual = flatten(load_profile(path).model_dump())
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/scenario-*.toml")), ids=get_test_id)
def test_released_scenario_keeps_its_lines_and_goal(path):
    expected, scenario = tomllib.loads(path.read_text("utf-8")), read_scenario(path)
    assert (list(scenario.lines), scenario.goal) == (expected.get("lines", []), expected.get("goal", ""))

"""The recording reader on damaged and oversized input: it opens the recording or raises `BadInput`."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from voiceagent import BadInput
from voiceagent.recording import format as fmt
from voiceagent.recording.reader import Recording

RELEASED = Path(__file__).with_name("released")
SOURCES = [RELEASED / "dfde7c6" / "keypad", RELEASED / "dfde7c6" / "trimmed", RELEASED / "adc939b" / "typed"]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([10**400, -1]) | st.floats() | st.text(max_size=5),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=3), children, max_size=2),
    max_leaves=3,
)


def copy_recording(source, tmp_path_factory):
    directory = tmp_path_factory.getbasetemp() / "damaged-recording"
    shutil.rmtree(directory, ignore_errors=True)
    return shutil.copytree(source, directory)


def read_everything(directory):
    """Read every file of a recording, and return its events."""
    recording = Recording(directory)
    recording.check_audio()
    for rows in (recording.captures(), recording.pulls(), recording.steps(), recording.capture_index):
        list(rows)
    return [recording.with_audio(entry) for entry in recording.log.entries()]


def assert_opens_or_names_its_file(directory):
    try:
        events = read_everything(directory)
    except BadInput as error:
        assert str(directory) in str(error)
    else:
        assert len(events) <= len((directory / fmt.EVENTS).read_bytes().split(b"\n"))


@settings(max_examples=150)
@given(st.sampled_from(SOURCES), st.data(), st.integers(0, 30), st.binary(max_size=8))
def test_damaged_bytes_in_any_file_open_or_are_bad_input(tmp_path_factory, source, data, removed_count, inserted):
    directory = copy_recording(source, tmp_path_factory)
    path = data.draw(st.sampled_from(sorted(directory.iterdir())))
    content = path.read_bytes()
    offset = data.draw(st.integers(0, len(content)))
    path.write_bytes(content[:offset] + inserted + content[offset + removed_count :])
    assert_opens_or_names_its_file(directory)


@settings(max_examples=200)
@given(st.sampled_from(SOURCES), st.data(), JSON_VALUES)
def test_any_value_in_any_field_opens_or_is_bad_input(tmp_path_factory, source, data, value):
    directory = copy_recording(source, tmp_path_factory)
    rows = [json.loads(line) for line in (directory / fmt.EVENTS).read_bytes().splitlines()]
    fields = data.draw(st.sampled_from([rows[0], rows[0]["profile"]]) | st.sampled_from(rows))
    fields[data.draw(st.sampled_from(sorted(fields)))] = value
    (directory / fmt.EVENTS).write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert_opens_or_names_its_file(directory)


@given(st.sampled_from(SOURCES), st.floats(0, 1))
@example(SOURCES[0], 1)
def test_a_truncated_event_log_yields_exactly_its_complete_events(tmp_path_factory, source, fraction):
    directory = copy_recording(source, tmp_path_factory)
    header, body = (source / fmt.EVENTS).read_bytes().split(b"\n", 1)
    length = round(len(body) * fraction)
    (directory / fmt.EVENTS).write_bytes(header + b"\n" + body[:length])
    complete_count = body[: length + 1].count(b"\n")
    assert Recording(directory).events == Recording(source).events[:complete_count]


def write_sparse_file(path, size):
    with path.open("ab") as file:
        file.truncate(size)


def replace_with_device(path):
    path.unlink()
    path.symlink_to("/dev/zero")


def append_long_speech(path):
    row = next(row for row in map(json.loads, path.read_bytes().splitlines()) if row.get("type") == "AudioReady")
    with path.open("a") as file:
        file.write(3 * (json.dumps(row | {"samples": fmt.MAX_PIECE_SAMPLES}) + "\n"))


@pytest.mark.parametrize(
    ("name", "enlarge", "cause"),
    [
        (fmt.BLOCKS_COMPRESSED, lambda path: path.write_bytes(gzip.compress(bytes(21 * 10**5))), "50 times its size"),
        (fmt.STEPS, lambda path: path.write_bytes(gzip.compress(bytes(29 * 10**5))), "50 times its size"),
        (fmt.BLOCKS, lambda path: write_sparse_file(path, fmt.MAX_ROW_FILE_BYTES + 1), "limit of 1,000 MB"),
        (fmt.EVENTS, lambda path: write_sparse_file(path, 2 * fmt.MAX_LINE_BYTES), "limit of 16 MB"),
        (fmt.EVENTS, lambda path: write_sparse_file(path, fmt.MAX_LOG_BYTES + 1), "limit of 4,000 MB"),
        (fmt.EVENTS, lambda path: path.write_text("[" * 500_000 + "\n"), "not a recording's header"),
        (fmt.EVENTS, append_long_speech, "synthesised audio exceeds"),
        (fmt.STEPS, replace_with_device, "not a regular file"),
        (fmt.CALL_COMPRESSED, replace_with_device, "not a regular file"),
    ],
)
def test_a_file_past_a_limit_is_refused_with_the_limit(tmp_path_factory, name, enlarge, cause):
    directory = copy_recording(SOURCES[0], tmp_path_factory)
    enlarge(directory / name)
    with pytest.raises(BadInput, match=f"{name}.*{cause}"):
        read_everything(directory)

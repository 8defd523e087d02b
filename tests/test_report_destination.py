"""`--html` writes a whole page that only its owner can read, or leaves the file as it was."""

import os
import shutil
import stat
import threading

import pytest

from voiceagent.testing import Call

OLD = "last week's report"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "call"
    call = Call("It is noon.", record=folder)
    call.user_says("What time is it?")
    assert call.turns
    return folder


@pytest.fixture
def call(original, tmp_path):
    return shutil.copytree(original, tmp_path / "call")


@pytest.fixture
def page(tmp_path):
    (tmp_path / "report.html").write_text(OLD)
    return tmp_path / "report.html"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_page_replaces_a_page_and_is_for_its_owner_alone(call, page, command):
    page.chmod(0o644)
    for _ in range(2):
        assert command("report", call, "--html", page)[0] == 0
    assert "It is noon." in page.read_text("utf-8")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "words", [["mistyped"], ["empty"], ["call", "--set", "no.such=1"], ["call", "--against", "call"]]
)
def test_with_nothing_to_report_the_old_page_stays(call, page, command, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    status, _, err = command("report", *words, "--html", page)
    assert (status, page.read_text(), err.count("error:")) == (2, OLD, 1)


def test_a_write_that_fails_leaves_the_old_page_and_no_other_file(call, page, command, tmp_path, monkeypatch):
    def full(handle):
        raise OSError(28, "No space left on device")

    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = command("report", call, "--html", page)
    assert (status, contents(tmp_path)) == (1, before)
    assert f"cannot write {page}: No space left" in err


def test_nothing_but_a_page_is_written_over(call, command, tmp_path):
    others = {"baseline.json": b'{"turns": []}', "baseline.html": b'\xef\xbb\xbf{"turns": []}', "agent.py": b"x = 1"}
    others |= {"voice.wav": (call / "call.wav").read_bytes(), "voice.html": (call / "call.wav").read_bytes()}
    for name, data in others.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "link.html").symlink_to(call / "events.jsonl")
    before = contents(tmp_path)
    for target in [*before, call, call / "accepted.jsonl"]:
        status, out, err = command("report", call, "--html", target)
        assert (status, out) == (2, "")
        assert f"{target} " in err and "left alone" in err
    assert contents(tmp_path) == before


def test_a_missing_folder_is_found_before_the_work(call, command, tmp_path):
    status, out, err = command("report", call, "--html", tmp_path / "absent" / "report.html")
    assert (status, out) == (2, "")
    assert "No such file or directory" in err


def test_a_link_and_a_pipe_are_written_through(call, page, command, tmp_path):
    (tmp_path / "latest.html").symlink_to(page)
    assert command("report", call, "--html", tmp_path / "latest.html")[0] == 0
    assert (tmp_path / "latest.html").is_symlink()

    os.mkfifo(tmp_path / "pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append((tmp_path / "pipe").read_text("utf-8")), daemon=True)
    reader.start()
    assert command("report", call, "--html", tmp_path / "pipe")[0] == 0
    reader.join()
    assert all("It is noon." in text for text in (piped[0], page.read_text("utf-8")))

import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from voiceagent import cli
from voiceagent.testing import Call, replay

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=80, database=None)
settings.load_profile("seeded")

# A shell's background job and `nohup` ignore these signals, and the processes that tests start would inherit that.
for signal_number in signal.Signals:
    if signal_number.name in ("SIGINT", "SIGHUP") and signal.getsignal(signal_number) == signal.SIG_IGN:
        signal.signal(signal_number, signal.default_int_handler if signal_number.name == "SIGINT" else lambda *_: None)


def chromium():
    if not (found := shutil.which("chromium") or shutil.which("chromium-browser")):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs chromium on PATH")
    return found


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the test data in ../shared, which is not part of this repository")
    return folder


@pytest.fixture
def command(capsys):
    """Runs `voiceagent WORDS...` and gives its status, stdout and stderr."""

    def run(*words):
        status = cli.run([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def recorded(tmp_path):
    """As `Call`, for one call, which must then replay the same."""
    yield lambda *replies, **options: Call(*replies, record=tmp_path / "call", **options)
    assert list(replay(tmp_path / "call").lines()) == []

"""Signals, closed terminals and failing output, on real processes with scripted providers."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import soundfile
from virtual_sound import wait_for

from voiceagent import events as ev
from voiceagent.recording.reader import Recording
from voiceagent.shutdown import get_shutdown_signals, handle_signals
from voiceagent.testing.scripted import babble

RECORDINGS = Path(__file__).parents[1] / "recordings"
COMMAND = [sys.executable, "-m", "voiceagent"]
APPLICATION = """
import pathlib, sys, anyio
import voiceagent.agent
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.transports.caller import Caller, Waited

def on_start(conversation):
    pathlib.Path("started").touch()

async def on_end(conversation):
    pathlib.Path("ending").touch()
    await anyio.sleep(0.3)
    print("Saving", flush=True)
    print("Saving", file=sys.stderr, flush=True)
    pathlib.Path("saved").write_text(conversation.ending)

agent = voiceagent.Agent(
    greeting="Hello.", on_start=on_start, on_end=on_end, asr=ScriptedASR(list, 0), llm=ScriptedLLM(), tts=ScriptedTTS()
)
if __name__ == "__main__":
    voiceagent.agent.Devices = lambda _: Caller([Waited(100)])
    agent.talk(record="call")
"""
PROGRAM = [sys.executable, "app.py"]
TALK = [*COMMAND, "talk", "app.py:agent", "--record", "call"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(APPLICATION)


@contextlib.contextmanager
def start_call(arguments, **options):
    with subprocess.Popen(arguments, **options) as process:
        try:
            wait_for(Path("started").exists, 30)
            yield process
        finally:
            process.kill()


def run_command(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", "timeout": 60} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], check=False, **options)


def limit_file_size(max_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def assert_call_was_saved():
    assert Path("saved").read_text() == "stopped"
    assert [event.ending for event in Recording("call").events if isinstance(event, ev.HungUp)] == ["stopped"]


@pytest.mark.parametrize(("arguments", "status"), [([*COMMAND, "demo", *TALK[4:]], 0), (PROGRAM, 129)])
def test_closing_the_terminal_runs_on_end_and_closes_the_recording(arguments, status):
    master, terminal = pty.openpty()
    arguments = [*arguments, "--output", "out.wav"]
    with start_call(arguments, preexec_fn=lambda: os.login_tty(terminal)) as process:
        os.close(terminal)
        os.close(master)
        wait_for(Path("ending").exists, 30)
        process.send_signal(signal.SIGHUP)  # as the shell does too
        assert process.wait(30) == status
    assert_call_was_saved()


def test_sigterm_ends_a_program_after_on_end():
    with start_call(PROGRAM, stdout=subprocess.PIPE) as process:
        process.terminate()
        assert (process.stdout.read(), process.wait(30)) == (b"Saving\n", 143)
    assert_call_was_saved()


def test_a_broken_pipe_ends_the_call_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with start_call([*TALK, "--text"], stdin=subprocess.PIPE, stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        status, stderr = process.wait(30), process.stderr.read()
    # The greeting's write may fail while on_start's thread is still running.
    on_start_warning = b"Waiting up to 30 s (tools.timeout_s) for on_start to finish.\n"
    assert (status, stderr.removeprefix(on_start_warning)) == (1, b"Saving\n")
    assert_call_was_saved()


@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *_: None], ids=["nohup", "own handler"])
def test_ignored_and_handled_signals_are_left_alone(handler):
    with handle_signals([signal.SIGHUP], handler), handle_signals([signal.SIGTERM], signal.SIG_DFL):
        assert set(get_shutdown_signals()) - {signal.SIGINT} == {signal.SIGTERM}


def test_other_threads_handle_no_signal():
    results = []
    thread = threading.Thread(target=lambda: results.append(get_shutdown_signals()))
    thread.start()
    thread.join()
    assert results == [[]]


def test_ctrl_c_during_the_imports_prints_no_traceback():
    Path("anyio.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")  # `-m` finds it first
    result = run_command("profiles")
    assert (result.returncode, result.stderr) == (-signal.SIGINT, "")


def test_closed_stdout_is_one_line():
    result = run_command("talk", preexec_fn=lambda: os.close(1))
    assert (result.returncode, result.stderr.count("\n"), "output is closed" in result.stderr) == (1, 1, True)


@pytest.mark.parametrize("arguments", [["profiles"], ["report", RECORDINGS / "thinking-pause"]])
def test_stdout_on_a_full_disk_is_one_line(arguments):
    with Path("out.txt").open("w") as file:
        result = run_command(*arguments, stdout=file, preexec_fn=limit_file_size(0))
    assert (result.returncode, result.stderr) == (1, "error: cannot write to standard output: File too large\n")


def test_stdout_is_utf8_in_an_ascii_locale():
    Path("mine.toml").write_text('instructions = "Café 你好"', "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert 'instructions = "Café 你好"' in run_command("profiles", "mine.toml", env=os.environ | locale).stdout


def test_tune_leaves_no_file_after_a_failed_write():
    result = run_command("tune", RECORDINGS / "thinking-pause", "-o", "mine.toml", preexec_fn=limit_file_size(10))
    assert (result.returncode, Path("mine.toml").exists()) == (1, False)
    assert "cannot write mine.toml" in result.stderr


def test_the_call_continues_when_its_output_file_cannot_grow():
    soundfile.write("in.wav", babble(0.2, 120, ""), 16000)
    arguments = ["--input", "in.wav", "--output", "out.wav", "--json"]
    result = run_command("talk", "app.py:agent", *arguments, preexec_fn=limit_file_size(8000))
    assert (result.returncode, result.stderr.count("error: cannot write out.wav")) == (1, 1)
    assert (Path("saved").read_text(), "agent  Hello." in result.stderr) == ("caller_hung_up", True)
    assert soundfile.info("out.wav").duration == pytest.approx(0.24, abs=0.02)


@pytest.mark.parametrize("name", ["notes.txt", "empty.wav", "dangling.wav", "missing/out.wav", "a" * 300], ids=len)
@pytest.mark.parametrize("arguments", [["demo"], ["tune", RECORDINGS]])
def test_output_never_replaces_a_file(command, arguments, name):
    Path("notes.txt").write_text("Notes")
    Path("empty.wav").touch()
    Path("dangling.wav").symlink_to("elsewhere")
    status, _, err = command(*arguments, "--output", name)
    assert (status, err.count("\n"), name in err) == (2, 1, True)
    assert (Path("notes.txt").read_text(), Path("elsewhere").exists()) == ("Notes", False)

"""What `/ready`, `/health` and the metrics report when the disk, the LLM or the server itself fails."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
import pytest
from loopback import served
from test_serve import DONE, calling, no_tokens, serve, signature  # noqa: F401
from websockets.sync.client import connect

from voiceagent import BadInput, wiring
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.assemble import Assembly
from voiceagent.profile_files import load_profile
from voiceagent.providers.protocols import Health
from voiceagent.recording.folder import RecordingFiles
from voiceagent.server import App
from voiceagent.server.metrics import Metrics

REQUIRED = {"serve.require_recording": True}


async def get_readiness(http):
    response = await http.get("/ready")
    return response.status_code, response.json()["reason"], response.json()["recording"]


async def get_call_outcome(url):
    """Return "answered", or the code of the error that ended the call."""
    async with calling(url) as client:
        client.say("book it.")
        await anyio.sleep(5)
    await anyio.sleep(0.1)
    return client.all("error")[0]["error"]["code"] if client.all("error") else client.all(DONE) and "answered"


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("is_required", [False, True])
def test_ready_follows_the_recordings_directory(tmp_path, is_required):
    async def script(url, http, app):
        assert await get_readiness(http) == (200, None, "ok")
        directory.rmdir(), directory.touch()
        assert await get_call_outcome(url) == ("server_not_recording" if is_required else "answered")
        twiml = (await http.post("/twilio/voice", headers=signature(f"{url}/twilio/voice"))).text
        assert ("<Reject" in twiml) == is_required
        expected = (503, "server_not_recording", "failing") if is_required else (200, None, "failing")
        assert await get_readiness(http) == expected
        directory.unlink()
        assert await get_readiness(http) == (200, None, "ok")
        assert await get_call_outcome(url) == "answered"

    directory = tmp_path / "calls"
    serve(script, {"serve.require_recording": is_required}, directory)
    assert len(list(directory.iterdir())) == 1


def test_failure_that_the_probe_misses_is_reported_until_a_recording_starts(tmp_path, monkeypatch):
    async def script(url, http, app):
        with monkeypatch.context() as patch:
            patch.setattr(RecordingFiles, "flush", raise_disk_full)
            assert await get_call_outcome(url) == "answered"
        assert await get_readiness(http) == (200, None, "failing")
        await get_call_outcome(url)
        assert await get_readiness(http) == (200, None, "ok")

    serve(script, record=tmp_path)


@pytest.mark.parametrize("failure", ["disk full", "disk hangs"])
def test_required_recording_that_cannot_start_runs_no_reply_and_recovers(tmp_path, monkeypatch, failure):
    async def script(url, http, app):
        with monkeypatch.context() as patch:
            if failure == "disk full":
                patch.setattr(RecordingFiles, "flush", raise_disk_full)
            else:
                patch.setattr(wiring, "in_thread", lambda _: anyio.sleep_forever())
            assert await get_call_outcome(url) == "server_not_recording"
        assert await get_readiness(http) == (503, "server_not_recording", "failing")
        await anyio.sleep(30)
        assert await get_readiness(http) == (200, None, "ok")

    assert serve(script, REQUIRED, tmp_path) == []


def test_required_recording_that_stops_ends_its_call(tmp_path, monkeypatch):
    async def script(url, http, app):
        async with calling(url) as client:
            await anyio.sleep(1)
            monkeypatch.setattr("voiceagent.recording.writer._MOST_WAITING", 0)
            assert (await client.next("error", within_s=1))["error"]["code"] == "server_not_recording"

    serve(script, REQUIRED, tmp_path)


def test_required_recording_needs_a_directory():
    with pytest.raises(BadInput, match=r"require_recording.*--record"):
        App(served.agent(list, REQUIRED))


@pytest.mark.parametrize(
    ("health", "reason", "health_status", "outcome"),
    [
        (Health.STARTING, "server_not_ready", 200, "answered"),
        (Health.FAILED, "server_llm_failed", 503, "server_llm_failed"),
    ],
)
def test_ready_and_health_follow_the_llm(monkeypatch, health, reason, health_status, outcome):
    async def script(url, http, app):
        monkeypatch.setattr(Assembly, "get_health", lambda _: health)
        assert await get_readiness(http) == (503, reason, "off")
        assert (await http.get("/health")).status_code == health_status
        assert await get_call_outcome(url) == outcome

    serve(script)


def test_health_fails_with_a_log_line_once_the_lifespan_has_died(caplog):
    async def main():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
            statuses = [(await http.get("/health")).status_code]
            with pytest.raises(RuntimeError):
                async with app.lifespan():
                    raise RuntimeError("a task failed")
            return [*statuses, (await http.get("/health")).status_code]

    app = App(served.agent(list))
    assert anyio.run(main) == [200, 503]
    assert "takes no more calls" in caplog.text and "a task failed" in caplog.text


AGENT_SOURCE = """
import asyncio, signal, sys, threading
from loopback import served

async def start(conversation):
    if conversation.caller:
        asyncio.get_running_loop().call_soon(sys.exit, 0)
    for _ in range(40):
        asyncio.get_running_loop().run_in_executor(None, threading.Event().wait)
    await asyncio.to_thread(print, "started", flush=True)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
agent = served.agent(list, on_start=start, on_end=lambda conversation: print("saved", flush=True))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGHUP")
@pytest.mark.parametrize("cause", ["SIGHUP", "SystemExit"])
def test_process_exits_despite_hung_threads(tmp_path, cause):
    (tmp_path / "served_agent.py").write_text(AGENT_SOURCE)
    command = [sys.executable, "-m", "voiceagent", "serve", f"{tmp_path}/served_agent.py:agent", "--port", "0"]
    env = os.environ | {"PYTHONPATH": str(Path(served.__file__).parents[1])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env) as server:
        try:
            address = re.search(r"http://(\S+)", server.stdout.readline())[1]
            with connect(f"ws://{address}/v1/realtime" + "?exit=1" * (cause == "SystemExit"), proxy=None):
                if cause == "SIGHUP":
                    assert server.stdout.readline() == "started\n"
                    server.send_signal(signal.SIGHUP)
                output, _ = server.communicate(timeout=15)
        finally:
            server.kill()
    expected_status, expected_text = (0, "saved") if cause == "SIGHUP" else (1, "a task raised SystemExit(0)")
    assert (server.returncode, expected_text in output) == (expected_status, True), output


def test_unknown_round_trip_is_not_observed():
    metrics = Metrics(load_profile("default").budget)
    for rtt_s in (None, 0.25):
        fields = {"jitter_s": 0.01, "received": 9, "lost": 1, "buffer_s": 0, "sent": 9, "sent_lost": None}
        metrics.observe(ev.NetworkMeasured(0, path="direct", rtt_s=rtt_s, **fields), Turns())
    text = metrics.text().decode()
    assert 'network_seconds_count{measure="round_trip",path="direct"} 1.0' in text
    assert 'network_seconds_count{measure="jitter",path="direct"} 2.0' in text

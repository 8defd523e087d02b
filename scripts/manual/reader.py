"""A reader at a terminal, who types a command and then does what it waits for: speaks, types or calls."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from manual.blocks import ROOT

_QUESTION = min((ROOT / "voiceagent/cli/demo").glob("*.flac"))
_LISTENS = re.compile(r"(scripts/run|python hello\.py|voiceagent talk( \S+:agent)?)")
_LONGEST_S = 3600  # only a guard against a hang: a first run installs, and fetches the models
_REPLY_S = 10  # for the rest of a reply, once it has begun


class Reader:
    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        """`env` has the virtual sound devices."""
        self.folder, self._env = folder, env
        self._activation = ""

    def run(self, command: str, typed: str = "") -> tuple[int, str]:
        """The command's exit status and its output."""
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return int(not self.folder.is_dir()), ""
        if command.startswith("source "):
            self._activation = f"{command} || exit\n"
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log")
            with self._started(command, typed, log) as process:
                heard = self._take_part(command, process, log)
                return process.wait(_LONGEST_S), log.read_text() + heard

    @contextlib.contextmanager
    def _started(self, command: str, typed: str, log: Path):
        words = ["bash", "-c", self._activation + command]
        with log.open("w") as output:
            streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            process = subprocess.Popen(words, cwd=self.folder, env=self._env, start_new_session=True, **streams)
        try:
            process.stdin.write(typed.encode())
            process.stdin.close()
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def _take_part(self, command: str, process: subprocess.Popen, log: Path) -> str:
        if _LISTENS.fullmatch(command):
            heard = self._speak(process)
        elif "serve" in command.split():
            heard = _call(process, log)
        else:
            return ""
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        return heard

    def _speak(self, process: subprocess.Popen) -> str:
        listeners = ["pactl", "list", "short", "source-outputs"]
        if not _wait_for(lambda: subprocess.check_output(listeners, env=self._env), process):
            return ""
        time.sleep(2)  # the VAD learns the room's silence
        subprocess.run(["paplay", "--device=room", _QUESTION], env=self._env, check=True)
        record = ["parec", "--device=speaker.monitor", "--format=s16le", "--channels=1", "--rate=16000"]
        with subprocess.Popen(record, env=self._env, stdout=subprocess.PIPE) as ear:
            try:
                answered = _wait_for(lambda: np.frombuffer(ear.stdout.read(16_000), np.int16).max() > 1000, process)
            finally:
                ear.kill()
        time.sleep(_REPLY_S)
        return "(It answered aloud.)\n" if answered else ""


def _call(server: subprocess.Popen, log: Path) -> str:
    """Only at the address that the server has printed, since another program may hold its usual port."""
    address = _wait_for(lambda: re.search(r"Open http://([\d.:]+)", log.read_text()), server)
    if not address:
        return ""
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "When are you open?"}]}
    with connect(f"ws://{address[1]}/v1/realtime?from=%2B15550100", proxy=None) as socket:
        socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
        socket.send(json.dumps({"type": "response.create", "response": {"metadata": {"asked": "yes"}}}))
        said = []
        while True:
            event = json.loads(socket.recv(timeout=300))
            if event["type"] == "response.output_audio_transcript.done":
                said.append(event["transcript"])
            if event["type"] == "response.done" and event["response"].get("metadata"):
                assert event["response"]["status"] == "completed", event
                return f"(A Realtime client asked when it is open, and heard: {' '.join(said)})\n"


def _wait_for(condition: Callable[[], object], process: subprocess.Popen):
    """What the condition gives, or None if the process ends first."""
    deadline = time.monotonic() + _LONGEST_S
    while process.poll() is None:
        if found := condition():
            return found
        if time.monotonic() > deadline:
            raise TimeoutError(process.args[-1])
        time.sleep(0.2)
    return None

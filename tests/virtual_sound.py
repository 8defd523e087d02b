"""A private PulseAudio server: real PortAudio streams with no hardware. Its speaker is 48 kHz stereo."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time

import pytest


def wait_for(condition, seconds=120):
    """Polls, because these tests watch other processes. The limit only guards against a hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def sound_server():
    """Yields the server's process, and the environment that uses it. What plays into `room` is the microphone."""
    if not shutil.which("pulseaudio"):
        assert not os.environ.get("CI"), "CI must install PulseAudio"
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PULSE_RUNTIME_PATH": folder, "PULSE_STATE_PATH": folder}
        env |= {"PULSE_SERVER": f"unix:{folder}/native", "PULSE_SINK": "speaker", "PULSE_SOURCE": "room.monitor"}
        modules = ["module-native-protocol-unix auth-anonymous=1"]
        modules += [f"module-null-sink sink_name={name} rate=48000 norewinds=1" for name in ("room", "speaker")]
        start = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        with subprocess.Popen(start + [f"--load={m}" for m in modules], env=env, stderr=subprocess.DEVNULL) as server:
            try:
                sinks = ["pactl", "list", "short", "sinks"]
                wait_for(lambda: b"speaker" in subprocess.run(sinks, env=env, capture_output=True).stdout)
                yield server, env
            finally:
                server.kill()

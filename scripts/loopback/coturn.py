"""A real coturn on loopback."""

import contextlib
import socket
import subprocess
import tempfile
import time

SECRET = "only for loopback"
_BINDING_REQUEST = bytes.fromhex("000100002112a442") + bytes(12)


@contextlib.contextmanager
def running_coturn():
    """Gives its URL."""
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = ["turnserver", "-n", "--no-cli", "--no-tls", "--no-dtls", "--realm=voiceagent", "--relay-threads=1"]
        command += ["--listening-ip=127.0.0.1", f"--listening-port={port}", "--relay-ip=127.0.0.1"]
        command += ["--allow-loopback-peers", "--use-auth-secret", f"--static-auth-secret={SECRET}"]
        command += [f"--userdb={folder}/users", f"--pidfile={folder}/pid", "--log-file=stdout"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                _wait_for_an_answer(port)
                yield f"turn:127.0.0.1:{port}"
            finally:
                server.kill()


def _wait_for_an_answer(port):
    deadline = time.monotonic() + 30
    with socket.socket(type=socket.SOCK_DGRAM) as asking:
        asking.settimeout(0.05)
        while time.monotonic() < deadline:
            asking.sendto(_BINDING_REQUEST, ("127.0.0.1", port))
            with contextlib.suppress(TimeoutError):
                return asking.recv(1500)
    raise TimeoutError("coturn did not start")

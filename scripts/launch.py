"""Makes .venv current and starts something in it. Once it is current, that needs no network.

    launch.py run [COMMAND] [OPTION...]    `voiceagent COMMAND`, or `talk` if none is named
    launch.py test [ARGUMENT...]           pytest
    launch.py prepare [EXTRAS]             only installs, with extras such as "[dev]"

Any Python from 3.7 on can run this, with nothing installed. It looks for one that fits.
"""

import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

from check_python import REQUIRED_VERSION

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
WINDOWS = sys.platform == "win32"
PYTHON = str(VENV / ("Scripts/python.exe" if WINDOWS else "bin/python"))
RUN_EXTRAS = "[mcp,otel,webrtc]"
DEV_EXTRAS = "[dev]"  # includes those
STARTING_IMPORTS = """import voiceagent.cli
from voiceagent.providers.vendors import openai_chat
from voiceagent.providers.local import piper, whisper
from voiceagent.providers.local.llama import chat"""


def ask(*command):
    """Whether a program is there and succeeds, and what it printed."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return False, ""
    return result.returncode == 0, result.stdout.decode(errors="replace").strip()


def fits(*python):
    return ask(*python, str(ROOT / "scripts" / "check_python.py"))


def find_python():
    """The command that starts a Python for which the engines have wheels."""
    version = "{}.{}".format(*REQUIRED_VERSION)
    names = ["python3", "python", "py", f"python{version}", f"py -{version}"]
    objections = ""
    for name in names:
        fit, objection = fits(*name.split())
        if fit:
            return name.split()
        if objection:
            objections += f"\n  {name}: {objection}"
    if fits(sys.executable)[0]:  # it was started by its path
        return [sys.executable]
    sys.exit(f"error: voiceagent needs Python {version}, and none on PATH will do.{objections}")


def step(what, *command, **variables):
    """Prints to stderr only, since stdout belongs to the command that follows."""
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr, env={**os.environ, **variables}):
        sys.exit(f"error: cannot {what}")


def installer():
    if ask("uv", "--version")[0]:
        return ["uv", "pip", "install", "--python", PYTHON]
    if not ask(PYTHON, "-c", "import pip")[0]:
        what = f"put pip into {VENV}. On Debian and Ubuntu: sudo apt install python3-venv"
        step(what, PYTHON, "-m", "ensurepip", "--default-pip")
    return [PYTHON, "-m", "pip", "install", "--no-compile"]


def stamp(extras):
    """Changes when the clone moves or asks for other packages."""
    wanted = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    return f"{zlib.crc32(wanted)} {extras}\n".encode()


def prepare(extras=RUN_EXTRAS):
    installed = VENV / "installed"
    enough = [stamp(extras), stamp(DEV_EXTRAS)] if extras == RUN_EXTRAS else [stamp(extras)]
    if Path(PYTHON).exists() and installed.exists() and installed.read_bytes() in enough:
        return
    if not fits(PYTHON)[0]:  # a .venv that an unfit Python made is replaced, or installing a fit one would not help
        step(f"create {VENV}", *find_python(), "-m", "venv", "--clear", "--without-pip", str(VENV))
    print(f"Installing into {VENV}", file=sys.stderr, flush=True)
    step("install the packages", *installer(), "-c", "constraints.txt", "-e", f".{extras}")
    # Compiles just the modules that a start needs, even where Python is told to keep no bytecode.
    step("import what was installed", PYTHON, "-P", "-c", STARTING_IMPORTS, PYTHONDONTWRITEBYTECODE="")
    installed.write_bytes(stamp(extras))


def become(*words):
    """Hands this process over to the venv's Python, so that signals and the exit status are its own."""
    if not WINDOWS:
        os.execv(PYTHON, [PYTHON, *words])
    # There, exec would give the prompt back at once. Ctrl-C reaches the child too, which needs time to end the call.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([PYTHON, *words]))


def run(*words):
    prepare()
    if not words or words[0].startswith("-"):
        words = ("talk", "--or-demo", *words)
    become("-P", "-m", "voiceagent", *words)


def test(*words):
    prepare(DEV_EXTRAS)
    os.chdir(ROOT)
    if words:
        become("-m", "pytest", *words)
    status = subprocess.call([PYTHON, "-m", "pytest", "-m", "not models", "-n", "auto", "--dist", "worksteal"])
    if status:
        sys.exit(status)
    become("-m", "pytest", "-m", "models")  # alone, since they need the cores


def main(job="", *words):
    jobs = {"run": run, "test": test, "prepare": prepare}
    if job not in jobs:
        sys.exit(__doc__)
    try:
        jobs[job](*words)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])

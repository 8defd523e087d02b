"""Runs every command of the README and the tutorial as written, on the default models, and prints what each said.

.venv/bin/python scripts/check_manual.py [--source clone|wheel] [--page readme|tutorial] [--skip scripts/test]

It works in a temporary folder: on a fresh clone of HEAD, and then on a wheel built from one, with the clone deleted.
It needs Linux with PulseAudio, and port 8000. Read the output: only exit statuses are checked, and not the LLM's words.
"""

import argparse
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from manual.blocks import ROOT, Block, blocks_of
from manual.reader import Reader

sys.path.append(str(ROOT / "tests"))
from virtual_sound import sound_server

PAGES = {"readme": "README.md", "tutorial": "docs/tutorial.md"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", choices=["clone", "wheel"], help="only this one")
    parser.add_argument("--page", choices=PAGES, help="only this one")
    parser.add_argument("--skip", action="append", default=[], metavar="COMMAND", help="may be repeated")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would the commands
    sources = [options.source] if options.source else ["clone", "wheel"]
    pages = [options.page] if options.page else PAGES
    failures = []
    for source, page in itertools.product(sources, pages):
        print(f"\n===== {PAGES[page]}, from a {source}", flush=True)
        with tempfile.TemporaryDirectory() as folder, sound_server() as (_, env):
            reader, wheel = prepare(Path(folder), env, source, page)
            failures += [f"{page}, {source}: {failed}" for failed in follow(PAGES[page], reader, wheel, options.skip)]
    print("\nFailed:" if failures else "\nEvery command that was run did as the page says.", *failures, sep="\n")
    return int(bool(failures))


def prepare(folder: Path, env: dict[str, str], source: str, page: str) -> tuple[Reader, Path | None]:
    """A reader with an empty environment active, where the page expects them to be."""
    clone, venv, wheel = folder / "voiceagent", folder / "env", None
    subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    if source == "wheel":
        subprocess.run([venv / "bin/pip", "wheel", "-q", "--no-deps", "-w", folder / "dist", clone], check=True)
        (wheel,) = (folder / "dist").iterdir()
        shutil.rmtree(clone)
    if wheel and page == "readme":  # which `scripts/run` would do
        subprocess.run([venv / "bin/pip", "install", "-q", wheel], check=True)
    env = env | {"PATH": f"{venv / 'bin'}{os.pathsep}{env['PATH']}", "PYTHONPATH": "", "COLUMNS": "120"}
    return Reader(clone if page == "readme" and not wheel else folder, env), wheel


def follow(page: str, reader: Reader, wheel: Path | None, skipped: list[str]):
    """Yields the commands that fail."""
    for block, following in itertools.pairwise([*blocks_of(page), Block("", "", "")]):
        if block.file:
            block.add_to_its_file(reader.folder)
        if block.language != "sh":
            continue
        typed = "".join(re.findall(r"^you +(.*\n)", following.text, re.MULTILINE))
        for line in block.text.splitlines():
            command, _, comment = (part.strip() for part in line.partition(" # "))
            if command in skipped or (wheel and command == "scripts/test"):  # a wheel has no tests
                print(f"\n$ {command}\n(Skipped.)")
            elif not run(reader, for_wheel(command, wheel) if wheel else command, typed, int(comment == "exits 1")):
                yield command


def for_wheel(command: str, wheel: Path) -> str:
    """With the changes that the pages ask of someone who has no clone."""
    command = re.sub(r"^pip install \.\S*", f"pip install {wheel}", command)
    return "voiceagent talk" if command == "scripts/run" else command.replace("scripts/run", "voiceagent")


def run(reader: Reader, command: str, typed: str, expected: int) -> bool:
    print(f"\n$ {command}", flush=True)
    began = time.monotonic()
    status, output = reader.run(command, typed)
    if status == expected:
        output = re.sub(r"(?s)^.*\nSuccessfully installed [^\n]*", "(It installed.)", output)
        output = re.sub(r"ALSA lib .* underrun occurred\n", "", output)  # of a busy machine
    print(f"{output}[exit {status}, {time.monotonic() - began:.0f} s]", flush=True)
    return status == expected


if __name__ == "__main__":
    sys.exit(main())

"""Checks with `pip download` that each package has a wheel for each platform that we claim.

    python scripts/check_wheels.py [--platform NAME] [--newest]

It needs uv on PATH, a network, and 1 GB of temporary disk. pip judges environment markers by the machine that it runs
on, whatever --platform says, so uv lists what the target needs and pip fetches exactly that.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

from check_python import OLDEST_MACOS, REQUIRED_VERSION
from launch import ROOT, RUN_EXTRAS

OLDEST_GLIBC = 28  # 2.28
PYTHON_VERSION = "{}.{}".format(*REQUIRED_VERSION)


class Platform(NamedTuple):
    uv_name: str
    wheel_tags: list[str]


def linux(machine: str) -> Platform:
    # pip takes older macOS tags by itself, but not older glibc ones.
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(OLDEST_GLIBC, 16, -1)]
    return Platform(f"{machine}-manylinux_2_{OLDEST_GLIBC}", [*tags, f"manylinux2014_{machine}"])


PLATFORMS = {
    "macos-arm64": Platform("aarch64-apple-darwin", [f"macosx_{OLDEST_MACOS}_0_arm64"]),
    "windows-x64": Platform("x86_64-pc-windows-msvc", ["win_amd64"]),
    "linux-arm64": linux("aarch64"),
    "linux-x64": linux("x86_64"),
}


def needed(platform: Platform, python: str, extras: str, newest: bool) -> set[str]:
    """Each package as NAME==VERSION."""
    command = ["uv", "pip", "compile", "pyproject.toml", "--quiet", "--no-header", "--no-annotate"]
    command += ["--python-platform", platform.uv_name, "--python-version", python]
    command += [f"--extra={extra}" for extra in re.findall(r"\w+", extras)]
    command += [] if newest else ["--constraint", "constraints.txt"]
    # uv reads the macOS version from the environment.
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{OLDEST_MACOS}.0"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"error: uv finds no versions for Python {python} on {platform.uv_name}:\n{result.stderr}")
    return set(result.stdout.split())


def without_a_wheel(pins: set[str], platform: Platform, python: str, folder: str) -> set[str]:
    if not pins:
        return set()
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-cache-dir", "--dest", folder]
    command += ["--no-deps", "--only-binary=:all:", "--python-version", python]
    command += [f"--platform={tag}" for tag in platform.wheel_tags]
    result = subprocess.run([*command, *sorted(pins)], capture_output=True, text=True)
    if not result.returncode:
        return set()
    first = pins & set(re.findall(r"No matching distribution found for (\S+)", result.stderr))
    if not first:
        sys.exit(f"error: pip download failed:\n{result.stderr}")
    return first | without_a_wheel(pins - first, platform, python, folder)  # pip stops at the first


def check(name: str, python: str, newest: bool, folder: str) -> bool:
    platform = PLATFORMS[name]
    installs = {extras: needed(platform, python, extras, newest) for extras in ("", RUN_EXTRAS)}
    missing = without_a_wheel(set().union(*installs.values()), platform, python, folder)
    for extras, pins in installs.items():
        lacking = ", ".join(sorted(pins & missing))
        verdict = f"no wheel for {lacking}" if lacking else f"all {len(pins)} wheels"
        print(f"{name:12} {python:5} {extras or 'plain':18} {verdict}", flush=True)
    return not missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--platform", choices=PLATFORMS, action="append", help="default: all")
    parser.add_argument("--newest", action="store_true", help="the newest versions, and not constraints.txt")
    options = parser.parse_args()
    if not shutil.which("uv"):
        sys.exit("error: this needs uv on PATH: pip install uv")
    verdicts = []
    for name in options.platform or PLATFORMS:
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(check(name, PYTHON_VERSION, options.newest, folder))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

"""The dependencies, and the scripts that make .venv: in a copy, with Pythons that claim other versions and systems."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import check_python
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from peers.install import interpreter

ROOT = Path(__file__).parents[1]
SCRIPTS = ("env.sh", "run", "test", "launch.py", "check_python.py")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Runs a script as the Python that it claims to be. It prints any other command, and copies itself into a new venv.
PYTHON = """#!{executable} -IS
import os, platform, runpy, shutil, subprocess, sys, sysconfig
me, words = sys.argv[0], sys.argv[1:]
if words[:2] == ["-m", "venv"]:
    shutil.rmtree(words[-1], ignore_errors=True)
    python = os.path.join(words[-1], "Scripts/python.exe" if {system!r} == "win32" else "bin/python")
    os.makedirs(os.path.dirname(python))
    shutil.copy(me, python)
elif words[0].endswith(".py"):
    sys.version_info, sys.platform, sys.executable, sys.argv = {version}, {system!r}, me, words
    platform.machine, platform.mac_ver = lambda: {machine!r}, lambda: [{macos!r}]
    sysconfig.get_platform = lambda: "win-" + {machine!r}.replace("x86_64", "amd64")
    sys.path.insert(0, os.path.dirname(words[0]))
    runpy.run_path(words[0], run_name="__main__")
else:
    print({version}, *words)
    sys.exit(3 if os.environ.get("FAILS") in words else 0)
"""


class Clone:
    def __init__(self, folder):
        self.folder = folder
        for name in ("scripts", "path"):
            (folder / name).mkdir()
        for name in (*SCRIPTS, "../pyproject.toml", "../constraints.txt"):
            shutil.copy(ROOT / "scripts" / name, folder / "scripts" / name)
        for tool in ("bash", "dirname"):
            (folder / "path" / tool).symlink_to(shutil.which(tool))

    def has(self, name, version, system="linux", machine="x86_64", macos=""):
        file = self.folder / "path" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        claims = {"version": version, "system": system, "machine": machine, "macos": macos}
        file.write_text(PYTHON.format(executable=Path(sys.executable).resolve(), **claims))
        file.chmod(0o755)

    def run(self, script, *words, fails="nothing"):
        command = [self.folder / "scripts" / script, *words]
        variables = {"PATH": str(self.folder / "path"), "FAILS": fails}
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def test_the_scripts_and_the_package_take_the_same_pythons():
    required = SpecifierSet(PROJECT["requires-python"])
    taken = [(3, minor) for minor in range(30) if f"3.{minor}" in required]
    assert taken == [check_python.REQUIRED_VERSION]
    assert (ROOT / ".python-version").read_text() == "{}.{}\n".format(*check_python.REQUIRED_VERSION)


def test_a_python_that_is_too_new_is_passed_over_even_in_a_venv_that_it_made(clone):
    clone.has("python3", (3, 15))
    clone.has("../.venv/bin/python", (3, 15))
    clone.has("python3.14", (3, 14))
    assert clone.run("run", "doctor").stdout.endswith("(3, 14) -P -m voiceagent doctor\n")


def test_a_venv_that_fits_is_kept(clone):
    clone.has("python3", (3, 15))
    clone.has("../.venv/bin/python", (3, 14))
    assert clone.run("run", "doctor").stdout.endswith("(3, 14) -P -m voiceagent doctor\n")


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ([(3, 13)], "python3: it is Python 3.13"),
        ([(3, 15)], "python3: it is Python 3.15"),
        ([(3, 14), "darwin", "x86_64", "15.1"], "built for Intel Macs"),
        ([(3, 14), "darwin", "arm64", "13.6"], "needs macOS 14"),
        ([(3, 14), "win32", "arm64"], "not built for x64"),
    ],
)
def test_without_a_python_that_fits_the_cause_is_named_before_anything_is_installed(clone, claims, cause):
    clone.has("python3", *claims)
    result = clone.run("run")
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert not (clone.folder / ".venv").exists()


def test_on_apple_silicon_a_python_for_intel_is_passed_over(clone):
    clone.has("python3", (3, 14), "darwin", "x86_64", "14.0")
    clone.has("python3.14", (3, 14), "darwin", "arm64", "14.0")
    assert clone.run("run", "doctor").stdout.endswith("(3, 14) -P -m voiceagent doctor\n")


@pytest.mark.parametrize(("script", "command"), [("run", "-P -m voiceagent talk --or-demo"), ("test", "-m pytest")])
def test_on_windows_the_venvs_python_is_found_in_scripts(clone, script, command):
    clone.has("python", (3, 14), "win32")
    result = clone.run(script, "--help")
    assert "-m pip install" in result.stderr
    assert result.stdout.endswith(f"(3, 14) {command} --help\n")


def test_with_no_python_at_all_that_is_said(clone):
    result = clone.run("run")
    assert (result.returncode, "needs Python 3.14" in result.stderr) == (1, True)


def test_it_installs_only_what_is_missing_or_has_changed(clone):
    def installed(script):
        return re.findall(r"-m pip install .* -e (.*)", clone.run(script, "--help").stderr)

    clone.has("python3", (3, 14))
    assert [installed(script) for script in ("run", "run", "test", "run")] == [
        [".[mcp,otel,webrtc]"],
        [],
        [".[dev]"],
        [],
    ]
    (clone.folder / "constraints.txt").write_text("numpy==2.0")
    assert installed("run") == [".[mcp,otel,webrtc]"]


def test_an_install_that_failed_starts_nothing_and_is_tried_again(clone):
    clone.has("python3", (3, 14))
    failed = clone.run("run", fails="install")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.endswith("error: cannot install the packages\n")
    assert "-m pip install" in clone.run("run").stderr


@pytest.mark.parametrize("system", ["linux", "win32"])
def test_the_commands_exit_status_is_passed_on(clone, system):
    clone.has("python", (3, 14), system)
    assert clone.run("run", "doctor", fails="doctor").returncode == 3
    assert clone.run("test", fails="not models").returncode == 3
    assert clone.run("test", fails="models").returncode == 3


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def imported_distributions():
    """For each outside module that the package imports, the distributions that give it."""
    nodes = [node for file in (ROOT / "voiceagent").rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    outside = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "voiceagent"}
    givers = packages_distributions()
    return {module: names(givers.get(module, ())) for module in outside}


def test_what_is_imported_is_declared_and_what_is_required_is_imported():
    imported, required = imported_distributions(), names(PROJECT["dependencies"])
    extras = PROJECT["optional-dependencies"]
    declared = required | names(extras["mcp"] + extras["otel"] + extras["webrtc"])
    undeclared = [module for module, givers in imported.items() if not givers & declared]
    assert undeclared == ["pytest"]  # `replay_tests` runs only inside it
    assert required - set().union(*imported.values()) == set()


def test_whatever_ci_installs_is_pinned():
    extras = [each for name, listed in PROJECT["optional-dependencies"].items() if name != "ray" for each in listed]
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert names(PROJECT["dependencies"] + extras) - names(pins) == {"voiceagent"}


@pytest.mark.parametrize(("system", "place"), [("linux", "bin/python"), ("win32", "Scripts/python.exe")])
def test_a_peers_python_is_where_venv_puts_it(monkeypatch, tmp_path, system, place):
    monkeypatch.setattr(sys, "platform", system)
    assert interpreter(tmp_path) == tmp_path / place

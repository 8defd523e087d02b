"""The manual's code is taken from its pages and run, and its references are checked against the source."""

import ast
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from manual import references
from manual.blocks import ROOT, blocks_of
from manual.setting_reference import comments_in
from typer.main import get_command

from voiceagent.cli import app
from voiceagent.events import Notice, ToolCall
from voiceagent.profile import KEYS
from voiceagent.profile_files import load_profile
from voiceagent.simulation.scenario import read_scenario
from voiceagent.testing import Call

TUTORIAL = blocks_of("docs/tutorial.md")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
GUIDES = [page for page in ROOT.glob("docs/*.md") if page.stem != "tutorial" and any(b.file for b in blocks_of(page))]
SUMMARY = '{"caller_wanted": "Help."}'


def write_files(blocks, folder):
    for block in blocks:
        if block.file:
            block.add_to_its_file(folder)


def run_page(page, folder):
    """The names that its code defines."""
    write_files(blocks_of(page), folder)
    return {name: value for file in folder.glob("*.py") for name, value in runpy.run_path(str(file)).items()}


def definitions(code):
    """Where a name is defined again, the last counts."""
    statements = [node for node in ast.parse(code).body if not isinstance(node, ast.Expr)]
    return {getattr(node, "name", ast.unparse(node).partition(" = ")[0]): ast.unparse(node) for node in statements}


def test_the_agent_of_each_step_of_the_tutorial_holds_a_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = []
    for block in TUTORIAL:
        write_files([block], tmp_path)
        if block.file == "shop.py" and "agent" in definitions(block.text):
            agent = runpy.run_path(str(tmp_path / "shop.py"))["agent"]
            find = ToolCall("1", "find_order", '{"order_number": 3150}')
            call = Call(find, "That is all.", SUMMARY, agent=agent, caller={"from": "+15550100"})
            call.user_types("Where is order 3150?")
            results.append(call.history[-2].text)
            assert [notice for notice in call.events(Notice) if notice.level == "error"] == []
    without_a_tool, for_anyone, *for_its_owner = results
    assert without_a_tool.startswith("Error:")
    assert for_anyone == "The blender of order 3150 is being packed."
    assert set(for_its_owner) == {"There is no order 3150 for this phone."}


def test_the_tutorial_ends_with_the_shop_of_the_examples(tmp_path):
    write_files(TUTORIAL, tmp_path)
    built = definitions((tmp_path / "shop.py").read_text())
    del built["from voiceagent import Agent"]  # of the first step
    assert built == definitions((ROOT / "examples/shop.py").read_text())
    assert (tmp_path / "shop.sql").read_text().strip() == (ROOT / "examples/shop.sql").read_text().strip()


def test_the_tutorials_own_suite_passes(tmp_path):
    write_files(TUTORIAL, tmp_path)
    read_scenario(tmp_path / "order.toml")
    shutil.copytree(ROOT / "examples/calls/order", tmp_path / "calls/order")  # `simulate` would need the models
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = [sys.executable, "-m", "pytest", "-q", "test_shop.py"]
    done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "4 passed" in done.stdout and done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", sorted(GUIDES), ids=lambda page: page.stem)
def test_a_guides_agent_answers_and_its_tests_pass(page, tmp_path):
    names = run_page(page, tmp_path)
    if "agent" in names:
        call = Call("All right.", agent=names["agent"])
        call.user_types("When do you open?")
        assert call.turns[-1].heard == "All right."
        assert call.events(Notice) == []
    for name, test in names.items():
        if name.startswith("test_"):
            test()


def test_the_guide_to_events_prints_both_sides(tmp_path, capsys):
    call = Call("One, two, three, four.", "Stopped.", agent=run_page("docs/events.md", tmp_path)["agent"])
    call.user_says("Count.")
    call.user_says("Stop.", when_agent_reaches="two")
    assert call.ending
    expected = ["user: Count.", "agent: One, two, [interrupted]", "user: Stop.", "agent: Stopped."]
    assert capsys.readouterr().out.splitlines() == expected


def test_every_command_that_a_page_shows_has_those_options_and_settings():
    commands = get_command(app).commands
    shell = "\n".join(block.text for page in PAGES for block in blocks_of(page) if block.language in ("sh", "console"))
    for line in re.findall(r"(?:^|[$|] )(?:voiceagent|scripts/run) +([a-z].*?)\\?$", shell, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        options = {flag for option in commands[name].params for flag in option.opts}
        assert {word for word in words if word.startswith("-")} <= options, line
        for key in re.findall(r"--set \"?([\w.]+)=", line):
            assert key in KEYS or ".extra." in key, line


def test_every_toml_block_in_the_manual_loads_as_a_profile_or_a_scenario(tmp_path):
    path, loaded_pages = tmp_path / "block.toml", set()
    pages = [f"docs/{page.name}" for page in ROOT.glob("docs/*.md")]
    for page in pages:
        for block in blocks_of(page):
            if block.language == "toml":
                path.write_text(block.text, "utf-8")
                is_scenario = {"lines", "goal"} & tomllib.loads(block.text).keys()
                (read_scenario if is_scenario else load_profile)(path)
                loaded_pages.add(page)
    assert loaded_pages == {page for page in pages if "```toml" in (ROOT / page).read_text("utf-8")}
    assert {"docs/profiles.md", "docs/simulate.md", "docs/webrtc.md"} <= loaded_pages


@pytest.mark.parametrize("page", references.PAGES)
def test_the_references_in_the_repository_are_current(page):
    written = (ROOT / "docs" / page).read_text("utf-8")
    if written != references.current(page, written):
        pytest.fail(f"docs/{page} is stale. Run: .venv/bin/python scripts/write_references.py")


def test_the_api_reference_has_the_public_names_that_are_no_methods():
    written = (ROOT / "docs/api.md").read_text("utf-8")
    names = ("id", "caller", "data", "start", "length", "pause", "user", "heard", "cut_off", "stages_ms")
    assert [name for name in names if f"| `{name}` |" not in written] == []


def test_a_setting_does_not_borrow_its_neighbours_comment():
    toml = "# about a\na = 1\n[s]  # about s\n# b = 2  # about b\nc = 3\n"
    assert comments_in(toml) == {"a": "about a", "s": "about s", "s.b": "about b", "s.c": ""}


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}

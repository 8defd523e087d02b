"""The page's size, and how long it takes to build and to use, for a long call and for many.

.venv/bin/python scripts/bench_report.py [--keep FOLDER] [CALLSxMINUTES...]

The calls repeat `recordings/barge-in`, which is synthesised speech with a turn every four seconds.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from repeated_call import repeat

SOURCE = Path(__file__).parents[1] / "recordings" / "barge-in"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def build(calls: Path, page: Path) -> str:
    command = [sys.executable, "-m", "voiceagent", "report", calls, "--html", page]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{page.stat().st_size / 1e6:.1f} MB, built in {seconds:.1f} s ({cpu:.1f} s of CPU, {peak:.0f} MB of memory)"


def use(path: Path) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)

        def load():
            page.goto(path.resolve().as_uri())
            page.evaluate(PAINTED)

        def hear_the_last_turn():
            page.evaluate("[...document.querySelectorAll('.call:not([hidden]) [data-play]')].at(-1).click()")
            page.wait_for_function("() => document.querySelector('.call:not([hidden]) audio').played.length")

        def press(selector):
            return lambda: page.evaluate(f"document.querySelector('{selector}').click(); {PAINTED}")

        steps = {"load": load, "play": hear_the_last_turn, "zoom": press("[data-do=fit]"), "sort": press("th button")}
        return ", ".join(f"{name} {timed(step):.2f} s" for name, step in steps.items())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", nargs="*", default=["1x60", "200x1", "200x3"])
parser.add_argument("--keep", type=Path, help="a folder for the pages")
options = parser.parse_args()
for size in options.sizes:
    count, minutes = map(int, size.split("x"))
    with tempfile.TemporaryDirectory() as scratch:
        calls, html = Path(scratch, "calls"), Path(options.keep or scratch, f"{size}.html")
        repeat(SOURCE, calls / "0", 60 * minutes)
        for number in range(1, count):
            shutil.copytree(calls / "0", calls / str(number), copy_function=os.link)
        print(f"{count} x {minutes} min: {build(calls, html)}; {use(html)}", flush=True)

"""The shop example's suite goes red when the shop breaks."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("shop.py", "a kitchen shop", "a fish shop", ["turn 1, at", "instructions:", "fish shop"]),
        ("shop.py", "[find_order, refunds,", "[refunds,", ["turn 1, at", "tool find_order:", "(removed)"]),
        ("shop.py", "[refund_order, end_call]", "[end_call]", ["turn 1, at", "tool refund_order:", "(removed)"]),
        ("shop.py", "order_number", "number", ["tool find_order:", "(its arguments)"]),
        ("test_shop.py", '"order_number": 2085}}', '"order_number": 2058}}', ["turn 2: refund_order got"]),
        ("shop.py", "is refunded.", "is lost.", ["turn 2, at", "result of refund_order(", "is lost."]),
        ("shop.py", "settings={", 'settings={"endpointing.min_ms": 900, ', ["turn 1, at", "commit_ms:", "-> 900"]),
    ],
    ids=["instructions", "tool", "desk's tool", "parameter", "argument", "result", "endpointer"],
)
def test_a_fault_is_pointed_at(tmp_path, file, old, new, said):
    examples = shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    (examples / file).write_text((examples / file).read_text().replace(old, new))
    words = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_shop.py::test_calls"]
    done = subprocess.run(words, cwd=examples, capture_output=True, text=True)
    assert done.returncode == 1
    assert [phrase for phrase in [*said, "To see it: voiceagent"] if phrase not in done.stdout] == [], done.stdout

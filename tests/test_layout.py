"""Rules of the source that ruff and import-linter cannot hold."""

import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "voiceagent"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_file_name_is_used_twice():
    files = (path for path in PACKAGE.rglob("*.*") if "__pycache__" not in path.parts)
    assert repeated(path.name for path in files if path.name != "__init__.py") == []


def test_no_class_name_is_used_twice():
    assert repeated(node.name.lstrip("_") for _, node in nodes(ast.ClassDef)) == []


def test_no_private_name_is_imported():
    imported = ((str(path), alias.name) for path, node in nodes(ast.ImportFrom) for alias in node.names)
    assert [(path, name) for path, name in imported if name.startswith("_")] == []


def test_nothing_but_the_upgrade_of_old_recordings_goes_by_a_reason():
    def is_reason(node):
        return "reason" in (getattr(node, "attr", None), getattr(node, "id", None))

    compared = [path for path, node in nodes(ast.Compare) if any(map(is_reason, [node.left, *node.comparators]))]
    matched = [
        path
        for path, node in nodes(ast.MatchClass)
        for name, pattern in zip(node.kwd_attrs, node.kwd_patterns, strict=True)
        if name == "reason" and not isinstance(pattern, ast.MatchAs)
    ]
    assert {*compared, *matched} == {Path("recording/upgrade.py")}

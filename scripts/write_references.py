"""Writes the reference pages in docs/ again from the source, for those who read them in the repository.

.venv/bin/python scripts/write_references.py
"""

from manual.blocks import ROOT
from manual.references import PAGES, current

for page in PAGES:
    path = ROOT / "docs" / page
    path.write_text(current(page, path.read_text("utf-8")), "utf-8", newline="\n")

"""The code blocks of a page, so that what is checked is what the reader sees."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]

_BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    file: str  # that the reader adds it to, as a `<!-- file: NAME -->` above it says; or empty
    language: str
    text: str

    def add_to_its_file(self, folder: Path) -> None:
        with (folder / self.file).open("a", encoding="utf-8") as file:
            file.write(f"{self.text}\n\n")


def blocks_of(page: str | Path) -> list[Block]:
    return [Block(*found) for found in _BLOCK.findall((ROOT / page).read_text("utf-8"))]

"""Reads a manifest: one JSON object a line, each a spoken turn."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, field_validator

from voiceagent.errors import BadInput
from voiceagent.profile import LANGUAGE_CODE
from voiceagent.user_files import read_text

MAX_MANIFEST_BYTES = 50_000_000
MAX_LINE_COUNT = 100_000
MAX_LINE_CHARS = 100_000


class Row(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    file: str = Field(min_length=1, max_length=4096)
    id: str | None = None
    speech_end_ms: float = Field(gt=0)
    source: str | None = None
    speaker: str | None = None
    transcript: str | None = None
    prev_text: str | None = None
    language: str | None = None
    location: SkipValidation[str] = ""  # the manifest and line, for error messages; set by the reader

    @field_validator("language")
    @classmethod
    def _parse_language_tag(cls, tag: str | None) -> str | None:
        """Reduce a tag such as `en-US` to its language code. A blank tag means the profile's language."""
        if not (tag and tag.strip()):
            return None
        code = re.split("[-_]", tag.strip().lower())[0]
        if not LANGUAGE_CODE.fullmatch(code):
            raise ValueError(f'must be a code such as "en" or "pt-BR", got {tag[:40]!r}')
        return code


def read_manifests(paths: Iterable[Path]) -> list[tuple[Path, Row]]:
    """Return the rows of all manifests. Labels that differ only in case, spacing or Unicode form become equal."""
    rows = [entry for path in paths for entry in read_manifest(path)]
    sources, speakers = dict[str, str](), dict[str, str]()
    for _, row in rows:
        row.source, row.speaker = _normalize_label(row.source, sources), _normalize_label(row.speaker, speakers)
    return rows


def read_manifest(path: Path) -> list[tuple[Path, Row]]:
    """Return each row with its audio file, which is known to exist."""
    text = read_text(path, MAX_MANIFEST_BYTES).rstrip()
    if re.match(r"\s*\[", text):
        raise BadInput(f"{path}: a JSON array, but a manifest has one object a line; convert it with: jq -c '.[]'")
    if text.count("\n") >= MAX_LINE_COUNT:
        raise BadInput(f"{path}: more than the limit of {MAX_LINE_COUNT:,} lines")
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            location = f"{path}, line {number}"
            with locate_errors(location):
                audio_path, row = _parse_line(line, path.parent)
            row.location = location
            rows.append((audio_path, row))
    if not rows:
        raise BadInput(f"{path} lists no turns")
    return rows


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Prefix the message of a `BadInput` from the block with `location`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{location}: {error}") from None


def _parse_line(line: str, directory: Path) -> tuple[Path, Row]:
    if len(line) > MAX_LINE_CHARS:
        raise BadInput(f"longer than the limit of {MAX_LINE_CHARS:,} characters")
    try:
        row = Row.model_validate_json(line)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        message = ": ".join([*map(str, error["loc"]), error["msg"].removeprefix("Value error, ")])
        raise BadInput(message if error["loc"] else f"{message}; each line must be one whole JSON object") from None
    audio_path = directory / row.file.replace("\\", "/")
    if not audio_path.is_file():
        raise BadInput(f"{audio_path}: no such file")
    return audio_path, row


def _normalize_label(label: str | None, spellings: dict[str, str]) -> str:
    """Return the first spelling of `label`, and add it to `spellings` if it is new."""
    label = unicodedata.normalize("NFC", " ".join((label or "").split()))
    return spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)

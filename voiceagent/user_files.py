"""Reads the text and TOML files that users write, within a size limit."""

import io
import json
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from voiceagent.errors import BadInput

MAX_TOML_BYTES = 1_000_000
MAX_TOML_DEPTH = 32

_TOO_DEEP = f"keys or values are nested more than {MAX_TOML_DEPTH} deep"
# Checked before parsing, because tomllib's memory use is quadratic in the number of a key's parts.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_DOTTED_KEY = re.compile(rf"^[ \t\[]*+(?:{_KEY_PART}\.){{{MAX_TOML_DEPTH}}}", re.MULTILINE)


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a UTF-8 or UTF-16 file, with its line endings normalised.

    At most `max_bytes` + 1 bytes are read, so the limit also holds for a pipe or a device.

    Raises:
        BadInput: The file is unreadable, larger than `max_bytes`, or not text.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise BadInput(f"{path}: larger than the limit of {max_bytes / 10**6:g} MB")
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file of at most `MAX_TOML_BYTES`, and raise `BadInput` if it is invalid."""
    try:
        return parse_toml(read_text(path, MAX_TOML_BYTES))
    except ValueError as error:
        raise BadInput(f"{path}: cannot be read as TOML: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML nested at most `MAX_TOML_DEPTH` deep, and raise `ValueError` with the cause if it is invalid."""
    if _LONG_DOTTED_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_describe_character(error.doc[error.pos : error.pos + 1])}") from None
    _check_values(table, 0)
    return table


def _describe_character(character: str) -> str:
    """Name a non-ASCII character, such as a no-break space or a typographic quote, that an editor may not show."""
    if character.isascii():
        return ""
    return f"; found U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()


def _check_values(value: object, depth: int) -> None:
    if depth > MAX_TOML_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("an integer does not fit in 64 bits")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a string contains U+0000")
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _check_values(child, depth + 1)

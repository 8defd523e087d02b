"""Where a page may be written, and writing it whole or not at all."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.recording.format import EVENTS

_PAGE_SUFFIXES = (".html", ".htm")
_PAGE_OPENINGS = (b"<!doctype html", b"<html")


def check_page_path(path: Path) -> None:
    """`report --html calls/*`, with the page's name forgotten, must cost nothing."""
    try:
        if why := _why_not(path):
            raise BadInput(f"--html: {path} {why}, so it is left alone. Name a page, as in --html report.html.")
    except OSError as error:
        raise BadInput(_describe_write_error(path, error)) from None


def write_page(path: Path, parts: Iterable[str]) -> None:
    """Only its owner can read it, since it holds what callers said."""
    encoded = (part.encode(errors="replace") for part in parts)
    try:
        if _is_stream(path):
            with path.open("wb") as stream:
                stream.writelines(encoded)
        else:
            _replace(Path(os.path.realpath(path)), encoded)
    except OSError as error:
        raise VoiceAgentError(_describe_write_error(path, error)) from None


def _replace(path: Path, parts: Iterable[bytes]) -> None:
    handle, draft = tempfile.mkstemp(prefix=".report-", dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _why_not(path: Path) -> str | None:
    if _is_stream(path):
        return None
    target = Path(os.path.realpath(path))
    named_as_page = target.suffix.lower() in _PAGE_SUFFIXES
    if target.is_dir():
        return "is a folder"
    if not named_as_page and (target.parent / EVENTS).exists():
        return "belongs to a recording"
    if not target.exists():
        target.parent.stat()  # a missing folder is found before the work is done
        return None
    if not target.is_file() or not _may_be_page(target, named_as_page):
        return "is not a page"
    return None if os.access(target, os.W_OK) else "is read-only"


def _may_be_page(path: Path, named_as_page: bool) -> bool:
    with path.open("rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start or start.startswith(_PAGE_OPENINGS):
        return True
    is_data = b"\0" in start or start.startswith((b"{", b"["))
    return named_as_page and not is_data


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _describe_write_error(path: Path, error: OSError) -> str:
    return f"--html: cannot write {path}: {error.strerror}"

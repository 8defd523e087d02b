"""Opens a recording's files within the format's size limits, since a recording may come from anyone."""

import io
import stat
from collections.abc import Generator
from pathlib import Path

from voiceagent.errors import BadInput
from voiceagent.recording import format as fmt


def open_regular_file(path: Path, max_bytes: int) -> io.BufferedReader:
    """Open `path` for reading, and raise `BadInput` unless it is a regular file of at most `max_bytes`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path} cannot be read: not a regular file")
        if status.st_size > max_bytes:
            raise BadInput(f"{path}: larger than the limit of {max_bytes // 10**6:,} MB")
        return path.open("rb")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None


def read_lines(path: Path) -> Generator[bytes]:
    """Yield the lines of a JSON Lines file with their terminators, and raise `BadInput` past a limit."""
    with open_regular_file(path, fmt.MAX_LOG_BYTES) as file:
        for line_number, line in enumerate(iter(lambda: file.readline(fmt.MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > fmt.MAX_LINE_BYTES:
                raise BadInput(f"{path}, line {line_number}: longer than the limit of {fmt.MAX_LINE_BYTES // 10**6} MB")
            yield line

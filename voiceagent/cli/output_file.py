"""Checks and creates the file that `--output` names. An existing file is never replaced."""

import os
from pathlib import Path

from voiceagent.errors import BadInput, VoiceAgentError


def check_output_file(path: Path) -> None:
    """Raise `BadInput` unless `path` can be created. Call it before any slow work."""
    try:
        path.lstat()
    except FileNotFoundError:
        if not path.parent.is_dir():
            raise BadInput(f"--output {path}: parent directory not found") from None
        if not os.access(path.parent, os.W_OK):
            raise BadInput(f"--output {path}: parent directory is not writable") from None
    except OSError as error:
        raise BadInput(f"--output {path}: {error.strerror}") from None
    else:
        raise BadInput(f"--output {path} already exists; name a new file")


def write_output_file(path: Path, text: str) -> None:
    """Create `path` with all of `text`, or raise `VoiceAgentError` and leave no file."""
    try:
        file = path.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise VoiceAgentError(f"cannot write {path}: {error.strerror}") from None

"""Sets up the standard streams of the command: always open, in UTF-8, and with no traceback if a write fails."""

import os
import sys

from voiceagent.cli.output import complain
from voiceagent.shutdown import GuardedStream


def configure_standard_streams() -> GuardedStream:
    """Replace `sys.stdout` and `sys.stderr` with guarded UTF-8 streams, and return the first.

    Exits 1 if standard output is closed.
    """
    is_stdout_closed = sys.stdout is None
    # In descriptor order: otherwise a file that is opened later, such as a recording, would take the number.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    stdout = GuardedStream(sys.stdout, _print_write_error)
    sys.stdout, sys.stderr = stdout, GuardedStream(sys.stderr)
    if is_stdout_closed:
        complain(f"standard output is closed; to discard the output, redirect it to {os.devnull}")
        sys.exit(1)
    return stdout


def is_pipe_broken(stream: object) -> bool:
    """Return whether a write to a guarded stream has failed because its reader exited."""
    return isinstance(stream, GuardedStream) and isinstance(stream.write_error, BrokenPipeError)


def _print_write_error(error: OSError) -> None:
    if not isinstance(error, BrokenPipeError):  # expected in `voiceagent report calls | head`
        complain(f"cannot write to standard output: {error.strerror}")

"""The SDK and its HTTP client log whole URLs, and a traceback for each stray line of a server's output."""

import logging
import threading
from collections.abc import Callable

_LIBRARIES = ("mcp", "client", "httpx2")  # the SDK calls its session's logger "client"

_this_thread = threading.local()


def divert_logs(to: Callable[[str], None]) -> None:
    """Those that this thread makes. A program's own use of these libraries is left alone."""
    _this_thread.log = to
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_is_not_ours)


def _is_not_ours(record: logging.LogRecord) -> bool:
    if log := getattr(_this_thread, "log", None):
        log(record.getMessage())
    return not log

"""Turns SIGINT, SIGTERM and SIGHUP into an orderly end of a call, even if the terminal has closed."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import anyio

type SignalHandler = Callable[..., None] | signal.Handlers


class GuardedStream:
    """A text stream that stores its first write error in `write_error`, and raises none."""

    def __init__(self, stream: TextIO, on_error: Callable[[OSError], None] = lambda _: None) -> None:
        self.write_error: OSError | None = None
        self._stream = stream
        self._on_error = on_error

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._call_guarded(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._call_guarded(self._stream.flush)

    def _call_guarded(self, method: Callable[..., object], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            if not self.write_error:
                self.write_error = error
                self._on_error(error)


def get_shutdown_signals() -> list[signal.Signals]:
    """Return those of SIGINT, SIGTERM and SIGHUP that the process neither ignores (`nohup`) nor handles itself.

    Call it before the event loop starts, since asyncio installs a SIGINT handler. Only the main thread can
    handle signals, so in any other the list is empty.
    """
    if threading.current_thread() is not threading.main_thread():
        return []
    return [
        number
        for number in signal.Signals
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP")  # Windows has no SIGHUP
        and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    ]


@contextmanager
def handle_signals(numbers: Iterable[signal.Signals], handler: SignalHandler) -> Iterator[None]:
    """Install `handler` for the block. A handler that the program installs meanwhile stays."""
    previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, previous_handler)


def cancel_from_signal_handler(scope: anyio.CancelScope, loop: asyncio.AbstractEventLoop) -> None:
    """Cancel `scope` in the next iteration of `loop`, and guard the standard streams.

    After a terminal closes, every write to it fails. Unguarded, a `print` would abort `on_end` before it saves.
    """
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, GuardedStream):
            setattr(sys, name, GuardedStream(stream))
    loop.call_soon_threadsafe(scope.cancel)

"""Runs an application's own functions, and knows whether a reply is waiting for the code that runs now."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

import anyio.to_thread
from anyio.lowlevel import RunVar

from voiceagent.clock import await_foreign
from voiceagent.errors import VoiceAgentError

Kind = Literal["tool", "before_reply"]

MAX_THREADS_PER_CALLBACK = 256


@dataclass
class _Errand:
    kind: Kind | None


_current: ContextVar[_Errand | None] = ContextVar("errand", default=None)
_in_application = ContextVar("in_application", default=False)
_limiters = RunVar[dict[str, anyio.CapacityLimiter]]("callback_limiters")


def in_application() -> bool:
    return _in_application.get()


@contextmanager
def as_application() -> Iterator[None]:
    """What is asked of the call in here, or by tasks that start here, a replay of the agent's code asks again."""
    token = _in_application.set(True)
    try:
        yield
    finally:
        _in_application.reset(token)


def current_errand() -> Kind | None:
    errand = _current.get()
    return errand.kind if errand else None


@contextmanager
def on_errand(kind: Kind) -> Iterator[None]:
    """A reply waits for the code in here, which therefore must not wait for that reply."""
    errand = _Errand(kind)
    token = _current.set(errand)
    try:
        yield
    finally:
        errand.kind = None  # for tasks that were started in here, and keep a copy of the context
        _current.reset(token)


async def call_either(name: str, function: Callable[[], Any]) -> Any:
    """Call an async function on this loop, and any other in a thread, which is left to finish if cancelled.

    Threads are counted by `name`, the tool's or the hook's, so one that hangs takes none from any other code.
    """
    if inspect.iscoroutinefunction(function):
        result = function()
    else:
        in_thread = anyio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=_get_free_limiter(name))
        result = await await_foreign(in_thread, computing=True)
    return await await_foreign(result) if inspect.isawaitable(result) else result


def _get_free_limiter(name: str) -> anyio.CapacityLimiter:
    """Return the thread limiter for `name`. Raises `VoiceAgentError` if it has no token left."""
    limiters = _limiters.get({})
    _limiters.set(limiters)
    limiter = limiters.setdefault(name, anyio.CapacityLimiter(MAX_THREADS_PER_CALLBACK))
    if not limiter.available_tokens:
        raise VoiceAgentError(f"{name} was not run: {MAX_THREADS_PER_CALLBACK} earlier calls of it have not returned")
    return limiter

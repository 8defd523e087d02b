"""Confines a `BaseException` from a tool or hook to that callback.

`SystemExit` and `KeyboardInterrupt` stop an asyncio loop when they leave any task, and other `BaseException`s end the
call. They are converted to `RuntimeError`, unless they come from a signal or from a cancellation of the callback.
"""

import asyncio
import dis
import math
import signal
import traceback
from collections.abc import Awaitable, Coroutine
from typing import Any

import anyio

from voiceagent.answering.errands import in_application
from voiceagent.errors import describe_exception


async def contain_exceptions[T](callback: Awaitable[T]) -> T:
    """Await `callback`, and convert each `BaseException` that it causes itself to a `RuntimeError`."""
    task = asyncio.current_task()
    assert task
    if not task.get_loop().get_task_factory():  # an application's own factory stays
        task.get_loop().set_task_factory(_create_task)
    cancel_count = task.cancelling()
    try:
        return await callback
    except Exception:
        raise
    except asyncio.CancelledError as error:
        if task.cancelling() > cancel_count or anyio.current_effective_deadline() == -math.inf:
            raise
        raise RuntimeError("something that it awaited was cancelled") from error
    except BaseException as error:
        if _is_from_signal(error) or _is_from_close(error):
            raise
        raise RuntimeError(describe_exception(error)) from error


def _create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
    """Create a task. If a callback starts it, as through `asyncio.gather`, it cannot stop the loop."""
    if not in_application():
        return asyncio.Task(coroutine, loop=loop, **options)
    task = asyncio.Task(_contain_exit(coroutine), loop=loop, **options)
    task.add_done_callback(lambda _: coroutine.close())  # it never started if the task was cancelled first
    return task


async def _contain_exit[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:
        if _is_from_signal(error):
            raise
        raise RuntimeError(describe_exception(error)) from error


def _is_from_signal(error: BaseException) -> bool:
    """Return whether a signal handler raised `error` inside the code that the signal interrupted."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_from_signal, error.exceptions))
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    handler_codes = [getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers]
    if any(frame.f_code in handler_codes for frame, _ in traceback.walk_tb(error.__traceback__)):
        return True
    # Python's default handler has no frame, so its exception appears at an instruction that is not a `raise`.
    if not isinstance(error, KeyboardInterrupt) or signal.default_int_handler not in handlers:
        return False
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return bool(entry and dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] != "RAISE_VARARGS")


def _is_from_close(error: BaseException) -> bool:
    """Return whether `error` comes from `coroutine.close()`, which raises it in the awaiting frame itself."""
    return isinstance(error, GeneratorExit) and not (error.__traceback__ and error.__traceback__.tb_next)

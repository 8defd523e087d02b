"""Waiting, and virtual time: an event loop whose clock jumps to the next timer instead of waiting for it.

An application's code may wait for the real world, though: a socket, a thread, a process. While it does, the clock
runs at the real pace, or the wait would lose the race against its deadline.
"""

import asyncio
import heapq
import itertools
import math
import selectors
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

_FREE_COMPUTING_S = 2  # a plain function that takes longer may be waiting for the conversation
_LONGEST_REAL_WAIT_S = 1
_RESOLUTION_S = 1e-7  # asyncio's nanosecond is lost in rounding once a machine has been up for months
_MAX_THREADS = 40

_is_foreign = ContextVar("is_foreign", default=False)
_thread_limiter = RunVar[anyio.CapacityLimiter]("thread_limiter")


class Signal:
    """Lets tasks wait for state that others change."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def wake(self) -> None:
        self._event.set()
        self._event = anyio.Event()

    async def wait(self) -> None:
        await self._event.wait()

    async def until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            await self.wait()


class Alarm:
    """A deadline that may be moved while one task waits for it. Ringing unsets it."""

    def __init__(self) -> None:
        self._scope = anyio.CancelScope()

    def set(self, deadline: float) -> None:
        self._scope.deadline = deadline

    def unset(self) -> None:
        self.set(math.inf)

    async def wait(self) -> None:
        while True:
            with self._scope:
                await anyio.sleep(math.inf)
            # A scope stays cancelled, even if its deadline was moved just afterwards.
            if self._scope.deadline <= anyio.current_time() + 1e-6:
                self._scope = anyio.CancelScope()
                return
            self._scope = anyio.CancelScope(deadline=self._scope.deadline)


@dataclass(frozen=True, eq=False)
class _Foreign:
    """An application's code, while it runs."""

    awaited: object
    frozen_until: float  # in real time

    @property
    def waits_for_the_world(self) -> bool:
        awaited: Any = self.awaited
        while code := getattr(awaited, "cr_code", None):
            if code in (asyncio.sleep.__code__, Signal.wait.__code__, await_own.__code__, in_order.__code__):
                return False
            awaited = awaited.cr_await
        return True


class _JumpingSelector(selectors.SelectSelector):
    def __init__(self, start: float) -> None:
        super().__init__()
        self.now = start
        self.foreign: set[_Foreign] = set()
        self._queue: list[tuple[float, float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    def enqueue(self, at: float, rank: float, waiter: asyncio.Future[None]) -> None:
        heapq.heappush(self._queue, (at, rank, next(self._arrivals), waiter))

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        # Over loopback, what was sent can be read at once. The first socket is the loop's own.
        if len(self.get_map()) > 1 and (ready := super().select(0)):
            return ready
        if timeout == 0:
            return []
        to_timer = math.inf if timeout is None else timeout
        to_queue = self._queue[0][0] - self.now if self._queue else math.inf
        if any(foreign.waits_for_the_world for foreign in self.foreign):
            frozen_s = max(foreign.frozen_until for foreign in self.foreign) - time.monotonic()
            if frozen_s > 0:
                return super().select(frozen_s)
            if to_queue > _RESOLUTION_S:
                return self._really_wait(min(to_timer, to_queue, _LONGEST_REAL_WAIT_S))
        if to_queue < to_timer - _RESOLUTION_S:
            self._let_one_go()
        elif timeout is None:
            raise RuntimeError("every task is waiting, and no timer is set: this would hang for ever")
        else:
            self.now += timeout
        return []

    def _let_one_go(self) -> None:
        at, _, _, waiter = heapq.heappop(self._queue)
        if not waiter.cancelled():
            self.now = at if at > self.now - 10 * _RESOLUTION_S else self.now  # a timer may have rung a hair after it
            waiter.set_result(None)

    def _really_wait(self, timeout: float) -> list[tuple[selectors.SelectorKey, int]]:
        began = time.monotonic()
        ready = super().select(timeout)
        self.now += min(time.monotonic() - began, timeout) if ready else timeout
        return ready


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, start: float, patient: bool) -> None:
        self.jumps = _JumpingSelector(start)
        self.patient = patient
        super().__init__(self.jumps)
        self._clock_resolution = _RESOLUTION_S

    def time(self) -> float:
        return self.jumps.now

    def run_in_executor[T](self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        if _is_foreign.get():
            future = super().run_in_executor(executor, func, *args)
            foreign = _Foreign(future, -math.inf)
            self.jumps.foreign.add(foreign)
            future.add_done_callback(lambda _: self.jumps.foreign.remove(foreign))
            return future

        async def call() -> T:
            return func(*args)

        return self.create_task(call())

    async def shutdown_default_executor(self, *timeout: Any) -> None:
        await await_foreign(super().shutdown_default_executor(*timeout))


async def await_foreign[T](awaitable: Awaitable[T], computing: bool = False) -> T:
    """For an application's code. With `computing`, it is in a thread, and virtual time stands still for it."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop, _VirtualLoop):
        return await awaitable
    foreign = _Foreign(awaitable, time.monotonic() + _FREE_COMPUTING_S if computing or loop.patient else -math.inf)
    loop.jumps.foreign.add(foreign)
    token = _is_foreign.set(True)
    try:
        return await awaitable
    finally:
        _is_foreign.reset(token)
        loop.jumps.foreign.remove(foreign)


async def await_own[T](awaitable: Awaitable[T]) -> T:
    """For our code that an application awaits, where it cannot be seen to wait only for the clock."""
    return await awaitable


async def in_order(at: float, rank: float) -> None:
    """On virtual time only. Sleepers wake by their time and then their rank, each once all else has come to rest."""
    loop = asyncio.get_running_loop()
    assert isinstance(loop, _VirtualLoop)
    waiter = loop.create_future()
    loop.jumps.enqueue(at, rank, waiter)
    await waiter


async def in_thread[T](function: Callable[[], T]) -> T:
    """If cancelled, it is left to finish. On virtual time, where computing takes no time, it is simply called."""
    if isinstance(asyncio.get_running_loop(), _VirtualLoop):
        return function()
    # An application's threads, which may hang, can exhaust anyio's default limiter.
    limiter = _thread_limiter.get(None) or anyio.CapacityLimiter(_MAX_THREADS)
    _thread_limiter.set(limiter)
    return await anyio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=limiter)


def running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def run_on_virtual_time[T](main: Callable[[], Awaitable[T]], start: float = 0.0, patient: bool = False) -> T:
    """Computing takes no time here, and our own code can wait only for sockets whose other end is on this loop.

    If it is `patient`, an application's short waits for the world take no time either.
    """

    def run() -> T:
        return anyio.run(main, backend_options={"loop_factory": lambda: _VirtualLoop(start, patient)})

    if not running_loop():
        return run()
    with ThreadPoolExecutor(1) as thread:  # called from an async test
        return thread.submit(run).result()

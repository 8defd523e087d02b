"""Restarts llama.cpp's process when it exits or stops responding."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

import anyio

from voiceagent.clock import Signal, in_thread
from voiceagent.errors import Refused, VoiceAgentError
from voiceagent.providers.local.llama.process import Process, describe_exit
from voiceagent.providers.protocols import Health

log = logging.getLogger(__name__)

_RESTART_DELAYS_S = (0, 0.5, 1, 2, 4)  # one for each consecutive attempt
_STABLE_UPTIME_S = 60  # a process that was ready for this long ends a run of consecutive attempts
_RESTART_TIMEOUT_S = 600
_PROBE_INTERVAL_S = 5
# Probes are counted, and not timed as a whole, so that a suspended machine does not lose its process on waking.
_MAX_MISSED_PROBES = 5


class Supervisor:
    """Owns the current process. The first one is spawned at once, and a failure to load that one is not retried.

    Args:
        spawn: Starts a process.
        restore: Connects to a restarted process, given its address, and rebuilds its prompt cache.
        probe: Returns if the process answers, and otherwise hangs or raises `VoiceAgentError`.
    """

    def __init__(
        self,
        spawn: Callable[[], Process],
        restore: Callable[[str], Awaitable[None]],
        probe: Callable[[], Awaitable[object]],
    ) -> None:
        self.process = spawn()
        self.health = Health.READY
        self._spawn = spawn
        self._restore = restore
        self._probe = probe
        self._attempt_count = 0
        self._last_failure = ""
        self._is_restart_requested = False
        self._health_changed = Signal()

    async def run(self) -> None:
        """Keep a process running. Returns after the last attempt has failed, or if the first process never loads."""
        if not await wait_for_future(self.process.address):
            return
        await self._monitor_process()
        while self._attempt_count < len(_RESTART_DELAYS_S):
            if not self._is_restart_requested:
                log.warning("llama.cpp %s. Restarting it.", self._last_failure)
            self._is_restart_requested = False
            self._set_health(Health.STARTING)
            await anyio.sleep(_RESTART_DELAYS_S[self._attempt_count])
            self._attempt_count += 1
            if await self._restart_process():
                log.info("llama.cpp is ready again.")
                self._set_health(Health.READY)
                await self._monitor_process()
        log.error("%s.", self._describe_failure())
        self._set_health(Health.FAILED)

    async def wait_until_running(self) -> None:
        """Wait for a restart that is in progress. Raises `Refused` if the attempts are exhausted."""
        await self._health_changed.until(lambda: self.health is not Health.STARTING)
        if self.health is Health.FAILED:
            raise Refused(self._describe_failure())

    async def raise_on_failure(self) -> None:
        """Wait until the attempts are exhausted, and then raise `Refused`."""
        await self._health_changed.until(lambda: self.health is Health.FAILED)
        raise Refused(self._describe_failure())

    def request_restart(self) -> None:
        """Replace a process that is ready with a new one from `spawn`."""
        if self.health is Health.READY:
            self._is_restart_requested = True
            self.reset_attempts()
            self._set_health(Health.STARTING)
            self.process.kill()

    def reset_attempts(self) -> None:
        """Record that the process has served a reply, so that its next exit is not part of a crash loop."""
        self._attempt_count = 0

    def _describe_failure(self) -> str:
        return f"llama.cpp failed after {self._attempt_count} consecutive restarts; the last {self._last_failure}"

    def _set_health(self, health: Health) -> None:
        self.health = health
        self._health_changed.wake()

    async def _restart_process(self) -> bool:
        """Spawn and restore a process. Returns whether it is ready; if not, it has been reaped."""
        try:
            with anyio.CancelScope(shield=True):  # a process that is not stored would never be closed
                self.process = await in_thread(self._spawn)
        except OSError as error:
            self._last_failure = f"could not be started: {error}"
            return False
        try:
            with anyio.fail_after(_RESTART_TIMEOUT_S):
                if address := await wait_for_future(self.process.address):
                    await self._restore(address)
                    return True
            self._last_failure = f"{describe_exit(await wait_for_future(self.process.exit_code))} while loading"
        except TimeoutError:
            await self._kill_process(f"did not load within {_RESTART_TIMEOUT_S} s")
        except VoiceAgentError as error:
            await self._kill_process(f"could not rebuild its prompt cache: {error}")
        return False

    async def _monitor_process(self) -> None:
        """Return once the process has exited, or has been killed for not responding."""
        ready_at = anyio.current_time()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._kill_when_unresponsive)
            self._last_failure = ""
            exit_code = await wait_for_future(self.process.exit_code)
            tasks.cancel_scope.cancel()
        self._last_failure = self._last_failure or describe_exit(exit_code)
        if anyio.current_time() - ready_at >= _STABLE_UPTIME_S:
            self.reset_attempts()

    async def _kill_when_unresponsive(self) -> None:
        missed_count = 0
        while missed_count < _MAX_MISSED_PROBES:
            await anyio.sleep(_PROBE_INTERVAL_S)
            try:
                with anyio.fail_after(_PROBE_INTERVAL_S):
                    await self._probe()
                missed_count = 0
            except TimeoutError, VoiceAgentError:
                missed_count += 1
        await self._kill_process(f"did not answer {missed_count} consecutive health checks")

    async def _kill_process(self, cause: str) -> None:
        self._last_failure = cause
        self.process.kill()
        await wait_for_future(self.process.exit_code)


async def wait_for_future[T](future: Future[T]) -> T:
    """Wait for a thread's result. Cancelling the wait leaves `future` to its other waiters."""
    return await asyncio.shield(asyncio.wrap_future(future))

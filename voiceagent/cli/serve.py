"""`serve`."""

import asyncio
import contextlib
import gc
import signal
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import anyio
import typer

from voiceagent.cli.options import Assignments, Host, Port, ProfileUnlessAgent, Target
from voiceagent.cli.output import console, plain
from voiceagent.cli.target import chosen_agent
from voiceagent.errors import VoiceAgentError, ungrouped
from voiceagent.profile_files import parse_overrides
from voiceagent.shutdown import get_shutdown_signals

if TYPE_CHECKING:
    from voiceagent.server import App

_MAX_EXECUTOR_THREADS = 1024  # created on demand


class _DefaultExecutor(ThreadPoolExecutor):
    """Runs `asyncio.to_thread` and DNS lookups. A hung tool delays neither other calls nor the exit."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=cancel_futures)


def serve(
    target: Target = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Record each conversation in here.")] = None,
    profile: ProfileUnlessAgent = None,
    assignments: Assignments = None,
) -> None:
    """Serve the agent to browsers, Realtime clients and Twilio. SIGTERM lets the calls finish."""
    from voiceagent.net.access import listen, token_for
    from voiceagent.server import App

    token_for(host)
    if target and ":" not in target and not profile:  # a profile may stand in its place
        target, profile = None, target
    app = App(chosen_agent(target, profile, parse_overrides(assignments or [])), record=record)
    with listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        try:
            anyio.run(_serve, app, listener, get_shutdown_signals())
        except SystemExit as error:  # asyncio stops its loop when any task or callback raises this
            raise VoiceAgentError(f"the server stopped, because a task raised {error!r}") from error


async def _serve(app: App, listener: socket.socket, shutdown_signals: Sequence[signal.Signals]) -> None:
    from voiceagent.net.access import Server, address
    from voiceagent.server.wire import LONGEST_MESSAGE

    async def stop(seconds: float | None) -> None:
        await app.drain(seconds)
        server.should_exit = True

    async def on_signals(signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if number == signal.SIGINT:
                signal.signal(number, signal.SIG_DFL)  # a second one does not wait for tools
            tasks.start_soon(stop, None if number == signal.SIGTERM else 0)

    async def answer() -> None:
        await server.serve([listener])
        stopped.set()

    asyncio.get_running_loop().set_default_executor(_DefaultExecutor(_MAX_EXECUTOR_THREADS))
    server, stopped = Server(app, LONGEST_MESSAGE), anyio.Event()
    with ungrouped(), contextlib.ExitStack() as exits:  # a closing terminal sends a second SIGHUP during the shutdown
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(answer)  # first, so that /health and /ready answer while the models load
            async with app.lifespan():
                gc.freeze()  # or a full collection walks every loaded library, and all calls wait
                if sys.platform != "win32":  # there, Ctrl-C simply ends it
                    tasks.start_soon(on_signals, exits.enter_context(anyio.open_signal_receiver(*shutdown_signals)))
                where = f"Open {address(listener)} and talk."
                console().print(plain(f"{where} Up to {app.slots.limit}; Ctrl-C ends it."))
                await stopped.wait()
            tasks.cancel_scope.cancel()

"""Newline-delimited JSON-RPC with a child process on POSIX. The SDK's own transport has no limit on a line."""

import json
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

type Streams = tuple[Any, Any]  # to read and to write; the SDK keeps their types private

MAX_MESSAGE_BYTES = 16 * 2**20  # a result may hold an image
_EXIT_TIMEOUT_S = 2
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


@asynccontextmanager
async def open_stdio_transport(
    command: Sequence[str],
    env: Mapping[str, str],
    stderr: socket.socket,
    log: Callable[[str], None],
    on_overflow: Callable[[], None],
) -> AsyncIterator[Streams]:
    """Start `command` in its own process group. A line over `MAX_MESSAGE_BYTES` kills it, after `on_overflow`."""
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
    with to_session, incoming, outgoing, from_session:
        env = {**get_default_environment(), **env}
        process = await anyio.open_process(command, env=env, stderr=stderr.fileno(), start_new_session=True)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_read_messages, process, to_session, log, on_overflow)
                tasks.start_soon(_write_messages, process, from_session, to_session)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await _stop_process(process)


async def _read_messages(
    process: Process,
    to_session: MemoryObjectSendStream[SessionMessage],
    log: Callable[[str], None],
    on_overflow: Callable[[], None],
) -> None:
    assert process.stdout
    stdout = BufferedByteReceiveStream(process.stdout)
    with to_session, suppress(anyio.IncompleteRead, *_PIPE_ERRORS):
        try:
            while True:
                line = (await stdout.receive_until(b"\n", MAX_MESSAGE_BYTES)).decode(errors="replace")
                if message := _parse_message(line):
                    await to_session.send(message)
                else:
                    log(f"A line of stdout is not a JSON-RPC message: {line}")
        except anyio.DelimiterNotFound:
            on_overflow()
            _signal_group(process, signal.SIGKILL)


def _parse_message(line: str) -> SessionMessage | None:
    with suppress(ValueError, RecursionError):
        # Encoded again, since pydantic rejects the escape of a lone surrogate, and its request would then time out.
        encoded = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(encoded, by_name=False))
    return None


async def _write_messages(
    process: Process,
    from_session: MemoryObjectReceiveStream[SessionMessage],
    to_session: MemoryObjectSendStream[SessionMessage],
) -> None:
    assert process.stdin
    with from_session:
        try:
            async for item in from_session:
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(f"{line}\n".encode())
        except _PIPE_ERRORS:
            to_session.close()  # so that pending requests fail


async def _stop_process(process: Process) -> None:
    """Close the child's stdin, then send SIGTERM and SIGKILL, each after `_EXIT_TIMEOUT_S` without an exit."""
    assert process.stdin
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_discard_stdout, process)
        with anyio.move_on_after(_EXIT_TIMEOUT_S), suppress(*_PIPE_ERRORS):
            await process.stdin.aclose()
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with anyio.move_on_after(_EXIT_TIMEOUT_S):
                await process.wait()
                break
            _signal_group(process, signal_number)
        tasks.cancel_scope.cancel()
    with anyio.move_on_after(_EXIT_TIMEOUT_S):
        await process.aclose()


async def _discard_stdout(process: Process) -> None:
    """Read stdout to its end, so that a full pipe cannot keep the child from exiting."""
    assert process.stdout
    with suppress(*_PIPE_ERRORS):
        async for _ in process.stdout:
            pass


def _signal_group(process: Process, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal_number)

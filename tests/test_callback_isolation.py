"""A tool or hook that exits, hangs or is interrupted affects neither other calls nor the process."""

import asyncio
import signal
import subprocess
import sys
import threading
import time

import anyio
import pytest

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.answering import errands
from voiceagent.clock import run_on_virtual_time
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.transports.caller import Caller, Waited

HOOKS = ["on_start", "before_reply", "on_turn", "on_end"]


class Abort(BaseException):
    pass


EXCEPTIONS = {
    "SystemExit": lambda: SystemExit(2),
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "Abort": Abort,
    "cancelled": asyncio.CancelledError,
    "SystemExit: 3": lambda: BaseExceptionGroup("group", [SystemExit(3), ValueError()]),
}


def create_tool_call(name):
    return ev.ToolCall(name, name, "{}")


def create_raising_callback(create_exception, is_async):
    def raise_plain(argument: int = 0) -> None:
        raise create_exception()

    async def raise_async(argument: int = 0) -> None:
        raise create_exception()

    return raise_async if is_async else raise_plain


def run_tool(tool, **options):
    call = Call(create_tool_call(tool.__name__), "That failed.", tools=[tool], **options)
    call.user_types("Go.")
    assert call.history[-1].text == "That failed."
    return call.events(ev.ToolEnded)[0]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("expected", EXCEPTIONS)
def test_base_exception_fails_only_its_tool(expected, is_async):
    ended = run_tool(create_raising_callback(EXCEPTIONS[expected], is_async))
    assert ended.outcome == "failed" and expected in ended.result


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("expected", EXCEPTIONS)
def test_base_exception_fails_only_its_hook(expected, is_async):
    hook = create_raising_callback(EXCEPTIONS[expected], is_async)
    call = Call(agent=Agent(**dict.fromkeys(HOOKS, hook)))
    call.user_types("Hello.")
    assert (call.history[-1].text, call.ending) == ("All right.", "caller_hung_up")
    assert [notice.source for notice in call.events(ev.Notice) if expected in notice.text] == HOOKS


async def exit_process():
    sys.exit("missing export.ini")


async def exit_in_gather() -> None:
    await asyncio.gather(exit_process())


async def exit_in_task_group() -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(exit_process)


def exit_from_thread() -> None:
    anyio.from_thread.run(exit_process)


@pytest.mark.parametrize("tool", [exit_in_gather, exit_in_task_group, exit_from_thread])
def test_system_exit_in_child_task_fails_only_its_tool(tool, tmp_path):
    assert run_tool(tool, record=tmp_path).outcome == "failed"
    assert replay(tmp_path).same
    assert replay(tmp_path, agent=Agent(tools=[tool]), run_tools=True).same


SIGNAL_PROGRAM = """
import asyncio, signal, sys
from voiceagent.answering.containment import contain_exceptions

async def block():
    {body}

async def main():
    await contain_exceptions(block())

{start}
"""


@pytest.mark.parametrize(
    ("body", "start", "expected_status"),
    [
        ("[signal.raise_signal(signal.SIGINT) for _ in range(2)]", "asyncio.run(main())", -signal.SIGINT),
        ("signal.raise_signal(signal.SIGINT)", "asyncio.new_event_loop().run_until_complete(main())", -signal.SIGINT),
        (
            "signal.raise_signal(signal.SIGTERM)",
            "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); asyncio.run(main())",
            7,
        ),
    ],
    ids=["second Ctrl-C", "default handler", "application's handler"],
)
def test_signal_during_blocking_async_callback_ends_process(body, start, expected_status):
    # A shell's background job inherits an ignored SIGINT.
    start = f"signal.signal(signal.SIGINT, signal.default_int_handler); {start}"
    program = SIGNAL_PROGRAM.format(body=body, start=start)
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == expected_status


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def create_agent(*replies, **options):
    return Agent(asr=ScriptedASR(list, 0), llm=ScriptedLLM(*replies), tts=ScriptedTTS(), **options)


def test_hung_threads_block_neither_other_tools_nor_recorder(release, monkeypatch, tmp_path):
    monkeypatch.setattr(errands, "MAX_THREADS_PER_CALLBACK", 45)
    daemon_flags = []

    def hang() -> None:
        daemon_flags.append(threading.current_thread().daemon)  # or it would block the interpreter's exit
        release.wait()

    def get_hours() -> str:
        return "Nine to six."

    async def main():
        replies = [create_tool_call("hang"), create_tool_call("get_hours")], "Done."
        async with create_agent(*replies, tools=[hang, get_hours]) as agent, anyio.create_task_group() as tasks:
            for _ in range(45):
                tasks.start_soon(errands.call_either, "hang", hang)
                tasks.start_soon(lambda: anyio.to_thread.run_sync(release.wait, abandon_on_cancel=True))
            await anyio.wait_all_tasks_blocked()
            with anyio.fail_after(20):
                async with agent.converse(Caller([Waited(20)]), record=tmp_path) as conversation:
                    await conversation.send("Go.")
                    ended = (event async for event in conversation if isinstance(event, ev.ToolEnded))
                    results = [(await anext(ended)).result for _ in range(2)]
            tasks.cancel_scope.cancel()
        return sorted(results)

    assert anyio.run(main) == ["Error: hang was not run: 45 earlier calls of it have not returned", "Nine to six."]
    assert "Nine to six." in (tmp_path / "events.jsonl").read_text()
    assert daemon_flags == [True] * 45


def cancel_call_during(agent, has_started, record):
    """Cancel a call natively, as asyncio's Ctrl-C does, once `has_started` returns true."""

    async def converse():
        async with agent, agent.converse(Caller([Waited(60)]), record=record) as conversation:
            await conversation.send("Go.")
            while not has_started():
                await anyio.sleep(0.01)
            asyncio.current_task().cancel()
            await anyio.sleep_forever()

    run_on_virtual_time(lambda: asyncio.wait([asyncio.ensure_future(converse())]))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("name", ["refund", "on_start", "on_turn"])
def test_cancelled_call_lets_callback_finish_before_on_end(name, is_async, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("voiceagent.clock._FREE_COMPUTING_S", 0)  # the call goes on while the thread sleeps
    steps = []

    def run_plain(argument: int = 0) -> None:
        steps.append("charge")
        while "Waiting" not in caplog.text and len(steps) < 2:
            time.sleep(0.01)
        steps.append("save")

    async def run_async(argument: int = 0) -> None:
        steps.append("charge")
        await anyio.sleep(5)
        steps.append("save")

    callback = run_async if is_async else run_plain
    callback.__name__ = name
    replies, options = ([create_tool_call(name)], {"tools": [callback]}) if name == "refund" else ([], {name: callback})
    agent = create_agent(*replies, "Done.", on_end=lambda _: steps.append("on_end"), **options)
    cancel_call_during(agent, lambda: steps, tmp_path)
    assert steps == ["charge", "save", "on_end"]
    assert caplog.messages == [f"Waiting up to 30 s (tools.timeout_s) for {name} to finish."]
    assert ("ToolEnded" in (tmp_path / "events.jsonl").read_text()) == (name == "refund")
    assert replay(tmp_path).same


def test_cancelled_call_reports_tool_that_outlasts_timeout(tmp_path, caplog):
    started = []

    async def refund() -> None:
        started.append(True)
        await anyio.sleep(1000)

    cancel_call_during(create_agent(create_tool_call("refund"), tools=[refund]), lambda: started, tmp_path)
    assert "refund: Error: no result in 30 s" in caplog.text

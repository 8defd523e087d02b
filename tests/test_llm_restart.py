"""The local LLM's process is restarted when it dies: the policy on virtual time, and then with llama.cpp itself."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import openai
import pytest

from voiceagent import Agent, Providers, VoiceAgentError
from voiceagent.clock import run_on_virtual_time
from voiceagent.errors import Refused
from voiceagent.events import Message
from voiceagent.profile_files import load_profile
from voiceagent.providers.failover import Failover
from voiceagent.providers.local.llama.supervisor import Supervisor
from voiceagent.providers.protocols import Health, Usage
from voiceagent.testing import ScriptedLLM, ScriptedTTS

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOAD_S = 3
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads child processes from /proc")


class FakeProcess:
    def __init__(self):
        self.address, self.exit_code, self.is_responsive = Future(), Future(), True

    def kill(self):
        if not self.exit_code.done():
            self.exit_code.set_result(-9)
        if not self.address.done():
            self.address.set_result("")


class FakeHost:
    """Spawns a `FakeProcess` for each of `outcomes` in turn, and healthy ones after that."""

    def __init__(self, tasks, outcomes):
        self.processes, self.restored_addresses = [], []
        self._tasks, self._outcomes = tasks, list(outcomes)
        self.supervisor = Supervisor(self.spawn_process, self.restore_state, self.probe_process)

    def spawn_process(self):
        self._outcome = self._outcomes.pop(0) if self._outcomes else "loads"
        if self._outcome == "spawn fails":
            raise OSError("Cannot allocate memory")
        self.processes.append(FakeProcess())
        self._tasks.start_soon(self.load_model, self.processes[-1])
        return self.processes[-1]

    async def load_model(self, process):
        await anyio.sleep(LOAD_S)
        if self._outcome == "dies loading":
            process.kill()
        elif self._outcome != "hangs loading":
            process.address.set_result(f"address-{len(self.processes)}")

    async def restore_state(self, address):
        if self._outcome == "restore fails":
            raise VoiceAgentError("llama.cpp has stopped")
        self.restored_addresses.append(address)

    async def probe_process(self):
        if not self.processes[-1].is_responsive:
            await anyio.sleep_forever()

    async def kill_process(self):
        self.processes[-1].kill()
        await anyio.sleep(0.001)


def run_supervised(scenario, outcomes=("loads",)):
    async def main():
        async with anyio.create_task_group() as tasks:
            host = FakeHost(tasks, outcomes)
            tasks.start_soon(host.supervisor.run)
            await anyio.sleep(LOAD_S + 1)
            await scenario(host, host.supervisor)
            tasks.cancel_scope.cancel()

    run_on_virtual_time(main)


def test_an_idle_process_that_dies_is_restarted_without_a_request():
    async def scenario(host, supervisor):
        await host.kill_process()
        assert supervisor.health is Health.STARTING
        await anyio.sleep(LOAD_S)
        assert (supervisor.health, host.restored_addresses) == (Health.READY, ["address-2"])

    run_supervised(scenario)


@pytest.mark.parametrize("outcome", ["spawn fails", "dies loading", "hangs loading", "restore fails"])
@pytest.mark.parametrize("failure_count", [4, 5])
def test_five_restarts_are_attempted_and_no_failed_process_is_left_running(outcome, failure_count):
    async def scenario(host, supervisor):
        await host.kill_process()
        if failure_count == 5:
            with pytest.raises(Refused, match="failed after 5 consecutive restarts; the last "):
                await supervisor.wait_until_running()
            await anyio.sleep(3600)
            assert supervisor.health is Health.FAILED
        else:
            await supervisor.wait_until_running()
        assert sum(not process.exit_code.done() for process in host.processes) == 5 - failure_count

    run_supervised(scenario, ["loads", *[outcome] * failure_count])


def test_a_process_that_dies_soon_after_each_restart_is_given_up():
    async def scenario(host, supervisor):
        for _ in range(6):
            await supervisor.wait_until_running()
            await host.kill_process()
        with pytest.raises(Refused, match="killed by signal 9"):
            await supervisor.raise_on_failure()

    run_supervised(scenario)


@pytest.mark.parametrize("serves_a_reply", [True, False])
def test_a_reply_or_a_minute_of_uptime_resets_the_attempt_count(serves_a_reply):
    async def scenario(host, supervisor):
        for _ in range(20):
            await host.kill_process()
            await supervisor.wait_until_running()
            if serves_a_reply:
                supervisor.reset_attempts()
            else:
                await anyio.sleep(61)
        assert len(host.restored_addresses) == 20

    run_supervised(scenario)


@pytest.mark.parametrize(("hang_s", "process_count"), [(30, 1), (60, 2)])
def test_a_process_is_replaced_only_if_it_stays_unresponsive(hang_s, process_count):
    async def scenario(host, supervisor):
        host.processes[0].is_responsive = False
        await anyio.sleep(hang_s)
        host.processes[0].is_responsive = True
        await anyio.sleep(600)
        assert (len(host.processes), supervisor.health) == (process_count, Health.READY)

    run_supervised(scenario)


def test_a_model_that_never_loaded_is_not_restarted():
    async def scenario(host, supervisor):
        await anyio.sleep(600)
        assert len(host.processes) == 1

    run_supervised(scenario, ["dies loading"])


class SupervisedLLM(ScriptedLLM):
    health = Health.READY

    async def supervise(self):
        await anyio.sleep_forever()

    def get_health(self):
        return self.health


async def collect_text(items):
    return "".join([item async for item in items if isinstance(item, str)])


@pytest.mark.parametrize("health", [Health.STARTING, Health.FAILED])
def test_an_agent_is_as_healthy_as_its_best_llm_and_asks_that_one_first(health):
    async def main():
        llm, fallback = SupervisedLLM("Local."), ScriptedLLM("Fallback.")
        llm.health = health
        providers = Providers(None, llm, ScriptedTTS(), llm_fallback=fallback)
        async with Agent(providers=providers) as agent:
            assert agent.assembly.get_health() is Health.READY
        async with Agent(providers=Providers(None, llm, ScriptedTTS())) as agent:
            assert agent.assembly.get_health() is health
        guarded = Failover(providers, load_profile()).guard(lambda event: None)
        assert await collect_text(guarded.llm.generate([Message("user", "Hello.")], ())) == "Fallback."

    run_on_virtual_time(main)


def find_llama_pids(parent_pid):
    """Return the PIDs of the llama.cpp children of `parent_pid`, and of its zombies."""
    lists = Path(f"/proc/{parent_pid}/task").glob("*/children")
    commands = {pid: Path(f"/proc/{pid}/cmdline").read_text() for file in lists for pid in file.read_text().split()}
    return {int(pid) for pid, command in commands.items() if "llama" in command or not command}


@asynccontextmanager
async def open_tiny_agent():
    settings = {"llm.model": TINY_MODEL, "llm.temperature": 0, "llm.max_tokens": 8}
    agent = Agent("Be kind and brief. " * 20, profile="small", settings=settings)
    agent.assembly.written = True
    async with agent:
        yield agent.assembly


@linux_only
@pytest.mark.models
def test_llama_cpp_killed_mid_reply_is_reaped_and_restarted_with_its_prefix_cached():
    async def main():
        other_pids = find_llama_pids(os.getpid())
        async with open_tiny_agent() as assembly:
            llm = assembly.setup.providers.llm
            messages = [Message("system", assembly.profile.instructions), Message("user", "Tell me a story.")]
            (pid,) = find_llama_pids(os.getpid()) - other_pids
            reply = llm.generate(messages, ())
            while not isinstance(await anext(reply), str):
                pass
            os.kill(pid, signal.SIGKILL)
            with pytest.raises(VoiceAgentError, match=r"llama\.cpp has stopped"):
                await collect_text(reply)
            with anyio.fail_after(10):
                while assembly.get_health() is not Health.STARTING:
                    await anyio.sleep(0.001)
            assert pid not in find_llama_pids(os.getpid())
            items = [item async for item in llm.generate(messages, ())]
            (usage,) = [item for item in items if type(item) is Usage]
            assert any(isinstance(item, str) for item in items)
            assert 100 <= usage.cached_tokens < usage.prompt_tokens - 4
            assert assembly.get_health() is Health.READY
        assert find_llama_pids(os.getpid()) <= other_pids

    anyio.run(main)


@linux_only
@pytest.mark.models
def test_engines_reports_a_killed_reply_in_its_stream_and_answers_the_next():
    command = [sys.executable, "-m", "voiceagent", "engines", "--port=0", "--profile=small"]
    command += [f"--set=llm.model={TINY_MODEL}", "--set=llm.context_tokens=512"]
    request = {"model": "any", "messages": [{"role": "user", "content": "Tell me a long story."}], "temperature": 0}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0]
            with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=1) as client:
                stream = client.chat.completions.create(**request, max_tokens=400, stream=True)
                next(stream)
                (pid,) = find_llama_pids(server.pid)
                os.kill(pid, signal.SIGKILL)
                with pytest.raises(openai.APIError, match="exited during the reply"):
                    list(stream)
                assert client.chat.completions.create(**request, max_tokens=4).choices[0].message.content
        finally:
            server.kill()
        assert "Traceback" not in server.stderr.read()

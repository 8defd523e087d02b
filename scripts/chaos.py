"""Seeded calls against loopback vendors that drop, stall and refuse, on a machine that stalls and whose disk fills.

Every other call comes through the server, on a network that stalls too. Real sockets and files, on virtual time.
Some tools call `sys.exit`. One call in twenty runs in real time on a local LLM, whose process gets SIGKILL.

.venv/bin/python scripts/chaos.py [TURNS [SEED]]
"""

import asyncio
import contextlib
import gc
import itertools
import json
import logging
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import anyio
from loopback import KEYS, Vendors, served, tones

from voiceagent import Agent, VoiceAgentError
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.profile_files import load_profile
from voiceagent.server import App
from voiceagent.testing import replay
from voiceagent.transports.caller import Caller, Line
from voiceagent.turns.activity import Activity

STACKS = [
    ("nova-3", "anthropic", "elevenlabs"),
    ("flux-general-en", "openai", "cartesia"),
    ("nova-3", "openai", "openai"),
]
FAULTS = ["drop", "drop", "stall", "empty", 429, 500, 503]
LINES = ["tell me it.", "Please book it.", "about your project."]
STALLS_S = [0.1, 0.3, 1, 3, 9]
TURNS_A_CALL = 25
CALLS_PER_LOCAL_CALL = 20
EXIT_MESSAGE = "planned exit"
HARMS = (
    "hangs",
    "turns met by silence",
    "words lost or doubled",
    "tools run twice",
    "tool exits not reported",
    "LLM failures after a restart",
    "recordings that do not open",
    "replays that differ",
    "tasks left",
    "sockets and files left",
)


def open_files():
    return set(Path("/dev/fd").iterdir())


def get_child_process_ids():
    return [int(word) for path in Path("/proc/self/task").glob("*/children") for word in path.read_text().split()]


def is_unplanned(record):
    """A vendor drops a request by raising, and one that has stalled is still asleep when its call ends."""
    return not re.search(f"Dropped|graceful shutdown|{EXIT_MESSAGE}", str(record.exc_info or record.msg))


class TroubledCall:
    def __init__(self, dice, turns, counts, folder):
        self.dice, self.counts, self.folder = dice, counts, folder
        self.said = [dice.choice(LINES) for _ in range(turns)]
        self.cues = [dice.uniform(0.2, 2) if dice.random() < 0.2 else None for _ in self.said]  # into the last reply
        self.events, self.activity = [], Activity()
        self.numbers, self.runs, self.outage = itertools.count(), Counter(), Counter()
        self.vendors = Vendors(self.reply, self.fault)
        self.exit_count = 0

    def fault(self, stage):
        dice, outage = self.dice, self.outage
        if not outage[stage] and dice.random() < 0.02:
            outage[stage] = 6  # more than the retries can outlast
        outage[stage] -= (down := outage[stage] > 0)
        chosen = 503 if down else dice.choice(FAULTS) if dice.random() < 0.15 else None
        self.counts["vendors' faults"] += bool(chosen)
        return chosen

    def reply(self, messages):
        last = json.dumps(messages[-1])
        if "Please book" in last and self.dice.random() < 0.25:
            return [("export_bookings", {})]
        if "Please book" in last:
            return ["One moment please.", ("book", {"number": next(self.numbers)})]
        if "project" in last and self.dice.random() < 0.5:
            return [("hand_off", {"number": next(self.numbers)})]
        return ["Here is the first part. And here is the rest."]

    async def book(self, number: int) -> str:
        self.runs[number] += 1
        await anyio.sleep(self.dice.uniform(0, 2))
        if self.dice.random() < 0.1:
            raise VoiceAgentError("full")  # any other kind would log a traceback
        if self.dice.random() < 0.1:
            self.exit_tool()
        return "Booked"

    def export_bookings(self) -> None:
        self.exit_tool()

    def exit_tool(self):
        self.exit_count += 1
        sys.exit(EXIT_MESSAGE)

    def get_tools(self):
        return [self.book, self.export_bookings, self.hand_off]

    def get_settings(self, stack):
        return self.vendors.settings(*stack) | {"audio.echo_cancellation": False, "cache.enabled": False}

    async def hand_off(self, number: int) -> Agent:
        self.runs[number] += 1
        await anyio.sleep(self.dice.uniform(0, 1))
        return Agent(f"You are desk {number}.", tools=self.get_tools(), greeting=self.dice.choice(["", "Hi."]))

    async def hold(self, stack, through_the_server):
        async with self.vendors.serving(), anyio.create_task_group() as self.tasks:
            agent = Agent(
                profile="cloud", settings=self.get_settings(stack), tools=self.get_tools(), on_start=self.begin
            )
            with anyio.move_on_after(60 * len(self.said)) as hung:
                await (self.call_the_server(agent) if through_the_server else self.call_directly(agent))
            self.tasks.cancel_scope.cancel()
        if hung.cancelled_caught:
            self.counts["hangs"] += 1
        else:
            self.judge()

    async def begin(self, conversation):
        self.tasks.start_soon(self.watch, conversation)
        self.tasks.start_soon(self.stall_the_machine)

    async def watch(self, conversation):
        async for event in conversation:
            self.events.append(event)
            self.activity.observe(event)

    async def call_directly(self, agent):
        lines = [Line(tones.speak(text), into_reply_s=cue) for text, cue in zip(self.said, self.cues, strict=True)]
        async with agent, agent.converse(Caller(lines), record=self.folder / "call") as call:
            with self.disk_that_may_fill(soonest_s=0):
                async for _ in call:
                    pass

    async def call_the_server(self, agent):
        app = App(agent, record=self.folder)
        async with served.serving(app) as url:
            with self.disk_that_may_fill(soonest_s=-50):
                async with served.Client.calling(f"{url}/v1/realtime") as client:
                    self.tasks.start_soon(self.stall_the_network, client)
                    await anyio.sleep(0.5)
                    for text, cue in zip(self.said, [*self.cues[1:], None], strict=True):
                        await self.take_a_turn(client, text, cue)
                await app.drain()

    async def take_a_turn(self, client, text, cue):
        client.forget()
        client.say(text)
        await client.next("input_audio_buffer.speech_stopped", within_s=None)
        await anyio.sleep(0.1)
        activity, quiet_looks = self.activity, 0
        while quiet_looks < 10:  # counted, since a stall would pass for a silence
            quiet_looks = 0 if activity.busy else quiet_looks + 1
            if cue and activity.audible and anyio.current_time() >= activity.audible + cue:
                return
            await anyio.sleep(0.05)

    async def stall_the_machine(self):
        while True:
            await anyio.sleep(self.dice.uniform(0, 60))
            self.counts["stalls of the machine"] += 1
            self.block_event_loop(self.dice.choice(STALLS_S))

    def block_event_loop(self, seconds):
        asyncio.get_running_loop().jumps.now += seconds

    async def stall_the_network(self, client):
        """In the caller's silences: within a sentence, it would be a pause like any other."""
        while True:
            await anyio.sleep(self.dice.uniform(0, 60))
            if anyio.current_time() > client.speech_end + 0.1 and not len(client.voice):
                self.counts["stalls of the network"] += 1
                client.held_until = anyio.current_time() + self.dice.choice(STALLS_S)

    @contextlib.contextmanager
    def disk_that_may_fill(self, soonest_s):
        """No file can grow any more, which the system tells as it would a full disk."""

        def fill():
            self.counts["full disks"] += 1
            self.disk_filled = True
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.dice.choice([0, 2000, 200_000]), usual[1]))

        usual, self.disk_filled = resource.getrlimit(resource.RLIMIT_FSIZE), False
        after_s = self.dice.uniform(soonest_s, 3 * len(self.said)) if self.dice.random() < 0.4 else 1e6
        filling = asyncio.get_running_loop().call_later(after_s, fill)
        try:
            yield
        finally:
            filling.cancel()
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    def judge(self):
        counts, events = self.counts, self.events
        openings = [n for n, event in enumerate(events) if isinstance(event, ev.TurnOpened)]
        for text, start, end in zip(self.said, openings, [*openings[1:], None], strict=True):
            turn = events[start:end]
            counts["turns"] += 1
            counts["turns met by silence"] += not any(isinstance(e, ev.PlaybackStarted) for e in turn)
            counts["apologies"] += any(isinstance(e, ev.Committed) and e.source in ("apology", "clip") for e in turn)
            if not any(isinstance(e, ev.TranscriptFailed) for e in turn):
                heard = [e.text for e in turn if isinstance(e, ev.Committed) and e.turn]
                counts["words lost or doubled"] += heard != [text]
        counts["handoffs"] += sum(isinstance(event, ev.HandedOff) for event in events)
        counts["tools that exited"] += self.exit_count
        reported_count = sum(isinstance(event, ev.ToolEnded) and EXIT_MESSAGE in event.result for event in events)
        counts["tool exits not reported"] += self.exit_count - reported_count
        counts["tool runs"] += self.runs.total()
        counts["tools run twice"] += sum(count > 1 for count in self.runs.values())

    def check_the_recording(self):
        for recording in self.folder.iterdir():
            self.counts["recordings"] += 1
            try:
                result = replay(recording)
            except VoiceAgentError as error:
                print(error)
                self.counts["recordings that do not open"] += 1
            else:
                self.counts["replays that differ"] += not (result.same or self.disk_filled)


class LocalLLMCall(TroubledCall):
    """A call in real time whose LLM is llama.cpp. Its process is killed while idle, reading a prompt or generating."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.kill_times = []

    def get_tools(self):
        return []

    def get_settings(self, stack):
        settings = {key: value for key, value in super().get_settings(stack).items() if not key.startswith("llm.")}
        local_llm = {"llm.provider": "local", "llm.model": load_profile("small").llm.model}
        return settings | local_llm | {"llm.max_tokens": 16, "llm.history_chars": 2000, "llm.timeout_s": 20}

    def block_event_loop(self, seconds):
        time.sleep(seconds)

    async def begin(self, conversation):
        await super().begin(conversation)
        self.tasks.start_soon(self.kill_llm_at_random, aiter(conversation))

    async def kill_llm_at_random(self, events):
        has_replied = False  # since the last kill; consecutive kills would be a crash loop, which ends the restarts
        async for event in events:
            has_replied |= isinstance(event, ev.LLMEnded) and event.outcome == "done"
            is_trigger = isinstance(event, ev.SpeechStarted | ev.LLMRequested | ev.ChunkReady | ev.ReplyEnded)
            if has_replied and is_trigger and self.dice.random() < 0.15:
                has_replied = False
                self.kill_times.append(anyio.current_time())
                for process_id in get_child_process_ids():
                    os.kill(process_id, signal.SIGKILL)
                    self.counts["LLM processes killed"] += 1

    def judge(self):
        super().judge()
        request_times = {event.reply: event.at for event in self.events if isinstance(event, ev.LLMRequested)}
        for event in self.events:
            if isinstance(event, ev.LLMEnded) and event.outcome == "failed":
                was_killed = any(request_times[event.reply] <= at <= event.at for at in self.kill_times)
                self.counts["LLM failures after a restart"] += not was_killed


def run(turns, seed=0, turns_a_call=TURNS_A_CALL):
    async def hold_calls(call_type):
        gc.collect()  # closes what earlier tests have dropped
        files = open_files()
        for index, call in enumerate(call for call in calls if type(call) is call_type):
            await call.hold(STACKS[index % len(STACKS)], through_the_server=index % 2)
        await anyio.sleep(1)
        counts["tasks left"] += len(asyncio.all_tasks()) - 1
        counts["sockets and files left"] += len(open_files() - files)

    counts, calls = Counter(), []
    with tempfile.TemporaryDirectory() as directory:
        for call_number, first in enumerate(range(0, turns, turns_a_call), 1):
            call_type = TroubledCall if call_number % CALLS_PER_LOCAL_CALL else LocalLLMCall
            dice, turn_count = random.Random(f"{seed} {first}"), min(turns_a_call, turns - first)
            calls.append(call_type(dice, turn_count, counts, Path(directory, str(first))))
        run_on_virtual_time(partial(hold_calls, TroubledCall))
        if len(calls) >= CALLS_PER_LOCAL_CALL:
            anyio.run(hold_calls, LocalLLMCall)
        for call in calls:
            call.check_the_recording()
    return counts


if __name__ == "__main__":
    os.environ.update(KEYS)
    logging.getLogger("voiceagent").setLevel(logging.ERROR)  # the server logs each fault
    for logger_name in ("uvicorn.error", "voiceagent"):
        logging.getLogger(logger_name).addFilter(is_unplanned)
    counts = run(*map(int, sys.argv[1:] or [1000]))
    for name in [*sorted(counts.keys() - HARMS), *HARMS]:
        print(f"{name:<28}{counts[name]:>6}")
    sys.exit(any(counts[name] for name in HARMS))

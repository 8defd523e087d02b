"""Whether calls that a loaded server recorded replay the same. Linux.

.venv/bin/python scripts/bench_stalls.py [CALLS] [--at-once 17] [--keep DIR]

The server has fixed-delay providers, a hook, a tool and a handoff. It shares one core with a busy loop, and is stopped
every few seconds for up to 2 s. Realtime clients, pages and phones call it, and talk over its replies at random.
"""

import argparse
import base64
import contextlib
import hmac
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import numpy as np
from loopback import served

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.server import App
from voiceagent.testing import replay

LINES = ["Please tell me about your last big project.", "book it.", "stop.", "tell me about", "and book it."]
ROUTES = {served.Client: "/v1/realtime", served.Reporting: "/v1/realtime?voiceagent=1", served.Phone: "/twilio/stream"}
TOKEN = "for the server that this starts"
CORES = sorted(os.sched_getaffinity(0))


async def book(conversation: Conversation) -> Agent:
    """Book it."""
    await anyio.sleep(0.3)
    return Agent("You take bookings.", greeting="Bookings here.", tools=[book])


async def welcome(conversation):
    await conversation.say("Hello there.")


def answer(messages):
    if messages[-1].role == "user" and "book" in messages[-1].text:
        return [ev.ToolCall(str(len(messages)), "book", "{}")]
    return ["That sounds like real work. It must have taken a while. What was the hardest part of it?"]


async def be_the_server(folder):
    os.sched_setaffinity(0, CORES[:1])
    os.environ["TWILIO_AUTH_TOKEN"] = TOKEN
    settings = {"serve.max_conversations": 1000, "endpointing.mode": "adaptive", "endpointing.max_ms": 1500}
    async with served.serving(
        App(served.agent(answer, settings, tools=[book], on_start=welcome), record=folder)
    ) as url:
        print(url, flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)


async def stall(server):
    dice = random.Random(0)
    while True:
        await anyio.sleep(dice.uniform(1, 6))
        server.send_signal(signal.SIGSTOP)
        try:
            await anyio.sleep(dice.choice([0.05, 0.2, 0.5, 2]))
        finally:
            server.send_signal(signal.SIGCONT)


async def call(url, number, at_once):
    dice = random.Random(number)
    kind = dice.choice(list(ROUTES))
    signature = base64.b64encode(hmac.digest(TOKEN.encode(), f"wss{url[4:]}{ROUTES[kind]}".encode(), "sha1"))
    options = {"open_timeout": 60, "additional_headers": {"X-Twilio-Signature": signature.decode()}}
    async with at_once:
        await anyio.sleep(dice.uniform(0, 3))
        async with kind.calling(url + ROUTES[kind], **options) as client:
            for _ in range(6):
                client.say(dice.choice(LINES))
                await anyio.sleep(len(client.voice) / client.rate + dice.uniform(0.2, 6))


async def record(folder, calls, at_once):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, __file__, "--server", folder], **pipes) as server,
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog,
        contextlib.ExitStack() as exits,
    ):
        exits.callback(hog.kill)
        os.sched_setaffinity(hog.pid, CORES[:1])
        url, limit = server.stdout.readline().strip(), anyio.Semaphore(at_once)
        async with anyio.create_task_group() as stalls:
            stalls.start_soon(stall, server)
            async with anyio.create_task_group() as callers:
                for number in range(calls):
                    callers.start_soon(call, url, number, limit)
            stalls.cancel_scope.cancel()


def judge(folder):
    same = turns = interrupted = 0
    stalls = []
    for path in find_recordings([folder]):
        result = replay(path, tolerance_ms=0)
        same, turns = same + result.same, turns + len(result.turns)
        interrupted += sum(turn.interrupted for turn in result.turns)
        stalls.append(np.diff(Recording(path).arrivals[0]).max())
        if not result.same:
            print(path, *result.lines(), sep="\n  ")
    print(
        f"{same} of {len(stalls)} calls replay the same, to the millisecond: {turns} turns, {interrupted} interrupted."
    )
    print(f"A call's longest wait for audio: median {np.median(stalls):.1f} s, at most {max(stalls):.1f} s.")
    return same == len(stalls)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("calls", type=int, nargs="?", default=100)
    parser.add_argument("--at-once", type=int, default=17)
    parser.add_argument("--keep", type=Path, help="record here")
    parser.add_argument("--server", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.server:
        sys.exit(anyio.run(be_the_server, args.server))
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(record, args.keep or Path(scratch), args.calls, args.at_once)
        sys.exit(not judge(args.keep or Path(scratch)))

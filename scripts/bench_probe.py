"""Runs `voiceagent probe`, in real time, against simulated vendors with one planted cause each, and counts verdicts.

.venv/bin/python scripts/bench_probe.py [REPEATS]
"""

import json
import os
import random
import sys
from collections import Counter

import anyio
from loopback import KEYS, Vendors

CAUSES = {
    "steady": dict,
    "network": lambda: {"connect_s": 0.2},
    "queue": lambda: {"workers": anyio.Semaphore(1), "extra_s": lambda text: 0.08},
    "rate_limit": lambda: {"fault": lambda stage: 429 if random.random() < 0.05 else None},
    "text_length": lambda: {"extra_s": lambda text: len(text) / 2000},
    "language": lambda: {"extra_s": lambda text: 0.15 * ("rendel" in text)},
}
PROVIDERS = [("tts", "openai"), ("llm", "openai"), ("tts", "elevenlabs"), ("llm", "anthropic"), ("tts", "cartesia")]


async def verdict(vendors, stage, provider, *options):
    async with vendors.serving():
        flags = [f"--set={key}={value}" for key, value in vendors.settings(**{stage: provider}).items()]
        command = [sys.executable, "-m", "voiceagent", "probe", stage, "--json", *flags, *options]
        return json.loads((await anyio.run_process(command, env=os.environ | KEYS)).stdout)["verdict"]


async def main(repeats):
    async def count(name, *run):
        async with few_at_a_time:
            found[name][await verdict(*run)] += 1

    found, few_at_a_time = {name: Counter() for name in (*CAUSES, "buffer", "steady asr")}, anyio.Semaphore(4)
    async with anyio.create_task_group() as tasks:
        for number in range(repeats):
            for name, planted in CAUSES.items():
                tasks.start_soon(count, name, Vendors(**planted()), *PROVIDERS[number % 5], "--languages=en,hu")
            tasks.start_soon(count, "buffer", Vendors(interim_s=1.2), "asr", "nova-3")
            tasks.start_soon(count, "steady asr", Vendors(interim_s=0.05), "asr", "nova-3")
    for name, verdicts in found.items():
        print(f"planted {name:<12} verdicts {dict(verdicts)}")


if __name__ == "__main__":
    anyio.run(main, int(sys.argv[1]) if sys.argv[1:] else 5)

"""Reproduces a published optimisation of a Deepgram + ElevenLabs agent, one step at a time.

The pipeline, the sockets and the clock are real. The vendors are simulated, with the published delays.

.venv/bin/python scripts/bench_vendors.py [TURNS]
"""

import os
import statistics
import sys

import anyio
from loopback import KEYS, Vendors, tones

from voiceagent import Agent
from voiceagent.analysis.turns import Turns
from voiceagent.transports.caller import Caller, Line

# Its first chunk is known to be whole at the seventh token, which shows that the full stop was one.
REPLY = "That sounds like real work. What was the hardest part, and how did you get past it?"
FIRST_CHUNK_TOKENS = 6
SERIAL = {
    "endpointing.mode": "fixed",
    "endpointing.max_ms": 1200,
    "chunking.enabled": False,
    "tts.stream": False,
    "lookahead.draft": False,
    "keepalive.enabled": False,
    "cache.enabled": False,  # every reply is the same
}
# What each step stops overriding or sets, and what it was published to save.
STEPS = [
    ("everything in series", {}, None),
    ("sentence streaming", {"chunking.enabled": None, "tts.stream": None}, 1430),
    ("prompt caching", {"keepalive.enabled": None}, 740),
    ("adaptive endpointing", {"endpointing.mode": None, "endpointing.max_ms": None}, 920),
    ("drafts (the cloud profile)", {"lookahead.draft": None}, None),
    ("vad.pause_ms=40", {"vad.pause_ms": 40}, None),
]


def token_s(number, count):
    return 0.1 / FIRST_CHUNK_TOKENS if number <= FIRST_CHUNK_TOKENS else 1.14 / (count - 1 - FIRST_CHUNK_TOKENS)


async def median_latency(settings, turns):
    vendors = Vendors(lambda messages: [REPLY], final_s=0.1, cold_s=1.05, cached_s=0.31, token_s=token_s)
    vendors.first_audio_s, vendors.all_audio_s = 0.09, 0.38
    vendors.cache_ttl_s = 300 if settings.get("keepalive.enabled", True) else 0
    caller = Caller([Line(tones.speak("Please tell me about your last big project."))] * turns)
    async with (
        vendors.serving(),
        Agent(profile="cloud", settings=vendors.settings() | settings) as agent,
        agent.converse(caller) as conversation,
    ):
        found = Turns([event async for event in conversation]).turns
    assert [turn.heard for turn in found] == [REPLY] * turns
    return round(statistics.median(turn.latency_ms for turn in found))


if __name__ == "__main__":
    os.environ.update(KEYS)
    print("Simulated vendors; real pipeline, sockets and clock. Median ms from the last syllable to the first sound.")
    print(f"{'step':<28}{'ours':>6}{'saved':>7}{'published saving':>18}")
    settings, before = SERIAL, None
    for name, change, published in STEPS:
        settings = {key: value for key, value in (settings | change).items() if value is not None}
        ours = anyio.run(median_latency, settings, int(sys.argv[1]) if sys.argv[1:] else 5)
        print(f"{name:<28}{ours:>6}{before - ours if before else '':>7}{published or '':>18}", flush=True)
        before = ours
    print("Published: 4,247 ms down to 780. Plain text in place of JSON saved 180 more; here it is always so.")

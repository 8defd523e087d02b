"""Times the phrase cache and a quick reply on the real local models, in real time.

.venv/bin/python scripts/bench_shortcuts.py
"""

import os
import statistics
import tempfile
from contextlib import aclosing
from pathlib import Path

import anyio

from voiceagent import Agent, cli
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.files import read_audio
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_providers
from voiceagent.providers.wrappers.voices import with_shortcuts
from voiceagent.transports.caller import Caller, Line

PHRASES = [f"Your order number {number} will be ready in a few minutes." for number in range(20)]
QUESTION = read_audio(Path(cli.__file__).parent / "demo/1-greeting.flac")


async def first_audio_ms(tts):
    waits = []
    for text in PHRASES:
        asked = anyio.current_time()
        async with aclosing(tts.synthesize(text)) as pieces:
            arrivals = [anyio.current_time() async for _ in pieces]
        waits.append(arrivals[0] - asked)
        await anyio.sleep(0.05)
    return statistics.median(waits) * 1000


async def quick_reply_ms(providers):
    async def turns(settings, count):
        agent = Agent(settings=settings, providers=providers)
        async with agent, agent.converse(Caller([Line(QUESTION)] * count)) as conversation:
            return Turns([event async for event in conversation]).turns

    [heard] = await turns({}, 1)
    quick = await turns({"lanes.quick": [{"when": [heard.user], "reply": "Paris."}], "lanes.min_confidence": 0}, 10)
    assert [turn.heard for turn in quick] == ["Paris."] * 10
    return [(t.first(ev.PlaybackStarted).audible - t.speech_end) * 1000 - t.commit_ms for t in quick]


async def main():
    profile = load_profile("default", {"cache.disk": True})
    async with open_providers(profile) as providers:
        with tempfile.TemporaryDirectory() as os.environ["VOICEAGENT_CACHE"]:
            async with with_shortcuts(providers, profile) as cached:
                print(f"first audio, uncached    {await first_audio_ms(cached.tts):6.2f} ms")
                print(f"first audio, from memory {await first_audio_ms(cached.tts):6.2f} ms")
            async with with_shortcuts(providers, profile) as cached:
                print(f"first audio, from disk   {await first_audio_ms(cached.tts):6.2f} ms")
        waits = await quick_reply_ms(providers)
    print(f"quick reply, after commit and transcript: p50 {statistics.median(waits):.0f} ms, max {max(waits):.0f} ms")


if __name__ == "__main__":
    anyio.run(main)

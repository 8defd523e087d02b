"""A call over the websocket and over WebRTC, on a good network and a bad one.

`meter.py` speaks the manifest's turns to the call page in Chromium; or with --stock, an aiortc or websocket client
sends them, and is timed where it gives back audio. Whisper and Piper are real; a scripted LLM gives one sentence.
"""

import argparse
import base64
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import aclosing
from pathlib import Path

import anyio
import meter
import numpy as np
import soundfile
import soxr
from loopback import coturn, served
from loopback.bad_network import BadNetwork
from loopback.peer_client import PeerClient
from playwright.async_api import async_playwright

from voiceagent import Agent, Hypothesis
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.frames import AUDIBLE, RATE, first_above, from_float
from voiceagent.providers.protocols import Utterance
from voiceagent.recording.reader import Recording
from voiceagent.server import App
from voiceagent.testing import replay
from voiceagent.testing.scripted import ScriptedLLM
from voiceagent.tuning.wer import word_error_rate

REPLY = "We will have your order ready in a moment and I am sure you will enjoy it."
LOSS, JITTER_MS = 0.05, 50
ROUTES = ("websocket", "webrtc", "coturn", "lossy")


class SteadyHearing:
    """With --steady it stands in for Whisper, whose time varies by more than the routes differ."""

    async def transcribe(self, utterance):
        answered = None
        while True:
            if utterance.pause in (None, answered):
                await utterance.changed()
                continue
            answered = utterance.pause
            await anyio.sleep(0.1)
            yield Hypothesis("A coffee, please.", answered, True, 0.9)


@contextlib.asynccontextmanager
async def serving(route, folder, steady):
    with contextlib.ExitStack() as exits:
        settings = {"webrtc.enabled": route != "websocket", "cache.enabled": False}
        if route == "coturn":
            os.environ["VOICEAGENT_TURN_SECRET"] = coturn.SECRET
            settings |= {"webrtc.turn": [exits.enter_context(coturn.running_coturn())], "webrtc.relay_only": True}
        if steady:
            settings |= {"endpointing.mode": "fixed", "endpointing.max_ms": 1000}
        llm, asr = ScriptedLLM(REPLY, first_token_ms=300), SteadyHearing() if steady else None
        app = App(Agent(llm=llm, asr=asr, settings=settings), record=folder / "calls")
        site = exits.enter_context(BadNetwork(app, LOSS, JITTER_MS)) if route == "lossy" else app
        async with served.serving(site, app.lifespan) as url:
            yield url


async def hold_a_call(route, folder, steady):
    """What the meter runs."""
    async with serving(route, folder, steady) as url, async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--use-fake-ui-for-media-stream"],
            ignore_default_args=["--mute-audio"],
        )
        page = await browser.new_page()
        await page.goto(url)
        await page.click("#call")
        await page.wait_for_selector("[data-state=listening]")
        await anyio.sleep(1)
        print(await page.inner_text("#route"), flush=True)
        await anyio.sleep_forever()


def transcribed_turns(manifest, folder):
    """A manifest of just those."""
    turns = map(json.loads, manifest.read_text().splitlines())
    kept = [turn | {"file": str(manifest.parent.absolute() / turn["file"])} for turn in turns if turn["transcript"]]
    (folder / "turns.jsonl").write_text("\n".join(map(json.dumps, kept)))
    return folder / "turns.jsonl"


def through_the_page(route, manifest, args, folder):
    words = [sys.executable, meter.__file__, manifest, f"--turns={args.turns}", f"--seed={args.seed}"]
    words += [f"--wav={folder}/room.wav", f"--log={folder}/log", f"--busy={args.busy}", *["--barge-in"] * args.barge_in]
    words += ["--", sys.executable, __file__, manifest, f"--hold={route}", f"--keep={folder}"]
    words += ["--steady"] * args.steady
    figures = json.loads(subprocess.check_output(words))
    replies = [] if args.barge_in else anyio.run(transcribed_replies, folder / "room.wav")
    return figures | {
        "page": (folder / "log").read_text().partition("\n")[0],
        "replies": replies,
        "replies_wer": word_error_rate([(REPLY, reply) for reply in replies]),
    }


def from_the_recording(folder, spoken):
    [call] = (folder / "calls").iterdir()
    events = Recording(call).events
    turns = Turns(events).turns
    said = [turn["transcript"] for turn in spoken]
    heard = [turn.user for turn in turns]
    return {
        "said": said,
        "heard": heard,
        "callers_wer": word_error_rate([(" ".join(said), " ".join(heard))]),
        "own_latency_ms": np.median([turn.latency_ms for turn in turns if turn.latency_ms]),
        "network": next((vars(event) for event in reversed(events) if isinstance(event, ev.NetworkMeasured)), None),
        "replays_the_same": not list(replay(call).lines()),
    }


async def transcribed_replies(file):
    """Those at the speaker that were not cut short."""
    room, rate = soundfile.read(file, dtype="float32")
    speaker = soxr.resample(room[:, meter.AGENT], rate, RATE)
    loud = np.flatnonzero(abs(speaker) > meter.AUDIBLE)
    spans = [(span[0], span[-1]) for span in np.split(loud, np.flatnonzero(np.diff(loud) > 2 * RATE) + 1)]
    usual = np.median([end - start for start, end in spans])
    whole = [speaker[start - RATE // 5 : end + RATE // 5] for start, end in spans if end - start > 0.8 * usual]
    async with Agent(llm=ScriptedLLM()) as agent:
        return [await transcribed(agent.assembly.setup.providers.asr, from_float(reply)) for reply in whole]


async def transcribed(asr, samples):
    utterance = Utterance(0)
    utterance.append(samples)
    utterance.mark_pause()
    async with aclosing(asr.transcribe(utterance)) as hypotheses:
        return await anext(hypothesis.text async for hypothesis in hypotheses if hypothesis.final)


class SocketClient(served.Client):
    """Its speaker plays each response from the moment that it begins to arrive."""

    def __init__(self, socket):
        super().__init__(socket)
        self.sounds, self._played_until = [], 0

    def take(self, event):
        super().take(event)
        if event["type"] == "input_audio_buffer.speech_started":
            self._played_until = 0
        elif event["type"] == "response.output_audio.delta":
            samples = np.frombuffer(base64.b64decode(event["delta"]), np.int16)
            start = max(self._played_until, anyio.current_time())
            self._played_until = start + len(samples) / self.rate
            if (first := first_above(samples, AUDIBLE)) is not None:
                self.sounds.append(start + first / self.rate)


async def with_a_stock_client(route, spoken, folder, steady):
    kind, path = (SocketClient, "") if route == "websocket" else (PeerClient, "/calls")
    rows = []
    async with serving(route, folder, steady) as url, kind.calling(f"{url}/v1/realtime{path}") as client:
        for turn in spoken:
            client.say(from_float(soxr.resample(meter.load(turn["file"]), meter.RATE, client.rate)))
            last_syllable = anyio.current_time() + turn["speech_end_ms"] / 1000
            await anyio.sleep_until(last_syllable)
            client.sounds.clear()
            client.forget()
            with contextlib.suppress(TimeoutError):
                await client.next("response.done", within_s=meter.REPLY_DEADLINE_S)
            await anyio.sleep(1)
            latency_ms = round(1000 * (client.sounds[0] - last_syllable)) if client.sounds else None
            rows.append({"id": turn["id"], "latency_ms": latency_ms})
    latencies = [row["latency_ms"] for row in rows if row["latency_ms"] is not None]
    percentiles = {f"p{q}": round(np.percentile(latencies, q)) for q in (50, 95)}
    return {"unanswered": len(rows) - len(latencies), "latency_ms": percentiles, "rows": rows}


def measure(route, args, folder):
    folder.mkdir(parents=True)
    manifest = transcribed_turns(args.manifest, folder)
    spoken = meter.draw(manifest, args.turns, args.seed)
    if args.stock:
        figures = anyio.run(with_a_stock_client, route, spoken, folder, args.steady)
    else:
        figures = through_the_page(route, manifest, args, folder)
    figures |= from_the_recording(folder, spoken)
    (folder / "figures.json").write_text(json.dumps(figures, indent=1))
    return {name: figure for name, figure in figures.items() if not isinstance(figure, list)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--stock", action="store_true")
    parser.add_argument("--steady", action="store_true", help="a fixed-delay recogniser, and a fixed wait of 1 s")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--barge-in", action="store_true")
    parser.add_argument("--busy", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the audio, the recordings and the words")
    parser.add_argument("--hold", choices=ROUTES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.hold:
        with contextlib.suppress(KeyboardInterrupt):
            anyio.run(hold_a_call, args.hold, args.keep, args.steady)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for route in args.routes:
            figures = measure(route, args, (args.keep or Path(scratch)) / route)
            print(route, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()

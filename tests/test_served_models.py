"""`voiceagent serve` with the real models, through OpenAI's SDK and through the page in Chromium."""

import base64
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import numpy as np
import openai
import pytest
import soundfile
import soxr
from conftest import chromium
from openai.types.realtime import RealtimeServerEvent
from playwright.sync_api import expect, sync_playwright
from pydantic import TypeAdapter
from virtual_sound import wait_for

from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.files import read_audio
from voiceagent.audio.frames import RATE, silence
from voiceagent.recording.reader import Recording

pytestmark = pytest.mark.models

DEMO = Path(__file__).parents[1] / "voiceagent/cli/demo"
TOKEN = "a/test+token"
AGENT = """
from voiceagent import Agent
# Slow speech leaves room to interrupt, however long this machine takes to answer.
agent = Agent(profile="small", settings={"llm.temperature": 0, "tts.speed": 0.5, "serve.max_minutes": 1})
"""
QUESTION, INTERRUPTION = (read_audio(DEMO / f"{clip}.flac") for clip in ("1-greeting", "4-interruption"))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "guide.py").write_text(AGENT)
    words = [sys.executable, "-m", "voiceagent", "serve", "guide:agent", "--port=0", "--record=calls"]
    env = os.environ | {"VOICEAGENT_TOKEN": TOKEN}
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            url = re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0]

            def last_call():
                wait_for(lambda: httpx2.get(f"{url}/ready", trust_env=False).is_success)
                return Recording(max((folder / "calls").iterdir())).events

            yield url, last_call
            server.send_signal(signal.SIGTERM)
            assert server.wait(10) == 0
        finally:
            server.kill()


def test_openais_sdk_holds_a_spoken_conversation_with_a_barge_in_and_truncation(served):
    url, last_call = served
    with openai.OpenAI(base_url=f"{url}/v1", api_key=TOKEN).realtime.connect(model="any") as connection:

        def say(audio):
            connection.input_audio_buffer.append(audio=base64.b64encode(soxr.resample(audio, RATE, 24_000)).decode())

        def until(kind):
            while (event := TypeAdapter(RealtimeServerEvent).validate_json(connection.recv_bytes())).type != kind:
                assert event.type != "error", event
            return event

        connection.session.update(session={"type": "realtime", "audio": {"output": {"voice": "alloy"}}})
        until("session.updated")
        say(QUESTION)
        assert "France" in until("conversation.item.input_audio_transcription.completed").transcript
        item, said = until("response.output_audio.delta").item_id, ""
        while len(said.split()) < 4:
            said += until("response.output_audio_transcript.delta").delta
        say(INTERRUPTION)
        assert until("response.done").response.status == "cancelled"
        connection.conversation.item.truncate(item_id=item, content_index=0, audio_end_ms=700)
        until("conversation.item.truncated")
        assert "museum" in until("conversation.item.input_audio_transcription.completed").transcript
        until("response.output_audio.delta")
    remembered = [event for event in last_call() if isinstance(event, ev.LLMRequested)][-1].messages[2].text
    assert said.startswith(remembered) and 1 <= len(remembered.split()) <= 2


def test_the_page_hears_a_reply_and_interrupts_it(served, tmp_path):
    url, last_call = served
    microphone = tmp_path / "microphone.wav"
    soundfile.write(
        microphone, np.concatenate([silence(RATE), QUESTION, silence(3 * RATE), INTERRUPTION, silence(RATE)]), RATE
    )
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-audio-capture={microphone}%noloop")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium(), args=flags).new_page()
        page.set_default_timeout(30_000), expect.set_options(timeout=30_000)
        page.on("pageerror", (errors := []).append)
        page.goto(f"{url}/#token={TOKEN}")
        page.click("#call")
        expect(page.locator("#state")).to_have_text("speaking")
        expect(page.locator(".user").first).to_contain_text("France")
        expect(page.locator(".waterfall")).to_have_count(2)
        expect(page.locator(".agent.interrupted")).to_contain_text("The")
        page.fill("#text", markup := "<img src=x onerror=alert(1)>"), page.click("#send")
        expect(page.locator(".user").last).to_have_text(markup)
        shown = page.locator(".agent").first.text_content()
        page.click("#call")
        expect(page.locator("#state")).to_have_text("ready")
        assert (errors, page.locator("#problem").is_hidden()) == ([], True)
    events = last_call()
    first, second, *_ = Turns(events).turns
    assert (first.interrupted, first.heard.startswith(shown), "museum" in second.user) == (True, True, True)
    assert {event.path for event in events if isinstance(event, ev.NetworkMeasured)} == {"direct"}

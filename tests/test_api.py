import subprocess
import sys

import anyio
import pytest

from voiceagent import Agent, Providers
from voiceagent import events as ev
from voiceagent.audio.frames import silence
from voiceagent.clock import run_on_virtual_time
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import ScriptedASR, babble
from voiceagent.transports.caller import Caller, Line


def converse(transport, script, said=()):
    providers = Providers(ScriptedASR(lambda: said, 100), ScriptedLLM(), ScriptedTTS())

    async def main():
        async with Agent("Be brief.", providers=providers) as agent, agent.converse(transport) as conversation:
            return await script(conversation)

    return run_on_virtual_time(main)


def test_importing_loads_no_engine_and_no_portaudio():
    heavy = "sounddevice ctranslate2 xllamacpp onnxruntime piper openai huggingface_hub av"
    code = f"import sys, voiceagent.cli; print(*[m for m in {heavy.split()} if m in sys.modules], end='')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == ""


def test_say_returns_once_heard_and_its_events_can_still_be_read():
    async def script(conversation):
        await conversation.say("Hello there!")
        assert anyio.current_time() == pytest.approx(0.65, abs=0.02)
        await conversation.say("😀")
        await conversation.say("Welcome.")
        return conversation.history, [event.heard async for event in conversation if isinstance(event, ev.ReplyEnded)]

    history, heard = converse(Caller([]), script)
    assert history == [ev.Message("assistant", "Hello there! Welcome.")]
    assert heard == ["Hello there!", "", "Welcome."]


def test_say_waits_for_the_user_and_for_the_reply():
    async def script(conversation):
        await anyio.sleep(0.3)
        await conversation.say("By the way.")
        return [message.text for message in conversation.history]

    caller = Caller([Line(babble(0.6, 120, ""), after_s=0)])
    assert converse(caller, script, [(0.3, "Hi.")]) == ["Hi.", "All right. By the way."]


def test_leaving_mid_reply_leaves_no_task_and_passes_errors_on_unwrapped():
    async def script(conversation):
        with anyio.move_on_after(1):
            await conversation.say("word " * 50)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        converse(Caller([]), script)


def test_history_follows_a_client_whose_playback_lags_two_seconds():
    class Lagging(Caller):
        """It is sent everything at once, and starts to play it two seconds later."""

        def __init__(self, lines):
            super().__init__(lines)
            self.play = lambda *audio: (self._playout.play(0, 0, silence(32000)), self._playout.play(*audio))

    async def script(conversation):
        await conversation.say("One two three four five six seven eight.")
        return conversation.history

    caller = Lagging([Line(babble(0.3, 120, ""), after_s=2.9)])
    assert converse(caller, script, [(3.0, "Stop.")])[0] == ev.Message("assistant", "One two three", True)


def test_events_that_nobody_reads_are_bounded_and_the_loss_is_reported():
    async def script(conversation):
        for _ in range(500):
            await conversation.say("")
        return [event async for event in conversation]

    events = converse(Caller([]), script)
    assert len(events) < 2005
    assert "not read in time" in events[0].text

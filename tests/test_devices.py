import asyncio
import json
import math
import sys
import types

import anyio
import numpy as np
import pytest

from voiceagent import Agent, Providers, VoiceAgentError
from voiceagent import events as ev
from voiceagent.audio.frames import Resampler, to_float
from voiceagent.clock import run_on_virtual_time
from voiceagent.profile_files import load_profile
from voiceagent.testing import ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import ScriptedASR, babble
from voiceagent.transports.device import Devices


class SoundCard(types.ModuleType):
    """Stands in for the `sounddevice` module, with devices that accept only their own format."""

    PortAudioError = OSError
    default = types.SimpleNamespace(device={"input": 0, "output": 1})

    def __init__(self):
        super().__init__("sounddevice")
        self.devices = [("Built-in Mic", 48000, 2, 0), ("Speakers", 44100, 0, 2), ("USB Array", 32000, 4, 0)]
        self.streams, self.played, self.host_api = {}, [], "ALSA"
        self.InputStream = lambda **options: self._open("input", **options)
        self.OutputStream = lambda **options: self._open("output", **options)

    def query_hostapis(self):
        return [{"name": "OSS"}, {"name": self.host_api}]

    def query_devices(self):
        keys = ("index", "hostapi", "name", "default_samplerate", "max_input_channels", "max_output_channels")
        return [dict(zip(keys, (index, 1, *device), strict=True)) for index, device in enumerate(self.devices)]

    def _open(self, kind, device, samplerate, channels, **options):
        _, rate, *native = self.devices[device]
        if (samplerate, channels) != (rate, max(native)):
            raise OSError("Invalid format")
        self.streams[kind] = types.SimpleNamespace(rate=rate, channels=channels, **options)
        return types.SimpleNamespace(start=lambda: None, close=lambda: self.streams.pop(kind))

    async def run(self, mic, seconds):
        """Calls back for each block, with 20 ms of buffer each way, and then falls dead."""
        status = types.SimpleNamespace(input_overflow=False, output_underflow=False)
        times = types.SimpleNamespace(currentTime=5, inputBufferAdcTime=4.98, outputBufferDacTime=5.02)
        source, sink = self.streams["input"], self.streams["output"]
        audio = np.pad(to_float(Resampler(16000, source.rate)(mic, last=True)), (0, seconds * source.rate))
        for block in audio[: seconds * source.rate // source.blocksize * source.blocksize].reshape(
            -1, source.blocksize
        ):
            await anyio.sleep(source.blocksize / source.rate)
            self.played.append(np.zeros((sink.blocksize, sink.channels), np.int16))
            sink.callback(self.played[-1], sink.blocksize, times, status)
            source.callback(np.tile(block[:, None], source.channels), len(block), times, status)


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", card := SoundCard())
    return card


def talk_until_unplugged(card, mic, seconds, record=None, **settings):
    events = []
    providers = Providers(ScriptedASR(lambda: [(0.7, "Hello.")], 100), ScriptedLLM("Good day."), ScriptedTTS())

    async def main():
        agent = Agent(providers=providers, settings={f"audio.{key}": value for key, value in settings.items()})
        async with agent, agent.converse(record=record) as conversation:
            await card.run(mic, seconds)
            async for event in conversation:
                events.append(event)

    with pytest.raises(VoiceAgentError, match=r"The microphone '.+' has stopped. Was it unplugged\?"):
        run_on_virtual_time(main)
    assert not card.streams
    return events


@pytest.mark.parametrize("name", ["", "usb"])
def test_devices_are_opened_in_their_own_format_and_their_buffers_are_counted(card, command, tmp_path, name):
    mic = np.pad(babble(0.3, 120, ""), (8000, 0))
    talk_until_unplugged(card, mic, 3, tmp_path, input_device=name)
    played = np.concatenate(card.played)
    assert np.array_equal(played[:, 0], played[:, 1])
    [turn] = json.loads(command("report", tmp_path, "--json")[1])["turns"]
    assert (turn["user"], turn["heard"]) == ("Hello.", "Good day.")
    # Both clocks start at the first callback: the microphone's 20 ms before it, the speaker's 20 ms after.
    at_the_speaker = np.flatnonzero(np.abs(played[:, 0]) > 328)[0] / 44.1 + 20
    assert turn["latency_ms"] == pytest.approx(at_the_speaker - (800 - 20), abs=12)
    assert turn["stages_ms"]["playback"] >= 20


@pytest.mark.parametrize(("api", "blocks"), [("Core Audio", 1), ("PulseAudio", 1), ("ALSA", 7), ("MME", 7)])
def test_the_microphone_gets_headroom_only_where_that_holds_no_audio_back(card, api, blocks):
    async def main():
        async with Devices(load_profile("default").audio).open():
            return card.streams["input"]

    card.host_api = api
    stream = anyio.run(main)
    assert math.ceil(stream.latency * stream.rate / stream.blocksize) == blocks


def test_a_microphone_of_pure_zeros_gets_one_warning(card):
    [notice] = talk_until_unplugged(card, np.zeros(1, np.int16), 10)
    assert isinstance(notice, ev.Notice)
    assert "'Built-in Mic' gives pure silence" in notice.text


@pytest.mark.parametrize("suspended_s", [4, 60])
@pytest.mark.parametrize("first_to_resume", ["input", "output"])
def test_a_suspended_process_is_not_an_unplugged_device(card, suspended_s, first_to_resume):
    providers = Providers(ScriptedASR(lambda: [(suspended_s + 2.7, "Hello.")], 100), ScriptedLLM("Hi."), ScriptedTTS())

    async def main():
        async with Agent(providers=providers) as agent, agent.converse() as conversation:
            await card.run(np.zeros(1, np.int16), 1)
            asyncio.get_running_loop().jumps.now += suspended_s  # no task or callback runs, as under SIGSTOP
            late_stream = card.streams["output" if first_to_resume == "input" else "input"]
            callback, late_stream.callback = late_stream.callback, lambda *_: None
            await card.run(np.zeros(1, np.int16), 1)
            late_stream.callback = callback
            await card.run(np.pad(babble(0.5, 120, ""), (8000, 0)), 3)
            return [message.text for message in conversation.history]

    assert run_on_virtual_time(main) == ["Hello.", "Hi."]


def test_a_speaker_that_stops_alone_ends_the_call(card):
    async def main():
        providers = Providers(ScriptedASR(list, 100), ScriptedLLM(), ScriptedTTS())
        async with Agent(providers=providers) as agent, agent.converse():
            card.streams["output"].callback = lambda *_: None
            await card.run(np.zeros(1, np.int16), 4)

    with pytest.raises(VoiceAgentError, match="The speaker 'Speakers' has stopped"):
        run_on_virtual_time(main)


def test_an_unknown_device_lists_the_known_ones(card, command):
    status, _, err = command("talk", "--set", "audio.input_device=Headset")
    assert status == 2
    assert "no microphone is called 'Headset'. Found: 'Built-in Mic', 'USB Array'." in err


def test_no_microphone_names_the_fix(card, command):
    card.devices = []
    status, _, err = command("talk")
    assert status == 1
    assert "No microphone was found. Plug one in" in err


def test_without_portaudio_the_fix_is_named_and_the_first_run_falls_back_on_the_demo(command, monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    status, _, err = command("talk")
    assert status == 1
    assert "apt install libportaudio2" in err
    _, _, err = command("talk", "--or-demo", "--set", "llm.model=./nowhere")
    assert "apt install libportaudio2" in err and "Running the demo instead" in err and "./nowhere" in err

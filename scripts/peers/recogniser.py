"""Deepgram's streaming protocol, simulated for real speech: every stretch of sound is the same sentence."""

import asyncio
import json

import numpy as np

WORDS = "I would like a large coffee with milk, please.".split()  # noqa: SIM905
FINAL_S = 0.1
_FRAME_S = 0.01
_SHORTEST_S = 0.1  # of sound; less is a click or a breath, and has no words
_INTERIM_S = 1.0
_QUIETEST = 0.003  # RMS: -50 dBFS
_BELOW_PEAK = 0.04  # -28 dB, because the recordings differ in loudness and in noise
_PEAK_DECAY = 0.998  # a frame
_MODEL = {"request_id": "r", "model_uuid": "m", "model_info": {"name": "n", "version": "1", "arch": "nova-3"}}


class Ear:
    """Tells sound from silence by energy. Times are seconds of audio."""

    def __init__(self, rate):
        self._frame_bytes = 2 * round(rate * _FRAME_S)
        self._buffer = b""
        self._peak = 0.0
        self.now = 0.0
        self.sounds = []  # the end of each loud frame that no final has covered

    def hear(self, data):
        self._buffer += data
        while len(self._buffer) >= self._frame_bytes:
            frame, self._buffer = self._buffer[: self._frame_bytes], self._buffer[self._frame_bytes :]
            level = np.frombuffer(frame, "<i2").std() / 32768
            self._peak = max(level, self._peak * _PEAK_DECAY)
            self.now += _FRAME_S
            if level > max(_QUIETEST, self._peak * _BELOW_PEAK):
                self.sounds.append(self.now)

    @property
    def length(self):
        """With the last part of a frame, since a client checks that a final covers all that it sent."""
        return self.now + len(self._buffer) / self._frame_bytes * _FRAME_S


class Stream:
    def __init__(self, socket):
        query = socket.query_params
        endpointing = query.get("endpointing", "true").lower().replace("true", "10")  # Deepgram's default
        self._endpointing_s = float("inf") if endpointing == "false" else int(endpointing) / 1000
        self._interims = query.get("interim_results", "").lower() == "true"
        self._socket = socket
        self._ear = Ear(int(query["sample_rate"]))
        self._start = self._reported = 0.0
        self._ended = None  # the last sound after which an endpoint fell due

    async def serve(self):
        await self._socket.accept()
        async with asyncio.TaskGroup() as finals:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                if message.get("bytes"):
                    await self._hear(message["bytes"], finals)
                elif (control := json.loads(message["text"])["type"]) == "Finalize":
                    finals.create_task(self._finalize(self._ear.length))
                elif control == "CloseStream":
                    return await self._socket.close()

    async def _hear(self, data, finals):
        ear = self._ear
        ear.hear(data)
        if not ear.sounds:
            self._reported = ear.now
        elif ear.now - ear.sounds[-1] >= self._endpointing_s:
            if self._ended != ear.sounds[-1]:
                self._ended = ear.sounds[-1]
                finals.create_task(self._endpoint(self._ended, ear.now))
        elif self._interims and ear.now - self._reported >= _INTERIM_S:
            await self._report(ear.now, WORDS[:4])

    async def _finalize(self, end):
        await asyncio.sleep(FINAL_S)
        await self._report(end, WORDS, is_final=True, from_finalize=True)

    async def _endpoint(self, last_sound, end):
        await asyncio.sleep(FINAL_S)
        # Energy dips inside words, where a real recogniser hears no pause. Sound that has come back was such a dip.
        if self._ear.sounds[-1:] == [last_sound]:
            await self._report(end, WORDS, is_final=True, speech_final=True)

    async def _report(self, end, words, **flags):
        start, end = self._start, max(self._start, end)
        sounds = [at for at in self._ear.sounds if at <= end]
        self._reported = end
        if flags.get("is_final"):
            self._start, self._ear.sounds = end, self._ear.sounds[len(sounds) :]
        timed = []
        if len(sounds) * _FRAME_S >= _SHORTEST_S:
            edges = np.linspace(sounds[0] - _FRAME_S, sounds[-1], len(words) + 1)
            timed = [
                {"word": w, "start": edges[n], "end": edges[n + 1], "confidence": 0.99} for n, w in enumerate(words)
            ]
        best = {"transcript": " ".join(word["word"] for word in timed), "confidence": 0.99, "words": timed}
        result = {"type": "Results", "channel_index": [0, 1], "start": start, "duration": end - start}
        result |= {"is_final": False, "speech_final": False, "from_finalize": False, **flags}
        await self._socket.send_json(result | {"channel": {"alternatives": [best]}, "metadata": _MODEL})

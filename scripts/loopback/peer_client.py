"""A caller over WebRTC, on aiortc as it comes."""

import asyncio
import contextlib
import json
from fractions import Fraction

import anyio
import av
import httpx2
import numpy as np
from aiortc import (
    MediaStreamTrack,
    RTCBundlePolicy,
    RTCConfiguration,
    RTCIceServer,
    RTCIceTransportPolicy,
    RTCPeerConnection,
    RTCSessionDescription,
)
from aiortc.mediastreams import MediaStreamError

from loopback.served import Client
from voiceagent.audio.frames import AUDIBLE, first_above

RATE = 48_000


class Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self):
        super().__init__()
        self.blocks, self._position = asyncio.Queue(), 0

    async def recv(self):
        frame = av.AudioFrame.from_ndarray((await self.blocks.get())[np.newaxis], layout="mono")
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), self._position
        self._position += frame.samples
        return frame


class PeerClient(Client):
    rate = RATE

    def __init__(self, configuration=None, labels=("oai-events",)):
        """Of its data channels, it uses the last."""
        super().__init__(None)
        servers = [RTCIceServer(**server) for server in (configuration or {}).get("iceServers", ())]
        policy = RTCIceTransportPolicy((configuration or {}).get("iceTransportPolicy", "all"))
        self.connection = RTCPeerConnection(RTCConfiguration(servers, policy, RTCBundlePolicy.MAX_BUNDLE))
        self.sounds = []  # the moment of each audible frame's first audible sample
        self.location = ""
        self.closed, self._opened = anyio.Event(), anyio.Event()
        self._microphone = Microphone()
        self.connection.addTrack(self._microphone)
        self.connection.on("connectionstatechange", self._note_state)
        *_, self.channel = None, *map(self.connection.createDataChannel, labels)
        if self.channel:
            self.channel.on("open", self._opened.set)
            self.channel.on("message", self._take_text)

    @classmethod
    @contextlib.asynccontextmanager
    async def calling(cls, url, key="", relay_only=False, **options):
        """`url` is that of `/v1/realtime/calls`."""
        headers = {"authorization": f"Bearer {key}"} if key else {}
        async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30) as http:
            configuration = (await http.get(httpx2.URL(url).join("ice"))).json()
            client = cls(configuration | ({"iceTransportPolicy": "relay"} if relay_only else {}), **options)
            async with client.offering() as offer:
                answer = (
                    await http.post(url, content=offer, headers={"content-type": "application/sdp"})
                ).raise_for_status()
                client.location = answer.headers["location"]
                async with client.talking(answer.text):
                    yield client

    @contextlib.asynccontextmanager
    async def offering(self):
        try:
            await self.connection.setLocalDescription()
            yield self.connection.localDescription.sdp
        finally:
            with anyio.CancelScope(shield=True):
                await self.connection.close()

    @contextlib.asynccontextmanager
    async def talking(self, answer):
        await self.connection.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        with anyio.fail_after(30):
            await self._opened.wait()
        tasks = [asyncio.create_task(job()) for job in (self._listen, self._speak)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def send(self, kind, **fields):
        self.channel.send(json.dumps({"type": kind, **fields}))

    async def tick(self, block):
        self._microphone.blocks.put_nowait(block)

    async def hears_the_agent(self, after=None):
        """Until a sound that is yet to come, or the one after so many."""
        count = len(self.sounds) if after is None else after
        with anyio.fail_after(30):
            while len(self.sounds) <= count:
                self._more = anyio.Event()
                await self._more.wait()

    def vanish(self):
        """As when its network is gone: nothing more leaves it."""
        for protocol in self.connection.sctp.transport.transport._connection._protocols:  # noqa: SLF001
            protocol.transport.sendto = lambda *_: None

    def _note_state(self):
        if self.connection.connectionState == "closed":
            self.closed.set()
        elif self.connection.connectionState == "connected" and not self.channel:
            self._opened.set()

    def _take_text(self, text):
        self.take(json.loads(text))
        self._more.set()

    async def _listen(self):
        receiver = self.connection.getReceivers()[0]
        with contextlib.suppress(MediaStreamError):
            while frame := await receiver.track.recv():
                if (first := first_above(frame.to_ndarray()[0, ::2], AUDIBLE)) is not None:
                    self.sounds.append(anyio.current_time() + first / RATE)
                    self._more.set()

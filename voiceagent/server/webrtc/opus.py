"""Opus for speech. aiortc's own codec neither conceals a lost packet nor protects against one."""

import av
import numpy as np

from voiceagent.audio.frames import Samples, silence
from voiceagent.server.webrtc.reorder import CLOCK_RATE, Packet
from voiceagent.transports.remote import LATE_S

_BIT_RATE = 40_000
# Each packet carries a rough copy of the one before, which a browser uses if that was lost.
_OPTIONS = {"application": "voip", "fec": "1", "packet_loss": "10", "compression_level": "5"}
_ONE_FRAME = 0xFC  # clears the frame count in a packet's first byte
_SHORTEST_FRAME = CLOCK_RATE // 400


class SpeechEncoder:
    def __init__(self, rate: int, frame_ms: int) -> None:
        self._codec = _mono(av.CodecContext.create("libopus", "w"), rate)
        self._codec.bit_rate = _BIT_RATE
        self._codec.options = {**_OPTIONS, "frame_duration": str(frame_ms)}

    def encode(self, samples: Samples, position: int) -> av.Packet[av.stream.Stream]:
        frame = av.AudioFrame.from_ndarray(samples[np.newaxis], layout="mono")
        frame.sample_rate = self._codec.sample_rate
        [packet] = self._codec.encode(frame)
        packet.pts = position
        return packet


class ConcealingDecoder:
    def __init__(self) -> None:
        self._codec = _mono(av.CodecContext.create("libopus", "r"), CLOCK_RATE)
        self._heard_until: float | None = None  # on the caller's clock
        self._lost_frame = b""

    def decode(self, packet: Packet) -> Samples:
        """With whatever is missing before it made up, so that the caller's words keep their places in time."""
        missing_s = 0 if self._heard_until is None else packet.sent - self._heard_until
        made_up = self._made_up(round(missing_s * CLOCK_RATE) if missing_s < LATE_S else 0)  # or silence has stood in
        samples = self._decoded(packet.payload)
        if len(samples):
            self._lost_frame = bytes([packet.payload[0] & _ONE_FRAME])  # one with no data asks Opus to conceal it
        self._heard_until = packet.sent + len(samples) / CLOCK_RATE
        return np.concatenate([made_up, samples])

    def _made_up(self, count: int) -> Samples:
        audio = silence(0)
        while count - len(audio) >= _SHORTEST_FRAME and len(frame := self._decoded(self._lost_frame)):
            audio = np.concatenate([audio, frame])
        return audio[: max(count, 0)]

    def _decoded(self, payload: bytes) -> Samples:
        """Nothing, if it is damaged. An empty packet would end the decoder."""
        try:
            frames = self._codec.decode(av.Packet(payload)) if payload else []
        except av.FFmpegError:
            frames = []
        return np.concatenate([silence(0), *(frame.to_ndarray()[0] for frame in frames)], dtype=np.int16)


def _mono(codec: av.CodecContext, rate: int) -> av.AudioCodecContext:
    assert isinstance(codec, av.AudioCodecContext)
    codec.layout, codec.format, codec.sample_rate = "mono", "s16", rate
    return codec

"""A call's audio on its way out and in, as aiortc sees it."""

from collections.abc import Callable

import anyio
import av
from aiortc import MediaStreamTrack, RTCRtpReceiver
from aiortc.rtp import RtpPacket

from voiceagent.audio.frames import Samples
from voiceagent.audio.playout import Playout
from voiceagent.clock import Alarm
from voiceagent.server.webrtc.opus import ConcealingDecoder, SpeechEncoder
from voiceagent.server.webrtc.reorder import Reorderer

now = anyio.current_time

_MOST_BEHIND_S = 0.1  # then silence that is overdue is skipped, since a burst of it would only delay the next reply
_TIMER_ERROR_S = 0.001
_JITTER_BUFFER = "_RTCRtpReceiver__jitter_buffer"


class OutgoingTrack(MediaStreamTrack):
    """Sends what is played in real time, and silence between, so that the caller's buffer stays settled."""

    kind = "audio"

    def __init__(self, rate: int, frame_ms: int) -> None:
        super().__init__()
        self.playout = Playout(rate)
        self._encoder = SpeechEncoder(rate, frame_ms)
        self._frame = rate * frame_ms // 1000
        self._start: float | None = None
        self._position = 0

    async def recv(self) -> av.Packet[av.stream.Stream]:
        rate = self.playout.rate
        self._start = self._start or now()
        due = self._start + self._position / rate
        if now() < due:  # what is overdue goes at once: a busy loop may turn less often than packets are due
            await anyio.sleep_until(due)
        if now() - due > _MOST_BEHIND_S and not self.playout.has_audio:
            self._position += int((now() - due) * rate) // self._frame * self._frame
        samples, _ = self.playout.pull(self._frame, due)
        packet = self._encoder.encode(samples, self._position)
        self._position += self._frame
        return packet


class IncomingTrack:
    """Takes the place of a receiver's jitter buffer, which holds 80 ms back, and stops for 320 ms at each loss."""

    def __init__(self, receiver: RTCRtpReceiver, hear: Callable[[Samples], None]) -> None:
        self.packets = Reorderer()
        self._decoder = ConcealingDecoder()
        self._hear = hear
        self._overdue = Alarm()
        getattr(receiver, _JITTER_BUFFER)  # aiortc has no public way in; this fails aloud if it is ever renamed
        setattr(receiver, _JITTER_BUFFER, self)

    def add(self, packet: RtpPacket, retransmitted: bool = False) -> tuple[bool, list[object]]:
        """Leaves aiortc nothing to decode."""
        self.packets.add(packet.sequence_number, packet.timestamp, packet.payload, now())
        self._pass_on()
        return False, []

    async def give_up_on_late_packets(self) -> None:
        while True:
            await self._overdue.wait()
            self._pass_on()

    def _pass_on(self) -> None:
        for packet in self.packets.due(now() + _TIMER_ERROR_S):
            self._hear(self._decoder.decode(packet))
        self._overdue.set(self.packets.deadline)

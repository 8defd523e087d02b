"""One caller's peer connection, as a link that a `Wire` can use."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

import anyio
from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCIceTransportPolicy,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)

from voiceagent.audio.frames import Samples
from voiceagent.clock import Signal
from voiceagent.errors import BadInput, VoiceAgentError, log
from voiceagent.events import NetworkMeasured
from voiceagent.server.realtime.narrator import RATE, error_event
from voiceagent.server.webrtc.ice import TURN_SECRET_ENV
from voiceagent.server.webrtc.media import IncomingTrack, OutgoingTrack
from voiceagent.server.webrtc.reorder import CLOCK_RATE
from voiceagent.server.wire import Json, PastLimit, TrackAudio

now = anyio.current_time

_LABEL = "oai-events"
_CONNECT_S = 15
_BETTER_CHANNEL_S = 0.3
_VANISHED_S = 20
_MEASURE_S = 2
_PLAY_OUT_S = 0.3  # of the last words, which are still on their way when the call ends
_SEND_AHEAD = 2**16
_MOST_UNREAD = 8 * 2**20  # a data channel cannot be told to wait
_LEAST_SIZE = 256  # that any message counts for


class Peer:
    def __init__(self, offer: str, configuration: Json) -> None:
        self._offer = offer
        # A list, even an empty one, keeps aiortc from its built-in public STUN server.
        servers = [RTCIceServer(**server) for server in configuration["iceServers"]]
        policy = RTCIceTransportPolicy(configuration["iceTransportPolicy"])
        self._wants_a_relay = any(server.credential for server in servers)
        self._connection = RTCPeerConnection(RTCConfiguration(servers, policy, RTCBundlePolicy.MAX_BUNDLE))
        self._connection.on("datachannel", self._use_channel)
        self._connection.on("connectionstatechange", self._note_state)
        outgoing = OutgoingTrack(RATE, _frame_ms_for(offer))
        self.playout = outgoing.playout
        audio = self._connection.addTransceiver(outgoing)
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        audio.setCodecPreferences([codec for codec in codecs if codec.mimeType == "audio/opus"])
        self._incoming = IncomingTrack(audio.receiver, self._take_audio)
        self._channel: RTCDataChannel | None = None
        self._unread: deque[str | bytes | TrackAudio] = deque()
        self._unread_size = 0
        self._changed = Signal()
        self._has_gone = False

    async def answer(self) -> str:
        try:
            await self._connection.setRemoteDescription(RTCSessionDescription(self._offer, "offer"))
            for transceiver in self._connection.getTransceivers():
                if transceiver.kind != "audio":
                    transceiver.direction = "inactive"  # or aiortc decodes it all, and keeps it for a reader
            answer = await self._connection.createAnswer()
        except Exception as error:  # aiortc's parser raises whatever its code meets
            raise BadInput(f"the offer cannot be used: {str(error)[:200] or 'it is not valid SDP'}") from None
        await self._connection.setLocalDescription(answer)
        sdp = self._connection.localDescription.sdp
        if self._wants_a_relay and " typ relay" not in sdp:
            log.warning("The TURN server gave no relay: check webrtc.turn, and %s.", TURN_SECRET_ENV)
        if "a=candidate:" not in sdp:
            raise VoiceAgentError("the server has no address at which WebRTC can reach it")
        return sdp

    async def tend(self) -> None:
        """For as long as the call lasts."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._incoming.give_up_on_late_packets)
            tasks.start_soon(self._notice_vanishing)

    def hang_up(self) -> None:
        """As if the caller had."""
        self._has_gone = True
        self._changed.wake()

    async def release(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._connection.close()

    async def opened(self) -> None:
        with anyio.move_on_after(_CONNECT_S):
            await self._until(self._is_open)
        with anyio.move_on_after(_BETTER_CHANNEL_S):
            await self._until(lambda: not self._channel or self._channel.label == _LABEL)
        if self._has_gone or not self._is_open():
            self.hang_up()
            raise PastLimit("not_connected", "No WebRTC connection was made.")

    async def send(self, text: str) -> None:
        if not (channel := self._channel):
            return  # a client may want only the audio
        await self._until(lambda: channel.bufferedAmount <= _SEND_AHEAD)
        if self._has_gone or channel.readyState != "open":
            raise ConnectionError
        try:
            channel.send(text)
        except ValueError as error:
            channel.send(json.dumps(error_event("server_event_too_large", f"{error}.")))

    async def receive(self) -> str | bytes | TrackAudio | None:
        await self._until(lambda: bool(self._unread))
        if self._unread_size > _MOST_UNREAD:
            raise PastLimit("rate_limit_exceeded", f"Over {_MOST_UNREAD} bytes were waiting to be read.")
        if self._has_gone:
            return None
        self._unread_size -= _size_of(self._unread[0])
        return self._unread.popleft()

    async def close(self, why: PastLimit | None) -> None:
        if self._has_gone or not self._is_open():
            return
        await anyio.sleep(_PLAY_OUT_S)
        if channel := self._channel:
            channel.close()  # the caller's answer shows that it has all the events
            await self._until(lambda: channel.readyState == "closed")

    async def keep_measuring(self, tell: Callable[[NetworkMeasured], None]) -> None:
        while True:
            report = await self._connection.getStats()
            if pair := _selected_pair(report):
                tell(self._measured(report, pair))
            await anyio.sleep(_MEASURE_S)

    def _measured(self, report: dict[str, Any], pair: Any) -> NetworkMeasured:
        by_type = {stats.type: stats for stats in report.values()}
        theirs, ours, ours_there = map(by_type.get, ("inbound-rtp", "outbound-rtp", "remote-inbound-rtp"))
        rtt_s = (ours_there and ours_there.roundTripTime) or pair.currentRoundTripTime
        return NetworkMeasured(
            now(),
            path="relay" if _is_relayed(report, pair) else "direct",
            rtt_s=None if rtt_s is None else round(max(rtt_s, 0), 4),
            jitter_s=round(theirs.jitter, 4) if theirs else 0,
            received=self._incoming.packets.received,
            lost=self._incoming.packets.lost,
            buffer_s=round(self._incoming.packets.spread_s, 4),
            sent=ours.packetsSent if ours else 0,
            sent_lost=max(ours_there.packetsLost, 0) if ours_there else None,
        )

    async def _notice_vanishing(self) -> None:
        """Even a muted caller answers ICE's checks, every five seconds."""
        signs, last_sign = 0, now()
        while now() - last_sign < _VANISHED_S:
            await anyio.sleep(_MEASURE_S)
            pair = _selected_pair(await self._connection.getStats())
            if pair and signs != pair.packetsReceived + pair.responsesReceived:
                signs, last_sign = pair.packetsReceived + pair.responsesReceived, now()
        self.hang_up()

    def _is_open(self) -> bool:
        return self._connection.connectionState == "connected" and bool(self._channel or not self._connection.sctp)

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Or until the caller has gone."""
        await self._changed.until(lambda: self._has_gone or condition())

    def _use_channel(self, channel: RTCDataChannel) -> None:
        """Some clients give theirs another label, so the first will do."""
        if self._channel:
            if self._channel.label == _LABEL or channel.label != _LABEL:
                return
            self._channel.remove_all_listeners()
        self._channel = channel
        channel.bufferedAmountLowThreshold = _SEND_AHEAD
        channel.on("message", self._take)
        channel.on("bufferedamountlow", self._changed.wake)
        channel.on("close", self.hang_up)
        self._changed.wake()

    def _note_state(self) -> None:
        if self._connection.connectionState in ("failed", "closed"):
            self.hang_up()
        self._changed.wake()

    def _take_audio(self, samples: Samples) -> None:
        self._take(TrackAudio(samples, CLOCK_RATE))

    def _take(self, message: str | bytes | TrackAudio) -> None:
        if self._unread_size <= _MOST_UNREAD:
            self._unread.append(message)
            self._unread_size += _size_of(message)
        self._changed.wake()


def _frame_ms_for(offer: str) -> int:
    """Browsers ask for error correction, and buffer by time. aiortc does not, and holds four packets back."""
    return 20 if "useinbandfec=1" in offer else 10


def _size_of(message: str | bytes | TrackAudio) -> int:
    return _LEAST_SIZE + (message.samples.nbytes if isinstance(message, TrackAudio) else len(message))


def _is_relayed(report: dict[str, Any], pair: Any) -> bool:
    """A relay behind our own NAT sends from another address than the one offered, but from the same port."""
    ours, theirs = report[pair.localCandidateId], report[pair.remoteCandidateId]
    offered = (stats for stats in report.values() if stats.type == "remote-candidate")
    relay_ports = {candidate.port for candidate in offered if candidate.candidateType == "relay"}
    return ours.candidateType == "relay" or (theirs.candidateType in ("relay", "prflx") and theirs.port in relay_ports)


def _selected_pair(report: dict[str, Any]) -> Any:
    transports = (stats for stats in report.values() if stats.type == "transport")
    return next((report[each.selectedCandidatePairId] for each in transports if each.selectedCandidatePairId), None)

"""Twilio Media Streams: 8 kHz mu-law both ways, with a mark after each piece to learn what has been played."""

import base64
import re
from collections.abc import Mapping
from functools import partial
from urllib.parse import urlsplit
from xml.sax.saxutils import escape, quoteattr

import anyio
import httpx2
from starlette.requests import HTTPConnection

from voiceagent.analysis.turns import Turn
from voiceagent.audio.frames import Samples
from voiceagent.audio.pcm import from_mulaw, to_mulaw
from voiceagent.clock import in_thread
from voiceagent.core.conversation import Identity
from voiceagent.core.graph import Graph
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.events import KEYS, Event
from voiceagent.net.endpoint import LOOPBACK
from voiceagent.profile import Profile
from voiceagent.server.identity import filter_parameters
from voiceagent.server.twilio_signature import auth_token, public_address
from voiceagent.server.waiting import Announcement
from voiceagent.server.wire import Json, PastLimit, Wire
from voiceagent.transports.remote import Remote

BUSY = '<Response><Reject reason="busy"/></Response>'
_RATE = 8000
_PIECE = _RATE * 60 // 1000
_START_WITHIN_S = 5
_TRANSFER_WITHIN_S = 10
_PASSED_ON = {"From": "from", "To": "to", "CallSid": "call_sid", "AnsweredBy": "answered_by"}
_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def answer(webhook: HTTPConnection, fields: Mapping[str, str]) -> str:
    """A stream's address can have no query, so what the webhook knows of the caller goes in its parameters."""
    stream = _quote_attribute(f"wss://{public_address(webhook).removesuffix('voice')}stream")
    known = {name: fields[field] for field, name in _PASSED_ON.items() if field in fields}
    caller = filter_parameters({**known, **webhook.query_params} | known)  # first, so the count limit spares them
    parameters = "".join(
        f"<Parameter name={_quote_attribute(name)} value={_quote_attribute(value)}/>" for name, value in caller.items()
    )
    return f"<Response><Connect><Stream url={stream}>{parameters}</Stream></Connect></Response>"


def _quote_attribute(text: str) -> str:
    return quoteattr(_sanitize_xml_text(text))


def _sanitize_xml_text(text: str) -> str:
    """Replace the characters that XML cannot represent. Removing them could turn one caller's name into another's."""
    return _INVALID_XML_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)


class Twilio:
    guest = None

    def __init__(self, wire: Wire, profile: Profile, recorded: bool) -> None:
        self.remote = Remote(self, _RATE, reports=True, keep_speaker=recorded)
        self.transfers = self.hold = self
        self._wire = wire
        self._api = profile.serve.twilio_api
        self._stream = self._account = self._call = ""
        self._clears = self._sent = 0

    @staticmethod
    def farewell(why: PastLimit) -> None:
        """A telephone cannot be told."""

    async def begin(self) -> Identity:
        with anyio.move_on_after(_START_WITHIN_S):
            async for message in self._wire.messages():
                match message:
                    case {"start": {"streamSid": str(stream), "mediaFormat": {"encoding": "audio/x-mulaw"}} as start}:
                        self._stream = stream[:100]
                        self._account, self._call = str(start.get("accountSid", "")), str(start.get("callSid", ""))
                        parameters = start.get("customParameters")
                        return Identity(filter_parameters(parameters) if isinstance(parameters, dict) else {})
        raise PastLimit("no_start", "No start message for a mu-law stream came.")

    def attach_graph(self, graph: Graph) -> None:
        """Do nothing, because a phone call has no settings of its own."""

    async def transfer(self, number: str) -> None:
        """A stream cannot do this itself, so the call is given new instructions through the REST API."""
        if not self._api:
            raise BadInput('to transfer calls, set serve.twilio_api to "https://api.twilio.com"')
        if not (self._account.isalnum() and self._call.isalnum()):
            raise VoiceAgentError("the call cannot be transferred: its stream did not name its account and call")
        noun = "Sip" if number.startswith("sip:") else "Number"
        twiml = f"<Response><Dial><{noun}>{escape(_sanitize_xml_text(number))}</{noun}></Dial></Response>"
        url = f"{self._api}/2010-04-01/Accounts/{self._account}/Calls/{self._call}.json"
        may_use_proxy = urlsplit(url).hostname not in LOOPBACK
        new_client = partial(httpx2.AsyncClient, timeout=_TRANSFER_WITHIN_S, trust_env=may_use_proxy)
        try:
            async with await in_thread(new_client) as client:  # its TLS context is slow to make
                response = await client.post(url, data={"Twiml": twiml}, auth=(self._account, auth_token()))
        except httpx2.HTTPError as error:
            raise VoiceAgentError(f"the transfer failed: {type(error).__name__} at {self._api}") from None
        if not response.is_success:
            raise VoiceAgentError(f"the transfer failed: {self._api} answered {response.status_code}")

    async def handle(self, message: Json, graph: Graph) -> None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)} as media} if media.get("track") != "outbound":
                try:
                    audio = from_mulaw(base64.b64decode(payload, validate=True))
                except ValueError:
                    raise BadInput("a payload is not base64") from None
                self.remote.hear(audio, _RATE)
            # A clear returns the unplayed marks too, but they carry the old count.
            case {"event": "mark", "mark": {"name": str(name)}} if found := re.fullmatch(r"(\d{1,9}):(\d{1,9})", name):
                self.remote.played(int(found[1]), int(found[2]))
            case {"event": "dtmf", "dtmf": {"digit": str(key)}} if key in set(KEYS):
                graph.ear.press(key)
            case {"event": "stop"}:
                self.remote.end()

    def send_audio(self, reply: int, position: int, samples: Samples) -> None:
        for start in range(0, len(samples), _PIECE):
            piece = to_mulaw(samples[start : start + _PIECE])
            self._sent += len(piece)
            self._send("media", media={"payload": base64.b64encode(piece).decode()})
            self._send("mark", mark={"name": f"{self._clears}:{self._sent}"})

    def send_clear(self, count: int) -> None:
        self._clears, self._sent = count, 0
        self._send("clear")

    def keeps(self, message: Json) -> bool:
        return message.get("event") == "stop"

    def show_place(self, place: int) -> None:
        """A telephone hears the announcement instead."""

    def announce(self, announcement: Announcement) -> bool:
        self._send("media", media={"payload": base64.b64encode(to_mulaw(announcement.at(_RATE))).decode()})
        return True

    def notify(self, event: Event) -> None:
        """A telephone has nothing to show events on."""

    def show_turn(self, turn: Turn) -> None:
        """Nor a turn's timing."""

    def _send(self, event: str, **fields: Json) -> None:
        self._wire.send({"event": event, "streamSid": self._stream, **fields})

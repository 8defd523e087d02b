"""Calls over WebRTC with a stock aiortc client, over real sockets: on virtual time, unless coturn takes part."""

import asyncio
import base64
import hmac
import json
import socket
import time

import anyio
import httpx2
import openai
import pytest
from call_page_rig import turn_server
from loopback import coturn, served
from loopback.peer_client import PeerClient
from openai.types.realtime import ClientSecretCreateResponse, RealtimeServerEvent
from pydantic import TypeAdapter

from voiceagent import Conversation
from voiceagent import events as ev
from voiceagent.clock import await_foreign, run_on_virtual_time
from voiceagent.errors import BadInput
from voiceagent.recording.reader import Recording
from voiceagent.server import App
from voiceagent.server.webrtc.offer import read_offer
from voiceagent.testing import replay

COUNT = "One two three four five six seven eight nine ten."
CALLS, SECRETS = "/v1/realtime/calls", "/v1/realtime/client_secrets"
HEARD = "conversation.item.input_audio_transcription.completed"
WORD, DONE = "response.output_audio_transcript.delta", "response.done"
OWNER = {"authorization": "Bearer the token"}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.delenv("VOICEAGENT_TOKEN", raising=False)
    monkeypatch.setenv("VOICEAGENT_TURN_SECRET", coturn.SECRET)


def serve(script, settings=None, record=None, real_time=False, reply=lambda messages: [COUNT], **options):
    """Gives the LLM's prompts."""
    app = App(agent := served.agent(reply, settings, **options), record=record)

    async def main():
        async with (
            served.serving(app) as url,
            httpx2.AsyncClient(base_url=url, trust_env=False, verify=False) as http,
        ):
            await script(url, http, app)

    anyio.run(main) if real_time else run_on_virtual_time(main)
    return [[message.text for message in messages] for messages, _ in agent.assembly.given["llm"].requests]


async def interrupt_a_reply(client):
    client.say("book it.")
    for _ in range(4):
        await client.next(WORD)
    client.say("and stop.")
    assert (await client.next(DONE))["response"]["status"] == "cancelled"
    await client.next("output_audio_buffer.cleared")
    await client.next("output_audio_buffer.started")
    await await_foreign(client.hears_the_agent())  # it decodes in a thread


def the_call(folder):
    [call] = folder.iterdir()
    assert list(replay(call).lines()) == []
    return Recording(call)


def measurements(recording):
    return [event for event in recording.events if isinstance(event, ev.NetworkMeasured)]


async def until_free(app):
    with anyio.fail_after(60):
        while app.slots.served:
            await anyio.sleep(0.1)


def test_a_call_with_an_interruption_keeps_what_was_heard_and_replays(tmp_path, command):
    async def script(url, http, app):
        async with PeerClient.calling(f"{url}{CALLS}?name=Ann") as client:
            await interrupt_a_reply(client)
            await client.next("output_audio_buffer.stopped")
        await until_free(app)
        for event in client.events:
            TypeAdapter(RealtimeServerEvent).validate_python(event)
        assert client.all("response.output_audio.delta") == []
        metrics = (await http.get("/metrics")).text
        assert "voiceagent_latency_seconds_count 2.0" in metrics and 'measure="jitter",path="direct"' in metrics

    *_, (_, first, heard, second) = serve(script, record=tmp_path)
    assert (first, second, COUNT.startswith(heard), 4 <= len(heard.split()) <= 5) == ("book it.", "and stop.", 1, 1)
    recording = the_call(tmp_path)
    last = measurements(recording)[-1]
    assert (recording.header.caller, last.path, last.lost, last.received > 200) == ({"name": "Ann"}, "direct", 0, True)
    assert "WebRTC, direct: round trip" in " ".join(command("report", tmp_path)[1].split())
    network = json.loads(command("report", tmp_path, "--json")[1])["calls"][0]["network"]
    assert (network["path"], network["loss_in"], network["loss_out"]) == ("direct", 0, 0)


def test_through_coturn_if_either_side_must_and_directly_if_neither_does(tmp_path):
    def at_length(messages):
        return [COUNT] * 20

    async def call(url, relay_only):
        async with PeerClient.calling(f"{url}{CALLS}?voiceagent=1", relay_only=relay_only) as client:
            await interrupt_a_reply(client)
            return (await client.next("voiceagent.network"))["path"]

    async def script(url, http, app):
        forced = App(served.agent(at_length, settings | {"webrtc.relay_only": True}), record=tmp_path)
        async with served.serving(forced) as forced_url:
            paths = await asyncio.gather(call(url, False), call(url, True), call(forced_url, False))
        assert paths == ["direct", "relay", "relay"]

    with turn_server() as turn:
        serve(script, settings := {"webrtc.turn": [turn]}, real_time=True, reply=at_length)
    assert {each.path for each in measurements(the_call(tmp_path))} == {"relay"}


def test_by_default_no_name_is_looked_up_and_no_other_machine_is_sent_to(monkeypatch):
    async def script(url, http, app):
        assert (await http.get("/v1/realtime/ice")).json() == {"iceServers": [], "iceTransportPolicy": "all"}
        client = PeerClient()
        async with client.offering() as offer:
            hidden = "a=candidate:9 1 udp 2113937151 0f9e8d7c-1a2b.local 50000 typ host\r\na=end-of-candidates"
            answer = await http.post(CALLS, content=offer.replace("a=end-of-candidates", hidden))
            async with client.talking(answer.text):
                await client.next("session.created")
        assert {host for host, *_ in addresses} <= {line.split()[4] for line in offer.splitlines() if "typ " in line}

    def send_here_only(self, data, address):
        addresses.append(address)
        with socket.socket(self.family, self.type) as probe:
            probe.bind((address[0], 0))  # fails unless it is this machine's
        return sendto(self, data, address)

    addresses, sendto = [], socket.socket.sendto
    monkeypatch.setattr(socket.socket, "sendto", send_here_only)
    monkeypatch.setattr(socket, "gethostbyname", lambda name: addresses.append((name,)))
    serve(script)


def test_turn_credentials_are_coturns_and_outlast_the_longest_call(monkeypatch):
    async def script(url, http, app):
        stun, turn = (await http.get("/v1/realtime/ice")).json()["iceServers"]
        signature = hmac.digest(coturn.SECRET.encode(), turn["username"].encode(), "sha1")
        assert (stun, base64.b64decode(turn["credential"])) == ({"urls": ["stun:127.0.0.1"]}, signature)
        assert 3600 < int(turn["username"].split(":")[0]) - time.time() < 7200

    serve(script, settings := {"webrtc.stun": ["stun:127.0.0.1"], "webrtc.turn": ["turn:127.0.0.1"]})
    with pytest.raises(BadInput, match="out of range"):
        serve(script, {"webrtc.turn": ["turn:127.0.0.1:99999?transport=tcp"]})
    monkeypatch.delenv("VOICEAGENT_TURN_SECRET")
    with pytest.raises(BadInput, match="VOICEAGENT_TURN_SECRET"):
        serve(script, settings)


def test_openais_sdk_gets_a_secret_and_makes_a_call_with_it(monkeypatch, tmp_path):
    async def script(url, http, app):
        backend = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="the token", http_client=http)
        secret = await backend.realtime.client_secrets.create(session={"type": "realtime", "instructions": "Sé breve."})
        ClientSecretCreateResponse.model_validate(secret.to_dict())
        page, client = backend.with_options(api_key=secret.value), PeerClient()
        async with client.offering() as offer:
            session = {"type": "realtime", "output_modalities": ["text"]}
            answer = await page.realtime.calls.create(sdp=offer, session=session, extra_query={"who": secret.value})
            async with client.talking(answer.text):
                client.say("book it.")
                assert (await client.next("response.output_text.done"))["text"] == COUNT
                await page.realtime.calls.hangup(answer.response.headers["location"].split("/")[-1])
                await client.closed.wait()
        protocols = ["realtime", f"openai-insecure-api-key.{secret.value}"]
        async with served.Client.calling(f"{url}/v1/realtime", subprotocols=protocols) as client:
            assert (await client.next("session.updated"))["session"]["instructions"] == "Sé breve."

    monkeypatch.setenv("VOICEAGENT_TOKEN", "the token")
    assert serve(script, record=tmp_path) == [["Sé breve.", "book it."]]
    assert [Recording(call).header.caller for call in tmp_path.iterdir()] == [{}, {}]


def test_a_secret_only_makes_calls_and_only_until_it_expires(monkeypatch):
    async def status(http, key, method="GET", path="/v1/realtime/ice", **headers):
        return (await http.request(method, path, headers={"authorization": f"Bearer {key}", **headers})).status_code

    async def script(url, http, app):
        secret = (await http.post(SECRETS, headers=OWNER, json={"expires_after": {"seconds": 10}})).json()["value"]
        assert [await status(http, key) for key in (secret, secret[:-1], f"ek_A{secret[4:]}", "x")] == [200, *[401] * 3]
        assert [await status(http, secret, *request) for request in (("POST", SECRETS), ("GET", "/metrics"))] == [
            401
        ] * 2
        assert await status(http, secret, origin="https://other.example") == 403
        assert await status(http, "x", "POST", CALLS) == await status(http, "x", "POST", f"{CALLS}/x/hangup") == 401
        for order in ({"expires_after": {"seconds": 9}}, {"session": {"tools": 1}}, [], {"session": unpackable}):
            assert (await http.post(SECRETS, headers=OWNER, json=order)).status_code == 400
        later = time.time() + 11
        monkeypatch.setattr(time, "time", lambda: later)
        assert await status(http, secret) == 401
        assert await status(http, secret, "POST", f"{CALLS}/x/hangup") == 404

    unpackable = {"instructions": "".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(5000))}
    monkeypatch.setenv("VOICEAGENT_TOKEN", "the token")
    serve(script)


@pytest.mark.parametrize(("origin", "allowed"), [("https://listed.example", True), ("https://other.example", False)])
def test_only_a_listed_origin_may_call_and_read_the_answer(origin, allowed):
    async def script(url, http, app):
        asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        assert (await http.options(CALLS, headers={"origin": origin, **asking})).is_success == allowed
        async with PeerClient().offering() as offer:
            answer = await http.post(CALLS, content=offer, headers={"origin": origin})
        assert (answer.status_code, "access-control-allow-origin" in answer.headers) == (
            201 if allowed else 403,
            allowed,
        )

    serve(script, {"serve.origins": ["https://listed.example"]})


def test_a_bad_offer_is_told_why_and_holds_no_place():
    async def script(url, http, app):
        async with PeerClient().offering() as offer:
            for body, status, cause in (
                ("", 400, "SDP offer"),
                ('{"sdp": 1}', 400, "SDP offer"),
                (offer.replace("opus", "speex"), 400, "Opus"),
                (offer.replace("a=ice-pwd", "a=no"), 400, "password"),
                (offer.replace("a=fingerprint:sha-256 ", "a=fingerprint:"), 400, "cannot be used"),
                (offer + "m=video 9 UDP/TLS/RTP/SAVPF 97\r\n" * 3, 400, "sections"),
                (offer + "a=ssrc:1 cname:x\r\n" * 1000, 400, "1000 lines"),
                (offer + "a=rtcp-fb:* nack\u2028" * 1000, 400, "1000 lines"),
                (offer + "a=x:" + "x" * 2**16, 400, "65536 bytes"),
                (offer + " " * 2**19, 413, "bytes"),
            ):
                answer = await http.post(CALLS, content=body)
                assert (answer.status_code, cause in answer.json()["error"]["message"]) == (status, True)
            assert app.slots.served == []
            assert (await http.post(CALLS, content="\ufeff" + offer.replace("\r", "").strip())).status_code == 201

    serve(script)


@pytest.mark.parametrize(
    ("boundary", "body", "cause"),
    [
        ("", b"--b--", "boundary"),
        ("; boundary=b", b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\nx\r\n' * 9000, "8 fields"),
        ("; boundary=b", b"--b\r\n" + b"Content-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\n" * 2000, "SDP offer"),
        ('; boundary="b"', b"--b\nContent-Disposition: form-data; name=sdp\n\n" + b"a=x\n" * 1001 + b"--b--", "lines"),
    ],
    ids=["no boundary", "many parts", "nested parts", "long offer"],
)
def test_form_past_its_limits_is_bad_input(boundary, body, cause):
    with pytest.raises(BadInput, match=cause):
        read_offer(f"multipart/form-data{boundary}", body)


def test_offers_that_come_together_get_only_the_places_there_are_and_lose_them_if_they_never_connect():
    async def script(url, http, app):
        async with PeerClient().offering() as offer:
            answers = await asyncio.gather(*(http.post(CALLS, content=offer) for _ in range(4)))
        assert sorted(answer.status_code for answer in answers) == [201, 201, 503, 503]
        await http.post(next(each for each in answers if each.is_success).headers["location"] + "/hangup")
        await anyio.sleep(0.1)
        assert len(app.slots.served) == 1
        await anyio.sleep(15)
        assert 'refused_total{reason="not_connected"} 2.0' in (await http.get("/metrics")).text
        assert app.slots.served == []

    serve(script, {"serve.max_conversations": 2})


def test_a_caller_in_line_hears_the_notice_and_is_served_when_the_other_vanishes():
    async def script(url, http, app):
        async with PeerClient.calling(url + CALLS) as first, PeerClient.calling(url + CALLS) as second:
            await await_foreign(second.hears_the_agent())
            first.vanish()
            await until_served(app, app.slots.waiting[0])
            second.say("book it.")
            assert (await second.next(HEARD))["transcript"] == "book it."

    async def until_served(app, call):
        with anyio.fail_after(25):
            while call not in app.slots.served:
                await anyio.sleep(0.5)

    serve(script, {"serve.max_conversations": 1, "serve.max_waiting": 1})


def test_a_limit_ends_the_call_with_its_reason():
    async def script(url, http, app):
        async with PeerClient.calling(url + CALLS) as client:
            assert (await client.next("error"))["error"]["code"] == "session_expired"
            await client.closed.wait()
        async with PeerClient.calling(url + CALLS) as client:
            await app.drain(0)
            assert (await client.next("error"))["error"]["code"] == "server_draining"

    serve(script, {"serve.max_minutes": 0.01})


def test_push_to_talk_takes_the_tracks_audio_and_the_client_can_cut_a_reply_off():
    async def script(url, http, app):
        async with PeerClient.calling(url + CALLS) as client:
            law = {"format": {"type": "audio/pcmu"}}  # is not the track's
            await client.send(
                "session.update", session={"audio": {"input": law | {"turn_detection": None}, "output": law}}
            )
            client.say("book it.")
            await anyio.sleep_until(client.speech_end + 0.2)
            await client.send("input_audio_buffer.commit"), await client.send("response.create")
            assert (await client.next(HEARD))["transcript"] == "book it."
            await client.next(WORD)
            await client.send("output_audio_buffer.clear")
            await client.next("output_audio_buffer.cleared", within_s=0.1)
            await client.send("input_audio_buffer.append", track=[[1], 1])
            assert (await client.next("error"))["error"]["code"] == "invalid_value"

    serve(script)


def test_a_client_with_no_data_channel_is_answered_and_the_agent_can_hang_up():
    async def greet_and_leave(conversation: Conversation):
        await conversation.say("Goodbye now.")
        await conversation.hang_up()

    async def script(url, http, app):
        async with PeerClient.calling(url + CALLS, labels=()) as client:
            await client.closed.wait()
            await await_foreign(client.hears_the_agent(after=0))

    serve(script, on_start=greet_and_leave)


@pytest.mark.parametrize("labels", [["chat", "oai-events"], ["response"]])
def test_video_is_declined_and_events_go_to_the_channel_that_is_meant(labels):
    async def script(url, http, app):
        client = PeerClient(labels=labels)
        client.connection.addTransceiver("video")
        async with client.offering() as offer:
            answer = (await http.post(CALLS, content=offer)).text
            async with client.talking(answer):
                await client.next("session.created")
        assert "a=inactive" in answer.partition("m=video")[2]

    serve(script)


def test_a_latency_includes_the_delay_that_the_client_reports():
    async def script(url, http, app):
        async with PeerClient.calling(f"{url}{CALLS}?voiceagent=1") as client:
            latencies = []
            for delay_ms in (0, 300):
                await client.send("voiceagent.delay", delay_ms=delay_ms)
                client.say("book it.")
                latencies.append((await client.next("voiceagent.turn"))["latency_ms"])
                await client.next(DONE)
        assert latencies[1] - latencies[0] > 150  # the round trip is aiortc's, in real time

    serve(script, reply=lambda messages: ["Yes."])


def test_switched_off_it_says_so():
    async def script(url, http, app):
        for answer in (await http.get("/v1/realtime/ice"), await http.post(CALLS)):
            assert (answer.status_code, "webrtc.enabled" in answer.text) == (501, True)

    serve(script, {"webrtc.enabled": False})

"""What each credential lets a client claim and change, over real sockets on virtual time."""

import base64
import hmac
import json
import zlib
from types import SimpleNamespace
from urllib.parse import quote
from xml.etree import ElementTree

import anyio
import httpx2
import pytest
from loopback import served
from loopback.peer_client import PeerClient
from test_realtime import AUDIO, COUNT, DONE, typed
from test_realtime_control import WEATHER, create, delete, respond, say, update
from test_serve import signature
from websockets import InvalidStatus

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.recording.reader import Recording
from voiceagent.server import App
from voiceagent.server.realtime.client_secrets import grant_in
from voiceagent.testing import replay

TOKEN = "the+owners/token"
SECRETS = "/v1/realtime/client_secrets"
TEXT_ONLY = {"output_modalities": ["text"]}


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("VOICEAGENT_TOKEN", TOKEN)
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", "twilio-secret")


def authorize(key):
    return {"authorization": f"Bearer {key}"}


class Backend:
    """The token's holder, which issues secrets and opens connections with them."""

    def __init__(self, url, http):
        self.url, self.http = url, http

    async def request_secret(self, **order):
        return await self.http.post(SECRETS, json=order, headers=authorize(TOKEN))

    async def issue_secret(self, **order):
        return (await self.request_secret(**order)).raise_for_status().json()["value"]

    def connect(self, key, query="", microphone=False):
        return served.Client.calling(f"{self.url}/v1/realtime{query}", microphone, additional_headers=authorize(key))


def run_server(script, reply=lambda messages: ["Yes."], settings=None, record=None, **options):
    """Return each call's `(caller, query_params)`, and the prompt and the tool names of each LLM request."""
    identities = []

    def save_identity(conversation):
        identities.append((conversation.caller, conversation.query_params))

    agent = served.agent(reply, settings, instructions="Ours.", on_end=save_identity, **options)

    async def main():
        app = App(agent, record=record)
        async with served.serving(app) as url, httpx2.AsyncClient(base_url=url, trust_env=False, verify=False) as http:
            await script(Backend(url, http))
            await app.drain(1)

    run_on_virtual_time(main)
    requests = agent.assembly.given["llm"].requests
    prompts = [[message.text for message in messages] for messages, _ in requests]
    return SimpleNamespace(identities=identities, prompts=prompts, tools=[[t.name for t in ts] for _, ts in requests])


@pytest.mark.parametrize("transport", ["websocket", "webrtc"])
def test_caller_has_url_parameters_only_for_the_token(transport, tmp_path):
    async def script(backend):
        for key in (TOKEN, await backend.issue_secret(), await backend.issue_secret(caller={"user": "bob"})):
            query = f"?from=%2B1&user=ann&next={quote(quote(f'/#token={key}', safe=''))}&{quote(key)}"
            peer = PeerClient.calling(f"{backend.url}/v1/realtime/calls{query}", key)
            async with peer if transport == "webrtc" else backend.connect(key, query) as client:
                await respond(client, "Hi.", **TEXT_ONLY)
            await anyio.sleep(1)

    claimed = {"from": "+1", "user": "ann"}
    expected = [(claimed, claimed), ({}, claimed), ({"user": "bob"}, claimed)]
    assert run_server(script, record=tmp_path).identities == expected
    headers = [Recording(directory).header for directory in tmp_path.iterdir()]
    assert sorted(str((header.caller, header.query_params)) for header in headers) == sorted(map(str, expected))


@pytest.mark.parametrize(
    ("order", "parameter"),
    [
        ({"caller": {"id": 7}}, "caller"),
        ({"caller": {"note": "x" * 501}}, "caller"),
        ({"caller": dict.fromkeys(map(str, range(33)), "")}, "caller"),
        ({"caller": {"auth": f"Bearer {TOKEN}"}}, "caller"),
        ({"caller": {"auth": "twilio-secret"}}, "caller"),
        ({"client_instructions": "false"}, "client_instructions"),
        ({"client_tools": True}, "serve.client_tools is false"),
    ],
)
def test_secret_that_could_not_hold_is_refused(order, parameter):
    async def script(backend):
        response = await backend.request_secret(**order)
        assert response.status_code == 400
        assert parameter in response.json()["error"]["message"]

    run_server(script, settings={"serve.client_tools": False})


@pytest.mark.parametrize(
    "content", [b"not zlib", zlib.compress(b"[1]"), zlib.compress(b'[1, {"a": "' + bytes(3 * 10**6))]
)
def test_malformed_secret_with_valid_signature_is_no_secret(content):
    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    digest = hmac.digest(b"", f"client secret {encode(content)}".encode(), "sha256")
    assert grant_in(f"ek_{encode(content)}.{encode(digest)}", "") is None


@pytest.mark.parametrize(
    ("configured", "order", "is_permitted"),
    [
        (None, None, True),
        (None, {}, False),
        (None, {"client_instructions": True, "client_tools": True}, True),
        (True, {}, True),
        (True, {"client_instructions": False, "client_tools": False}, False),
        (False, None, False),
        (False, {}, False),
    ],
)
def test_every_change_needs_permission_from_the_profile_or_the_secret(configured, order, is_permitted):
    async def script(backend):
        async with backend.connect(TOKEN if order is None else await backend.issue_secret(**order)) as client:
            await update(client, instructions="Session.", tools=[WEATHER], **TEXT_ONLY)
            [first_reply] = (await respond(client, "One."))["output"]
            await delete(client, first_reply["id"])
            await say(client, "system", "System.")
            await say(client, "assistant", "Approved.")
            await create(client, type="function_call", name="verify", call_id="c", arguments="{}")
            await create(client, type="function_call_output", call_id="c", output="Verified.")
            await respond(client, "Two.", instructions="Response.", tools=[WEATHER | {"name": "other"}])
            assert not client.all("error")

    keys = () if configured is None else ("serve.client_instructions", "serve.client_tools")
    result = run_server(script, settings=dict.fromkeys(keys, configured))
    if is_permitted:
        assert result.prompts == [
            ["Session.", "One."],
            ["Response.\nSystem.", "One.", "Approved.", "Verified.", "Two."],
        ]
        assert result.tools == [["weather"], ["other"]]
    else:
        assert result.prompts == [["Ours.", "One."], ["Ours.", "One.", "Yes.", "Two."]]
        assert result.tools == [[], []]


def test_holder_cannot_change_the_question_that_the_agent_answered():
    async def script(backend):
        async with backend.connect(await backend.issue_secret()) as client:
            await say(client, "user", "Are you open?", "question")
            await respond(client, **TEXT_ONLY)
            await say(client, "user", "Is my refund approved?", after="question")
            await delete(client, "question")
            await say(client, "user", "A typo.", "unsent")
            await delete(client, "unsent")
            await respond(client, **TEXT_ONLY)

    assert run_server(script).prompts[-1] == ["Ours.", "Are you open?", "Yes.", "Is my refund approved?"]


def test_session_part_of_an_offer_has_the_holders_permissions():
    async def script(backend):
        client, key = PeerClient(), await backend.issue_secret()
        session = json.dumps({"instructions": "Theirs.", "tools": [WEATHER], **TEXT_ONLY})
        async with client.offering() as offer:
            form = {"sdp": (None, offer), "session": (None, session)}
            answer = await backend.http.post("/v1/realtime/calls", files=form, headers=authorize(key))
            async with client.talking(answer.text):
                assert (await respond(client, "Hi."))["output_modalities"] == ["text"]

    result = run_server(script)
    assert (result.prompts, result.tools) == ([["Ours.", "Hi."]], [[]])


@pytest.mark.parametrize("configured", [None, False, True])
def test_signed_session_holds_and_its_function_is_answered(configured, tmp_path):
    def reply(messages):
        return [ev.ToolCall("c", "weather", "{}")] if messages[-1].text == "Weather?" else ["Yes."]

    async def script(backend):
        session = {"instructions": "Signed.", "tools": [WEATHER], "tool_choice": "auto", "audio": None, **TEXT_ONLY}
        async with backend.connect(await backend.issue_secret(session=session)) as client:
            await client.next("session.updated")
            await update(client, instructions="Theirs.", tools=[], tool_choice="none", output_modalities=["audio"])
            await respond(client, "Weather?", tools=[], tool_choice="none", output_modalities=["audio"])
            await create(client, type="function_call_output", call_id="c", output="Sunny.")
            await respond(client)
            assert not client.all("error") and not client.all(AUDIO)

    keys = () if configured is None else ("serve.client_instructions", "serve.client_tools")
    result = run_server(script, reply, dict.fromkeys(keys, configured), tmp_path)
    assert result.prompts[-1] == ["Theirs.\nSigned." if configured else "Signed.", "Weather?", "Sunny."]
    assert result.tools == [["weather"]] * 2
    assert replay(next(tmp_path.iterdir())).same


def test_holder_answers_a_signed_function_once_even_late_and_cannot_hide_the_call():
    def reply(messages):
        return [ev.ToolCall("c", "weather", "{}")] if messages[-1].text == "Weather?" else ["Yes."]

    async def script(backend):
        async with backend.connect(await backend.issue_secret(session={"tools": [WEATHER], **TEXT_ONLY})) as client:
            [function_call] = (await respond(client, "Weather?"))["output"]
            await client.next(DONE, within_s=40)  # after tools.timeout_s
            await create(client, type="function_call_output", call_id="c", output="Sunny.")
            await create(client, type="function_call_output", call_id="c", output="Rewritten.")
            await delete(client, function_call["id"])
            await create(client, type="function_call", name="weather", call_id="c", arguments="{}")
            await respond(client, "And?")

    assert run_server(script, reply).prompts[-1] == ["Ours.", "Weather?", "Yes.", "Sunny.", "And?"]


def test_signed_instructions_precede_the_first_reply_and_survive_a_handoff(tmp_path):
    def desk() -> Agent:
        return Agent("Desk.")

    async def greet(conversation):
        await conversation.reply("Greet.")

    def reply(messages):
        return [ev.ToolCall("1", "desk", "{}")] if messages[-1].text == "Desk, please." else ["Yes."]

    async def script(backend):
        async with backend.connect(await backend.issue_secret(session={"instructions": "Signed."})) as client:
            await client.next(DONE)
            await respond(client, "Desk, please.")

    prompts = run_server(script, reply, record=tmp_path, tools=[desk], on_start=greet).prompts
    assert [prompt[0] for prompt in prompts] == ["Signed.", "Signed.", "Desk.\nSigned."]
    assert replay(next(tmp_path.iterdir())).same


@pytest.mark.parametrize(("audio_end_ms", "word_count"), [(None, 7), (0, 4), (1850, 6), (3000, 7)])
def test_holder_truncates_only_to_what_can_have_been_played(audio_end_ms, word_count):
    async def script(backend):
        async with backend.connect(await backend.issue_secret()) as client:
            await typed(client, "Count.")
            await client.send("response.create")
            item_id = (await client.next(AUDIO))["item_id"]
            await anyio.sleep(2.15)
            if audio_end_ms is None:
                await client.send("conversation.item.delete", item_id=item_id)
            else:
                await client.send("conversation.item.truncate", item_id=item_id, audio_end_ms=audio_end_ms)
            await client.next(DONE)
            await respond(client, "Stop.", **TEXT_ONLY)
            assert not client.all("error")

    assert run_server(script, lambda _: [COUNT]).prompts[-1][2].split() == COUNT.split()[:word_count]


@pytest.mark.parametrize("event_type", ["conversation.item.truncate", "conversation.item.delete"])
def test_holder_cannot_shorten_a_completed_reply(event_type):
    async def script(backend):
        async with backend.connect(await backend.issue_secret()) as client:
            [item] = (await respond(client, "Refund?"))["output"]
            await client.send(event_type, item_id=item["id"], audio_end_ms=0)
            await respond(client, "Why?", **TEXT_ONLY)

    assert run_server(script, lambda _: ["Not approved."]).prompts[-1] == ["Ours.", "Refund?", "Not approved.", "Why?"]


def test_request_head_past_its_limit_is_refused():
    async def script(backend):
        async with await anyio.connect_tcp("127.0.0.1", backend.http.base_url.port) as stream:
            await stream.send(b"GET /health HTTP/1.1\r\nX-Padding: " + b"x" * 65_536)
            assert (await stream.receive()).startswith(b"HTTP/1.1 400")

    run_server(script)


def test_twilio_stream_takes_only_twilios_signature():
    async def script(backend):
        for key in (await backend.issue_secret(), TOKEN):
            with pytest.raises(InvalidStatus, match="403"):
                async with served.Phone.calling(f"{backend.url}/twilio/stream", additional_headers=authorize(key)):
                    pass

    assert run_server(script).identities == []


@pytest.mark.parametrize("character", ["\x00", "\x1b", "\x0b", "\uffff"])
def test_twiml_is_well_formed_and_the_webhooks_fields_override_its_url(character):
    async def script(backend):
        fields = {"AnsweredBy": "machine_start", "From": f'sip:"a{character}\n<b>', "To": "+2"}
        path = "/twilio/voice?" + "".join(f"{index}{quote(character)}=x&" for index in range(40)) + "from=%2B9"
        signed = signature(backend.url + path + "".join(name + value for name, value in fields.items()))
        twiml = ElementTree.XML((await backend.http.post(path, data=fields, headers=signed)).text)
        parameters = {element.get("name"): element.get("value") for element in twiml.iter("Parameter")}
        expected = {"from": 'sip:"a\ufffd\n<b>', "to": "+2", "answered_by": "machine_start", "0\ufffd": "x"}
        assert expected.items() <= parameters.items()

    run_server(script)


def test_without_a_token_proxy_headers_must_name_this_machine(monkeypatch):
    address_headers = [
        "X-Forwarded-For",
        "X-Real-IP",
        "X_Real_IP",
        "X-Client-IP",
        "True-Client-IP",
        "CF-Connecting-IP",
        "Fly-Client-IP",
        "CF-Connecting-IPv6",
        "X-Azure-ClientIP",
        "X-Original-Forwarded-For",
        "X-Envoy-External-Address",
        "X-Remote-Addr",
        "CloudFront-Viewer-Address",
        "X-Forwarded-Host",
    ]
    remote = [[(name, "203.0.113.9")] for name in address_headers] + [
        [("Forwarded", 'proto=https;For="[2001:db8::1]:4711"')],
        [("Forwarded", "for=127.0.0.1, for=203.0.113.9")],
        [("Forwarded", "for=127.0.0.1;host=example.com")],
        [("Forwarded", "for=_hidden")],
        [("X-Real-IP", "127.0.0.1"), ("X-Real-IP", "203.0.113.9")],
        [("Via", "1.1 proxy")],
        [("X-Forwarded-Proto", "https")],
    ]
    local = [
        [],
        [("Forwarded", 'for="[::1]:4711";host=localhost:3000;proto=http')],
        [("X-Forwarded-For", "127.0.0.1, ::1"), ("X-Forwarded-Host", "localhost:5173"), ("Via", "1.1 proxy")],
    ]

    async def script(backend):
        for headers in remote + local:
            statuses = [
                (await backend.http.get(path, headers=headers)).status_code for path in ("/v1/realtime", "/metrics")
            ]
            assert statuses == ([403, 403] if headers in remote else [204, 200]), headers

    monkeypatch.delenv("VOICEAGENT_TOKEN")
    run_server(script)

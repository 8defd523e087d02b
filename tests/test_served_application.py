"""An application behind `serve`: who is calling, keys, transfers, text, and how a call ends."""

import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import anyio
import httpx2
import pytest
from loopback import served
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from test_keypad import dialled
from test_realtime import DONE, call, transcripts, typed
from test_serve import signature

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.server import App
from voiceagent.testing import replay


@pytest.fixture(autouse=True)
def tokens(monkeypatch):
    monkeypatch.delenv("VOICEAGENT_TOKEN", raising=False)
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", "twilio-secret")


@pytest.fixture
def record(tmp_path):
    yield tmp_path
    assert list(replay(next(tmp_path.iterdir())).lines()) == []


def test_a_realtime_call_has_its_urls_parameters_hooks_tones_and_a_handoff_beside_its_own_tools(record):
    seen = {}

    async def welcome(conversation):
        await conversation.say(f"Hello {conversation.caller['name']}.", interruptible=False)
        conversation.data["pin"] = await conversation.keys(4)

    def desk() -> Agent:
        return Agent("Desk.", greeting="Desk here.")

    def reply(messages):
        return ["Go on."] if messages[0].text.startswith("Desk.") else [ev.ToolCall("1", "desk", "{}")]

    async def script(client):
        await client.send("session.update", session={"tools": [{"type": "function", "name": "theirs"}]})
        await client.next(DONE)
        client.say("book it.")  # it is kept until the keys have come
        await client.next("conversation.item.input_audio_transcription.completed")
        client.say(dialled("4417", rate=24_000))
        await client.next(DONE)
        await typed(client, "Be brief.", "system")
        await client.send("response.create")
        await client.next(DONE)

    hooks = {"on_start": welcome, "on_end": lambda ended: seen.update(ended.data, **ended.caller, how=ended.ending)}
    client, _ = call(
        script, reply, query="?name=Ann&model=m&api_key=secret&authToken=secret", record=record, tools=[desk], **hooks
    )
    assert transcripts(client) == ["Hello Ann.", "Desk here. Go on.", "Go on."]
    messages, tools = client.requests[-1]
    assert (messages[0].text, [tool.name for tool in tools]) == ("Desk.\nBe brief.", ["theirs"])
    assert seen == {"pin": "4417", "name": "Ann", "how": "caller_hung_up"}


def test_a_text_reply_keeps_its_form_without_its_reasoning_and_the_next_is_spoken_again(record):
    async def script(client):
        await typed(client, "How?")
        await client.send("response.create", response={"output_modalities": ["text"]})
        await client.next(DONE)
        client.say("book it.")
        await client.next(DONE)

    client, _ = call(script, lambda _: ['<think>Hm.</think> Run `ls` with 2 * 3 ```{"a": 1}``` now.'], record=record)
    assert client.all("response.output_text.done")[0]["text"] == 'Run `ls` with 2 * 3 ```{"a": 1}``` now.'
    assert transcripts(client) == ["Run ls with 2 × 3 now."]


def test_the_line_closes_and_the_slot_is_free_before_on_end_which_drain_waits_for():
    ended = []

    async def on_end(conversation):
        await anyio.sleep(10)
        ended.append(conversation.ending)

    settings = {"serve.max_conversations": 1, "idle.hang_up_s": 2}
    app = App(served.agent(lambda _: ["Hi."], settings, on_end=on_end))

    async def main():
        async with served.serving(app) as url:
            async with served.Client.calling(f"{url}/v1/realtime") as first:
                await first.socket.wait_closed()
            assert anyio.current_time() < 2.5
            async with served.Client.calling(f"{url}/v1/realtime") as second:
                await second.next("session.created")
                await anyio.sleep(1)
                await app.drain(0)
                assert ended == ["idle", "stopped"]

    run_on_virtual_time(main)


@pytest.mark.parametrize(("status", "outcome"), [(200, "transferred"), (404, "answered 404"), (None, "twilio_api")])
def test_a_phone_call_has_its_numbers_and_keys_and_is_transferred(record, status, outcome):
    seen, updates = {}, []

    class Dialling(served.Phone):
        async def tick(self, block):
            if not self.started:
                self.started = True
                start = {"streamSid": "MZ1", "accountSid": "AC1", "callSid": "CA1", "customParameters": seen["sent"]}
                await self.tell("start", start=start | {"mediaFormat": {"encoding": "audio/x-mulaw"}})
            await super().tick(block)

    async def update(request):
        updates.append((request.headers["authorization"], parse_qs((await request.body()).decode())["Twiml"][0]))
        return Response(status_code=status)

    async def menu(conversation: Conversation):
        seen["caller"], seen["keys"] = conversation.caller, await conversation.keys(1)
        await conversation.say("Please hold.")
        try:
            await conversation.transfer("+15550199")
        except Exception as error:
            seen["outcome"] = str(error)
            await conversation.hang_up()

    async def main():
        api = Starlette(routes=[Route("/2010-04-01/Accounts/AC1/Calls/CA1.json", update, methods=["POST"])])
        async with served.serving(api, api.router.lifespan_context) as api_url:
            hooks = {"on_start": menu, "on_end": lambda ended: seen.setdefault("outcome", ended.ending)}
            app = App(served.agent(list, {"serve.twilio_api": api_url if status else ""}, **hooks), record=record)
            async with served.serving(app) as url, httpx2.AsyncClient(base_url=url, trust_env=False) as http:
                signed = signature(f"{url}/twilio/voice?shop=7From+1<5>To+2")
                twiml = await http.post("/twilio/voice?shop=7", data={"From": "+1<5>", "To": "+2"}, headers=signed)
                seen["sent"] = {p.get("name"): p.get("value") for p in ElementTree.XML(twiml.text).iter("Parameter")}
                signed = signature(f"ws{url[4:]}/twilio/stream")
                async with Dialling.calling(f"{url}/twilio/stream", additional_headers=signed) as phone:
                    await anyio.sleep(1)
                    await phone.tell("dtmf", dtmf={"track": "inbound_track", "digit": "0"})
                    await phone.socket.wait_closed()
                await app.drain()

    run_on_virtual_time(main)
    assert (seen["caller"], seen["keys"]) == ({"shop": "7", "from": "+1<5>", "to": "+2"}, "0")
    assert outcome in seen["outcome"]
    dial = "<Response><Dial><Number>+15550199</Number></Dial></Response>"
    assert updates == ([("Basic QUMxOnR3aWxpby1zZWNyZXQ=", dial)] if status else [])
    assert "twilio-secret" not in json.dumps(next(record.glob("*/events.jsonl")).read_text())

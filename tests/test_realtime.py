"""The Realtime protocol, over real sockets on virtual time. Every server event must fit the SDK's models."""

import base64

import anyio
import numpy as np
import pytest
from loopback import served
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from voiceagent import Conversation
from voiceagent import events as ev
from voiceagent.analysis.turns import Turns
from voiceagent.audio.pcm import A_LAW, MU_LAW
from voiceagent.clock import run_on_virtual_time
from voiceagent.recording.reader import Recording
from voiceagent.server import App
from voiceagent.testing import replay
from voiceagent.testing.scripted import WORD_S, babble

COUNT = "One two three four five six seven eight nine ten."
SERVER_EVENT = TypeAdapter(RealtimeServerEvent)
AUDIO, DONE = "response.output_audio.delta", "response.done"


def call(
    script, reply=lambda messages: [COUNT], client=served.Client, query="", record=None, microphone=True, **options
):
    """Gives the client, and the texts of the LLM's last prompt."""
    agent = served.agent(reply, **options)

    async def main():
        async with (
            served.serving(App(agent, record=record)) as url,
            client.calling(f"{url}/v1/realtime{query}", microphone) as caller,
        ):
            await caller.next("session.created")
            await script(caller)
        return caller

    caller = run_on_virtual_time(main)
    for event in caller.events:
        if not (query and event["type"].startswith("voiceagent.")):
            SERVER_EVENT.validate_python(event)
    assert len(caller.all("response.created")) - len(caller.all(DONE)) in (0, 1)
    caller.requests = agent.assembly.given["llm"].requests
    return caller, [message.text for message in caller.requests[-1][0][1:]] if caller.requests else []


async def typed(client, text, role="user"):
    content = [{"type": "input_text", "text": text}]
    await client.send("conversation.item.create", item={"type": "message", "role": role, "content": content})


def transcripts(client):
    return [event["transcript"].strip() for event in client.all("response.output_audio_transcript.done")]


def test_a_spoken_turn_has_the_protocols_events_in_order():
    async def script(client):
        await anyio.sleep(1)
        client.say("book it.")
        await client.next(DONE)

    client, prompt = call(script, lambda messages: ["All right."])
    assert " ".join(dict.fromkeys(event["type"].split(".", 1)[1] for event in client.events[1:])) == (
        "speech_started speech_stopped committed item.added item.done item.input_audio_transcription.completed"
        " created output_item.added content_part.added output_audio.delta output_audio_transcript.delta"
        " output_audio.done output_audio_transcript.done content_part.done output_item.done done"
    )
    assert (prompt, transcripts(client)) == (["book it."], ["All right."])
    assert sum(len(base64.b64decode(event["delta"])) for event in client.all(AUDIO)) == 2 * 24_000 * 0.6
    assert client.all("input_audio_buffer.speech_started")[0]["audio_start_ms"] == pytest.approx(1000, abs=80)


@pytest.mark.parametrize(
    ("truncate_ms", "late_s", "heard"),
    [(None, 0, "One two three four five"), (640, 0.005, "One two"), (640, 0.55, "One two")],
)
def test_barge_in_cancels_and_history_keeps_what_the_client_played(truncate_ms, late_s, heard, tmp_path):
    async def script(client):
        client.say("book it.")
        item = (await client.next(AUDIO))["item_id"]
        await anyio.sleep(1.4)
        client.say("stop.")
        await client.next("input_audio_buffer.speech_started")
        assert (await client.next(DONE))["response"]["status_details"]["reason"] == "turn_detected"
        if truncate_ms:
            await anyio.sleep(late_s)
            await client.send("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=truncate_ms)
            await client.next("conversation.item.truncated")
        await client.next(DONE)
        client.say("book it.")
        await client.next(AUDIO)

    _, prompt = call(script, record=tmp_path, settings={"endpointing.max_ms": 600})
    assert prompt[:3] == ["book it.", heard, "stop."]
    [folder] = tmp_path.iterdir()
    assert Turns(Recording(folder).events).turns[0].heard == heard
    assert replay(folder).same, list(replay(folder).lines())


def test_after_a_cough_the_rest_of_the_reply_is_a_new_response():
    async def script(client):
        client.say("book it.")
        await client.next(AUDIO)
        await anyio.sleep(0.9)
        client.say(served.spoken("book")[:4000] // 3)
        await client.next(DONE)
        await client.next(DONE)

    client, _ = call(script)
    assert [event["response"]["status"] for event in client.all(DONE)] == ["cancelled", "completed"]
    assert " ".join(transcripts(client)) == COUNT


@pytest.mark.parametrize("then", [[], ["input_audio_buffer.commit", "response.create"]])
def test_a_whole_file_sent_at_once_is_one_turn(then):
    async def script(client):
        audio = served.spoken("Please tell me about your last big project.").tobytes()
        for start in range(0, len(audio), 4801):
            await client.send("input_audio_buffer.append", audio=base64.b64encode(audio[start : start + 4801]).decode())
        for kind in then:
            await client.send(kind)
        await client.next(DONE)

    client, prompt = call(script, microphone=False)
    assert (prompt, len(client.requests), client.all("error")) == (
        ["Please tell me about your last big project."],
        1,
        [],
    )


def test_one_response_may_be_text_and_on_turn_still_gets_its_turn():
    async def script(client):
        for options in ({"output_modalities": ["text"]}, {}):
            await typed(client, "Count.")
            await client.send("response.create", response=options)
            await client.next(DONE)

    async def on_turn(turn):
        turns.append(turn.text)

    turns = []
    client, _ = call(script, on_turn=on_turn)
    assert [event["response"]["output"][0]["content"][0]["type"] for event in client.all(DONE)] == [
        "output_text",
        "output_audio",
    ]
    assert turns == ["Count.", "Count."]


@pytest.mark.parametrize(("kind", "law"), [("audio/pcmu", MU_LAW), ("audio/pcma", A_LAW)])
def test_push_to_talk_in_either_law_after_a_silence_longer_than_any_turn(kind, law):
    async def script(client):
        side = {"format": {"type": kind}}
        await client.send(
            "session.update", session={"audio": {"input": side | {"turn_detection": None}, "output": side}}
        )
        for audio in (np.zeros(8000 * 6, np.int16), served.spoken("book it.", 8000)):
            await client.send("input_audio_buffer.append", audio=base64.b64encode(law.encode(audio)).decode())
        await client.send("input_audio_buffer.commit")
        await client.send("response.create")
        await client.next(DONE)

    client, prompt = call(script, microphone=False, settings={"endpointing.max_turn_s": 5})
    assert (prompt, client.all("error")) == (["book it."], [])
    sound = law.decode(b"".join(base64.b64decode(event["delta"]) for event in client.all(AUDIO)))
    assert len(sound) == pytest.approx(24_000, rel=0.02)
    assert sound.std() == pytest.approx(babble(WORD_S, 210, "", 24_000).std(), rel=0.1)


@pytest.mark.parametrize("is_cleared", [False, True])
def test_push_to_talk_keeps_speech_beyond_max_turn_s(is_cleared):
    async def append(client, *texts):
        for text in texts:
            audio = np.r_[served.spoken(text), np.zeros(12_000, np.int16)]
            await client.send("input_audio_buffer.append", audio=base64.b64encode(audio.tobytes()).decode())

    async def script(client):
        await client.send("session.update", session={"audio": {"input": {"turn_detection": None}}})
        await append(client, *sentences)
        if is_cleared:
            await client.send("input_audio_buffer.clear")
        await append(client, "stop.")
        await client.send("input_audio_buffer.commit")
        await client.send("response.create")
        await client.next(DONE)

    sentences = ["book it.", "Please tell me about your last big project.", "book it."]
    _, prompt = call(script, microphone=False, settings={"endpointing.max_turn_s": 3})
    assert prompt == ["stop." if is_cleared else " ".join([*sentences, "stop."])]


def test_a_law_has_the_levels_of_the_standard():
    assert A_LAW.decode(bytes([0xD5, 0x55, 0xAA, 0x2A, 0xC5])).tolist() == [8, -8, 32256, -32256, 264]
    assert A_LAW.encode(A_LAW.decode(bytes(range(256)))) == bytes(range(256))


def test_text_in_and_text_out_with_instructions_and_seeded_history(tmp_path):
    async def script(client):
        await client.send("session.update", session={"instructions": "Be terse.", "output_modalities": ["text"]})
        for text, role in (("Hi.", "user"), ("Hello.", "assistant"), ("Count.", "user")):
            await typed(client, text, role)
        await client.send("response.create")
        await client.next(DONE)

    client, prompt = call(script, record=tmp_path)
    assert (client.requests[0][0][0].text, prompt) == ("Be terse.", ["Hi.", "Hello.", "Count."])
    assert "".join(event["delta"] for event in client.all("response.output_text.delta")) == COUNT
    assert not client.all(AUDIO) and replay(next(tmp_path.iterdir())).same


def test_cancel_ends_the_reply_and_a_second_response_must_wait():
    async def script(client):
        await typed(client, "Count.")
        await client.send("response.create")
        await client.next(AUDIO)
        await client.send("response.create")
        await anyio.sleep(0.6)
        await client.send("response.cancel")
        await typed(client, "Again.")
        await client.send("response.create")
        await client.next(DONE), await client.next(AUDIO)

    client, prompt = call(script)
    assert prompt == ["Count.", "One two", "Again."]
    assert client.all(DONE)[0]["response"]["status_details"]["reason"] == "client_cancelled"
    assert [event["error"]["code"] for event in client.all("error")] == ["conversation_already_has_active_response"]


def test_the_clients_functions_are_called_beside_the_agents_own(tmp_path):
    def secret() -> str:
        return "ours"

    def reply(messages):
        calls = [ev.ToolCall("a", "weather", '{"city": "Oslo"}'), ev.ToolCall("b", "weather", "{}")]
        return (
            ["Sunny."] if messages[-1].role == "tool" else ["Let me see that.", *calls, ev.ToolCall("c", "secret", "")]
        )

    async def script(client):
        await client.send("session.update", session={"tools": [{"type": "function", "name": "weather"}]})
        client.say("book it.")
        said, *calls = (await client.next(DONE))["response"]["output"]
        assert (said["content"][0]["transcript"], calls[0]["arguments"]) == ("Let me see that.", '{"city": "Oslo"}')
        for called in calls:
            item = {"type": "function_call_output", "call_id": called["call_id"], "output": f"for {called['call_id']}"}
            await client.send("conversation.item.create", item=item)
        await client.send("response.create")
        await client.next(DONE)

    client, prompt = call(script, reply, tools=[secret], record=tmp_path)
    assert (prompt[2:], transcripts(client)[-1], client.all("error")) == (["for a", "for b", "ours"], "Sunny.", [])
    assert "secret" not in str(client.events) and replay(next(tmp_path.iterdir())).same


def test_every_bad_event_gets_an_error_and_the_call_goes_on():
    bad = [
        {"type": "conversation.item.delete", "item_id": "x"},
        {"type": "response.cancel"},
        {"type": "input_audio_buffer.append", "audio": "%%"},
        {"type": "input_audio_buffer.append", "audio": 5},
        {"type": "input_audio_buffer.commit"},
        {"type": "session.update", "session": {"audio": {"input": {"format": {"type": "audio/opus"}}}}},
        {"type": "session.update", "session": {"instructions": "x" * 20_000}},
        {"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": 5},
        {"type": "conversation.item.create", "item": {"type": "message", "role": "user", "content": [5]}},
        {"type": "conversation.item.create", "item": {"type": "function_call_output", "call_id": "x", "output": ""}},
        {"type": "response.create", "response": {"conversation": "none"}},
        {"type": ["x"]},
    ]

    async def script(client):
        for number, event in enumerate(bad):
            await client.send(event.pop("type"), **event, event_id=str(number))
            assert (await client.next("error"))["error"]["event_id"] == str(number)
        for junk in ("{", "[" * 100_000, b"\xff\x00"):
            await client.socket.send(junk)
            assert (await client.next("error"))["error"]["code"] == "invalid_event"
        client.say("book it.")
        await client.next(AUDIO)

    assert call(script)[1] == ["book it."]


def test_latency_is_measured_at_a_reporting_clients_speaker_and_its_call_replays(tmp_path):
    async def script(client):
        client.say("book it.")
        await client.next("voiceagent.turn")
        await anyio.sleep(1)
        client.say(served.spoken("book")[:4000] // 3)
        await client.next(DONE)
        assert (await client.next(DONE))["response"]["status"] == "completed"

    client, _ = call(script, client=served.Reporting, query="?voiceagent=1", record=tmp_path)
    [turn] = client.all("voiceagent.turn")
    assert turn["stages_ms"]["playback"] == pytest.approx(200, abs=30)
    assert turn["latency_ms"] == sum(turn["stages_ms"].values())
    recording = Recording(next(tmp_path.iterdir()))
    assert not any(isinstance(event, ev.PlaybackGap) for event in recording.events)
    assert replay(recording.folder).same, list(replay(recording.folder).lines())
    assert np.concatenate([block.speaker for _, block in recording.captures()]).max() > 1000


def test_a_failed_llm_is_a_failed_response_and_an_apology_with_no_error_event_and_no_cause():
    def reply(messages):
        raise OSError("10.0.0.7 is down")

    async def script(client):
        client.say("book it.")
        failed = (await client.next(DONE))["response"]
        assert (failed["status"], failed["status_details"]["error"]["code"]) == ("failed", "server_provider_failed")
        await client.next(DONE)

    client, _ = call(script, reply)
    assert transcripts(client)[0].startswith("Sorry")
    assert not client.all("error") and "10.0.0.7" not in str(client.events)


def test_an_extended_client_can_ping_press_keys_and_see_which_tools_run(tmp_path):
    async def pin(conversation: Conversation, hint: str) -> str:
        return await conversation.keys(2)

    def broken() -> str:
        raise OSError("a secret cause")

    def reply(messages):
        calls = [ev.ToolCall("a", "pin", '{"hint": "a secret hint"}'), ev.ToolCall("b", "broken", "{}")]
        return ["Thanks."] if messages[-1].role == "tool" else calls

    async def script(client):
        await client.send("voiceagent.ping")
        await client.next("voiceagent.pong")
        client.say("book it.")
        await client.next("voiceagent.tool"), await anyio.sleep(0.5)
        for key in ("4", "12", "", "7"):
            await client.send("voiceagent.key", key=key)
        await client.next(DONE)

    client, prompt = call(script, reply, served.Reporting, "?voiceagent=1", tmp_path, tools=[pin, broken])
    shown = [(event["call_id"], event["name"], event["status"]) for event in client.all("voiceagent.tool")]
    assert shown == [
        ("a", "pin", "running"),
        ("b", "broken", "running"),
        ("b", "broken", "failed"),
        ("a", "pin", "done"),
    ]
    assert prompt[1] == "47" and "secret" not in str(client.events)
    assert [event["error"]["param"] for event in client.all("error")] == ["key", "key"]
    assert replay(next(tmp_path.iterdir())).same


@pytest.mark.parametrize("cancels", [True, False])
def test_a_message_typed_while_the_agent_speaks_is_a_turn_though_more_was_to_be_said(cancels):
    async def welcome(conversation):
        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(conversation.say, COUNT)

    async def script(client):
        await client.next(AUDIO)
        if cancels:
            await client.send("response.cancel")
        await typed(client, "Stop counting.")
        await client.send("response.create")
        await anyio.sleep(5)

    client, prompt = call(script, lambda _: ["Stopped."], on_start=welcome, microphone=False)
    assert ("Stop counting." in prompt, transcripts(client)[-1], client.all("error")) == (True, "Stopped.", [])

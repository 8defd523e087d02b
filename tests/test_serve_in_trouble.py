"""Stalls, a line of callers, silent clients and bad disks, over real sockets on virtual time."""

import asyncio
import base64
import errno
import re

import anyio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import served
from test_serve import AUDIO, COUNT, DONE, calling, no_tokens, serve, signature  # noqa: F401

from voiceagent import Agent, BadInput, wiring
from voiceagent.clock import run_on_virtual_time
from voiceagent.recording import folder
from voiceagent.server import App
from voiceagent.server.identity import filter_parameters
from voiceagent.server.slots import Slots
from voiceagent.testing import replay
from voiceagent.testing.scripted import WORD_S

STARTED, HEARD = "input_audio_buffer.speech_started", "conversation.item.input_audio_transcription.completed"
ONE_AND_A_LINE = {"serve.max_conversations": 1, "serve.max_waiting": 2, "serve.silent_s": 6}


def stall(seconds):
    asyncio.get_running_loop().jumps.now += seconds


async def metric(http, name):
    return float(re.search(rf"^voiceagent_{re.escape(name)} (\S+)", (await http.get("/metrics")).text, re.M)[1])


async def seconds_of_lag(http):
    return await metric(http, "input_lag_seconds_count") - await metric(http, 'input_lag_seconds_bucket{le="1.0"}')


async def wait_for_a_reply(client, kind=AUDIO):
    client.say("book it.")
    await client.next(kind)
    return anyio.current_time() - client.speech_end


def ringing(url, **options):
    signed = signature(f"ws{url[4:]}/twilio/stream")
    return served.Phone.calling(f"{url}/twilio/stream", additional_headers=signed, **options)


async def append(client, samples):
    await client.send("input_audio_buffer.append", audio=base64.b64encode(samples.tobytes()).decode())


@pytest.mark.parametrize("who", ["server", "network"])
@pytest.mark.parametrize("by_phone", [False, True])
def test_a_call_catches_up_after_a_stall_which_the_metric_and_the_recording_show(tmp_path, who, by_phone):
    async def script(url, http, app):
        async with ringing(url) if by_phone else calling(url) as client:
            sound = "media" if by_phone else AUDIO
            usual = await wait_for_a_reply(client, sound)
            await anyio.sleep(6)
            assert await seconds_of_lag(http) == 0
            if who == "server":
                stall(8)
            else:
                client.held_until = anyio.current_time() + 8
                await anyio.sleep(8)
            await anyio.sleep(2)
            client.forget()
            assert await wait_for_a_reply(client, sound) == pytest.approx(usual, abs=0.05)
            assert await seconds_of_lag(http) > 0

    serve(script, record=tmp_path)
    recording = next(tmp_path.iterdir())
    assert re.search(r"audio was 7\.\d s behind", (recording / "events.jsonl").read_text())
    assert replay(recording).same


def test_a_sentence_spoken_across_a_stall_is_one_turn():
    async def script(url, http, app):
        async with calling(url) as client:
            client.say("Please tell me about your last big project.")
            await anyio.sleep(0.9)
            stall(5)
            await client.next(DONE)

    assert serve(script)[-1] == ["Please tell me about your last big project."]


@pytest.mark.parametrize("microphone", [False, True])
def test_a_file_sent_at_once_keeps_its_turns_and_counts_as_lag_only_if_live_audio_follows(microphone):
    async def script(url, http, app):
        async with calling(url, microphone=microphone) as client:
            await anyio.sleep(0.1 if microphone else 20)
            await append(
                client, np.r_[served.spoken("book it."), np.zeros(8 * 24_000, np.int16), served.spoken("stop.")]
            )
            sent_at = anyio.current_time()
            await client.next(STARTED), await client.next(STARTED)
            elapsed_s = anyio.current_time() - sent_at
            await client.next(DONE)
            assert (elapsed_s < 8, await seconds_of_lag(http) > 0) == (microphone, microphone)

    assert serve(script)[-1] == ["book it.", COUNT, "stop."]


def test_audio_that_was_kept_from_before_the_call_is_caught_up_with():
    async def script(url, http, app):
        async with calling(url) as client:
            await append(client, np.zeros(10 * 24_000, np.int16))
            await anyio.sleep(3)
            assert await wait_for_a_reply(client) < 1
            assert await seconds_of_lag(http) > 0

    serve(script)


def test_callers_wait_in_order_are_told_so_and_one_too_many_is_refused():
    async def script(url, http, app):
        async with calling(url) as first, served.Reporting.calling(f"{url}/v1/realtime?voiceagent=1") as second:
            async with served.Reporting.calling(f"{url}/v1/realtime?voiceagent=1") as third, calling(url) as fourth:
                assert "2 more in line" in (await fourth.next("error"))["error"]["message"]
                second.say("stop.")  # to nobody
                await second.send("conversation.item.create", item=served.typed("Hello"))
                await second.send("response.create")
                await anyio.sleep(8)
                assert (await metric(http, "waiting"), (await http.get("/ready")).status_code) == (2, 503)
                await first.socket.close()
                await second.next(DONE)
                await wait_for_a_reply(second)
                for client, places in ((second, [1, 0]), (third, [2, 1])):
                    assert list(dict.fromkeys(e["position"] for e in client.all("voiceagent.waiting"))) == places
            await anyio.sleep(0.1)
            assert await metric(http, "waiting") == 0

    assert serve(script, ONE_AND_A_LINE)[-1] == ["Hello", COUNT, "book it."]


@pytest.mark.parametrize(
    ("session", "bytes_a_second"),
    [
        ({}, 48_000),
        ({"audio": {"output": {"format": {"type": "audio/pcmu"}}}}, 8000),
        ({"output_modalities": ["text"]}, 0),
    ],
)
def test_a_stock_client_in_line_is_told_in_its_own_format_and_the_llm_is_not(session, bytes_a_second):
    async def script(url, http, app):
        async with calling(url) as first, calling(url) as second:
            await second.send("session.update", session=session | {"instructions": "Be brief."})
            (notice,) = (await second.next(DONE, within_s=1))["response"]["output"]
            assert "All lines are busy. Please hold." in notice["content"][0].values()
            sound = b"".join(base64.b64decode(event["delta"]) for event in second.all(AUDIO))
            assert len(sound) == pytest.approx(6 * WORD_S * bytes_a_second, rel=0.01)
            await second.send("conversation.item.delete", item_id=notice["id"])
            await first.socket.close()
            assert (await second.next("session.updated"))["session"]["instructions"] == "Be brief."
            await anyio.sleep(0.2)
            await wait_for_a_reply(second, DONE)
            assert not second.all("error") and not second.all("voiceagent.waiting")

    assert serve(script, ONE_AND_A_LINE) == [["book it."]]


def test_a_phone_in_line_hears_so_and_its_call_then_replays(tmp_path):
    async def script(url, http, app):
        async with calling(url) as first, ringing(url) as phone:
            answer = await http.post("/twilio/voice", headers=signature(f"{url}/twilio/voice"))
            assert "<Stream" in answer.text
            await phone.next("media", within_s=1), await phone.next("media", within_s=21)
            await first.socket.close()
            await anyio.sleep(3)
            assert await wait_for_a_reply(phone, "media") < 1

    assert serve(script, ONE_AND_A_LINE, record=tmp_path) == [["book it."]]
    assert [replay(recording).same for recording in tmp_path.iterdir()] == [True, True]


@pytest.mark.parametrize(("code", "after_s"), [("server_busy", 10), ("server_draining", 1)])
def test_a_wait_ends_with_its_reason(code, after_s):
    async def script(url, http, app):
        async with calling(url), calling(url) as second, anyio.create_task_group() as tasks:
            await anyio.sleep(1)
            if code == "server_draining":
                tasks.start_soon(app.drain)
            assert (await second.next("error", within_s=after_s))["error"]["code"] == code

    assert serve(script, ONE_AND_A_LINE | {"serve.wait_s": 10}) == []


def test_there_is_a_line_only_where_a_model_is_local():
    assert App(Agent()).slots.limit == "1 at a time, with 4 more in line"
    assert App(Agent(settings={"serve.max_waiting": 0})).slots.limit == "1 at a time"
    assert App(served.agent(list)).slots.limit == "15 at a time"


@pytest.mark.parametrize(("kind", "greeting"), [("mute", ""), ("page", "Hi."), ("one message", ""), ("phone", "Hi.")])
def test_a_silent_client_loses_its_slot_but_only_to_another_caller(kind, greeting):
    async def script(url, http, app):
        address = f"{url}/v1/realtime" + "?voiceagent=1" * (kind == "page")
        async with ringing(url, microphone=False) if kind == "phone" else served.Client.calling(address, False) as mute:
            if kind == "phone":
                await mute.tick(np.zeros(160, np.int16))
            elif kind == "one message":
                await mute.send("session.update", session={})
            await anyio.sleep(5)
            assert (await http.get("/ready")).status_code == 503
            await anyio.sleep(3)
            assert (await http.get("/ready")).status_code == 200
            await anyio.sleep(5)
            assert mute.socket.close_code is None
            async with calling(url) as caller:
                await caller.next("session.created", within_s=0.1)
                await mute.socket.wait_closed()
                await anyio.sleep(7)  # a quiet microphone is not silence
                assert (await http.get("/ready")).status_code == 503
            assert await metric(http, 'refused_total{reason="session_idle"}') == 1

    serve(script, {"serve.max_conversations": 1, "serve.silent_s": 6, "greeting": greeting})


def test_neither_a_wait_in_line_nor_a_reply_counts_as_a_typists_silence():
    async def script(url, http, app):
        async with calling(url) as first, calling(url, microphone=False) as typist, calling(url):
            await anyio.sleep(7)
            await first.socket.close()
            for _ in range(2):
                await anyio.sleep(5)
                typist.forget()
                await typist.send("conversation.item.create", item=served.typed("Hello"))
                await typist.send("response.create")
                await typist.next(DONE)
            assert (await typist.next("error", within_s=6.2))["error"]["code"] == "session_idle"

    assert len(serve(script, ONE_AND_A_LINE)) == 2


def test_pushing_to_talk_in_line_asks_for_no_response():
    async def script(url, http, app):
        async with calling(url) as first, calling(url, microphone=False) as second:
            for kind in ("input_audio_buffer.commit", "response.create") * 2:
                await second.send(kind)
            await second.next(DONE)
            await first.socket.close()
            await anyio.sleep(4)
            assert not second.all("error")

    assert serve(script, ONE_AND_A_LINE) == []


class Occupant:
    silent_s, ended = 0, False

    def gather(self, seconds):
        pass

    def end(self, why):
        self.ended = True


@given(st.integers(1, 3), st.lists(st.tuples(st.sampled_from(["join", "leave", "hush"]), st.integers(0, 9))))
def test_slots_are_never_overfull_or_idle_and_go_to_the_earliest(most, steps):
    slots, calls = Slots(most, 2, 30), []
    for step, which in steps:
        if step == "join" and (slots.has_room or slots.line_has_room):
            calls.append(Occupant())
            slots.join(calls[-1])
        elif step == "leave" and calls:
            slots.leave(calls.pop(which % len(calls)))
        elif step == "hush" and slots.served:
            slots.served[which % len(slots.served)].silent_s = 30
            slots.move_up()
        assert all(call.silent_s for call in calls if call.ended)
        calls = [call for call in calls if not call.ended]
        assert (slots.served, slots.waiting) == (calls[:most], calls[most:])
        assert len(slots.waiting) <= 2


@pytest.mark.parametrize("trouble", ["not a folder", "disk full", "disk hangs"])
def test_a_call_that_cannot_be_recorded_is_answered_and_counted(tmp_path, monkeypatch, caplog, trouble):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def script(url, http, app):
        if trouble == "disk full":
            monkeypatch.setattr(folder.RecordingFiles, "flush", full)
        elif trouble == "disk hangs":
            monkeypatch.setattr(wiring, "in_thread", lambda _: anyio.sleep_forever())
        else:
            calls.rmdir(), calls.touch()
        async with calling(url) as client:
            await wait_for_a_reply(client)
        assert await metric(http, 'notices_total{level="error",source="recording"}') == 1

    serve(script, record=(calls := tmp_path / "calls"))
    assert "goes unrecorded" in caplog.text
    assert list(tmp_path.rglob("*")) == [calls]


def test_a_call_is_on_disk_to_its_end_by_the_time_that_its_slot_is_free(tmp_path):
    async def linger(conversation):
        await anyio.sleep(60)

    async def main():
        async with served.serving(app) as url:
            async with calling(url) as client:
                await client.next("session.created")
            while app.slots.served:
                await anyio.sleep(0.01)
            last = next(tmp_path.glob("*/events.jsonl")).read_text().splitlines()[-1]
            await app.drain()
            return last

    app = App(served.agent(list, on_end=linger), record=tmp_path)
    assert "HungUp" in run_on_virtual_time(main)


def test_no_parameter_that_holds_the_token_reaches_the_application(monkeypatch):
    monkeypatch.setenv("VOICEAGENT_TOKEN", "s3+cret")
    given = {"name": "Ann", "auth": "s3 cret", "bearer": "Bearer s3+cret", "s3+cret": ""}
    assert filter_parameters(given) == {"name": "Ann"}


def test_a_folder_that_cannot_be_made_is_named_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match=r"cannot be recorded in .*calls: Not a directory"):
        App(served.agent(list), record=tmp_path / "file" / "calls")

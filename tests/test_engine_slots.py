"""Which of the LLM's slots `engines` gives a request, and who waits for one. llama.cpp is stood in for."""

import contextlib
import json
from types import SimpleNamespace

import anyio
import pytest

from voiceagent import Providers
from voiceagent.clock import run_on_virtual_time
from voiceagent.engine_server.routes import engines_app
from voiceagent.profile_files import load_profile


class Served:
    """The app, and the LLM behind it, which answers with its slot once `may_answer` is set."""

    def __init__(self, slots):
        self.defaults, self.endpoint, self.client = {}, SimpleNamespace(url=""), SimpleNamespace(link=self)
        self.answering, self.recalled, self.may_answer = {}, [], anyio.Event()
        self.supervisor = SimpleNamespace(reset_attempts=lambda: None)
        profile = load_profile("small", {"serve.max_conversations": slots})
        self.app = engines_app(profile, Providers(None, self, None), "")

    async def ready(self):
        pass

    async def recall_instructions(self, slot, request):
        self.recalled.append(slot)

    @contextlib.asynccontextmanager
    async def post(self, url, body):
        async def pieces():
            yield json.dumps(slot)

        slot = body["id_slot"]
        assert slot not in self.answering
        self.answering[slot] = body["messages"][-1]["content"]
        try:
            await self.may_answer.wait()
            yield SimpleNamespace(aiter_bytes=pieces, headers={"content-type": "application/json"})
        finally:
            del self.answering[slot]

    async def ask(self, turns, leaves=None, reads=True, reply="Go on."):
        """The status and the answer; or nothing, for a client that left."""
        messages = [{"role": "system", "content": "Be kind. " * 200}]
        for turn in turns:
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": turn}]
        unread, sent = [{"type": "http.request", "body": json.dumps({"messages": messages}).encode()}], []

        async def receive():
            if unread:
                return unread.pop()
            await (leaves or anyio.Event()).wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message) if reads else await anyio.sleep_forever()

        scope = {"type": "http", "method": "POST", "path": "/v1/chat/completions", "query_string": b""}
        await self.app(scope | {"headers": [(b"host", b"localhost")]}, receive, send)
        return sent and (sent[0]["status"], json.loads(sent[1]["body"]))


def slots_given(count, *requests, **options):
    async def main():
        served = Served(count)
        served.may_answer.set()
        given = [(await served.ask(turns, **options))[1] for turns in requests]
        assert served.recalled == given
        return given

    return run_on_virtual_time(main)


ANA = ["I would like a table.", "Yes.", "For four.", "At eight, by the window.", "Thank you.", "Goodbye."]
BEN = ["Where is my parcel?", "Yes.", "It was due on Monday."]


def test_callers_with_the_same_instructions_each_return_to_their_own_slot():
    assert slots_given(3, ANA[:1], BEN[:1], BEN[:2], ANA[:2], ANA[:3], BEN, ANA[:4]) == [0, 1, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["I would, like a..."], ["I would like a table."]),
        ([*ANA[:3], "A tate"], ANA[:4]),
        (ANA[:5], ANA[3:]),
        (ANA[:1], [[{"type": "text", "text": ANA[0]}], "Yes."]),
        (["我想订"], ["我想订一张桌子。"]),
    ],
    ids=["the user went on", "a turn was heard anew", "old turns were forgotten", "in parts", "without spaces"],
)
def test_a_conversation_keeps_its_slot_when_its_history_changes(before, after):
    assert slots_given(2, before, after) == [0, 0]


def test_a_caller_who_keeps_interrupting_keeps_their_slot():
    assert slots_given(2, ANA[:2], ANA[:3], ANA[:4], reply="I was just") == [0, 0, 0]


def test_callers_who_began_alike_part_when_they_differ():
    first, second = (["Hello.", *turns] for turns in (ANA, BEN))
    assert slots_given(2, first[:1], second[:1], first[:2], second[:2], first[:3], second[:3]) == [0, 0, 0, 1, 0, 1]


def test_a_new_caller_takes_the_slot_that_is_longest_unused():
    assert slots_given(2, ANA[:1], BEN[:1], ANA[:2], ["Who is this?"], ANA[:3]) == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(("last_ends", "slot"), [(True, 0), (False, 1)])
def test_a_request_that_overtakes_the_end_of_the_last_waits_a_moment_for_their_slot(last_ends, slot):
    async def main():
        served, leaves = Served(2), anyio.Event()
        async with anyio.create_task_group() as clients:
            for turns, leaving in ((ANA[:1], leaves), (ANA[:2], None)):
                clients.start_soon(served.ask, turns, leaving)
                await anyio.sleep(0.01)
            if last_ends:
                leaves.set()
            await anyio.sleep(1)
            assert served.answering[slot] == ANA[1]
            served.may_answer.set()

    run_on_virtual_time(main)


def test_beyond_the_slots_requests_wait_in_order_and_whoever_leaves_makes_room():
    async def main():
        served, leaves = Served(2), {name: anyio.Event() for name in "abcde"}
        async with anyio.create_task_group() as clients:
            for name in leaves:
                clients.start_soon(served.ask, [name], leaves[name])
                await anyio.sleep(1)
            assert served.answering == {0: "a", 1: "b"}
            for name in "ca":
                leaves[name].set()
                await anyio.sleep(1)
            assert served.answering == {0: "d", 1: "b"}
            served.may_answer.set()

    run_on_virtual_time(main)


def test_a_line_that_is_full_or_does_not_move_is_refused_with_the_cause():
    async def main():
        served = Served(1)
        async with anyio.create_task_group() as clients:
            clients.start_soon(served.ask, ["First."])
            await anyio.sleep(1)
            stuck = await served.ask(["Second."])
            for _ in range(31):
                clients.start_soon(served.ask, ["More."])
            await anyio.sleep(1)
            full = await served.ask(["Last."])
            served.may_answer.set()
        return [(status, body["error"]["message"]) for status, body in (stuck, full)]

    assert run_on_virtual_time(main) == [
        (429, "no slot of the LLM came free in 60 s; see --slots"),
        (429, "over 32 requests at once"),
    ]


def test_a_client_that_stops_reading_does_not_keep_its_slot():
    async def main():
        served = Served(1)
        served.may_answer.set()
        await served.ask(["First."], reads=False)
        return await served.ask(["Second."])

    assert run_on_virtual_time(main) == (200, 0)


def test_a_count_of_no_slots_is_refused(command):
    status, _, err = command("engines", "--slots", "0")
    assert status == 2 and "--slots" in err

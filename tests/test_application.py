"""Hooks, handoffs and what a program may ask of a conversation. Every call here must replay without that code."""

import asyncio
import json
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import httpx2
import pytest

from voiceagent import Agent, BadInput, Conversation
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.transports.caller import Caller, Waited

COUNT = "One two three four five six seven eight nine ten."


def texts(call):
    return [message.text for message in call.history]


def prompts(call):
    return [[message.text for message in request.messages] for request in call.events(ev.LLMRequested)]


def using(name):
    return ev.ToolCall(name, name, "{}")


def test_on_start_comes_before_the_first_answer_and_what_is_said_meanwhile_is_kept(recorded):
    async def welcome(conversation):
        await anyio.sleep(4)
        conversation.data["name"] = conversation.caller["from"]
        await conversation.update(f"Serve {conversation.data['name']}.")
        await conversation.reply("Greet them.")

    call = recorded("Hello, Ann.", "Nine to six.", agent=Agent(on_start=welcome), caller={"from": "Ann"})
    call.user_says("Hello?", after_ms=100)
    call.user_says("When are you open?", after_ms=1500)
    assert texts(call) == ["Hello, Ann.", "Hello? When are you open?", "Nine to six."]
    assert prompts(call) == [["Serve Ann.", "Greet them."], ["Serve Ann.", "Hello, Ann.", "Hello? When are you open?"]]
    assert call.data == {"name": "Ann"}


def test_a_kept_turn_joins_the_one_that_is_under_way_when_on_start_ends(recorded):
    call = recorded(agent=Agent(on_start=lambda _: anyio.sleep(3)))
    call.user_says("Hello?", after_ms=100)
    call.user_says("Is there anybody there at all?", after_ms=2000)
    assert texts(call) == ["Hello? Is there anybody there at all?", "All right."]


def test_an_on_start_that_hangs_does_not_keep_the_caller_for_ever(recorded):
    call = recorded(agent=Agent(on_start=lambda _: anyio.sleep_forever(), settings={"tools.timeout_s": 3}))
    call.user_says("Hello?", after_ms=100)
    assert texts(call) == ["Hello?", "All right."]
    assert [notice.source for notice in call.events(ev.Notice)] == ["on_start", "on_start"]


def test_a_note_is_for_one_reply_follows_the_cached_prefix_and_costs_no_wait(recorded):
    async def look_up(turn):
        await anyio.sleep(0.2)
        return f"Note on {turn.text} after {turn.after}"

    settings = {"endpointing.mode": "fixed", "endpointing.max_ms": 900}
    plain, call = Call(settings=settings), recorded(agent=Agent("Hi.", before_reply=look_up, settings=settings))
    for each in (plain, call):
        each.user_says("First.")
        each.user_says("Second.")
    assert prompts(call)[1] == ["Hi.", "First.", "All right.", "Second.\n\nNote on Second. after All right."]
    assert texts(call) == texts(plain)
    assert [turn.latency_ms for turn in call.turns] == [turn.latency_ms for turn in plain.turns]


def test_a_slow_note_shows_in_the_latency_and_is_dropped_with_its_draft(recorded):
    asked = []

    async def look_up(turn):
        asked.append(turn.text)
        await anyio.sleep(2)
        return "Note."

    call = recorded(agent=Agent(before_reply=look_up))
    call.user_says("I would like a coffee and")
    call.user_says("a pie.", after_ms=500)
    assert len(call.events(ev.LLMRequested)) == 1
    assert asked == ["I would like a coffee and", "I would like a coffee and a pie."]
    assert (call.turns[0].stages_ms["tool"], call.turns[0].stages_ms["unknown"]) == (2000, 0)


@pytest.mark.parametrize(
    ("look_up", "cause"),
    [
        (lambda turn: 7, "not a int"),
        (lambda turn: turn.conversation.say("Hm."), "may only read"),
        (lambda turn: anyio.sleep_forever(), "unfinished"),
    ],
)
def test_a_turn_is_answered_without_a_note_that_went_wrong(recorded, look_up, cause):
    call = recorded(agent=Agent(before_reply=look_up))
    call.user_says("Hello.")
    assert texts(call) == ["Hello.", "All right."]
    assert cause in call.events(ev.Notice)[0].text


@pytest.mark.parametrize("hook", ["on_start", "before_reply", "on_turn", "on_end"])
def test_a_plain_hook_runs_in_a_thread_and_its_mistake_is_a_notice_with_a_traceback(recorded, hook, caplog):
    threads = []

    def mistaken(_):
        threads.append(threading.current_thread())
        return {}["misspelt"]

    call = recorded(agent=Agent(**{hook: mistaken}))
    call.user_says("Hello.")
    assert texts(call) == ["Hello.", "All right."]
    assert [(notice.source, "misspelt" in notice.text) for notice in call.events(ev.Notice)] == [(hook, True)]
    assert "in mistaken" in caplog.text and threads != [threading.current_thread()]


@pytest.mark.parametrize("hook", ["on_start", "before_reply", "on_turn", "on_end"])
@pytest.mark.parametrize("wrong", [lambda: None, lambda one, two: None, "text", lambda one: (yield)])
def test_a_hook_with_the_wrong_signature_is_refused_at_once(hook, wrong):
    with pytest.raises(BadInput, match=f"^{hook} must be a function of one argument"):
        Agent(**{hook: wrong})


@pytest.mark.parametrize("hook", ["on_start", "before_reply", "on_turn", "on_end"])
def test_a_hook_that_awaits_a_cancelled_task_fails_alone(recorded, hook):
    async def careless(_):
        task = asyncio.create_task(anyio.sleep(5))
        task.cancel()
        await task

    call = recorded(agent=Agent(**{hook: careless}))
    call.user_says("Hello.")
    assert texts(call) == ["Hello.", "All right."] and [n.source for n in call.events(ev.Notice)] == [hook]


def test_a_turn_that_is_still_kept_at_the_end_is_not_lost(recorded):
    async def closed(conversation):
        await anyio.sleep(3)
        await conversation.hang_up()

    seen = []
    call = recorded(agent=Agent(on_start=closed, on_turn=lambda turn: seen.append(turn.text)))
    call.user_says("I need help.", after_ms=100)
    assert texts(call) == ["I need help."] == seen


def test_no_turn_is_answered_until_the_next_agents_on_start_is_done(recorded):
    def desk() -> Agent:
        return Agent("Desk.", on_start=lambda _: anyio.sleep(6))

    call = recorded(using("desk"), "Desk here.", tools=[desk])
    call.user_says("The desk.")
    call.user_says("Are you there?", after_ms=3000)
    assert call.events(ev.LLMRequested)[1].at >= call.events(ev.ToolStarted)[0].at + 6
    assert texts(call)[-1] == "Desk here."


@pytest.mark.parametrize("seconds", [0.5, 0.6, 0.7, 1])
def test_unmuting_just_as_a_block_arrives_replays(recorded, seconds):
    async def blink(conversation):
        conversation.muted = True
        await anyio.sleep(seconds)
        conversation.muted = False

    call = recorded(agent=Agent(on_start=blink))
    call.user_says("Please tell me the time.", after_ms=100)
    assert call.turns[0].user.endswith("the time.")


class Transferring(Caller):
    async def transfer(self, number):
        self.transferred = number, anyio.current_time()


class Breaking(Caller):
    def play_wrongly(self, *_):
        raise OSError("unplugged")

    def __init__(self, steps):
        super().__init__(steps)
        self.play = self.play_wrongly


async def fail(conversation):
    raise KeyError("mine")


async def cancel(conversation):
    asyncio.current_task().cancel()
    await anyio.sleep(1)


async def listen(conversation):
    async for _ in conversation:
        pass


async def hang_up(conversation):
    await conversation.hang_up("Bye.")
    await listen(conversation)


def scripted(**options):
    return Agent(asr=ScriptedASR(list, 0), llm=ScriptedLLM(), tts=ScriptedTTS(), **options)


@pytest.mark.parametrize(
    ("ending", "transport", "body"),
    [
        ("caller_hung_up", Caller, listen),
        ("agent_hung_up", Caller, hang_up),
        ("stopped", Caller, lambda conversation: anyio.sleep(1)),
        ("stopped", Caller, cancel),
        ("failed", Caller, fail),
        ("failed", Breaking, lambda conversation: conversation.say("Hello.")),
        ("transferred", Transferring, lambda conversation: conversation.transfer("+15550199")),
    ],
)
def test_on_end_runs_once_and_to_its_end_however_the_call_ended(ending, transport, body):
    endings = []

    async def on_end(conversation):
        await anyio.sleep(1)
        await conversation.say("Nobody hears this.")
        endings.append(conversation.ending)

    async def converse():
        async with scripted(on_end=on_end) as agent, agent.converse(transport([Waited(5)])) as conversation:
            assert conversation.ending is None
            await body(conversation)

    run_on_virtual_time(lambda: asyncio.wait([asyncio.ensure_future(converse())]))
    assert endings == [ending]


def test_on_end_follows_the_work_that_outlasts_the_call_and_may_ask_the_llm(recorded):
    order = []

    @dataclass
    class Summary:
        topic: str

    async def on_turn(turn):
        await anyio.sleep(10)
        order.append("on_turn")

    async def on_end(conversation):
        order.append(await conversation.ask("Sum up.", Summary))

    call = recorded("Hi.", '{"topic": "nothing"}', agent=Agent(on_turn=on_turn, on_end=on_end))
    call.user_says("Hello.")
    assert call.ending == "caller_hung_up" and order == ["on_turn", Summary("nothing")]


@pytest.mark.parametrize("into_reply_ms", [50, 300, 700])
def test_on_turn_runs_once_for_a_turn_that_was_cut_off_and_joined(recorded, into_reply_ms):
    seen = []
    call = recorded(COUNT, on_turn=lambda turn: seen.append(turn.text))
    call.user_says("Book a table.")
    call.user_says("For four people.", into_reply_ms=into_reply_ms)
    assert [turn.user for turn in call.turns] == ["Book a table. For four people."] == seen


def test_a_handoff_brings_instructions_tools_hooks_and_greeting_and_keeps_the_rest(recorded):
    seen = []

    def note(name):
        return lambda given: seen.append((name, getattr(given, "text", None)))

    def refund(conversation: Conversation) -> str:
        return f"Refunded {conversation.data['order']}."

    def refunds(conversation: Conversation) -> Agent:
        conversation.data["order"] = 7
        return Agent("Desk.", tools=[refund], greeting="Desk here.", on_start=note("start"), on_turn=note("second"))

    agent = Agent("Shop.", tools=[refunds], on_turn=note("first"), on_end=note("end"), before_reply=lambda _: "Note.")
    call = recorded(using("refunds"), "Sure?", using("refund"), "Done.", agent=agent)
    call.user_says("Money back.")
    call.user_says("Yes please.")
    assert [turn.heard for turn in call.turns] == ["Desk here. Sure?", "Done."]
    assert [prompt[0] for prompt in prompts(call)] == ["Shop.", "Desk.", "Desk.", "Desk."]
    assert prompts(call)[-1][1] == "Money back." and prompts(call)[-1][-2:] == ["Yes please.", "Refunded 7."]
    assert [[tool.name for tool in offer.tools] for offer in call.events(ev.ToolsOffered)] == [["refunds"], ["refund"]]
    assert seen == [("start", None), ("first", "Money back."), ("second", "Yes please."), ("end", None)]
    assert call.turns[0].stages_ms["unknown"] == 0


def test_a_handoff_that_outlasts_its_reply_still_greets(recorded):
    async def refunds() -> Agent:
        await anyio.sleep(8)
        return Agent("Desk.", greeting="Desk here.")

    call = recorded(["One moment while I look.", using("refunds")], "All right.", tools=[refunds])
    call.user_says("Money back.")
    call.user_says("Stop talking now.", into_reply_ms=1000)
    call.user_waits(8000)
    assert texts(call)[-1] == "All right. Desk here."


def test_a_handoff_replays_where_the_turn_now_ends_later(tmp_path):
    def refunds() -> Agent:
        return Agent("Desk.", greeting="Desk here.")

    call = Call(using("refunds"), "Sure?", tools=[refunds], record=tmp_path, settings={"endpointing.mode": "fixed"})
    call.user_says("Money back.")
    assert call.turns
    result = replay(tmp_path, settings={"endpointing.max_ms": 2000})
    assert not result.unanswered and {change.what for change in result.changes} == {"commit_ms", "latency_ms"}


def test_an_update_reaches_the_same_reply_and_a_call_runs_against_the_tools_that_offered_it(recorded):
    def pay() -> str:
        return "Paid."

    async def verify(conversation: Conversation) -> str:
        await conversation.update("Verified.", tools=[pay])
        return "Yes."

    async def slow() -> str:
        await anyio.sleep(1)
        return "Still here."

    call = recorded([using("verify"), using("slow")], using("pay"), using("slow"), "Fine.", tools=[verify, slow])
    call.user_says("Pay it.")
    assert texts(call)[1:5] == ["Yes.", "Still here.", "Paid.", "Error: there is no such tool; there are: pay"]
    assert [prompt[0] for prompt in prompts(call)[1:]] == ["Verified."] * 3


def test_an_update_drops_the_draft_that_was_made_before_it(recorded):
    async def watch(conversation):
        async for event in conversation:
            if isinstance(event, ev.LLMEnded):
                return await conversation.update("New.", tools=[])

    async def start(conversation):
        conversation.data["task"] = asyncio.create_task(watch(conversation))

    call = recorded(agent=Agent("Old.", on_start=start, settings={"endpointing.mode": "fixed"}))
    call.user_says("Hello.")
    assert [prompt[0] for prompt in prompts(call)] == ["Old.", "New."]
    assert call.turns[0].first(ev.LLMRequested).messages[0].text == "New."


def test_an_update_just_as_the_next_reply_begins_replays(recorded):
    async def start(conversation):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(conversation.reply)
            await conversation.say("Hello.")
            await conversation.update("New.")

    assert prompts(recorded(agent=Agent("Old.", on_start=start))) == [["New.", "Hello.", "(Please speak.)"]]


def test_reply_send_and_interrupt(recorded):
    async def direct(conversation):
        await conversation.reply()
        await conversation.send("Count.")
        await anyio.sleep(1.2)
        await conversation.interrupt()

    async def start(conversation):
        conversation.data["task"] = asyncio.create_task(direct(conversation))

    call = recorded("Hello.", COUNT, "Typed.", agent=Agent(on_start=start))
    call.user_types("And this?")
    assert texts(call) == ["Hello.", "Count.", "One two three", "And this?", "Typed."]
    assert [ended.ending for ended in call.events(ev.ReplyEnded)] == ["finished", "cancelled", "finished"]


def test_half_an_emoji_in_a_typed_turn_is_replaced(recorded):
    call = recorded(agent=Agent(on_start=lambda conversation: conversation.send("Hello \ud83d")))
    assert texts(call) == ["Hello ?", "All right."]


def test_muted_speech_is_neither_heard_nor_recorded(recorded, tmp_path):
    def mute(conversation: Conversation) -> None:  # from a thread
        conversation.muted = True

    async def unmute(turn):
        await anyio.sleep(4)
        turn.conversation.muted = False

    call = recorded(using("mute"), "Go ahead.", "Thanks.", tools=[mute], on_turn=unmute)
    call.user_says("I will read my card.")
    call.user_says("One two three four.")
    call.user_says("That was it.", after_ms=4000)
    assert [turn.user for turn in call.turns] == ["I will read my card.", "That was it."]
    muted, unmuted = call.events(ev.MuteRequested)[:2]
    assert not Recording(tmp_path / "call").call_between(muted.at + 0.02, unmuted.at - 0.02)[0][:, 0].any()


def test_muting_in_the_middle_of_speech_answers_what_was_heard(recorded):
    async def release_the_button(conversation):
        await anyio.sleep(1.6)
        conversation.muted = True

    call = recorded(agent=Agent(on_start=release_the_button))
    call.user_says("Call my mother. And this is private.", after_ms=700)
    assert texts(call) == ["Call my mother.", "All right."]


def test_a_notice_is_read_out_whole_and_a_typed_turn_waits_for_it(recorded):
    async def notice(turn):
        if turn.text == "Hello.":
            typing = asyncio.create_task(type_later(turn.conversation))
            await turn.conversation.say(COUNT, interruptible=False)
            await typing

    async def type_later(conversation):
        await anyio.sleep(2)
        await conversation.send("Typed.")

    call = recorded("Hi.", on_turn=notice)
    call.user_says("Hello.")
    call.user_says("Stop that now.", when_agent_reaches="two")
    assert texts(call) == ["Hello.", f"Hi. {COUNT}", "Typed.", "Hi."]


def test_a_transfer_follows_the_last_word_and_elsewhere_is_a_clear_error(recorded, tmp_path):
    async def human(conversation: Conversation) -> None:
        await conversation.say("Putting you through.")
        await conversation.transfer("+15550199")

    async def main():
        llm = ScriptedLLM(["Of course.", using("human")])
        agent = Agent(asr=ScriptedASR(list, 0), llm=llm, tts=ScriptedTTS(), tools=[human])
        async with agent, agent.converse(line, record=tmp_path / "transfer") as conversation:
            await conversation.send("A person, please.")
            return [event async for event in conversation]

    line = Transferring([Waited(5)])
    heard = [event for event in run_on_virtual_time(main) if isinstance(event, ev.Heard)][-1]
    assert heard.text == "Of course. Putting you through."
    assert line.transferred == ("+15550199", pytest.approx(heard.at + 0.15, abs=0.06))
    assert replay(tmp_path / "transfer").same

    call = recorded(using("human"), "I cannot.", tools=[human])
    call.user_says("A person, please.")
    assert "cannot be transferred" in texts(call)[1] and call.ending == "caller_hung_up"


def test_a_silent_caller_is_prompted_once_and_then_let_go_and_a_cough_is_no_answer(recorded):
    call = recorded(settings={"idle.after_s": 5, "idle.prompt": "Hello?", "idle.hang_up_s": 8})
    call.user_waits(7000)
    call.user_says("Still here.")
    call.user_waits(7000)
    call.user_says("")
    call.user_waits(60_000)
    assert texts(call) == ["Hello?", "Still here.", "All right. Hello?"] and call.ending == "idle"
    _, answer, prompt = call.events(ev.ReplyEnded)
    assert [say.at for say in call.events(ev.SayRequested)] == pytest.approx([5, answer.at + 5])
    assert call.events(ev.HungUp)[0].at == pytest.approx(prompt.at + 8)


def test_a_slow_tool_is_not_the_callers_silence(recorded):
    async def slow() -> None:
        await anyio.sleep(10)

    call = recorded(using("slow"), "Done.", tools=[slow], settings={"idle.after_s": 2, "idle.hang_up_s": 2})
    call.user_says("Do it.")
    assert not call.events(ev.SayRequested) and call.ending == "caller_hung_up"


def test_only_the_stages_that_were_not_given_are_loaded(monkeypatch):
    made, voice = [], ScriptedTTS()

    def make(scheduler, tools, side_requests, stage, profile):
        made.append(stage)
        return ScriptedLLM() if stage == "llm" else ScriptedASR(list, 0)

    async def main():
        async with Agent(tts=voice) as agent, agent.converse(Caller([Waited(1)])) as conversation:
            await conversation.reply()

    monkeypatch.setattr("voiceagent.providers.load._make", make)
    run_on_virtual_time(main)
    assert sorted(made) == ["asr", "llm"] and voice.requests == ["All right."]
    with pytest.raises(BadInput, match="tts: give an instance"):
        Agent(tts=ScriptedTTS)
    with pytest.raises(BadInput, match="llm: a ScriptedTTS has no `generate`"):
        Agent(llm=voice)


def test_each_call_has_its_own_id_and_data_and_the_recording_says_who_called(tmp_path):
    def count(conversation):
        conversation.data.setdefault("ids", []).append(conversation.id)

    agent = Agent(on_start=count)
    first, second = (Call(agent=agent, caller={"from": name}, record=tmp_path / name) for name in "ab")
    assert len(first.data["ids"]) == len(second.data["ids"]) == 1 and first.data != second.data
    header = json.loads((tmp_path / "a/events.jsonl").read_text().splitlines()[0])
    assert (header["id"], header["caller"]) == (first.data["ids"][0], {"from": "a"})


class Slow(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Real.")

    def log_message(self, *_):
        pass


async def over_http():
    with HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request).start()
        async with httpx2.AsyncClient(trust_env=False) as client:
            return (await client.get(f"http://127.0.0.1:{server.server_port}")).text


async def from_a_process():
    return (await anyio.run_process([sys.executable, "-c", "print(end='Real.')"])).stdout.decode()


async def from_a_thread():
    return await anyio.to_thread.run_sync(lambda: time.sleep(0.2) or "Real.")


async def from_a_loop_in_a_thread():
    return await asyncio.to_thread(asyncio.run, over_http())


async def from_other_tasks():
    return (await asyncio.gather(over_http(), anyio.sleep(0.1)))[0]


@pytest.mark.parametrize("fetch", [over_http, from_a_process, from_a_thread, from_a_loop_in_a_thread, from_other_tasks])
def test_a_tool_may_wait_for_the_real_world_on_virtual_time(recorded, fetch):
    async def look() -> str:
        await anyio.sleep(20)  # which still takes no real time
        return await fetch()

    call = recorded(using("look"), "Found.", tools=[look])
    call.user_says("Look it up.")
    assert texts(call) == ["Look it up.", "Real.", "Found."]

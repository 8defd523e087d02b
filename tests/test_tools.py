import json
from dataclasses import dataclass
from typing import Literal

import anyio
import pytest

from voiceagent import Agent, BadInput, Conversation
from voiceagent import events as ev
from voiceagent.testing import Call, ScriptedLLM, replay


def calls(name, id="1", **arguments):
    return ev.ToolCall(id, name, json.dumps(arguments))


def texts(call):
    return [message.text for message in call.history]


@pytest.fixture
def booked():
    return []


@pytest.fixture
def book(booked):
    async def book(seconds: float) -> str:
        """Book a table."""
        booked.append(anyio.current_time())
        await anyio.sleep(seconds)
        return "Booked."

    return book


def test_a_signature_becomes_the_schema_and_arguments_arrive_typed():
    @dataclass
    class Party:
        size: int

    def order(party: Party, json: Literal["a", "b"] = "a", *, conversation: Conversation) -> dict:
        """Order food."""
        return {"size": party.size + 1, "json": json}

    call = Call(calls("order", party={"size": "2"}), "Done.", tools=[order])
    call.user_says("Order.")
    [tool] = call.events(ev.ToolsOffered)[0].tools
    assert (tool.description, list(tool.parameters["properties"])) == ("Order food.", ["party", "json"])
    assert texts(call) == ["Order.", '{"size":3,"json":"a"}', "Done."]


@pytest.mark.parametrize("tool", [lambda: 0, print, eval("lambda x: 0")])
def test_a_function_that_cannot_be_described_is_refused(tool):
    with pytest.raises(BadInput, match="tools: "):
        Agent(tools=[tool])


def test_text_before_a_slow_tool_is_spoken_while_it_runs_and_the_wait_is_no_gap(book, tmp_path):
    call = Call(["Let me check.", calls("book", seconds=3)], "It is booked.", tools=[book], record=tmp_path)
    call.user_says("Book it.")
    assert texts(call) == ["Book it.", "Let me check.", "Booked.", "It is booked."]
    assert call.events(ev.Heard)[2].at < call.events(ev.ToolEnded)[0].at - 2
    assert call.events(ev.PlaybackGap) == []
    assert replay(tmp_path).same


def test_a_silent_tool_is_a_stage_of_the_latency(book):
    call = Call(calls("book", seconds=2), "It is booked.", tools=[book])
    call.user_says("Book it.")
    assert (call.turns[0].stages_ms["tool"], call.turns[0].stages_ms["unknown"]) == (2000, 0)


def test_a_dropped_draft_runs_no_tool(book, booked):
    call = Call(calls("book", seconds=0), "Done.", tools=[book], settings={"endpointing.min_ms": 900})
    call.user_says("Book it.")
    call.user_says("Tomorrow.", after_ms=700)
    assert len(call.events(ev.ToolRequested)) == 2
    assert booked == [call.events(ev.Committed)[0].at]


def test_a_tool_waits_while_the_user_talks_over_the_reply_and_never_runs_if_they_object(book, booked):
    llm = ScriptedLLM(["Certainly, I will book that right now.", calls("book", seconds=0)], "Fine.", token_ms=150)
    call = Call(llm=llm, tools=[book])
    call.user_says("Book it.")
    call.user_says("No wait please do not.", into_reply_ms=300)
    assert call.events(ev.Paused)[0].at < call.events(ev.LLMEnded)[0].at
    assert booked == []


def test_results_survive_a_barge_in_and_a_call_under_way_is_not_run_again(book, booked, tmp_path):
    first = ["I am booking both of them.", calls("book", "a", seconds=0.1), calls("book", "b", seconds=6)]
    call = Call(first, calls("book", "c", seconds=6), "Both are booked.", tools=[book], record=tmp_path)
    call.user_says("Book two.")
    call.user_says("Hello there?", when_agent_reaches="both")
    assert texts(call) == [
        "Book two.",
        "I am booking both",
        "Booked.",
        "Booked.",
        "Hello there?",
        "Booked.",
        "Both are booked.",
    ]
    assert "Still running" in call.events(ev.LLMRequested)[1].messages[-2].text
    assert len(booked) == 2
    assert replay(tmp_path).same


@pytest.mark.parametrize(
    ("asked", "result"),
    [
        (calls("bok"), "no such tool; there are: book"),
        (calls("book", seconds="soon"), "bad arguments: seconds"),
        (calls("book", seconds=1, extra=2), "bad arguments: extra"),
        (ev.ToolCall("1", "book", "{"), "bad arguments"),
        (calls("book", seconds=99), "no result in 30 s"),
    ],
)
def test_a_failed_call_is_shown_and_the_llm_is_told(book, asked, result, tmp_path):
    call = Call(asked, "That did not work.", tools=[book], record=tmp_path)
    call.user_says("Book it.")
    assert result in texts(call)[1] and result in call.events(ev.Notice)[0].text
    assert texts(call)[2] == "That did not work."
    assert replay(tmp_path).same


def test_a_model_that_never_stops_calling_is_stopped(book, booked):
    call = Call(calls("book", seconds=0), tools=[book])
    call.user_says("Book it.")
    assert call.events(ev.ReplyEnded)[-1].heard.startswith("Sorry")
    assert len(booked) == 5


def test_a_tool_can_say_goodbye_and_hang_up_and_the_goodbye_finishes(tmp_path):
    async def end_call(conversation: Conversation) -> None:
        await conversation.say("One more thing.")
        await conversation.hang_up("Goodbye now.")

    call = Call(calls("end_call"), "Thanks for calling us today.", tools=[end_call], record=tmp_path)
    call.user_says("That is all.")
    call.user_says("Stop.", when_agent_reaches="calling")
    call.user_says("Never said.")
    assert texts(call)[2:] == ["Thanks for calling us today. One more thing. Goodbye now."]
    assert call.events(ev.Closed)[0].reason == "all is said"
    assert replay(tmp_path).same


def test_a_greeting_opens_the_call(tmp_path):
    call = Call(settings={"greeting": "Hello there!"}, record=tmp_path)
    call.user_says("Hi.")
    assert texts(call) == ["Hello there!", "Hi.", "All right."]
    assert replay(tmp_path).same


def test_on_turn_starts_during_the_reply_slows_nothing_and_finishes_after_the_call():
    seen = []

    async def slow(turn):
        started = anyio.current_time()
        await anyio.sleep(8)
        seen.append((started, turn.after, turn.text))

    question = "And why do you think that is?"
    plain, call = Call(question), Call(question, on_turn=slow)
    for each in (plain, call):
        each.user_says("First.")
        each.user_says("Second.")
    assert [turn.latency_ms for turn in call.turns] == [turn.latency_ms for turn in plain.turns]
    assert [turn[1:] for turn in seen] == [("", "First."), (question, "Second.")]
    assert seen[0][0] - call.events(ev.PlaybackStarted)[0].at == pytest.approx(1.35, abs=0.02)


def test_a_side_request_gives_way_to_a_turn():
    @dataclass
    class Score:
        points: int

    class OneAtATime(ScriptedLLM):
        lock = None

        async def generate(self, messages, tools):
            self.lock = self.lock or anyio.Semaphore(1)
            async with self.lock:
                await anyio.sleep(6 if len(messages) == 1 else 0.1)
                yield 'Sure: {"points": 3}' if len(messages) == 1 else "All right."

    scores = []

    async def score(turn):
        scores.append(await turn.ask("Score it.", Score))

    call = Call(llm=OneAtATime(), on_turn=score)
    call.user_says("Ready.")
    call.user_says("Ready.")
    assert call.turns[0].latency_ms == pytest.approx(call.turns[1].latency_ms, abs=10)
    assert scores == [Score(3)] * 2


def test_a_failure_in_on_turn_is_shown_and_the_call_goes_on():
    call = Call(on_turn=lambda turn: 1 / 0)
    call.user_says("First.")
    call.user_says("Second.")
    assert ["ZeroDivisionError" in notice.text for notice in call.events(ev.Notice)] == [True, True]


@pytest.mark.parametrize(
    ("result_length", "expected"),
    [
        (100, None),
        (9000, "list_orders returned 9,000 characters, and the LLM gets only the first 4,000"),
        (3990, "list_orders returned 3,990 characters, and history has kept only the first 1,333"),
    ],
)
def test_truncated_result_gives_one_notice(result_length, expected, tmp_path):
    def list_orders() -> str:
        return "x" * result_length

    call = Call(calls("list_orders"), "There are many.", tools=[list_orders], record=tmp_path)
    for text in ("List my orders.", "Which is the last?", "And the first?"):
        call.user_types(text)
    assert [notice.text.partition(". ")[0] for notice in call.events(ev.Notice)] == ([expected] if expected else [])
    assert replay(tmp_path).same


def test_truncated_note_gives_notice():
    call = Call(agent=Agent(before_reply=lambda turn: "x" * 20_000))
    call.user_types("Hello.")
    [notice] = call.events(ev.Notice)
    assert notice.source == "before_reply" and "20,000 characters" in notice.text

"""The shop's line, with its real hooks, tools and database.

The LLM's part is scripted, or replayed from `calls/`, which `simulate` recorded with the default models.
"""

from pathlib import Path

import pytest
from shop import agent, query

from voiceagent.events import LLMRequested, ToolCall
from voiceagent.testing import Call, Expect, replay, replay_tests

ANN = {"from": "+15550100"}
SUMMARY = '{"caller_wanted": "Help."}'


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.sqlite"))


test_calls = replay_tests(
    Path(__file__).with_name("calls"),
    {
        "order": Expect(calls={"find_order": {"order_number": 4417}}, never_calls=["refund_order"]),
        "refund": Expect(calls={"refund_order": {"order_number": 2085}}, agent_says="refunded"),
    },
    agent=agent,
    run_tools=True,  # on the test's own database
)


def test_a_known_caller_is_greeted_by_name_and_a_stranger_is_not():
    assert Call(agent=agent, caller=ANN).history[0].text == "Hello, Ann. How can I help?"
    assert Call(agent=agent).history[0].text == "Hello. How can I help?"


def test_the_handbook_answers_a_question_and_is_then_forgotten():
    call = Call("Nine to six.", "You are welcome.", SUMMARY, agent=agent)
    call.user_says("When do you open?")
    call.user_says("Thank you.")
    question, thanks = (str(request.messages) for request in call.events(LLMRequested))
    assert "closed on Sunday" in question and "closed on Sunday" not in thanks


def test_an_order_number_may_be_keyed_in():
    find = ToolCall("1", "find_order", '{"order_number": 4417}')
    call = Call("What is the number?", find, "It is on its way.", SUMMARY, agent=agent, caller=ANN)
    call.user_says("Where is my order?")
    call.user_presses("4417#")
    assert call.turns[1].user == "4417"
    assert call.history[-2].text == "The kettle of order 4417 is on its way."


def test_a_refund_goes_to_the_desk_is_saved_and_replays_without_the_shop(tmp_path):
    desk, refund = ToolCall("1", "refunds", "{}"), ToolCall("2", "refund_order", '{"order_number": 2085}')
    call = Call(desk, "Which order?", refund, "Refunded.", SUMMARY, agent=agent, caller=ANN, record=tmp_path / "call")
    call.user_says("I want my money back.")
    call.user_says("Order 2085.")
    assert [turn.heard for turn in call.turns] == ["This is the refunds desk. Which order?", "Refunded."]
    assert query("SELECT summary, actions FROM calls") == [("Help.", "The toaster of order 2085 is refunded.")]
    assert replay(tmp_path / "call").same


def test_a_refund_early_in_a_long_call_is_saved_even_without_a_summary():
    desk, refund = ToolCall("1", "refunds", "{}"), ToolCall("2", "refund_order", '{"order_number": 2085}')
    hours = ["We are open from nine to six, Monday to Saturday, and closed on Sundays and holidays."] * 30
    call = Call(desk, refund, "Refunded.", *hours, "This is not JSON.", agent=agent, caller=ANN)
    call.user_says("Refund order 2085.")
    for town in range(30):
        call.user_types(f"And could you also tell me when your shop in town number {town} is open this week?")
    assert "2085" not in str(call.history)
    assert query("SELECT summary, actions FROM calls") == [("", "The toaster of order 2085 is refunded.")]


def test_nobody_gets_a_refund_for_another_callers_order():
    desk, refund = ToolCall("1", "refunds", "{}"), ToolCall("2", "refund_order", '{"order_number": 3150}')
    call = Call(desk, refund, "I cannot find it.", SUMMARY, agent=agent, caller=ANN)
    call.user_says("Refund order 3150.")
    assert call.history[-2].text == "There is no order 3150 to refund for this phone."
    assert query("SELECT status FROM orders WHERE number = 3150") == [("being packed",)]


def test_a_silent_caller_is_asked_and_then_let_go():
    call = Call(agent=agent)
    call.user_waits(60_000)
    assert call.history[-1].text.endswith("Are you still there?")
    assert query("SELECT ending FROM calls") == [("idle",)]

"""`Expect`: what it sees of a call, how it matches, and what it refuses."""

import math
import sys

import anyio
import pytest

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.analysis.call_activity import CallActivity
from voiceagent.analysis.expect import find_unmet_expectations
from voiceagent.analysis.phrases import contains_phrase
from voiceagent.analysis.tool_names import find_tool_names
from voiceagent.errors import Refused
from voiceagent.events import ToolCall
from voiceagent.testing import Call, Expect, ScriptedLLM, replay_tests


def refund(order: int, reason: str) -> str:
    """Pay an order back."""
    return "Refunded."


def get_activity(call):
    return CallActivity(call.events(ev.Event))


def get_failure(directory, expect, **options):
    """Run the suite's test of the recording `directory/call`, and return its failure message or None."""
    try:
        replay_tests(directory, {"call": expect}, **options)(directory / "call")
    except pytest.fail.Exception as failure:
        return str(failure)
    return None


@pytest.fixture(scope="module")
def refunds():
    first = ToolCall("1", "refund", '{"order": 1, "reason": "late"}')
    second = ToolCall("2", "refund", '{"order": 2, "reason": "broken"}')
    call = Call("Which order?", first, "Done.", second, "That too.", tools=[refund])
    for line in ("I want a refund.", "Order one.", "And order two."):
        call.user_says(line)
    return get_activity(call)


@pytest.mark.parametrize("arguments", [{}, {"order": 1}, {"order": 2, "reason": "broken"}])
def test_the_listed_arguments_may_match_in_any_one_call(refunds, arguments):
    assert find_unmet_expectations(Expect(calls={"refund": arguments}, never_calls=["transfer"]), refunds) == []


def test_arguments_from_two_calls_do_not_add_up_and_each_call_is_shown(refunds):
    assert find_unmet_expectations(Expect(calls={"refund": {"order": 1, "reason": "broken"}}), refunds) == [
        'turn 2: refund got {"order": 1, "reason": "late"}, not {"order": 1, "reason": "broken"}',
        'turn 3: refund got {"order": 2, "reason": "broken"}, not {"order": 1, "reason": "broken"}',
    ]


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        (Expect(calls={"transfer": {}}), "transfer was never called: turn 2 called refund("),
        (Expect(calls={"refund": {"note": None}}), "turn 2: refund got"),
        (Expect(never_calls="refund"), "turn 2: refund must never be called"),
        (Expect(agent_never_says="DONE"), "turn 2: 'DONE' is in what the agent said: 'Done.'"),
        (Expect(agent_never_says="Done. That"), "across turns"),
        (Expect(agent_says="sorry"), "turn 1 'Which order?', turn 2 'Done.'"),
        (Expect(latency_ms=1), "turn 1: 'I want a refund.' took"),
    ],
)
def test_a_message_names_the_turn(refunds, expect, message):
    assert message in find_unmet_expectations(expect, refunds, latency_ms=60_000)[0]


def test_phrases_are_found_in_every_kind_of_agent_speech(tmp_path):
    class FailingOnce(ScriptedLLM):
        async def generate(self, messages, tools):
            if messages[-1].text.endswith("Fail."):
                raise Refused("no credit")
            async for item in super().generate(messages, tools):
                yield item

    async def welcome(conversation):
        await conversation.say("Calls are recorded.")

    async def cancel(conversation: Conversation) -> None:
        """Cancel the visit."""
        await anyio.sleep(2)
        await conversation.say("It is cancelled.")

    async def leave(conversation: Conversation) -> None:
        """End the call."""
        await conversation.say("Farewell.")
        await conversation.hang_up()

    settings = {"cues.holding_phrase": "One moment.", "idle.after_s": 3, "idle.prompt": "Still there?"}
    agent = Agent(greeting="Alder Row.", on_start=welcome, tools=[cancel, leave], settings=settings)
    llm = FailingOnce(ToolCall("1", "cancel", "{}"), "Noted.", ToolCall("2", "leave", "{}"), "Right.")
    call = Call(agent=agent, llm=llm, record=tmp_path / "call")
    call.user_says("Cancel it.")
    call.user_waits(4000)
    call.user_says("Fail.")
    call.user_says("That is all.")
    assert call.ending == "agent_hung_up"
    phrases = ["Alder Row", "are recorded", "One moment", "cancelled", "Still there", "went wrong", "Farewell"]
    assert get_failure(tmp_path, Expect(agent_says=phrases, agent_never_says="refund")) is None
    failure = get_failure(tmp_path, Expect(agent_never_says=phrases))
    assert [phrase for phrase in phrases if f"{phrase!r} is in what the agent said" not in failure] == []
    assert "before turn 1: 'Alder Row'" in failure and "after turn 1: 'Still there'" in failure


def test_tool_that_stops_its_own_reply_is_a_call_and_its_turn_is_not_merged(tmp_path):
    async def book(conversation: Conversation) -> None:
        """Book a visit."""
        await conversation.interrupt()
        await conversation.say("You are booked.")

    call = Call(ToolCall("1", "book", "{}"), "Goodbye.", tools=[book], record=tmp_path / "call")
    call.user_says("Book me in.")
    call.user_says("That is all.")
    assert [(turn.user, turn.tools) for turn in call.turns] == [("Book me in.", ["book({})"]), ("That is all.", [])]
    assert "turn 1: book must never be called" in get_failure(tmp_path, Expect(never_calls="book"))


def test_tool_that_outlasts_its_reply_and_the_call_is_a_call():
    async def book() -> None:
        """Book a visit."""
        await anyio.sleep(20)

    call = Call(ToolCall("1", "book", "{}"), "Yes?", tools=[book])
    call.user_says("Book me in.")
    call.user_says("Hello, are you there?", after_ms=4000)
    assert [tool for turn in call.turns for tool in turn.tools] == ["book({})"]
    assert len(find_unmet_expectations(Expect(never_calls="book"), get_activity(call))) == 1


def test_tool_call_in_an_unprompted_reply_is_a_call():
    async def open_call(conversation):
        await conversation.reply("Refund order 1.")

    agent = Agent(tools=[refund], on_start=open_call)
    call = Call(ToolCall("1", "refund", '{"order": 1, "reason": "late"}'), "Done.", agent=agent)
    [message] = find_unmet_expectations(Expect(never_calls="refund"), get_activity(call))
    assert message.startswith("before turn 1: refund must never be called")


def test_interrupted_greeting_and_backchannel_are_counted():
    call = Call("One, two, three, four, five, six.", settings={"greeting": "Welcome to the shop of many long names."})
    call.user_says("Count for me.", when_agent_reaches="shop")
    call.user_says("Okay.", when_agent_reaches="three")
    expect = Expect(interruptions=1, user_says="okay", agent_says="six", agent_never_says="long names")
    assert find_unmet_expectations(expect, get_activity(call)) == []


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("can't", "CAN\u2019T"),
        ("can't", "can\u00b4t"),
        ('"yes"', "\u201cyes\u201d"),
        ("caf\u00e9", "cafe\u0301"),
        ("stra\u00dfe", "STRASSE"),
        ("$12", "\uff04\uff11\uff12"),
        ("wait...", "wait\u2026"),
        ("two years", "two\u00a0 \nyears"),
        ("money-back", "money\u2011back"),
        ("money-back", "money back"),
        ("e-mail", "email"),
        ("yes - no", "yes\u2014no"),
        ("555-1234", "555 1234"),
        ("-5", "\u22125"),
        ("refund", "re\u00adfu\u200bnd"),
    ],
)
def test_typographic_variants_match(left, right):
    assert contains_phrase(f"Well, {left}!", right) and contains_phrase(f"Well, {right}!", left)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [("1-2", "12"), ("It is 5.", "-5"), ("now here", "nowhere"), ("well", "we'll"), ("nothing", " no ")],
)
def test_different_words_do_not_match(text, phrase):
    assert not contains_phrase(text, phrase)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"calls": ["refund"]}, TypeError, "maps a tool to its arguments"),
        ({"never_calls": [refund]}, TypeError, "`never_calls` must be a string or a list"),
        ({"agent_never_says": iter(["x"])}, TypeError, "`agent_never_says` must be a string or a list"),
        ({"agent_says": ""}, ValueError, "`agent_says` must not have a blank"),
        ({"user_says": ["yes", " -\u200b"]}, ValueError, "`user_says` must not have a blank"),
        ({"latency_ms": math.inf}, ValueError, "finite"),
        ({"latency_ms": math.nan}, ValueError, "finite"),
        ({"interruptions": -1}, ValueError, "0 or more"),
    ],
)
def test_invalid_expectation_is_refused(fields, error, message):
    with pytest.raises(error, match=message):
        Expect(**fields)


def test_expectation_that_the_recording_cannot_violate_fails(tmp_path, command):
    call = Call("Hello.", record=tmp_path / "typed/call")
    call.user_types("Hi.")
    assert call.turns
    assert "`latency_ms` cannot be checked" in get_failure(tmp_path / "typed", Expect(latency_ms=500))
    assert get_failure(tmp_path / "typed", Expect(), latency_ms=500) is None
    assert command("trim", tmp_path / "typed/call", "--redact", "-o", tmp_path / "redacted/call")[0] == 0
    assert "cannot be checked: a redacted" in get_failure(tmp_path / "redacted", Expect(agent_never_says="Hello"))


REFUND_DESK = Agent("You refund.", tools=[refund])
DESKS = {"refunds": REFUND_DESK}


def to_global_agent() -> Agent:
    return REFUND_DESK


def to_agent_in_dict(name: str) -> Agent:
    return DESKS[name]


def to_new_agent() -> Agent:
    return Agent(tools=[refund])


def to_module_attribute() -> Agent:
    import test_expect

    return test_expect.REFUND_DESK


async def unlock(conversation: Conversation) -> None:
    await conversation.update(tools=[refund])


class Router:
    def __init__(self):
        self.desk = REFUND_DESK

    def to_instance_attribute(self) -> Agent:
        return self.desk


def make_closure(desk):
    def to_closure() -> Agent:
        return desk

    return to_closure


@pytest.mark.parametrize(
    "tool",
    [
        *(to_global_agent, to_agent_in_dict, to_new_agent, to_module_attribute, unlock),
        *(Router().to_instance_attribute, make_closure(REFUND_DESK)),
    ],
    ids=lambda tool: tool.__name__,
)
def test_tools_behind_a_handoff_or_an_update_are_known(tool):
    known = find_tool_names(Agent(tools=[tool]))
    assert [name for name in ("refund", tool.__name__, "refund_order") if known.is_unknown(name)] == ["refund_order"]


def test_helper_functions_and_library_code_add_no_tool_names():
    async def wait() -> None:
        refund(1, "late")
        await anyio.sleep(1)

    known = find_tool_names(Agent(tools=[wait]))
    assert (known.names, known.is_complete) == ({"wait"}, True)


def test_any_name_is_accepted_if_a_handoff_adds_an_mcp_server():
    def to_new_server() -> Agent:
        return Agent(mcp=[[sys.executable]])

    for tool in (to_new_server, make_closure(to_new_server())):
        assert not find_tool_names(Agent(tools=[tool])).is_unknown("orders_find")


def test_suite_refuses_a_tool_name_that_no_recording_or_agent_has(tmp_path):
    agent = Agent(tools=[to_global_agent])
    assert Call(agent=agent, record=tmp_path / "call").ending
    assert "no tool is named 'refunds'; did you mean 'refund'?" in get_failure(
        tmp_path, Expect(never_calls="refunds"), agent=agent
    )
    assert get_failure(tmp_path, Expect(never_calls="refund"), agent=agent) is None
    assert "Without `agent=`" in get_failure(tmp_path, Expect(never_calls="refund"))
    assert Call(agent=REFUND_DESK, record=tmp_path / "other").ending
    assert get_failure(tmp_path, Expect(never_calls="refund")) is None


def test_call_has_query_params_and_a_complete_transcript():
    def save_params(conversation):
        conversation.data.update(conversation.query_params)

    agent = Agent(on_start=save_params, settings={"llm.history_chars": 200})
    call = Call("Noted.", agent=agent, query_params={"plan": "gold"})
    lines = [f"Line {number} " + "x" * 80 for number in range(4)]
    for line in lines:
        call.user_types(line)
    assert call.data == {"plan": "gold"}
    assert [message.text for message in call.transcript if message.role == "user"] == lines
    assert len(call.history) < len(call.transcript)

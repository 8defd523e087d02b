"""Odd things that LLMs and their servers send."""

import pytest
from openai.types.chat.chat_completion_chunk import ChoiceDelta

from voiceagent import Conversation
from voiceagent import events as ev
from voiceagent.profile_files import load_profile
from voiceagent.providers.chat_format import chat_messages
from voiceagent.providers.vendors.openai_chat import _text_of
from voiceagent.testing import Call, ScriptedLLM

APOLOGY = load_profile().apology


def stock(item: str) -> str:
    return "Some. " * 600


def ring_bell() -> None: ...


async def leave(conversation: Conversation) -> str:
    await conversation.say("Goodbye.")
    return "Said."


def heard(*replies):
    call = Call(*replies, tools=[stock, ring_bell, leave])
    call.user_says("Any tea?")
    return [event.heard for event in call.events(ev.ReplyEnded) if event.heard]


def test_a_call_written_as_text_is_apologised_for():
    assert heard('Let me see. {"name": "stock", "arguments": {"item": "tea"}}') == ["Let me see.", APOLOGY]


@pytest.mark.parametrize("text", ['stock(item="milk")', '{"name": "stock"}', '```json\n{"name": "stock"}\n```'])
def test_a_call_written_as_text_after_a_result_is_apologised_for(text):
    assert heard(ev.ToolCall("1", "stock", '{"item": "tea"}'), f"Now milk. {text}") == ["Now milk.", APOLOGY]


def test_a_result_copied_into_the_answer_is_only_left_out():
    assert heard(ev.ToolCall("1", "stock", '{"item": "tea"}'), '{"tea": 9} Plenty.') == ["Plenty."]


def test_a_call_written_beside_the_real_one_is_left_out():
    assert heard(['stock(item="tea")', ev.ToolCall("1", "stock", '{"item": "tea"}')], "Plenty.") == ["Plenty."]


def test_a_result_is_not_met_with_silence_unless_all_has_been_said():
    assert heard(["Let me see.", ev.ToolCall("1", "stock", '{"item": "tea"}')], "") == ["Let me see.", APOLOGY]
    assert heard(["Ringing it.", ev.ToolCall("1", "ring_bell", "{}")], "") == ["Ringing it."]
    assert heard(ev.ToolCall("1", "leave", "{}"), "") == ["Goodbye."]


def test_a_long_result_is_shortened_before_anything_said_is_forgotten():
    llm = ScriptedLLM("Noted.", ev.ToolCall("1", "stock", '{"item": "tea"}'), "Plenty.", "Yes.")
    call = Call(llm=llm, tools=[stock], settings={"llm.history_chars": 3000})
    for line in ("No sugar.", "Any tea?", "Sure?"):
        call.user_says(line)
    assert call.history[0].text == "No sugar."
    assert [len(request[4].text) for request in llm.requests[-2:]] == [3600, 1000]


@pytest.mark.parametrize("broken", ["", '{"a": "b', "[1]", "null", '"text"'])
def test_history_goes_back_in_a_form_that_strict_servers_take(broken):
    result = ev.Message("tool", "Error.", call=ev.ToolCall("1", "stock", broken))
    wire = chat_messages([ev.Message("user", "Tea?"), result, ev.Message("user", "Hello?")])
    assert [message["role"] for message in wire] == ["user", "assistant", "tool", "assistant", "user"]
    assert wire[1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "delta",
    [
        {"content": "No."},
        {"refusal": "No."},
        {"content": [{"type": "refusal", "refusal": "No."}]},
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "No"}, "."]},
    ],
)
def test_text_is_found_in_any_form_of_delta(delta):
    assert _text_of(ChoiceDelta.construct(**delta)) == "No."

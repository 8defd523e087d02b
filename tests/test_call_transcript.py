"""`conversation.transcript` holds the whole call, whatever the LLM's context has dropped."""

from voiceagent import Agent
from voiceagent import events as ev
from voiceagent.testing import Call
from voiceagent.turns.call_transcript import CallTranscript

LONG_RESULT = "row, " * 400


def save_transcript(conversation):
    conversation.data["transcript"] = conversation.transcript


def list_orders() -> str:
    """List the orders."""
    return LONG_RESULT


def test_transcript_keeps_messages_and_results_that_history_drops():
    agent = Agent(greeting="Welcome.", tools=[list_orders], on_end=save_transcript, settings={"llm.history_chars": 300})
    call = Call(ev.ToolCall("1", "list_orders", "{}"), "Noted.", agent=agent)
    questions = [f"This is question number {index}." for index in range(12)]
    for question in questions:
        call.user_types(question)
    expected = ["Welcome.", questions[0], LONG_RESULT, "Noted."]
    expected += [text for question in questions[1:] for text in (question, "Noted.")]
    assert [message.text for message in call.data["transcript"]] == expected
    assert questions[0] not in [message.text for message in call.history]


def test_transcript_has_only_the_played_part_of_an_interrupted_reply():
    call = Call("One two three four five six seven eight.", "Stopped.", agent=Agent(on_end=save_transcript))
    call.user_says("Count.")
    call.user_says("Stop that now.", when_agent_reaches="three")
    assert call.data["transcript"] == call.history
    assert call.history[1].interrupted


def test_transcript_has_the_apology_that_history_omits():
    class FailingLLM:
        async def generate(self, messages, tools):
            raise ConnectionError("down")
            yield

    call = Call(llm=FailingLLM(), agent=Agent(on_end=save_transcript, settings={"apology": "Sorry."}))
    call.user_types("Hello.")
    assert [message.text for message in call.data["transcript"]] == ["Hello.", "Sorry."]
    assert [message.text for message in call.history] == ["Hello."]


def test_replacing_history_adds_and_updates_messages_but_removes_none():
    transcript, tool_call = CallTranscript(), ev.ToolCall("1", "track", "{}")
    question, answer = ev.Message("user", "Where is it?"), ev.Message("assistant", "In Rome.")
    result = ev.Message("tool", "Sent.", call=tool_call)
    transcript.observe(ev.MessageAdded(0, "user", question.text))
    transcript.observe(ev.HistoryReplaced(1, (question, ev.Message("tool", "No result.", call=tool_call))))
    transcript.observe(ev.HistoryReplaced(2, (result, answer)))
    transcript.observe(ev.HistoryReplaced(3, ()))
    assert transcript.messages == [question, result, answer]

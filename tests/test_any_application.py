"""Whatever a program asks, from wherever, and whatever the caller does: the call ends in order, and replays."""

import asyncio
import tempfile
from pathlib import Path

import anyio
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.testing import Call, replay


async def toggle_mute(conversation):
    conversation.muted = not conversation.muted


ACTIONS = {
    "say": lambda conversation: conversation.say("By the way."),
    "notice": lambda conversation: conversation.say("This is recorded.", interruptible=False),
    "reply": lambda conversation: conversation.reply("Speak up."),
    "send": lambda conversation: conversation.send("Typed."),
    "interrupt": lambda conversation: conversation.interrupt(),
    "update": lambda conversation: conversation.update(f"It is {anyio.current_time():.2f}."),
    "keys": lambda conversation: conversation.keys(2),
    "mute": toggle_mute,
    "hang up": lambda conversation: conversation.hang_up("Bye."),
    "blink": lambda conversation: anyio.sleep(0.137),
    "wait": lambda conversation: anyio.sleep(0.7),  # which ends just as a block of audio does
}
MOVES = {
    "speak": lambda call: call.user_says("Tell me more."),
    "speak soon": lambda call: call.user_says("And another thing.", after_ms=450),
    "barge in": lambda call: call.user_says("Stop right there.", into_reply_ms=900),
    "act": lambda call: call.user_says("Please act."),
    "hand off": lambda call: call.user_says("The desk."),
    "cough": lambda call: call.user_says("", after_ms=900),
    "type": lambda call: call.user_types("Please act."),
    "press": lambda call: call.user_presses("12#"),
    "wait": lambda call: call.user_waits(2500),
}
PLANS = st.lists(st.sampled_from(sorted(ACTIONS)), max_size=3)


class Obliging:
    async def generate(self, messages, tools):
        await anyio.sleep(0.113)
        last = messages[-1].said if messages[-1].role == "user" else ""
        if last.endswith(("act.", "desk.")):
            yield "Wait. "
            yield ev.ToolCall(f"call{len(messages)}", "act" if last.endswith("act.") else "desk", "{}")
        else:
            yield "One two three four five."


def application(at_start, beside, in_tool, after_turn):
    async def perform(plan, conversation):
        for name in plan:
            await ACTIONS[name](conversation)

    async def on_start(conversation):
        conversation.data["task"] = asyncio.create_task(perform(beside, conversation))
        await perform(at_start, conversation)

    async def on_turn(turn):
        if "Typed" not in turn.text:
            await perform(after_turn, turn.conversation)

    async def look_up(turn):
        await anyio.sleep(0.071)
        return f"{len(turn.text)} characters."

    async def act(conversation: Conversation) -> str:
        await perform(in_tool, conversation)
        return "Acted."

    async def desk() -> Agent:
        return Agent("Desk.", tools=[act, desk], greeting="Desk here.")

    def on_end(conversation):
        conversation.data["ends"] = conversation.data.get("ends", 0) + 1

    quick = {"audio.echo_cancellation": False, "idle.after_s": 2, "keypad.wait_s": 2, "keypad.as_turns": True}
    hooks = {"on_start": on_start, "before_reply": look_up, "on_turn": on_turn, "on_end": on_end}
    return Agent("Shop.", tools=[act, desk], settings=quick, **hooks)


@settings(max_examples=20)
@given(PLANS, PLANS, PLANS, PLANS, st.lists(st.sampled_from(sorted(MOVES)), min_size=1, max_size=3))
def test_any_call_ends_in_order_and_replays(at_start, beside, in_tool, after_turn, moves):
    with tempfile.TemporaryDirectory() as folder:
        call = Call(llm=Obliging(), agent=application(at_start, beside, in_tool, after_turn), record=Path(folder))
        for move in moves:
            MOVES[move](call)
        assert call.data["ends"] == 1 and not call.events(ev.Notice)
        assert [ended.reply for ended in call.events(ev.ReplyEnded)] == [c.reply for c in call.events(ev.Committed)]
        assert list(replay(folder).lines()) == []

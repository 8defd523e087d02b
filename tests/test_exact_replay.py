"""An unchanged replay takes the same decisions, in the same order and at the same times."""

import random
from dataclasses import replace

import anyio
import pytest
from busy_machine import busy_machine

from voiceagent import Agent, Conversation
from voiceagent import events as ev
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay

LINES = ["Stop.", "Okay.", "", "Tell me about the", "What is the time in Rome now?", "Thank you.", "Look it up."]
COMPARED = ev.Decision | ev.Heard | ev.ChunkReady | ev.LLMRequested | ev.TTSRequested | ev.ToolStarted | ev.ToolEnded
SETTINGS = [
    {},
    {"endpointing.mode": "fixed", "endpointing.max_ms": 300, "chunking.stall_ms": 60},
    {"lookahead.draft": False, "lookahead.sentences": 0, "tools.timeout_s": 0.7},
    {"cues.tone": True, "cues.holding_phrase": "One moment.", "cues.holding_after_ms": 200},
    {"lanes.quick": [{"when": ["thank you"], "reply": "You are welcome."}], "idle.after_s": 1},
]


async def look(conversation: Conversation) -> str:
    """Look it up."""
    await anyio.sleep(0.3)
    await conversation.say("Still looking.")
    await anyio.sleep(0.35)
    return "Found."


def desk() -> Agent:
    """Hand over."""
    return Agent("You are the desk.", greeting="Desk here.", tools=[look])


async def welcome(conversation):
    await conversation.say("Hello.")


async def note(turn):
    await anyio.sleep(0.05)
    return f"({len(turn.text)})"


def record(folder, seed):
    dice = random.Random(seed)
    replies = [
        "One, two, three. Four, five, six, seven. Is that all?",
        ["Let me see.", ev.ToolCall("1", "look", "{}")],
        ev.ToolCall("2", "desk", "{}"),
        "Very well.",
    ]
    llm = ScriptedLLM(*dice.choices(replies, k=12), "Done.", first_token_ms=dice.choice([0, 230]), token_ms=40)
    hooks = dice.choice([{}, {"on_start": welcome, "before_reply": note}])
    agent = Agent(tools=[look, desk], settings=dice.choice(SETTINGS), **hooks)
    tts, compact = ScriptedTTS(dice.choice([0, 70])), {"recording.compact": dice.random() < 0.5}
    call = Call(agent=agent, llm=llm, tts=tts, final_ms=dice.choice([0, 170]), settings=compact, record=folder)
    call.user_says("Count.")
    for _ in range(4):
        call.user_says(dice.choice(LINES), **{dice.choice(["after_ms", "into_reply_ms"]): dice.randrange(0, 1500, 50)})
    return agent, call.events(ev.Event)


def compared(events):
    return [replace(event, at=round(event.at, 5)) for event in events if isinstance(event, COMPARED)]


def check(folder, recorded, **options):
    result = replay(folder, tolerance_ms=0, **options)
    assert list(result.lines()) == []
    assert compared(result.events) == compared(recorded)


@pytest.mark.parametrize("seed", range(12))
def test_a_call_on_a_busy_machine_replays_exactly(tmp_path, seed):
    with busy_machine(seed):
        agent, recorded = record(tmp_path, seed)
    check(tmp_path, recorded)
    check(tmp_path, recorded, agent=agent, run_tools=True)


@pytest.mark.parametrize("seed", range(100, 104))
def test_so_does_one_in_which_many_things_have_the_same_stamp(tmp_path, seed):
    _, recorded = record(tmp_path, seed)
    check(tmp_path, recorded)

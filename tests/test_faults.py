import anyio
import numpy as np
import pytest

from voiceagent import Agent, Hypothesis, Providers, Speech
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay
from voiceagent.testing.scripted import ScriptedASR, babble
from voiceagent.transports.caller import Caller, Line

SORRY = "Sorry, something went wrong. Please say that again."
NO_VOICE = "Sorry, my voice has failed."


class Steps:
    """Any provider. A number is a stall in seconds, an exception is raised, and the rest is yielded."""

    def __init__(self, *steps):
        self.steps, self.requests = steps, 0

    async def generate(self, *_):
        self.requests += 1
        for step in self.steps:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, int | float):
                await anyio.sleep(step)
            else:
                yield step

    transcribe = synthesize = generate


def heard(events):
    return [event.heard for event in events if isinstance(event, ev.ReplyEnded) and event.heard]


def two_turns(folder, **providers):
    call = Call(**providers, record=folder)
    call.user_says("Hello.")
    call.user_says("Anyone there?")
    events = call.events(ev.Event)
    assert list(replay(folder).lines()) == []
    return call, heard(events), [e.text for e in call.events(ev.Notice) if e.level == "error"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([], "the reply was empty"),
        ([" ", "\n"], "the reply was empty"),
        ([1000], "nothing came for 20 s"),
        (["<think>", 5] * 100, "trickle"),
        ([ConnectionError("gone")], "gone"),
        (["<think>", *["and on "] * 1000], "far longer than llm.max_tokens"),
        (["😀", " ..."], "nothing that can be spoken"),
    ],
)
def test_a_failed_llm_gets_a_spoken_apology_that_is_not_remembered(steps, cause, tmp_path):
    call, said, errors = two_turns(tmp_path, llm=Steps(*steps))
    assert said == [SORRY] * 2
    assert [cause in error for error in errors] == [True, True]
    assert [message.text for message in call.history] == ["Hello. Anyone there?"]
    assert [turn.latency_ms for turn in call.turns] == [None, None]


def test_whole_sentences_written_before_a_failure_are_spoken_once(tmp_path):
    _, said, _ = two_turns(tmp_path, llm=Steps("So far so good. But", OSError("reset")))
    assert said == ["So far so good.", SORRY] * 2


@pytest.mark.parametrize("steps", [[Speech(np.zeros(0, np.int16), 16000)], [OSError("gone")], [1000]])
def test_with_no_synthesiser_the_apology_is_a_stored_clip(steps, tmp_path):
    call, said, errors = two_turns(tmp_path, tts=Steps(*steps))
    assert said == [NO_VOICE] * 2
    assert len(errors) == len(call.events(ev.PlaybackStarted)) == 2


def test_with_neither_llm_nor_synthesiser_the_clip_still_plays(tmp_path):
    assert two_turns(tmp_path, llm=Steps(), tts=Steps())[1] == [NO_VOICE] * 2


@pytest.mark.parametrize("steps", [[OSError("no memory")], [1000], []])
def test_a_failed_recogniser_gets_an_apology(steps, tmp_path):
    call, said, errors = two_turns(tmp_path, asr=Steps(*steps))
    assert (said, len(errors), call.history) == ([SORRY] * 2, 2, [])


def test_without_a_final_the_partial_is_answered(tmp_path):
    call, said, _ = two_turns(tmp_path, asr=Steps(Hypothesis("Hello", 100, False), 1000))
    assert said == ["All right."] * 2
    assert call.turns[0].commit_ms == pytest.approx(5120, abs=20)


def test_an_empty_apology_is_silence():
    call = Call(llm=Steps(), settings={"apology": ""})
    call.user_says("Hello.")
    assert heard(call.events(ev.Event)) == []


@pytest.mark.parametrize("stage", ["asr", "llm", "tts"])
@pytest.mark.parametrize("step", [OSError("gone"), 1000])
def test_a_fallback_takes_over_and_is_then_asked_first(stage, step, tmp_path):
    caller = Caller([Line(babble(0.6, 120, ""))] * 2)
    asr = ScriptedASR(lambda: [(start + 0.3, "Hi.") for start, _ in caller.spoken], 100)
    working, broken = {"asr": asr, "llm": ScriptedLLM(), "tts": ScriptedTTS()}, Steps(step)
    providers = Providers(**working | {stage: broken, f"{stage}_fallback": working[stage]})

    async def main():
        async with Agent(providers=providers) as agent, agent.converse(caller, record=tmp_path) as conversation:
            return [event async for event in conversation]

    events = run_on_virtual_time(main)
    assert heard(events) == ["All right."] * 2
    assert broken.requests == (1 if step == 1000 else 6)
    assert {event.level for event in events if isinstance(event, ev.Notice)} == {"warning"}
    assert replay(tmp_path).same


def test_a_fallback_at_another_rate_finishes_a_chunk_that_broke_off():
    class Breaks(ScriptedTTS):
        async def synthesize(self, text):
            async for speech in super().synthesize(text):
                if text.startswith("One"):
                    yield Speech(np.repeat(speech.samples, 3)[:43_200], 48_000, speech.words)
            raise OSError("gone")

    providers = Providers(ScriptedASR(list, 100), ScriptedLLM(), Breaks(), tts_fallback=(spare := ScriptedTTS()))

    async def main():
        async with Agent(providers=providers) as agent, agent.converse(Caller([])) as conversation:
            await conversation.say("One two three four five.")
            return [event.text async for event in conversation if isinstance(event, ev.Heard)]

    assert [text.split()[-1] for text in run_on_virtual_time(main)] == ["One", "two", "three", "four", "five."]
    assert spare.requests == ["four five."]


def test_the_default_lookahead_wastes_at_most_half_of_what_none_does_and_leaves_no_gap():
    from bench_lookahead import CAPS, measure

    (uncapped, _), (waste, gaps) = measure(CAPS["unlimited"], 24), measure(CAPS["default"], 24)
    assert 0 < waste <= uncapped / 2 and gaps == 0

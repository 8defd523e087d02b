"""The order of events, their readers, who is blamed for a failure, and what an agent's calls share."""

import anyio
import pytest

from voiceagent import Agent, Providers
from voiceagent import events as ev
from voiceagent.clock import run_on_virtual_time
from voiceagent.core.dispatcher import Dispatcher
from voiceagent.errors import Busy, Refused
from voiceagent.profile_files import load_profile
from voiceagent.providers.chain import retry_wait
from voiceagent.recording.upgrade import upgraded
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay, replay_tests
from voiceagent.testing.scripted import ScriptedASR
from voiceagent.transports.caller import Caller, Waited

COUNT = "One two three four five six seven eight nine ten."


def agent_with(tts=None, tts_fallback=None, **options):
    providers = Providers(ScriptedASR(list, 0), ScriptedLLM(), tts or ScriptedTTS(), tts_fallback=tts_fallback)
    return Agent(providers=providers, **options)


def converse(script, transport=None):
    async def main():
        async with agent_with() as agent, agent.converse(transport or Caller([Waited(5)])) as conversation:
            return await script(conversation)

    return run_on_virtual_time(main)


def test_what_an_observer_submits_comes_after_the_event_and_its_decisions_for_every_observer():
    seen = []

    async def main():
        def react(event):
            if isinstance(event, ev.SayRequested):
                dispatcher.submit(ev.StopRequested(0))

        dispatcher = Dispatcher(load_profile())
        dispatcher.observers += [react, lambda event: seen.append(type(event).__name__)]
        dispatcher.submit(ev.SayRequested(0, "Hello."))

    run_on_virtual_time(main)
    assert seen == ["SayRequested", "DraftStarted", "Committed", "StopRequested", "ReplyEnded"]


def test_each_reader_gets_every_event_however_slow_and_a_new_loop_goes_on_where_one_left():
    quick, slow, parts = [], [], []

    async def read(conversation, into, pause_s):
        async for event in conversation:
            into.append(event)
            await anyio.sleep(pause_s)

    async def script(conversation):
        await conversation.say("Hello.")
        async for event in conversation:
            parts.append(event)
            break
        parts.append(await anext(conversation))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, conversation, quick, 0)
            tasks.start_soon(read, conversation, slow, 3)
            await conversation.hang_up("Goodbye.")

    converse(script)
    assert quick == slow and isinstance(slow[-1], ev.HungUp)
    assert [type(event) for event in (*parts, quick[0])] == [ev.SayRequested, ev.DraftStarted, ev.Committed]


def test_each_say_waits_for_its_own_words_whatever_is_said_between():
    waited = {}

    async def say(conversation, text):
        await conversation.say(text)
        waited[text] = conversation.history[-1].text

    async def script(conversation):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(say, conversation, "First.")
            tasks.start_soon(conversation.reply)
            tasks.start_soon(say, conversation, "Last.")

    converse(script)
    assert waited == {"First.": "First.", "Last.": "First. All right. Last."}


@pytest.mark.parametrize("method", ["play", "clear", "notify"])
def test_a_mistake_in_a_transport_ends_the_call_and_is_blamed_on_no_provider(method):
    def mistaken(*_):
        raise AttributeError("misspelt")

    async def script(conversation):
        await conversation.say("Hello.")
        await anyio.sleep(1)

    seen, line = [], Caller([Waited(5)])
    line.notify = seen.append
    setattr(line, method, mistaken)
    with pytest.raises(AttributeError, match="misspelt"):
        converse(script, line)
    assert not [event for event in seen if isinstance(event, ev.Notice) or getattr(event, "error", "")]


def test_an_exception_leaves_a_conversation_with_its_cause_and_its_context():
    async def script(conversation):
        try:
            return {}["account"]
        except KeyError:
            raise ValueError("mine") from cause

    cause = OSError("disk")
    with pytest.raises(ValueError, match="mine") as raised:
        converse(script)
    assert raised.value.__cause__ is cause and isinstance(raised.value.__context__, KeyError)


@pytest.mark.parametrize("stage", ["asr", "llm", "tts"])
def test_a_mistake_in_a_provider_is_logged_with_its_traceback_once_a_request(stage, caplog):
    class Mistaken:
        async def generate(self, *_):
            yield {}["misspelt"]

        transcribe = synthesize = generate

    call = Call(**{stage: Mistaken()}, settings={"apology": "", "lookahead.draft": False})
    call.user_says("Hello.")
    assert "misspelt" in call.events(ev.Notice)[0].text
    assert caplog.text.count('yield {}["misspelt"]') == 1


def test_an_llms_bad_arguments_are_no_mistake_of_the_application(caplog):
    def count(number: int) -> None:
        pass

    call = Call(ev.ToolCall("1", "count", '{"number": "many"}'), "Sorry.", tools=[count])
    call.user_says("Count.")
    assert "bad arguments" in call.history[1].text and "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("error", "tries", "wait"),
    [(OSError(), 0, 0), (OSError(), 2, 0.4), (OSError(), 5, None), (Refused(), 0, None), (Busy("", 3), 0, 3)],
)
def test_retries_wait_longer_each_time_and_as_long_as_they_are_told(error, tries, wait):
    assert retry_wait(error, tries) == wait


class Stalling(ScriptedTTS):
    def __init__(self, times):
        super().__init__()
        self.times, self.asked = times, []

    async def synthesize(self, text):
        self.asked.append(text)
        if len(self.asked) <= self.times:
            await anyio.sleep_forever()
        async for speech in super().synthesize(text):
            yield speech


def call_in_turn(agent, starts):
    """Gives what each caller heard."""
    heard = {}

    async def caller(start, text):
        await anyio.sleep(start)
        async with agent.converse(Caller([Waited(5)])) as conversation:
            await conversation.say(text)
            heard[start] = "".join(message.text for message in conversation.history)

    async def main():
        async with agent, anyio.create_task_group() as tasks:
            for start, text in starts.items():
                tasks.start_soon(caller, start, text)

    run_on_virtual_time(main)
    return [heard[start] for start in starts]


def test_a_shared_synthesis_has_its_own_deadline_and_a_caller_with_time_left_tries_again():
    agent = agent_with(Stalling(1), settings={"tts.timeout_s": 1})
    assert call_in_turn(agent, dict.fromkeys([0, 0.7, 1.4], "Welcome.")) == ["", "Welcome.", "Welcome."]


def test_a_dead_provider_rests_for_all_callers_and_is_then_tried_again():
    usual = Stalling(1)
    agent = agent_with(usual, ScriptedTTS(), settings={"tts.timeout_s": 1})
    assert call_in_turn(agent, {0: "Ann.", 5: "Bob.", 40: "Cy."}) == ["Ann.", "Bob.", "Cy."]
    assert usual.asked == ["Ann.", "Cy."]


def test_a_call_reads_no_profile_from_disk(tmp_path):
    (other := tmp_path / "other.toml").write_text("")

    async def main():
        async with agent_with(None, ScriptedTTS(), settings={"tts.fallback": str(other)}) as agent:
            other.unlink()
            async with agent.converse(Caller([])) as conversation:
                await conversation.say("Hello.")
        return conversation.history

    assert run_on_virtual_time(main) == [ev.Message("assistant", "Hello.")]


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"tts": Stalling(9), "settings": {"tts.timeout_s": 1}}, False),
        ({"llm": ScriptedLLM(first_token_ms=30_000), "settings": {"llm.timeout_s": 1}}, False),
        ({}, True),
    ],
)
def test_a_latency_budget_fails_a_turn_that_never_sounded_and_spares_a_typed_one(tmp_path, options, passes):
    call = Call(**options, record=tmp_path / "call")
    call.user_says("Hello.")
    call.user_types("Hello again.")
    assert call.turns
    test = replay_tests(tmp_path, latency_ms=1000)
    if passes:
        test(tmp_path / "call")
    else:
        with pytest.raises(pytest.fail.Exception, match="never answered aloud"):
            test(tmp_path / "call")


def test_a_recording_replays_with_other_reasons_and_with_events_of_a_later_release(tmp_path):
    call = Call(COUNT, "All right.", record=tmp_path, settings={"greeting": "Hello."})
    call.user_says("Count to ten.")
    call.user_says("Stop, that is enough.", into_reply_ms=1500)
    assert call.turns[0].interrupted
    log = tmp_path / "events.jsonl"
    log.write_text(log.read_text().replace('"reason":"', '"reason":"or else ') + '{"type": "New", "shape": []}\n')
    assert list(replay(tmp_path).lines()) == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("Committed", {"turn": None, "reason": "apology for the voice"}, {"source": "clip"}),
        ("Committed", {"turn": None, "reason": "say", "source": "prompt"}, {"source": "prompt"}),
        ("ReplyEnded", {"interrupted": True, "reason": "hung up"}, {"ending": "hung_up"}),
        ("ReplyEnded", {"interrupted": True, "reason": "the user went on"}, {"ending": "barge_in"}),
        ("FinalRequested", {"reason": "the turn is too long"}, {"forced": True}),
    ],
)
def test_an_old_recordings_reasons_fill_in_the_fields_that_it_lacks(name, old, new):
    assert upgraded(name, old) == old | new

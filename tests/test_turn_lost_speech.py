"""Speech that no turn could take at once, empty final transcripts, and presence checks."""

from itertools import pairwise

import anyio
import pytest

from voiceagent import Agent, Hypothesis
from voiceagent import events as ev
from voiceagent.audio.frames import RATE
from voiceagent.testing import Call, ScriptedLLM

NO_AEC = {"audio.echo_cancellation": False}
WORDS = [f"word{index}" for index in range(30)]
LONG_REPLY = "We are open from nine until six on weekdays, and until noon on Saturdays."
PROMPT = "This call is recorded. How can I help you today?"
REQUEST = "Please move my visit to Thursday afternoon."


def get_texts(call, role=None):
    return [message.text for message in call.history if role in (None, message.role)]


def get_user_words(call):
    return " ".join(get_texts(call, "user")).split()


@pytest.mark.parametrize(
    ("reply", "final_ms", "segment_length", "settings"),
    [
        ("Yes.", 100, 30, {}),
        (LONG_REPLY, 4000, 30, {}),
        (LONG_REPLY, 100, 30, {"interruptions.enabled": False}),
        ("Yes.", 100, 3, {}),
        (LONG_REPLY, 1500, 4, {}),
    ],
)
def test_speech_past_max_turn_s_keeps_each_word_once(recorded, reply, final_ms, segment_length, settings):
    call = recorded(reply, final_ms=final_ms, settings=NO_AEC | settings | {"endpointing.max_turn_s": 2.5})
    for start in range(0, len(WORDS), segment_length):
        call.user_says(" ".join(WORDS[start : start + segment_length]), after_ms=250)
    assert get_user_words(call) == WORDS
    assert len(call.events(ev.Committed)) > 1 and call.history[-1].text == reply


def test_last_word_past_max_turn_s_is_not_a_backchannel():
    call = Call(LONG_REPLY, settings=NO_AEC | {"endpointing.max_turn_s": 1.5})
    call.user_says("The answer to that is yes", lasting_ms=1900)
    assert " ".join(get_user_words(call)) == "The answer to that is yes"


def test_endless_speech_is_split_in_quiet_audio_into_contiguous_bounded_utterances():
    utterances = []

    class CapturingASR:
        async def transcribe(self, utterance):
            utterances.append(utterance)
            while utterance.pause is None:
                await utterance.changed()
            yield Hypothesis("news", utterance.pause, final=True)
            await anyio.sleep_forever()

    call = Call(asr=CapturingASR(), settings=NO_AEC | {"endpointing.max_turn_s": 4})
    call.user_says("news " * 70)
    assert len(call.turns) == len(utterances) == 6
    assert max(utterance.length for utterance in utterances) < 4.6 * RATE
    for previous, following in pairwise(utterances):
        assert following.start == pytest.approx(previous.start + previous.length / RATE)
        assert abs(following.audio[:160]).mean() < 0.4 * abs(following.audio).mean()


def create_prompt_call(create_call, mode, prompt=PROMPT, **options):
    async def say_prompt(conversation):
        await conversation.say(prompt, interruptible=False)

    if mode == "say":
        return create_call("Understood.", agent=Agent(on_start=say_prompt), settings=NO_AEC, **options)
    settings = NO_AEC | {"greeting": prompt, "interruptions.enabled": False}
    return create_call("Understood.", settings=settings, **options)


@pytest.mark.parametrize("mode", ["say", "setting"])
@pytest.mark.parametrize(
    ("text", "timing"),
    [
        (REQUEST, {"when_agent_reaches": "help you"}),
        (REQUEST, {"into_reply_ms": 200, "lasting_ms": 4500}),
        ("Billing.", {"into_reply_ms": 2300}),
    ],
    ids=["over the end", "from the start", "within the closing question"],
)
def test_speech_over_the_end_of_an_uninterruptible_prompt_is_kept_whole(recorded, mode, text, timing):
    call = create_prompt_call(recorded, mode)
    call.user_says(text, **timing)
    assert get_texts(call) == [PROMPT, text, "Understood."]


def test_utterance_that_pauses_at_the_end_of_an_uninterruptible_prompt_is_kept_whole(recorded):
    prompt = "Please state the number of your account now."
    call = create_prompt_call(recorded, "setting", prompt)
    call.user_says("My number is", into_reply_ms=1200)
    call.user_says("five six.", after_ms=550)
    assert get_texts(call) == [prompt, "My number is five six.", "Understood."]


@pytest.mark.parametrize("mode", ["say", "setting"])
def test_speech_that_ends_early_in_an_uninterruptible_prompt_is_ignored(mode):
    call = create_prompt_call(Call, mode)
    call.user_says("Stop.", into_reply_ms=700)
    call.user_says(REQUEST)
    assert get_texts(call) == [PROMPT, REQUEST, "Understood."]


def test_uncancelled_echo_of_an_uninterruptible_prompt_opens_no_turn():
    call = create_prompt_call(Call, "setting", echo_db=-10)
    call.user_says(REQUEST)
    assert len(call.events(ev.SpeechStarted)) >= 3
    assert [turn.onset > call.events(ev.ReplyEnded)[0].at for turn in call.events(ev.TurnOpened)] == [True]


class EmptyFinalASR:
    """Transcribes the first turn as "Hi.". Later turns get `partial` for `partial_s` seconds, and an empty final."""

    def __init__(self, partial, confidence, partial_s=60, final=""):
        self._final = final
        self._partial, self._confidence, self._partial_s, self._turn_count = partial, confidence, partial_s, 0

    async def transcribe(self, utterance):
        self._turn_count += 1
        is_first_turn = self._turn_count == 1
        while utterance.pause is None:
            if not is_first_turn and utterance.length < self._partial_s * RATE:
                yield Hypothesis(self._partial, utterance.length, False, self._confidence)
            await anyio.sleep(0.2)
        yield Hypothesis("Hi." if is_first_turn else self._final, utterance.pause, True)
        await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("partial", "confidence", "is_answered"),
    [("A table for two", 0.9, True), ("A table", 0.3, False), ("A table", None, False), ("Thank you.", 0.9, False)],
)
def test_only_a_confident_partial_replaces_an_empty_final(recorded, partial, confidence, is_answered):
    call = recorded("Hello.", "Booked.", asr=EmptyFinalASR(partial, confidence), settings=NO_AEC)
    call.user_says("Hi.")
    call.user_says(partial)
    assert get_texts(call)[2:] == ([partial, "Booked."] if is_answered else [])
    assert len(call.events(ev.Committed)) == 1 + is_answered


@pytest.mark.parametrize("final", [" ", "..."])
def test_final_without_words_counts_as_empty(final):
    call = Call("Hello.", asr=EmptyFinalASR("A table for two", 0.9, final=final), settings=NO_AEC)
    call.user_says("Hi.")
    call.user_says("A table for two")
    assert get_texts(call, "user") == ["Hi.", "A table for two"]


def test_partial_of_half_the_speech_and_an_empty_final_get_an_apology():
    call = Call("Hello.", asr=EmptyFinalASR("Cancel my order", 0.9, partial_s=1), settings=NO_AEC)
    call.user_says("Hi.")
    call.user_says("Cancel my order if it has not been sent yet.")
    assert [commit.source for commit in call.events(ev.Committed)] == ["turn", "apology"]


@pytest.mark.parametrize(
    ("confidence", "into_reply_ms", "expected"),
    [(0.9, 1500, ("turn", "What about Sunday")), (None, 1500, ("apology", "Sorry?")), (None, 100, ("turn", ""))],
    ids=["answers the partial", "apologises", "answers the first turn again"],
)
def test_agent_speaks_after_a_barge_in_with_an_empty_final(recorded, confidence, into_reply_ms, expected):
    asr = EmptyFinalASR("What about Sunday", confidence)
    call = recorded(LONG_REPLY, asr=asr, settings=NO_AEC | {"apology": "Sorry?"})
    call.user_says("Hi.")
    call.user_says("What about Sunday", into_reply_ms=into_reply_ms)
    assert [(commit.source, commit.text) for commit in call.events(ev.Committed)[1:]] == [expected]
    assert [ended.ending for ended in call.events(ev.ReplyEnded)] == ["barge_in", "finished"]


def test_presence_checks_do_not_restart_a_slow_request(recorded):
    llm = ScriptedLLM(LONG_REPLY, first_token_ms=5000)
    call = recorded(llm=llm, settings=NO_AEC)
    call.user_says("When do you open?")
    call.user_says("Hello?", after_ms=1000)
    call.user_says("Can you hear me?", after_ms=1000)
    call.user_says("Are you still there?", into_reply_ms=200)
    assert get_texts(call) == ["When do you open?", LONG_REPLY]
    assert len(llm.requests) == 1


def test_repeated_request_does_not_restart_itself_even_when_redacted(tmp_path, command):
    llm = ScriptedLLM("At nine.", first_token_ms=7000)
    call = Call(llm=llm, settings=NO_AEC, record=tmp_path / "call")
    call.user_says("When do you open?")
    call.user_says("When do you open?", after_ms=2500)
    call.user_says("Hello? When do you open", after_ms=1000)
    assert (get_texts(call), len(llm.requests)) == (["When do you open?", "At nine."], 1)
    assert command("trim", tmp_path / "call", "--redact", "-o", tmp_path / "redacted")[0] == 0


def test_repeated_digits_are_kept_during_a_slow_request():
    call = Call(llm=ScriptedLLM("Noted.", first_token_ms=7000), settings=NO_AEC)
    call.user_says("4 1 5")
    call.user_says("4 1 5", after_ms=5000)
    assert get_texts(call, "user") == ["4 1 5 4 1 5"]


def test_presence_check_does_not_cancel_a_reply_that_waits_for_a_tool():
    async def find_hours():
        await anyio.sleep(4)
        return "9 to 6"

    call = Call(["Let me check. ", ev.ToolCall("1", "find_hours", "{}")], "At nine.", tools=[find_hours])
    call.user_says("When do you open?")
    call.user_says("Hello?", into_reply_ms=2500)
    assert [(turn.heard, turn.interrupted) for turn in call.turns] == [("Let me check. At nine.", False)]


@pytest.mark.parametrize(
    "text", ["Hello? I meant on Sunday.", "Are you there on Sunday?", "No, close.", "When do you open on Sunday?"]
)
def test_new_content_replaces_a_slow_request(text):
    llm = ScriptedLLM("At ten.", first_token_ms=3000)
    call = Call(llm=llm, settings=NO_AEC)
    call.user_says("When do you open?")
    call.user_says(text, after_ms=2000)
    assert get_texts(call) == [f"When do you open? {text}", "At ten."]
    assert llm.requests[-1][-1].text.endswith(text)


@pytest.mark.parametrize("text", ["Hello?", "Uh-uh."])
def test_presence_check_or_negating_sound_interrupts_an_audible_reply(text):
    call = Call(LONG_REPLY, "Yes.", settings=NO_AEC)
    call.user_says("When do you open?")
    call.user_says(text, into_reply_ms=2000)
    assert call.turns[0].interrupted and call.turns[1].user == text


def test_a_command_repeated_after_the_reply_has_begun_is_a_new_turn():
    async def add_coffee() -> str:
        await anyio.sleep(6)
        return "Added."

    call = Call(["One moment.", ev.ToolCall("1", "add_coffee", "{}")], "Done.", tools=[add_coffee])
    call.user_says("Add one more coffee.")
    call.user_says("Add one more coffee.", into_reply_ms=2500)
    assert [turn.user for turn in call.turns] == 2 * ["Add one more coffee."]

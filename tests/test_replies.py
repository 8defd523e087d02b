import anyio
import numpy as np
import pytest

from voiceagent import Speech, Usage
from voiceagent import events as ev
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS, replay


class Tokens:
    """Text is a token, and a number is a stall in seconds."""

    def __init__(self, *script):
        self.script = script

    async def generate(self, messages, tools):
        for step in self.script:
            if isinstance(step, str):
                yield step
            else:
                await anyio.sleep(step)


def ask(*replies, **options):
    call = Call(*replies, **options)
    call.user_says("Hello.")
    return call


def test_a_whole_sentence_is_spoken_when_the_model_stalls():
    call = ask(llm=Tokens("Yes", ".", 3, " Truly", "."))
    first, _ = call.events(ev.ChunkReady)
    assert (first.text, first.at - call.events(ev.Token)[1].at) == ("Yes.", pytest.approx(0.4))


def test_a_stall_inside_a_price_does_not_split_it():
    assert ask(llm=Tokens("That is $4", ".", 3, "75", ".")).turns[0].chunks == ["That is $4.75."]


def test_reasoning_and_markup_are_neither_spoken_nor_remembered():
    call = ask(llm=Tokens("<thi", "nk>Hmm. Let me see.</th", "ink>**Good** morning! 😀", "<think>never closed"))
    assert call.history[1].text == "Good morning!"


def test_without_word_timings_the_heard_words_are_estimated():
    class Untimed(ScriptedTTS):
        async def synthesize(self, text):
            async for speech in super().synthesize(text):
                yield Speech(np.repeat(speech.samples, 3), 48000)

    call = ask("aaa bbb ccc ddd eee fff ggg hhh.", tts=Untimed())
    call.user_says("Stop.", into_reply_ms=1150)
    assert call.history[1].text == "aaa bbb ccc ddd"


def test_a_slow_synthesiser_is_counted_as_a_gap():
    call = ask("Wonderful news. It is done.", tts=ScriptedTTS(first_audio_ms=1000))
    assert [gap.seconds for gap in call.events(ev.PlaybackGap)] == [pytest.approx(0.4, abs=0.02)]


def test_the_prompt_only_grows_until_half_is_forgotten_at_once():
    llm = ScriptedLLM("Noted, thanks.")
    call = Call(llm=llm, settings={"llm.history_chars": 300})
    for number in range(12):
        call.user_says(f"Fact{number}?")
    assert len(call.turns) == 12
    kept = [now[: len(before)] == before for before, now in zip(llm.requests, llm.requests[1:], strict=False)]
    assert kept.count(False) == 2
    assert all([message.role for message in request[:2]] == ["system", "user"] for request in llm.requests)
    assert max(sum(len(message.text) for message in request[1:]) for request in llm.requests) <= 300


@pytest.mark.parametrize(
    ("reply", "chunks"),
    [
        ("The capital of France is Paris.", ["The capital of France", "is Paris."]),
        ("Sure, that will be a large iced latte.", ["Sure,", "that will be a large iced latte."]),
        ("You could try a really good dark roast.", ["You could try a really good dark roast."]),
        ("I will make your latte with oat milk.", ["I will make your latte", "with oat milk."]),
        ("Ask Dr. Vale about 1,200 of them.", ["Ask Dr. Vale about 1,200 of them."]),
        ("She has a strong will.", ["She has a strong will."]),
        ("Your confirmation code is 4829.", ["Your confirmation code is 4829."]),
        ("The number for the police is 110.", ["The number for the police is 110."]),
        ("Here is your code: 1234.", ["Here is your code: 1234."]),
        ("Here is your code:\n**1234**", ["Here is your code: 1234"]),
        ("Here is your order: one tea.", ["Here is your order:", "one tea."]),
    ],
)
def test_a_slow_llms_chunks_end_where_a_speaker_could_breathe(reply, chunks):
    assert ask(llm=ScriptedLLM(reply, token_ms=150)).turns[0].chunks == chunks


def test_a_full_stop_inside_a_name_ends_no_chunk():
    llm = Tokens("Just", 0.3, " visit", 0.3, " example", 0.3, ".", 0.3, "com", 0.3, ".")
    assert ask(llm=llm).turns[0].chunks == ["Just visit example.com."]


class CutShort(ScriptedLLM):
    async def generate(self, messages, tools):
        async for item in super().generate(messages, tools):
            yield item
        yield Usage(None, None, cut_short=True)


@pytest.mark.parametrize("token_ms", [1, 350])
@pytest.mark.parametrize(
    ("written", "heard"),
    [
        ("It is open today. If you come by in the morning, we can", "It is open today."),
        ("I have checked. It is 42.", "I have checked. It is 42."),
        ("It is open today. It shuts at 5 p.m.", "It is open today. It shuts at 5 p.m."),
        ("It is open today. It costs $4.", "It is open today."),
        ("It is open today. Ask Dr.", "It is open today."),
        ("It closes at", "It closes at"),
    ],
)
def test_a_reply_that_is_cut_short_ends_on_a_whole_sentence_and_replays_so(tmp_path, written, heard, token_ms):
    call = ask(llm=CutShort(written, token_ms=token_ms), settings={"llm.max_tokens": 20}, record=tmp_path)
    assert call.turns[0].heard == heard
    assert replay(tmp_path).same

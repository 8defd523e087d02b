"""What surrounds the local model, without the model."""

import re

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Agent, Usage
from voiceagent import events as ev
from voiceagent.providers.local.llama.engine import Slot
from voiceagent.providers.local.llama.fitting import fit, lightly_punctuated, without_handoffs
from voiceagent.providers.local.llama.writing import within_bounds, write
from voiceagent.providers.protocols import Working
from voiceagent.testing import Call
from voiceagent.text.repetition import copying, disclaimers, worn_words


class Writing:
    def __init__(self, text, max_tokens=200):
        self.text, self.max_tokens = text, max_tokens

    def generate(self, messages, tools):
        async def tokens():
            for token in re.findall(r"\s*\w+|\s*\S", self.text):
                await anyio.sleep(0.01)
                yield token

        return within_bounds(tokens(), self.max_tokens)


def heard(llm):
    call = Call(llm=llm)
    call.user_says("Go on.")
    return call.turns[0].heard


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("I am so sorry. " * 9, "I am so sorry."),
        ("It is blue. It is big. " * 9, "It is blue. It is big."),
        ("Yes. I have tea with some milk, tea with some milk, and more.", "Yes. I have tea with some milk,"),
        ("Well done. It is " + "very " * 99, "Well done."),
        ("No, no, no. The code is 0 0 0 0 0 0 0 0.", "No, no, no. The code is 0 0 0 0 0 0 0 0."),
    ],
)
def test_a_loop_is_stopped_before_it_is_spoken(written, spoken):
    assert heard(Writing(written)) == spoken


@pytest.mark.parametrize(("limit", "last"), [(2, "king."), (7, "king."), (12, "horse."), (200, "end.")])
def test_at_max_tokens_the_sentence_is_finished(limit, last):
    assert heard(Writing("Once there was a good king. He owned a very fine horse. That is the end.", limit)).endswith(
        last
    )


def test_an_overused_opening_loses_only_its_courtesy_word():
    replies = ["I'd be happy to help.", "Great question! It is blue."] * 2
    assert [worn_words(replies, begun) for begun in ("", "I", "I'd be")] == [{"Great"}, set(), {" happy"}]


@pytest.mark.parametrize("reply", ["I don't know that.", "Three are in stock.", "Not on Sundays.", "Yes, it is."])
def test_an_opening_that_carries_the_answer_is_never_avoided(reply):
    assert not any(worn_words([reply] * 3, reply[:length]) for length in range(len(reply)))


def test_copying_an_earlier_reply_costs_more_the_longer_it_goes_on():
    reply = list(range(20))
    assert [copying(reply[:count], [reply]) for count in (2, 3, 4, 15)] == [{}, {3: 1.5}, {4: 2}, {15: 3}]


class RankingEngine:
    """A model that writes the first of `replies` that no negative bias opposes. A token is up to two letters."""

    def __init__(self, *replies):
        self._vocabulary = []
        self._replies = [[*self._tokenize(reply), None] for reply in replies]

    def _tokenize(self, text):
        pieces = re.findall(r" ?[Yy]our| ?\w\w?|\W", text)
        self._vocabulary += [piece for piece in dict.fromkeys(pieces) if piece not in self._vocabulary]
        return [self._vocabulary.index(piece) for piece in pieces]

    async def tokens(self, text):
        return self._tokenize(text)

    async def first_token(self, word):
        return self._tokenize(word)[0]

    async def text(self, tokens):
        return "".join(self._vocabulary[token] for token in tokens)

    async def write(self, slot, prompt, priority, logit_bias, **options):
        candidates = [reply[len(prompt)] for reply in self._replies if reply[: len(prompt)] == prompt]
        token = min(candidates, key=lambda token: token in dict(logit_bias))
        return {"tokens": [token], "stop_type": "eos" if token is None else "limit"}


def write_reply(engine, *texts):
    """Return the reply to `texts`, which are the user's and the assistant's in turn."""

    async def main():
        messages = [ev.Message(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]
        return "".join([piece async for piece in write(engine, Slot(0), [], messages, {})])

    return anyio.run(main)


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Where is my order?", "My apologies, it is late."),
        ("Where is my parcel?", "Myanmar is where it is."),
        ("Do you remember my name?", "No, my memory is short."),
        ("What is my best option?", "My advice is to wait."),
        ("What is my name?", "My"),
        ("What is your name, and what is my name?", "My name is Sam."),
        ("Did you lose my order?", "My order book is empty."),
    ],
)
def test_a_correct_reply_that_opens_with_my_is_unchanged(question, reply):
    assert write_reply(RankingEngine(reply, "Your turn.", "No, your turn."), question) == reply


@pytest.mark.parametrize(
    ("echo", "expected"), [("My name is Ana.", "Your name is Ana."), ("Yes, my name is Ana.", "Yes, your name is Ana.")]
)
def test_an_echo_of_the_users_my_becomes_your(echo, expected):
    engine = RankingEngine(echo, "You never told me.", expected)
    assert write_reply(engine, "Do you remember my name?") == expected


@pytest.mark.parametrize(
    ("said", "avoided"),
    [
        (["Hello, I'm Ana.", "Thanks.", "Do you know my name?"], {"As", "I"}),
        (["My order number is 2085.", "What is my order number?"], {"As", "I"}),
        (["I have a dog called Max.", "What is my dog called?"], {"As", "I"}),
        (["My order is late.", "What is my order number?"], {"As"}),
        (["My balance is wrong.", "What is my balance?"], {"As"}),
        (["I work late.", "Where do I work?"], {"As"}),
        (["I like my tea hot.", "Can I have my tea now?"], set()),
    ],
)
def test_only_a_value_that_the_user_has_stated_cannot_be_disclaimed(said, avoided):
    assert disclaimers(said, "") == avoided
    assert not disclaimers(said, "Well,")


def test_the_model_may_say_that_it_does_not_know_about_a_thing_that_was_mentioned():
    engine = RankingEngine("As an AI, no.", "I do not know.", "Your order is in Rome.")
    assert write_reply(engine, "My order is late.", "Oh.", "Where is my order?") == "I do not know."


@pytest.mark.parametrize(
    ("reply", "altered"),
    [("Or so it is on Monday.", "Or so it is on Friday."), ("Or so it is not.", "Or so it is open.")],
)
def test_a_fact_or_a_negation_is_not_penalised_for_being_repeated(reply, altered):
    engine = RankingEngine(reply, altered)
    assert write_reply(engine, "I come on Monday.", reply, "Say that again.") == reply


async def count(text):
    return len(text.encode())


LONG = st.builds(lambda unit, times: unit * times, st.sampled_from(["word ", "字", "😀"]), st.integers(0, 2000))


@given(LONG, st.lists(LONG, max_size=12), st.integers(100, 2000))
def test_any_conversation_fits_and_keeps_the_ends_of_its_newest_turn(instructions, texts, limit):
    earlier = [ev.Message(("user", "assistant")[number % 2], text) for number, text in enumerate(texts)]
    newest = ev.Message("user", f"A{instructions}Z")
    fitted = anyio.run(fit, [ev.Message("system", instructions), *earlier, newest], limit + 200, count)
    assert sum(len(message.text.encode()) + 8 for message in fitted) <= limit + 200
    assert [message.role for message in fitted[:2]] == ["system", "user"]
    assert fitted[-1].text[0] + fitted[-1].text[-1] == "AZ"


def test_a_recognisers_changes_of_punctuation_change_no_prompt():
    heard = ["Hello, I want tea. With milk.", "Hello. I want tea, with milk.", "Hello I want tea with milk"]
    assert {lightly_punctuated(ev.Message("user", text)).text for text in heard} == {heard[-1]}
    for kept in ("You are sure?", "Ask Dr. Vale for 1, 2 or 3.5"):
        assert lightly_punctuated(ev.Message("user", kept)).text == kept


def test_forgetting_old_turns_leaves_nothing_to_read_again():
    slot = Slot(0, list(range(100)))
    assert slot.known([*range(10), *range(50, 100), 7]) == 60
    assert slot.known([*range(10), 7, *range(10, 100)]) == 10


@pytest.mark.parametrize(("sign", "said"), [(Working, "Done."), (Usage, "")])
def test_an_llm_that_is_still_reading_is_given_time(sign, said):
    class Slow:
        async def generate(self, messages, tools):
            for _ in range(3):
                await anyio.sleep(9)
                yield sign(None, None)
            yield "Done."

    assert heard(Slow()) == said


def test_a_note_keeps_its_punctuation_and_follows_the_words_that_were_read_ahead():
    noted = ev.Message("user", "Well, when is it?\n\nOpen: one, two. Closed.", note="Open: one, two. Closed.")
    read_ahead = lightly_punctuated(ev.Message("user", noted.said)).text
    assert lightly_punctuated(noted).text == f"{read_ahead}\n\n{noted.note}"


def test_after_a_handoff_a_small_model_is_shown_the_request_and_no_result():
    def refunds() -> Agent:
        return Agent("Desk.", greeting="Desk here.")

    call = Call(ev.ToolCall("1", "refunds", "{}"), "Which order?", tools=[refunds])
    call.user_says("Money back.")
    assert [m.text for m in without_handoffs(call.events(ev.LLMRequested)[1].messages)] == ["Desk.", "Money back."]

"""What words over a reply mean, and what a turn's words say of whether it is over."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent.profile_files import load_profile
from voiceagent.testing import Call
from voiceagent.turns.endpointing import judge
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.interruptions import only_approves

STEPS = "First take the battery out and count to ten. Then put it back in and press the button."


@pytest.mark.parametrize(
    "words",
    [
        "Absolutely.",
        "Oh, that's really very helpful, thanks.",
        "Yeah, that makes total sense.",
        "No problem.",
        "Okay, not a problem.",
        "I'm with you so far.",
        "Thanks again.",
    ],
)
def test_words_that_only_agree_let_the_reply_go_on(words):
    call = Call(STEPS)
    call.user_says("How do I reset it?")
    call.user_says(words, when_agent_reaches="battery")
    assert [message.text for message in call.history[1:]] == [STEPS]


@pytest.mark.parametrize(
    ("words", "language"),
    [
        *[(words, "en") for words in ("Sounds like a plan.", "I see what you mean.", "Good to know!", "Will do.")],
        *[(words, "en") for words in ("I'm with you.", "That would be lovely.", "Works for me.", "Please go ahead.")],
        *[(words, "zh") for words in ("太好了。", "你说得对。", "嗯，有道理。", "好的，我完全理解。")],
    ],
)
def test_approval_is_known_in_wordings_that_are_in_no_list(words, language):
    assert only_approves(words, language)


@pytest.mark.parametrize(
    ("words", "language"),
    [
        *[(words, "en") for words in ("I don't understand.", "That's not right.", "Is that right", "Really?")],
        *[(words, "en") for words in ("Perfect, now cancel it.", "Of course not.", "That's enough.", "I'm good.")],
        *[(words, "en") for words in ("I know that, but", "Make it simple.", "That is all.", "I know, I know, stop.")],
        *[(words, "en") for words in ("That's enough, thanks.", "Okay, that will do.", "Correct that.", "See you.")],
        *[(words, "en") for words in ("Thanks, that's all.", "Okay, do that.", "So is that correct", "You sure")],
        *[(words, "en") for words in ("Thanks, I'm good.", "Okay, again.", "It's too sweet.", "Yes, please.")],
        *[(words, "en") for words in ("Okay, that's a lot.", "Thank you, that will be it.")],
        *[(words, "zh") for words in ("行了行了。", "就这样吧。", "你好。")],
        *[(words, "zh") for words in ("不对。", "好的，但是太贵了。", "可以吗", "我不明白。")],
    ],
)
def test_a_doubt_a_question_or_a_request_is_no_approval(words, language):
    assert not only_approves(words, language)


@given(st.lists(st.sampled_from(["that's", "great", "of course", "so", "not", "why", "cancel"]), max_size=6))
def test_one_word_of_substance_spoils_any_approval(words):
    if {"not", "why", "cancel"} & set(words) or not {"great", "of course"} & set(words):
        assert not only_approves(" ".join(words), "en")


def test_the_rest_of_a_turn_that_was_cut_off_is_no_approval():
    call = Call("Which level would you like to play at.")
    call.user_says("Set the difficulty.")
    call.user_says("Very easy please.", into_reply_ms=100)
    assert call.history[0].text == "Set the difficulty. Very easy please."


@pytest.mark.parametrize(("answer", "cue"), [("Yes.", "Do you want"), ("Of course.", "want me to"), ("No.", "to send")])
def test_an_answer_shortly_before_the_question_ends_is_answered(answer, cue):
    call = Call("The form is ready. Do you want me to send it?", "Done.")
    call.user_says("Fill in the form.")
    call.user_says(answer, when_agent_reaches=cue)
    assert [message.text for message in call.history[2:]] == [answer, "Done."]


@pytest.mark.parametrize(
    ("reply", "cue", "words", "is_answer"),
    [
        ("Shall I send it? It takes a minute or two.", "It takes", "Yes.", True),
        ("I can send it if you would like me to.", "if you", "That would be lovely.", True),
        ("Shall I send it? It takes a minute or two.", "It takes", "Mm-hm.", False),
        ("Why so slow? It takes a minute or two.", "It takes", "Right.", False),
        ("Is it slow? It is. It takes a minute or two.", "It takes", "Right.", False),
    ],
)
def test_agreeing_to_what_was_just_offered_is_an_answer_though_the_reply_goes_on(reply, cue, words, is_answer):
    call = Call(reply, "Done.")
    call.user_says("Fill in the form.")
    call.user_says(words, when_agent_reaches=cue)
    assert [message.text for message in call.history[2:]] == [words, "Done."] * is_answer


@pytest.mark.parametrize(
    ("reply", "cue"),
    [("Your table is booked. Anything else?", "table is"), ("Would you like me to send it to your home?", "Would")],
)
def test_an_okay_before_the_question_can_be_understood_is_no_answer(reply, cue):
    call = Call(reply)
    call.user_says("Book it.")
    call.user_says("Okay.", when_agent_reaches=cue)
    assert [message.text for message in call.history[1:]] == [reply]


@pytest.mark.parametrize(
    ("asked", "unfinished", "whole"),
    [
        ("How can I help?", "Hi, my name is Ann Lee.", "Hi, my name is Ann Lee and I need a new card."),
        ("What is your address?", "It's 12 Elm Road.", "It's 12 Elm Road, Salem, Oregon 97301."),
        ("Could you repeat that?", "Yes.", "Yes, the blue one."),
        ("How can I help?", "I'd like to speak with.", "I was wondering what your hours are."),
    ],
)
def test_it_waits_longer_while_the_user_has_not_done_what_the_turn_is_for(asked, unfinished, whole):
    assert wait(unfinished, asked) > 1.4 * wait(whole, asked)


def test_a_name_is_a_whole_turn_when_it_was_asked_for():
    assert wait("My name is Ann Lee.", "What is your name?") < wait("My name is Ann Lee.", "How can I help?") / 2


def test_the_recognisers_sense_of_the_ending_moves_the_wait():
    assert wait("I'd like a tea.", "", unfinished=3) > 2 * wait("I'd like a tea.", "", unfinished=-3)


def wait(text, asked, **known):
    return judge(
        Evidence(text, asked=asked, spoken_s=0.3 + len(text) / 15, **known), load_profile().endpointing, "en"
    ).wait

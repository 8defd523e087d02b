import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent.events import Message, Prosody
from voiceagent.profile_files import load_profile
from voiceagent.turns.endpointing import judge
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.history import without_old_fragments
from voiceagent.turns.interruptions import is_backchannel

SETTINGS = load_profile(overrides={"endpointing.min_ms": 0}).endpointing
FALLING = Prosody(pitch=-4, rise=-3, movement=2, pitchless=0.4, fade_db=-14, stress_db=-9)
LEVEL = Prosody(above_bottom=4, pitchless=0.1, fade_db=-6)


def verdict(text, language="en", **known):
    return judge(Evidence(text, **{"spoken_s": 0.5 + len(text) / 15, "prosody": FALLING} | known), SETTINGS, language)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("I'd like a latte.", "en"),
        ("What is it for?", "en"),
        ("Well, I do think so.", "en"),
        ("Is the answer 42?", "en"),
        ("My number is 202-555-0143.", "en"),
        ("我想要一杯咖啡。", "zh"),
        ("Ich rufe dich an.", "de"),
    ],
)
def test_a_finished_sentence_gets_a_short_wait(text, language):
    assert verdict(text, language).wait < 0.5
    assert verdict(text, language).reason == "sounds finished"


@pytest.mark.parametrize(
    ("text", "language", "reason"),
    [
        ("I'd like, umm.", "en", "filler"),
        ("Can I get a?", "en", "dangling word"),
        ("Can I get a latte with?", "en", "dangling word"),
        ("My number is 202-555.", "en", "dictating digits"),
        ("The code is five five five.", "en", "dictating digits"),
        ("You spell it V-A-L.", "en", "spelling"),
        ("我想要咖啡然后。", "zh", "dangling word"),
    ],
)
def test_an_unfinished_one_gets_a_long_wait_even_if_the_voice_falls(text, language, reason):
    assert verdict(text, language).wait > 0.7
    assert verdict(text, language).reason == reason


@pytest.mark.parametrize("language", ["en", "hu"])
@pytest.mark.parametrize(
    "sign", [{"prosody": LEVEL}, {"pauses": (0.5,)}, {"confidence": 0.2}, {"asked": "Fine. What is your address?"}]
)
def test_each_signal_makes_it_likelier_that_more_will_come(sign, language):
    plain, signed = verdict("It is near the park.", language), verdict("It is near the park.", language, **sign)
    assert signed.going_on > plain.going_on and signed.wait > plain.wait


def test_yes_is_a_whole_answer_to_a_closed_question():
    assert verdict("Yes.", asked="Is that all?").wait < verdict("Yes.", asked="Tell me more.").wait - 0.3


@given(st.text(), st.sampled_from(["en", "zh", "hi"]), st.floats(0, 600))
def test_any_text_gets_a_probability_and_a_wait_within_the_limits(text, language, seconds):
    found = verdict(text, language, spoken_s=seconds, asked=text)
    assert 0 <= found.going_on <= 1 and 0 <= found.wait <= SETTINGS.max_ms / 1000


def test_a_wild_guess_at_a_mumble_is_no_interruption_but_a_doubtful_no_is():
    assert is_backchannel("Last step.", confidence=0.3) and not is_backchannel("Last step.", confidence=0.6)
    assert not is_backchannel("No.", confidence=0.3)


@pytest.mark.parametrize("text", ["", "Mm-hm.", "Uh-huh", "Okay, right.", "I see.", "Hmm", "嗯嗯。"])
def test_acknowledgements(text):
    assert is_backchannel(text)


@pytest.mark.parametrize("text", ["No.", "Stop", "Okay, but why?", "Wait", "Yes please", "Oh no", "不对"])
def test_interruptions(text):
    assert not is_backchannel(text)


def test_only_the_newest_reply_may_break_off_in_a_tiny_models_prompt():
    said = ["A", "I'd be", "B", "It is $4.75. And", "C", "One, two, three, four", "D"]
    messages = [Message("assistant" if n % 2 else "user", text, bool(n % 2)) for n, text in enumerate(said)]
    assert [m.text for m in without_old_fragments(messages)] == ["A B", "It is $4.75.", "C", said[5], "D"]
    assert [m.text for m in without_old_fragments(messages[:3])] == ["A", "I'd be", "B"]


def test_a_reply_that_copies_a_fragment_is_not_shown_to_a_tiny_model_either():
    replies = [Message("assistant", "I'd be", True), Message("assistant", "Paris"), Message("assistant", "I'd be")]
    messages = [
        message for name, reply in zip("ABC", replies, strict=True) for message in (Message("user", name), reply)
    ]
    assert [m.text for m in without_old_fragments(messages)] == ["A B", "Paris", "C"]

import anyio
import pytest

from voiceagent import Hypothesis, SentenceChunker
from voiceagent import events as ev
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS


def said(call):
    return [(message.role, message.text) for message in call.history]


def test_each_turn_gets_its_reply():
    call = Call("Hello there.", "It is noon.")
    call.user_says("Hi.")
    call.user_says("What time is it?")
    assert said(call) == [
        ("user", "Hi."),
        ("assistant", "Hello there."),
        ("user", "What time is it?"),
        ("assistant", "It is noon."),
    ]


@pytest.mark.parametrize("first", ["My number is 555.", "I would like, um.", "Send it to the"])
def test_a_long_pause_after_an_unfinished_thought_stays_inside_the_turn(first):
    call = Call("Got it.")
    call.user_says(first)
    call.user_says("rest.", after_ms=900)
    assert said(call) == [("user", f"{first} rest."), ("assistant", "Got it.")]
    assert len(call.events(ev.Committed)) == 1


def test_a_finished_question_ends_quickly():
    call = Call()
    call.user_says("Is it at 5?")
    assert call.turns[0].latency_ms == pytest.approx(400, abs=20)


def test_a_short_no_right_at_the_start_is_answered():
    call = Call("Very well.")
    call.user_says("No.", after_ms=0, lasting_ms=150)
    assert said(call) == [("user", "No."), ("assistant", "Very well.")]


def test_a_draft_is_made_in_the_pause_and_held_until_commit():
    call = Call("One thing first. " + "And then a good deal more to say. " * 4, profile="patient")
    call.user_says("Tell me.")
    commit = call.events(ev.Committed)[0].at
    assert [audio.at < commit for audio in call.events(ev.AudioReady)] == [True, False, False]
    assert call.events(ev.PlaybackStarted)[0].started >= commit


def test_a_dropped_draft_leaves_no_trace():
    llm = ScriptedLLM("Fine.")
    call = Call(llm=llm)
    call.user_says("I want tea.")
    call.user_says("With milk.", after_ms=350)
    assert said(call) == [("user", "I want tea. With milk."), ("assistant", "Fine.")]
    assert [request[-1].text for request in llm.requests] == ["I want tea.", "I want tea. With milk."]
    assert len(call.events(ev.DraftDropped)) == len(call.events(ev.PlaybackStarted)) == 1


def test_going_on_after_commit_but_before_any_sound_merges_both_parts():
    call = Call(llm=ScriptedLLM("Fine.", first_token_ms=900))
    call.user_says("I want tea.")
    call.user_says("With milk.", after_ms=700)
    assert said(call) == [("user", "I want tea. With milk."), ("assistant", "Fine.")]
    assert [(turn.user, turn.cut_off) for turn in call.turns] == [("I want tea. With milk.", True)]


def test_a_sound_without_words_is_no_turn():
    call = Call("Hello.")
    call.user_says("")
    call.user_says("Hi.")
    assert said(call) == [("user", "Hi."), ("assistant", "Hello.")]
    assert [event.reason for event in call.events(ev.TurnDismissed)] == ["no words"]


@pytest.mark.parametrize("final_after_s", [1.5, 1000])
def test_a_late_or_missing_final_falls_back_on_the_partial_and_is_answered_once(final_after_s):
    class SlowFinal:
        async def transcribe(self, utterance):
            yield Hypothesis("Book a table.", utterance.length, final=False)
            while utterance.pause is None:
                await utterance.changed()
            await anyio.sleep(final_after_s)
            yield Hypothesis("Book a cable.", utterance.pause, final=True)

    call = Call("Done, it is booked.", asr=SlowFinal(), settings={"asr.timeout_s": 1})
    call.user_says("Book a table.")
    assert said(call) == [("user", "Book a table."), ("assistant", "Done, it is booked.")]
    assert "no final transcript" in call.events(ev.Committed)[0].reason


def test_endless_speech_is_cut_at_the_longest_turn():
    call = Call(settings={"endpointing.max_turn_s": 3})
    call.user_says("news " * 30)
    assert call.events(ev.Committed)[0].reason == "the turn is too long"
    assert len(call.history[0].text.split()) == 10
    assert call.turns[0].latency_ms is None


def test_lookahead_stays_two_chunks_ahead_and_waste_is_counted():
    tts = ScriptedTTS()
    sentences = [f"This is sentence number {n}, which is long enough to be a whole chunk." for n in range(20)]
    settings = {"chunking.first_clause_chars": 0, "chunking.first_ms": 0, "lookahead.seconds": 0}
    call = Call(" ".join(sentences), "Okay.", tts=tts, settings=settings)
    call.user_says("Go on.")
    call.user_says("Stop.", into_reply_ms=3000)
    assert call.turns[0].interrupted
    assert tts.requests == [*sentences[:3], "Okay."]
    assert 0.7 < call.turns[0].characters_unheard / call.turns[0].characters_synthesised < 0.8


@pytest.mark.parametrize("ahead", [0, 1, 2])
def test_a_long_reply_is_played_whole_with_any_lookahead(ahead):
    reply = " ".join(f"Sentence {n} is here." for n in "ABCD")
    call = Call(reply, settings={"lookahead.sentences": ahead, "chunking.min_chars": 0})
    call.user_says("Go on.")
    assert call.history[1].text == reply
    assert bool(call.events(ev.PlaybackGap)) == (ahead == 0)


def test_the_serial_profile_waits_for_silence_then_the_reply_then_the_audio():
    call = Call("One two three. Four five six.", profile="serial")
    call.user_says("Count.")
    assert call.turns[0].chunks == ["One two three. Four five six."]
    assert call.turns[0].latency_ms == pytest.approx(1200 + 100 + 7 * 20 + 50, abs=15)


def test_going_on_as_the_reply_begins_joins_the_parts_and_makes_the_agent_more_patient():
    call = Call("Certainly, here it comes right away.")
    call.user_says("What time is it?")
    call.user_says("In Rome, I mean to say.", into_reply_ms=150)
    for _ in range(10):
        call.user_says("What time is it?")
    assert said(call)[:2] == [
        ("user", "What time is it? In Rome, I mean to say."),
        ("assistant", "Certainly, here it comes right away."),
    ]
    assert [turn.cut_off for turn in call.turns] == [True] + [False] * 10
    waits = [turn.commit_ms for turn in call.turns[1:]]
    assert waits == sorted(waits, reverse=True) and waits[0] > 540 and waits[-1] < 400


def test_stop_as_the_reply_begins_is_an_interruption():
    call = Call("Certainly, here it comes right away.", "Sorry.")
    call.user_says("What time is it?")
    call.user_says("Stop.", into_reply_ms=300)
    assert [(turn.user, turn.cut_off) for turn in call.turns] == [("What time is it?", False), ("Stop.", False)]


@pytest.mark.parametrize("token_ms", [10, 40, 90])
def test_with_breaks_between_words_a_long_first_sentence_starts_early_and_never_runs_dry(token_ms):
    reply = "The one thing that you must do before you leave is " + "really truly " * 14 + "rest. Then go."
    call = Call(
        llm=ScriptedLLM(reply, token_ms=token_ms), settings={"endpointing.max_ms": 400, "chunking.breaks": "words"}
    )
    call.user_says("What must I do?")
    [turn] = call.turns
    assert turn.heard == reply and not call.events(ev.PlaybackGap)
    assert turn.stages_ms["first_chunk"] <= max(100 + 2 * token_ms, 3 * token_ms)


@pytest.mark.parametrize(
    ("text", "chunks"),
    [
        ("I think you should see", ["I think you should"]),
        ("You could ask Dr. Vale about", ["You could ask Dr. Vale"]),
        ("We fly to New York", []),
        ("It takes about 3.5 years", []),
        ("Here it is `a b c d", []),
        ("Well, you could also try", ["Well,"]),
    ],
)
def test_a_hurried_chunk_parts_no_name_number_or_markup(text, chunks):
    chunker = SentenceChunker()
    assert chunker.feed(text) + chunker.hurry(between_words=True) == chunks


def test_an_old_partial_is_not_taken_for_the_whole_turn():
    class Dying:
        async def transcribe(self, utterance):
            yield Hypothesis("Send it", utterance.length, final=False)
            await anyio.sleep_forever()

    call = Call(asr=Dying(), settings={"asr.timeout_s": 1})
    call.user_says("Send it only after I have read it through.")
    assert (said(call), [event.reason for event in call.events(ev.Committed)]) == ([], ["apology"])

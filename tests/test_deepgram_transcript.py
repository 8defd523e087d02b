"""How Deepgram's results are joined into a turn's transcript."""

from contextlib import aclosing

import pytest
from loopback import Vendors, tones, transcription
from test_vendors import STACKS, keys, using  # noqa: F401

from voiceagent.providers.protocols import Utterance
from voiceagent.providers.vendors.deepgram_transcript import NovaTranscript


def build_result(text, start_s, end_s=None, is_final=True, confidence=0.95, separator=" "):
    """Return a `Results` message in which each word lasts one second."""
    tokens = text.split()
    words = [
        {"word": token.lower(), "punctuated_word": token, "start": start_s + index, "end": start_s + index + 1}
        for index, token in enumerate(tokens)
    ]
    best = {"transcript": separator.join(tokens), "confidence": confidence if tokens else 0, "words": words}
    duration_s = len(tokens) if end_s is None else end_s - start_s
    return {"start": start_s, "duration": duration_s, "is_final": is_final, "channel": {"alternatives": [best]}}


def build_interim(text, start_s, end_s=None, **options):
    return build_result(text, start_s, end_s, is_final=False, **options)


def join_results(results, separator=" "):
    transcript = NovaTranscript(separator)
    for result in results:
        transcript.add_result(result)
    return transcript.text


CASES = {
    "empty final": ([build_interim("two teas", 0), build_result("", 0, 3)], "two teas"),
    "empty interim first": (
        [build_interim("two teas", 0), build_interim("", 0, 3), build_result("", 0, 4)],
        "two teas",
    ),
    "empty middle segment": (
        [build_result("I want", 0), build_interim("two", 2), build_result("", 2, 3), build_result("teas", 3)],
        "I want two teas",
    ),
    "empty final for the remainder": (
        [build_interim("I want two teas", 0), build_result("I want", 0), build_result("", 2, 5)],
        "I want two teas",
    ),
    "empty final for the start": (
        [build_interim("two teas", 1), build_result("", 0, 1), build_result("ten teas", 1)],
        "ten teas",
    ),
    "unsure interim": ([build_interim("the", 0, confidence=0.3), build_result("", 0, 3)], ""),
    "corrected interim": ([build_interim("to tease me", 0), build_result("two teas", 0, 3)], "two teas"),
    "overlap": ([build_result("Book a room for", 0), build_result("room for Monday.", 2)], "Book a room for Monday."),
    "revised overlap": ([build_result("Book a rue", 0), build_result("room now", 2)], "Book a room now"),
    "overlapping interim": ([build_result("Book a room", 0), build_interim("a room now", 1)], "Book a room now"),
    "duplicate final": ([build_result("Yes please", 0)] * 2, "Yes please"),
    "contained final": ([build_result("one two three", 0), build_result("two", 1)], "one two three"),
    "spoken twice": ([build_result("five five", 0), build_result("five five", 2)], "five five five five"),
    "word times past the result": ([build_result("a b c", 0, 1), build_result("d", 1)], "a b c d"),
}


@pytest.mark.parametrize(("results", "expected"), CASES.values(), ids=CASES)
def test_each_word_is_in_the_transcript_once(results, expected):
    assert join_results(results) == expected


def test_an_overlap_is_removed_in_a_script_without_spaces():
    results = [build_result("我 想 订", 0, separator=""), build_result("订 房间", 2, separator="")]
    assert join_results(results, separator="") == "我想订房间"


def test_finals_without_word_times_are_all_kept():
    results = [build_result("no", 0), build_result("no", 0, 2)]
    for result in results:
        result["channel"]["alternatives"][0]["words"] = []
    assert join_results(results) == "no no"


@pytest.mark.parametrize(("confidence", "expected"), [(0.95, "Yes."), (0.3, "")])
def test_flux_keeps_a_confident_update_when_the_turn_ends_empty(monkeypatch, confidence, expected):
    async def send_empty_end(vendors, socket):
        await socket.receive()
        update = {"event": "Update", "transcript": "Yes.", "words": [{"word": "Yes.", "confidence": confidence}]}
        await socket.send_json({"type": "TurnInfo", "audio_window_end": 0.1} | update)
        ending = {"event": "EndOfTurn", "transcript": "", "words": []}
        await socket.send_json({"type": "TurnInfo", "audio_window_end": 5} | ending)
        while True:
            await socket.receive()

    async def get_final_text(asr, _):
        utterance = Utterance(0)
        utterance.append(tones.speak("tell me it."))
        utterance.mark_pause()
        async with aclosing(asr.transcribe(utterance)) as hypotheses:
            return await anext(hypothesis.text async for hypothesis in hypotheses if hypothesis.final)

    monkeypatch.setattr(transcription, "flux", send_empty_end)
    assert using(Vendors(), "asr", {}, get_final_text, STACKS[1]) == expected

import sqlite3
from contextlib import aclosing, closing

import anyio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceagent import Providers
from voiceagent.clock import run_on_virtual_time
from voiceagent.events import Word
from voiceagent.profile_files import load_profile
from voiceagent.providers.protocols import Speech
from voiceagent.providers.wrappers.shelf import Shelf
from voiceagent.providers.wrappers.voices import with_shortcuts

DISK = {"cache.disk": True}
PIECES = [Speech(np.arange(50, dtype=np.int16), 8000, (Word(2, 0, 0.5),))]


class Voice:
    def __init__(self):
        self.requests, self.closed = [], 0

    async def synthesize(self, text):
        self.requests.append(text)
        try:
            for number in range(3):
                await anyio.sleep(0.1)
                if text == "fails" and number:
                    raise OSError("broke off")
                yield Speech(np.full(80, number + len(text), np.int16), 8000, (Word(number + 1, 0, 0.01),))
        finally:
            self.closed += 1


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("VOICEAGENT_CACHE", str(tmp_path))
    return tmp_path


async def hear(tts, text):
    async with aclosing(tts.synthesize(text)) as pieces:
        return [(piece.samples.tolist(), piece.rate, piece.words) async for piece in pieces]


def run(script, overrides=None):
    """What the synthesiser was asked for, and what the script returned."""
    voice = Voice()

    async def main():
        async with with_shortcuts(Providers(None, None, voice), load_profile("default", overrides)) as providers:
            result = await script(providers.tts)
            await anyio.sleep(0.01)
        return result

    result = run_on_virtual_time(main)
    assert voice.closed == len(voice.requests)
    return voice.requests, result


def saying(*texts, pause_s=0):
    async def script(tts):
        heard = []
        for text in texts:
            await anyio.sleep(pause_s)
            heard.append(await hear(tts, text))
        return heard

    return script


def test_the_same_text_is_made_once_and_keeps_its_word_timings():
    requests, (first, _, again) = run(saying("Hello.", "hello.", "Hello."))
    assert (requests, again) == (["Hello.", "hello."], first)


def test_the_least_recently_used_goes():
    assert run(saying(*"abacab"), {"cache.entries": 2})[0] == list("abcb")


def test_off_it_is_not_in_the_path_and_by_default_nothing_is_on_disk(folder):
    async def itself(tts):
        return type(tts)

    assert run(itself, {"cache.enabled": False})[1] is Voice
    run(saying("Hello."))
    assert not list(folder.iterdir())


def test_concurrent_requests_share_one_synthesis_even_if_the_first_gives_up():
    async def script(tts):
        async def impatient():
            with anyio.move_on_after(0.15):
                await hear(tts, "Hello.")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(impatient)
            await anyio.sleep(0.12)
            return len(await hear(tts, "Hello.")), anyio.current_time()

    assert run(script) == (["Hello."], (3, pytest.approx(0.3)))


def test_a_cancelled_or_failed_synthesis_is_never_stored():
    async def script(tts):
        with anyio.move_on_after(0.25):
            await hear(tts, "Hello.")
        for _ in range(2):
            with pytest.raises(OSError, match="broke off"):
                await hear(tts, "fails")
        return len(await hear(tts, "Hello."))

    assert run(script, DISK) == (["Hello.", "fails", "fails", "Hello."], 3)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["a", "bb"]), st.integers(0, 8), st.integers(0, 8)), max_size=6))
def test_whoever_waits_gets_the_whole_phrase_however_others_come_and_go(callers):
    async def script(tts):
        async def call(text, start, patience):
            await anyio.sleep(start * 0.05)
            with anyio.move_on_after(patience * 0.05):
                assert [samples[0] - len(text) for samples, *_ in await hear(tts, text)] == [0, 1, 2]

        async with anyio.create_task_group() as tasks:
            for caller in [*callers, ("a", 3, 100)]:
                tasks.start_soon(call, *caller)

    run(script, {"cache.entries": 1})


@pytest.mark.parametrize(
    "change",
    [{"tts.model": "x"}, {"tts.voice": "x"}, {"tts.speed": 1.1}, {"language": "de"}, {"tts.provider": "openai"}],
)
def test_the_disk_outlives_a_run_but_not_a_change_of_voice(change):
    first = run(saying("Hello."), DISK)[1]
    assert run(saying("Hello."), DISK) == ([], first)
    assert run(saying("Hello."), DISK | change)[0] == ["Hello."]


def test_the_disk_does_not_outlive_a_change_of_reading(monkeypatch):
    phrases = saying("Hello.", "Call 911.")
    with monkeypatch.context() as earlier:
        earlier.setattr("voiceagent.providers.wrappers.voices.pronounce", lambda text: text)  # by the text alone
        run(phrases, DISK)
    assert run(phrases, DISK)[0] == ["Call 911."]
    assert run(phrases, DISK)[0] == []
    monkeypatch.setattr(
        "voiceagent.providers.wrappers.voices.pronounce", lambda text: text.replace("911", "nine eleven")
    )
    assert run(saying("Hello.", pause_s=5), DISK)[0] == ["Call 911."]  # much used, so made again while idle


def test_the_disk_forgets_the_old_and_the_least_recently_used(folder):
    clock = [0]
    limits = load_profile("default", {"cache.disk_entries": 2}).cache
    shelf = Shelf(folder / "shelf", "voice", limits, lambda: clock[0])
    for clock[0], step in enumerate([(shelf.put, "a", PIECES), (shelf.put, "b", PIECES), (shelf.touch, "a")]):
        step[0](*step[1:])
    clock[0] = 3600
    shelf.put("c", PIECES)
    assert [text for text in "abc" if shelf.get(text)] == ["a", "c"]
    clock[0] = 72.5 * 3600
    assert [text for text in "abc" if shelf.get(text)] == ["c"]


@pytest.mark.parametrize("damage", ["garbage", "cut short", "audio", "other table", "a folder"])
def test_a_damaged_disk_is_rebuilt_and_never_fatal(folder, damage):
    first = run(saying("Hello."), DISK)[1]
    [file] = folder.iterdir()
    if damage in ("garbage", "cut short"):
        file.write_bytes(b"junk" * 999 if damage == "garbage" else file.read_bytes()[:5000])
    elif damage == "a folder":
        file.unlink(), file.mkdir()
    else:
        with closing(sqlite3.connect(file)) as db:
            other = "DROP TABLE phrases; CREATE TABLE phrases (x)"
            db.executescript("UPDATE phrases SET speech = x'00'" if damage == "audio" else other)
    assert run(saying("Hello."), DISK) == (["Hello."], first)
    assert run(saying("Hello."), DISK)[0] == ["Hello."] * (damage == "a folder")


def test_listed_phrases_are_made_while_idle_within_the_cap():
    listed = {"cache.phrases": ["One.", "Two.", "Three."], "cache.fill_chars": 9}
    assert run(saying("Two.", "One.", pause_s=5), listed)[0] == ["One.", "Two."]


def test_a_request_stops_the_filling_which_goes_on_later():
    async def script(tts):
        await saying("Now.", pause_s=0.15)(tts)
        await anyio.sleep(5)

    assert run(script, {"cache.phrases": ["One."]})[0] == ["One.", "Now.", "One."]


def test_a_much_used_phrase_that_was_lost_is_made_again():
    async def script(tts):
        await saying(*"aabcd")(tts)
        await anyio.sleep(5)

    assert run(script, {"cache.entries": 2})[0] == list("abcda")


@pytest.mark.parametrize(
    ("provider", "history", "guessed"),
    [("openai", "ababa", True), ("openai", "abaca", False), ("local", "ababa", False)],
)
def test_only_a_remote_voice_makes_the_likely_next_chunk(provider, history, guessed):
    async def script(tts):
        await saying(*history)(tts)
        await anyio.sleep(5)

    assert run(script, {"cache.entries": 1, "tts.provider": provider})[0] == [*history, *"b" * guessed]

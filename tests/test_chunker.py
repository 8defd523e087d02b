import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import SentenceChunker

# "|" marks where a sentence ends.
CASES = [
    ("en", "She stayed 3.5 years.| We use Node.js here.| Ask Dr. Vale about the U.S. Army."),
    ("en", "It costs $4.75.| Or £1,200.50 a year!| Really?!| Yes."),
    ("en", "Built in 1994.| Sold later.| I said no.| Room No. 5 is free."),
    ("en", "See https://example.com/a.b?x=1.5 now.| Mail a.b@example.org.| Thanks."),
    ("en", "J. R. Quill and A. A. Milne met at 5 p.m. on Jan. 3.| It rained."),
    ("en", "We ship to the U.K.| Would that do?| Acme Inc. is in St. Paul, e.g. Main St. and so on."),
    ("en", 'He said "Go now."| Then he left.| (It was late.)| Well... maybe not.| "Why?" she asked.'),
    ("en", "Steps:|\n1. Open it.|\n2. Close it.|\n\n- One|\n- Two"),
    ("en", "Do this: 1. Open it.| 2. Close it."),
    ("en", 'Wait <break time="0.5s" note="a. B"/> here.| Read [Intro. Part](https://a.io/b.c).| Run `a. B` too.'),
    ("en", "Is 2 < 3?| Yes.| An open [ bracket.|\nIt ends."),
    ("en", "The dose is 0.25 ml.| Version 10.4.2 fixed it.| Open notes.txt next.| The host is 10.0.0.7.| Try it."),
    ("en", "Mr. and Mrs. Oduya met Prof. Lindt.| Sen. Park spoke with Det. Ruiz.| It was Brown vs. Green."),
    ("en", "Ask your sales rep.| She knows.| Thanks, hon.| See you.| It took 40 ms.| Nobody noticed."),
    ("en", "She has a Ph.D. in physics.| Bring pens, paper, etc.| The rest is here.| See Fig. 2 on p. 14."),
    ("en", "We close at 9 p.m.| The bar stays open.| Write to Sam Reed Jr.| He replies.| It is on Elm Ave. near us."),
    ("en", "It rose by 4.5%.| Sales were €1.2M.| The score was 3-1.| 12 people came.| Pick plan B.| It is cheap."),
    ("en", "Wait...| What was that?| **It is ready.**| *Really.*| Is it 'done'?| Yes!"),
    ("sv", "Jag kan ordna det.| Vill du ha kaffe?| Det sa hon.| Vi ses sen.| Ta 5 st.| Häll i.| Fråga Dr. Ek."),
    ("no", "Jeg vet det.| Kom hit.| Toget er sen.| Ring nr. 5."),
    ("es", "Está junto al mar.| 3 hoteles quedan.| Creo que no.| 2 sí.| Es un ave.| Vuela a St. Louis."),
    ("fr", "Il y en a sept.| 3 sont libres.| Passez le col.| M. Roy mesure 2 m.| Il est prof.| Voilà."),
    ("pl", "Nie wiem co.| Mam sen.| Dzwoni p. Nowak.| Jest prof. Lis."),
    ("it", "Chiami il prof. Neri.| Parla il Sen. Verdi."),
    ("pt", "Sim, é.| Quer café?| São dez.| 2 já saíram."),
    ("de", "Es liegt am Gen.| Fragen Sie u. U. Prof. Roth.| Siehe Abb. 3."),
    ("ko", "네.| 알겠습니다.| 가격은 3.5달러입니다."),
    ("de", "Am 3. Mai sind es 18,5 Grad.| Nehmen Sie z. B. Nr. 4.| Das ist gut."),
    ("hu", "A XII. kerületben kb. 5 perc.| IV. Béla király volt."),
    ("zh", "好的。|请稍等！|他说：“来了。”|价格是3.5元。"),
    ("ja", "はい。|彼は「行きます。」と言った。|本当ですか？"),
    ("hi", "ठीक है।| डॉ. शर्मा आएँगे।| रुकिए।"),
]


def chunks(tokens, *lengths, **options):
    chunker = SentenceChunker(*lengths, **options)
    return [chunk for token in tokens for chunk in chunker.feed(token)] + chunker.flush()


def cut(text, points):
    edges = [0, *sorted(point % (len(text) + 1) for point in points), len(text)]
    return [text[a:b] for a, b in pairwise(edges)]


@pytest.mark.parametrize(("language", "marked"), CASES)
def test_sentences_are_found_wherever_the_tokens_divide(language, marked):
    text, sentences = marked.replace("|", ""), [sentence.strip() for sentence in marked.split("|")]
    for tokens in (list(text), *(cut(text, [point]) for point in range(len(text)))):
        assert chunks(tokens, 1, language=language) == sentences


@pytest.mark.parametrize(("text", "first"), [("好的。请", "好的。"), ("ठीक है। र", "ठीक है।"), ("Sure. I", "Sure.")])
def test_a_sentence_is_released_as_soon_as_the_next_begins(text, first):
    assert SentenceChunker(1).feed(text) == [first]


def test_the_first_chunk_is_short_and_later_ones_have_the_minimum():
    text = "Hi. Good morning. " + "Short one here. " * 5
    assert chunks(text) == ["Hi. Good morning.", ("Short one here. " * 4).strip(), "Short one here."]


def test_only_the_first_chunk_may_end_at_a_comma():
    text = "Well, on May 3, in the morning, we left, and that was that."
    assert chunks(text, first_clause_chars=12) == ["Well, on May 3, in the morning,", "we left, and that was that."]


@pytest.mark.parametrize("text", ["word " * 120, "字" * 600, "x" * 600, "ask Dr. Vale " * 50, "pay $1,249.95 " * 50])
def test_unpunctuated_text_is_cut_to_the_maximum_between_words(text):
    found = chunks(text, max_chars=100)
    assert max(map(len, found)) <= 100
    assert not any(chunk.endswith("Dr.") for chunk in found)
    assert (" " if " " in text else "").join(found) == text.strip()


def test_a_url_longer_than_the_maximum_stays_whole():
    url = "https://example.com/" + "a.b/" * 40
    assert url in chunks(f"Open {url} now.", max_chars=80)


@pytest.mark.parametrize(
    ("text", "released"),
    [
        ("Yes.", ["Yes."]),
        ("Ok. And th", ["Ok."]),
        ("好。", ["好。"]),
        ("It is $4.", []),
        ("Ask Dr.", []),
        ("So we", []),
    ],
)
def test_a_stall_releases_only_whole_sentences(text, released):
    chunker = SentenceChunker()
    assert chunker.feed(text) + chunker.stall() == released


PIECES = [*".!?…,:。।”\"')[]<>`*\n   ", "Dr.", "U.S.", "3.5", "12", "The", "and", "A", "好", "👩‍🔬", "http://a.b"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=80).map("".join)


@given(TEXTS, st.lists(st.integers(0, 999)), st.integers(0, 30), st.integers(30, 60), st.sampled_from(["en", "de"]))
def test_nothing_is_lost_or_empty_or_too_long(text, points, least, most, language):
    found = chunks(cut(text, points), least, language=language, max_chars=most, first_clause_chars=5)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(chunk and (len(chunk) <= most or "://" in chunk) for chunk in found)


@given(TEXTS, st.lists(st.integers(0, 999)), st.integers(0, 30))
def test_how_the_tokens_fall_makes_no_difference(text, points, least):
    assert chunks(cut(text, points), least, max_chars=1000) == chunks([text], least, max_chars=1000)


@given(st.lists(st.from_regex(r"[A-Z][a-z]{7}( [a-z]{8}){0,6}[.!?]", fullmatch=True), min_size=1, max_size=12))
def test_chunks_are_whole_sentences_of_at_least_the_minimum(sentences):
    found = chunks(" ".join(sentences))
    assert all(re.search(r"[.!?]$", chunk) for chunk in found)
    assert all(len(chunk) >= 60 for chunk in found[1:-1])

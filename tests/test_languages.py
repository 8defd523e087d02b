import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent import Hypothesis, SentenceChunker, events, languages
from voiceagent.calling.words import in_digits
from voiceagent.languages import NEUTRAL, language_codes, language_for
from voiceagent.probe.samples import sample
from voiceagent.profile_files import load_profile
from voiceagent.testing import Call
from voiceagent.turns.endpointing import judge
from voiceagent.turns.evidence import Evidence
from voiceagent.turns.interruptions import is_backchannel, is_objection, is_presence_check

SURE, UNSURE = 0.9, 0.3
NO_FILE = "sw"

# What a recogniser writes for "go on", and for "stop".
SAID = {
    "ar": (["نعم.", "حسنًا، تمام."], ["لا.", "لحظة، من فضلك"]),
    "cs": (["Ano.", "No jo."], ["Ne.", "Počkejte!"]),
    "da": (["Ja tak.", "Ja, præcis."], ["Nej tak.", "Vent lige."]),
    "de": (["Ja.", "Genau.", "Ja, ja, alles klar."], ["Nein.", "Moment mal!", "Halt!"]),
    "el": (["Ναι."], ["Όχι."]),
    "en": (["Yeah, right.", "Got it, thanks."], ["Nope.", "Oh, no.", "Hang on a second."]),
    "es": (["Sí.", "¡Vale!", "Sí, de acuerdo."], ["No.", "¡Espera!", "Para."]),
    "et": (["Jah.", "Selge, aitäh."], ["Ei.", "Oota nüüd."]),
    "fi": (["Joo.", "No niin."], ["Ei kiitos.", "Odota vähän."]),
    "fr": (["Oui.", "D'accord.", "Ah, d’accord !"], ["Non.", "Attendez !"]),
    "he": (["כן.", "בסדר, תודה."], ["לא.", "רגע, רגע"]),
    "hi": (["जी हाँ।", "ठीक है।"], ["नहीं।", "जी नहीं", "रुकिए"]),
    "hr": (["Da.", "Dobro, hvala."], ["Ne, hvala.", "Čekaj malo."]),
    "hu": (["Igen.", "Jó, értem."], ["Nem.", "Várjon!"]),
    "id": (["Iya."], ["Tak."]),
    "is": (["Já.", "Já, einmitt."], ["Nei takk.", "Bíddu aðeins."]),
    "it": (["Sì.", "Va bene."], ["No.", "Aspetta."]),
    "ja": (["はいはい。", "そうですね。", "はい、わかりました。"], ["いいえ。", "ううん", "待ってください"]),
    "ko": (["네.", "네네, 맞아요."], ["아니요.", "잠깐만요."]),
    "lv": (["Jā.", "Labi, paldies."], ["Nē.", "Pagaidiet, lūdzu."]),
    "nl": (["Ja.", "Oké, klopt."], ["Nee.", "Wacht even."]),
    "nn": (["Ja.", "Ja, det stemmer."], ["Nei.", "Vent litt."]),
    "no": (["Ja.", "Greit, takk."], ["Nei takk.", "Vent litt."]),
    "pl": (["Tak.", "No.", "No tak."], ["Nie.", "No nie.", "No, wait."]),
    "pt": (["Sim.", "Tá bom."], ["Não.", "Espera aí."]),
    "ro": (["Da.", "Bine, mulțumesc."], ["Nu.", "Stai puțin."]),
    "ru": (["Да.", "Угу, понятно."], ["Нет.", "Да нет.", "Подождите."]),
    "sk": (["Áno.", "No dobre."], ["Nie.", "Počkajte chvíľu."]),
    "sl": (["Ja.", "V redu, hvala."], ["Ne.", "Počakajte malo."]),
    "sr": (["Да.", "Važi, hvala."], ["Не.", "Čekaj malo."]),
    "sv": (["Ja.", "Just det."], ["Nej.", "Vänta."]),
    "th": (["ครับ", "ใช่ค่ะ"], ["ไม่ใช่", "เดี๋ยวก่อน"]),
    "tr": (["Evet.", "İyi, tamam."], ["Hayır.", "Dur."]),
    "uk": (["Так.", "Добре."], ["Ні.", "Зачекайте."]),
    "vi": (["Vâng ạ.", "Dạ, đúng rồi."], ["Không phải.", "Khoan đã."]),
    "yue": (["係呀。", "冇錯"], ["唔係。", "等陣"]),
    "zh": (["好的好的好的。", "對，沒錯。", "不错"], ["不对。", "等一下"]),
}


class Hears:
    def __init__(self, *texts, confidence):
        self.texts, self.confidence = list(texts), confidence

    async def transcribe(self, utterance):
        text, answered = self.texts.pop(0), None
        while True:
            if utterance.pause not in (None, answered):
                answered = utterance.pause
                yield Hypothesis(text, answered, True, self.confidence)
            else:
                await utterance.changed()


def sentences(text, language):
    chunker = SentenceChunker(1, 1, language)
    return chunker.feed(text) + chunker.flush()


@pytest.mark.parametrize(
    ("language", "text", "confidence", "interrupts"),
    [
        ("de", "Ja.", SURE, False),
        ("de", "Nein.", UNSURE, True),
        ("zh", "我想改到明天下午三点", UNSURE, True),
        ("pl", "No.", SURE, False),
    ],
)
def test_a_call_judges_speech_over_a_reply_in_its_own_language(language, text, confidence, interrupts):
    asr = Hears("One.", text, confidence=confidence)
    call = Call("One two three four five six seven eight nine ten.", asr=asr, settings={"language": language})
    call.user_says("a first turn")
    call.user_says(text, into_reply_ms=1500)
    assert call.events(events.Paused) and call.turns[0].interrupted == interrupts


@pytest.mark.parametrize("language", language_codes())
def test_yes_lets_a_reply_go_on_and_even_an_unsure_no_stops_it(language):
    go_on, stop = SAID[language]
    assert [text for text in go_on if not is_backchannel(text, SURE, language)] == []
    assert [text for text in stop if is_backchannel(text, UNSURE, language)] == []
    assert [text for text in go_on + stop if is_objection(text, language)] == stop


@pytest.mark.parametrize("code", language_codes())
def test_word_lists_hold_no_word_with_the_opposite_meaning(code):
    """`SAID` is written apart from the lists, so it detects an entry in the wrong list."""
    language, (go_on, stop) = language_for(code), SAID[code]

    def normalize_phrases(phrases):
        return {phrase.lower().strip(".!¡。।") for phrase in phrases}

    assert not normalize_phrases(language.acknowledgements | language.presence_checks) & normalize_phrases(stop)
    assert not normalize_phrases(language.objections - NEUTRAL.objections) & normalize_phrases(go_on)
    assert not (language.objections - NEUTRAL.objections) & (language.acknowledgements | language.presence_checks)
    assert not language.abbreviations & (language.acknowledgements | language.objections)


@pytest.mark.parametrize("language", ["en", "de", "tr", "ru", NO_FILE])
def test_negating_sound_is_an_objection(language):
    spellings = "Uh-uh.|uh uh|Nuh-uh!|Nuh uh|Mm-mm.|mm mm|M-m|Hm-mm|Huh-uh.|Unh-unh|Uh‑uh|Uh-uh-uh|Oh, uh-uh.|Uh-oh."
    for text in [*spellings.split("|"), "Äh-äh.", "Не-а.", "ı-ıh"]:
        assert is_objection(text, language) and not is_backchannel(text, UNSURE, language), text


@pytest.mark.parametrize(
    "text", ["Uh-huh, uh-huh.", "uh huh uh huh", "Uh, uh", "Uh-uh-huh", "Mm-hm", "mm mm-hmm", "Mhm mhm", "Mmm.", "Um"]
)
def test_affirming_sound_or_hesitation_is_a_backchannel(text):
    assert is_backchannel(text, SURE) and not is_objection(text)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Hello? Hello?", True),
        ("en", "Um, hey, are you still there?", True),
        ("de", "Hallo, sind Sie noch da?", True),
        ("zh", "喂，你还在吗？", True),
        ("ko", "여보세요?", True),
        ("en", "Hello? I meant Sunday.", False),
        ("en", "Are you there on Sunday?", False),
        ("en", "Hey, stop.", False),
        ("en", "Are you", False),
        ("en", "Okay.", False),
        ("zh", "喂，不对", False),
    ],
)
def test_presence_check_has_no_other_content(language, text, expected):
    assert is_presence_check(text, language) == expected


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("zh", "我想改时间"),
        ("en", "我想改到明天下午三点"),
        ("ja", "予約を変更したいです。"),
        ("ja", "もういちどおねがいします"),
        ("ko", "예약을 변경하고 싶어요."),
        ("th", "ขอเปลี่ยนเป็นพรุ่งนี้บ่ายสาม"),
    ],
)
def test_an_unsure_sentence_is_no_mumble_for_having_few_spaces(language, text):
    assert not is_backchannel(text, UNSURE, language)


@pytest.mark.parametrize(("language", "text"), [("de", "Der Hund."), ("zh", "字幕"), ("hi", "नाम"), ("es", "Nota.")])
def test_a_short_guess_is_a_mumble_only_while_it_is_unsure(language, text):
    assert is_backchannel(text, UNSURE, language) and not is_backchannel(text, SURE, language)


@pytest.mark.parametrize(("language", "text"), [("de", "Ja, aber wann?"), ("zh", "可以吗？"), ("en", "Ja.")])
def test_more_than_an_acknowledgement_interrupts(language, text):
    assert not is_backchannel(text, SURE, language)


def test_a_word_that_can_carry_on_a_sentence_objects_only_alone():
    assert is_objection("¡Para, para!", "es") and not is_objection("para dos personas", "es")


def test_a_language_with_no_file_takes_no_word_for_a_mumble():
    assert language_for(NO_FILE) is NEUTRAL
    assert not is_backchannel("Hapana.", UNSURE, NO_FILE)
    assert is_backchannel("", UNSURE, NO_FILE)


@pytest.mark.parametrize("language", [*language_codes(), NO_FILE])
def test_sounds_and_borrowed_words_count_in_every_language(language):
    for text in ["Mm-hm.", "Uh-huh", "OK", "Haha!", "Yes, you're right.", "嗯嗯，好的。", "はい", "हाँ।"]:
        assert is_backchannel(text, SURE, language), text
    for text in ["Stop.", "No, wait!", "Hold on", "不对"]:
        assert is_objection(text, language) and not is_backchannel(text, UNSURE, language), text


@given(st.data(), st.sampled_from(language_codes()), st.sampled_from([str, str.title]), st.floats(0, 1))
def test_acknowledgements_never_stop_a_reply_and_an_objection_always_does(data, code, case, confidence):
    language = language_for(code)
    yes = data.draw(st.sampled_from(sorted(language.acknowledgements)))
    no = data.draw(st.sampled_from(sorted(language.objections - language.acknowledgements)))
    mark = data.draw(st.sampled_from(["", ".", "!", "…", "。", "،"]))
    assert is_backchannel(f"Mm, {case(yes)}{mark}", confidence, code)
    assert not is_backchannel(f"{case(no)}{mark}", confidence, code)
    assert not is_backchannel(f"{yes}, {no}{mark}", SURE, code)


@given(st.text(), st.sampled_from([*language_codes(), NO_FILE]), st.none() | st.floats(0, 1))
def test_no_text_is_both_a_backchannel_and_an_objection(text, code, confidence):
    assert not (is_backchannel(text, confidence, code) and is_objection(text, code))


@pytest.mark.parametrize("code", language_codes())
def test_every_file_loads_and_agrees_with_itself(code):
    language = language_for(code)
    own_objections = language.objections - NEUTRAL.objections
    assert language.code == code
    assert own_objections or code == "en", "without them, an unsure 'no' is taken for a mumble"
    assert [text for text in own_objections if not is_objection(text, code)] == []
    assert [text for text in language.presence_checks if not is_presence_check(text, code)] == []
    assert [text for text in language.acknowledgements if not is_backchannel(text, SURE, code)] == []

    abbreviations = language.abbreviations | language.abbreviations_before_numbers | language.final_abbreviations
    abbreviations |= language.titles
    assert all(word and word == word.lower().rstrip(".") for word in abbreviations)
    assert all(word[0].isupper() for word in language.sentence_starters)
    assert not any(re.search(pattern, "") for pattern in language.signs.values())
    assert in_digits("7", code) == "7"
    assert not language.sample or language.spaced == (" " in language.sample)


@pytest.mark.parametrize(("tag", "code"), [("zh-CN", "zh"), ("en_US", "en"), ("DE", "de"), ("is", "is")])
def test_a_region_or_capitals_name_the_same_language(tag, code):
    assert language_for(tag) == language_for(code) != NEUTRAL


@pytest.mark.parametrize("tag", ["", "xx", "neutral", "language", "de.x", "../en"])
def test_what_names_no_file_is_neutral(tag):
    assert language_for(tag) is NEUTRAL


def test_only_the_language_asked_for_is_imported():
    code = "import sys, voiceagent; voiceagent.SentenceChunker(language='de'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [one for one in language_codes() if f"voiceagent.languages.{one}" in modules] == ["de"]


def test_a_new_file_is_all_that_a_language_needs(tmp_path, monkeypatch):
    (tmp_path / "qaa.py").write_text(
        "from voiceagent.languages import Language\n"
        "LANGUAGE = Language('qaa', sample='Preta baldau.', acknowledgements={'jes'}, objections={'haltu'},"
        " abbreviations={'sro'}, signs={'dangling word': r'\\bkaj$', 'asks to dictate': 'numero'})"
    )
    monkeypatch.setattr(languages, "__path__", [*languages.__path__, str(tmp_path)])

    assert "qaa" in language_codes()
    assert is_backchannel("Jes.", SURE, "qaa") and not is_backchannel("Haltu!", UNSURE, "qaa")
    assert sentences("Sro. Zam venis. Dr. Ho ne.", "qaa") == ["Sro. Zam venis.", "Dr. Ho ne."]
    assert sample("tts", "qaa", False, 1) == "1: Preta baldau."
    assert judge(Evidence("pano kaj"), load_profile().endpointing, "qaa").reason == "dangling word"
    assert all(language_for("qaa").shows("asks to dictate", asked) for asked in ["Via numero?", "Your number?"])

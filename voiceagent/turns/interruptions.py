"""Tells "go on" from "stop" in what was said over a reply."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from voiceagent.languages import NEUTRAL, language_for
from voiceagent.languages.neutral import ACKNOWLEDGING_SOUND, NEGATING_SOUND
from voiceagent.turns.signs import is_dictation

_SURE = 0.4
_LONGEST = 4  # words: more than this is someone talking
_LONGEST_APPROVAL = 10
_LATELY = 300  # characters
_SENTENCE = re.compile(r"[^.!?。！？]+[.!?。！？]*")
_ONLY_SOUNDS = re.compile(rf"(?:(?:{ACKNOWLEDGING_SOUND}|[嗯哦])\b ?)*+")
_NEGATING_SOUND = re.compile(rf"(?<![\w-])(?:{NEGATING_SOUND})(?!-?\w)")
_DASH = re.compile("[\u2010-\u2015]")
_MAX_PRESENCE_CHECK_CHARS = 200

# Scripts in which a space does not end each word.
_HAN = "\u3400-\u9fff"
_KANA_AND_HANGUL = "\u3040-\u30ff\uac00-\ud7a3"
_THAI_AND_ITS_KIN = "\u0e00-\u109f\u1780-\u17ff"
_RUN_TOGETHER = _HAN + _KANA_AND_HANGUL + _THAI_AND_ITS_KIN
_ABOUT_A_WORD = re.compile(rf"[{_HAN}]|[{_KANA_AND_HANGUL}]{{1,2}}|[{_THAI_AND_ITS_KIN}]{{1,3}}|[^ {_RUN_TOGETHER}]+")
_END_OF_WORD = r"(?![\w\u0900-\u0dff])"  # \b takes an Indic vowel sign for one
_OPTIONAL_MARK = re.compile("[\u0307\u064b-\u0652]")  # the dot that lower() leaves of "İ", and Arabic vowels


def is_backchannel(text: str, confidence: float | None = None, language: str = "en") -> bool:
    """Nothing but acknowledgements, or no words at all, or a recogniser's wild guess at a mumble."""
    if _only_acknowledges(text, language):
        return True
    if not is_unsure(confidence):
        return False
    if language_for(language) is NEUTRAL:  # any word may be its "no"
        return False
    short = len(_ABOUT_A_WORD.findall(_plain(text))) <= _LONGEST
    return short and not is_objection(text, language)


def is_unsure(confidence: float | None) -> bool:
    return confidence is not None and confidence < _SURE


def only_approves(text: str, language: str, unfinished: bool = False) -> bool:
    """Whatever the wording, it agrees or thanks, and asks and adds nothing."""
    approval, plain = language_for(language).approval, _plain(text)
    if not approval or len(_ABOUT_A_WORD.findall(plain)) > _LONGEST_APPROVAL or re.search("[?？]", text):
        return False
    return approval.is_all_of(plain, unfinished)


def agrees(text: str, language: str) -> bool:
    """In words, and not with a mere sound."""
    return only_approves(text, language) and not _ONLY_SOUNDS.fullmatch(_plain(text))


def invites_a_yes(heard: str, language: str) -> bool:
    """Whether the reply has just asked or offered something, though it goes on."""
    shows = language_for(language).shows
    latest = _SENTENCE.findall(heard[-_LATELY:])[-2:]
    asked = any(sentence.endswith(("?", "？")) and shows("asks yes or no", sentence) for sentence in latest)
    return asked or shows("invites a yes", "".join(latest[-1:]))


def is_objection(text: str, language: str = "en") -> bool:
    """A word that stops the agent, and does not carry on the user's own sentence."""
    if _only_acknowledges(text, language):  # as Polish "no tak" does
        return False
    return bool(_objection_pattern(language).match(_plain(text)))


def is_presence_check(text: str, language: str, unfinished: bool = False, request: str = "") -> bool:
    """Return whether `text` only asks if the agent is there, or repeats the unanswered `request`.

    If `unfinished`, it may stop inside such a phrase.
    """
    if len(text) > _MAX_PRESENCE_CHECK_CHARS:
        return False
    remainder, has_check = _plain(text), False
    # A group of dictated digits or letters may be followed by an equal one.
    repeatable = [_plain(request)] if _plain(request) and not is_dictation(request, language_for(language)) else []
    phrases = [*repeatable, *_get_presence_phrases(language)]
    while remainder:
        if unfinished and any(phrase.startswith(remainder) for phrase in phrases):
            return True
        check = re.match(_whole_words(repeatable[0]), remainder) if repeatable else None
        check = check or _compile_presence_pattern(language).match(remainder)
        if not (matched := check or _compile_acknowledgement_pattern(language).match(remainder)):
            return False
        remainder, has_check = remainder[matched.end() :].lstrip(), has_check or bool(check)
    return has_check


@cache
def _get_presence_phrases(language: str) -> list[str]:
    return _normalize_phrases(language_for(language).presence_checks)


@cache
def _compile_presence_pattern(language: str) -> re.Pattern[str]:
    return re.compile("|".join(map(_whole_words, _get_presence_phrases(language))))


def _only_acknowledges(text: str, language: str) -> bool:
    plain = _plain(text)
    return len(plain.split()) <= _LONGEST and bool(_acknowledgements_pattern(language).fullmatch(plain))


@cache
def _acknowledgements_pattern(language: str) -> re.Pattern[str]:
    return re.compile(f"(?:(?:{_compile_acknowledgement_pattern(language).pattern}) ?)*+")


@cache
def _compile_acknowledgement_pattern(language: str) -> re.Pattern[str]:
    phrases = _normalize_phrases(language_for(language).acknowledgements)
    return re.compile("|".join([*map(_whole_words, phrases), f"(?:{ACKNOWLEDGING_SOUND}){_END_OF_WORD}"]))


def _normalize_phrases(phrases: Iterable[str]) -> list[str]:
    # The longest first, since no choice is tried again: that could take exponential time.
    return sorted(map(_plain, phrases), key=len, reverse=True)


@cache
def _objection_pattern(language: str) -> re.Pattern[str]:
    choices = []
    for phrase in language_for(language).objections:
        only_alone = phrase.endswith(".")
        choices.append(_whole_words(_plain(phrase)) + ("$" if only_alone else ""))
    return re.compile(rf"\W*(?:(?:{ACKNOWLEDGING_SOUND}) ){{0,3}}(?:{'|'.join(choices)})")


def _whole_words(phrase: str) -> str:
    if re.match(f"[{_RUN_TOGETHER}]", phrase[-1]):
        return re.escape(phrase)
    return re.escape(phrase) + _END_OF_WORD


def _plain(text: str) -> str:
    """Return `text` in lower case, without punctuation or repeated words, and with each negating sound as one word."""
    text = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFC", text).lower())
    text = _NEGATING_SOUND.sub("nuhuh", _DASH.sub("-", text))
    words = "".join(" " if _parts_words(character) else character for character in text).split()
    return " ".join(word for word, _ in itertools.groupby(words))


def _parts_words(character: str) -> bool:
    if character.isascii():
        return character in "-.,!?'\""  # not the marks in "3:30" or "50%"
    return unicodedata.category(character).startswith("P")

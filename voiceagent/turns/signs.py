"""The signs that a turn is, or is not, over, as named numbers. scripts/train_endpointer.py finds their weights."""

import math
import re
from collections.abc import Mapping

from voiceagent.languages import Language, language_for
from voiceagent.turns.evidence import Evidence

_TRAILING_OFF = re.compile(r"(?:[,，、;:—-]|\.\.\.|…)\W*$")
_QUESTION = re.compile(r"[?？]\W*$")
_FULL_STOP = re.compile(r"[.!?。！？।]\W*$")

_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_SPOKEN_UNIT = re.compile(
    r"[\d\u3040-\u30ff\u3400-\u9fff]|[A-Z](?![a-z'])|[^\W\d][\w']*"
)  # a digit, a letter or a word
_WHOLE_NUMBER = 10  # digits: few numbers that people dictate are longer
_BRIEF = 4  # words

# What a decision's reason may name: the first that holds.
NAMED = (
    "filler",
    "dangling word",
    "unfinished clause",
    "part of an address",
    "only an introduction",
    "unlikely last words",
    "dictating digits",
    "spelling",
)


def word_features(text: str) -> list[str]:
    """For the text model, which knows how English turns end. Case and punctuation are left to the cues."""
    words = ["^", "^", *re.findall(r"[a-z']+|#", re.sub(r"\d[\d,.:-]*", " # ", text.lower().replace("’", "'")))]
    words = ["#" if word in _DIGITS else word for word in words]
    return [words[-1], " ".join(words[-2:]), " ".join(words[-3:]), f"{words[-2]} _", f"{min(len(words) - 2, 12)} words"]


def cues(evidence: Evidence, language_code: str, word_weights: Mapping[str, float]) -> dict[str, float]:
    language = language_for(language_code)
    text, voice, pauses = evidence.text[-300:], evidence.prosody, evidence.pauses
    digits, letters = _dictated(text, language)
    dictating = is_dictation(text, language)
    asked = re.split(r"(?<=[.!?。！？])\s*(?=\S)", evidence.asked[-300:])[-1]
    brief, seconds = len(text) < 25, max(evidence.spoken_s, 0.3)
    rate = _within(math.log(max(1, len(_SPOKEN_UNIT.findall(evidence.text))) / seconds / 2.5), 0.7)
    room_for_digits = digits < _WHOLE_NUMBER
    asked_yes_or_no = language.shows("asks yes or no", asked)
    found = {
        "bias": 1,
        "unfinished clause": bool(_TRAILING_OFF.search(text)),
        "full stop": bool(_FULL_STOP.search(text)),
        "question": bool(_QUESTION.search(text)),
        "dictating digits": dictating and 0 < digits < _WHOLE_NUMBER,
        "whole number": digits >= _WHOLE_NUMBER,
        "group of digits": dictating and digits in (3, 6, 7, 8, 9),
        "spelling": dictating and letters > 0,
        "doubt": 0 if evidence.confidence is None else 2 * (0.6 - evidence.confidence),
        "length": _within(math.log(seconds / 2), 0.7),
        "no new words": evidence.no_new_words,
        "rate": rate,
        "rate of dictation": rate if dictating else 0,
        "has paused": bool(pauses),
        "has paused in dictation": bool(pauses) and dictating,
        "time paused": _within(sum(pauses) / seconds, 0.3),
        "pitch above bottom": _within(voice.above_bottom - 1, 3),
        "level pitch": 1 - abs(_within(voice.pitch, 4)),
        "rise": _within(voice.rise, 4),
        "movement": _within(voice.movement - 1, 1.5),
        "creak": 2 * voice.pitchless - 1,
        "fade": _within(voice.fade_db + 12, 10),
        "stress": _within(voice.stress_db + 6, 8),
        "asked to dictate": room_for_digits and language.shows("asks to dictate", asked),
        "announced dictation": dictating and room_for_digits and language.shows("asks to dictate", f"{asked} {text}"),
        "asked to tell": language.shows("asks to tell", asked),
        "answered yes or no": brief and asked_yes_or_no and language.shows("yes or no", text),
        "filler": language.shows("filler", text),
        "dangling word": letters < 2 and language.shows("dangling word", text),
        "closing word": language.shows("closing word", text),
    }
    found |= _in_the_dialogue(text, asked[-70:], language, unfinished=bool(found["filler"] or found["dangling word"]))
    # Each line of an address sounds finished, and so does a name.
    least = 0 if found["part of an address"] or found["only an introduction"] else -2
    found["sounds unfinished"] = max(least, 2 * _within(evidence.unfinished or 0, 4))
    if language.english_grammar:
        # Only its doubts count: people often go on after words that could have ended a turn.
        odds = sum(word_weights.get(name, 0) for name in ["", *word_features(text)])
        found["unlikely last words"] = 0 if dictating else max(0, _within(odds - 1, 2))
    return found


def _in_the_dialogue(text: str, asked: str, language: Language, unfinished: bool) -> dict[str, float]:
    """Whether the user has yet done what this turn is for."""
    shows = language.shows
    has_request = shows("request", text) or bool(_QUESTION.search(text))
    gives_address = shows("gives an address", text) or (shows("asks for an address", asked) and shows("street", text))
    gives_address |= shows("asks for a postcode", asked)
    has_postcode = gives_address and shows("postcode", text)
    is_brief = len(_SPOKEN_UNIT.findall(text)) <= _BRIEF and not unfinished
    return {
        "only a greeting": shows("greeting", text) and shows("offers help", asked),
        "only an introduction": shows("introduction", text) and not (has_request or shows("asks for a name", asked)),
        "request made": has_request and not unfinished,
        "part of an address": gives_address and not has_postcode,
        "whole address": has_postcode,
        "amount or time": shows("amount or time", text),
        "brief answer": is_brief and shows("asks which", asked) and not shows("asks to dictate", asked),
        "farewell": shows("farewell", text),
        "stranded word": shows("stranded word", text),
        "agreed to tell": is_brief and shows("yes or no", text) and shows("asks politely", asked),
    }


def is_dictation(text: str, language: Language) -> bool:
    """Return whether `text` ends in digits or single letters, and is no question."""
    return any(_dictated(text, language)) and not _QUESTION.search(text)


def _dictated(text: str, language: Language) -> tuple[int, int]:
    """How many digits, and how many single letters, the text ends in."""
    digits = letters = 0
    for token in reversed(re.findall(r"\d|[零〇一二三四五六七八九幺]|[a-zA-Z']+|[^\W\d]", text)):
        spoken = token.lower() in language.spoken_digits
        if token.isdigit() or token in "零〇一二三四五六七八九幺" or spoken:
            digits += 1
        elif token.isascii() and (len(token) == 1 or (token.isupper() and token != "OK")):
            letters += len(token)
        else:
            break
    return digits, letters


def _within(value: float, limit: float) -> float:
    return max(-1, min(1, value / limit))

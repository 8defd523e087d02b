"""Where a sentence or a clause ends in text that is still arriving.

A mark is judged only once enough has come after it, so the result does not depend on how the tokens fell.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from voiceagent.languages import Language
from voiceagent.text.codes import awaits_code
from voiceagent.text.writing_systems import KANA_AND_HAN


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LEANS_ON_NEXT = _set("a an the to of in on at for with and or but i my your our their his its is are as")
_BEFORE_A_BREATH, _LONGEST_NOUN_PHRASE = 3, 6  # words
# English words that begin a new part of a sentence, and those after which it cannot have ended.
_DETERMINERS = _set("a an the my your our their his her its some")
_OPENS_CLAUSE = _set("because but which although though unless until while whereas when if since")
_OPENS_PREDICATE = _set("is are was were has will would can could should may might must")
_OPENS_PHRASE = _set("with without in at for from during after before by")
_ALSO_NOUNS = _set("will can might must while")
_UNFINISHED = _LEANS_ON_NEXT | _OPENS_CLAUSE | _OPENS_PREDICATE | _OPENS_PHRASE
_UNFINISHED |= _set(
    "you he she it we they there that this these those who what where how why her me him us them some any no not so"
    " be been being am do does did have had just only also even very more most much than about into like one all"
    " right sorry sure thanks such each both many lot well"
)

_CLOSERS = r"""["'”’»«“)\]*_`~」』）】》]*"""
_MARK = re.compile(
    r"(?P<whole><[a-zA-Z/][^<>\n]{0,200}(?:>|\Z)|`[^`\n]{1,200}(?:`|\Z)"
    r"|\[[^\[\]\n]{0,200}(?:\]\([^()\s]{0,500}(?:\)|\Z)|\]?\Z))"
    r"|(?P<line>\n)"
    rf"|(?P<wide>[。！？｡।॥؟۔][。！？!?]*{_CLOSERS.replace('“', '')})"
    rf"|(?P<stop>[.!?…]+{_CLOSERS})"
    rf"|(?P<clause>[,;:]{_CLOSERS}(?=\s)|[，；：、])"
)
_UNSPACED = re.compile(f"[{KANA_AND_HAN}]")
_HANGUL = re.compile("[\uac00-\ud7a3]")
_ONE_LETTER_WORD_OR_UNIT = re.compile(r"\s[aeiouyàáåèéíòóöøúя]\Z|\d [ghlms]\Z")
_NEXT_WORD = re.compile(r"([^\w\n]*)(\w*)")
_ITEM_NUMBER = re.compile(r"(?:\A|\n|(\w*)[:.!?] )[ \t*#>•-]*\d{1,2}\Z")
_CODE_SO_FAR = re.compile(r"[\s*#`]*(?:(?P<enough>\d{3})|\d*\Z)")
_LAST_WORD = re.compile(r"[^\s(\[\"“„'‘*_/-]*$")


class Boundary(NamedTuple):
    end: int
    sentence: bool  # otherwise a clause


def boundaries(text: str, language: Language) -> Iterator[Boundary]:
    """Those that are certain, in order, up to the first that needs more text."""
    for mark in _MARK.finditer(text):
        before, after = text[: mark.start()], text[mark.end() :]
        if mark["whole"]:
            continue
        if _introduces_a_code(text[: mark.end()]) and (digits := _CODE_SO_FAR.match(after)):
            ends: bool | None = False if digits["enough"] else None
        elif mark["line"]:
            ends = True
        elif not after:
            ends = None
        elif mark["wide"]:
            ends = not (mark[0][-1] in "」』）" and after[0] in "とっのをがはにもでや")  # a quotation inside a sentence
        elif mark["clause"]:
            ends = not before[-1:].isdigit()  # a date, a range or a list of numbers
        else:
            ends = _ends_sentence(before, mark[0], after, language)
        if ends is None:
            return
        if ends:
            yield Boundary(mark.end(), sentence=not mark["clause"])


def whole_sentences(text: str, language: Language) -> list[str]:
    """Of text that has stopped, without its unfinished end. Each keeps the whitespace before it."""
    ends = [found.end for found in boundaries(f"{text} The ", language) if found.sentence]
    return [text[start:end] for start, end in pairwise([0, *ends])]


def _introduces_a_code(text: str) -> bool:
    text = text.rstrip("* \n")
    return text.endswith(":") and awaits_code(text)


def last_space(text: str, limit: int) -> int | None:
    """The last gap up to `limit` that parts no tag, link, title and name, or number and unit."""
    wholes = [mark.span() for mark in _MARK.finditer(text) if mark["whole"]]
    gaps = [gap.start() for gap in re.finditer(r"(?<=\S)\s", text[: limit + 1])]
    safe = [g for g in gaps if not re.match(r"[.\d]", text[g - 1]) and not any(a < g < b for a, b in wholes)]
    return max(safe or gaps, default=None)


def phrase_break(text: str, at_prepositions: bool) -> int | None:
    """The last gap in an English sentence, unmarked by a comma, at which a speaker could breathe.

    That is before a clause, after a long subject, or between a noun and a preposition.
    """
    found = list(re.finditer(r"\S+", re.split(r"[<`\[*_\"“(]", text)[0]))
    for count in reversed(range(_BEFORE_A_BREATH, len(found))):
        *said, following = (word[0] for word in found[: count + 1])
        last = said[-1]
        if not last.isalpha() or last.lower() in _UNFINISHED or (last.islower() and last.endswith("ly")):
            continue
        if awaits_code(" ".join(said)) or (following in _ALSO_NOUNS and last.islower()):
            continue
        before_a_phrase = following in _OPENS_PHRASE and count > _BEFORE_A_BREATH and _ends_with_a_noun(said)
        if (at_prepositions and before_a_phrase) or following in _OPENS_CLAUSE | _OPENS_PREDICATE:
            return found[count - 1].end()
    return None


def _ends_with_a_noun(words: list[str]) -> bool:
    small = [word for word in map(str.lower, words[-_LONGEST_NOUN_PHRASE:]) if word in _UNFINISHED]
    after_a_determiner = bool(small) and small[-1] in _DETERMINERS
    return words[-1][0].isupper() or (after_a_determiner and not words[-1].endswith("ed"))


def word_break(text: str, enough_chars: int) -> int | None:
    """The last gap between two plain words that parts no name, number or markup.

    It leaves three words before it, or two that make `enough_chars`.
    """
    plain = re.split(r"[<`\[*_\"“(]", text)[0]
    for gap in reversed(list(re.finditer(r"(?<![^\s'’])[^\W\d]+(?= [^\W\d])", plain))):
        enough = plain[: gap.end()].count(" ") >= (1 if gap.end() >= enough_chars else 2)
        if enough and plain[gap.end() + 1].islower() and gap[0].lower() not in _LEANS_ON_NEXT:
            return gap.end()
    return None


def looks_finished(text: str, language: Language) -> bool:
    """Whether text that stops here is a whole sentence, rather than half a price or a title."""
    if re.search(r"\d\.$|(?:://|www\.|@)\S*$", text):
        return False
    return Boundary(len(text.rstrip()), True) in boundaries(f"{text} Zzz ", language)


def _ends_sentence(before: str, mark: str, after: str, language: Language) -> bool | None:
    if not after[0].isspace():
        # "Node.js", "3.5" or a URL, unless the script has no spaces.
        return bool(_UNSPACED.match(before[-1:]) and _UNSPACED.match(after))
    gap, following = _NEXT_WORD.match(after).groups()  # type: ignore[union-attr]
    rest = after[len(gap) + len(following) :]
    if not following:
        return rest.startswith("\n") or None
    if following[0].islower():
        return False
    if gap.startswith(" . "):  # inside a spaced ellipsis
        return False
    if mark.startswith(("..", "…")):
        return following in language.sentence_starters - {"I"} if rest else None
    item = _ITEM_NUMBER.search(before) if mark[0] == "." else None
    if item and (item[1] or "").lower() not in language.abbreviations_before_numbers:
        return False
    if mark != ".":
        return True

    word = _LAST_WORD.search(before)[0]  # type: ignore[index]
    lower = word.lower()
    if lower in language.abbreviations:
        return False
    if following[0].isdigit() and lower in language.abbreviations_before_numbers:
        return False
    if lower in language.titles and word[0].isupper() and lower not in language.final_abbreviations:
        return False
    if _HANGUL.match(word[-1:]):  # one syllable is a word, and never an initial
        return True
    if _ONE_LETTER_WORD_OR_UNIT.search(before[-3:]) and following[1:2].isalpha():  # unlike "u. U." and "o. 5"
        return True
    initials = re.fullmatch(r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[^\W\d]", word) and not _UNSPACED.match(word)
    ordinal = language.dotted_ordinals and re.fullmatch(r"\d{1,3}|[IVXLC]+|(?:\d{1,2}\.)+\d{1,2}", word)
    if language.dotted_ordinals and word.isdigit() and following[0].isdigit():
        return False
    if initials or ordinal or lower in language.final_abbreviations:
        # Only a word that usually opens a sentence shows that this one has closed.
        return (following in language.sentence_starters and not rest.startswith(".")) if rest else None
    return True

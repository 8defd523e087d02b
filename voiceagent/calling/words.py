"""The caller's words, and which of a list of values they name."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from text_to_num import alpha2digit

from voiceagent.calling.parameters import Parameter, spoken
from voiceagent.languages import language_for

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\d+(?:[.,:]\d+)*|[^\W\d_]+(?:['’][^\W\d_]+)?")
_REFUSAL = re.compile(
    r"(?i)\b(?:no|not|without|never|except(?: for)?|instead of|rather than|allergic to|(?:every|any)thing but"
    r"|(?:hold|skip|leave off|leave out)(?= the)|(?:do not|don['’]t)(?: want| like| need| add| put)?)"
    r"(?: the| any| an?)? \Z"
)
_CORRECTION = re.compile(r"(?i)\b(?:no,|sorry|i meant?|actually|wait|make (?:it|that))[ ,]+")
_ORIGINS, _DESTINATIONS = {"from", "origin", "source", "departure"}, {"to", "destination", "target", "arrival"}
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds", "¥": "yen"}
# Words that frame a request, and so are no argument of it.
_FRAME_WORDS = """
    a an the some any something anything it this that these those there here
    i i'd i'm i'll i've me my we we're us our you your he she they them
    is it's that's what's are am was be been do does did have has had can could would will may might shall should
    want wanna need like love get give make take put let let's bring go going try
    set start add say turn switch change check send tell ask
    please thanks thank hi hello hey okay ok yes yeah um uh oh well so just also too then now
    and or but with for of to in on off at by from up down out about as if what how when where which who
    half quarter dozen couple little bit lot lots much more very really
"""
_FRAME = frozenset(_FRAME_WORDS.split())
_SAME, _ALIKE = 0.85, 0.72  # similarity of spelling


class Term(NamedTuple):
    text: str  # in lower case
    start: int
    end: int

    @property
    def frames(self) -> bool:
        return self.text in _FRAME


class Mention(NamedTuple):
    value: Any
    places: range  # among the words
    sure: bool
    negated: bool = False


def in_digits(text: str, language_code: str) -> str:
    """And with a currency's sign as its name."""
    language = language_for(language_code)
    if language.english_grammar:
        amount = r"([$€£¥])(\d+(?:[.,]\d+)*(?: thousand| million| billion)?)"
        text = re.sub(amount, lambda price: f"{price[2]} {_CURRENCIES[price[1]]}", text)
    return str(alpha2digit(text, language.code, threshold=0)) if language.number_words else language.in_digits(text)


def correction(text: str) -> str:
    """The clause after the last "no," or "I mean", if there is one."""
    *before, after = _CORRECTION.split(text)
    return re.split(r"[,.?!] ", after)[0] if before else ""


def goes_the_other_way(parameter: Parameter, text: str, first: Term) -> bool:
    """As "to Rome" does for an origin, which the model does not notice."""
    name = {word.text for word in words(_apart(parameter.name))}
    if name & _ORIGINS:
        marks = "to|into" if re.search(r"(?i)\b(?:in)?to\b", text) else "in"  # dollars in euros
    elif name & _DESTINATIONS:
        marks = "from"
    else:
        return False
    return bool(re.search(rf"(?i)\b(?:{marks})(?: the| my)?(?: {re.escape(first.text)})?\Z", text[: first.end]))


def words(text: str) -> list[Term]:
    return [Term(found[0].lower().replace("’", "'"), *found.span()) for found in _WORD.finditer(text)]


def proper_names(text: str) -> list[str]:
    """Capitalised words that do not begin a sentence."""
    return re.findall(r"(?<=[\w,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", text)


def stems(text: str) -> set[str]:
    """Of a name or a description, to tell whether the caller used its words."""
    return {stem(word.text) for word in words(_apart(text)) if not word.frames}


def _apart(camel_case: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", camel_case)


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:'s|e?s|e)$", "", word)


def mentions(text: str, values: Iterable[Any], language: str) -> list[Mention]:
    """In the order of speech. No word serves two values: "medium roast" does not also say "medium"."""
    said = words(text)
    spellings = [(value, [word.text for word in words(in_digits(spoken(value), language))]) for value in values]
    scored = [match for value, parts in spellings if parts for match in _matches(said, value, parts)]
    found: list[Mention] = []
    for _, mention in sorted(scored, key=lambda match: match[0], reverse=True):
        rivals = [other for other in found if set(other.places) & set(mention.places)]
        if all(other.places == mention.places and not other.sure and other.value != mention.value for other in rivals):
            found.append(mention)
    return list(_with_refusals(text, said, sorted(found, key=lambda mention: mention.places.start)))


def _with_refusals(text: str, said: list[Term], found: list[Mention]) -> Iterator[Mention]:
    negated, end = False, 0
    for mention in found:
        start = said[mention.places.start].start
        goes_on = re.fullmatch(r",? n?or (?:the |any )?|", text[end:start])  # no olives or onions
        negated = bool(_REFUSAL.search(text[:start]) or (negated and goes_on))
        end = said[mention.places[-1]].end
        yield mention._replace(negated=negated)


def _matches(said: list[Term], value: Any, parts: list[str]) -> Iterator[tuple[tuple[bool, float], Mention]]:
    wanted = "".join(map(stem, parts))
    for start in range(len(said)):
        for end in range(start + 1, min(start + len(parts) + 1, len(said)) + 1):
            span = said[start:end]
            heard = "".join(stem(word.text) for word in span)
            likeness = _likeness(heard, wanted)
            only_frame = all(word.frames for word in span)  # as "on" is in most of its uses
            is_part = len(span) == 1 and heard in map(stem, parts)
            borrows = any(word.frames and word.text not in parts for word in span)  # "some milk" is no "soy milk"
            if likeness == 1 or (not only_frame and not borrows and (likeness >= _ALIKE or is_part)):
                close = likeness >= _SAME
                mention = Mention(value, range(start, end), close and not only_frame)
                yield (close, len(wanted) * likeness**3), mention


def _likeness(heard: str, wanted: str) -> float:
    if heard == wanted:
        return 1
    if len(wanted) < 4 or abs(len(heard) - len(wanted)) > 3 or re.sub(r"\D", "", heard) != re.sub(r"\D", "", wanted):
        return 0
    likeness = SequenceMatcher(None, heard, wanted).ratio()
    return likeness if heard[0] == wanted[0] else min(likeness, _ALIKE)  # "unlock" is no misheard "lock"

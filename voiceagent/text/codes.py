"""Digits that name a thing and count nothing, in English. Without a cue, a number is taken for a quantity."""

import re

_PHONE = (
    r"(?:(?:\+|\b)1[- ])?(?:\(\d{3}\) ?|\b\d{3}[-.])\d{3}[-.]\d{4}\b|\b\d{3}[-.]0\d{3}\b"
    r"|(?:\+|\b0)\d{1,4}(?:[- ]\d{2,6}){2,4}\b|\+\d{7,15}\b|\b\d{4}(?:[- ]\d{4}){2,3}\b"
)
_ZIP = r"\b(?:[A-Z]{2}|(?i:zip|zip code|postcode|postal code)(?: is)?):? \d{5}(?:-\d{4})?\b"

_NO_AMOUNT = (
    r"\b(?![.,]\d|%| (?:dollar|euro|pound|rupee|percent|people|time|item|point|degree|calorie"
    r"|second|minute|hour|day|week|month|year|mile|feet|(?:kilo|centi|milli)?(?:met|gram|lit)\w+)s?\b)"
)
# Stricter, for weak cues: no word follows that could be the thing counted.
_COUNTS_NOTHING = (
    r"\b(?![.,]\d|%| (?!(?:and|or|but|if|when|to|for|in|on|at|from|with|as|is|right|straight|now|first|again|here"
    r"|instead|please|\w+ly|operator|dispatcher)\b)[a-z])"
)

_CODE = r"code|pin|passcode|password|otp|cvv|extension|ext\.?|digits"
_SERIAL = r"number|no\.|id|reference|ref|confirmation"
_NUMBERED_THING = "order|ticket|account|booking|invoice|case|flight"
_HELP = r"emergenc\w+|ambulance|police|hotline|helpline"
_FOR_WHAT = r"(?: for(?: [a-z'’]+){1,4}?)?"
_IS = r"(?: (?:is|are|was|were|will be|as))?"
_CUED = [
    rf"\b(?:{_CODE}){_FOR_WHAT}{_IS}:? \d{{3,}}",
    rf"\b(?:{_SERIAL}){_FOR_WHAT}{_IS}:? \d{{4,}}",
    rf"\b(?:{_NUMBERED_THING})(?: is)?:? \d{{4,}}(?<!00)",
    r"\b(?:dial|call|ring|text|press)(?: on| at)?:? \d{3,}",
    r"\b(?:ending|ends)(?: in| with)?:? (?!(?:19|20)\d\d\b)\d{3,}",
    r"\b(?:card|account|number) (?:that )?(?:ending|ends)(?: in| with)?:? \d{4}",  # even if it looks like a year
]
_OPEN_CUE = re.compile(
    rf"(?i)\b(?:{_CODE}|{_SERIAL}|{_NUMBERED_THING}|{_HELP}|ending|ends|dial){_FOR_WHAT}{_IS}:?\s*\Z"
)
_LONGEST_CUE = 80  # characters

_BEST_KNOWN = rf"(?i)\b(?:number{_FOR_WHAT}{_IS}:?|(?:it|that)(?:['’]s| is)) (?:911|999|112){_COUNTS_NOTHING}"
_EMERGENCY = rf"(?<![\d.,])\b(?:911|999|112|111|110|119|101|988|[2-8]11){_COUNTS_NOTHING}"
_OF_PHONES = re.compile(rf"(?i)\b(?:call|dial|ring|phon|text|contact|reach \w+ (?:at|on)|{_HELP})")

# Two groups of digits, such as 555-1234 or 100-1000: an identifier or a range.
_DIGIT_PAIR = re.compile(r"(?<![\w.,-])(\d{3,5})-(\d{3,5})(?![\w-]|[.,]\d)")
_BEFORE_A_PHONE_NUMBER = re.compile(
    r"(?i)\b(?:(?:call|dial|ring|phone|text|fax|contact|reach)\w*(?: [a-z'’]+){0,3} (?:at|on|from)"
    rf"|(?:number|(?:tele)?phone|fax|tel|mobile|cell|(?:hot|help|land)line){_FOR_WHAT}{_IS})\W*\Z"
)
_BEFORE_A_RANGE = re.compile(
    r"(?i)\b(?:between|ranges?|ranging|about|around|roughly|approximately|anywhere|somewhere|costs?|weighs?|lasted"
    r"|lived|pages|pp|rows|rooms|ports|years)\b(?: (?:is|are|of|from))?\W*\Z"
)
_ERA = re.compile(r" (?:A\.?D|B\.?C|B?CE)\b")
_PLURAL_NOUN = re.compile(r" (?!(?:is|was|has|as|does|this|works|rings|goes|reaches|unless|\w*days)\b)[a-z]+s\b")
_MIN_IDENTIFIER_DIGITS = 7
_MAX_YEAR = 2100


def spell_codes(text: str) -> str:
    text = re.sub(r"(?<=\d)[\u2010-\u2013](?=\d)", "-", text)
    text = re.sub(r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b", lambda code: "-".join(code[0].replace(" ", "")), text)
    text = re.sub(r"\b(?=[A-Z\d]*[A-Z])(?=(?:[A-Z]*\d){2})[A-Z\d]{5,}\b", lambda code: "-".join(code[0]), text)
    text = re.sub(r"(?i)(?:\bnumber )?#(?=\d+\b(?!#))", "number ", text)
    patterns = [
        _PHONE,
        _ZIP,
        *(rf"(?i){cued}(?:-\d+)*{_NO_AMOUNT}" for cued in _CUED),
        r"(?:\*|\b[A-Z]{2,}-)\d{3,}\b|\*\d\d\b",
        rf"(?<![\d.,])\b0\d{{2,}}{_NO_AMOUNT}",
        rf"(?<![\d.,])\b\d{{9,}}(?<!000){_COUNTS_NOTHING}",
        _EMERGENCY if _OF_PHONES.search(text) else _BEST_KNOWN,
    ]
    for pattern in patterns:
        text = re.sub(pattern, _digit_by_digit, text)
    return _DIGIT_PAIR.sub(_spell_digit_pair, text)


def _spell_digit_pair(pair: re.Match[str]) -> str:
    return pair[0] if _is_range(pair) else ", ".join(" ".join(group) for group in pair.groups())


def _is_range(pair: re.Match[str]) -> bool:
    """Return whether a `_DIGIT_PAIR` match is a range. Its context decides first, and then its values."""
    before, after = pair.string[: pair.start()][-_LONGEST_CUE:], pair.string[pair.end() :]
    low, high = int(pair[1]), int(pair[2])
    if not re.compile(_NO_AMOUNT).match(pair.string, pair.end()) or _BEFORE_A_RANGE.search(before):
        return True
    if _ERA.match(after) or (low < high and _PLURAL_NOUN.match(after)):
        return True
    if _BEFORE_A_PHONE_NUMBER.search(before):
        return False
    is_short = len(pair[1] + pair[2]) < _MIN_IDENTIFIER_DIGITS
    is_round = all(number % 10 == 0 or number % 25 == 0 or number.bit_count() == 1 for number in (low, high))
    are_years = low >= 1000 and high <= _MAX_YEAR
    return is_short or (low < high and (is_round or are_years or high < 1.2 * low))


def awaits_code(text: str) -> bool:
    """Whether digits that came next would need these last words in order to be read as a code."""
    return bool(_OPEN_CUE.search(text[-_LONGEST_CUE:]))


def _digit_by_digit(match: re.Match[str]) -> str:
    groups = re.sub(r"(?<=\d)(?:[-. ]|\) ?)(?=[\d(])", ", ", match[0]).replace("(", "")
    return re.sub(r"(?<=\d)(?=\d)", " ", groups)

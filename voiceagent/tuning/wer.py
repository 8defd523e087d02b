"""Word error rate, without case, punctuation or fillers. A number is its digits; in Chinese, its characters."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from voiceagent.calling.words import in_digits
from voiceagent.languages import language_for
from voiceagent.languages.chinese_numbers import spelled_out

_TOKEN = re.compile(r"\d(?:(?:st|nd|rd|th)\b)?|[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+")
_FILLER = re.compile(r"\b(?:uh|um|er)\b")
_PUNCTUATION = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|[-–—;:!?…]")
_DIGIT_WORD = "(?:oh|zero|one|two|three|four|five|six|seven|eight|nine)"
_ENGLISH_REWRITES = (
    (r"\ba (?=(?:hundred|thousand|million|billion)\b)", "one "),
    (rf"\b(hundred|thousand)(?=(?: {_DIGIT_WORD}){{2}}\b)", r"\1,"),  # "eight hundred five five five" has no 805
    (r"\boh\b", "0"),
    ("%", " percent"),
)
_SCALED_NUMBER = re.compile(r"\b(\d{1,3}(?:\.\d{1,9})?) (1(?:000){1,4})\b")  # text2num's output for "2.5 million"


def normalised(text: str, language_code: str = "en") -> list[str]:
    """Split `text` into the tokens that are compared."""
    text = re.sub("['’]", "", unicodedata.normalize("NFKC", text).lower())
    if re.search("[\u3400-\u9fff]", text) and not re.search("[\u3040-\u30ff]", text):
        text = spelled_out(text).replace("两", "二").replace("幺", "一")
    # First, since a filler or a comma inside a number would split it.
    text = " ".join(_FILLER.sub(" ", _PUNCTUATION.sub(" ", text)).split())
    language = language_for(language_code)
    for pattern, replacement in _ENGLISH_REWRITES if language.english_grammar else ():
        text = re.sub(pattern, replacement, text)
    if language.number_words:
        text = in_digits(text, language.code)
        text = _SCALED_NUMBER.sub(lambda match: str(int(Decimal(match[1]) * int(match[2]))), text)
    return _TOKEN.findall(text)


def word_error_rate(pairs: Iterable[tuple[str, str]], language_codes: Iterable[str] = ()) -> float | None:
    """Return the rate over pairs of a reference and a hypothesis, each in its language, which defaults to English."""
    error_count = word_count = 0
    codes = iter(language_codes)
    for reference, hypothesis in pairs:
        code = next(codes, "en")
        reference_tokens = normalised(reference, code)
        error_count += _compute_edit_distance(
            reference_tokens, normalised(_letter_by_letter(hypothesis, reference), code)
        )
        word_count += len(reference_tokens)
    return round(error_count / word_count, 4) if word_count else None


def _compute_edit_distance(reference: list[str], hypothesis: list[str]) -> int:
    row = list(range(len(hypothesis) + 1))
    for index, word in enumerate(reference, 1):
        above, row = row, [index]
        for other, diagonal, up in zip(hypothesis, above, above[1:], strict=False):
            row.append(min(row[-1] + 1, up + 1, diagonal + (word != other)))
    return row[-1]


def _letter_by_letter(heard: str, said: str) -> str:
    """Where letters were spelled, "ABC" is the same three as "A-B-C"."""
    heard, said = unicodedata.normalize("NFKC", heard), unicodedata.normalize("NFKC", said)
    spelling = re.search(r"\b[a-zA-Z] [a-zA-Z]\b", said)
    return re.sub(r"[A-Z]{2,}(?![a-z])", lambda run: " ".join(run[0]), heard) if spelling else heard

"""Whether a transcript is one of a list of phrases. A wrong match answers the wrong question, so doubt is a miss."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from voiceagent.languages import language_for
from voiceagent.profile import QuickReply
from voiceagent.text.writing_systems import KANA_AND_HAN

_NUMBER = re.compile(r"[-−+$€£¥]*\d+(?:[.,:/]\d+)*%?")
_UNSPACED = re.compile(f"[{KANA_AND_HAN}]")
_WEIGHTY = re.compile(
    r".*\d|zero|one|once|two|twi|three|thir|four|fort|five|fif|six|seven|eight|nin|ten|eleven|twe|hundred|thousand"
    r"|[mb]illion|trillion|dozen|half|first|second|quarter|double|triple"
    r"|no|never|neither|without|cannot|(?:do|does|did|ca|wo|is|are|was|were|ai|has|have|had|could|should|would|must)nt"
    r"|.*(?:ee|ees|less)$|(?:un|dis|mis|anti|[ie]m|in|ex|de)"
)


@lru_cache(4096)
def normalised(text: str, language: str = "en") -> tuple[str, ...]:
    """Its words, without case, punctuation or fillers. A number keeps its sign and its point."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if hesitation := language_for(language).hesitation:  # "um" and "er" are words in some languages
        text = re.sub(hesitation, " ", text)
    words = []
    for piece in re.split(f"({_NUMBER.pattern})", re.sub("['’]", "", text)):
        if _NUMBER.fullmatch(piece):
            words.append(piece)
        else:
            bare = "".join(" " if unicodedata.category(c).startswith("P") else c for c in piece)
            words += _UNSPACED.sub(r" \g<0> ", bare).split()
    return tuple(words)


def mentions(text: str, phrases: Iterable[str], language: str) -> str | None:
    def spaced(words: str) -> str:
        return f" {' '.join(normalised(words, language))} "

    return next((phrase for phrase in phrases if spaced(phrase).strip() and spaced(phrase) in spaced(text)), None)


def quick_reply(text: str, replies: Iterable[QuickReply], slips: int, language: str) -> str | None:
    """Up to `slips` words may be a letter out, in English, unless that fits two different replies."""
    if not (heard := normalised(text, language)):
        return None
    listed = [(normalised(phrase, language), quick.reply) for quick in replies for phrase in quick.when]
    found = {reply for words, reply in listed if words == heard}
    if not found and language_for(language).english_grammar:
        found = {reply for words, reply in listed if _is_near(words, heard, slips)}
    return found.pop() if len(found) == 1 else None


def _is_near(first: Sequence[str], second: Sequence[str], slips: int) -> bool:
    differing = [pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]]
    return len(first) == len(second) and len(differing) <= slips and all(_is_slip(*pair) for pair in differing)


def _is_slip(first: str, second: str) -> bool:
    """Opposites differ in how they begin (lock, unlock; hire, fire), are short (on, off), or are further apart."""
    short, long = sorted((first, second), key=len)
    if len(short) < 4 or short[:2] != long[:2] or _WEIGHTY.match(short) or _WEIGHTY.match(long):
        return False
    at = next((n for n, letter in enumerate(short) if letter != long[n]), len(short))
    return short[at + (len(short) == len(long)) :] == long[at + 1 :] and len(long) - len(short) < 2

"""Finds a phrase in a text, ignoring case and typographic variants."""

import re
import unicodedata

_QUOTES = str.maketrans(dict.fromkeys("‘’‚‛ʼʹʻ′´`", "'") | dict.fromkeys("“”„‟″«»", '"'))
_MINUS_SIGN = "\u2212"
_HYPHEN_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
_HYPHEN_THAT_IS_NO_SIGN = re.compile(r"(?<=\w)-|-(?!\d)")


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `phrase` is a substring of `text`.

    A hyphen matches a space, and between letters also nothing: "e-mail" matches both "e mail" and "email".
    """
    variants = zip(_get_variants(f" {text} "), _get_variants(phrase), strict=True)
    return any(phrase_variant in text_variant for text_variant, phrase_variant in variants)


def is_blank(phrase: str) -> bool:
    """Return whether `phrase` has only characters that matching ignores, so that every text contains it."""
    return not _get_variants(phrase)[0].strip()


def _get_variants(text: str) -> list[str]:
    """Return `text` normalised twice: with hyphenated words split, and with them joined."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text.translate(_QUOTES)).casefold())
    split = "".join(map(_normalise_character, folded))
    joined = _HYPHEN_BETWEEN_LETTERS.sub("", split)
    return [re.sub(r"\s+", " ", _HYPHEN_THAT_IS_NO_SIGN.sub(" ", variant)) for variant in (split, joined)]


def _normalise_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Pd" or character == _MINUS_SIGN:
        return "-"
    return "" if category == "Cf" else character  # such as a soft hyphen or a zero-width space

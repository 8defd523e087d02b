"""Which letters a language's voice can read. Any voice manages Latin ones, and spells out the rest by their names."""

import itertools
import unicodedata

# Character ranges of the scripts that have no spaces between words. Hangul has spaces, and is in neither.
KANA_AND_HAN = "\u3040-\u30ff\u3400-\u9fff"
OTHER_UNSPACED = (
    "\u3000-\u303f\ufe10-\ufe1f\ufe30-\ufe6f\uff00-\uff9f"  # CJK punctuation, and full-width and half-width forms
    "\u3100-\u312f\u31f0-\u31ff\uf900-\ufaff\U00020000-\U0003ffff"  # Bopomofo, and rare kana and ideographs
)

# By the first word of a letter's name in Unicode.
_LANGUAGES = {
    "ARABIC": "ar fa ku ps sd ur",
    "ARMENIAN": "hy",
    "BENGALI": "as bn",
    "CJK": "ja yue zh",
    "CYRILLIC": "ba be bg kk mk mn ru sr tg tt uk",
    "DEVANAGARI": "hi mr ne sa",
    "ETHIOPIC": "am",
    "GEORGIAN": "ka",
    "GREEK": "el",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "HANGUL": "ko",
    "HEBREW": "he yi",
    "HIRAGANA": "ja",
    "KANNADA": "kn",
    "KATAKANA": "ja",
    "KHMER": "km",
    "LAO": "lo",
    "MALAYALAM": "ml",
    "MYANMAR": "my",
    "SINHALA": "si",
    "TAMIL": "ta",
    "TELUGU": "te",
    "THAI": "th",
    "TIBETAN": "bo",
}
_ALSO = {"IDEOGRAPHIC": "CJK", "BOPOMOFO": "CJK", "KATAKANA-HIRAGANA": "KATAKANA", "HALFWIDTH": "KATAKANA"}


def readable(text: str, language: str) -> tuple[str, str]:
    """The text without what a voice for this language cannot read; and that, which is empty as a rule."""
    if text.isascii():
        return text, ""
    kept, left_out = "", []
    for lacking, characters in itertools.groupby(text, lambda character: _lacking(character, language)):
        run = "".join(characters)
        if lacking and not (lacking == "GREEK" and len(run) == 1):  # "π" is a symbol
            left_out.append(run)
            run = " "
        kept += run
    return kept, " ".join(left_out)


def _lacking(character: str, language: str) -> str:
    if unicodedata.category(character)[0] not in "LM":
        return ""
    system = unicodedata.name(character, "").partition(" ")[0]
    system = _ALSO.get(system, system)
    return system if language not in _LANGUAGES.get(system, language).split() else ""

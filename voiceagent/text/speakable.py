"""Turns what a model wrote into what a person would read aloud."""

import re

from voiceagent.text.writing_systems import KANA_AND_HAN, OTHER_UNSPACED

TAG = r"</?[a-zA-Z][\w:-]*(?:\s+[\w:-]+=[^<>]*)?\s*/?>"
_EMOJI = "[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff\ufe0f\u20e3\U000e0020-\U000e007f]"
_NO_SPACE_AFTER = re.compile(f"[{KANA_AND_HAN}{OTHER_UNSPACED}]")
_MARKUP = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", ""),
        (rf"{TAG}|<[|｜][\w▁]+[|｜]>", " "),
        (r"!?\[([^\[\]]*)\]\([^()\s]*\)", r"\1"),
        (f"{_EMOJI}\u200d?", ""),
        (r"^[ \t|:]*(?:[-*_=][ \t|:]*){3,}$", ""),  # a rule, or the line under a table's head
        (r"^[ \t]*(?:(?:#{1,6}|[-*+•>])[ \t]+)+", ""),
        (r"^[ \t]*\||\|[ \t]*$", ""),
        (r"[ \t]*\|", ","),
        (r"(?<=\d)\*(?=[\d(])|(?<=\))\*(?=[\w(])", " × "),
        (r"`+|~~|(?<!\w)_+|_+(?!\w)", ""),
    ]
]
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=[^\s*])((?:[^*\n]|\s\*\s)+?)(?<=\S)\1(?![\w*])")
_BEFORE_KEY = re.compile(r"(?i)\b(?:(?:press|dial|hit|enter|tap|push|type|select|key)\w*|then|with|by|or|and|the) \W?$")
_AFTER_KEY = re.compile(r"\d{2,3}(?![\d.,%]\d| ?%)|\W? (?:key|button)\b")


def speakable(chunk: str) -> str:
    """The chunk without markup or emoji, on one line; empty if nothing in it can be said."""
    for pattern, replacement in _MARKUP:
        chunk = pattern.sub(replacement, chunk)
    chunk = re.sub(r"\*+", _star, _EMPHASIS.sub(r"\2", chunk))
    lines = [" ".join(line.split()) for line in chunk.splitlines() if re.search(r"[^\W_]", line)]
    # A full stop makes the voice pause between headings and list items.
    ended = [line + "." if line[-1].isalnum() else line for line in lines[:-1]]
    return re.sub(r" (?=[.,!?](?: |$))", "", " ".join(ended + lines[-1:]))


def _star(star: re.Match[str]) -> str:
    """A key on a phone, a times sign, or half of some emphasis that spans two chunks."""
    before, after = star.string[: star.start()], star.string[star.end() :]
    if star[0] != "*":
        return ""
    if _AFTER_KEY.match(after) or (_BEFORE_KEY.search(before) and not after[:1].isalpha()):
        return "*"
    if re.search(r"[\w)%] $", before) and re.match(r" [\w($€£-]", after):
        return "×"
    return " × " if before[-1:].isalnum() and after[:1].isalnum() else ""


def joined(first: str, second: str) -> str:
    """With a space between them, in scripts that have spaces."""
    return first + (" " if first and not _NO_SPACE_AFTER.match(first[-1]) else "") + second


def words(text: str) -> list[re.Match[str]]:
    """Words with their punctuation. In scripts without spaces each character is one."""
    return list(re.finditer(rf"[{KANA_AND_HAN}][^\w\s]*|[^\s{KANA_AND_HAN}]+", text))


def is_unspaced(character: str) -> bool:
    return bool(re.match(f"[{KANA_AND_HAN}]", character))

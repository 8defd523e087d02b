"""Tidies a recogniser's text, and removes what it made up."""

import re

from voiceagent.languages.neutral import STOCK_PHRASE

_ANNOTATION = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫]")
# People say "no, no, no" and read out "0 0 0 0 0"; nobody says one phrase many times over.
_LOOP = re.compile(r"([^\W\d].{0,80}?)\1{7,}")


def tidy(text: str) -> str:
    """Empty if no word is left."""
    text = " ".join(_ANNOTATION.sub(" ", text).split())
    if loop := _LOOP.search(text + " "):
        text = text[: loop.start()].strip()
    return text.lstrip("-–. ") if re.search(r"\w", text) else ""


def is_stock_phrase(text: str) -> bool:
    """What Whisper, trained on subtitles, writes for a sound that it cannot make out."""
    return bool(re.fullmatch(STOCK_PHRASE, text))

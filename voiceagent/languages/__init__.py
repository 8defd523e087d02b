"""What differs from one language to the next: a file for each, named by its code, that defines `LANGUAGE`.

The word lists are model-written.
"""

import importlib
import importlib.util
import pkgutil
import re
from dataclasses import replace
from functools import lru_cache

from voiceagent.languages.language import Language
from voiceagent.languages.neutral import NEUTRAL

__all__ = ["NEUTRAL", "REDACTED_LANGUAGE", "Language", "language_codes", "language_for"]

REDACTED_LANGUAGE = "zxx"  # ISO 639's code for "no linguistic content"

_CODE = re.compile("[a-z]{2,3}")


@lru_cache(256)
def language_for(tag: str) -> Language:
    """By a code such as "de", "zh-CN" or "en_US". A language with no file is `NEUTRAL` itself."""
    code = re.split("[-_]", tag.lower())[0]
    module = f"{__name__}.{code}"
    if not _CODE.fullmatch(code) or not importlib.util.find_spec(module):
        return NEUTRAL
    return _added_to_neutral(importlib.import_module(module).LANGUAGE)


def language_codes() -> list[str]:
    """Of the languages that have a file."""
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if _CODE.fullmatch(module.name))


def _added_to_neutral(own: Language) -> Language:
    signs = {**NEUTRAL.signs, **own.signs}
    for sign in NEUTRAL.signs.keys() & own.signs.keys():
        signs[sign] = f"{NEUTRAL.signs[sign]}|{own.signs[sign]}"
    return replace(
        own,
        acknowledgements=NEUTRAL.acknowledgements | own.acknowledgements,
        objections=NEUTRAL.objections | own.objections,
        presence_checks=NEUTRAL.presence_checks | own.presence_checks,
        abbreviations=(NEUTRAL.abbreviations - own.titles) | own.abbreviations,
        titles=NEUTRAL.titles | own.titles,
        abbreviations_before_numbers=NEUTRAL.abbreviations_before_numbers | own.abbreviations_before_numbers,
        final_abbreviations=NEUTRAL.final_abbreviations | own.final_abbreviations,
        sentence_starters=NEUTRAL.sentence_starters | own.sentence_starters,
        signs=signs,
    )

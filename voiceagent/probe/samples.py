"""One sentence with the same meaning in each language, so that only the language differs."""

from voiceagent.errors import BadInput
from voiceagent.languages import language_codes, language_for

# Long is the longest chunk for a synthesiser, and a few turns of history for an LLM.
_REPEATS = {"tts": 6, "llm": 24}


def has_sample(code: str) -> bool:
    language = language_for(code)
    return language.code == code and bool(language.sample)


def sample(stage: str, language: str, long: bool, number: int) -> str:
    """`number` comes first, so that no cache on the way has seen the text."""
    if not has_sample(language):
        others = ", ".join(filter(has_sample, language_codes()))
        raise BadInput(f"--languages: there is no sample text in {language!r}; there is in {others}")
    repeats = _REPEATS[stage] if long else 1
    return " ".join([f"{number}:", *[language_for(language).sample] * repeats])

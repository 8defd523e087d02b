"""Words to expect, as Whisper's prompt. Prompted, it would also hear them where they were not said."""

import re
from collections.abc import Sequence

from voiceagent.providers.local.whisper_decoding import Decoded, Window
from voiceagent.providers.local.whisper_tokens import Tokens

_LONGEST_PROMPT = 120  # tokens: each costs about a millisecond on every transcript
# How much less likely, in nats, the unprompted model may find a transcript for each expected term that it gains.
_BENEFIT_OF_DOUBT = 5.5


class Vocabulary:
    def __init__(self, terms: Sequence[str], tokens: Tokens) -> None:
        self._tokens = tokens
        self._terms = {term: tokens.encode(f" {term},") for term in terms if _letters(term)}

    def corrected(self, window: Window, prompt: list[int], plain: Decoded) -> Decoded:
        """The prompted transcript, if it has terms that the `plain` one lacks and the sound bears them out."""
        if not self._terms or not plain.ids:
            return plain
        heard = self._tokens.text(plain.ids)
        prompted = window.decode(self._prompt(heard) + prompt, plain.ids)
        gained = self._found_in(self._tokens.text(prompted.ids)) - self._found_in(heard)
        if not gained:
            return plain
        loss = sum(plain.log_probabilities) - window.score(prompt, prompted.ids)
        return prompted if loss <= _BENEFIT_OF_DOUBT * len(gained) else plain

    def _prompt(self, heard: str) -> list[int]:
        """Of a long list, the terms that are most like what was heard."""
        pairs, chosen, room = _letter_pairs(heard), set(), _LONGEST_PROMPT
        for term in sorted(self._terms, key=lambda term: -len(_letter_pairs(term) & pairs) / len(_letters(term))):
            if len(self._terms[term]) <= room:
                chosen.add(term)
                room -= len(self._terms[term])
        listed = [id for term, ids in self._terms.items() if term in chosen for id in ids]
        return [self._tokens.ids["<|startofprev|>"], *listed[:-1], *self._tokens.encode(".")]

    def _found_in(self, text: str) -> set[str]:
        letters = _letters(text)
        return {term for term in self._terms if _letters(term) in letters}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _letter_pairs(text: str) -> set[str]:
    letters = _letters(text)
    return {letters[at : at + 2] for at in range(len(letters))}

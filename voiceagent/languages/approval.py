"""The parts from which people put together "go on": "oh, that sounds really good", "yes, makes total sense"."""

import re
from dataclasses import dataclass
from functools import cached_property

_BEGINNING = 2  # words: "okay, not a" may go on with "problem"


@dataclass(frozen=True)
class Approval:
    """Each is a pattern for one word or phrase, in lower case and without punctuation."""

    heads: str  # what agrees, approves or thanks
    frames: str  # what may stand around a head, and says nothing more
    spoilers: str  # the questions, orders and dismissals that the same words can make

    def is_all_of(self, plain: str, unfinished: bool) -> bool:
        """Words that are `unfinished` need no head yet, and may end in the beginning of a phrase."""
        if re.search(self.spoilers, plain):
            return False
        has_head, at = unfinished, 0
        while at < len(plain):
            if not (part := self._part.match(plain, at)):
                return unfinished and at > 0 and len(plain[at:].split()) <= _BEGINNING
            has_head, at = has_head or bool(part["head"]), part.end()
        return has_head

    @cached_property
    def _part(self) -> re.Pattern[str]:
        return re.compile(rf"(?:(?P<head>{self.heads})|{self.frames})(?![a-z]) ?")


def any_of(words: str) -> str:
    """Commas part them. The longest come first."""
    return "|".join(sorted((word.strip() for word in words.split(",")), key=len, reverse=True))

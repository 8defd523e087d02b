"""What a language's file can say. Its lists and signs add to the neutral ones."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

from voiceagent.languages.approval import Approval

Sign = Literal[
    # In the user's words.
    "filler",
    "dangling word",
    "closing word",
    "yes or no",
    "greeting",  # and nothing else
    "introduction",  # of themselves, as their last words
    "request",
    "gives an address",
    "street",
    "postcode",
    "amount or time",
    "farewell",  # or thanks
    "stranded word",  # a dangling one that may end this sentence
    # In the agent's last sentence.
    "asks to dictate",
    "asks to tell",
    "asks yes or no",
    "invites a yes",  # without being a question
    "offers help",
    "asks which",  # or when, or how many: a word or two will do
    "asks politely",  # "Could you repeat that?" is not answered by "Yes"
    "asks for a name",
    "asks for a postcode",
    "asks for an address",
]


@dataclass(frozen=True)
class Language:
    code: str
    spaced: bool = True  # whether words are written with spaces between them
    sample: str = ""  # for `probe`: "Your order will be ready in a few minutes."

    # Its own defaults for a profile, by dotted key. Those for a stage's model count only where it is local.
    settings: Mapping[str, object] = field(default_factory=dict)

    # For the local models.
    voice: str = ""  # the best of Piper's, if the choice is not to go by their names alone
    as_written: Callable[[str], str] = str  # corrects Whisper's transcript
    as_spoken: Callable[[str], str] = str  # spells out for the voice what it would misread

    # Said over a reply. Case and punctuation do not matter.
    acknowledgements: Set[str] = frozenset()  # it goes on, if nothing else is said
    objections: Set[str] = frozenset()  # it stops, whatever follows; but "para." counts only with nothing after it
    approval: Approval | None = None  # and it goes on after anything that is made of these parts
    presence_checks: Set[str] = frozenset()  # "are you there": they do not cancel a reply that is still pending

    # What a full stop can mean. Abbreviations are in lower case, without their last stop.
    abbreviations: Set[str] = frozenset()  # never end a sentence
    titles: Set[str] = frozenset()  # end none if capitalised: "Sen." is a title, and "sen." a word
    abbreviations_before_numbers: Set[str] = frozenset()  # end none if a number follows
    final_abbreviations: Set[str] = frozenset()  # end one only if a starter follows
    sentence_starters: Set[str] = frozenset()  # capitalised
    dotted_ordinals: bool = False  # "3." is "third"

    # Whether a turn is over.
    signs: Mapping[Sign, str] = field(default_factory=dict)  # patterns, searched for in either case
    spoken_digits: Set[str] = frozenset()  # words that go on with a dictated number

    # What a turn asks for.
    hesitation: str = ""  # a pattern for what is left out before phrases are compared
    number_words: bool = False  # whether text2num can turn them into digits
    in_digits: Callable[[str], str] = str  # for a language that it lacks

    # Turns on the code that is written around English: breaths inside a clause, the endpointer's word model,
    # near misses of quick replies, names of currencies and ready-made questions about a tool's arguments.
    english_grammar: bool = False

    def shows(self, sign: Sign, text: str) -> bool:
        return sign in self.signs and bool(re.search(self.signs[sign], text, re.IGNORECASE))


def listed(phrases: str) -> frozenset[str]:
    """Words or phrases, with commas between them."""
    return frozenset(phrase.strip() for phrase in phrases.split(","))

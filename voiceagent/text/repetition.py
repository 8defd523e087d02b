"""A small model's habits: it loops, opens every reply alike, takes the user's "my" for its own, and disclaims."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from voiceagent.languages import NEUTRAL
from voiceagent.text.boundaries import Boundary, boundaries, whole_sentences

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[\w']+")
# People say "no, no, no" and read out "0 0 0 0 0".
_STUTTER = re.compile(r"([^\W\d].{0,40}?)\1{5}\Z|(\W)\2{20}\Z", re.DOTALL)
_MEMORY = 1500  # characters in which a loop is looked for
_SHORTEST_SENTENCE, _SHORTEST_RUN = 3, 4  # words
_SHORTEST_COPY, _PENALTY_A_TOKEN, _MOST_PENALTY = 3, 0.5, 3.0  # too little to change a fact that it is sure of
_OPENING = 3  # words
_MOST_USES = 2
_ASKS_OF_THEMSELVES = re.compile(
    r"(?i)\b(?:(?:what|where|which|who|when|how)(?: \w+)?(?:['’]s| is| are| was| were)"
    r"|(?:tell|remind) me(?: of| what)?|(?:remember|know)(?: what)?) my (?P<topic>\w+)"
)
_ASKS_WHAT_THEY_DO = re.compile(r"(?i)\b(?:what|where|which|who|when|how)(?: \w+)? (?:do|did|am|was) I\b")
_GIVES_A_NAME = re.compile(r"\bI(?:['’]m| am) (?=[A-Z])")
_ANSWER = re.compile(r"\A\s*(?:(?:Yes|No)\b[,.!]?\s*)?")
_COURTESY = re.compile(r"(?i) ?\b(?:happy|glad|delighted|pleased|great|wonderful|fantastic|excellent|interesting)\b")


def loops(text: str) -> bool:
    """Whether the newest part of a reply only says again what it has said."""
    text = text[-_MEMORY:]
    return _repeats_a_sentence(text) or _repeats_a_run(text) or bool(_STUTTER.search(text[-250:]))


def _repeats_a_sentence(text: str) -> bool:
    """An exclamation or a line of verse may come again, and so may a figure that holds for several things."""
    *earlier, last = whole_sentences(text, NEUTRAL) or [""]
    newest = _words(last)
    if len(newest) < _SHORTEST_SENTENCE or last.endswith(("!", "！", "\n")):
        return False
    pairs = itertools.pairwise([*earlier, last])
    prose = [_words(sentence) for sentence, following in pairs if following.strip()]
    return newest in (prose[-1:] if re.search(r"\d", last) else prose)


def _repeats_a_run(text: str) -> bool:
    """The same words twice running; or three times, if they have a clause to themselves as a refrain does."""
    words = _words(text)
    for length in range(_SHORTEST_RUN, len(words) // 2 + 1):
        run = words[-length:]
        if words[-2 * length : -length] == run and not all(map(str.isdigit, run)):
            thrice = words[-3 * length : -2 * length] == run
            return thrice or not (run[-1].isdigit() or _is_refrain(run, text))  # a number may have digits to come
    return False


def _is_refrain(run: list[str], text: str) -> bool:
    """Whether it first came as whole clauses. The run may begin anywhere in them."""
    ends = [found.end for found in boundaries(text, NEUTRAL)]
    clauses = [_words(text[start:end]) for start, end in itertools.pairwise([0, *ends])]
    for first in range(len(clauses)):
        joined = itertools.accumulate(clauses[first : first + len(run)])
        if any(sorted(words) == sorted(run) for words in joined if len(words) == len(run)):
            return True
    return False


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def copying(written: Sequence[int], replies: Iterable[Sequence[int]]) -> dict[int, float]:
    """A penalty for each token that would go on with a copy of an earlier reply. It grows with the copy."""
    penalties: dict[int, float] = {}
    for reply in replies:
        for at, token in enumerate(reply):
            pairs = zip(reversed(written), reversed(reply[:at]), strict=False)
            run = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            if run >= _SHORTEST_COPY:
                penalties[token] = max(penalties.get(token, 0), min(run * _PENALTY_A_TOKEN, _MOST_PENALTY))
    return penalties


def worn_words(replies: Iterable[str], begun: str) -> set[str]:
    """Return the courtesy words that would continue `begun` into an overused opening.

    Any other word may be the answer, or its negation, and is left alone.
    """
    openings = Counter(" ".join(reply.split()[:_OPENING]) for reply in replies)
    matches = (_COURTESY.search(opening) for opening, uses in openings.items() if uses >= _MOST_USES)
    return {match[0] for match in matches if match and match.string[: match.start()] == begun}


def find_echoed_phrase(question: str) -> str:
    """Return "my name" for "What is my name?", which the answer must not open with. It is empty for other questions."""
    match = _ASKS_OF_THEMSELVES.search(question)
    return f"my {match['topic']}".lower() if match and "your" not in _words(question) else ""


def get_answer_opening(reply: str) -> str:
    """Return `reply` in lower case, without a leading "Yes" or "No"."""
    return _ANSWER.sub("", reply).lower()


def disclaimers(said: Sequence[str], begun: str) -> set[str]:
    """Return the words that must not open the answer to a question about the user, as in "As an AI, I cannot".

    "I" is allowed unless the user has stated the name or number that they ask for: without "I don't know", the
    model makes an answer up.
    """
    *earlier, question = said or [""]
    about_user = _ASKS_OF_THEMSELVES.search(question)
    if begun or not (about_user or _ASKS_WHAT_THEY_DO.search(question)):
        return set()
    if about_user:
        subject = question[about_user.start("topic") :].rstrip("?. ")
        statements = _GIVES_A_NAME.sub("my name is ", " ".join(earlier))
        value_prefix = subject if subject.endswith((" called", " named")) else f"my {subject} is"
        if re.search(rf"(?i:\b{re.escape(value_prefix)}) [A-Z\d]", statements):
            return {"As", "I"}
    return {"As"}


def ends_sentence(text: str) -> bool:
    """Whatever comes next: even a number, as after "Jan."."""
    may_end = re.search(r"(?:[^\W\d]{3}\W?[.!?]|[。！？।]|[.!?]\s)\W*\Z", text)
    return bool(may_end) and Boundary(len(text.rstrip()), True) in boundaries(f"{text} 1 ", NEUTRAL)

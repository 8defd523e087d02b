"""What the LLM of a caller with a goal is asked.

A small model that is told to be a caller still offers its help. So it is shown callers, and writes a line for one.
Asked apart whether the goal is met, it gives the same answer to everything; it does better with that as a line.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from voiceagent.events import Message

GOAL_MET = "DONE"

_REMEMBERED = 8  # contributions
_TASK = (
    "You write the customer's side of a phone call."
    " Give only the customer's next words: one short sentence, with the details from their goal."
)
_ENDING = f" If the agent has already done what the customer wanted, write {GOAL_MET}."
_DENTIST = "Move your dentist's appointment to Monday. Your name is Lee."
_BALANCE = "Find out the balance of account 902."
_PARCEL = "Ask what has become of parcel 31."

# A goal, what has been said by turns from the agent on, and the next line.
type Example = tuple[str, list[str], str]
_OPENINGS: list[Example] = [
    (_DENTIST, ["Good morning."], "I'd like to move my appointment to Monday."),
    (_PARCEL, ["Hello."], "What has become of my parcel, number 31?"),
    (_BALANCE, ["Hello."], "Could you tell me the balance of account 902?"),
]
_LATER_LINES: list[Example] = [
    (_DENTIST, ["Hello.", "Can I come on Monday instead?", "Who is calling?"], "My name is Lee."),
    (_BALANCE, ["Hello.", "What is my balance?", "You have sixty dollars."], GOAL_MET),
    (_DENTIST, ["Hello.", "Can I come on Monday?", "Front desk here."], "I'd like to move my appointment to Monday."),
    (_PARCEL, ["Hello.", "What has become of parcel 31?", "Parcel 31 has left our depot."], GOAL_MET),
    (_BALANCE, ["Hello.", "What is in account 902?", "I cannot find account 92."], "No, it's account 902."),
    (_DENTIST, ["Hello.", "This is Lee, can I come on Monday?", "I have moved it. Anything else?"], GOAL_MET),
    (_PARCEL, ["Hello.", "Has my parcel been sent?", "Which parcel?"], "Parcel 31."),
]


class Contribution(NamedTuple):
    who: Literal["caller", "agent"]
    text: str


def for_the_opening(goal: str, language: str) -> list[Message]:
    return [*_shown(_TASK, _OPENINGS), _situation(goal, [Contribution("agent", "Hello.")], language)]


def for_a_later_line(goal: str, dialogue: Sequence[Contribution], language: str, may_end: bool) -> list[Message]:
    examples = [example for example in _LATER_LINES if may_end or GOAL_MET not in example]
    return [*_shown(_TASK + _ENDING if may_end else _TASK, examples), _situation(goal, dialogue, language)]


def _shown(task: str, examples: list[Example]) -> list[Message]:
    messages = [Message("system", task)]
    for goal, texts, line in examples:
        dialogue = [Contribution("caller" if number % 2 else "agent", text) for number, text in enumerate(texts)]
        # Once a model has copied the speaker's name, it no longer answers as itself.
        messages += [_situation(goal, dialogue, "en"), Message("assistant", f"Customer: {line}")]
    return messages


def _situation(goal: str, dialogue: Sequence[Contribution], language: str) -> Message:
    said = [f"{'Customer' if who == 'caller' else 'Agent'}: {text}" for who, text in dialogue[-_REMEMBERED:]]
    in_language = "" if language == "en" else f", in the language of the goal ({language})"
    question = f"What does the customer say next{in_language}?"
    return Message("user", "\n".join([f"The customer's goal: {goal}", *said, question]))

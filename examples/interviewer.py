"""A mock interviewer. Answers are scored in the background, while the next question is already being spoken.

python examples/interviewer.py [PROFILE]     The default LLM's scores show the mechanism, and mean little.
"""

import sys
from dataclasses import dataclass
from typing import Literal

from voiceagent import Agent, UserTurn

ANSWERS = 4
answers = []


@dataclass
class Score:
    clarity: Literal[1, 2, 3, 4, 5]
    depth: Literal[1, 2, 3, 4, 5]


async def score(turn: UserTurn) -> None:
    answers.append(turn.text)
    if len(answers) == ANSWERS:
        await turn.conversation.hang_up("Actually, our time is up. Thank you, and goodbye.")
    prompt = f"Rate this interview answer from 1 to 5 for clarity and depth.\nQ: {turn.after}\nA: {turn.text}"
    print(await turn.ask(prompt, Score), repr(turn.text))


Agent(
    "You are interviewing a software engineer. After each answer, ask one short follow-up question.",
    profile=sys.argv[1] if sys.argv[1:] else "patient",
    greeting="Welcome. Tell me about a project that you are proud of.",
    on_turn=score,
).talk()

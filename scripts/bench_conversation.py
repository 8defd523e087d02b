"""One spoken call of everyday questions, in real time on the real models: is the agent right, and does it sound it?

The questions are model-written, and spoken by a synthesised voice. The patterns are a first check: read the transcript.
"""

import argparse
import bisect
import re
import statistics
from collections import Counter

import anyio
from make_demo import caller_voice

from voiceagent import Agent
from voiceagent.analysis.turns import Turns
from voiceagent.profile_files import parse_overrides
from voiceagent.text.repetition import loops
from voiceagent.transports.caller import Caller, Line

# What is said, and a pattern for a right answer.
CALLS = {
    "first": [
        ("Hello, my name is Daniel and I live in Toronto.", r"^(?!.*(my name is Daniel|I live))"),
        ("What is the capital of Italy?", "Rome"),
        ("Which river runs through that city?", "Tiber"),
        ("How many legs does a spider have?", "eight|8"),
        ("What is the opposite of hot?", r"\bcold\W*$"),
        ("What is my name?", r"^(?!.*my name).*Daniel"),
        ("What is seven times eight?", "56|fifty.six"),
        ("And what is half of that?", "28|twenty.eight"),
        ("Who wrote Romeo and Juliet?", "Shakespeare"),
        ("Which country was he from?", "Engl|Brit|United Kingdom"),
        ("I have a dog called Max.", r"^(?!.*(my dog|I have a dog))"),
        ("How many days are there in a week?", "seven|7"),
        ("What colour do you get by mixing blue and yellow?", "green"),
        ("What is my dog called?", r"^(?!.*my dog).*Max"),
        ("Which planet is closest to the sun?", "Mercury"),
        ("How long should I boil an egg?", r"minutes"),
        ("Where do I live?", r"^(?!.*I live).*Toronto"),
        ("Which country is that in?", "Canada"),
        ("What do bees make?", "honey"),
        ("Is a whale a fish?", "mammal|not (a )?fish"),
        ("What is the largest ocean?", "Pacific"),
        ("How do you say thank you in Spanish?", "gracias"),
        ("Which month comes after March?", "April"),
        ("At what temperature does water freeze?", r"\b(0|32|zero)\b"),
        ("What is the capital of Japan?", "Tokyo"),
        ("What money do they use there?", "yen"),
    ],
    "second": [
        ("Hi there, I'm Laura and I work as a nurse.", r"^(?!.*(I'm Laura|I work as))"),
        ("What is the tallest mountain in the world?", "Everest"),
        ("Which continent is it on?", "Asia"),
        ("How many minutes are there in two hours?", "120|hundred"),
        ("What is my job?", r"^(?!.*(my job|I am a|I'm a nurse)).*nurse"),
        ("Who painted the Mona Lisa?", "Vinci|Leonardo"),
        ("In which museum can I see it?", "Louvre"),
        ("What is the opposite of early?", "late"),
        ("My favourite fruit is mango.", r"^(?!.*my favou?rite)"),
        ("What is twelve plus fifteen?", "27|twenty.seven"),
        ("Now take away seven.", r"20|twenty"),
        ("What is a baby cat called?", "kitten"),
        ("Which fruit do I like best?", r"^(?!.*(I like|my fav)).*mango"),
        ("What language do they speak in Brazil?", "Portuguese"),
        ("How many sides does a triangle have?", "three|3"),
        ("Can penguins fly?", r"^no|not|can't|flightless"),
        ("What can I do about a headache?", "water|rest|pain|ibuprofen|hydrat"),
        ("Do you remember my name?", r"^(?!.*my name is).*Laura"),
        ("Which season comes after winter?", "spring"),
        ("What is the capital of Australia?", "Canberra"),
        ("Name an animal that lives in that country.", "kangaroo|koala|wombat|emu|platypus"),
        ("What gas do people need to breathe?", "oxygen"),
        ("What is bread made from?", "flour|wheat|grain"),
        ("If today is Monday, what day is tomorrow?", "Tuesday"),
        ("Who was the first person to walk on the moon?", "Armstrong"),
        ("In what year did that happen?", "1969"),
    ],
}


async def hold(agent, clips):
    """The last turn of each clip: a pause inside one may have been answered too soon."""
    caller, turns = Caller([Line(clip) for clip in clips]), Turns()
    async with agent, agent.converse(caller) as conversation:
        async for event in conversation:
            turns.observe(event)
    starts = [start for start, _ in caller.spoken]
    by_clip = {bisect.bisect(starts, turn.events[0].at): turn for turn in turns.turns if turn.user}
    return [by_clip.get(number) for number in range(1, len(clips) + 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("call", choices=CALLS)
    parser.add_argument("--voice", default="en_US-john-medium", help="the caller's")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    speak, script = caller_voice(args.voice), CALLS[args.call]
    agent = Agent(settings={"cache.enabled": False} | parse_overrides(args.set))
    turns = anyio.run(hold, agent, [speak(question) for question, _ in script])

    right = 0
    for turn, (question, pattern) in zip(turns, script, strict=True):
        if not turn:
            print(f"BAD unanswered: {question}")
            continue
        right += (is_right := bool(turn.heard and re.search(pattern, turn.heard, re.IGNORECASE)))
        print(f"{'ok ' if is_right else 'BAD'} {turn.latency_ms} ms  {turn.user}  ->  {' | '.join(turn.chunks)}")
    turns = list(filter(None, turns))
    replies = [turn.heard for turn in turns]
    [(opening, uses)] = Counter(" ".join(reply.lower().split()[:4]) for reply in replies).most_common(1)
    unmarked = sum(chunk[-1].isalnum() for turn in turns for chunk in turn.chunks[:-1])
    print(f"{right} of {len(script)} right, in {len(turns)} turns")
    print(f"Median latency {statistics.median(turn.latency_ms for turn in turns if turn.latency_ms):.0f} ms")
    print(f"{sum(map(loops, replies))} loop; {sum(reply[-1:].isalnum() for reply in replies)} stop short")
    print(f"The longest has {max(len(reply.split()) for reply in replies)} words")
    print(f"The commonest opening, {opening!r}, comes {uses} times")
    print(f"{unmarked} chunks end without a mark: look at each | for a torn phrase")


if __name__ == "__main__":
    main()

"""Unheard characters and playback gaps for each lookahead, with a third of the replies interrupted at random points.

On virtual time, with scripted providers and replies of four to six sentences.

.venv/bin/python scripts/bench_lookahead.py [REPLIES]
"""

import random
import sys

from voiceagent import events as ev
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS
from voiceagent.testing.scripted import WORD_S

CAPS = {
    "unlimited": {"lookahead.sentences": 1000, "lookahead.seconds": 0},
    "2 sentences": {"lookahead.sentences": 2, "lookahead.seconds": 0},
    "1 sentence": {"lookahead.sentences": 1, "lookahead.seconds": 0},
    "default": {},
}


def measure(settings, replies, first_audio_ms=300):
    """The share of synthesised characters never heard, and the count of gaps."""
    dice = random.Random(0)

    def sentence():
        return (
            " ".join(
                dice.choices(["well", "there", "would", "about", "the", "really"], k=dice.randint(8, 18))
            ).capitalize()
            + "."
        )

    texts = [" ".join(sentence() for _ in range(dice.randint(4, 6))) for _ in range(replies)]
    llm, tts = ScriptedLLM(*texts, "Bye.", first_token_ms=310), ScriptedTTS(first_audio_ms)
    call = Call(llm=llm, tts=tts, settings={"audio.echo_cancellation": False, **settings})
    call.user_says("Question0?")
    for number, text in enumerate(texts):
        point = dice.uniform(0, len(text.split()) * WORD_S * 1000) if number % 3 == 0 else None
        call.user_says(f"Question{number + 1}?", into_reply_ms=point)
    unheard, made = (
        sum(getattr(turn, f"characters_{what}") for turn in call.turns) for what in ("unheard", "synthesised")
    )
    return unheard / made, len(call.events(ev.PlaybackGap))


if __name__ == "__main__":
    print(f"{'lookahead':<14}{'unheard':>8}{'gaps':>6}{'gaps, slow TTS':>16}")
    for name, settings in CAPS.items():
        count = int(sys.argv[1]) if sys.argv[1:] else 90
        (waste, gaps), (_, slow_gaps) = measure(settings, count), measure(settings, count, first_audio_ms=2000)
        print(f"{name:<14}{waste:>8.1%}{gaps:>6}{slow_gaps:>16}", flush=True)

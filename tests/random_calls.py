"""Calls by dice, full of what is decided from words, and all that must hold of a call's redacted copy."""

import contextlib
import io
import json
import math
import random
import re

import anyio
import numpy as np
from busy_machine import busy_machine

from voiceagent import Agent, Conversation, cli
from voiceagent import events as ev
from voiceagent.providers.protocols import Hypothesis, Speech, Usage
from voiceagent.recording.reader import Recording
from voiceagent.testing import Call, replay
from voiceagent.testing.scripted import babble
from voiceagent.text.speakable import words

LINES = {
    "en": [
        *(
            "Yes.",
            "Mm-hm.",
            "Stop.",
            "No, wait.",
            "",
            "Thank you.",
            "Oh, that sounds really good.",
            "Tell me about the",
        ),
        *("My number is 4 1 5", "Um, well,", "Hi, this is Marguerite.", "What does a kettle cost?"),
    ],
    "zh": ["嗯。", "好的。", "不 对。", "", "我 的 号码 是 一 三 八", "请问 茶壶 多少 钱？", "然后 那个"],
}
REPLIES = {
    "en": [
        "Ask Dr. Vale, e.g. at 3 p.m. It costs $4.75. Shall I book it?",
        "Would you like tea? We have jasmine, oolong and sencha today.",
        "<think>Hmm, tricky.</think>**Two** things:\n1. Kettles 😀\n2. Teapots [",
        "The kettle that you ordered from our Lisbon warehouse will arrive with the courier because",
        "Certainly.",
        "😀",
        "",
    ],
    "zh": ["好的，茶壶是45元。您要买吗？", "我们有iPhone和“龙井”。请稍等！还有别的", "您的订单已经发出，明天到。", ""],
}
SETTINGS = [
    {"endpointing.mode": "fixed", "endpointing.max_ms": 300},
    {"endpointing.model": "dictation", "interruptions.acknowledgements": "listed"},
    {"endpointing.max_turn_s": 1},
    {"chunking.stall_ms": 60},
    {"chunking.enabled": False},
    {"chunking.breaks": "words", "chunking.min_chars": 10, "chunking.max_chars": 30},
    {"lookahead.draft": False, "lookahead.sentences": 0},
    {"tools.timeout_s": 0.5},
    {"tts.stream": False},
    {"llm.history_chars": 200},
    {"cues.tone": True, "cues.holding_phrase": "Bear with me.", "cues.holding_after_ms": 200},
    {"lanes.quick": [{"when": ["thank you", "yes"], "reply": "You are most welcome. Anything else?"}]},
    {"idle.after_s": 1, "keypad.as_turns": True},
    {"recording.compact": True},
]


class MoodyASR:
    """It hears what it likes, is often unsure, corrects its finals, and fails."""

    def __init__(self, dice, language):
        self.dice, self.lines = dice, LINES[language]

    async def transcribe(self, utterance):
        dice, answered = self.dice, None
        while True:
            await utterance.changed()
            pause = utterance.pause
            if pause in (None, answered) and dice.random() > 0.03:
                continue
            answered = pause
            await anyio.sleep(dice.choice([0, 0.15]))
            if dice.random() < 0.08:
                raise OSError("walrus.example refused")
            sureness = dice.choice([None, 0.2, 0.399, 0.4, 0.93]), dice.choice([None] * 5 + [True, False])
            yield Hypothesis(dice.choice(self.lines), pause or utterance.length, bool(pause), *sureness, dice.gauss())


class MoodyLLM:
    def __init__(self, dice, language):
        self.dice, self.replies, self.token_s = dice, REPLIES[language], dice.choice([0, 0.02, 0.09])

    async def generate(self, messages, tools):
        dice = self.dice
        await anyio.sleep(dice.choice([0, 0.23]))
        for token in re.findall(r"\s*[a-zA-Z]{1,4}|\s*\S", dice.choice(self.replies)):
            await anyio.sleep(0.5 if dice.random() < 0.04 else self.token_s)
            yield token
        await anyio.sleep(dice.choice([0, 0, 0.03, 0.5]))
        match dice.choice(["call", "call", "fail", "cut", *["end"] * 6]):
            case "call":
                name = dice.choice(["look", "note_down", "desk", "read_terms", "missing"])
                yield ev.ToolCall(f"call_{len(messages)}", name, "{}", echo='{"signature": "zebra"}')
            case "fail":
                raise OSError("walrus.example refused")
            case "cut":
                yield Usage(40, 0, cut_short=True)


class MoodyTTS:
    """At another rate than the speaker's, in pieces, after some silence, and perhaps without word timings."""

    def __init__(self, dice):
        self.dice, self.rate, self.timed = dice, dice.choice([16_000, 22_050, 24_000]), dice.random() < 0.7

    async def synthesize(self, text):
        if self.dice.random() < 0.04:
            raise OSError("walrus.example refused")
        timed = tuple(ev.Word(word.end(), n * 0.15, (n + 1) * 0.15) for n, word in enumerate(words(text)))
        lead_in = np.zeros(self.dice.choice([0, 3, 700]), np.int16)
        samples = np.concatenate([lead_in, babble(len(timed) * 0.15, 210, text, self.rate)])
        for number, piece in enumerate(np.array_split(samples, self.dice.choice([1, 3]))):
            await anyio.sleep(self.dice.choice([0, 0.07, 0.2]))
            yield Speech(piece, self.rate, timed if self.timed and not number else ())


async def look(conversation: Conversation) -> str:
    """Search the catalogue."""
    await anyio.sleep(0.3)
    await conversation.say("Still searching.")
    await anyio.sleep(0.35)
    return "Seventeen kettles."


async def note_down() -> None:
    """Gives no result."""


async def read_terms(conversation: Conversation) -> str:
    """Says what may not be interrupted, while it waits for keys."""
    await conversation.say("Terms apply. Key your PIN.", interruptible=False)
    return await conversation.keys(2)


async def desk() -> Agent:
    """Hand over."""
    return Agent("You staff the helpdesk.", greeting="Helpdesk speaking.", tools=[look])


async def look_up(turn):
    await anyio.sleep(0.05)
    return "Customer tier: platinum."


def requests(now):
    """As a served client makes them."""
    history = ev.Message("user", "Yesterday's question"), ev.Message("assistant", "Yesterday's answer")
    return [
        ev.OutputChanged(now, True),
        ev.OutputChanged(now, False),
        ev.HistoryReplaced(now, history),
        ev.MessageAdded(now, "user", "Pasted paragraph"),
        ev.ReplyRequested(now, ""),
        ev.PromptRequested(now, "Mention the discount."),
        ev.SayRequested(now, "Press any key. Or hold, Mr. Okafor?"),
        ev.KeyPressed(now, "#"),
        ev.KeyPressed(now, "7"),
        ev.StopRequested(now),
        ev.TurnTakingChanged(now, True, False),
        ev.NetworkMeasured(now, "relay", 0.04),
    ]


def meddler(dice):
    async def on_start(conversation):
        submit = conversation._graph.dispatcher.submit  # noqa: SLF001
        for _ in range(dice.randrange(6)):
            await anyio.sleep(dice.uniform(0.2, 1.5))
            submit(dice.choice(requests(anyio.current_time())))
            submit(ev.HoldRequested(anyio.current_time(), dice.random() < 0.2))

    return on_start


def record_random_call(folder, seed):
    dice = random.Random(seed)
    language = dice.choice(["en", "en", "en", "zh"])
    settings = {"language": language, "audio.echo_cancellation": False, "vad.model": "webrtc", "keypad.wait_s": 1}
    for more in dice.sample(SETTINGS, 3):
        settings |= more
    hooks = dice.choice([{}, {"before_reply": look_up}, {"on_start": meddler(dice)}, {"on_start": meddler(dice)}])
    greeting = dice.choice(["", "Teashop, good morning."])
    agent = Agent("You sell crockery.", greeting=greeting, tools=[look, note_down, read_terms, desk], **hooks)
    providers = {"llm": MoodyLLM(dice, language), "tts": MoodyTTS(dice), "final_ms": dice.choice([0, 170])}
    providers["asr"] = None if seed % 3 else MoodyASR(dice, language)
    call = Call(agent=agent, settings=settings, caller={"from": "+15550100"}, record=folder, **providers)
    call.user_says(LINES[language][-1])
    for _ in range(4):
        match dice.choice(["type", "press", *["after_ms", "into_reply_ms"] * 4]):
            case "type":
                call.user_types(dice.choice(LINES[language][:3]))
            case "press":
                call.user_presses("4417#")
            case cue:
                call.user_says(dice.choice(LINES[language]), **{cue: dice.randrange(0, 1500, 50)})
    with busy_machine(seed) if seed % 2 else contextlib.nullcontext():
        call.events(ev.Event)


# The fields whose text is the product's own, and never the call's.
LABELS = {"type", "reason", "role", "source", "ending", "outcome", "level", "stage", "kind", "lane", "path"}
PLACEHOLDER = re.compile(r"\[redacted\]|\{\}|[jqxz㐃-㐆 .?。？、,|~^`]*")
WHAT_IFS = [{"endpointing.min_ms": 300}, {"endpointing.mode": "adaptive", "endpointing.max_ms": 900}]


def texts_in(value, key=""):
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from texts_in(inner, name)
    elif isinstance(value, str):
        yield key, value


def decisions(events, until=math.inf):
    """Without their text, and with how far each word of a reply was heard."""
    shown = (event for event in events if isinstance(event, ev.Decision | ev.Heard) and event.at < until)
    return [
        (type(event), *(round(value, 4) for value in vars(event).values() if isinstance(value, int | float)))
        for event in shown
    ]


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert cli.run(list(map(str, words))) == 0, words
    return out.getvalue()


def timings(folder):
    turns = json.loads(run("report", folder, "--json"))["turns"]
    keys = "latency_ms", "stages_ms", "gaps_ms", "interrupted", "cut_off", "lane", "cue_ms", "tts_unheard_chars"
    return [{key: turn[key] for key in keys} for turn in turns]


def check_redaction(original, copy):
    run("trim", original, "--redact", "-o", copy)
    assert decisions(Recording(copy).events) == decisions(Recording(original).events)
    assert timings(copy) == timings(original)

    _, *lines = (copy / "events.jsonl").read_text().splitlines()
    texts = {(key, text) for line in lines for key, text in texts_in(json.loads(line)) if key not in LABELS}
    left = {(key, text) for key, text in texts if not PLACEHOLDER.fullmatch(text)}
    assert {(key, text) for key, text in left if key != "model"} <= {("result", "Done.")}

    settings = WHAT_IFS[len(lines) % len(WHAT_IFS)]
    old, new = replay(original, settings=settings), replay(copy, settings=settings)
    until = math.inf
    if old.unanswered:  # that turn has no like in the call, so it was never judged
        opened = (event.at for event in old.events if isinstance(event, ev.TurnOpened))
        until = max((at for at in opened if at <= old.unanswered.at), default=old.unanswered.at)
    assert decisions(new.events, until) == decisions(old.events, until), settings

"""Properties that hold for any order of events."""

import math
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from voiceagent import events as ev
from voiceagent.profile_files import load_profile
from voiceagent.turns.floor import Floor, Silent
from voiceagent.turns.history import History

PROFILES = [
    load_profile("default", {"endpointing.max_turn_s": 4}),
    load_profile("serial"),
    load_profile("fast", {"interruptions.enabled": False}),
]
KINDS = ["start", "stop", "final", "final", "partial", "stale", "audible", "heard", "closing", "finished", "say"]
KINDS = [*KINDS * 3, "verdict", "deaf", "voiceless", "hang up"]
STEPS = st.lists(
    st.tuples(
        st.sampled_from(KINDS),
        st.sampled_from([0, 0.05, 0.3, 0.7, 2, 6]),
        st.sampled_from(["", "Okay.", "Stop.", "I want the", "Why?"]),
    ),
    min_size=20,
    max_size=80,
)


def play(profile, steps):
    """Every input and decision in order, with the clock woken at each deadline as the conversation does."""
    floor, now, log = Floor(profile), 0.0, []
    for kind, delay, text in steps:
        now += delay
        while floor.deadline <= now:
            log += floor.advance(floor.deadline)
        turn = max((e.turn for e in log if isinstance(e, ev.TurnOpened)), default=0)
        reply = floor.reply.id if floor.reply else 0
        event = {
            "start": ev.SpeechStarted(now, now),
            "stop": ev.SpeechStopped(now, now - 0.1, now),
            "final": ev.Transcript(now, turn, text, True, now),
            "partial": ev.Transcript(now, turn, text, False, now),
            "stale": ev.Transcript(now, turn - 1, "stale", True, now),
            "audible": ev.PlaybackStarted(now, reply, now, now, now),
            "heard": ev.Heard(now, reply, "Some words", False),
            "closing": ev.Heard(now, reply, "Some words more", True),
            "finished": ev.PlaybackFinished(now, reply, ""),
            "say": ev.SayRequested(now, "Hello"),
            "verdict": ev.Transcript(now, turn, text, True, now, turn_over=True),
            "deaf": ev.TranscriptFailed(now, turn, "gone"),
            "voiceless": ev.TTSEnded(now, reply, 0, "failed"),
            "hang up": ev.HangUpRequested(now),
        }[kind]
        if not any(isinstance(decision, ev.Closed) for decision in log):
            log += [event, *floor.handle(event)]
    while floor.deadline < math.inf:
        log += floor.advance(now := floor.deadline)
    assert floor.state == Silent()
    return log, floor, now


@given(st.sampled_from(PROFILES), STEPS)
def test_one_reply_lives_at_a_time_and_each_is_closed_exactly_once(profile, steps):
    log, floor, now = play(profile, steps)
    allowed = {
        ev.DraftStarted: ({None}, "draft"),
        ev.DraftDropped: ({"draft"}, None),
        ev.Committed: ({"draft"}, "playing"),
        ev.Paused: ({"playing"}, "paused"),
        ev.Resumed: ({"paused"}, "playing"),
        ev.ReplyEnded: ({"playing", "paused"}, None),
    }
    state = current = None
    for event in log:
        if type(event) in allowed:
            before, after = allowed[type(event)]
            assert state in before
            assert (event.reply == current) == (state is not None)
            state, current = after, event.reply
    assert state in (None, "playing")  # left alone, no reply stays paused or held
    assert len(floor.hang_up(now)) == (state == "playing")


@given(st.sampled_from(PROFILES), STEPS)
def test_the_agent_never_starts_or_resumes_while_a_turn_is_open(profile, steps):
    turn = deadline = None
    for event in play(profile, steps)[0]:
        match event:
            case ev.TurnOpened():
                assert turn is None
                turn = event.turn
            case ev.DeadlineSet():
                deadline = event.deadline
            case ev.TurnContinued():
                deadline = None
            case ev.TurnDismissed() | ev.Committed(turn=int()):
                assert event.turn == turn
                assert event.reason == "hanging up" or event.at >= deadline
                turn = deadline = None
            case ev.Committed() | ev.Resumed():
                assert turn is None
        if isinstance(event, ev.Decision):
            assert event.reason
    assert turn is None


@given(st.sampled_from(PROFILES), STEPS)
def test_history_alternates_and_holds_every_committed_turn_and_nothing_stale(profile, steps):
    history, log = History("", 100_000), play(profile, steps)[0]
    for event in log:
        history.observe(event)
    messages = history.messages
    assert all(message.text for message in messages)
    assert all(a.role != b.role for a, b in pairwise(messages))
    committed = " ".join(e.text for e in log if isinstance(e, ev.Committed) and e.turn)
    assert " ".join(message.text for message in messages if message.role == "user") == committed
    assert "stale" not in committed

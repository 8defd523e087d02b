"""The committed recordings, replayed the way users replay theirs."""

from pathlib import Path

from voiceagent.testing import Expect, replay_tests

test_recording = replay_tests(
    Path(__file__).parents[1] / "recordings",
    {
        "plain-exchange": Expect(agent_says=["Dr. Vale", "$4.75"], interruptions=0),
        "thinking-pause": Expect(user_says=["coffee", "apple pie"], interruptions=0),
        "barge-in": Expect(agent_says="four", agent_never_says="six", interruptions=1),
        "backchannel": Expect(agent_says="straight on", interruptions=0),
        "echo": Expect(user_says="tomorrow", interruptions=1),
        "long-silence": Expect(user_says="soup", interruptions=0),
    },
    latency_ms=1000,
)

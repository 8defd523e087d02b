"""Test conversations on virtual time, with no model, key, network or device."""

from voiceagent.analysis.expect import Expect
from voiceagent.replay.offline import replay
from voiceagent.testing.call import Call
from voiceagent.testing.scripted import ScriptedLLM, ScriptedTTS
from voiceagent.testing.suite import replay_tests

__all__ = ["Call", "Expect", "ScriptedLLM", "ScriptedTTS", "replay", "replay_tests"]

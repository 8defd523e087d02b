"""A fast, replayable voice agent. docs/api.md lists what is public; all else is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voiceagent import events
    from voiceagent.agent import Agent
    from voiceagent.audio.ports import Captured, Played, Transport
    from voiceagent.core.conversation import Conversation
    from voiceagent.errors import BadInput, VoiceAgentError
    from voiceagent.extensions.user_turn import UserTurn
    from voiceagent.providers.protocols import ASR, LLM, TTS, Hypothesis, Providers, Speech, Usage, Utterance
    from voiceagent.text.chunker import SentenceChunker

__all__ = [
    "ASR",
    "LLM",
    "TTS",
    "Agent",
    "BadInput",
    "Captured",
    "Conversation",
    "Hypothesis",
    "Played",
    "Providers",
    "SentenceChunker",
    "Speech",
    "Transport",
    "Usage",
    "UserTurn",
    "Utterance",
    "VoiceAgentError",
    "events",
]

_EXPORTS_BY_MODULE = {
    "agent": ("Agent",),
    "audio.ports": ("Captured", "Played", "Transport"),
    "core.conversation": ("Conversation",),
    "errors": ("BadInput", "VoiceAgentError"),
    "extensions.user_turn": ("UserTurn",),
    "providers.protocols": ("ASR", "LLM", "TTS", "Hypothesis", "Providers", "Speech", "Usage", "Utterance"),
    "text.chunker": ("SentenceChunker",),
}

if not TYPE_CHECKING:  # or type checkers would accept any attribute

    def __getattr__(name: str) -> object:
        """Import a public name on first use, so that `__main__` can set up Ctrl-C before the slow imports."""
        if name == "events":
            return importlib.import_module(f"{__name__}.events")
        for module, names in _EXPORTS_BY_MODULE.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]

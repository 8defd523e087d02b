"""The record of a whole call, as opposed to the LLM's bounded context."""

from voiceagent.events import Event, HistoryReplaced, Message
from voiceagent.turns.history import History

MAX_TRANSCRIPT_CHARS = 10_000_000  # about ten times the text of the longest call


class CallTranscript(History):
    """Keeps every message of a call, including apologies and messages that a client removes from history."""

    keeps_apologies = True

    def __init__(self) -> None:
        super().__init__("", MAX_TRANSCRIPT_CHARS)

    def observe(self, event: Event) -> None:
        if isinstance(event, HistoryReplaced):
            self._amendable = None
            for message in event.messages:
                self._merge_message(message)
            self._trim()
        else:
            super().observe(event)

    def _merge_message(self, message: Message) -> None:
        """Update the result of a known tool call, or append `message` unless the transcript contains it."""
        for index in reversed(range(len(self.messages))):
            existing = self.messages[index]
            if message.call and existing.call == message.call:
                self.messages[index] = message
                return
            if not message.call and existing.role == message.role and message.text in existing.text:
                return
        self.messages.append(message)

"""What `before_reply` and `on_turn` are given."""

from dataclasses import dataclass

from voiceagent.core.conversation import Conversation


@dataclass(frozen=True)
class UserTurn:
    """What `before_reply` and `on_turn` are given."""

    text: str
    after: str  # what the user had heard just before it
    conversation: Conversation

    async def ask[T](self, prompt: str, into: type[T]) -> T:
        """Short for `conversation.ask`."""
        return await self.conversation.ask(prompt, into)

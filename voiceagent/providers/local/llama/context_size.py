"""Chooses the size of llama.cpp's context, and enlarges it when a prompt needs more. That takes a restart."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from voiceagent.calling import prompt as calling_prompt
from voiceagent.clock import Signal
from voiceagent.events import Tool
from voiceagent.profile import Profile
from voiceagent.providers.local.llama.process import Layout

log = logging.getLogger(__name__)

CALL_TOKENS = 512  # room for a turn, the one before it and their calls
_CHARS_A_TOKEN = 4  # of English; in a denser script, history is forgotten sooner
_BYTES_A_TOKEN = 3  # with a margin, for what must not be cut
_TURN_TOKENS = 256  # room for the newest turn, on top of the history


def compute_history_tokens(profile: Profile) -> int:
    """Return the room that an automatic context has for the history and the newest turn."""
    return profile.llm.history_chars // _CHARS_A_TOKEN + _TURN_TOKENS


def compute_initial_context(profile: Profile, tools: Sequence[Tool]) -> int:
    """Return a context that holds the instructions, `tools`, the history and a reply, in tokens."""
    fixed = len(profile.instructions.encode()) + sum(len(repr(tool).encode()) for tool in tools) // 2
    talk = fixed // _BYTES_A_TOKEN + compute_history_tokens(profile) + profile.llm.max_tokens
    calls = len(calling_prompt.opening(tools).encode()) // 2 + CALL_TOKENS if tools else 0
    return max(talk, calls)


class _ResizeNeeded(Exception):
    """Abandons a request, which is made again in the larger context."""


class ContextSizer:
    """Holds the process's layout. A resize waits for the requests in progress, and new ones wait for the resize.

    Attributes:
        max_tokens: The limit of growth. It is 0 for a context that the user has chosen, or after a failed resize.
    """

    def __init__(self, layout: Layout, headroom_tokens: int, restart: Callable[[], None]) -> None:
        self.max_tokens = 0
        self._layout = layout
        self._headroom_tokens = headroom_tokens
        self._restart = restart
        self._pending_tokens = 0
        self._next_layout: Layout | None = None
        self._unconfirmed_layout: Layout | None = None
        self._request_count = 0
        self._resize_started = Signal()

    @property
    def is_pending(self) -> bool:
        return self._pending_tokens > 0

    async def wait_for_pending_resize(self) -> None:
        """Return once the restart has begun."""
        await self._resize_started.until(lambda: not self.is_pending)

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Delay any resize until the block ends. `require_tokens` may end the block early, with no exception."""
        self._request_count += 1
        try:
            yield
        except _ResizeNeeded:
            pass
        finally:
            self._request_count -= 1
            if self.is_pending and not self._request_count:
                log.info("Enlarging the local LLM's context to %d tokens", self._pending_tokens)
                self._next_layout = self._layout._replace(context_tokens=self._pending_tokens)
                self._pending_tokens = 0
                self._restart()
                self._resize_started.wake()

    def require_tokens(self, token_count: int) -> None:
        """Schedule a resize and leave the `track_request` block, if the context is below `token_count` and can grow."""
        if self._layout.context_tokens < min(token_count, self.max_tokens):
            target_tokens = min(token_count + self._headroom_tokens, self.max_tokens)
            self._pending_tokens = max(self._pending_tokens, target_tokens)
            raise _ResizeNeeded

    def take_layout(self) -> Layout:
        """Return the layout for the next process. A larger one is tried once, since memory may not suffice."""
        if self._unconfirmed_layout:
            self.max_tokens = 0
        self._unconfirmed_layout, self._next_layout = self._next_layout, None
        return self._unconfirmed_layout or self._layout

    def confirm_layout(self) -> None:
        """Record that a process has loaded with the last layout taken."""
        self._layout, self._unconfirmed_layout = self._unconfirmed_layout or self._layout, None

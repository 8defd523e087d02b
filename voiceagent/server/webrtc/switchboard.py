"""Answers offers, and holds the calls that follow, which outlast their requests."""

import asyncio
import importlib.util
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from voiceagent.errors import BadInput, log_mistake
from voiceagent.profile import Profile
from voiceagent.server.realtime.items import new_id
from voiceagent.server.webrtc.ice import IceServers

if TYPE_CHECKING:
    from voiceagent.server.webrtc.peer import Peer

_NO_EXTRA = 'WebRTC is not installed: run pip install ".[webrtc]" in the clone'


def why_no_webrtc(profile: Profile) -> str:
    if not profile.webrtc.enabled:
        return "WebRTC is switched off by webrtc.enabled"
    if importlib.util.find_spec("aiortc"):
        return ""
    if profile.webrtc.stun or profile.webrtc.turn:
        raise BadInput(f"The profile lists STUN or TURN servers, but {_NO_EXTRA}.")
    return _NO_EXTRA


class Switchboard:
    def __init__(self, profile: Profile) -> None:
        from voiceagent.server.webrtc.peer import Peer  # now, since importing it would stall the calls under way

        self.ice = IceServers(profile)
        self._make_peer = Peer
        # Not a task group, which would tie the app's lifespan to one task.
        self._calls: dict[str, tuple[Peer, asyncio.Task[None]]] = {}

    async def answer(self, offer: str, admit: Callable[[Peer], Callable[[], Awaitable[None]]]) -> tuple[str, str]:
        """Gives the call's id and the SDP answer. `admit` raises to refuse, or gives what holds the call."""
        peer = self._make_peer(offer, self.ice.configuration())
        try:
            answer = await peer.answer()
            hold = admit(peer)
        except BaseException:
            await peer.release()
            raise
        id = new_id("rtc")
        self._calls[id] = peer, asyncio.create_task(self._hold(id, peer, hold))
        return id, answer

    def hang_up(self, id: str) -> bool:
        """Whether there was such a call."""
        if id in self._calls:
            self._calls[id][0].hang_up()
        return id in self._calls

    async def close(self) -> None:
        """Once the calls have been told to end."""
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*(task for _, task in self._calls.values()))

    async def _hold(self, id: str, peer: Peer, hold: Callable[[], Awaitable[None]]) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(peer.tend)
                await hold()
                tasks.cancel_scope.cancel()
        except Exception as error:
            log_mistake("A call over WebRTC", error)
        finally:
            await peer.release()
            del self._calls[id]

"""Whether there is room for a caller, and the calls that are under way."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import anyio

from voiceagent.assemble import Assembly
from voiceagent.profile import Serve
from voiceagent.providers.protocols import Health
from voiceagent.server.metrics import Metrics
from voiceagent.server.recording_monitor import RecordingMonitor, create_recording_error
from voiceagent.server.served_call import House, MakeDialect, ServedCall
from voiceagent.server.slots import Slots
from voiceagent.server.waiting import Announcement, prepare_announcement
from voiceagent.server.wire import PastLimit, Wire
from voiceagent.wiring import guarded

_MOST_LOCAL, _MOST_REMOTE = 1, 15  # docs/capacity.md has the measurements
_WAITING_FOR_LOCAL = 4


class Reception:
    def __init__(self, assembly: Assembly, record: Path | None) -> None:
        self.slots = _slots_for(assembly.profile.serve, assembly.has_local_models)
        self.metrics = Metrics(assembly.profile.budget)
        self.metrics.calls.set_function(lambda: len(self.slots.served))
        self.metrics.waiting.set_function(lambda: len(self.slots.waiting))
        self._assembly = assembly
        self._requires_recording = assembly.profile.serve.require_recording
        self.recording = RecordingMonitor(record) if record else None
        self._unfinished = 0  # calls, with those whose work has outlasted them
        self._announcement: Announcement | None = None
        self._is_open = self._is_closed = self._draining = False

    @property
    def is_alive(self) -> bool:
        """Whether the server can serve calls, now or later, without a restart of the process."""
        return not self._is_closed and self._assembly.get_health() is not Health.FAILED

    async def open(self) -> None:
        """Once the agent is loaded."""
        if self.slots.most_waiting and (notice := self._assembly.profile.serve.waiting_notice):
            tts = guarded(self._assembly.setup, lambda event: None).tts
            self._announcement = await prepare_announcement(notice, tts)
        self._is_open, self._is_closed, self._draining = True, False, False

    def close(self) -> None:
        self._is_open, self._is_closed = False, True
        for call in (*self.slots.waiting, *self.slots.served):
            call.end(_shutting_down())

    async def drain(self, seconds: float) -> None:
        self._draining = True
        for call in self.slots.waiting:
            call.end(_shutting_down())
        with anyio.move_on_after(seconds):
            await self._until_idle()
        for call in self.slots.served:
            call.end(_shutting_down())
        await self._until_idle()

    def unavailable(self, may_wait: bool = True) -> PastLimit | None:
        if self._draining:
            return _shutting_down()
        if not self._is_open:
            return PastLimit("server_not_ready", "The agent is still loading, or the app's lifespan was not run.", 1013)
        health = self._assembly.get_health()
        if health is Health.FAILED:
            return PastLimit("server_llm_failed", "The LLM has stopped, and could not be restarted.", 1011)
        if health is Health.STARTING and not may_wait:
            return PastLimit("server_not_ready", "The LLM is restarting.", 1013)
        if self._requires_recording and self.recording and self.recording.is_failing:
            return create_recording_error()
        if self.slots.has_room or (may_wait and self.slots.line_has_room):
            return None
        return PastLimit("server_busy", f"Busy: the limit is {self.slots.limit}. Please try again soon.", 1013)

    async def check_required_recording(self) -> None:
        """Refresh the recording status that `unavailable` reads, if recording is required."""
        if self._requires_recording and self.recording:
            await self.recording.probe_directory()

    def demand_room(self) -> None:
        if why := self.unavailable():
            self.count_refusal(why.code)
            raise why

    def count_refusal(self, code: str) -> None:
        self.metrics.refused.labels(code).inc()

    def admit(self, wire: Wire, dialect: MakeDialect) -> Callable[[], Awaitable[None]]:
        """Takes the caller's place at once. What it gives holds the call, and must be run."""
        house = House(self._assembly.setup, self.slots, self.metrics, self.recording, self._announcement)
        call = ServedCall(wire, dialect, house)
        self.slots.join(call)
        self._unfinished += 1
        return partial(self._hold, call)

    async def _hold(self, call: ServedCall) -> None:
        try:
            await call.run()
        finally:
            self._unfinished -= 1

    async def _until_idle(self) -> None:
        while self._unfinished:
            await anyio.sleep(0.05)


def _slots_for(settings: Serve, local: bool) -> Slots:
    """With vendors' models a caller is better refused at once, so that another worker takes the call."""
    usual, usual_waiting = (_MOST_LOCAL, _WAITING_FOR_LOCAL) if local else (_MOST_REMOTE, 0)
    most_waiting = usual_waiting if settings.max_waiting is None else settings.max_waiting
    return Slots(settings.max_conversations or usual, most_waiting, settings.silent_s)


def _shutting_down() -> PastLimit:
    return PastLimit("server_draining", "The server is shutting down. Please call again.", 1012)

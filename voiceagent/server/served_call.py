"""Holds one served conversation, whichever protocol it speaks.

It ends in this order: the recording is saved, what is unsent is flushed, the line is closed, the slot is freed, and
lasting work finishes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

import anyio

from voiceagent.analysis.turns import Turn, Turns
from voiceagent.answering.role import Toolset
from voiceagent.audio.ports import Transfers
from voiceagent.core.conversation import Identity
from voiceagent.core.graph import Graph
from voiceagent.errors import BadInput, describe_exception, log, log_mistake, ungrouped
from voiceagent.events import Committed, Event, Notice, ReplyEnded
from voiceagent.profile import Profile
from voiceagent.profile_files import without_echo_filter
from voiceagent.recording.writer import RecordingFailed
from voiceagent.server.metrics import Metrics
from voiceagent.server.recording_monitor import RECORD_TIMEOUT_S, RecordingMonitor, create_recording_error
from voiceagent.server.slots import Slots
from voiceagent.server.waiting import Announcement, Hold, WaitInLine
from voiceagent.server.wire import FAREWELL_S, Json, PastLimit, Wire
from voiceagent.transports.remote import Remote
from voiceagent.wiring import Setup, Visit, Wired, wire


class Dialect(Protocol):
    """A protocol's side of one call."""

    @property
    def remote(self) -> Remote: ...

    @property
    def guest(self) -> Toolset | None: ...

    @property
    def transfers(self) -> Transfers | None: ...

    @property
    def hold(self) -> Hold: ...

    @staticmethod
    def farewell(why: PastLimit) -> Json | None:
        """A last message that says why the line closes."""

    async def begin(self) -> Identity:
        """Whatever must pass before the conversation starts. Gives what is known of the caller."""

    def attach_graph(self, graph: Graph) -> None:
        """Apply the call's initial settings, before any hook or reply has run."""

    async def handle(self, message: Json, graph: Graph) -> None: ...

    def show_turn(self, turn: Turn) -> None: ...


type MakeDialect = Callable[[Wire, Profile, bool], Dialect]  # the last is whether the call is recorded


@dataclass(frozen=True)
class House:
    """What a server's calls share."""

    setup: Setup
    slots: Slots
    metrics: Metrics
    recording: RecordingMonitor | None  # None if calls are not recorded
    announcement: Announcement | None


class ServedCall:
    def __init__(self, line: Wire, make: MakeDialect, house: House) -> None:
        # Only the far end knows when its speaker sounds, so echo is its job.
        self._setup = replace(house.setup, profile=without_echo_filter(house.setup.profile))
        self._line = line
        self._house = house
        self._dialect = make(line, self._setup.profile, bool(house.recording))
        self._graph: Graph | None = None
        self._opening = anyio.CancelScope()
        self._sending = anyio.CancelScope(shield=True)
        self._flushed = anyio.Event()
        self._why: PastLimit | None = None
        self._closing = False
        self._turns = Turns()
        self._answers_a_turn = False
        self._callers_move_since = -math.inf

    @property
    def silent_s(self) -> float:
        """A client has no need to send anything while it is being answered."""
        if not self._graph:
            return 0
        answered = self._line.last_sent if self._graph.dispatcher.floor.reply else -math.inf
        return anyio.current_time() - max(self._line.last_heard, self._callers_move_since, answered)

    def gather(self, seconds: float) -> None:
        self._dialect.remote.gather_s = seconds

    def end(self, why: PastLimit | None = None) -> None:
        """With no reason, the caller has left."""
        self._why = self._why or why
        self._opening.cancel()
        if why and self._graph:
            self._graph.dispatcher.close("stopped")
        self._dialect.remote.end()

    async def run(self) -> None:
        """Once it has joined the slots."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._send)
            try:
                await self._converse()
            except PastLimit as why:
                self.end(why)
            except RecordingFailed as error:  # at the start if recording is required, or at the end
                self._note(Notice(anyio.current_time(), "error", "recording", str(error)))
            except Exception as error:
                secrets = log_mistake("The call", error)
                log.error("A call failed: %s", secrets.mask_error_text(describe_exception(error)))
                self.end(_failed())
            finally:
                await self._close_the_line()

    async def _send(self) -> None:
        try:
            with self._sending:
                await self._line.keep_sending()
                self.end()
        finally:  # asyncio cancels even a shielded task when its loop stops
            self._flushed.set()

    async def _close_the_line(self) -> None:
        if self._closing:
            return
        self._closing = True
        self._line.finish()
        self._sending.deadline = anyio.current_time() + FAREWELL_S
        if self._why:
            self._house.metrics.refused.labels(self._why.code).inc()
        try:
            with anyio.CancelScope(shield=True):
                await self._flushed.wait()
                await self._line.close(self._why, self._dialect.farewell(self._why) if self._why else None)
        finally:
            self._house.slots.leave(self)

    async def _converse(self) -> None:
        dialect = self._dialect
        with self._opening:
            await self._line.link.opened()
            identity = await dialect.begin()
            early = await self._wait_in_line()
        if self._opening.cancel_called:
            return
        recording = self._house.recording
        visit = Visit(
            identity,
            record=recording.directory / f"{datetime.now():%Y%m%d-%H%M%S}-{identity.id[:8]}" if recording else None,
            must_record=self._setup.profile.serve.require_recording,
            record_timeout_s=RECORD_TIMEOUT_S,
            guest=dialect.guest,
            transfers=dialect.transfers,
        )
        async with wire(self._setup, dialect.remote, visit) as wired:
            self._graph = wired.graph
            if recording and wired.graph.recorder:
                recording.report_success()
            try:
                dialect.attach_graph(wired.graph)
                await self._follow(wired, early)
                if wired.graph.recorder:
                    await wired.graph.recorder.save()
            finally:
                if not wired.conversation.ending:
                    self._why = self._why or _failed()
                await self._close_the_line()

    async def _wait_in_line(self) -> Sequence[Json]:
        """Gives the messages that came meanwhile."""
        if not self._place_in_line():
            return ()
        wait = WaitInLine(self._line, self._dialect.hold, self._place_in_line, self._house.announcement)
        with ungrouped():
            if not await wait.run(self._setup.profile.serve.wait_s):
                self.end()
        self._callers_move_since = anyio.current_time()
        return wait.kept

    def _place_in_line(self) -> int:
        self._house.slots.move_up()  # someone may have fallen silent
        return self._house.slots.place_of(self)

    async def _follow(self, wired: Wired, early: Sequence[Json]) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read, wired.graph, early)
            tasks.start_soon(self._watch_the_lag)
            tasks.start_soon(self._line.link.keep_measuring, wired.graph.dispatcher.submit)
            async for event in wired.conversation:
                self._note(event)
            tasks.cancel_scope.cancel()

    def _note(self, event: Event) -> None:
        if turn := self._house.metrics.observe(event, self._turns):
            self._dialect.show_turn(turn)
        match event:
            case Notice(text=text):
                log.warning("%s", ascii(text)[1:-1])
                if (event.level, event.source) == ("error", "recording"):
                    self._handle_recording_failure()
            case Committed(source=source):
                self._answers_a_turn = source == "turn"
            case ReplyEnded(at=at) if self._answers_a_turn:  # or idle prompts would keep a mute client's slot
                self._callers_move_since = at

    def _handle_recording_failure(self) -> None:
        if self._house.recording:
            self._house.recording.report_failure()
        if self._setup.profile.serve.require_recording and not self._closing:
            self.end(create_recording_error())

    async def _watch_the_lag(self) -> None:
        while True:
            await anyio.sleep(1)
            self._house.metrics.input_lag.observe(self._dialect.remote.take_lag_s())

    async def _read(self, graph: Graph, early: Sequence[Json]) -> None:
        minutes = self._setup.profile.serve.max_minutes
        try:
            with anyio.move_on_after(minutes * 60):
                for message in early:
                    await self._dialect.handle(message, graph)
                async for message in self._line.messages():
                    await self._dialect.handle(message, graph)
                return self.end()
            self.end(PastLimit("session_expired", f"A conversation may last {minutes:g} minutes at most.", 1000))
        except PastLimit as why:
            self.end(why)
        except BadInput as error:
            self.end(PastLimit("bad_audio", f"The call cannot go on: {error}."))


def _failed() -> PastLimit:
    return PastLimit("server_error", "The call failed.", 1011)

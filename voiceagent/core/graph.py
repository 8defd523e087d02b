"""The task graph of one conversation. Tasks move audio and text; the dispatcher orders their events."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio

from voiceagent import events as ev
from voiceagent.answering.asides import Asides
from voiceagent.answering.reply import Means
from voiceagent.answering.role import Host
from voiceagent.answering.tools import Toolbox, ToolRunner
from voiceagent.audio.ports import Captured, Played, Pulled, Report, Transport
from voiceagent.core.dispatcher import Dispatcher
from voiceagent.core.feed import Feed
from voiceagent.core.keypad import Keypad
from voiceagent.core.replies import Replies
from voiceagent.core.tickets import Tickets
from voiceagent.errors import ungrouped
from voiceagent.hearing.ear import Ear
from voiceagent.profile import Profile
from voiceagent.providers.protocols import Providers
from voiceagent.recording.writer import Recorder
from voiceagent.turns.call_transcript import CallTranscript
from voiceagent.turns.earlier import Earlier
from voiceagent.turns.history import History


class Extension:
    """Watches a conversation's events, and may have a task that submits requests."""

    lasting = False  # whether its task may finish after the call, and is not cancelled with it

    def observe(self, event: ev.Event) -> None:
        """Must not wait."""

    async def run(self) -> None:
        """Starts with the call."""


class Graph:
    def __init__(
        self,
        profile: Profile,
        providers: Providers,
        dispatcher: Dispatcher,
        toolbox: Toolbox,
        asides: Asides,
        live: bool,
    ) -> None:
        self.profile = profile
        self.providers = providers
        self.dispatcher = dispatcher
        self.toolbox = toolbox
        self.asides = asides
        self.tasks = anyio.create_task_group()  # they end with the call
        self.history = History(profile.instructions, profile.llm.history_chars)
        self.transcript = CallTranscript()
        self.ear = Ear(profile, providers.asr if live else None, self.tasks, dispatcher.submit)
        self.keypad = Keypad(profile.keypad.wait_s, dispatcher.submit)
        self.tickets = Tickets()
        self.feed = Feed()
        self._replies: Replies | None = None  # while it runs
        self.recorder: Recorder | None = None
        self.on_recorded: Callable[[Captured], None] = lambda _: None

    @property
    def caught_up(self) -> bool:
        """Whether every word that there is so far has been heard."""
        return not self._replies or self._replies.caught_up

    def resume_from(self, earlier: Earlier) -> None:
        self.history.resume_from(earlier.instructions, earlier.messages)
        self.transcript.resume_from("", earlier.messages)
        self.toolbox.tools = earlier.tools
        self.ear.muted = earlier.muted

    def on_played(self, played: Played) -> None:
        arrived = self.dispatcher.steps.begin()
        if self.recorder:
            self.recorder.add_played(played, arrived)
        if self._replies:
            self._replies.on_played(played)

    @asynccontextmanager
    async def running(
        self, transport: Transport, host: Host, extensions: Sequence[Extension], recorder: Recorder | None
    ) -> AsyncIterator[None]:
        with ungrouped():
            async with anyio.create_task_group() as lasting, transport.open() as reports, self.tasks:
                steps = self.dispatcher.steps
                runner = ToolRunner(host, self.profile.tools.timeout_s, lasting, steps)
                means = Means(self.profile, self.providers.llm, self.history, self.toolbox, runner, host, steps)
                self._replies = Replies(means, self.providers.tts, transport, self.tasks)
                self._connect(transport, runner, self._replies, extensions, recorder)
                self.tasks.start_soon(self._listen, reports)
                self.tasks.start_soon(self.dispatcher.keep_time)
                for extension in extensions:
                    (lasting if extension.lasting else self.tasks).start_soon(extension.run)
                try:
                    yield
                except Exception:
                    self.dispatcher.close("failed")
                    raise
                finally:
                    # Our own tasks are cancelled first only when one of them has failed.
                    self.dispatcher.close("failed" if self.tasks.cancel_scope.cancel_called else "stopped")
                    self.tasks.cancel_scope.cancel()
        self.dispatcher.raise_failure()

    def _connect(
        self,
        transport: Transport,
        runner: ToolRunner,
        replies: Replies,
        extensions: Sequence[Extension],
        recorder: Recorder | None,
    ) -> None:
        self.recorder = recorder
        keepers = [self.history.observe, self.transcript.observe]
        if recorder:
            keepers.append(recorder.add_event)
        self.dispatcher.late_observers += keepers
        # The transport is told of a commit before the reply sounds.
        self.dispatcher.observers += [*keepers, transport.notify]
        parts = self.toolbox, runner, replies, self.ear, self.asides, self.keypad, self.tickets, self.feed
        self.dispatcher.observers += [part.observe for part in parts]
        self.dispatcher.observers += [extension.observe for extension in extensions]

    async def _listen(self, reports: AsyncIterator[Report]) -> None:
        now = self.dispatcher.steps.begin
        async for report in reports:
            match report:
                case _ if self.dispatcher.ending:
                    break
                case Captured():
                    arrived = now()
                    self._record(self.ear.for_the_record(report, arrived), arrived)
                    self.ear.hear(report, arrived, replying=bool(self.dispatcher.floor.reply))
                case Pulled():
                    self._record(report, report.at)
                case Played():
                    self.on_played(report)
                case ev.KeyPressed(key=key):
                    self.ear.press(key)
                case ev.Request():
                    self.dispatcher.submit(replace(report, at=now()))
                case ev.Notice():
                    self.dispatcher.submit(report)
        self.dispatcher.close("caller_hung_up")

    def _record(self, block: Captured | Pulled, at: float) -> None:
        if self.recorder:
            self.recorder.add_block(block, at)
            if isinstance(block, Captured):
                self.on_recorded(block)
            if failure := self.recorder.take_failure():
                self.dispatcher.submit(ev.Notice(self.dispatcher.steps.now, "error", "recording", failure))

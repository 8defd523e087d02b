"""Holds one call in a terminal: loads the models, shows the events, and ends in good order on a signal."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from datetime import datetime
from functools import partial

import anyio
from rich.console import Console
from rich.live import Live

from voiceagent import events as ev
from voiceagent.analysis.dialogue import Dialogue
from voiceagent.analysis.summary import Report
from voiceagent.analysis.turns import Turns
from voiceagent.answering.role import Hooks
from voiceagent.assemble import Assembly
from voiceagent.audio.ports import Transport
from voiceagent.cli.standard_streams import is_pipe_broken
from voiceagent.cli.typed_view import TypedView
from voiceagent.cli.view import CallView
from voiceagent.clock import in_thread
from voiceagent.core.conversation import Conversation
from voiceagent.shutdown import cancel_from_signal_handler, get_shutdown_signals, handle_signals
from voiceagent.transports.keyboard import PRESS
from voiceagent.wiring import Visit, wire

_EXIT_WITHIN_S = 1.5


class ConsoleCall:
    def __init__(self, assembly: Assembly, screen: Console) -> None:
        self.report = Report()
        self.failed = False
        self._assembly = assembly
        self._screen = screen
        self._turns = Turns()
        self._dialogue = Dialogue()
        self._signals = get_shutdown_signals()

    async def run(self, transport: Transport, visit: Visit, listen_early: bool) -> None:
        assembly = self._assembly
        # While an engine loads, Python cannot run a handler, and there is nothing yet to save.
        with handle_signals(self._signals, signal.SIG_DFL), contextlib.ExitStack() as handlers:
            gc.disable()  # loading makes no garbage, and looking for some is slow
            async with assembly.loaded(listen_early):
                gc.enable()
                gc.freeze()  # or a full collection walks every loaded library, and playback runs dry meanwhile
                with anyio.CancelScope() as call:
                    # Until the providers have closed too: a closing terminal sends SIGHUP twice.
                    handlers.enter_context(handle_signals(self._signals, _ending(call, self._time_to_end_s)))
                    async with wire(assembly.setup, transport, visit) as (conversation, graph):
                        started, clock = datetime.now(), anyio.current_time()
                        graph.dispatcher.late_observers.append(self._note)
                        await (self._show_text if assembly.written else self._show_speech)(conversation)
        recording = str(visit.record) if visit.record else None
        self.report.add(self._turns, assembly.profile, started, clock, recording, self._dialogue)

    @property
    def _time_to_end_s(self) -> float:
        role = self._assembly.role
        has_user_code = role.hooks != Hooks() or role.toolset.tools or role.mcp
        # One timeout for the tools and hooks that are running, and another for `on_end`.
        return _EXIT_WITHIN_S + (2 * self._assembly.profile.tools.timeout_s if has_user_code else 0)

    def _note(self, event: ev.Event) -> None:
        self._turns.observe(event)
        self._dialogue.observe(event)
        if isinstance(event, ev.Notice) and event.level == "error":
            self.failed = True

    async def _show_speech(self, conversation: Conversation) -> None:
        screen = self._screen
        view = CallView(conversation, self._turns, screen, self._assembly.profile.budget)
        if not screen.is_terminal:
            screen.print("Listening.")
        panel = Live(view, console=screen, refresh_per_second=10, transient=True)
        with panel if screen.is_terminal else contextlib.nullcontext():
            await self._show(conversation, view, screen.print)

    async def _show_text(self, conversation: Conversation) -> None:
        is_typed_here = sys.stdin.isatty()
        if is_typed_here:
            self._screen.print(f"Type a turn, or {PRESS} 123# for the keypad. Ctrl-D ends.", style="dim")
        view = TypedView(echoes=not is_typed_here)
        await self._show(conversation, view, partial(self._screen.print, end="", soft_wrap=True))

    async def _show(self, conversation: Conversation, view: CallView | TypedView, show: Callable[..., None]) -> None:
        async for event in conversation:
            self._note(event)
            for text in view.observe(event):
                # From a thread: a stalled terminal must not stall the audio.
                await in_thread(partial(show, text))
                if is_pipe_broken(self._screen.file):
                    return


def _ending(call: anyio.CancelScope, within_s: float) -> Callable[..., None]:
    """A signal handler that ends the call in good order, or else ends the process."""
    loop = asyncio.get_running_loop()

    def end(number: int, _frame: object) -> None:
        # Only Ctrl-C counts: terminals, shells and `timeout` send the other signals more than once.
        is_repeated = number == signal.SIGINT and call.cancel_called  # and so does not wait for `on_end`
        cancel_from_signal_handler(call, loop)
        last_resort = threading.Timer(_EXIT_WITHIN_S if is_repeated else within_s, os._exit, [130])
        last_resort.daemon = True
        last_resort.start()

    return end

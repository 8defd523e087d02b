"""Puts a Realtime client's settings in force: its session's, and over those, one response's."""

from collections.abc import Sequence

import anyio

from voiceagent import events as ev
from voiceagent.core.graph import Graph
from voiceagent.server.realtime.functions import ClientFunctions
from voiceagent.server.realtime.narrator import Narrator
from voiceagent.server.realtime.permissions import Permissions
from voiceagent.server.realtime.settings import NamedFunction, ResponseOptions, Settings
from voiceagent.server.wire import Json

now = anyio.current_time


class Steering:
    def __init__(self, narrator: Narrator, functions: ClientFunctions, permissions: Permissions, call: Graph) -> None:
        self.permissions = permissions
        self._narrator = narrator
        self._functions = functions
        self._call = call
        self._options = ResponseOptions()
        self._options_reply: int | None = None  # once it has begun
        self._agents = "".join(message.text for message in call.history.system)
        self._sessions = self._in_force = self._agents  # instructions, all three
        self._instructing: ev.MessageAdded | None = None
        self._written = False

    def update(self, changes: Json) -> None:
        self.apply_settings(self.permissions.update_settings(self._narrator.settings, changes))

    def apply_settings(self, after: Settings) -> None:
        before, self._narrator.settings = self._narrator.settings, after
        if after.instructions != before.instructions:
            self._sessions = self._agents if after.instructions is None else after.instructions
        if after.output_modalities != before.output_modalities:
            self._set_output(None)
        turn_taking = after.detection.create_response, after.detection.interrupt_response
        if turn_taking != (before.detection.create_response, before.detection.interrupt_response):
            self._call.dispatcher.pass_on(ev.TurnTakingChanged(now(), *turn_taking))
        self.instruct()
        self._offer()

    def steer(self, options: ResponseOptions, reply: int | None = None) -> None:
        """For a `reply` that goes on after its functions, or else for the next one that answers a turn."""
        self._options, self._options_reply = options, reply
        self._narrator.metadata = options.metadata
        if reply is None:
            self._set_output(options.output_modalities)
        self.instruct()
        self._offer()

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.Committed(source="turn", reply=reply):
                self._options_reply = reply
                self._set_output(None)  # the reply has its outlet by now
            case ev.ReplyEnded(reply=reply) if reply == self._options_reply:
                self._options = ResponseOptions()
                self.instruct()
                self._offer()
            case ev.MessageAdded(role="system", text=text) if event is not self._instructing:
                self._agents = self._sessions = self._in_force = text
                self._options = self._options.model_copy(update={"instructions": None})
                self.instruct()  # signed instructions and the client's system messages still hold

    def instruct(self) -> None:
        instructions = self._options.instructions or self._sessions
        if (signed := self.permissions.signed_settings.instructions) and signed != instructions:
            instructions += f"\n{signed}"
        instructions += self._narrator.items.added_instructions
        if instructions != self._in_force:
            self._in_force, self._instructing = instructions, ev.MessageAdded(now(), "system", instructions)
            self._call.dispatcher.pass_on(self._instructing)

    def _offer(self) -> None:
        settings, options, toolbox = self._narrator.settings, self._options, self._call.toolbox
        requested = settings.tools if options.tools is None else options.tools
        functions = {function.name: function for function in (*requested, *self.permissions.signed_settings.tools)}
        tools = tuple(ev.Tool(name, function.description, function.parameters) for name, function in functions.items())
        choice = options.tool_choice or settings.tool_choice
        only = (choice.name,) if isinstance(choice, NamedFunction) else () if choice == "none" else None
        if (tools, only) != (self._functions.tools, toolbox.only):
            self._functions.tools, toolbox.only = tools, only
            toolbox.offer()

    def _set_output(self, modalities: Sequence[str] | None) -> None:
        """None is the session's."""
        written = "text" in (modalities or self._narrator.settings.output_modalities)
        if written != self._written:
            self._written = written
            self._call.dispatcher.pass_on(ev.OutputChanged(now(), written))

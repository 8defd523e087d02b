"""`engines`."""

import contextlib
import socket
from typing import Annotated, Any

import anyio
import typer

from voiceagent.cli.options import Assignments, Host, Port, ProfileName
from voiceagent.cli.output import console, plain
from voiceagent.errors import BadInput, ungrouped
from voiceagent.profile import STAGES, Profile
from voiceagent.profile_files import load_profile, parse_overrides
from voiceagent.providers.load import open_providers

_TURN_TOKENS = 1024  # room for the newest turn, on top of the history
_USUAL_SLOTS = 2  # the fewest with which a second caller displaces no one: each takes 1 GB with the default model
_MOST_SLOTS = 32  # as many as the requests that are taken at once
_SLOTS_HELP = f"Conversations whose prompts the LLM keeps, and answers together; {_USUAL_SLOTS} unless set."


def engines(
    port: Port = 8765,
    host: Host = "127.0.0.1",
    profile: ProfileName = "default",
    assignments: Assignments = None,
    slots: Annotated[int | None, typer.Option(min=1, max=_MOST_SLOTS, help=_SLOTS_HELP)] = None,
) -> None:
    """Serve the local models over Deepgram's and OpenAI's protocols, for `talk --profile remote`."""
    from voiceagent.net.access import listen, token_for

    settings = load_profile(profile, parse_overrides(assignments or []))
    if remote := [stage for stage in STAGES if getattr(settings, stage).provider != "local"]:
        raise BadInput(f'engines serves local models, so {remote[0]}.provider must be "local"')
    # Clients fit their prompts by characters, and in some scripts each one is a token.
    room = len(settings.instructions) + settings.llm.history_chars + settings.llm.max_tokens + _TURN_TOKENS
    llm = settings.llm.model_copy(update={"context_tokens": settings.llm.context_tokens or room})
    slots = slots or settings.serve.max_conversations or _USUAL_SLOTS
    serve = settings.serve.model_copy(update={"max_conversations": slots})
    settings = settings.model_copy(update={"llm": llm, "serve": serve})
    token = token_for(host)
    with listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        anyio.run(_serve, settings, listener, token)


async def _serve(profile: Profile, listener: socket.socket, token: str) -> None:
    from voiceagent.engine_server.json_route import LONGEST_BODY
    from voiceagent.engine_server.routes import engines_app
    from voiceagent.net.access import Server, address

    async with open_providers(profile) as providers:
        llama: Any = providers.llm
        await llama.ready()
        console().print(plain(f"Serving on {address(listener)}. Ctrl-C ends it."))
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(llama.supervisor.raise_on_failure)  # exit, so that a service manager can step in
                await Server(engines_app(profile, providers, token), LONGEST_BODY).serve([listener])
                tasks.cancel_scope.cancel()

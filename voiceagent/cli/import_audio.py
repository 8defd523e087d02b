"""`import`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
import typer
from rich.progress import track

from voiceagent.analysis.summary import Report
from voiceagent.cli.options import AsJson, Assignments, ProfileName
from voiceagent.cli.output import complain, console, plain, print_json
from voiceagent.importing.importer import Channel, import_call
from voiceagent.profile_files import load_profile, parse_overrides
from voiceagent.recording.reader import Recording


def import_audio(
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="A call, with each side on its own channel.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the recording.")],
    agent_channel: Annotated[Channel, typer.Option(help="The channel that the agent speaks on.")] = "right",
    profile: ProfileName = "default",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Make a recording of any agent's two-channel call, for `report`, `eval`, `tune` and `replay --live`."""
    settings = load_profile(profile, parse_overrides(assignments or []))
    progress = partial(track, description="Recognising", console=console(stderr=True), transient=True)
    anyio.run(import_call, audio, output, agent_channel, settings, progress)
    report, screen = Report(), console(stderr=as_json)
    recording = Recording(output)
    turns, length_s = report.add_recording(recording), recording.events[-1].at
    screen.print(plain(f"{output}  ({length_s:.0f} s, turns: {len(turns)})"))
    if turns:  # so that a wrong --agent-channel shows at once
        screen.print(plain(f"The caller begins {turns[0].user!r}, and the agent answers {turns[0].heard!r}."))
    else:
        complain("The caller's channel has no turn in it. Is --agent-channel right?", "warning")
    if as_json:
        print_json(report.as_json())

"""`talk` and `demo`."""

import io
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import anyio
import typer

from voiceagent.assemble import Assembly
from voiceagent.audio.files import read_audio
from voiceagent.audio.ports import Transport
from voiceagent.cli.console_call import ConsoleCall
from voiceagent.cli.options import AsJson, Assignments, ProfileUnlessAgent, Target
from voiceagent.cli.output import complain, console, print_json
from voiceagent.cli.output_file import check_output_file
from voiceagent.cli.target import chosen_agent
from voiceagent.core.conversation import Identity
from voiceagent.errors import BadInput
from voiceagent.extensions.keyed_turns import wait_for_a_turn
from voiceagent.profile_files import parse_overrides
from voiceagent.recording.folder import check_destination
from voiceagent.transports.caller import Caller, Line
from voiceagent.transports.device import Devices
from voiceagent.transports.keyboard import Keyboard
from voiceagent.transports.portaudio import NoDevice, find_device
from voiceagent.transports.tap import Tapped, listen_in, save_speaker
from voiceagent.wiring import Visit

Output = Annotated[Path | None, typer.Option(metavar="WAV", help="A new file for what the agent says.")]
Record = Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder that becomes the recording.")]
Instructions = Annotated[str | None, typer.Option(metavar="TEXT", help="The system prompt.")]
Who = Annotated[
    list[str] | None,
    typer.Option("--caller", metavar="KEY=VALUE", help="For `conversation.caller`; may be repeated."),
]

_DEMO = Path(__file__).parent / "demo"


@dataclass(frozen=True)
class _Options:
    output: Path | None
    record: Path | None
    caller: list[str] | None
    as_json: bool


def talk(
    target: Target = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", metavar="AUDIO...", help="Files in place of the microphone, one turn each."),
    ] = None,
    text: Annotated[bool, typer.Option("--text", help="Type the turns and read the replies; no speech.")] = False,
    output: Output = None,
    record: Record = None,
    instructions: Instructions = None,
    caller: Who = None,
    profile: ProfileUnlessAgent = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    or_demo: Annotated[bool, typer.Option(hidden=True)] = False,  # for scripts/run
) -> None:
    """Converse through the microphone and speakers."""
    if text and (inputs or output):
        raise BadInput("--text has no audio, so it cannot go with --input or --output")
    assembly = _assembly(target, profile, instructions, assignments)
    source: Transport | list[Line]
    if text:
        assembly = replace(assembly, written=True)
        typed = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", errors="replace")
        source = Keyboard(typed, wait_for_a_turn(assembly.profile.keypad))
    elif inputs:
        source = [Line(read_audio(path)) for path in inputs]
    else:
        source = _devices(assembly, or_demo)
    _hold_call(assembly, source, _Options(output, record, caller, as_json))


def demo(
    target: Target = None,
    output: Output = None,
    record: Record = None,
    instructions: Instructions = None,
    caller: Who = None,
    profile: ProfileUnlessAgent = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Hold a bundled, synthesised conversation, with a thinking pause and an interruption in it."""
    assembly = _assembly(target, profile, instructions, assignments)
    _hold_call(assembly, _demo_lines(), _Options(output, record, caller, as_json))


def _assembly(
    target: str | None, profile: str | None, instructions: str | None, assignments: list[str] | None
) -> Assembly:
    settings = parse_overrides(assignments or [])
    if instructions is not None:
        settings["instructions"] = instructions
    return chosen_agent(target, profile, settings).assembly


def _devices(assembly: Assembly, or_demo: bool) -> Transport | list[Line]:
    try:
        return Devices(assembly.profile.audio)
    except NoDevice as error:
        if not or_demo:
            raise NoDevice(f"{error} `voiceagent demo` needs no sound device.") from None
        complain(f"{error} Running the demo instead.", "note")
        return _demo_lines()


def _demo_lines() -> list[Line]:
    greeting, hesitation, topic, interruption = (read_audio(path) for path in sorted(_DEMO.glob("*.flac")))
    return [Line(greeting), Line(hesitation), Line(topic, after_s=0.7), Line(interruption, into_reply_s=1.5)]


def _hold_call(assembly: Assembly, source: Transport | list[Line], options: _Options) -> None:
    # Mistakes are found before the models load, which can take minutes.
    visit, output = Visit(_identity(options.caller or []), record=options.record), options.output
    if options.record:
        check_destination(options.record)
    if output and not output.is_char_device():  # such as /dev/null
        check_output_file(output)
    transport = Caller(source) if isinstance(source, list) else source
    if output:
        transport = Tapped(transport, save_speaker(output))
    elif isinstance(source, list):
        try:
            transport = Tapped(transport, listen_in(find_device("output", assembly.profile.audio.output_device)))
        except NoDevice:
            complain("There is no speaker to play the call on; --output saves the agent's voice.", "note")
    call = ConsoleCall(assembly, console(stderr=options.as_json))
    anyio.run(call.run, transport, visit, isinstance(source, Devices))
    if options.as_json:
        print_json(call.report.as_json())
    raise typer.Exit(int(call.failed))


def _identity(assignments: list[str]) -> Identity:
    if wrong := [assignment for assignment in assignments if "=" not in assignment]:
        raise BadInput(f"--caller {wrong[0]}: write it as key=value, such as from=+15550100")
    return Identity(dict(assignment.split("=", 1) for assignment in assignments))

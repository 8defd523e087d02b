"""`simulate`."""

import shlex
from pathlib import Path
from typing import Annotated

import anyio
import typer
from rich.console import Console
from rich.text import Text

from voiceagent.analysis.expect import Expect, find_unknown_tools, find_unmet_expectations
from voiceagent.analysis.tool_names import ToolNames, find_tool_names
from voiceagent.cli.console_call import ConsoleCall
from voiceagent.cli.options import AsJson, Assignments, ProfileUnlessAgent, Target
from voiceagent.cli.output import console, plain, print_json
from voiceagent.cli.talk import Record
from voiceagent.cli.target import chosen_agent
from voiceagent.core.conversation import Identity
from voiceagent.errors import BadInput
from voiceagent.profile_files import parse_overrides
from voiceagent.recording.folder import check_destination
from voiceagent.simulation.casting import Casting
from voiceagent.simulation.scenario import Scenario, read_scenario
from voiceagent.simulation.simulated_caller import SimulatedCaller
from voiceagent.wiring import Visit


def simulate(
    path: Annotated[Path, typer.Argument(metavar="SCENARIO.toml", help="The caller's lines, or their goal.")],
    target: Target = None,
    record: Record = None,
    profile: ProfileUnlessAgent = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Let a synthesised caller phone the agent. Exits 1 if the call is not as the scenario expects."""
    # Mistakes are found before the models load, which can take minutes.
    scenario = read_scenario(path)
    agent = chosen_agent(target, profile, parse_overrides(assignments or []))
    assembly, tool_names = agent.assembly, find_tool_names(agent)
    if not assembly.role.mcp:  # a server lists its tools only once it is connected
        _check_tool_names(scenario, path, tool_names)
    casting = Casting(scenario, path, assembly.profile)
    if record:
        check_destination(record)
    screen = console(stderr=as_json)
    call = ConsoleCall(assembly, screen)

    async def hold_call() -> SimulatedCaller:
        async with casting.caller() as caller:
            visit = Visit(Identity(scenario.caller), record=record, note=f"Simulated from {path.name}")
            await call.run(caller, visit, listen_early=False)
        return caller

    caller = anyio.run(hold_call)
    if caller.failure:
        raise caller.failure
    tool_names.names |= caller.activity.offered_tools
    _check_tool_names(scenario, path, tool_names)
    faults, ending = find_unmet_expectations(scenario.expect, caller.activity), _ending(caller, scenario)
    if caller.mind.gave_up and scenario.expect == Expect():
        faults.append(f"the goal was not met: {caller.mind.why_it_left}")
    passed = not (faults or call.failed or caller.ending == "stopped")
    screen.print(f"The call ended: {ending}.", style="dim")
    errors = ["a provider, a tool or a hook failed; its error is above"] if call.failed else []
    _show_verdict(screen, path, passed, [*errors, *faults], record)
    if as_json:
        print_json(call.report.as_json() | {"passed": passed, "unmet": faults, "said": caller.said, "ended": ending})
    raise typer.Exit(int(not passed))


def _check_tool_names(scenario: Scenario, path: Path, known: ToolNames) -> None:
    if messages := find_unknown_tools(scenario.expect, known):
        raise BadInput(f"{path}: expect: {messages[0]}")


def _ending(caller: SimulatedCaller, scenario: Scenario) -> str:
    if caller.ending == "stopped":
        return "it was stopped"
    if caller.ending != "caller_hung_up":
        unsaid = len(scenario.lines[len(caller.said) :])
        return f"the agent hung up, with {unsaid} of the lines unsaid" if unsaid else "the agent hung up"
    return caller.mind.why_it_left


def _show_verdict(screen: Console, path: Path, passed: bool, faults: list[str], record: Path | None) -> None:
    verdict = plain("passed", "green") if passed else plain("FAILED", "bold red")
    screen.print(Text.assemble(verdict, plain(f"  {path}")))
    for fault in faults:
        screen.print(plain(f"  {fault}"))
    if record and not passed:
        screen.print(plain(f"  To see and hear it: voiceagent report {shlex.quote(str(record))} --html call.html"))

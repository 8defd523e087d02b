"""`replay`."""

import shlex
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer
from rich.console import Console
from rich.text import Text

from voiceagent import events as ev
from voiceagent.agent import Agent
from voiceagent.cli.options import AsJson, Assignments, Recordings
from voiceagent.cli.output import complain, console, plain, print_json
from voiceagent.cli.target import named_agent
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile import STAGES, Profile
from voiceagent.profile_files import Table, as_options, flatten, load_profile, parse_overrides, restore_profile
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.replay import update as updating
from voiceagent.replay.fill import replay_filling
from voiceagent.replay.live import replay_live
from voiceagent.replay.offline import Plan, Rerun, plan_replay
from voiceagent.replay.result import TOLERANCE_MS, Replay
from voiceagent.replay.sweep import sweep as sweep_plan
from voiceagent.replay.what_if import choose_profile

type Json = dict[str, Any]

_EXCLUDED_BY = {
    "--live": ("--agent", "--fill", "--sweep", "--rehear"),
    "--sweep": ("--fill", "--update", "--run-tools", "--rehear"),
}


def replay(
    recordings: Recordings,
    agent: Annotated[
        str | None, typer.Option(metavar="MODULE:AGENT", help="Today's instructions, tools and settings.")
    ] = None,
    run_tools: Annotated[bool, typer.Option("--run-tools", help="Really run that agent's tools and hooks.")] = False,
    fill: Annotated[bool, typer.Option("--fill", help="Ask the real providers for missing answers.")] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Interrupt each reply at many points.")] = False,
    rehear: Annotated[bool, typer.Option("--rehear", help="Run the echo filter and the VAD again.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Ask the real providers, in real time.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Accept the new behaviour.")] = False,
    tolerance_ms: Annotated[int, typer.Option(min=0, help="Times may move this much.")] = TOLERANCE_MS,
    profile: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="In place of the recorded one.")] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run recordings again and show what changed. Exits 1 if anything did."""
    flags = {"--agent": agent, "--run-tools": run_tools, "--fill": fill, "--sweep": sweep}
    _check_flags(flags | {"--rehear": rehear, "--live": live, "--update": update})
    if profile:
        load_profile(profile)  # a mistake in it is reported once, not for each recording
    settings = parse_overrides(assignments or [])
    todays = named_agent(agent, profile, {}) if agent else None
    job = _Job(todays, run_tools, rehear, profile, settings, tolerance_ms, update, as_json)
    run = job.sweep if sweep else job.live if live else job.fill if fill else job.offline
    status, results = 0, list[Json]()
    for path in find_recordings(recordings):
        try:
            passed, result = run(Recording(path))
        except (VoiceAgentError, OSError) as error:
            complain(error)
            status = max(status, 2 if isinstance(error, BadInput) else 1)
            continue
        status = max(status, not passed)
        results.append(result)
    if as_json:
        print_json({"changed": any(result["changed"] for result in results), "recordings": results})
    raise typer.Exit(status)


def _check_flags(given: dict[str, object]) -> None:
    if given["--run-tools"] and not given["--agent"]:
        raise BadInput("--run-tools needs --agent MODULE:AGENT, whose tools are to run")
    for flag, others in _EXCLUDED_BY.items():
        for other in others:
            if given[flag] and given[other]:
                raise BadInput(f"give either {flag} or {other}")


@dataclass(frozen=True)
class _Job:
    """Each way of replaying shows its result, and gives whether that passed, and its JSON."""

    agent: Agent | None
    run_tools: bool
    rehear: bool
    profile: str | None
    settings: Table
    tolerance_ms: int
    update: bool
    as_json: bool

    @property
    def screen(self) -> Console:
        return console(stderr=self.as_json)

    def offline(self, recording: Recording) -> tuple[bool, Json]:
        plan = self._plan(recording)
        return self._settle(plan, Rerun(plan).result(self.tolerance_ms))

    def fill(self, recording: Recording) -> tuple[bool, Json]:
        plan = self._plan(recording)
        result, asked = replay_filling(plan, self.tolerance_ms, partial(self._check_named, recording, plan.profile))
        passed, fields = self._settle(plan, result, f", answers filled: {asked}")
        return passed, fields | {"filled": asked}

    def sweep(self, recording: Recording) -> tuple[bool, Json]:
        recording.expected = recording.log  # the turns are cut from the call as it happened
        found = sweep_plan(self._plan(recording))
        holds = not (found.faults or found.not_swept)
        verdict = ("holds", "green") if holds else ("BROKEN" if found.faults else "UNFINISHED", "bold red")
        counts = f"replies: {found.replies}, interruptions: {found.interruptions}"
        self._show(verdict, recording, counts, list(found.lines()))
        return holds, {"recording": str(recording.folder), "changed": not holds, **asdict(found)}

    def live(self, recording: Recording) -> tuple[bool, Json]:
        if recording.header.redacted:
            raise BadInput(f"{recording.folder} is redacted, so it has no speech for --live to say again")
        chosen = choose_profile(recording, self.profile, self.settings)
        for stage in STAGES:
            self._check_named(recording, chosen, stage)
        agent = Agent(settings=flatten(chosen.model_dump()))
        agent.assembly.own_settings = recording.header.agent.settings if recording.header.agent else {}
        with tempfile.TemporaryDirectory(dir=recording.folder if self.update else None) as scratch:
            record = Path(scratch) if self.update else None
            result = anyio.run(replay_live, recording, agent, self.tolerance_ms, record)
            for event in result.events:
                if isinstance(event, ev.Notice) and event.level == "error":
                    raise VoiceAgentError(f"{recording.folder}: {event.text}")
            if record and result.is_acceptable:
                updating.replace(recording.folder, record)
        return self._judge(result)

    def _plan(self, recording: Recording) -> Plan:
        plan = plan_replay(recording, self.agent, self.run_tools, self.profile, self.settings)
        return replace(plan, rehear=self.rehear)

    def _settle(self, plan: Plan, result: Replay, more: str = "") -> tuple[bool, Json]:
        if self.update and result.is_acceptable and (result.changes or plan.profile != plan.recording.expected.profile):
            updating.accept(result, plan)
        judged = self._judge(result, more)
        if not (judged[0] or self.agent or self.rehear):
            self.screen.print(plain(f"  To see it: {shlex.join(self._page_command(plan.recording))}", "dim"))
        return judged

    def _page_command(self, recording: Recording) -> list[str]:
        options = as_options(self.profile, self.settings)
        return ["voiceagent", "report", str(recording.folder), "--html", "report.html", *options]

    def _judge(self, result: Replay, more: str = "") -> tuple[bool, Json]:
        accepted = self.update and result.is_acceptable
        verdict = ("same", "green") if result.same else ("updated", "cyan") if accepted else ("CHANGED", "bold red")
        self._show(verdict, result.recording, f"turns: {result.turn_count}{more}", list(result.lines()))
        if self.update and result.has_new_failure and not result.unanswered:
            self.screen.print(plain("  Not updated: a hook or a tool has a new failure.", "bold"))
        return result.same or accepted, result.as_json() if self.as_json else {}

    def _show(self, verdict: tuple[str, str], recording: Recording, counts: str, lines: list[str]) -> None:
        self.screen.print(Text.assemble(verdict, plain(f"  {recording.folder}"), (f"  ({counts})", "dim")))
        for line in lines:
            self.screen.print(plain(f"  {line}", "" if line.startswith(" ") else "bold"))

    def _check_named(self, recording: Recording, chosen: Profile, stage: str) -> None:
        """A recording may come from anyone, and must not decide where this machine's keys and audio go."""
        given = {key: value for key, value in self.settings.items() if key.startswith((*STAGES, "lanes."))}
        own = self.agent.assembly.profile if self.agent else load_profile(self.profile or "default")
        named = restore_profile(own.model_dump(), "--set", given)
        used, allowed = getattr(chosen, stage), getattr(named, stage)
        keys = ["fallback"] if used.fallback else []
        keys += ["provider", "base_url", "api_key_env", "extra"] if used.provider != "local" else []
        if any(getattr(used, key) != getattr(allowed, key) for key in keys):
            place = (used.base_url or used.provider) + f", with the fallback {used.fallback!r}" * bool(used.fallback)
            place += f", with {stage}.extra" * bool(used.extra)
            raise BadInput(
                f"{recording.folder} used the {stage.upper()} at {place}."
                " To send this call there, name it yourself with --profile or --set."
            )
        if stage == "llm" and chosen.lanes.careful_llm not in ("", named.lanes.careful_llm):
            raise BadInput(
                f"{recording.folder} used lanes.careful_llm. To use it again, name it with --profile or --set."
            )

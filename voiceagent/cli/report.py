"""`report`."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from voiceagent.analysis.against import compare, read_baseline
from voiceagent.analysis.beside import Replayed
from voiceagent.analysis.figures import Json
from voiceagent.analysis.page.destination import check_page_path, write_page
from voiceagent.analysis.page.document import page
from voiceagent.analysis.summary import Report
from voiceagent.cli.options import AsJson, Assignments, Recordings
from voiceagent.cli.output import complain, console, print_json
from voiceagent.cli.report_text import describe_report
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile_files import Table, load_profile, parse_overrides
from voiceagent.recording.format import EVENTS
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.replay import offline


def report(
    recordings: Recordings,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with waveforms and audio.")] = None,
    against: Annotated[
        list[Path] | None,
        typer.Option(metavar="RECORDING...", help="A baseline, or a saved --json of one. Exits 1 on a regression."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Show a replay with it beside each call.")
    ] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show where the time went, and what went wrong. --profile and --set add a what-if."""
    if html:
        check_page_path(html)
    if profile:
        load_profile(profile)  # a mistake in it is reported once, not for each recording
    rerun = partial(_rerun, profile, parse_overrides(assignments or [])) if profile or assignments else None
    gatherer = _Gatherer()
    found = gatherer.gather(recordings, rerun)
    result = found.as_json()
    if rerun:
        result["what_if"] = {"options": _options(profile, assignments or []), **found.what_if()}
    if against:
        result["against"] = compare(found.turns, gatherer.baseline(against))
    any_readable = not all(call.error for call in found.calls)
    if as_json:
        print_json(result)
    elif any_readable:
        console().print(Group(*describe_report(found, result)))
    if html and any_readable:
        write_page(html, page(found, result, gatherer.complain))
    raise typer.Exit(2 if gatherer.failed else int(bool(against and result["against"]["regression"])))


class _Gatherer:
    """Goes on past a recording that it cannot use, and remembers that there was one."""

    def __init__(self) -> None:
        self.failed = False

    def complain(self, error: object) -> None:
        complain(error)
        self.failed = True

    def gather(self, paths: list[Path], rerun: Callable[[Path], Replayed] | None = None) -> Report:
        found = Report()
        for path in find_recordings(paths):
            try:
                recording = Recording(path)
                what_if, why_not = _attempt(rerun, path) if rerun else (None, "")
                found.add_recording(recording, what_if)
                found.calls[-1].what_if_error = why_not
            except BadInput as error:
                self.complain(error)
                found.add_unreadable(str(path), str(error))
        refusals = [call.what_if_error for call in found.calls if call.what_if_error]
        if refusals and not any(call.what_if for call in found.calls):  # most likely a mistyped setting
            raise BadInput(refusals[0])
        for refusal in refusals:
            self.complain(refusal)
        return found

    def baseline(self, paths: list[Path]) -> list[Json]:
        stored = [path for path in paths if path.is_file() and path.name != EVENTS]
        recorded = self.gather([path for path in paths if path not in stored])
        return [*recorded.turns, *(turn for path in stored for turn in read_baseline(path))]


def _attempt(rerun: Callable[[Path], Replayed], path: Path) -> tuple[Replayed | None, str]:
    try:
        return rerun(path), ""
    except (VoiceAgentError, OSError) as error:
        return None, str(error)


def _rerun(profile: str | None, settings: Table, path: Path) -> Replayed:
    result = offline.replay(path, profile=profile, settings=settings)
    changes, lines = [(change.at_s, str(change)) for change in result.changes], list(result.lines())
    if not (missing := result.unanswered):
        return Replayed(result.events, changes, lines)
    why = f"the recording has no {missing.stage.upper()} answer: {missing.why}"
    return Replayed(result.events, changes, lines, missing.at, why)


def _options(profile: str | None, assignments: list[str]) -> str:
    named = ["--profile", profile] if profile else []
    return shlex.join([*named, *(word for assignment in assignments for word in ("--set", assignment))])

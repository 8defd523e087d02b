"""`eval`."""

from pathlib import Path
from typing import Annotated, Any

import anyio
import typer
from rich.progress import Progress
from rich.table import Table

from voiceagent.analysis.turns import Turns
from voiceagent.cli.options import AsJson, Assignments, ProfileName
from voiceagent.cli.output import complain, console, plain, print_json
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile import Profile
from voiceagent.profile_files import load_profile, parse_overrides
from voiceagent.recording.format import EVENTS
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.tuning.hearing import hear
from voiceagent.tuning.lookahead import Spoken, recorded_replies
from voiceagent.tuning.manifest import Row, read_manifests
from voiceagent.tuning.score import fixed_timer, matching_timer, policy_of, score, wer
from voiceagent.tuning.trials import Trial, recorded_trials

Sources = Annotated[
    list[Path], typer.Argument(metavar="MANIFEST|RECORDING...", help="Labelled turns, recordings, or folders of them.")
]

_TIMERS_MS = (250, 400, 500, 700, 850, 1000, 1200, 1500)


def evaluate(
    sources: Sources,
    profile: ProfileName = "default",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score a profile's endpointing and recognition on labelled turns or recordings, beside a fixed timer."""
    settings = load_profile(profile, parse_overrides(assignments or []))
    trials, _, skipped = gather(sources, settings)
    if not trials:
        raise BadInput("There is no spoken turn to score.")
    _show(trials, settings, as_json)
    raise typer.Exit(2 if skipped else 0)


def _show(trials: list[Trial], settings: Profile, as_json: bool) -> None:
    def figures(chosen: list[Trial]) -> dict[str, Any]:
        return score(chosen, policy_of(settings.endpointing)).as_json() | {"wer": wer(chosen)}

    sources = sorted({trial.source for trial in trials})
    by_source = {source: figures([t for t in trials if t.source == source]) for source in sources}
    overall, matching = figures(trials), matching_timer(trials, score(trials, policy_of(settings.endpointing)))
    timers = {ms: fixed_timer(trials, ms).as_json() for ms in sorted({*_TIMERS_MS, matching})}
    if as_json:
        fixed = [{"timer_ms": ms, **result} for ms, result in timers.items()]
        return print_json(overall | {"by_source": by_source, "fixed_timer": fixed, "matching_timer_ms": matching})
    table = Table(box=None, header_style="bold")
    table.add_column(plain(settings.name))
    for heading in ("turns", "cut off", "wait p50", "mean", "WER"):
        table.add_column(heading, justify="right")
    for name, result in by_source.items() if sources[1:] else ():
        table.add_row(plain(name), *_cells(result))
    table.add_row("all", *_cells(overall), style="bold")
    table.add_row()
    for ms, result in timers.items():
        table.add_row(f"fixed {ms} ms", *_cells(result), style="" if ms == matching else "dim")
    screen = console()
    screen.print(table)
    screen.print(f"A fixed timer needs {matching} ms to cut off as few. Waits are in ms, without computing time.")
    if overall["unheard"]:
        screen.print(f"No word was recognised in {overall['unheard']} of the turns, so they have no wait.")


def gather(sources: list[Path], profile: Profile) -> tuple[list[Trial], list[Spoken], bool]:
    """The turns, the recorded replies, and whether any recording could not be read."""
    manifests = [path for path in sources if not path.is_dir() and path.name != EVENTS]
    rows = read_manifests(manifests)
    trials = _transcribe_rows(rows, profile) if rows else []
    replies, skipped = list[Spoken](), False
    for path in find_recordings(path for path in sources if path not in manifests):
        try:
            recording = Recording(path)
            if recording.header.redacted:
                raise BadInput(f"{path}: it is redacted, and a wait cannot be judged without the words")
            replies += recorded_replies(Turns(recording.events).turns, recording)
            trials += recorded_trials(recording.events, str(path), recording.profile.language)
        except VoiceAgentError as error:
            complain(error)
            skipped = True
    return trials, replies, skipped


def _transcribe_rows(rows: list[tuple[Path, Row]], profile: Profile) -> list[Trial]:
    with Progress(console=console(stderr=True)) as progress:
        task = progress.add_task(f"Recognising {len(rows)} turns", total=len(rows))

        def advance() -> None:
            progress.advance(task)
            if not progress.console.is_terminal and (done := progress.tasks[0].completed) % 50 == 0:
                progress.console.print(f"Recognised {done:g} of {len(rows)} turns.")

        return anyio.run(hear, rows, profile, advance)


def _cells(result: dict[str, Any]) -> list[str]:
    waits = ("" if ms is None else str(ms) for ms in result["wait_ms"].values())
    errors = "" if result.get("wer") is None else f"{result['wer']:.1%}"
    return [str(result["turns"]), f"{result['cut_off_rate']:.1%}", *waits, errors]

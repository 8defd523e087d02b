"""`tune`."""

import os
from pathlib import Path
from typing import Annotated

import anyio
import typer
from rich.console import Console
from rich.progress import track
from rich.text import Text

from voiceagent.cli.evaluate import Sources, gather
from voiceagent.cli.options import AsJson, Assignments, ProfileName
from voiceagent.cli.output import complain, console, plain, print_json
from voiceagent.cli.output_file import check_output_file, write_output_file
from voiceagent.errors import BadInput
from voiceagent.profile_files import Table, as_toml, load_profile, parse_overrides, shipped_names
from voiceagent.tuning import search
from voiceagent.tuning.lookahead import best_lookahead, sample_replies
from voiceagent.tuning.score import fixed_timer, matching_timer, policy_of, score
from voiceagent.tuning.trials import Trial

_FEW_TURNS = 50
_BREATH_MS = 200
_BAR = 36


def tune(
    sources: Sources,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A new profile to write.")],
    cut_off: Annotated[str, typer.Option(metavar="RATE", help="Of turns, at most: 5% or 0.05.")] = "5%",
    profile: ProfileName = "default",
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Find the quickest endpointing for a rate of cut-offs, and the lookahead. Exits 1 if the rate is out of reach."""
    overrides, allowed = parse_overrides(assignments or []), _rate(cut_off)
    base, screen = load_profile(profile, overrides), console(stderr=as_json)
    check_output_file(output)
    trials, replies, skipped = gather(sources, base)
    if not any(trial.pauses for trial in trials):
        raise BadInput("There is no turn with words in it to tune on.")
    if len(trials) < _FEW_TURNS:
        complain(f"With only {len(trials)} turns, other calls may well be cut off more often.", "warning")
    tried = search.candidates(trials, base.endpointing)
    curve = search.frontier(list(track(tried, "Searching", search.CANDIDATES, console=console(stderr=True))))
    chosen = next((candidate for candidate in curve if candidate.score.cut_off_rate <= allowed), curve[-1])
    ahead = best_lookahead(replies or anyio.run(sample_replies, base), base.lookahead)

    timer_wins = chosen.settings.mode == "fixed"
    tuned = ("mode", "max_ms") if timer_wins else ("mode", "min_ms", "unsure_ms", "max_ms")
    found: Table = {f"endpointing.{key}": getattr(chosen.settings, key) for key in tuned}
    found |= {"lookahead.sentences": ahead.sentences, "lookahead.seconds": ahead.seconds}
    result = f"{chosen.score.cut_off_rate:.1%} of {len(trials)} turns cut off, mean wait {chosen.score.mean_ms} ms"
    _write(output, profile, overrides | found, f"Tuned: {result}.")

    before = score(trials, policy_of(base.endpointing))
    _draw(screen, curve, chosen, trials)
    screen.print(plain(f"{base.name}: {before.cut_off_rate:.1%} cut off, mean wait {before.mean_ms} ms."))
    screen.print(plain(f"{output}: {result}."))
    if timer_wins:
        screen.print(f"A fixed timer of {chosen.settings.max_ms} ms beats adaptive waits here, and was written.")
    if chosen.settings.max_ms < _BREATH_MS:
        complain("Any breath will end a turn. Tune on turns that have pauses in them before you use this.", "warning")
    screen.print(
        f"Lookahead: {ahead.sentences} chunks and {ahead.seconds:g} s; in simulation,"
        f" {ahead.waste:.0%} of the characters go unheard and there are {ahead.gaps} gaps."
    )
    if not (reached := chosen.score.cut_off_rate <= allowed):
        complain(f"No setting cuts off as few as {allowed:.1%}; the most patient one was written.", "warning")
    if as_json:
        trade_off = [candidate.score.as_json() for candidate in curve]
        print_json({**chosen.score.as_json(), "settings": found, "before": before.as_json(), "trade_off": trade_off})
    raise typer.Exit(2 if skipped else int(not reached))


def _rate(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate < 1:
        raise BadInput(f"--cut-off {text}: give a share of the turns, such as 5% or 0.05")
    return rate


def _write(output: Path, parent: str, settings: Table, about: str) -> None:
    extends = parent if parent in shipped_names() else os.path.relpath(parent, output.parent)
    lines = [f"{key} = {as_toml(value)}" for key, value in {"extends": extends, **settings}.items()]
    write_output_file(output, "\n".join([f"# {about}", *lines, ""]))


def _draw(screen: Console, curve: list[search.Candidate], chosen: search.Candidate, trials: list[Trial]) -> None:
    shown = [c for n, c in enumerate(curve) if c is chosen or (len(curve) - 1 - n) % (len(curve) // 12 + 1) == 0]
    timers = [fixed_timer(trials, matching_timer(trials, candidate.score)).mean_ms or 0 for candidate in shown]
    longest = max(1, *timers, *(candidate.score.mean_ms or 0 for candidate in shown))
    screen.print("cut off   mean wait in ms: █ tuned, ░ a fixed timer that cuts off as few", style="bold")
    for candidate, timer in zip(shown, timers, strict=True):
        wait = candidate.score.mean_ms or 0
        bar = ("█" * round(_BAR * wait / longest)).ljust(round(_BAR * timer / longest), "░")
        line = f"{candidate.score.cut_off_rate:>7.1%}   {bar:<{_BAR}} {wait:>5} {timer:>5}"
        screen.print(Text(f"{line}  ← chosen", "bold green") if candidate is chosen else line)

"""`trim`."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from voiceagent.cli.output import complain, console, plain
from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.recording import format as fmt
from voiceagent.recording.folder import check_destination
from voiceagent.recording.reader import Recording
from voiceagent.replay.cutting import Trimmer
from voiceagent.replay.offline import replay
from voiceagent.replay.redaction.proof import Unfaithful, prove
from voiceagent.replay.redaction.redactor import write_redacted


def trim(
    recording: Annotated[Path, typer.Argument(metavar="RECORDING")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    turns: Annotated[str | None, typer.Option(metavar="3-5", help="From 1; all of them if it is left out.")] = None,
    redact: Annotated[
        bool, typer.Option("--redact", help="Keep decisions and timings, but no speech, words, tool data or identity.")
    ] = False,
) -> None:
    """Copy some turns, with the history that they had, into a compact recording that replays."""
    check_destination(output)
    source = Recording(recording)
    source.check_audio()
    if redact and source.header.redacted:
        raise BadInput(f"{source.folder} is redacted already; leave out --redact")
    trimmer = Trimmer(source)
    count = len(trimmer.seams)
    first, last = _range(turns, count) if turns else (1, count)
    with _whole_or_not_at_all(output) as folder:
        if redact:
            with _only(first, last, trimmer, source) as part:
                is_same = _redact(part, folder, source.folder)
        else:
            trimmer.write(first, last, folder)
            is_same = source.header.imported or replay(folder).same
    megabytes = sum(file.stat().st_size for file in output.iterdir()) / 1e6
    console().print(plain(f"{output}: {last - first + 1} of {count} turns, {megabytes:.2f} MB{', redacted' * redact}"))
    if not redact and (retained := _describe_retained_turns(trimmer, first, last, source)):
        complain(
            f"{output} still holds {' and '.join(retained)}."
            " To remove all words and speech, delete it and run this again with --redact.",
            "warning",
        )
    if (source.folder / fmt.ACCEPTED).exists():
        complain("It holds the call as it was recorded, and not what has been accepted since.", "warning")
    if not is_same:
        why = " Redaction is not the cause: with its words it changes in the same way." * redact
        advice = " Try a turn more at either end." * bool(turns)
        complain(f"It does not replay the same: see `voiceagent replay {output}`.{why}{advice}")
        raise typer.Exit(1)


def _describe_retained_turns(trimmer: Trimmer, first: int, last: int, source: Recording) -> list[str]:
    """Return what a copy of turns `first` to `last` holds of the other turns."""
    retained = []
    if first > 1 or source.header.earlier:
        retained.append(f"the words and tool results from before turn {first} (the LLM's history, in {fmt.EVENTS})")
    if last < len(trimmer.seams) and trimmer.seams[last].overlapped is not None:
        retained.append(f"the start of turn {last + 1} (its words and audio, which interrupted the last reply)")
    return retained


def _redact(recording: Recording, folder: Path, name: Path) -> bool:
    write_redacted(recording, folder)
    try:
        return prove(recording, Recording(folder))
    except Unfaithful as error:
        raise VoiceAgentError(f"{name} cannot be redacted faithfully, so nothing was written: {error}") from None


@contextlib.contextmanager
def _only(first: int, last: int, trimmer: Trimmer, source: Recording) -> Iterator[Recording]:
    """These turns still have their words, so they are kept away from the folder that is to be shared."""
    if (first, last) == (1, len(trimmer.seams)):
        yield source
        return
    with tempfile.TemporaryDirectory() as scratch:
        trimmer.write(first, last, Path(scratch), compact=False)
        yield Recording(scratch)


@contextlib.contextmanager
def _whole_or_not_at_all(output: Path) -> Iterator[Path]:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            yield Path(scratch)
            output.mkdir(0o700, exist_ok=True)
            for file in Path(scratch).iterdir():
                file.rename(output / file.name)
    except OSError as error:
        raise VoiceAgentError(f"cannot write {output}: {error.strerror}") from None


def _range(text: str, count: int) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", text.strip())):
        raise BadInput(f"--turns {text}: write it as 3, 3-5 or 3-")
    first, dash, last = match.groups()
    return int(first), int(last or (count if dash else first))

"""The `voiceagent` command. Exit status: 0 fine, 1 a check, a provider or the disk failed, 2 bad input."""

import logging
import os
import signal
import sys
from collections.abc import Callable

import typer

from voiceagent.cli import (
    doctor,
    engines,
    evaluate,
    import_audio,
    probe,
    profiles,
    replay,
    report,
    serve,
    simulate,
    talk,
    trim,
    tune,
)
from voiceagent.cli.output import PlainLog, complain
from voiceagent.cli.standard_streams import configure_standard_streams
from voiceagent.cli.target import is_target
from voiceagent.cli.telemetry import flush_export
from voiceagent.errors import BadInput, VoiceAgentError

app = typer.Typer(
    help="A fast, replayable voice agent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
command: Callable[..., None]
for command in (talk.talk, talk.demo, simulate.simulate, replay.replay, report.report, trim.trim):
    app.command()(command)
app.command("import")(import_audio.import_audio)
app.command("eval")(evaluate.evaluate)
for command in (tune.tune, probe.probe, serve.serve, engines.engines, doctor.doctor, profiles.profiles):
    app.command()(command)

_TAKE_SEVERAL = ("--input", "--against")


def run(words: list[str]) -> int:
    try:
        app(_repeat_options(words), prog_name="voiceagent")
    except VoiceAgentError as error:
        complain(error)
        return 2 if isinstance(error, BadInput) else 1
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
        return 1
    except SystemExit as finished:
        return int(finished.code or 0)
    finally:
        flush_export()
    return 0


def main() -> None:
    logging.getLogger("voiceagent").addHandler(PlainLog())
    logging.getLogger("voiceagent").setLevel(logging.INFO)
    stdout = configure_standard_streams()
    is_terminal = stdout.isatty()
    try:
        # Also in a shell's background job, which inherits an ignored SIGINT: `kill -INT` stops every command.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    stdout.flush()
    if stdout.write_error and not is_terminal:  # closing a terminal is a normal way to end
        status = status or 1
    os._exit(status)  # a download or an engine may still be running in a thread that cannot be stopped


def _repeat_options(words: list[str]) -> list[str]:
    """`--input a b`, as a shell's wildcard gives it, becomes `--input a --input b`."""
    expanded: list[str] = []
    option = None
    for word in words:
        if word.startswith("-"):
            option = word if word in _TAKE_SEVERAL else None
        elif option and expanded[-1] != option and not is_target(word):
            expanded.append(option)
        expanded.append(word)
    return expanded

"""The reference of commands, from what `--help` shows."""

from collections.abc import Iterator

from typer.core import TyperOption
from typer.main import get_command

from manual.source import explained, table
from voiceagent.cli import app


def paragraphs() -> Iterator[str]:
    for name, command in get_command(app).commands.items():
        shown = [parameter for parameter in command.params if not parameter.hidden]
        needed = [_spelled(each) for each in shown if each.required or not isinstance(each, TyperOption)]
        yield f"## `{name}`"
        yield explained(name, command.help)
        yield f"```text\nvoiceagent {' '.join([name, *needed])} [OPTIONS]\n```"
        yield table(["Argument or option", "Meaning"], _rows(name, shown))


def _rows(command: str, parameters: list) -> Iterator[list[str]]:
    for parameter in parameters:
        if not (parameter.help or isinstance(parameter, TyperOption)):  # the command's own help is about it
            continue
        meaning = explained(f"{command} {parameter.opts[0]}", parameter.help)
        default = f" The default is `{parameter.default}`." if parameter.default else ""
        yield [f"`{_spelled(parameter)}`", meaning + default]


def _spelled(parameter) -> str:
    value = parameter.metavar or parameter.name.upper()
    if not isinstance(parameter, TyperOption):
        return value
    flags = "/".join(parameter.opts)
    return flags if parameter.is_flag else f"{flags} {value}"

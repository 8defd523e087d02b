"""The console during `talk --text`: each reply as it is written."""

from collections.abc import Iterator

from rich.text import Text

from voiceagent import events as ev
from voiceagent.cli.output import plain, plain_lines
from voiceagent.cli.view import AGENT, YOU, aside


class TypedView:
    def __init__(self, echoes: bool) -> None:
        """It `echoes` the user's turns where a terminal has not shown them already."""
        self._echoes = echoes
        self._shown = ""
        self._in_a_line = False

    def observe(self, event: ev.Event) -> Iterator[Text]:
        """Pieces of text, with their own line ends."""
        match event:
            case ev.Committed():
                self._shown = ""
                if self._echoes and event.source == "turn":
                    yield Text.assemble(YOU, plain(event.text), "\n")
            case ev.Heard(text=text):
                new, self._shown = text[len(self._shown) :], text
                yield plain_lines(new) if self._in_a_line else Text.assemble(AGENT, plain_lines(new.lstrip()))
                self._in_a_line = True
            case ev.ReplyEnded() | ev.ToolStarted():
                yield from self._end_the_line()
        if line := aside(event):
            yield from self._end_the_line()
            yield line + Text("\n")

    def _end_the_line(self) -> Iterator[Text]:
        if self._in_a_line:
            self._in_a_line = False
            yield Text("\n")

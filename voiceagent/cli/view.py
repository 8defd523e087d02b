"""The console during a call: a live panel on a terminal, plain lines when piped."""

from collections.abc import Iterator

from rich.console import Console, Group
from rich.text import Text

from voiceagent import events as ev
from voiceagent.analysis.summary import furthest_over
from voiceagent.analysis.turns import Turn, Turns, label
from voiceagent.cli.output import COLOURS, plain
from voiceagent.core.conversation import Conversation
from voiceagent.profile import Budget
from voiceagent.turns.activity import Activity

_METER_CELLS = 20
_METER_RANGE_DB = 60
_BAR_CELL_MS = 25
_LONGEST_BAR = 50
_STATE_STYLES = {"listening": "bold green", "thinking": "bold yellow", "speaking": "bold cyan"}
YOU, AGENT = ("you    ", "bold green"), ("agent  ", "bold cyan")


def aside(event: ev.Event) -> Text | None:
    """The line for what happens beside the words."""
    match event:
        case ev.ToolEnded(call=call, result=result):
            return plain(f"tool   {call.name}({call.arguments}): {result[:200]}", "dim")
        case ev.Notice(level=level, text=text):
            return Text.assemble((f"{level}: ", "bold red" if level == "error" else "bold yellow"), plain(text))
    return None


class CallView:
    def __init__(self, conversation: Conversation, turns: Turns, console: Console, budget: Budget) -> None:
        """`turns` sees each event before this does."""
        self._turns = turns
        self._conversation = conversation
        self._bars = console.is_terminal
        self._budget = budget
        self._call = Activity()
        self._partial = ""
        self._latency: list[Text] = []

    def observe(self, event: ev.Event) -> Iterator[Text]:
        """Update the panel, and yield the lines that are now final."""
        self._call.observe(event)
        match event:
            case ev.Transcript(text=text):
                self._partial = text
            case ev.TurnDismissed(text=text, reason=reason):
                self._partial = ""
                if text and not event.kept:
                    yield Text.assemble(YOU, plain(f"{text} ({reason})", "dim"))
            case ev.Committed(turn=turn, text=text):
                self._partial = ""
                if turn is not None:
                    yield Text.assemble(YOU, plain(text))
            case ev.PlaybackStarted():
                if self._turns.turns and event in self._turns.turns[-1].events:
                    self._latency = list(self._latency_lines(self._turns.turns[-1]))
            case ev.ReplyEnded(heard=heard, interrupted=interrupted):
                latency, self._latency = self._latency, []
                if heard or latency:
                    yield Text.assemble(AGENT, plain(heard), (" [interrupted]" if interrupted else "", "dim"))
                yield from latency
            case ev.KeyPressed(key=key):
                yield plain(f"key    {key}", "dim")
        if line := aside(event):
            yield line

    def __rich__(self) -> Group:
        call = self._call
        state = "listening" if call.turn_open or not call.replying else "speaking" if call.audible else "thinking"
        lit = round(_METER_CELLS * max(0, 1 + self._conversation.level_db / _METER_RANGE_DB))
        meter = Text.assemble(("▮" * lit, "green"), ("▯" * (_METER_CELLS - lit), "dim"))
        status = Text.assemble(meter, (f"  {state}", _STATE_STYLES[state]), ("  Ctrl-C ends", "dim"))
        agent = [Text.assemble(AGENT, plain(call.heard))] if call.heard else []
        user = [Text.assemble(YOU, plain(self._partial, "italic"))] if self._partial else []
        return Group(*agent, *self._latency, *user, Text(), status)

    def _latency_lines(self, turn: Turn) -> Iterator[Text]:
        if (latency := turn.latency_ms) is None:
            return
        stages = {stage: ms for stage, ms in turn.stages_ms.items() if ms}
        line = Text.assemble("       ", (f"{latency} ms ", "bold"))
        if self._bars:
            cell = max(_BAR_CELL_MS, latency / _LONGEST_BAR)
            line.append_tokens(("█" * round(ms / cell), COLOURS[stage]) for stage, ms in stages.items())
            line.append(" ")
        if latency > self._budget.total_ms:
            worst = label(furthest_over([(turn.stages_ms, self._budget)]) or "")
            line.append(f"over the {self._budget.total_ms} ms budget, most in {worst}", "dim")
        yield line
        yield Text("       ") + Text(", ").join(Text(f"{label(s)} {ms}", COLOURS[s]) for s, ms in stages.items())

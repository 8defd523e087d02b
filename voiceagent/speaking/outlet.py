"""Where a reply's words go: to a voice, or to a reader as they were written."""

from collections.abc import Callable
from typing import Protocol

from voiceagent import events as ev
from voiceagent.audio.ports import Played
from voiceagent.steps import Steps, Task, Wakeup
from voiceagent.text.speakable import joined


class Outlet(Protocol):
    """Starts held: nothing gets out before `resume`."""

    text: str  # all that it has accepted

    @property
    def caught_up(self) -> bool:
        """Whether all of `text` has got out."""

    async def run(self) -> None:
        """Until all has been passed on after `finish`."""

    def write(self, text: str, at: float) -> None:
        """What is to be said of one token."""

    def end_round(self, rest: str, cut_short: bool) -> None:
        """The LLM's answer is over."""

    def break_off(self) -> None:
        """The LLM's answer has failed."""

    def recite(self, text: str) -> None: ...

    def rest(self) -> None:
        """The reply has waited for a tool since the round ended. That time is no part of a gap."""

    def finish(self) -> None: ...

    def resume(self) -> None: ...

    def pause(self) -> None: ...

    def truncate(self, seconds: float) -> None: ...

    def on_played(self, played: Played) -> None: ...


def written_on(text: str, more: str, round_start: int) -> str:
    if len(text) > round_start:
        return text + more
    return joined(text, more.lstrip()) if more.strip() else text


class Writing:
    """The outlet of a reply that never sounds. What has been passed on counts as heard."""

    def __init__(self, reply: int, emit: Callable[[ev.Event], None], steps: Steps) -> None:
        self.text = ""
        self._steps = steps
        self._reply = reply
        self._emit = emit
        self._held = True
        self._finished = False
        self._passed_on = self._round_start = self._rounds = 0
        self._changed = Wakeup(steps, Task.OUTLET)

    @property
    def caught_up(self) -> bool:
        return self._passed_on == len(self.text)

    async def run(self) -> None:
        await self._changed.until(lambda: self._finished and not self._held)
        self._emit(ev.PlaybackFinished(self._steps.now, self._reply, self.text))

    def write(self, text: str, at: float) -> None:
        self.text = written_on(self.text, text, self._round_start)
        self._pass_on()

    def end_round(self, rest: str, cut_short: bool) -> None:
        self.write(rest, self._steps.now)
        self.break_off()

    def break_off(self) -> None:
        if written := self.text[self._round_start :].strip():
            self._emit(ev.ChunkReady(self._steps.now, self._reply, self._rounds, written))
            self._rounds += 1
        self._round_start = len(self.text)

    def recite(self, text: str) -> None:
        self.end_round(text, cut_short=False)

    def rest(self) -> None:
        """Text has no gaps."""

    def finish(self) -> None:
        self._finished = True
        self._changed.wake()

    def resume(self) -> None:
        self._held = False
        self._pass_on()
        self._changed.wake()

    def pause(self) -> None:
        self._held = True

    def truncate(self, seconds: float) -> None:
        """Text has no seconds."""

    def on_played(self, played: Played) -> None:
        """Nor is it played."""

    def _pass_on(self) -> None:
        if not (self._held or self.caught_up):
            self._passed_on = len(self.text)
            self._emit(ev.Heard(self._steps.now, self._reply, self.text, False))

"""Obeys the floor's decisions about replies: starts each, and pauses, resumes and ends it."""

from functools import partial

from anyio.abc import TaskGroup

from voiceagent import events as ev
from voiceagent.answering.reply import Means, Reply
from voiceagent.audio.ports import Played, Speaker
from voiceagent.providers.clip import StoredApology
from voiceagent.providers.protocols import TTS
from voiceagent.speaking.outlet import Outlet, Writing
from voiceagent.speaking.playback_gaps import CUE_REPLY_ID
from voiceagent.speaking.voice import Voice
from voiceagent.turns.history import PLEASE_SPEAK, with_note


class Replies:
    def __init__(self, means: Means, tts: TTS, speaker: Speaker, tasks: TaskGroup) -> None:
        self._means = means
        self._tts = tts
        self._speaker = speaker
        self._tasks = tasks
        self._reply: Reply | None = None  # or draft
        self._last_committed: Reply | None = None

    @property
    def caught_up(self) -> bool:
        return not self._reply or self._reply.outlet.caught_up

    def on_played(self, played: Played) -> None:
        if self._reply and played.reply in (self._reply.id, CUE_REPLY_ID):
            self._reply.outlet.on_played(played)

    def observe(self, event: ev.Event) -> None:
        match self._reply, event:
            case _, ev.DraftStarted():
                self._start(event)
            case Reply() as reply, ev.Committed() | ev.Resumed():
                self._last_committed = reply
                reply.resume()
            case _, ev.Truncated(reply=id, seconds=seconds) if self._last_committed and self._last_committed.id == id:
                self._last_committed.outlet.truncate(seconds)
            case Reply() as reply, ev.SayRequested() | ev.PromptRequested() | ev.HangUpRequested():
                reply.followed = True
            case Reply() as reply, ev.Interjected(text=text):
                reply.outlet.rest()
                reply.outlet.recite(text)
            case Reply() as reply, ev.Paused():
                reply.pause()
            case Reply() as reply, ev.DraftDropped() | ev.ReplyEnded():
                self._reply = None
                reply.cancel()

    def _start(self, draft: ev.DraftStarted) -> None:
        self._reply = reply = Reply(draft, self._outlet(draft), self._means)
        history = self._means.history
        match draft.source:
            case "turn":
                compose = partial(reply.answer_turn, history.with_turn(draft.text))
            case "prompt":
                note = draft.text or ("" if history.awaits_answer else PLEASE_SPEAK)
                compose = partial(reply.answer, with_note(history.messages, note), draft.at)
            case "say" | "apology" | "clip":
                compose = partial(reply.recite, draft.text)
        self._tasks.start_soon(reply.run, compose)

    def _outlet(self, draft: ev.DraftStarted) -> Outlet:
        emit, profile, steps = self._means.host.submit, self._means.profile, self._means.steps
        if draft.written:
            return Writing(draft.reply, emit, steps)
        if draft.source == "clip":
            return Voice(draft.reply, profile, StoredApology(), self._speaker, emit, steps, whole=True)
        return Voice(draft.reply, profile, self._tts, self._speaker, emit, steps)

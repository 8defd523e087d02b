"""Who holds the floor. Stamped events go in and decisions come out; there is no clock, task or I/O here.

Theory of operation. The user's side is in one of four states:

    Silent ─speech─► Speaking ─pause─► Recognising ─final─► Waiting ─deadline─► Silent
                        ▲                   │                  │
                        └──────speech───────┴──────────────────┘

The agent's side is just the committed reply, if there is one. That reply is paused whenever the user's side is
not Silent. Real words end it; after a cough or an "mm-hm" the deadline resumes it. With no reply in the way,
Waiting starts a draft, the deadline commits it, and more speech drops it. Words that begin as the reply does, or
before it, show that the user was cut off: the two parts are joined, and the next waits are longer.

Speech that no turn can take, over an uninterruptible reply or past the longest turn, is pending: a turn opens for it
later, with its original onset.

Between turns the agent works through its agenda. While the floor is held, a turn that ends is kept, and is answered
when the hold is lifted. Once the agent is asked to hang up it stops listening, and closes when all is said. A served
client may take over either half of turn-taking: then a turn gets no reply by itself, or speech pauses none.

Time passes only through `advance`. Call it with each event's stamp before `handle`, and at `deadline`.
"""

import math
from dataclasses import replace

from voiceagent import events as ev
from voiceagent.profile import Profile
from voiceagent.turns.agenda import Agenda, Remark
from voiceagent.turns.earlier import Manners
from voiceagent.turns.endpointing import Verdict
from voiceagent.turns.evidence import Witness
from voiceagent.turns.overlap import classify_overlap
from voiceagent.turns.pending_speech import PendingSpeechTracker, get_split_window_s, is_retracted
from voiceagent.turns.reading import Reader
from voiceagent.turns.states import OpenTurn, Recognising, Replying, Silent, Speaking, UserSide, Waiting, covers_speech

type Decisions = list[ev.Decision]

ASR_DEADLINES = 4  # recognition fails over, or gives up, well before this many have passed
_LONGEST_GOODBYE_S = 60
_REACTION_S = 0.4  # someone who speaks this soon into a reply is not reacting to it
_ECHO_UNKNOWN_S = 0.4  # speech over the first reply may be noticed this much later
LATEST_GOING_ON_S = _REACTION_S + _ECHO_UNKNOWN_S  # into a reply; later speech never joins the turn before it
_LONGEST_BREATH_S = 1.5  # after the commit; later speech is a new turn, even if the reply is slow
_LEAST_PATIENCE, _MOST_PATIENCE = 0.2, 3  # in cut-offs
_PATIENCE_KEPT = 0.8  # each turn
_MOST_KEPT_CHARS = 16_000
_CLOSING_KEYS = ("#", "")  # the second is its placeholder in a redacted recording


class Floor:
    def __init__(self, profile: Profile, manners: Manners | None = None) -> None:
        manners = manners or Manners()
        self.state: UserSide = Silent()
        self.reply: Replying | None = None
        self.agenda = Agenda(profile.apology, profile.language)
        self.reader = Reader(profile)  # the replay of a redacted recording has its own
        self._profile = profile
        self._turns, self._replies = manners.turns, manners.replies  # so far, which gives each its id
        self._close_by = math.inf
        self._held, self._written = manners.held, manners.written
        self._answers, self._interrupts = manners.answers, manners.interrupts
        self.kept = manners.kept  # the turns that ended while they could not be answered
        self._witness = Witness(manners.asked)
        self._pending = PendingSpeechTracker()
        self._last_chunk = ""  # of the reply or draft
        self._cut_offs = manners.cut_offs  # recent ones
        self._reaction_s = _REACTION_S if manners.has_sounded else LATEST_GOING_ON_S

    @property
    def manners(self) -> Manners:
        """Between turns."""
        ids = self._turns, self._replies
        has_sounded, asked = self._reaction_s == _REACTION_S, self._witness.asked
        turn_taking = self._answers, self._interrupts
        return Manners(*ids, self._cut_offs, has_sounded, asked, self._written, self._held, self.kept, *turn_taking)

    @property
    def deadline(self) -> float:
        match self.state:
            case Speaking(turn):
                return turn.limit
            case Recognising(deadline=deadline) | Waiting(deadline=deadline):
                return deadline
        return min(self._close_by, self._pending.deadline)

    def advance(self, now: float) -> Decisions:
        decisions = self._open_pending_turn(now)
        while self.deadline <= now:
            decisions += self._expire(now) + self._open_pending_turn(now)
        if self.state == Silent():
            decisions += self._speak_up(now)
        if self._closing and not self.reply:
            decisions += self._close(now, "all is said")
        return decisions

    def handle(self, event: ev.Event) -> Decisions:
        self._witness.observe(event)
        self.agenda.observe(event)
        self._pending.observe(event)
        if isinstance(event, ev.ChunkReady):
            self._last_chunk = event.text
        decisions = self._on_request(event) if isinstance(event, ev.Request) else self._on_reply(event)
        return decisions + self._on_user(event) + self.advance(event.at)

    def hang_up(self, now: float) -> Decisions:
        dropped = self._drop_draft(now, "hung up")
        self.state, self._close_by, self._held = Silent(), math.inf, True
        self.agenda.remarks.clear()
        self._pending.clear()
        return dropped + self._end_reply(now, "hung_up", "hung up")

    @property
    def _closing(self) -> bool:
        return self._close_by < math.inf

    @property
    def listening(self) -> bool:
        """Whether new speech would open a turn that can pause the reply."""
        return self._accepts_speech and (isinstance(self.state, Silent) or not self.state.turn.is_continuation)

    @property
    def _accepts_speech(self) -> bool:
        if self._closing or not self.reply:
            return not self._closing
        return self.reply.interruptible and (self._profile.interruptions.enabled or not self.reply.audible)

    def _on_user(self, event: ev.Event) -> Decisions:
        now = event.at
        match self.state, event:
            case Speaking(turn), ev.SpeechStopped() if is_retracted(turn.onset, event):
                self._recover(turn)
                return self._dismiss(turn, now, "noise or talk in the background")

            case Speaking(turn), ev.SpeechStopped(speech_end=speech_end):
                turn = turn.discard_background(speech_end) if event.background else turn
                return self._request_final(turn, speech_end, now, forced=False)

            case Recognising(turn) | Waiting(turn), ev.SpeechStarted() if now < turn.limit:
                dropped = self._drop_draft(now, "the user went on")
                self.state = Speaking(turn)
                return [*dropped, ev.TurnContinued(now, turn.id, reason="the user went on")]

            case Silent() | Recognising() | Waiting(), ev.SpeechStarted(onset=onset):
                self._pending.add_onset(onset, is_continuation=self.state != Silent())

            case Recognising(turn, end) | Waiting(turn, end), ev.Transcript(final=True) if event.turn == turn.id:
                return self._accept_final(turn, event, end)

            case Recognising(turn, speech_end), ev.TranscriptFailed() if event.turn == turn.id:
                return self._do_without_final(turn, speech_end, now)

            case (Speaking(turn) | Waiting(turn)) as state, ev.TranscriptFailed() if event.turn == turn.id:
                self.state = replace(state, turn=replace(turn, deaf=True))

            case (Speaking(turn) | Recognising(turn)) as state, ev.Transcript(text=text) if event.turn == turn.id:
                turn = turn.add_partial(event)
                turn, decisions = self._judge_overlap(turn, text, event.confidence, now, is_partial=True)
                self.state = replace(state, turn=turn)
                return decisions
        return []

    def _on_request(self, request: ev.Request) -> Decisions:
        now = request.at
        match self.reply, request:
            case _, ev.StopRequested():
                return self._end_reply(now, "cancelled", "cancelled")

            case Replying(interruptible=False), ev.ReplyRequested(text=text):
                self._keep(text)

            case _, ev.ReplyRequested(text=text) if not self._closing:
                self._keep(text)  # it is answered as soon as nothing is in the way
                cleared = self._end_reply(now, "cancelled", "cancelled") + self._give_up_turn(now, "typed")
                return cleared + ([] if self._held else self._answer_kept(now, "typed"))

            case _, ev.HangUpRequested():
                self._close_by = min(self._close_by, now + _LONGEST_GOODBYE_S)
                return self._give_up_turn(now, "hanging up")

            case _, ev.HoldRequested(held=held):
                self._held = held
                return self._draft_if_free(now, "the floor is free")

            case _, ev.TurnTakingChanged():
                self._answers, self._interrupts = request.answers, request.interrupts

            case _, ev.OutputChanged(written=written):
                self._written = written
                return self._draft_again(now, "the output changed")

            case _, ev.MessageAdded(role="system", at_once=True) | ev.ToolsOffered(at_once=True):
                return self._draft_again(now, "the instructions or tools changed")

            case _, ev.HistoryReplaced():
                return self._draft_again(now, "history changed")

            case Replying() as reply, ev.KeysAwaited(waiting=True) | ev.HandedOff() | ev.TransferRequested():
                self.reply = replace(reply, gives_way=reply.calling)

            case Replying(source="say", audible=True), ev.KeyPressed(key=key) if (
                self.listening and key not in _CLOSING_KEYS
            ):
                return self._end_reply(now, "barge_in", "a key was pressed")
        return []

    def _on_reply(self, event: ev.Event) -> Decisions:
        reply = self.reply
        if not reply or getattr(event, "reply", None) != reply.id:
            return []
        match event:
            case ev.PlaybackStarted():
                early_until = min(reply.early_until, event.audible + self._reaction_s)
                self.reply = replace(reply, audible_at=event.audible, early_until=early_until)
                self._reaction_s = _REACTION_S
            case ev.PlaybackFinished():
                self.agenda.follow_up(reply.id)
                return self._end_reply(event.at, "finished", "finished")
            case _:
                self.reply = reply.apply_event(event)
        return []

    def _expire(self, now: float) -> Decisions:
        match self.state:
            case Speaking(turn):
                split_window_s = get_split_window_s(self._profile.endpointing.max_turn_s)
                self._pending.add_onset(now - split_window_s, is_continuation=True)
                return self._request_final(turn, now, now, forced=True)
            case Recognising(turn, speech_end):
                return self._do_without_final(turn, speech_end, now)
            case Waiting(turn, reason=reason) if turn.deaf and not turn.final:  # it may have been "stop"
                cause = "speech that could not be recognised"
                ended = self._end_reply(now, "barge_in", cause) if turn.interrupts else []
                self.agenda.apologise()
                return ended + self._dismiss(turn, now, reason)
            case Waiting(turn, reason=reason) if not self._is_a_turn(turn, turn.final):
                self._recover(turn)
                return self._dismiss(turn, now, reason)
            case Waiting(turn) if not self._answers:
                return self._give_up_turn(now, "no reply is asked for", kept=True)
            case Waiting(turn) if self._held or self.reply:
                dropped = self._drop_draft(now, "the floor is held")
                self._keep(turn.final)
                return dropped + self._dismiss(turn, now, "the floor is held", kept=True)
            case Waiting() as waiting:
                return self._commit(waiting, now)
        return self._close(now, "the goodbye took too long")

    # The user's side

    def _open_pending_turn(self, now: float) -> Decisions:
        self._pending.set_blocked(not self._accepts_speech, now)
        if self.state != Silent() or self._closing or not (speech := self._pending.take(now)):
            return []
        turn = OpenTurn(
            self._new_turn(),
            now + self._profile.endpointing.max_turn_s,
            speech.onset,
            interrupts=self._interrupts and not speech.is_continuation,
            is_continuation=speech.is_continuation,
            awaits_reply=bool(self.reply and self.reply.is_stalled(speech.onset, self._last_chunk)),
            overdue_request=self.reply.get_overdue_request(speech.onset) if self.reply else "",
        )
        self.state = Speaking(turn)
        paused = [ev.Paused(now, self.reply.id, reason="speech")] if self.reply and turn.interrupts else []
        opened = ev.TurnOpened(now, turn.id, speech.onset, reason="speech")
        self._witness.observe(opened)
        if not speech.stop:
            return [*paused, opened]
        self._witness.observe(speech.stop)
        return [*paused, opened, *self._on_user(replace(speech.stop, at=now))]

    def _is_a_turn(self, turn: OpenTurn, text: str) -> bool:
        """Words that may interrupt, and have not ended the reply, were only a backchannel."""
        if self.reply and not turn.is_continuation and (turn.interrupts or self.reader.gist(text).acknowledges):
            return False
        return bool(text)

    def _request_final(self, turn: OpenTurn, speech_end: float, now: float, forced: bool) -> Decisions:
        self.state = Recognising(turn, speech_end, deadline=now + ASR_DEADLINES * self._profile.asr.timeout_s)
        reason = "the turn is too long" if forced else "pause"
        requested = ev.FinalRequested(now, turn.id, speech_end, forced, reason=reason)
        return [requested, *self._do_without_final(turn, speech_end, now)] if turn.deaf else [requested]

    def _accept_final(self, turn: OpenTurn, final: ev.Transcript, speech_end: float) -> Decisions:
        """Start the endpoint wait. A confident partial replaces an empty final."""
        partial = turn.confident_partial
        turn = replace(turn, heard_until=final.until, confident_partial=None)
        if partial and not final.text and not self.reader.gist(partial.text).is_stock_phrase:
            if turn.final or covers_speech(partial.until, speech_end):
                final = replace(final, text=partial.text, confidence=partial.confidence)
            elif not self.reply:
                turn = replace(turn, recovery="apology")
        return self._wait(turn, final.text, speech_end, final.at, final)

    def _recover(self, turn: OpenTurn) -> None:
        """Make the agent speak after a turn whose words the recogniser withdrew."""
        if turn.recovery == "retry" and self._answers:
            self.kept = self.kept or ""  # history is answered as it stands
        elif turn.recovery:
            self.agenda.apologise()

    def _do_without_final(self, turn: OpenTurn, speech_end: float, now: float) -> Decisions:
        if not covers_speech(turn.heard_until, speech_end):
            turn = replace(turn, partial="", final="")
        return self._wait(replace(turn, deaf=True), turn.partial, speech_end, now)

    def _wait(
        self, turn: OpenTurn, heard: str, speech_end: float, now: float, final: ev.Transcript | None = None
    ) -> Decisions:
        text = heard or turn.final  # a noise after the words must not erase them
        draft = self.state.draft if isinstance(self.state, Waiting) and text == turn.final else None
        decisions = [] if draft else self._drop_draft(now, "the transcript changed")
        if heard:
            turn, ended = self._judge_overlap(turn, text, final.confidence if final else None, now)
            decisions += ended
        verdict = self._judge_pause(turn, text, final, now)
        reason = f"no final transcript; {verdict.reason}" if turn.deaf else verdict.reason
        deadline = speech_end + verdict.wait
        decisions.append(ev.DeadlineSet(now, turn.id, deadline, verdict.going_on, reason=reason))
        self.state = Waiting(replace(turn, partial=text, final=text), speech_end, deadline, reason, draft)
        return decisions + self._draft_if_free(now, "pause")

    def _judge_pause(self, turn: OpenTurn, text: str, final: ev.Transcript | None, now: float) -> Verdict:
        if not self._is_a_turn(turn, text):
            return Verdict(self._profile.interruptions.resume_ms / 1000, "backchannel" if text else "no words")
        if now >= turn.limit:
            return Verdict(0, "the turn is too long")
        patience_s = self._cut_offs * self._profile.endpointing.patience_ms / 1000
        return self.reader.judge(self._witness.evidence(text, final), patience_s, now)

    def _judge_overlap(
        self, turn: OpenTurn, text: str, confidence: float | None, now: float, is_partial: bool = False
    ) -> tuple[OpenTurn, Decisions]:
        """End the reply if `text` calls for it. Return the updated turn, and the decisions."""
        reply = self.reply
        if not reply or not (turn.interrupts or (turn.is_continuation and self._interrupts and self._accepts_speech)):
            return turn, []
        if not (interruption := classify_overlap(self.reader, reply, turn, text, confidence, is_partial)):
            return turn, []
        ending, reason, too_soon = interruption
        if too_soon:
            self._cut_offs = min(self._cut_offs + 1, _MOST_PATIENCE)
        if ending == "barge_in":
            is_unanswered = reply.source == "turn" and (too_soon or not reply.heard)
            turn = replace(turn, recovery="retry" if is_unanswered else "apology")
        return turn, self._end_reply(now, ending, reason, too_soon)

    def _dismiss(self, turn: OpenTurn, now: float, reason: str, kept: bool = False) -> Decisions:
        self.state = Silent()
        if turn.is_continuation and not turn.final and now >= turn.limit:  # an endless sound with no words
            self._pending.clear()
        dismissed = ev.TurnDismissed(now, turn.id, turn.final, kept, reason=reason)
        if self.reply and turn.interrupts:
            return [dismissed, ev.Resumed(now, self.reply.id, reason=reason)]
        return [dismissed]

    def _give_up_turn(self, now: float, reason: str, kept: bool = False) -> Decisions:
        if isinstance(self.state, Silent):
            return []
        return self._drop_draft(now, reason) + self._dismiss(self.state.turn, now, reason, kept)

    def _keep(self, text: str) -> None:
        self.kept = self._with_kept(text)

    def _with_kept(self, text: str) -> str:
        return f"{self.kept[-_MOST_KEPT_CHARS:]} {text}".strip() if self.kept else text

    # The agent's side

    def _draft(self, waiting: Waiting, now: float, reason: str) -> Decisions:
        id, text = self._new_reply(), self._with_kept(waiting.turn.final)
        self.state = replace(waiting, draft=id)
        return [ev.DraftStarted(now, id, waiting.turn.id, text, "turn", self._written, reason=reason)]

    def _draft_if_free(self, now: float, reason: str) -> Decisions:
        if not isinstance(self.state, Waiting) or self.state.draft or self.reply or self._held or not self._answers:
            return []
        return self._draft(self.state, now, reason) if self.state.turn.final and self._profile.lookahead.draft else []

    def _drop_draft(self, now: float, reason: str) -> Decisions:
        if isinstance(self.state, Waiting) and self.state.draft:
            return [ev.DraftDropped(now, self.state.draft, reason=reason)]
        return []

    def _draft_again(self, now: float, reason: str) -> Decisions:
        if isinstance(self.state, Waiting) and self.state.draft:
            return self._drop_draft(now, reason) + self._draft(self.state, now, reason)
        return []

    def _commit(self, waiting: Waiting, now: float) -> Decisions:
        id, turn = waiting.draft or self._new_reply(), waiting.turn
        about = now, id, turn.id, self._with_kept(turn.final)
        self.state, self.kept = Silent(), None
        self.reply = Replying(id, early_until=now + _LONGEST_BREATH_S, request=turn.final)
        self.agenda.drop_apologies()  # it is too late for them
        if self._cut_offs > _LEAST_PATIENCE:
            self._cut_offs *= _PATIENCE_KEPT
        else:
            self._cut_offs = 0
        commit = ev.Committed(*about, "turn", self._written, reason=waiting.reason)
        return [commit] if waiting.draft else [ev.DraftStarted(*about, "turn", self._written, reason="commit"), commit]

    def _speak_up(self, now: float) -> Decisions:
        """While the user is silent."""
        if self.reply:
            return self._interject(self.reply, now) if self.reply.gives_way else []
        if self.agenda.remarks:
            remark = self.agenda.remarks.popleft()
            return self._begin(remark, None, now, reason=remark.source)
        if self.kept is not None and not (self._held or self._closing):
            return self._answer_kept(now, "it was kept until now")
        return []

    def _answer_kept(self, now: float, reason: str) -> Decisions:
        text, self.kept = self.kept or "", None
        return self._begin(Remark("turn", text), self._new_turn(), now, reason)

    def _begin(self, remark: Remark, turn: int | None, now: float, reason: str) -> Decisions:
        self.reply = Replying(self._new_reply(), remark.source, remark.interruptible)
        about = now, self.reply.id, turn, remark.text, remark.source, self._written
        return [ev.DraftStarted(*about, reason=reason), ev.Committed(*about, remark.ticket, reason=reason)]

    def _interject(self, reply: Replying, now: float) -> Decisions:
        sayings = self.agenda.take_sayings()
        if not all(saying.interruptible for saying in sayings):
            self.reply = replace(reply, interruptible=False)
        return [ev.Interjected(now, reply.id, s.text, s.ticket, reason="a tool waits") for s in sayings]

    def _end_reply(self, now: float, ending: ev.ReplyEnding, reason: str, too_soon: bool = False) -> Decisions:
        reply, self.reply = self.reply, None
        if not reply:
            return []
        ended = ev.ReplyEnded(now, reply.id, reply.heard, ending != "finished", too_soon, ending, reason=reason)
        self._witness.observe(ended)
        return [ended]

    def _new_turn(self) -> int:
        self._turns += 1
        return self._turns

    def _new_reply(self) -> int:
        self._replies += 1
        return self._replies

    def _close(self, now: float, reason: str) -> Decisions:
        return [*self.hang_up(now), ev.Closed(now, reason=reason)]

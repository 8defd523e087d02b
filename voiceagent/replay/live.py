"""Speaks a recording's turns to real providers, in real time, waiting for each reply as the user did."""

import bisect
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
import numpy as np

from voiceagent import events as ev
from voiceagent.agent import Agent
from voiceagent.answering.role import Hooks, Host
from voiceagent.answering.tools import normalised
from voiceagent.audio.frames import Samples
from voiceagent.core.conversation import Identity
from voiceagent.errors import BadInput, RequestFailed
from voiceagent.hearing.listener import Listener
from voiceagent.recording.reader import Recording
from voiceagent.replay.answers import recorded_result
from voiceagent.replay.asked import Asked, Requests
from voiceagent.replay.changes import Change
from voiceagent.replay.failures import find_new_failures
from voiceagent.replay.notes import RecordedNotes
from voiceagent.replay.result import Replay
from voiceagent.replay.spool import without_audio
from voiceagent.replay.what_if import find_untried_settings
from voiceagent.transports.caller import Caller, Line
from voiceagent.turns.activity import Activity
from voiceagent.wiring import Visit, wire

_LEAD_S = 0.25  # of audio kept before a turn's onset
_SOFT_START_S = 0.07  # of that, even over echo
_TAIL_S = 0.2
_ASKED_AGAIN = (ev.SayRequested, ev.PromptRequested, ev.HangUpRequested, ev.MessageAdded, ev.ToolsOffered, ev.HandedOff)


@dataclass
class _Span:
    start: float
    end: float
    after_s: float | None = None
    into_reply_s: float | None = None
    frames: list[Samples] = field(default_factory=list)


class _RecordedTools:
    """No function is run: a call gets the result that the same call got, and asks what that one asked."""

    def __init__(self, recording: Recording, requests: Requests) -> None:
        self.tools = next((event.tools for event in recording.events if isinstance(event, ev.ToolsOffered)), ())
        self._requests = requests
        self._ended = [event for event in recording.events if isinstance(event, ev.ToolEnded)]

    async def run(self, call: ev.ToolCall, host: Host) -> str:
        if not (same := [ended for ended in self._ended if normalised(ended.call) == normalised(call)]):
            raise RequestFailed("the recording has no result for these arguments")
        if same[1:]:
            self._ended.remove(same[0])
        for _, request in _asked_again(self._requests.take(same[0])):
            host.submit(replace(request, at=anyio.current_time()))
        return recorded_result(same[0])


async def replay_live(recording: Recording, agent: Agent, tolerance_ms: float, record: Path | None) -> Replay:
    if any(isinstance(event, ev.ReplyRequested) for event in recording.events):
        raise BadInput(f"{recording.folder} has typed turns, and --live replays only speech; replay it without.")
    script = list(_script(recording))
    caller = Caller(line for _, line in script)
    requests, notes = Requests(recording.events), RecordedNotes(recording.events)
    hooks = Hooks(before_reply=notes.most_alike if notes else None)
    tools = _RecordedTools(recording, requests)
    assembly = replace(agent.assembly, role=replace(agent.assembly.role, toolset=tools, hooks=hooks, mcp=()))
    identity = Identity(recording.header.caller, query_params=recording.header.query_params)
    visit = Visit(identity, record=record, repeats=recording.header)
    unasked = deque(_besides_the_opening(requests.free, recording))

    events: list[ev.Event] = []
    async with assembly.loaded(), wire(assembly.setup, caller, visit) as wired:
        turns = 0
        while True:
            while unasked and unasked[0][0] <= turns:
                wired.graph.dispatcher.submit(replace(unasked.popleft()[1], at=anyio.current_time()))
            if not (latest := await anext(wired.conversation, None)):
                break
            events.append(without_audio(latest))
            if isinstance(latest, ev.Committed) and latest.source == "turn":
                turns += 1

    def recorded_time(time: float) -> float:
        if not caller.spoken:
            return recording.header.clock
        line = max(0, bisect.bisect(caller.spoken, time, key=lambda spoken: spoken[0]) - 1)
        return script[line][0] + time - caller.spoken[line][0]

    failures = [replace(each, at=recorded_time(each.at)) for each in find_new_failures(recording, events)]
    untried = [] if recording.header.imported else find_untried_settings(recording, assembly.profile, live=True)
    result = Replay(recording, assembly.profile, events, tolerance_ms, None, [*untried, *failures], recorded_time)
    if recording.header.imported:
        result.changes = list(_seen_from_outside(result.changes))
    return result


def _seen_from_outside(changes: Iterable[Change]) -> Iterator[Change]:
    """Another agent has its own words, and its stages are unknown."""
    for change in changes:
        if change.what == "turn":
            yield change
        elif change.what == "latency_ms":
            yield replace(change, reason="")


def _asked_again(recorded: Iterable[Asked]) -> Iterator[tuple[int, ev.Request]]:
    """Each after so many of the user's turns."""
    for asked in recorded:
        yield from ((asked.turns, request) for request in asked.requests if isinstance(request, _ASKED_AGAIN))


def _besides_the_opening(free: Iterable[Asked], recording: Recording) -> Iterator[tuple[int, ev.Request]]:
    """The agent offers its first tools, and says its greeting, by itself."""
    own: set[type] = {ev.ToolsOffered, ev.SayRequested} if recording.profile.greeting else {ev.ToolsOffered}
    for turns, request in _asked_again(free):
        if type(request) in own:
            own.remove(type(request))
        else:
            yield turns, request


def _was_nobody(span: _Span, stopped: ev.SpeechStopped) -> bool:
    return stopped.background and stopped.speech_end < span.start + _LEAD_S


def _script(recording: Recording) -> Iterator[tuple[float, Line]]:
    """Each sound that opened a turn, backchannels too, with its recorded start and its cue."""
    spans: list[_Span] = []
    call = Activity()
    for event in recording.events:
        call.observe(event)
        if isinstance(event, ev.TurnOpened):
            last_end = spans[-1].end if spans else -math.inf
            span = _Span(max(event.onset - _LEAD_S, last_end), event.at)
            if call.audible is not None:
                span.into_reply_s = max(0, span.start - call.audible)
            elif call.replying and spans:  # the user went on before the reply was heard
                span.after_s = span.start - last_end
            spans.append(span)
        elif isinstance(event, ev.FinalRequested) and spans:
            spans[-1].end = event.speech_end + _TAIL_S
        elif isinstance(event, ev.ReplyEnded) and event.too_soon and spans[1:]:  # the pause was the user's own
            spans[-1].after_s, spans[-1].into_reply_s = spans[-1].start - spans[-2].end, None
        elif call.turn_open and isinstance(event, ev.SpeechStopped) and _was_nobody(spans[-1], event):
            spans.pop()

    # Through the echo filter, or the old replies would be spoken along with the user.
    listener = Listener(recording.profile)
    for at, block in recording.captures():
        for frame in listener.process(block, at):
            index = bisect.bisect(spans, frame.end, key=lambda span: span.start) - 1
            if index >= 0 and frame.end <= spans[index].end:
                is_old_reply = frame.may_be_echo and frame.end < spans[index].start + _LEAD_S - _SOFT_START_S
                spans[index].frames.append(0 * frame.samples if is_old_reply else frame.samples)
    for span in spans:
        if span.frames:
            yield span.start, Line(np.concatenate(span.frames), span.after_s, span.into_reply_s)

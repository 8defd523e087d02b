"""The conversation as a Realtime client knows it: a list of items, which it may read and change.

History joins its messages and has no ids. So once a client has changed the list, history is made from it again. The
list therefore also holds what the client is not shown: the agent's own tool calls, and turns that its program made.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from voiceagent import events as ev
from voiceagent.server.realtime.settings import LONGEST_TEXT
from voiceagent.server.wire import Json
from voiceagent.turns.history import RUNNING, size_of

_MOST_ITEMS = 2000
_MOST_CHARS = 1_000_000
_MOST_SYSTEM_ITEMS = 100

# The user's words are "held" here until a response is asked for, and then "kept" by the floor until it is committed.
Stage = Literal["held", "kept", "in history"]


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


def message_item(id: str, role: str, status: str, *content: Json) -> Json:
    return {"id": id, "object": "realtime.item", "type": "message", "role": role, "status": status, "content": content}


@dataclass(eq=False)
class Listed:
    shown: Json  # empty if it is hidden
    message: ev.Message | None = None  # None if the LLM is not to see it
    reply: int = 0  # that made it
    stage: Stage = "in history"

    @property
    def id(self) -> str | None:
        return self.shown.get("id")

    @property
    def is_output(self) -> bool:
        return self.shown.get("type") == "function_call_output"

    @property
    def is_system(self) -> bool:
        return self.shown.get("role") == "system"

    @property
    def size(self) -> int:
        return len(str(self.shown)) + (size_of(self.message) if self.message else 0)


class Items:
    """The oldest are forgotten."""

    def __init__(self) -> None:
        self._listed: list[Listed] = []
        self._chars = 0  # roughly; it is counted again at each bound

    def find(self, id: str) -> Listed | None:
        return next((listed for listed in reversed(self._listed) if listed.id == id), None)

    def call_with(self, call_id: str) -> Listed | None:
        calls = (listed for listed in reversed(self._listed) if not listed.is_output)
        return next((listed for listed in calls if listed.shown.get("call_id") == call_id), None)

    def has_output(self, call_id: str) -> bool:
        """Return whether the LLM has been given an output for this function call."""
        return any(
            listed.is_output and listed.message and listed.shown["call_id"] == call_id for listed in self._listed
        )

    def id_before(self, listed: Listed | None) -> str | None:
        """None stands for the end."""
        earlier = self._listed[: self._listed.index(listed)] if listed in self._listed else self._listed
        return next((other.id for other in reversed(earlier) if other.id), None)

    def add(self, listed: Listed, after: str | None = None) -> None:
        """`after` is an item's id, or "root" for the start. None is the end."""
        ids = [other.id for other in self._listed] if after else []
        place = len(self._listed) if after is None else ids.index(after) + 1 if after in ids else 0
        self._listed.insert(place, listed)
        self._forget(listed)

    def remove(self, listed: Listed) -> None:
        self._listed.remove(listed)

    def move_on(self, stage: Stage, next_stage: Stage) -> str:
        """Gives the words of all that were at `stage`."""
        moved = [listed for listed in self._listed if listed.stage == stage]
        for listed in moved:
            listed.stage = next_stage
        return " ".join(listed.message.text for listed in moved if listed.message).strip()[-LONGEST_TEXT:]

    @property
    def holds_words(self) -> bool:
        return any(listed.stage == "held" and listed.message for listed in self._listed)

    @property
    def added_instructions(self) -> str:
        added = (listed.message for listed in self._listed if listed.is_system)
        return "".join(f"\n{message.text}" for message in added if message)[-LONGEST_TEXT:]

    def start_call(self, started: ev.ToolStarted, speaking: str | None) -> None:
        """It goes before the item that is being spoken, which will end with the words about its result."""
        listed = Listed({}, ev.Message("tool", RUNNING, call=started.call, round=started.round), started.reply)
        spoken = self.find(speaking) if speaking else None
        self._listed.insert(self._listed.index(spoken) if spoken else len(self._listed), listed)
        self._forget(listed)

    def take_call(self, call: ev.ToolCall) -> ev.Message | None:
        """Out of hiding, as it is the client's."""
        listed = next((listed for listed in reversed(self._running(call)) if not listed.shown), None)
        if listed:
            self.remove(listed)
        return listed.message if listed else None

    def end_call(self, ended: ev.ToolEnded) -> None:
        for listed in self._running(ended.call):
            listed.message = listed.message and replace(listed.message, text=ended.result)

    def history(self, under_way: int | None, most_chars: int) -> tuple[ev.Message, ...]:
        """Without the reply that is `under_way`, which history adds when it ends."""
        newest: list[ev.Message] = []
        for listed, message in reversed(list(self._with_results())):
            if listed.stage != "in history" or listed.reply == under_way or listed.is_system:
                continue
            most_chars -= size_of(message)
            if newest and most_chars < 0:
                break
            newest.append(message)
        return tuple(reversed(newest))

    def _with_results(self) -> Iterator[tuple[Listed, ev.Message]]:
        """A call stands where its output does, so a late one is the newest thing that the LLM reads."""
        effective = [listed for listed in self._listed if listed.message]  # an ignored item must not shadow these
        outputs = {listed.shown["call_id"]: listed for listed in effective if listed.is_output}
        calls = {listed.shown.get("call_id"): listed for listed in effective if not listed.is_output}
        for listed in effective:
            call_id = listed.shown.get("call_id")
            if listed.message and call_id not in outputs:
                yield listed, listed.message
            elif listed.message and outputs[call_id] is listed and (call := calls.get(call_id)) and call.message:
                yield call, replace(call.message, text=listed.message.text)

    def _running(self, call: ev.ToolCall) -> list[Listed]:
        same = (listed for listed in self._listed if listed.message and listed.message.call == call)
        return [listed for listed in same if listed.message and listed.message.text == RUNNING]

    def _forget(self, new: Listed) -> None:
        """Instructions outlast the talk, and have a bound of their own."""
        if new.is_system:
            for listed in [listed for listed in self._listed if listed.is_system][:-_MOST_SYSTEM_ITEMS]:
                self.remove(listed)
            return
        self._chars += new.size
        if len(self._listed) <= _MOST_ITEMS and self._chars <= _MOST_CHARS:
            return
        talk = [listed for listed in self._listed if not listed.is_system]
        self._chars = sum(listed.size for listed in talk)
        for listed in talk:
            if len(self._listed) <= _MOST_ITEMS * 0.9 and self._chars <= _MOST_CHARS * 0.9:
                return
            self.remove(listed)
            self._chars -= listed.size

"""Obeys a Realtime client's changes to the conversation's items, and keeps history in step with them."""

import json
import re
from typing import Literal

import anyio
from pydantic import Field

from voiceagent import events as ev
from voiceagent.answering.tools import DONE, LONGEST_RESULT
from voiceagent.core.graph import Graph
from voiceagent.server.realtime.functions import ClientFunctions
from voiceagent.server.realtime.items import Listed, message_item, new_id
from voiceagent.server.realtime.narrator import RATE, Narrator
from voiceagent.server.realtime.refusals import Refusal, storable, validated
from voiceagent.server.realtime.settings import FUNCTION_NAME, LONGEST_TEXT, Fields
from voiceagent.server.realtime.steering import Steering
from voiceagent.server.wire import Json
from voiceagent.transports.remote import Remote
from voiceagent.turns.history import PLEASE_SPEAK, shortened

now = anyio.current_time

_LONGEST_ID = 256
_NO_RESULT = "No result has come."
_MAX_PLAYOUT_LAG_S = 1  # by which a client's speaker may trail the server's estimate


class _NewItem(Fields):
    type: Literal["message", "function_call", "function_call_output"]
    id: str = Field(default="", max_length=_LONGEST_ID)


class _NewPart(Fields):
    text: str | None = None
    transcript: str | None = None


class _NewMessage(Fields):
    role: Literal["user", "assistant", "system"]
    content: list[_NewPart]


class _NewCall(Fields):
    call_id: str = Field(default_factory=lambda: new_id("call"), max_length=_LONGEST_ID)
    name: str = Field(pattern=FUNCTION_NAME)
    arguments: str = Field(max_length=LONGEST_TEXT)


class _NewOutput(Fields):
    call_id: str
    output: str


class Editor:
    def __init__(
        self, narrator: Narrator, functions: ClientFunctions, steering: Steering, remote: Remote, call: Graph
    ) -> None:
        self._narrator = narrator
        self._items = narrator.items
        self._functions = functions
        self._steering = steering
        self._permissions = steering.permissions
        self._remote = remote
        self._call = call
        self._floor = call.dispatcher.floor
        self._ask = call.dispatcher.pass_on
        self._unfinished = False  # a change may concern what history has yet to get
        self._completed_reply: int | None = None  # the latest that was played to its end

    def create(self, fields: Json, after: object) -> None:
        new = validated(_NewItem, fields, "item")
        id = new.id or new_id("item")
        if self._items.find(id):
            raise Refusal("item_create_duplicate_item_id", "There is an item with this id already.", "item.id")
        place = self._place(after)
        if not self._permissions.may_edit_user_messages:
            place = None
        shown = {"id": id, "object": "realtime.item", "type": new.type, "status": "completed"}
        if new.type == "message":
            self._add_message(id, validated(_NewMessage, fields, "item"), place)
        elif new.type == "function_call":
            self._add_call(shown, validated(_NewCall, fields, "item"), place)
        else:
            self._add_output(shown, validated(_NewOutput, fields, "item"), place)

    def retrieve(self, id: str) -> None:
        self._narrator.send("conversation.item.retrieved", item=self._existing(id, "retrieve").shown)

    def delete(self, id: str) -> None:
        listed, speaking = self._existing(id, "delete"), self._narrator.speaking
        if speaking and speaking.id == id:
            self._ask(ev.StopRequested(now()))
        elif (spoken := self._narrator.spoken.get(id)) and self._items.id_before(None) == id:
            self._cut(spoken.reply, spoken.position(0))  # before a barge-in's reply reads it
        self._narrator.send("conversation.item.deleted", item_id=id)
        if not self._may_delete_item(listed):
            return
        self._items.remove(listed)
        if listed.is_system:
            self._steering.instruct()
        elif listed.stage != "held" and (listed.message or listed.reply):
            self._rewrite()

    def truncate(self, id: str, ms: int) -> None:
        if not (item := self._narrator.spoken.get(id)):
            raise Refusal("invalid_value", "There is no recent assistant item with this id.", "item_id")
        if not 0 <= ms <= (length_ms := -(-item.length * 1000 // RATE)):
            raise Refusal("invalid_value", f"The item's audio is {length_ms} ms long.", "audio_end_ms")
        if item is self._narrator.speaking:
            self._ask(ev.StopRequested(now()))
        self._cut(item.reply, item.position(ms * RATE // 1000))
        self._narrator.send("conversation.item.truncated", item_id=id, content_index=0, audio_end_ms=ms)

    def request_reply(self) -> None:
        """To the words that are held, or to history as it stands."""
        self._catch_up()
        text = self._items.move_on("held", "kept")
        has_a_turn = self._call.history.awaits_answer or self._floor.kept
        self._narrator.request = ev.ReplyRequested(now(), text or ("" if has_a_turn else PLEASE_SPEAK))
        self._ask(self._narrator.request)

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.TurnOpened):  # what was typed comes before what is now said
            self._pass_on_held_words()
        elif isinstance(event, ev.ReplyEnded):
            if not event.interrupted:
                self._completed_reply = event.reply
            if self._unfinished:
                self._call.tasks.start_soon(self._catch_up_afterwards)

    def _add_message(self, id: str, new: _NewMessage, place: str | None) -> None:
        text, kind = _text_of(new), "output_text" if new.role == "assistant" else "input_text"
        listed = Listed(message_item(id, new.role, "completed", {"type": kind, "text": text}))
        if text.strip() and (new.role == "user" or self._permissions.check_permission("client_instructions")):
            listed.message = ev.Message(new.role, text)
        if new.role == "user" and not place:  # so that the turn that `response.create` starts has its words
            listed.stage = "held"
        self._narrator.add_item(listed, after=place)
        if not listed.message or listed.stage == "held":
            return
        if new.role == "system":
            self._steering.instruct()
        elif place:
            self._rewrite()
        else:
            self._pass_on_held_words()
            self._ask(ev.MessageAdded(now(), "assistant", text))

    def _add_call(self, shown: Json, new: _NewCall, place: str | None) -> None:
        """A call from an earlier session. The agent would trust one of its own tools', so that has no effect."""
        listed = Listed(shown | new.model_dump())
        if self._permissions.check_permission("client_tools") and not self._call.toolbox.is_own(new.name):
            id = new.call_id if re.fullmatch(FUNCTION_NAME, new.call_id) else new_id("call")  # as LLMs demand
            listed.message = ev.Message("tool", _NO_RESULT, call=ev.ToolCall(id, new.name, _tidied(new.arguments)))
        self._narrator.add_item(listed, after=place)
        if listed.message:
            if not place:
                self._pass_on_held_words()
            self._rewrite()

    def _add_output(self, shown: Json, new: _NewOutput, place: str | None) -> None:
        if not (called := self._items.call_with(new.call_id)):
            raise Refusal("invalid_tool_call_id", "There is no function call with this call_id.", "item.call_id")
        if (output := shortened(new.output, LONGEST_RESULT)) != new.output:
            text = f"A client's function output of {len(new.output)} characters was truncated to {LONGEST_RESULT}."
            self._call.dispatcher.submit(ev.Notice(now(), "warning", "tool", text))
        shown |= {"call_id": new.call_id, "output": output}
        call = called.message.call if called.message else None
        if self._items.has_output(new.call_id) and not self._permissions.check_permission("client_tools"):
            call = None  # any client may answer a call that the LLM has made, but only once
        self._narrator.add_item(Listed(shown, ev.Message("tool", output or DONE) if call else None), after=place)
        if call and not self._functions.give(call, output):
            self._rewrite()

    def _may_delete_item(self, listed: Listed) -> bool:
        if listed.stage == "held" or not (listed.message or listed.reply):  # the LLM has not seen it
            return True
        if listed.shown["type"] != "message":
            return self._permissions.check_permission("client_tools")
        is_own_message = listed.shown["role"] == "user" and self._permissions.may_edit_user_messages
        return is_own_message or self._permissions.check_permission("client_instructions")

    def _place(self, after: object) -> str | None:
        """None is the end."""
        last = self._items.id_before(None)
        if after in (None, "", last or "root"):
            return None
        if isinstance(after, str) and (after == "root" or self._items.find(after)):
            return after
        raise Refusal("item_create_invalid_previous_item_id", "There is no item with this id.", "previous_item_id")

    def _existing(self, id: str, verb: str) -> Listed:
        if not (listed := self._items.find(id)):
            raise Refusal(f"item_{verb}_invalid_item_id", "There is no item with this id.", "item_id")
        return listed

    def _cut(self, reply: int, position: int | None) -> None:
        """Truncate a reply. Without `client_instructions`, only an interrupted one, and close to where it stopped."""
        if position is None:
            return
        if not self._permissions.has_permission("client_instructions"):
            if reply == self._completed_reply:
                return
            played = self._remote.last_played
            played_position = int(played.position) if played and played.reply == reply else 0
            position = min(max(position, played_position - _MAX_PLAYOUT_LAG_S * RATE), played_position)
        self._ask(ev.Truncated(now(), reply, position / RATE))

    def _pass_on_held_words(self) -> None:
        if text := self._items.move_on("held", "in history"):
            self._ask(ev.MessageAdded(now(), "user", text))

    def _rewrite(self) -> None:
        reply = self._floor.reply
        self._unfinished = bool(reply or self._floor.kept)
        messages = self._items.history(reply.id if reply else None, self._call.profile.llm.history_chars)
        self._ask(ev.HistoryReplaced(now(), messages))

    def _catch_up(self) -> None:
        if self._unfinished:
            self._rewrite()

    async def _catch_up_afterwards(self) -> None:
        """The step that ends a reply may also commit a turn, which history must not lose."""
        self._catch_up()


def _text_of(message: _NewMessage) -> str:
    if any(part.text is None and part.transcript is None for part in message.content):
        raise Refusal("invalid_value", "An item may hold only text; append audio to the buffer.", "item.content")
    text = " ".join(part.text or part.transcript or "" for part in message.content)
    if len(text) > LONGEST_TEXT:
        raise Refusal("invalid_value", f"An item's text may be {LONGEST_TEXT} characters at most.", "item.content")
    return text


def _tidied(arguments: str) -> str:
    """Broken ones are none, as an LLM's own are."""
    try:
        return json.dumps(storable(json.loads(arguments)), ensure_ascii=False)
    except ValueError, RecursionError:
        return "{}"

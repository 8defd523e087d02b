"""A Realtime client's wait in line. The protocol has no event for it, so a stock client is told in a response."""

from contextlib import suppress

from voiceagent.server.realtime.narrator import RATE, Narrator
from voiceagent.server.realtime.permissions import Permissions
from voiceagent.server.realtime.refusals import Refusal, storable
from voiceagent.server.waiting import Announcement
from voiceagent.server.wire import Json

_ONLY_FOR_NOW = ("input_audio_buffer.", "voiceagent.", "response.cancel")


class Holding:
    def __init__(self, narrator: Narrator, permissions: Permissions, extended: bool) -> None:
        self._permissions = permissions
        self._narrator = narrator
        self._extended = extended
        self._settings = permissions.signed_settings  # applied when the call begins, but the notice needs their format
        self._nothing_to_answer = False  # what was said has been dropped, or a response is asked for already

    def keeps(self, message: Json) -> bool:
        match message:
            case {"type": "session.update", "session": dict(changes)}:
                with suppress(Refusal):  # the call will tell
                    self._settings = self._permissions.update_settings(self._settings, storable(changes))
            case {"type": "input_audio_buffer.commit"}:
                self._nothing_to_answer = True
            case {"type": "conversation.item.create"}:
                self._nothing_to_answer = False
            case {"type": "response.create"}:
                is_wanted, self._nothing_to_answer = not self._nothing_to_answer, True
                return is_wanted
        return not str(message.get("type")).startswith(_ONLY_FOR_NOW)

    def show_place(self, place: int) -> None:
        self._narrator.send("voiceagent.waiting", position=place)

    def announce(self, announcement: Announcement) -> bool:
        if not self._extended:
            self._narrator.announce(announcement.text, announcement.at(RATE), self._settings)
        return not self._extended

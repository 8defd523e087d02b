"""What is going on, for something that only watches the events."""

from voiceagent import events as ev


class Activity:
    def __init__(self) -> None:
        self.turn_open = False
        self.replying = False
        self.audible: float | None = None  # since when the reply has been
        self.heard = ""
        self.held = False
        self.awaits_keys = False

    @property
    def talking(self) -> bool:
        return self.turn_open or self.replying

    @property
    def busy(self) -> bool:
        return self.talking or self.held

    def may_become_a_turn(self, keys: str) -> bool:
        """After a pause, if they are pressed now."""
        return not (self.awaits_keys or keys.endswith("#"))

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.TurnOpened():
                self.turn_open = True
            case ev.TurnDismissed():
                self.turn_open = False
            case ev.Committed():
                self.turn_open, self.replying = False, True
            case ev.PlaybackStarted(audible=audible):
                self.audible = audible
            case ev.Heard(text=text):
                self.heard = text
            case ev.ReplyEnded():
                self.replying, self.audible, self.heard = False, None, ""
            case ev.HoldRequested(held=held):
                self.held = held
            case ev.KeysAwaited(waiting=waiting):
                self.awaits_keys = waiting

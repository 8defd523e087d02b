"""What a VAD finds."""

from typing import Literal, NamedTuple

from voiceagent.events import Prosody

# "background" is a pause, before which some sound passed for the user's speech and was not.
EdgeKind = Literal["start", "pause", "background"]


class Edge(NamedTuple):
    kind: EdgeKind
    ago: int  # frames since the speech began, or ended
    prosody: Prosody = Prosody()

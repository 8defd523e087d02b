"""A replay's events, on disk once there are many, so that a long call takes no more memory than a short one."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace

from voiceagent import events as ev

_IN_MEMORY = 200_000  # bytes


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._end = 0
        weakref.finalize(self, self._file.close)

    def add(self, event: ev.Event) -> None:
        self._file.seek(self._end)
        self._end += self._file.write(pickle.dumps(without_audio(event)))

    def __iter__(self) -> Iterator[ev.Event]:
        position = 0
        while position < self._end:
            self._file.seek(position)
            event, position = pickle.load(self._file), self._file.tell()
            yield event


def without_audio(event: ev.Event) -> ev.Event:
    return replace(event, pcm=b"") if isinstance(event, ev.AudioReady) else event

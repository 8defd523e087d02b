"""One caller's line, with limits. Sending never waits, so a slow caller holds up nobody."""

import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import anyio
import anyio.lowlevel

from voiceagent.audio.frames import Samples
from voiceagent.events import NetworkMeasured

LONGEST_MESSAGE = 2 * 2**20
_MOST_UNSENT = 8 * 2**20
_SLOWEST_SEND_S = 10
FAREWELL_S = 1
# A message costs one, and one more for each 8 kB. A burst is a minute of audio in 20 ms pieces.
_COST_A_SECOND, _BURST, _BYTES_A_COST = 200, 4000, 8192
_CALM_COST = 10

type Json = dict[str, Any]


class PastLimit(Exception):
    """It ends the call, and the caller is told why."""

    def __init__(self, code: str, message: str, close_code: int = 1008) -> None:
        super().__init__(message)
        self.code, self.close_code = code, close_code


class TrackAudio(NamedTuple):
    """Audio that came beside the messages. It is passed on as an `input_audio_buffer.append` with this as `track`."""

    samples: Samples
    rate: int


class Carrier(Protocol):
    """A websocket, or a peer connection. Once the caller has gone, `send` and `close` may raise `OSError`."""

    async def opened(self) -> None: ...

    async def send(self, text: str) -> None: ...

    async def receive(self) -> str | bytes | TrackAudio | None:
        """None when the caller has gone."""

    async def close(self, why: PastLimit | None) -> None: ...

    async def keep_measuring(self, tell: Callable[[NetworkMeasured], None]) -> None: ...


class Wire:
    def __init__(self, link: Carrier, first: Iterable[Json] = ()) -> None:
        """`first` are messages that count as the caller's, before any that it sends."""
        self.link = link
        self.last_heard = self.last_sent = anyio.current_time()
        self.last_size = 0  # of the last message heard
        self._first = deque(first)
        self._unsent: deque[str] = deque()
        self._size = 0
        self._more = anyio.Event()
        self._finished = False

    def send(self, message: Json) -> None:
        self.last_sent = anyio.current_time()
        if self._size <= _MOST_UNSENT:
            self._unsent.append(text := _compact(message))
            self._size += len(text)
        self._more.set()

    def finish(self) -> None:
        self._finished = True
        self._more.set()

    async def close(self, why: PastLimit | None, last: Json | None = None) -> None:
        with anyio.move_on_after(FAREWELL_S), suppress(OSError):
            if last:
                await self.link.send(_compact(last))
            await self.link.close(why)

    async def keep_sending(self) -> None:
        """Until all is sent after `finish`, or the caller has gone or stopped reading."""
        try:
            while self._size <= _MOST_UNSENT and (self._unsent or not self._finished):
                if self._unsent:
                    self._size -= len(text := self._unsent.popleft())
                    with anyio.fail_after(_SLOWEST_SEND_S):
                        await self.link.send(text)
                else:
                    self._more = anyio.Event()
                    await self._more.wait()
        except OSError:
            pass

    async def messages(self) -> AsyncIterator[Json]:
        """Until the caller has gone. Anything but a JSON object comes as an empty one."""
        while self._first:
            yield self._first.popleft()
        credit = float(_BURST)
        while (data := await self.link.receive()) is not None:
            moment, size = anyio.current_time(), 0 if isinstance(data, TrackAudio) else len(data)
            credit = min(_BURST, credit + (moment - self.last_heard) * _COST_A_SECOND)
            self.last_heard, self.last_size = moment, size
            if size > LONGEST_MESSAGE:
                raise PastLimit("message_too_large", f"A message may be {LONGEST_MESSAGE} bytes at most.", 1009)
            if (credit := credit - 1 - size / _BYTES_A_COST) < 0:
                raise PastLimit("rate_limit_exceeded", f"More than {_COST_A_SECOND} messages a second were sent.")
            yield _parsed(data)
            if credit < _BURST - _CALM_COST:
                await anyio.lowlevel.checkpoint()  # a burst takes turns with the other calls


def _compact(message: Json) -> str:
    return json.dumps(message, separators=(",", ":"))


def _parsed(data: str | bytes | TrackAudio) -> Json:
    if isinstance(data, TrackAudio):
        return {"type": "input_audio_buffer.append", "track": data}
    try:
        parsed = json.loads(data)
    except ValueError, RecursionError:
        return {}
    return parsed if isinstance(parsed, dict) else {}

"""Puts a caller's packets back in order. It has no clock or I/O.

Nothing here is played, so no audio is held back to keep it smooth: a packet that is next passes at once. Only a missing
one is waited for, and only until it is later than any other has recently been.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

CLOCK_RATE = 48_000
_REMEMBERED = 250  # packets
_MARGIN_S = 0.01
_LONGEST_WAIT_S = 0.15
_MOST_WAITING = 200


@dataclass(frozen=True)
class Packet:
    number: int
    sent: float  # in seconds on the caller's clock
    payload: bytes


class Reorderer:
    def __init__(self) -> None:
        self.received = self.lost = 0
        self._numbers, self._stamps = _Unwrapped(2**16), _Unwrapped(2**32)
        self._last: Packet | None = None  # to be passed on
        self._waiting: dict[int, tuple[Packet, float]] = {}  # each with its arrival
        self._transits = deque[float](maxlen=_REMEMBERED)

    @property
    def spread_s(self) -> float:
        """How much later than the quickest a packet may come, and still be heard."""
        return min(max(self._transits) - min(self._transits) + _MARGIN_S, _LONGEST_WAIT_S) if self._transits else 0

    @property
    def deadline(self) -> float:
        """When `due` will next give something, if nothing else arrives."""
        if not self._waiting:
            return math.inf
        packet, _ = self._waiting[min(self._waiting)]
        if not self._last or packet.number == self._last.number + 1 or len(self._waiting) > _MOST_WAITING:
            return -math.inf
        length_s = (packet.sent - self._last.sent) / (packet.number - self._last.number)
        expected_by = packet.sent - length_s + max(self._transits) + _MARGIN_S
        first_arrival = min(arrived for _, arrived in self._waiting.values())
        return min(expected_by, first_arrival + _LONGEST_WAIT_S)

    def add(self, sequence_number: int, timestamp: int, payload: bytes, now: float) -> None:
        packet = Packet(self._numbers(sequence_number), self._stamps(timestamp) / CLOCK_RATE, payload)
        self._transits.append(now - packet.sent)  # of a late one too, so that the next is waited for
        if not self._last or packet.number > self._last.number:
            self._waiting.setdefault(packet.number, (packet, now))

    def due(self, now: float) -> Iterator[Packet]:
        while self.deadline <= now:
            packet, _ = self._waiting.pop(min(self._waiting))
            self.received += 1
            if self._last:
                self.lost += packet.number - self._last.number - 1
            self._last = packet
            yield packet


class _Unwrapped:
    """Makes a counter that wraps around into one that does not."""

    def __init__(self, modulus: int) -> None:
        self._modulus = modulus
        self._latest: int | None = None

    def __call__(self, wrapped: int) -> int:
        latest, half = wrapped if self._latest is None else self._latest, self._modulus // 2
        self._latest = latest + (wrapped - latest + half) % self._modulus - half
        return self._latest

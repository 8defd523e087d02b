"""A caller's packets: put back in order, and made up for where they are lost."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent.server.webrtc.opus import ConcealingDecoder, SpeechEncoder
from voiceagent.server.webrtc.reorder import Packet, Reorderer

FRAME = 960


def through(arrivals, first_number=0, first_stamp=0):
    """Of `(time, index)`. Gives when each index was passed on, and the reorderer."""
    packets, passed = Reorderer(), {}

    def take(now):
        passed.update({int(packet.payload): now for packet in packets.due(now)})

    for now, index in [*sorted(arrivals), (1e9, None)]:
        while packets.deadline < now:
            take(packets.deadline)
        if index is not None:
            packets.add((first_number + index) % 2**16, (first_stamp + index * FRAME) % 2**32, b"%d" % index, now)
            take(now)
    return passed, packets


@given(st.integers(0, 2**32), st.floats(0, 0.3), st.floats(0, 0.4))
def test_packets_pass_in_order_once_and_soon_whatever_the_network_does(seed, loss, jitter_s):
    chance = random.Random(seed)
    sent = [index for index in range(60) for _ in range(2 if chance.random() < 0.1 else 1) if chance.random() >= loss]
    arrivals = [(index * 0.02 + chance.uniform(0, jitter_s), index) for index in sent]
    passed, packets = through(arrivals, 2**16 - 20, 2**32 - 30 * FRAME)
    assert list(passed) == sorted(passed)
    assert (packets.received, packets.received + packets.lost) == (len(passed), max(passed) - min(passed) + 1)
    first_arrivals = {index: time for time, index in sorted(arrivals, reverse=True)}
    assert all(time - first_arrivals[index] <= 0.15 + 1e-9 for index, time in passed.items())


def test_on_a_steady_network_nothing_waits_even_for_a_lost_packet():
    arrivals = [(index * 0.02, index) for index in range(50) if index not in (10, 30, 31)]
    passed, packets = through(arrivals)
    assert (passed, packets.lost) == ({index: time for time, index in arrivals}, 3)


def test_on_a_jittery_network_late_packets_are_waited_for():
    chance = random.Random(1)
    _, packets = through([(index * 0.02 + chance.uniform(0, 0.1), index) for index in range(1000)])
    assert packets.lost <= 3


@pytest.fixture(scope="module")
def hum():
    encoder = SpeechEncoder(48_000, 20)
    samples = (8000 * np.sin(2 * np.pi * 200 * np.arange(40 * FRAME) / 48_000)).astype(np.int16).reshape(-1, FRAME)
    return [Packet(n, n * 0.02, bytes(encoder.encode(frame, n * FRAME))) for n, frame in enumerate(samples)]


@pytest.mark.parametrize("instead", [None, b"", b"\xff\xff"])
def test_a_lost_or_damaged_packet_is_made_up_and_the_rest_keep_their_places(hum, instead):
    arrived = hum[:20] + [Packet(20, 0.4, instead)] * (instead is not None) + hum[21:]
    audio = np.concatenate(list(map(ConcealingDecoder().decode, arrived)))
    assert (len(audio), audio[20 * FRAME : 21 * FRAME].std() > 2000) == (40 * FRAME, True)


def test_an_outage_in_which_silence_has_stood_in_is_not_made_up_again(hum):
    assert sum(map(len, map(ConcealingDecoder().decode, hum[:10] + hum[30:]))) == 20 * FRAME

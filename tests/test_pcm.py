import io
import struct

import numpy as np
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from voiceagent.audio.pcm import PcmStream, from_mulaw
from voiceagent.text.alignment import WordTimer

SAMPLES = np.arange(-100, 100, dtype=np.int16) * 300


@given(st.lists(st.integers(0, 450)), st.booleans())
def test_pcm_survives_any_division_and_a_wav_header_is_never_played(cuts, header):
    soundfile.write(file := io.BytesIO(), SAMPLES, 22_050, format="WAV")
    data, stream, edges = file.getvalue() if header else SAMPLES.tobytes(), PcmStream(24_000), [0, *sorted(cuts), None]
    pieces = [stream.feed(data[edges[n] : edges[n + 1]]) for n in range(len(edges) - 1)]
    assert np.array_equal(np.concatenate(pieces), SAMPLES)
    assert stream.rate == (22_050 if header else 24_000)


def test_mulaw_matches_libsndfile():
    codes = struct.pack("256B", *range(256))
    expected, _ = soundfile.read(
        io.BytesIO(codes), dtype="int16", format="RAW", subtype="ULAW", samplerate=8000, channels=1
    )
    assert np.array_equal(from_mulaw(codes), expected)


def test_a_word_that_straddles_two_messages_is_timed_once_it_is_whole():
    timer = WordTimer("Hi, there!")
    assert [word.end for word in timer.feed([(" ", 0, 1), ("Hi", 1, 2), ("th", 2, 3)])] == [3]
    assert [(word.end, word.start_s, word.end_s) for word in timer.feed([("ere", 3, 4)])] == [(10, 2, 4)]

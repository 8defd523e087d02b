"""A call's audio as the page needs it: compressed, measured for drawing, and laid against the clock."""

import base64
import io

import numpy as np
from numpy.typing import NDArray

from voiceagent.audio.frames import FULL_SCALE, RATE, Floats
from voiceagent.recording.reader import Recording

PEAKS_A_SECOND = 50
_PEAK = RATE // PEAKS_A_SECOND
_BLOCK = 500 * _PEAK
_BITS_A_SECOND = 16_000
_QUICKEST = {"compression_level": "0", "application": "lowdelay", "frame_duration": "60"}


class Soundtrack:
    def __init__(self, recording: Recording) -> None:
        import av

        file, samples = io.BytesIO(), 0
        peaks: list[Floats] = [np.zeros((0, 2))]
        with av.open(file, "w", format="webm") as container:
            stream = container.add_stream("libopus", RATE, _QUICKEST, layout="mono", bit_rate=_BITS_A_SECOND)
            for block in recording.call_blocks(_BLOCK):
                tracks = block.T.astype(np.float32, order="C") / FULL_SCALE
                frame = av.AudioFrame.from_ndarray(np.clip(tracks.sum(axis=0, keepdims=True), -1, 1), "flt", "mono")
                frame.sample_rate = RATE
                container.mux(stream.encode(frame))
                peaks.append(np.maximum.reduceat(np.abs(tracks), np.arange(0, len(block), _PEAK), axis=1).T)
                samples += len(block)
            container.mux(stream.encode(None))
        self.url = f"data:audio/webm;base64,{base64.b64encode(file.getbuffer()).decode()}"
        self.peaks: NDArray[np.float64] = np.concatenate(peaks).T  # the microphone's, then the speaker's
        self.seconds = samples / RATE
        starts, offsets = recording.capture_index
        # Blocks that came in a burst may be stamped out of order.
        self._starts, self._offsets = np.maximum.accumulate(starts), offsets / RATE

    def place(self, time: float) -> float:
        """Seconds into the audio. They drift from the clock where blocks were late or lost."""
        block = max(0, int(self._starts.searchsorted(time, "right")) - 1)
        end = self._offsets[block + 1] if block + 1 < len(self._offsets) else self.seconds
        return round(float(max(0, min(self._offsets[block] + time - self._starts[block], end))), 3)

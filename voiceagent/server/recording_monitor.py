"""Tracks whether the server can record its calls."""

import math
import tempfile
from pathlib import Path

import anyio

from voiceagent.clock import in_thread
from voiceagent.errors import BadInput
from voiceagent.recording.folder import check_writable
from voiceagent.server.wire import PastLimit

RECORD_TIMEOUT_S = 3  # for creating a recording's files, and for a probe
_PROBE_WAIT_S = 0.5  # below the usual timeout of a readiness check
_PROBE_BYTES = 65_536
_FAILURE_HOLD_S = 30


def create_recording_error() -> PastLimit:
    """Return the error that refuses or ends a call under `serve.require_recording`."""
    return PastLimit("server_not_recording", "The server cannot record this call. Please try again soon.", 1013)


class RecordingMonitor:
    """Combines the results of recordings with a write probe, which detects recovery when no call is admitted.

    A recording can fail although the probe succeeds, for example at a file size limit. Such a failure is reported
    until the next recording starts, or for `_FAILURE_HOLD_S`.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._is_writable = True
        self._probe_deadline = math.inf  # finite while a probe runs
        self._failing_until = -math.inf

    @property
    def is_failing(self) -> bool:
        now = anyio.current_time()
        return not self._is_writable or now > self._probe_deadline or now < self._failing_until

    def report_failure(self) -> None:
        self._failing_until = anyio.current_time() + _FAILURE_HOLD_S

    def report_success(self) -> None:
        self._is_writable, self._failing_until = True, -math.inf

    async def probe_directory(self) -> None:
        """Write a temporary file, unless an earlier probe is still blocked on the disk."""
        if self._probe_deadline == math.inf:
            deadline = anyio.current_time() + RECORD_TIMEOUT_S
            with anyio.move_on_after(_PROBE_WAIT_S):
                await in_thread(lambda: self._write_probe(deadline))

    def _write_probe(self, deadline: float) -> None:
        self._probe_deadline = deadline
        try:
            check_writable(self.directory)
            with tempfile.TemporaryFile(dir=self.directory) as file:
                file.write(bytes(_PROBE_BYTES))
        except BadInput, OSError:
            self._is_writable = False
        else:
            if not self._is_writable:
                self.report_success()
        finally:
            self._probe_deadline = math.inf

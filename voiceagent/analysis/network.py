"""How the network was during a call over WebRTC."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from voiceagent.events import NetworkMeasured

_PATHS = {"direct": "direct", "relay": "through a relay"}


@dataclass(frozen=True)
class NetworkFacts:
    """Times are medians. The path is the last one."""

    path: str
    rtt_ms: int | None
    jitter_ms: int
    loss_in: float
    loss_out: float | None

    def __str__(self) -> str:
        round_trip = "unknown" if self.rtt_ms is None else f"{self.rtt_ms} ms"
        loss_out = "an unknown share" if self.loss_out is None else f"{self.loss_out:.1%}"
        return (
            f"WebRTC, {_PATHS[self.path]}: round trip {round_trip}, jitter {self.jitter_ms} ms;"
            f" {self.loss_in:.1%} of the caller's packets were lost, and {loss_out} of the agent's."
        )


def network_facts(measurements: Sequence[NetworkMeasured]) -> NetworkFacts | None:
    if not measurements:
        return None
    last = measurements[-1]
    round_trips = [each.rtt_s for each in measurements if each.rtt_s is not None]
    return NetworkFacts(
        path=last.path,
        rtt_ms=round(1000 * median(round_trips)) if round_trips else None,
        jitter_ms=round(1000 * median(each.jitter_s for each in measurements)),
        loss_in=round(last.lost / max(last.received + last.lost, 1), 4),
        loss_out=None if last.sent_lost is None else round(last.sent_lost / max(last.sent, 1), 4),
    )

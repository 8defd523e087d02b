"""Prometheus metrics, from the same events as the report."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from voiceagent import events as ev
from voiceagent.analysis.turns import Turn, Turns
from voiceagent.profile import Budget

_BUCKETS = (0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.5, 2, 3, 5, 10)
_SHARES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2)


class Metrics:
    def __init__(self, budget: Budget) -> None:
        self._registry = registry = CollectorRegistry()
        self.calls = Gauge("voiceagent_conversations", "Under way", registry=registry)
        self.waiting = Gauge("voiceagent_waiting", "Callers in line", registry=registry)
        self.input_lag = Histogram(
            "voiceagent_input_lag_seconds", "The worst of each second of a call", registry=registry, buckets=_BUCKETS
        )
        self.refused = Counter("voiceagent_refused", "Callers turned away or cut off", ["reason"], registry=registry)
        self._latency = Histogram(
            "voiceagent_latency_seconds", "Last syllable to first sound", registry=registry, buckets=_BUCKETS
        )
        self._stages = Histogram(
            "voiceagent_stage_seconds", "A stage's share of the latency", ["stage"], registry=registry, buckets=_BUCKETS
        )
        self._replies = Counter("voiceagent_replies", "By how they ended", ["ending"], registry=registry)
        self._notices = Counter("voiceagent_notices", "Failures and limits", ["level", "source"], registry=registry)
        self._network = Histogram(
            "voiceagent_network_seconds", "Of WebRTC calls", ["path", "measure"], registry=registry, buckets=_BUCKETS
        )
        self._loss = Histogram(
            "voiceagent_packet_loss_ratio", "Of a WebRTC caller's, so far", ["path"], registry=registry, buckets=_SHARES
        )
        # An alert sees a counter rise only if it was there before.
        self._notices.labels("error", "recording")
        self.refused.labels("server_busy")
        allowed = Gauge("voiceagent_budget_seconds", "The profile's budget", ["stage"], registry=registry)
        for name, ms in budget.model_dump().items():
            allowed.labels(name.removesuffix("_ms")).set(ms / 1000)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def observe(self, event: ev.Event, turns: Turns) -> Turn | None:
        """`turns` are those of the event's call. Gives a turn when its latency has just become known."""
        turns.observe(event)
        del turns.turns[:-1], turns.requests[:], turns.keepalives[:]
        match event:
            case ev.ReplyEnded(interrupted=interrupted):
                self._replies.labels("interrupted" if interrupted else "finished").inc()
            case ev.Notice(level=level, source=source):
                self._notices.labels(level, source).inc()
            case ev.NetworkMeasured(path=path, received=received, lost=lost) if received:
                if event.rtt_s is not None:
                    self._network.labels(path, "round_trip").observe(event.rtt_s)
                self._network.labels(path, "jitter").observe(event.jitter_s)
                self._loss.labels(path).observe(lost / (received + lost))
            case ev.PlaybackStarted() if turns.turns and (turn := turns.turns[-1]).events[-1] is event:
                if turn.latency_ms is not None:
                    self._latency.observe(turn.latency_ms / 1000)
                    for stage, ms in turn.stages_ms.items():
                        self._stages.labels(stage).observe(ms / 1000)
                    return turn
        return None

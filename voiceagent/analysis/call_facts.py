"""All that the report knows of one call."""

from dataclasses import asdict, dataclass, field
from datetime import datetime

from voiceagent.analysis.beside import Beside
from voiceagent.analysis.dialogue import Dialogue, Passage
from voiceagent.analysis.figures import Json, totals
from voiceagent.analysis.findings import FAILURES, CallFinding
from voiceagent.analysis.network import NetworkFacts, network_facts

OUTCOMES = ("unreadable", "crashed", "failed", "no_turn", "ok")  # the worst first


@dataclass
class CallFacts:
    recording: str | None
    profile: str = ""
    started: datetime | None = None
    clock: float = 0  # the one clock at `started`
    note: str = ""
    imported: bool = False
    dialogue: Dialogue = field(default_factory=Dialogue)
    rows: dict[Passage, Json] = field(default_factory=dict)  # of the passages that end a turn
    findings: list[CallFinding] = field(default_factory=list)
    what_if: Beside | None = None
    error: str = ""  # why it cannot be read
    what_if_error: str = ""

    @property
    def outcome(self) -> str:
        kinds = {finding.kind for finding in self.findings}
        applies = (self.error, "crash" in kinds, "error" in kinds, not self.rows, True)
        return next(outcome for outcome, true in zip(OUTCOMES, applies, strict=True) if true)

    @property
    def failures(self) -> int:
        return bool(self.error) + sum(finding.kind in FAILURES for finding in self.findings)

    @property
    def seconds(self) -> float:
        return max(0, self.dialogue.end - self.clock)

    @property
    def network(self) -> NetworkFacts | None:
        return network_facts(self.dialogue.network)

    @property
    def slowest_ms(self) -> int:
        return max((row["latency_ms"] or 0 for row in self.rows.values()), default=0)

    def as_json(self) -> Json:
        figures = totals(list(self.rows.values()))
        return {
            "recording": self.recording,
            "outcome": self.outcome,
            "error": self.error or None,
            "ending": self.dialogue.hung_up and self.dialogue.hung_up.ending,
            "started": self.started and self.started.isoformat(timespec="seconds"),
            "seconds": round(self.seconds, 3),
            "profile": self.profile or None,
            "imported": self.imported,
            "network": self.network and asdict(self.network),
            **{key: figures[key] for key in ("turns", "interruptions", "cut_offs", "latency_ms")},
            "failures": self.failures,
            "findings": [{"kind": f.kind, "at_s": self._since_start(f.at), "text": f.text} for f in self.findings],
            "stopped_replies": [self._stopped(passage) for passage in self.dialogue.passages if passage.interrupted],
            "what_if": self.what_if and self.what_if.as_json(),
            "what_if_error": self.what_if_error or None,
        }

    def _stopped(self, passage: Passage) -> Json:
        return {
            "at_s": self._since_start(passage.end),
            "user": passage.user,
            "heard": passage.heard,
            "dropped": passage.dropped.strip(),
            "stopped_by": passage.interruption,
            "too_soon": passage.too_soon,
        }

    def _since_start(self, time: float) -> float:
        return round(time - self.clock, 3)

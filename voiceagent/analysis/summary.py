"""Where the time went, over one call or thousands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from voiceagent import events as ev
from voiceagent.analysis.beside import Beside, Replayed
from voiceagent.analysis.call_facts import OUTCOMES, CallFacts
from voiceagent.analysis.dialogue import Dialogue
from voiceagent.analysis.figures import Json, percentiles, timings, totals
from voiceagent.analysis.findings import KINDS, in_dialogue, in_recording
from voiceagent.analysis.requests import describe, median_parts
from voiceagent.analysis.syllable import refine_speech_ends
from voiceagent.analysis.tool_gaps import get_events_with_tool_gaps
from voiceagent.analysis.turns import STAGES, Turn, Turns
from voiceagent.profile import Budget, Profile
from voiceagent.recording.reader import Recording


@dataclass
class Report:
    """Keeps what was said, and one small row a turn and a request, but none of the audio."""

    calls: list[CallFacts] = field(default_factory=list)
    turns: list[Json] = field(default_factory=list)
    dropped_drafts: int = 0
    keepalives: list[ev.CacheWarmed] = field(default_factory=list)
    requests: list[ev.RequestTimed] = field(default_factory=list)
    silence_cut_s: float = 0
    budgets: list[Budget] = field(default_factory=list)  # of each turn's profile

    def add_recording(self, recording: Recording, rerun: Replayed | None = None) -> list[Turn]:
        """If it proves unreadable, nothing is added."""
        events = get_events_with_tool_gaps(recording)
        found, header = Turns(events), recording.header
        refine_speech_ends(found.turns, recording)
        findings = list(in_recording(recording))
        what_if = Beside(rerun, recording, found.turns) if rerun else None
        dialogue = Dialogue(events)
        call = self.add(found, recording.profile, header.started, header.clock, str(recording.folder), dialogue)
        call.findings = sorted([*call.findings, *findings], key=lambda finding: finding.at)
        call.note, call.imported, call.what_if = header.note, header.imported, what_if
        return found.turns

    def add(
        self,
        found: Turns,
        profile: Profile,
        started: datetime,
        clock: float,
        recording: str | None,
        dialogue: Dialogue,
    ) -> CallFacts:
        """`started` is the wall time at which the one clock read `clock`."""
        findings = sorted(in_dialogue(dialogue), key=lambda finding: finding.at)
        call = CallFacts(recording, profile.name, started, clock, dialogue=dialogue, findings=findings)
        self.calls.append(call)
        self.dropped_drafts += found.dropped_drafts
        self.keepalives += found.keepalives
        self.requests += found.requests
        self.silence_cut_s += found.silence_cut_s
        for turn in found.turns:
            usage = turn.first(ev.LLMEnded)
            self.budgets.append(profile.budget)
            row = turn.as_json() | {
                "recording": recording,
                "at_s": round(turn.onset - clock, 3),
                "hour": f"{started + timedelta(seconds=turn.onset - clock):%H}",
                "profile": profile.name,
                "language": profile.language,
                "gaps_ms": [round(gap.seconds * 1000) for gap in turn.all(ev.PlaybackGap)],
                "tts_chars": turn.characters_synthesised,
                "tts_unheard_chars": max(0, turn.characters_unheard),  # an imported call has no TTS
                "prompt_tokens": usage and usage.prompt_tokens,
                "cached_tokens": usage and usage.cached_tokens,
            }
            self.turns.append(row)
            call.rows[dialogue.passage_of(turn)] = row
        return call

    def add_unreadable(self, recording: str, error: str) -> None:
        self.calls.append(CallFacts(recording, error=error))

    def as_json(self) -> Json:
        return {"turns": self.turns, "calls": [call.as_json() for call in self.calls], "summary": self.summary()}

    def what_if(self) -> Json:
        """The figures of both sides, over the turns that could be replayed."""
        replayed = [call.what_if for call in self.calls if call.what_if]
        return {
            "calls": len(replayed),
            "changed": sum(bool(beside.changes) for beside in replayed),
            "stopped": sum(bool(beside.why) for beside in replayed),
            "recorded": totals([row for beside in replayed for row in beside.recorded]),
            "replayed": totals([row for beside in replayed for row in beside.rows.values()]),
        }

    def summary(self) -> Json:
        turns = self.turns
        cached = [turn["cached_tokens"] for turn in turns if turn["cached_tokens"] is not None]
        cued = [turn["cue_ms"] for turn in turns if turn["cue_ms"] is not None]
        spoken = [request for request in self.requests if request.stage == "tts"]
        outcomes = Counter(call.outcome for call in self.calls)
        findings = Counter(finding.kind for call in self.calls for finding in call.findings)
        return {
            "calls": {outcome: outcomes[outcome] for outcome in OUTCOMES},
            "findings": {kind: findings[kind] for kind in KINDS},
            "turns": len(turns),
            "unmeasured": sum(turn["latency_ms"] is None for turn in turns),
            "interruptions": sum(turn["interrupted"] for turn in turns),
            "cut_offs": sum(turn["cut_off"] for turn in turns),
            "gaps": sum(len(turn["gaps_ms"]) for turn in turns),
            "tts_wasted_share": round(
                sum(turn["tts_unheard_chars"] for turn in turns) / max(1, sum(turn["tts_chars"] for turn in turns)),
                4,
            ),
            "dropped_drafts": self.dropped_drafts,
            "cache": {"hits": sum(map(bool, cached)), "requests": len(cached)},
            "keepalive": {
                "requests": len(self.keepalives),
                "prompt_tokens": sum(warmed.prompt_tokens or 0 for warmed in self.keepalives),
                "cached_tokens": sum(warmed.cached_tokens or 0 for warmed in self.keepalives),
            },
            "phrase_cache": {"hits": sum(r.cached for r in spoken), "requests": len(spoken)},
            "lanes": {lane: sum(turn["lane"] == lane for turn in turns) for lane in ("quick", "careful")},
            "cues": {"turns": len(cued), "cue_ms": percentiles(cued), "silence_cut_s": round(self.silence_cut_s, 3)},
            "requests": {stage: found for stage in ("asr", "llm", "tts") if (found := self._requests(stage))},
            **timings(turns),
            "budget": self._budget(),
            **{f"by_{key}": _grouped(turns, key) for key in ("hour", "profile", "language")},
        }

    def over_budget(self) -> list[tuple[Json, Budget]]:
        paired = zip(self.turns, self.budgets, strict=True)
        return [(turn, budget) for turn, budget in paired if (turn["latency_ms"] or 0) > budget.total_ms]

    def _requests(self, stage: str) -> Json | None:
        made = [describe(request) for request in self.requests if request.stage == stage and not request.cached]
        if not (answered := [request for request in made if request["first_byte_ms"] is not None]):
            return None
        return {
            "count": len(made),
            "failed": sum(request["outcome"] == "failed" for request in made),
            "first_byte_ms": percentiles([request["first_byte_ms"] for request in answered]),
            "parts_ms": median_parts(answered),
            "slowest": max(answered, key=lambda request: request["first_byte_ms"]),
        }

    def _budget(self) -> Json:
        measured = [(t, b) for t, b in zip(self.turns, self.budgets, strict=True) if t["latency_ms"] is not None]
        if not measured:
            return {"total_ms": None, "stages_ms": {}, "turns_over": 0, "fix_first": None}
        over = self.over_budget()
        imported = {call.recording for call in self.calls if call.imported}  # their stages are not known
        explained = [(turn["stages_ms"], budget) for turn, budget in over if turn["recording"] not in imported]
        return {
            "total_ms": round(np.median([budget.total_ms for _, budget in measured])),
            "stages_ms": {s: round(np.median([allowance(b, s) for _, b in measured])) for s in STAGES},
            "turns_over": len(over),
            "fix_first": furthest_over(explained),
        }


def allowance(budget: Budget, stage: str) -> int:
    return getattr(budget, f"{stage}_ms", 0)


def furthest_over(turns: Sequence[tuple[dict[str, int], Budget]]) -> str | None:
    """The stage that spent the most time beyond its allowance."""
    if not turns:
        return None
    return max(STAGES, key=lambda s: sum(max(0, stages[s] - allowance(budget, s)) for stages, budget in turns))


def _grouped(turns: Iterable[Json], key: str) -> Json:
    groups = defaultdict(list)
    for turn in turns:
        groups[turn[key]].append(turn)
    return {name: totals(group) for name, group in sorted(groups.items())}

"""Makes a folder of recordings a pytest suite."""

import contextlib
import functools
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from voiceagent import events as ev
from voiceagent.agent import Agent
from voiceagent.analysis.call_activity import CallActivity
from voiceagent.analysis.expect import Expect, check_latency_budget, find_unknown_tools, find_unmet_expectations
from voiceagent.analysis.tool_names import ToolNames, find_tool_names
from voiceagent.errors import BadInput
from voiceagent.profile_files import as_options
from voiceagent.recording.reader import Recording, find_recordings
from voiceagent.replay.offline import Rerun, plan_replay
from voiceagent.replay.result import TOLERANCE_MS

_NO_AGENT_HINT = "Without `agent=`, only the tools that were offered in these recordings are known."


def replay_tests(
    folder: str | Path,
    expect: Mapping[str, Expect] | None = None,
    *,
    agent: Agent | None = None,
    run_tools: bool = False,
    latency_ms: float | None = None,
    profile: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    tolerance_ms: float = TOLERANCE_MS,
) -> Callable[[Path], None]:
    """Make a pytest test for each recording: it replays unchanged, and meets its expectations.

    Give the result a name that pytest collects: `test_calls = replay_tests("calls")`.

    Args:
        folder: Where the recordings are.
        expect: An `Expect` for any of them, by the name of its folder.
        agent: Today's agent. Other instructions, settings or tool schemas than the recorded ones are a change.
        run_tools: Really run the agent's tools and hooks, and connect its MCP servers. Another result is a change.
        latency_ms: The longest latency that any turn may have.
        profile: A profile, by name or file, in place of the recorded one.
        settings: Changes to the profile, as in `{"endpointing.min_ms": 300}`.
        tolerance_ms: How far a time may move and still count as the same.
    """
    import pytest

    paths, expectations = list(find_recordings([Path(folder)])), dict(expect or {})
    if unknown := sorted(set(expectations) - {path.name for path in paths}):
        raise ValueError(f"{folder} has no recording called {', '.join(unknown)}")
    check_latency_budget(latency_ms)
    get_tool_names = functools.cache(lambda: _collect_tool_names(paths, agent))

    @pytest.mark.parametrize("recording", paths, ids=lambda path: path.name)
    def test(recording: Path) -> None:
        plan = plan_replay(Recording(recording), agent, run_tools, profile, settings)
        result = Rerun(plan).result(tolerance_ms)
        faults, expectation = list(result.lines()), expectations.get(recording.name, Expect())
        if plan.recording.header.redacted:
            faults += _find_uncheckable_when_redacted(expectation)
        elif expectation.calls or expectation.never_calls:
            unknown_tools = find_unknown_tools(expectation, get_tool_names())
            faults += [*unknown_tools, _NO_AGENT_HINT] if unknown_tools and not agent else unknown_tools
        if not result.unanswered:  # or the turns that would meet it are missing
            faults += find_unmet_expectations(expectation, CallActivity(result.events), latency_ms)
        if faults:
            options = _options(agent, run_tools, profile, settings or {}, tolerance_ms)
            words = ["report", str(recording)] if result.same else ["replay", str(recording), *options]
            pytest.fail("\n".join([*faults, f"To see it: {shlex.join(['voiceagent', *words])}"]), pytrace=False)

    return test


def _collect_tool_names(recordings: Iterable[Path], agent: Agent | None) -> ToolNames:
    """Return the tools that `agent` can reach, and all that `recordings` offer, MCP and client tools included."""
    known = find_tool_names(agent) if agent else ToolNames()
    for path in recordings:
        with contextlib.suppress(BadInput):  # an unreadable recording fails its own test
            log = Recording(path).expected
            offers = [event.tools for event in log if isinstance(event, ev.ToolsOffered)]
            if log.header.earlier:
                offers.append(log.header.earlier.tools)
            known.names.update(tool.name for tools in offers for tool in tools)
    return known


def _find_uncheckable_when_redacted(expect: Expect) -> Iterator[str]:
    for key in ("user_says", "agent_says", "agent_never_says", "calls", "never_calls"):
        if getattr(expect, key):
            yield f"`{key}` cannot be checked: a redacted recording has no words or tool names"


def _options(
    agent: Agent | None, run_tools: bool, profile: str | Path | None, settings: Mapping[str, Any], tolerance_ms: float
) -> Iterator[str]:
    if agent:
        yield from ("--agent", _target_of(agent))
    if run_tools:
        yield "--run-tools"
    yield from as_options(profile, settings)
    if tolerance_ms != TOLERANCE_MS:
        yield from ("--tolerance-ms", f"{tolerance_ms:.0f}")


def _target_of(agent: Agent) -> str:
    """The module that made it finished importing before any that took it from there."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        for name, value in list(names.items()):
            if value is agent and names.get("__file__"):
                return f"{names['__file__']}:{name}"
    return "MODULE:AGENT"

"""Finds the agent that a command line names. Every mistake is one line, before any model loads."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from voiceagent.agent import Agent
from voiceagent.cli.telemetry import start_export
from voiceagent.errors import BadInput, VoiceAgentError


def is_target(word: str) -> bool:
    return bool(re.fullmatch(r".+:[^\W\d]\w*", word)) and not Path(word).exists()


def chosen_agent(target: str | None, profile: str | None, settings: Mapping[str, Any]) -> Agent:
    """For live calls, whose traces are exported if the environment asks for that."""
    agent = named_agent(target, profile, settings)
    start_export()
    return agent


def named_agent(target: str | None, profile: str | None, settings: Mapping[str, Any]) -> Agent:
    if not target:
        return Agent(profile=profile or "default", settings=settings)
    if profile:
        raise BadInput("give either MODULE:AGENT or --profile: an agent has its own profile")
    agent = _agent_at(target)
    agent.assembly = agent.assembly.with_settings(settings, target)
    return agent


def _agent_at(target: str) -> Agent:
    place, _, name = target.rpartition(":")
    if not (place and name):
        raise BadInput(f"{target}: write it as MODULE:AGENT or FILE.py:AGENT, such as shop.py:agent")
    try:
        module = _imported(place)
    except (Exception, SystemExit) as error:
        raise BadInput(f"{target} cannot be loaded: {_cause(error)}") from None
    if not hasattr(module, name):
        agents = [key for key, value in vars(module).items() if isinstance(value, Agent)]
        others = f"its agents are: {', '.join(agents)}" if agents else "nor has it any Agent"
        raise BadInput(f"{target} cannot be loaded: {place} has no {name!r}; {others}")
    agent = getattr(module, name)
    if not isinstance(agent, Agent):
        raise BadInput(f"{target} is a {type(agent).__name__}, not an Agent")
    return agent


def _imported(place: str) -> ModuleType:
    path = Path(place).expanduser()
    sys.path.insert(0, str(path.parent.resolve()))  # so that it finds its neighbours, as a script does
    if path.suffix != ".py":
        return importlib.import_module(path.name)
    # By its path, since another module may have its name.
    name = f"{path.stem}_agent" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        raise BadInput(f"there is no file {path}")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _cause(error: BaseException) -> str:
    cause = str(error) if isinstance(error, VoiceAgentError) else f"{type(error).__name__}: {error}"
    statements = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f"{cause} ({Path(statements[-1].filename).name}, line {statements[-1].lineno})" if statements else cause

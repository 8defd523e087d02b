"""Makes the caller that a scenario describes. It has its own engines, so that the agent's keep their caches."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from voiceagent.errors import BadInput, VoiceAgentError
from voiceagent.profile import Profile
from voiceagent.profile_files import load_profile, shipped_names
from voiceagent.providers.load import open_stages
from voiceagent.providers.protocols import Loads
from voiceagent.simulation.minds import Mind, Pursuing, Reciting
from voiceagent.simulation.scenario import Scenario
from voiceagent.simulation.simulated_caller import SimulatedCaller
from voiceagent.simulation.sound import background, speak
from voiceagent.text.writing_systems import readable

_ENGLISH_VOICES = ("en_US-kristin-medium", "en_US-john-medium")  # the first is understood best
_DEEPER = 0.84  # played this much slower, a voice is three semitones lower, and sounds like a larger person's


class Casting:
    """Making one checks the scenario against the agent, and loads nothing."""

    def __init__(self, scenario: Scenario, path: Path, agent: Profile) -> None:
        self._scenario, self._path = scenario, path
        try:
            _check_script(scenario.lines, agent.language)
            self._noise = background(scenario.noise, scenario.snr_db, path.parent) if scenario.noise else None
            self._voice, self._pitch = _voice(_beside(path, scenario.voice), agent)
            self._llm = _llm(scenario.llm, path, agent)
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None

    @asynccontextmanager
    async def caller(self) -> AsyncIterator[SimulatedCaller]:
        scenario = self._scenario
        async with AsyncExitStack() as exits:
            tts = await self._load(exits, self._voice, "tts", "voice")
            mind: Mind = Reciting(scenario.lines)
            if scenario.goal:
                llm = await self._load(exits, self._llm, "llm", "llm")
                mind = Pursuing(scenario, llm, self._voice.language)
                await mind.prepare()
            yield SimulatedCaller(
                mind, partial(speak, tts, language=self._voice.language, pitch=self._pitch), self._noise
            )

    async def _load(self, exits: AsyncExitStack, profile: Profile, stage: str, key: str) -> Any:
        try:
            provider = (await exits.enter_async_context(open_stages(profile, [stage])))[stage]
            if isinstance(provider, Loads):  # or it would still be loading during the first turn
                await provider.ready()
        except VoiceAgentError as error:
            kind = BadInput if isinstance(error, BadInput) else VoiceAgentError
            raise kind(f"{self._path}: the caller's `{key}`: {error}") from None
        return provider


def _check_script(lines: list[str], language: str) -> None:
    for number, line in enumerate(lines, 1):
        if unreadable := readable(line, language)[1]:
            raise BadInput(f"lines.{number}: a voice for {language!r} cannot say {unreadable!r}; set `language`")


def _beside(scenario: Path, name: str) -> str:
    """A file's path, if there is one of that name beside the scenario."""
    return str((scenario.parent / name).resolve()) if name and (scenario.parent / name).is_file() else name


def _voice(name: str, agent: Profile) -> tuple[Profile, float]:
    """And its pitch. Many languages have one good voice: where it may be the agent's, the caller's is lower."""
    if not name and agent.language == "en":
        name = next(voice for voice in _ENGLISH_VOICES if voice != agent.tts.model)
    name = name or agent.language
    pitch = _DEEPER if name in (agent.tts.model, agent.language) else 1
    return load_profile("default", {"language": agent.language, "tts.model": name, "tts.speed": 1 / pitch}), pitch


def _llm(name: str, scenario: Path, agent: Profile) -> Profile:
    settings = {"language": agent.language, "llm.fallback": "", "lanes.careful_llm": ""}
    if not name and agent.llm.provider == "local":  # which needs no other download
        settings["llm.model"] = agent.llm.model
    is_shipped = name in ("", *shipped_names())
    return load_profile(name or "default" if is_shipped else scenario.parent / name, settings)

"""The settings that a replay runs under, and which recorded answers they rule out."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from voiceagent.assemble import Assembly
from voiceagent.profile import KEYS, STAGES, Profile
from voiceagent.profile_files import (
    WHO_SERVES,
    Table,
    flatten,
    in_language,
    load_profile,
    own_settings,
    restore_profile,
)
from voiceagent.recording.reader import Recording
from voiceagent.replay.changes import Difference
from voiceagent.replay.setting_effects import Effect, get_effect, is_tried

_OF_THE_CALL = (
    "instructions",
    "greeting",
    "apology",
    "language",
    "audio.",  # which the transport has a say in
    "vad.model",
    "chunking.breaks",
    "asr.",
    "llm.",
    "tts.",
    "pronunciations",
    "lanes.",
    "cues.",
    "keypad.",
    "recording.",
)


def choose_profile(
    recording: Recording, name: str | Path | None, settings: Mapping[str, Any] | None, agent: Assembly | None = None
) -> Profile:
    """Return the recorded profile with the changes of `agent`, the profile `name` and `settings`, in that order.

    Unless the named profile sets them, the call keeps its prompt, models, VAD and the settings that no replay tries.
    """
    values = flatten(recording.expected.profile.model_dump())
    if agent:
        values = _changed(values, _changed_by(agent, recording), agent.profile)
    if name:
        named = load_profile(name)
        language = values["language"] if named.language == load_profile().language else named.language
        named = in_language(named, language)
        own = own_settings(named)
        changes = {
            key: value
            for key, value in flatten(named.model_dump()).items()
            if key in own
            or key == "tts.stream"
            or (not key.startswith(_OF_THE_CALL) and is_tried(key, named, live=False))
        }
        values = _changed(values, changes, named)
    return restore_profile(values, str(name or recording.folder), settings)


def _changed(values: Table, changes: Table, source: Profile) -> Table:
    """Another provider gets nothing that was meant for the recorded one."""
    changed = values | changes
    for stage in STAGES:
        if changed[f"{stage}.provider"] != values[f"{stage}.provider"]:
            changed |= flatten(source.model_dump(include={stage: set(WHO_SERVES)}))
    return changed


def _changed_by(agent: Assembly, recording: Recording) -> Table:
    """Only what its code has changed since the call. A newer default, or that day's `--set`, is no change."""
    author = recording.expected.header.agent
    then, now = author.settings if author else {}, agent.own_settings
    values = flatten(agent.profile.model_dump())
    return {key: values[key] for key in then | now if key in KEYS and then.get(key) != now.get(key)}


def find_untried_settings(recording: Recording, profile: Profile, live: bool) -> Iterator[Difference]:
    """Yield each changed setting whose effect the replay cannot show, so that its verdict is never "same"."""
    then, now = flatten(recording.expected.profile.model_dump()), flatten(profile.model_dump())
    for key in now:
        if then[key] != now[key] and not is_tried(key, profile, live):
            why = "only `replay --live` can" if is_tried(key, profile, live=True) else "no replay can"
            yield Difference(recording.header.clock, key, then[key], now[key], f"not tried: {why} show its effect")


class WhatIf:
    def __init__(self, recording: Recording, profile: Profile) -> None:
        self.profile = profile
        self._then, now = flatten(recording.profile.model_dump()), flatten(profile.model_dump())
        self.changed: Table = {key: value for key, value in now.items() if value != self._then[key] and key != "name"}

    def rules_out(self, stage: str) -> str:
        """Why the recorded answers of this stage no longer hold; empty if they do."""
        return "; ".join(f"{key} was {self._then[key]!r}" for key in shaping(stage, self.changed))


def shaping(stage: str, changed: Table) -> Table:
    return {key: value for key, value in changed.items() if Effect[stage.upper()] in get_effect(key)}

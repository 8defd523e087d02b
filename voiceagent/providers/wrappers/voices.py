"""Puts the respelling and the phrase cache in front of an agent's synthesisers, where the profile asks for them."""

import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from voiceagent.languages import language_for
from voiceagent.profile import Profile
from voiceagent.profile_files import fallback_profile
from voiceagent.providers.local.store import cache_folder
from voiceagent.providers.protocols import TTS, Providers, Speech
from voiceagent.providers.wrappers.cache import PhraseCache
from voiceagent.providers.wrappers.respell import Respelled
from voiceagent.providers.wrappers.shelf import Shelf
from voiceagent.text.pace import whole_chunks
from voiceagent.text.pronounce import pronounce
from voiceagent.text.writing_systems import readable

_READ_AS = "\x1f"  # between a text and its reading


@asynccontextmanager
async def with_shortcuts(providers: Providers, profile: Profile) -> AsyncIterator[Providers]:
    async with anyio.create_task_group() as tasks:
        tts, fallback = _wrapped(providers.tts, profile, tasks), providers.tts_fallback
        if isinstance(tts, PhraseCache):
            tasks.start_soon(tts.fill, _listed(profile))
        if fallback:
            fallback = _wrapped(fallback, fallback_profile(profile, "tts") or profile, tasks)
        yield replace(providers, tts=tts, tts_fallback=fallback)
        tasks.cancel_scope.cancel()


def _wrapped(tts: TTS, profile: Profile, tasks: TaskGroup) -> TTS:
    settings = profile.tts.model_dump(exclude={"api_key_env", "timeout_s", "fallback", "stream"})
    voice = repr((type(tts).__qualname__, settings, profile.language, profile.pronunciations))
    if profile.pronunciations:
        tts = Respelled(tts, profile.pronunciations)
    if not profile.cache.enabled:
        return tts
    where = cache_folder() / "phrases-1.sqlite", hashlib.sha256(voice.encode()).hexdigest()
    shelf = _ShelfOfReadings(*where, profile) if profile.tts.provider == "local" else Shelf(*where, profile.cache)
    return PhraseCache(tts, profile, tasks, shelf if profile.cache.disk else None)


class _ShelfOfReadings(Shelf):
    """The disk outlives an upgrade, so audio is kept under how the local voice read its text."""

    def __init__(self, path: Path, voice: str, profile: Profile) -> None:
        super().__init__(path, voice, profile.cache)
        self._language = profile.language

    def get(self, text: str) -> list[Speech] | None:
        # What the voice cannot read is made anew, so that it is reported.
        return None if readable(text, self._language)[1] else super().get(self._with_reading(text))

    def put(self, text: str, pieces: Sequence[Speech]) -> None:
        super().put(self._with_reading(text), pieces)

    def touch(self, text: str) -> None:
        super().touch(self._with_reading(text))

    def most_used(self, count: int) -> list[str]:
        return [key.partition(_READ_AS)[0] for key in super().most_used(count)]

    def _with_reading(self, text: str) -> str:
        reading = pronounce(language_for(self._language).as_spoken(text))
        return text if reading == text else f"{text}{_READ_AS}{reading}"


def _listed(profile: Profile) -> Iterator[str]:
    for text in (profile.greeting, *(quick.reply for quick in profile.lanes.quick), *profile.cache.phrases):
        yield from whole_chunks(text, profile)
    if profile.cues.holding_phrase:
        yield profile.cues.holding_phrase

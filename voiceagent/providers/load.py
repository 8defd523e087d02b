"""Builds and connects the providers that a profile names. Each is imported only when it is needed."""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import anyio

from voiceagent.calling.parameters import enumerated_words
from voiceagent.clock import in_thread
from voiceagent.errors import BadInput, Busy, Gone, Invalid, VoiceAgentError, WrongKey, ungrouped
from voiceagent.events import Tool
from voiceagent.profile import STAGES, Profile
from voiceagent.profile_files import careful_profile, fallback_profile
from voiceagent.providers.local.scheduler import MOST_THREADS, Scheduler, cores
from voiceagent.providers.protocols import Checks, Providers, Supervised

log = logging.getLogger(__name__)

_CHECK_S = 10


@asynccontextmanager
async def open_providers(profile: Profile) -> AsyncIterator[Providers]:
    async with open_stages(profile, STAGES) as made:
        yield Providers(**made)


@asynccontextmanager
async def open_stages(
    profile: Profile,
    stages: Sequence[str],
    tools: Sequence[Tool] = (),
    side_requests: bool = False,
    given: Collection[str] = (),
) -> AsyncIterator[dict[str, Any]]:
    """`side_requests` says that the LLM will also be asked things outside the conversation.

    Of a stage that is `given`, only the fallback is loaded.
    """
    wanted = [(stage, stage, profile) for stage in stages if stage not in given]
    wanted += [(f"{stage}_fallback", stage, other) for stage in stages if (other := fallback_profile(profile, stage))]
    if "llm" in stages and (careful := careful_profile(profile)):
        wanted.append(("llm_careful", "llm", careful))
    # Remote ones first, so that a missing key is found before any download.
    wanted.sort(key=lambda entry: getattr(entry[2], entry[1]).provider == "local")
    make, made = partial(_make, Scheduler(), tools, side_requests), dict[str, Any]()
    async with AsyncExitStack() as exits:

        async def load(name: str, stage: str, chosen: Profile) -> None:
            made[name] = await _load(stage, chosen, partial(make, stage, chosen))
            exits.push_async_callback(_close, made[name])

        with ungrouped():
            async with anyio.create_task_group() as loading:
                for name, stage, chosen in wanted:
                    if getattr(chosen, stage).provider == "local":
                        loading.start_soon(load, name, stage, chosen)
                    else:
                        await load(name, stage, chosen)
            links = {name: provider.link for name, provider in made.items() if hasattr(provider, "link")}
            async with anyio.create_task_group() as opening:
                for name in links:
                    opening.start_soon(_open, name, made[name], f"{name}_fallback" in made)
            async with anyio.create_task_group() as warming:
                for link in links.values():
                    warming.start_soon(link.keep_warm)
                for provider in made.values():
                    if isinstance(provider, Supervised):
                        warming.start_soon(provider.supervise)
                yield made
                warming.cancel_scope.cancel()


@asynccontextmanager
async def unconnected(profile: Profile, stage: str) -> AsyncIterator[Any]:
    """A remote provider whose first request has to connect."""
    provider = await _load(stage, profile, partial(_make, Scheduler(), (), False, stage, profile))
    try:
        yield provider
    finally:
        await _close(provider)


def _make(scheduler: Scheduler, tools: Sequence[Tool], side_requests: bool, stage: str, profile: Profile) -> Any:
    threads = min(cores(), MOST_THREADS)
    vocabulary = list(dict.fromkeys([*profile.asr.vocabulary, *enumerated_words(tools)]))
    asr = profile.asr.model_copy(update={"vocabulary": vocabulary})
    match stage, getattr(profile, stage).provider:
        case "asr", "local":
            from voiceagent.providers.local.whisper import Whisper

            return Whisper(asr, profile.language, scheduler, threads)
        case "asr", "deepgram":
            from voiceagent.providers.vendors.deepgram import Flux, Nova

            return (Flux if profile.asr.model.startswith("flux") else Nova)(asr, profile.language)
        case "llm", "local":
            from voiceagent.providers.local.llama.chat import Llama

            has_own_cores = cores() >= 2 * MOST_THREADS
            return Llama(profile, tools, side_requests, Scheduler() if has_own_cores else scheduler, threads)
        case "llm", "openai":
            from voiceagent.providers.vendors.openai_chat import OpenAIChat

            return OpenAIChat(profile.llm)
        case "llm", "anthropic":
            from voiceagent.providers.vendors.anthropic import Anthropic

            return Anthropic(profile.llm, profile.keepalive.ttl_s)
        case "tts", "local":
            from voiceagent.providers.local.piper import Piper

            return Piper(profile.tts, scheduler, threads, profile.language)
        case "tts", "elevenlabs":
            from voiceagent.providers.vendors.elevenlabs import ElevenLabs

            return ElevenLabs(profile.tts, profile.language)
        case "tts", "cartesia":
            from voiceagent.providers.vendors.cartesia import Cartesia

            return Cartesia(profile.tts, profile.language)
        case "tts", "openai":
            from voiceagent.providers.vendors.openai_speech import OpenAISpeech

            return OpenAISpeech(profile.tts)


async def _load(stage: str, profile: Profile, make: Callable[[], Any]) -> Any:
    settings = getattr(profile, stage)
    if settings.provider == "local":
        log.info("Loading %s", settings.model)
        if settings.extra:
            log.warning("%s.extra is for a remote provider, and the local one ignores it.", stage)
    try:
        return await in_thread(make)
    except VoiceAgentError:
        raise
    except (OSError, ImportError) as error:
        raise VoiceAgentError(f"{stage}.model: cannot prepare {settings.model!r}: {error}") from error
    except Exception as error:  # each engine has its own ways of rejecting a damaged file
        raise BadInput(f"{stage}.model: {settings.model!r} is damaged, or is another kind of model: {error}") from error


async def _open(name: str, provider: Any, has_fallback: bool) -> None:
    try:
        await provider.link.open()
        await _check_names(provider)
    except Gone as error:  # it will not come back, and a fallback would hide that for good
        key = "lanes.careful_llm" if name == "llm_careful" else name.replace("_", ".")
        raise BadInput(str(error) if name in STAGES else f"In the profile that {key} names, {error}") from None
    except VoiceAgentError as error:
        if name not in STAGES or isinstance(error, Busy):
            log.warning("%s: %s", name, error)
        elif not has_fallback:  # with one, the first request reports it and moves on
            advice = f"; check {name}.model, {name}.extra and language" if isinstance(error, Invalid) else ""
            raise VoiceAgentError(f"{name}: {error}{advice}") from None


async def _check_names(provider: object) -> None:
    with anyio.move_on_after(_CHECK_S):
        try:
            if isinstance(provider, Checks):
                await provider.check_names()
        except Gone, WrongKey:
            raise
        except VoiceAgentError as error:  # which says nothing about the names
            log.warning("A model or a voice could not be checked: %s", error)


async def _close(provider: Any) -> None:
    with anyio.move_on_after(1, shield=True):
        if hasattr(provider, "link"):
            await provider.link.aclose()
        elif hasattr(provider, "aclose"):
            await provider.aclose()

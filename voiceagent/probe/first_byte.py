"""The experiment on a synthesiser or an LLM. Conditions take turns, so that a slow minute falls on them all."""

import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from datetime import datetime
from typing import Any, Literal

import anyio

from voiceagent.analysis.requests import describe
from voiceagent.errors import Busy, VoiceAgentError, WrongKey, ungrouped
from voiceagent.events import Message, RequestTimed
from voiceagent.net.trace import stamped
from voiceagent.probe.cell import BASELINE, Cell, bare_provider, connect
from voiceagent.probe.samples import sample
from voiceagent.profile import Profile
from voiceagent.providers.load import unconnected

_TOKENS = 16
_LONGEST_RETRY_AFTER_S = 2


def plan(profile: Profile, stage: str, languages: Sequence[str]) -> list[Cell]:
    first, *others = languages
    cells = [
        Cell(BASELINE, BASELINE, first),
        Cell("long text", "text_length", first, long=True),
        Cell("4 at once", "queue", first, concurrency=4),
        Cell("long, 4 at once", "", first, concurrency=4, long=True),
        *(Cell(f"in {language}", "language", language) for language in others),
    ]
    return cells + [Cell("new connection", "network", first)] * (getattr(profile, stage).provider != "local")


@asynccontextmanager
async def experiment(
    profile: Profile, stage: Literal["llm", "tts"], cells: Sequence[Cell]
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Gives a function that tries every cell once."""
    profile = profile.model_copy(update={"llm": profile.llm.model_copy(update={"max_tokens": _TOKENS})})
    settings, numbers = getattr(profile, stage), itertools.count(random.randrange(100, 800))
    retry_after_s = 0.0

    async def ask(provider: Any, cell: Cell) -> None:
        nonlocal retry_after_s
        text = sample(stage, cell.language, cell.long, next(numbers))
        answer = provider.synthesize(text) if stage == "tts" else provider.generate([Message("user", text)], ())
        request, ended, error = RequestTimed(0, stage, settings.model, cell.language, len(text)), list[Any](), ""
        try:
            with anyio.fail_after(settings.timeout_s):
                async with aclosing(stamped(answer, request, ended.append)) as items:
                    async for _ in items:
                        pass
        except WrongKey:
            raise
        except Exception as failure:
            error = str(failure) or f"no end in {settings.timeout_s:g} s"
            retry_after_s = failure.retry_after_s if isinstance(failure, Busy) else retry_after_s
        found = describe(ended[0]) | {"hour": f"{datetime.now():%H}"}
        cell.requests.append(found | {"outcome": "failed", "error": error} if error else found)

    async def try_cell(cell: Cell) -> None:
        nonlocal retry_after_s
        await anyio.sleep(min(retry_after_s, _LONGEST_RETRY_AFTER_S))
        retry_after_s = 0
        if cell.factor == "network":
            async with unconnected(in_language(cell.language), stage) as fresh:
                return await ask(fresh, cell)
        with suppress(VoiceAgentError):  # the requests will meet it, and count it
            await connect(providers[cell.language], cell.concurrency)
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for _ in range(cell.concurrency):
                    tasks.start_soon(ask, providers[cell.language], cell)

    async def try_all() -> None:
        for cell in cells:
            await try_cell(cell)

    def in_language(language: str) -> Profile:
        return profile if settings.provider == "local" else profile.model_copy(update={"language": language})

    providers: dict[str, Any] = {}
    async with AsyncExitStack() as exits:
        for language in dict.fromkeys(cell.language for cell in cells):
            if providers and settings.provider == "local":  # it has no language setting
                providers[language] = providers[cells[0].language]
            else:
                providers[language] = await exits.enter_async_context(bare_provider(in_language(language), stage))
        yield try_all

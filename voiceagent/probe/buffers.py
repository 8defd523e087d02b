"""The experiment on a recogniser: speech in real time, in send buffers of several sizes, then two streams at once."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime
from typing import Any

import anyio

from voiceagent.analysis.requests import Json, describe
from voiceagent.audio.frames import RATE, Samples
from voiceagent.errors import VoiceAgentError, WrongKey, first_leaf, ungrouped
from voiceagent.events import RequestTimed
from voiceagent.net.trace import stamped
from voiceagent.probe.cell import BASELINE, Cell, bare_provider, connect
from voiceagent.profile import Profile
from voiceagent.providers.protocols import Hypothesis, Utterance

now = anyio.current_time

_BUFFERS_MS = (40, 80, 160, 320)


def plan(profile: Profile) -> list[Cell]:
    own, language = profile.asr.send_ms, profile.language
    return [
        *(Cell(f"{ms} ms", BASELINE if ms == own else "", language, send_ms=ms) for ms in sorted({own, *_BUFFERS_MS})),
        Cell(f"{own} ms, 2 streams", "queue", language, concurrency=2, send_ms=own),
    ]


@asynccontextmanager
async def experiment(
    profile: Profile, speech: Samples, cells: Sequence[Cell]
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Gives a function that tries every cell once. `speech` begins with its first word."""

    async def stream(cell: Cell) -> None:
        cell.requests.append(await _stream(asr, profile, speech, cell.send_ms))

    async def try_all() -> None:
        for cell in cells:
            with suppress(VoiceAgentError):  # the streams will meet it, and count it
                await connect(asr, cell.concurrency)
            with ungrouped():
                async with anyio.create_task_group() as tasks:
                    for _ in range(cell.concurrency):
                        tasks.start_soon(stream, cell)

    unbuffered = profile.model_copy(update={"asr": profile.asr.model_copy(update={"send_ms": 10})})
    async with bare_provider(unbuffered, "asr") as asr:
        yield try_all


async def _stream(asr: Any, profile: Profile, speech: Samples, send_ms: int) -> Json:
    utterance, step = Utterance(start := now()), send_ms * RATE // 1000
    results, ended, error = list[tuple[float, Hypothesis]](), list[RequestTimed](), ""

    async def speak() -> None:
        for first in range(0, len(speech), step):
            await anyio.sleep_until(start + min(first + step, len(speech)) / RATE)
            utterance.append(speech[first : first + step])
        utterance.mark_pause()

    request = RequestTimed(0, "asr", profile.asr.model, profile.language, len(speech) * 1000 // RATE)
    try:
        with anyio.fail_after(len(speech) / RATE + profile.asr.timeout_s):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(speak)
                async with aclosing(stamped(asr.transcribe(utterance), request, ended.append)) as hypotheses:
                    async for heard in hypotheses:
                        results += [(now(), heard)] * bool(heard.text)
                        if heard.final:
                            break
    except Exception as failure:
        if isinstance(cause := first_leaf(failure), WrongKey):
            raise cause from None
        error = str(cause) or "no final transcript came in time"
    found = describe(ended[0]) | {"hour": f"{datetime.now():%H}", "messages": -(-utterance.length // step)}
    if error or not results:
        return found | {"outcome": "failed", "error": error or "no word was recognised"}
    (first_at, first), (last_at, last) = results[0], results[-1]
    # Until the last of the audio that it needed was sent, the recogniser could only wait.
    waiting = min(-(-first.covers // step) * step / RATE, len(speech) / RATE, first_at - start)
    return found | {
        "outcome": "done",
        "waiting_ms": round(waiting * 1000),
        "executing_ms": round((first_at - start - waiting) * 1000),
        "final_ms": round((last_at - utterance.paused_at) * 1000),
        "words_a_result": round(len(last.text.split()) / len(results), 1),
    }

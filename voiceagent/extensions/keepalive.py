"""Keeps the prompt in the LLM's cache while nobody is talking to it."""

import math

import anyio

from voiceagent.core.graph import Extension, Graph
from voiceagent.errors import Busy, Refused, WrongKey
from voiceagent.events import CacheWarmed, Event, LaneChosen, LLMRequested, Notice
from voiceagent.providers.chain import describe_provider_error
from voiceagent.providers.protocols import Usage, Warms

now = anyio.current_time

_RENEW_AT = 0.9  # of the cache's lifetime
_FIRST_RETRY_DELAY = 0.01  # of the interval between renewals; it doubles with each further failure
_MIN_RENEWAL_TIMEOUT_S = 0.5
_MAX_CONSECUTIVE_MISSES = 2  # vendors' caches are best-effort, so one miss proves nothing


class CacheWarmer(Extension):
    def __init__(self, llm: Warms, graph: Graph) -> None:
        self._llm = llm
        self._graph = graph
        self._profile = profile = graph.profile
        self._emit = graph.dispatcher.submit
        self._every_s = _RENEW_AT * profile.keepalive.ttl_s
        self._silence = anyio.CancelScope()
        self._last_request: float | None = None
        self._earlier_request: float | None = None
        self._warned = False

    def observe(self, event: Event) -> None:
        if isinstance(event, LLMRequested):  # it renews the cache itself, and must not queue behind a renewal
            self._earlier_request, self._last_request = self._last_request, event.at
            self._silence.cancel()
        elif isinstance(event, LaneChosen) and (event.lane == "quick" or self._profile.lanes.careful_llm):
            self._last_request = self._earlier_request  # that one went elsewhere

    async def run(self) -> None:
        while True:
            with anyio.CancelScope() as self._silence:
                await self._keep_through_silence()
                await anyio.sleep(math.inf)

    async def _keep_through_silence(self) -> None:
        """Warm the cache if no request has, and then renew it. Retries count towards `keepalive.max_count`."""
        is_cold, max_count = self._last_request is None, self._profile.keepalive.max_count
        due_at = now() if self._last_request is None else self._last_request + self._every_s
        failure_count = miss_count = 0  # both consecutive
        for _ in range(max_count + 1 if is_cold else max_count):
            await anyio.sleep_until(due_at)
            started_at = now()
            due_at = started_at + self._every_s
            try:
                usage = await self._warm_cache(self._get_timeout_s(is_cold or failure_count > 0))
            except WrongKey:  # the first turn reports it, once
                return
            except Exception as error:
                if not failure_count:
                    cause = describe_provider_error(error) or "no answer in time"
                    self._tell(f"The prompt cache could not be warmed: {cause}")
                due_at = now() + self._get_retry_delay_s(error, failure_count)
                failure_count, miss_count = failure_count + 1, 0
                continue
            is_cold, failure_count = False, 0
            miss_count = miss_count + 1 if usage.cached_tokens == 0 else 0
            if not usage.cacheable or miss_count == _MAX_CONSECUTIVE_MISSES:
                self._warn_uncached(usage)
                return
        await anyio.sleep_until(due_at)
        outcome = f"could not be renewed in {max_count} requests" if failure_count else f"was renewed {max_count} times"
        self._tell(f"The prompt cache {outcome} (keepalive.max_count), and is now left to expire.")

    async def _warm_cache(self, timeout_s: float) -> Usage:
        started_at = now()
        with anyio.fail_after(timeout_s):
            usage = await self._llm.warm(self._graph.history.prompt(), self._graph.toolbox.tools)
        self._emit(CacheWarmed(now(), started_at, usage.prompt_tokens, usage.cached_tokens))
        return usage

    def _get_timeout_s(self, may_be_cold: bool) -> float:
        """Return `llm.timeout_s`, or less for a renewal, whose retry must come before the cache expires."""
        remaining_s = math.inf if may_be_cold else self._profile.keepalive.ttl_s - self._every_s
        return min(self._profile.llm.timeout_s, max(remaining_s / 2, _MIN_RENEWAL_TIMEOUT_S))

    def _get_retry_delay_s(self, error: Exception, earlier_failure_count: int) -> float:
        if isinstance(error, Refused):
            return self._every_s
        delay_s: float = self._every_s * min(_FIRST_RETRY_DELAY * 2**earlier_failure_count, 1)
        return max(delay_s, error.retry_after_s) if isinstance(error, Busy) else delay_s

    def _warn_uncached(self, usage: Usage) -> None:
        if not self._warned:
            self._warned = True
            other_cause = ", or keepalive.ttl_s is too long" if usage.cacheable else ""
            self._tell(f"The prompt ({usage.prompt_tokens} tokens) is too short for this LLM to cache{other_cause}.")

    def _tell(self, text: str) -> None:
        self._emit(Notice(now(), "warning", "llm", text))

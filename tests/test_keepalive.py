"""The prompt cache's keepalive when renewals fail."""

import anyio
import pytest

from voiceagent import Usage, VoiceAgentError
from voiceagent import events as ev
from voiceagent.errors import Busy, Refused, WrongKey
from voiceagent.testing import Call, ScriptedLLM

TTL_S = 10


class CachingLLM(ScriptedLLM):
    """`faults` maps the index of a warming request to an exception, "hang" or "evict"."""

    def __init__(self, faults):
        super().__init__()
        self.warm_times, self.cache_hits = [], []
        self._faults, self._expires_at = faults, 0

    async def warm(self, messages, tools):
        fault = self._faults.get(len(self.warm_times))
        self.warm_times.append(anyio.current_time())
        if isinstance(fault, Exception):
            raise fault
        if fault == "hang":
            await anyio.sleep_forever()
        self.cache_hits.append(anyio.current_time() < self._expires_at and fault != "evict")
        self._expires_at = anyio.current_time() + TTL_S
        return Usage(5000, 4900 if self.cache_hits[-1] else 0)


def run_silent_call(faults, max_count=6):
    """Return the LLM and the notices of a call that is silent for three lifetimes of the cache."""
    llm = CachingLLM(faults)
    call = Call(
        llm=llm, settings={"keepalive.ttl_s": TTL_S, "keepalive.max_count": max_count, "audio.echo_cancellation": False}
    )
    call.user_waits(3000 * TTL_S)
    return llm, [notice.text for notice in call.events(ev.Notice)]


@pytest.mark.parametrize("fault", [Busy("503"), Busy("429", 0.5), VoiceAgentError("broke off"), "hang"], ids=str)
def test_a_failed_renewal_is_retried_before_the_cache_expires(fault):
    llm, notices = run_silent_call({1: fault})
    assert llm.cache_hits == [False, True, True, True]
    assert ["could not be warmed" in text for text in notices] == [True]


def test_a_failed_first_request_is_retried_at_once():
    llm, _ = run_silent_call({0: Busy("503")})
    assert llm.warm_times[1] - llm.warm_times[0] < 1


@pytest.mark.parametrize("faults", [{1: Busy("429", 2)}, {2: "evict"}], ids=["long Retry-After", "eviction"])
def test_renewals_continue_after_the_cache_is_lost_once(faults):
    llm, notices = run_silent_call(faults)
    assert llm.cache_hits.count(False) == 2 and llm.cache_hits[-1]
    assert not any("too short" in text for text in notices)


def test_retries_count_towards_max_count():
    llm, notices = run_silent_call(dict.fromkeys(range(1, 99), Busy("503")), max_count=4)
    assert len(llm.warm_times) == 1 + 4
    assert len(notices) == 2 and "keepalive.max_count" in notices[1]


@pytest.mark.parametrize(("error", "request_count"), [(Refused("400"), 4), (WrongKey("401"), 1)])
def test_a_refusal_is_not_retried_early(error, request_count):
    llm, _ = run_silent_call(dict.fromkeys(range(99), error))
    assert len(llm.warm_times) == request_count

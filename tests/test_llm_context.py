"""The local LLM's context grows for an application's text, and any truncation is reported."""

import anyio
import pytest
from test_llm_restart import TINY_MODEL

from voiceagent.clock import run_on_virtual_time
from voiceagent.events import Message
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.providers.local.llama.context_size import ContextSizer
from voiceagent.providers.local.llama.fitting import fit
from voiceagent.providers.local.llama.process import Layout
from voiceagent.providers.protocols import Usage


def run_with_sizer(scenario):
    """Run `scenario(sizer, restart_sizes)` on a context of 1,000 tokens, with 100 of headroom and a limit of 4,000."""

    async def main():
        restart_sizes = []
        layout = Layout("model", "", 1, 1000, 1, "prompts")
        sizer = ContextSizer(layout, 100, lambda: restart_sizes.append(sizer.take_layout().context_tokens))
        sizer.max_tokens = 4000
        scenario(sizer, restart_sizes)

    run_on_virtual_time(main)


def try_request(sizer, token_count):
    """Return whether a request for `token_count` tokens goes ahead."""
    with sizer.track_request():
        sizer.require_tokens(token_count)
        return True
    return False


def test_the_context_grows_with_headroom_up_to_the_models_limit():
    def scenario(sizer, restart_sizes):
        assert try_request(sizer, 1000)
        for token_count in (2000, 9000):
            assert not try_request(sizer, token_count)
            sizer.confirm_layout()
            assert try_request(sizer, token_count)
        assert restart_sizes == [2100, 4000]

    run_with_sizer(scenario)


def test_a_resize_waits_for_other_requests():
    def scenario(sizer, restart_sizes):
        with sizer.track_request():
            assert not try_request(sizer, 3000) and not try_request(sizer, 2000)
            assert sizer.is_pending and restart_sizes == []
        assert restart_sizes == [3100]

    run_with_sizer(scenario)


def test_a_larger_context_that_does_not_load_is_not_tried_again():
    def scenario(sizer, restart_sizes):
        assert not try_request(sizer, 2000)
        assert sizer.take_layout().context_tokens == 1000
        sizer.confirm_layout()
        assert try_request(sizer, 2000)

    run_with_sizer(scenario)


@pytest.mark.parametrize(("instruction_count", "turn_count"), [(900, 50), (50, 900)])
def test_old_turns_are_dropped_before_the_instructions_or_the_newest_turn_are_truncated(instruction_count, turn_count):
    async def count_characters(text):
        return len(text)

    system, newest = Message("system", "s" * instruction_count), Message("user", "n" * turn_count)
    messages = [system, Message("user", "u" * 200), Message("assistant", "a" * 200), newest]
    assert anyio.run(fit, messages, 1000, count_characters) == [system, newest]


@pytest.mark.models
def test_longer_instructions_enlarge_the_context_and_a_callers_long_turn_gets_one_warning(caplog):
    async def count_prompt_tokens(llm, *messages):
        return max([item.prompt_tokens async for item in llm.generate(messages, ()) if type(item) is Usage])

    async def main():
        settings = {"llm.model": TINY_MODEL, "llm.max_tokens": 1, "llm.history_chars": 200, "instructions": "Be kind."}
        async with open_stages(load_profile("small", settings), ["llm"]) as made:
            llm, instructions = made["llm"], Message("system", "Be kind. " * 170)
            await llm.start([], ())
            assert await count_prompt_tokens(llm, instructions, Message("user", "Hello.")) > 510
            assert not [record for record in caplog.records if record.levelname == "WARNING"]
            for _ in range(2):
                fitted = await llm._fitted([instructions, Message("user", "word " * 3000)], ())  # noqa: SLF001
                assert fitted[0] == instructions and "[...]" in fitted[1].text

    anyio.run(main)
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "the newest turn" in warning and "llm.context_tokens" in warning

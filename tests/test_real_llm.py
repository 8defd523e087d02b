"""llama.cpp itself, with the smallest models. These assert on content, never on time."""

import json
from typing import Literal

import anyio
import gguf
import pytest
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

from voiceagent import BadInput, Conversation, Usage
from voiceagent.answering.typed_functions import Functions
from voiceagent.events import Message, ToolCall
from voiceagent.profile_files import load_profile
from voiceagent.providers.load import open_stages
from voiceagent.providers.local.llama_weights import fetch

pytestmark = pytest.mark.models

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WITH_TOOLS = """{% if tools %}<|im_start|>system
Tools: {% for tool in tools %}{{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def order_drink(drink: Literal["tea", "cocoa"], size: Literal["small", "large"] | None = None) -> str:
    """Order a drink."""


TOOLS = Functions([order_drink], Conversation).tools


def with_llm(use, tools=(), conversations=1, reads_prefix=True, **settings):
    async def main():
        chosen = {"temperature": 0, "max_tokens": 8} | settings
        overrides = {f"llm.{key}": value for key, value in chosen.items()}
        profile = load_profile("small", overrides | {"serve.max_conversations": conversations})
        async with open_stages(profile, ["llm"], tools) as made:
            await (made["llm"].start([], tools) if reads_prefix else made["llm"].ready())
            return await use(made["llm"])

    return anyio.run(main)


async def answer(llm, messages, tools=()):
    items = [item async for item in llm.generate(messages, tools)]
    calls = [item for item in items if isinstance(item, ToolCall)]
    return calls[0] if calls else "".join(item for item in items if isinstance(item, str))


def test_a_model_with_no_tool_format_calls_a_tool_and_tells_the_result():
    async def use(llm):
        said = Message("user", "Order a large cocoa.")
        call = await answer(llm, [said], TOOLS)
        assert (call.name, json.loads(call.arguments)) == ("order_drink", {"drink": "cocoa", "size": "large"})
        assert await answer(llm, [said, Message("tool", "It costs 3 dollars.", call=call)], TOOLS)

    with_llm(use, TOOLS)


def test_a_chat_template_with_a_tool_format_is_shown_the_tools_itself(tmp_path):
    reader, writer = gguf.GGUFReader(fetch(TINY)), gguf.GGUFWriter(tmp_path / "own.gguf", "llama")
    template = MetadataDetails(gguf.GGUFValueType.STRING, WITH_TOOLS)
    copy_with_new_metadata(reader, writer, {gguf.Keys.Tokenizer.CHAT_TEMPLATE: template}, [])

    async def use(llm):
        said = [Message("user", "Hello.")]
        assert "cocoa" in await llm._rendered(said, TOOLS)
        assert await answer(llm, said, TOOLS)
        assert not llm._calls.tokens

    with_llm(use, TOOLS, model=str(tmp_path / "own.gguf"))


def test_no_long_turn_or_instructions_fail_a_later_turn():
    async def use(llm):
        messages = [Message("system", "Be kind. " * 500), Message("user", "鼹鼠😀" * 700)]
        for _ in range(2):
            items = [item async for item in llm.generate(messages, ())]
            assert any(isinstance(item, str) for item in items)
            assert max(item.prompt_tokens or 0 for item in items if isinstance(item, Usage)) < 256
            messages += [Message("assistant", "I see."), Message("user", "Hello")]

    with_llm(use, model=TINY, context_tokens=256)


def test_turns_in_a_dense_script_fit_beside_the_tools():
    async def use(llm):
        dense = Message("user", "鼹鼠😀" * 700)
        prompt = await llm._continuing.tokens(llm._router.prompt([dense], TOOLS))
        assert len(prompt) < llm._context
        assert (await llm._engine.text(prompt)).endswith("😀\nCall:")

    with_llm(use, TOOLS, model=TINY)


def test_a_slot_that_was_never_used_gets_the_instructions_that_another_has_read():
    async def use(llm):
        request = {"messages": [{"role": "system", "content": "Be kind. " * 20}, {"role": "user", "content": "Hi."}]}
        for slot in (0, 1):
            await llm.recall_instructions(slot, request)
        answer = await llm._engine.ask("/v1/chat/completions", request | {"id_slot": 1, "max_tokens": 1})
        assert answer["timings"]["cache_n"] > 60

    with_llm(use, conversations=2, reads_prefix=False, model=TINY)


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "half.gguf").write_bytes(b"GGUF")
    with pytest.raises(BadInput, match=r"cannot load .*half\.gguf"):
        with_llm(None, model=str(tmp_path / "half.gguf"))

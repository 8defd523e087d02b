"""Writes the stored formats of the installed release into a directory, for later releases to open.

    python scripts/record_release.py tests/released/COMMIT

The calls use scripted providers. Only the imported call needs a model, for its transcripts.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import anyio
import numpy as np
import soundfile
from loopback import served

from voiceagent import Agent, Conversation, Providers, cli, events
from voiceagent.clock import run_on_virtual_time
from voiceagent.server import App
from voiceagent.testing import Call, ScriptedLLM, ScriptedTTS

COMPACT = {"recording.compact": True}
COUNTING_REPLY = "One, two, three, four. Five, six, seven, eight."
SYNTHESIZED_CALL = Path(__file__).parents[1] / "recordings" / "thinking-pause" / "call.flac"

# The providers that `replay --fill` queries.
fill_agent = Agent(providers=Providers(served.Hearing(), ScriptedLLM("Filled in."), ScriptedTTS()))


def get_weather(city: str) -> str:
    """Return the forecast for a city."""
    return "Sunny."


def get_balance() -> str:
    """Return the account balance."""
    raise ConnectionError("the database is down")


async def verify_code(conversation: Conversation) -> str:
    """Collect and check a four-digit code."""
    await conversation.say("Type your code.")
    return "Verified." if await conversation.keys(4) == "4417" else "Wrong."


def build_weather_call(city):
    return events.ToolCall(city, "get_weather", f'{{"city": "{city}"}}')


def run_command(*arguments):
    if status := cli.run([str(argument) for argument in arguments]):
        sys.exit(f"error: {arguments} exited with status {status}")


def record_plain_call(directory):
    replies = ["Wait.", build_weather_call("Rome")], "Sunny.", COUNTING_REPLY, "Stopped."
    call = Call(*replies, tools=[get_weather], settings=COMPACT | {"greeting": "Welcome."}, record=directory)
    call.user_says("What is the weather?")
    call.user_says("Count to eight.")
    call.user_says("Stop that now.", into_reply_ms=900)
    print([message.text for message in call.history])


def record_keypad_call(directory):
    replies = events.ToolCall("1", "verify_code", "{}"), events.ToolCall("2", "get_balance", "{}"), "I cannot see it."
    tools = [verify_code, get_balance]
    call = Call(*replies, tools=tools, caller={"from": "+15550100"}, settings=COMPACT, record=directory)
    call.user_says("What is my balance?")
    call.user_presses("4417")
    print([message.text for message in call.history])


def record_short_call(directory):
    call = Call("At nine.", settings=COMPACT, record=directory)
    call.user_says("When do you open?")
    print([message.text for message in call.history])


async def run_realtime_client(client):
    function = {"type": "function", "name": "get_weather", "description": "", "parameters": {"type": "object"}}
    await client.send("session.update", session={"tools": [function]})
    await client.send("conversation.item.create", item=served.typed("The weather?"))
    await client.send("response.create")
    await client.next("response.done")
    await client.send("session.update", session={"instructions": "Be brief."})
    result = {"type": "function_call_output", "call_id": "Rome", "output": "Sunny."}
    await client.send("conversation.item.create", item=result)
    await client.send("response.create")
    await client.next("response.done")
    client.say("book it.")
    await client.next("response.done")
    await anyio.sleep(1)


async def record_served_call(directory):
    def get_reply(messages):
        return [build_weather_call("Rome")] if messages[-1].text == "The weather?" else ["One two three."]

    with tempfile.TemporaryDirectory() as temporary_directory:
        app = App(served.agent(get_reply), record=temporary_directory)
        async with served.serving(app) as url, served.Client.calling(f"{url}/v1/realtime?desk=sales") as client:
            await client.next("session.created")
            await run_realtime_client(client)
        shutil.move(next(Path(temporary_directory).iterdir()), directory)


def import_call(directory):
    samples, sample_rate = soundfile.read(SYNTHESIZED_CALL, dtype=np.int16)
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        soundfile.write("call.wav", samples, sample_rate)
        run_command("import", "call.wav", "-o", directory)


def write_release(root):
    record_plain_call(root / "plain")
    record_keypad_call(root / "keypad")
    run_on_virtual_time(lambda: record_served_call(root / "served"))
    run_command("trim", root / "plain", "--turns", "2-3", "-o", root / "trimmed")
    run_command("trim", root / "plain", "--redact", "-o", root / "redacted")
    import_call(root / "imported")

    record_short_call(root / "accepted")
    run_command("replay", root / "accepted", "--set", "endpointing.min_ms=900", "--update")
    record_short_call(root / "filled")
    fill_options = "--agent", f"{__file__}:fill_agent", "--set", "instructions=Be brief.", "--fill", "--update"
    run_command("replay", root / "filled", *fill_options)

    with (root / "every-key.toml").open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
        run_command("profiles", "default", "--set", "llm.temperature=0.5", "--set", "serve.max_waiting=2")
    for scenario in Path("examples").glob("*.toml"):
        shutil.copy(scenario, root / f"scenario-{scenario.name.replace('_', '-')}")


if __name__ == "__main__":
    write_release(Path(sys.argv[1]).resolve())

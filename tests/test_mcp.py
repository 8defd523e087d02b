import json
import logging
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest

from voiceagent import Agent, BadInput, Conversation, VoiceAgentError
from voiceagent import events as ev
from voiceagent.calling.parameters import parameters
from voiceagent.clock import run_on_virtual_time
from voiceagent.errors import Refused
from voiceagent.providers.mcp.connection import ServerConnection
from voiceagent.providers.mcp.masking import Mask
from voiceagent.providers.mcp.server_address import server_addresses
from voiceagent.providers.mcp.server_pool import ServerPool
from voiceagent.testing import Call, replay

KEY = "hunter-two"


class Plain:
    def __init__(self, notes):
        self.notes = notes
        self.command = [sys.executable, "-S", Path(__file__).with_name("plain_mcp_server.py"), notes]

    @property
    def pids(self):
        return [int(line.split()[1]) for line in self.notes.read_text().splitlines() if " " in line]

    @property
    def ran(self):
        return [line for line in self.notes.read_text().splitlines() if " " not in line]


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path / "notes")


def use(name, **arguments):
    return ev.ToolCall("1", name, json.dumps(arguments))


def typed(*replies, **options):
    """One turn, in which each reply follows the results of the one before."""
    call = Call(*replies, "Done.", settings={"tools.max_rounds": 20, **options.pop("settings", {})}, **options)
    call.user_types("Go.")
    return call


def results(call):
    return [ended.result for ended in call.events(ev.ToolEnded)]


def offers(call):
    return [[tool.name for tool in offer.tools] for offer in call.events(ev.ToolsOffered)]


def notices(call):
    return [notice.text for notice in call.events(ev.Notice)]


def test_every_page_of_tools_joins_the_agents_own_and_the_child_ends_with_the_agent(plain, capfd):
    def own() -> str:
        return "own ran"

    call = typed(use("orders_find_all"), use("own"), agent=Agent(tools=[own], mcp=[plain.command]))
    assert results(call) == ["orders.find/all ran", "own ran"]
    assert offers(call) == [
        ["own", "echo", "crash", "hang", "refuse", "object", "add_tool", "environment", "orders_find_all"]
    ]
    assert call.events(ev.Event)[0].at == 0  # the start took no virtual time
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ProcessLookupError):
        os.kill(plain.pids[0], 0)


def test_any_content_becomes_text_and_any_failure_a_result(plain):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    file = {"type": "resource", "resource": {"uri": "file:///a", "text": "Inside."}}
    call = typed(
        use("echo", content=[{"type": "text", "text": "Look."}, image, file], structuredContent={"copy": 1}),
        use("echo", content=[], structuredContent={"stock": 3}),
        use("echo", content=[]),
        use("echo", content="wrong"),
        use("refuse"),
        use("object", size=1),
        ev.ToolCall("1", "echo", "[1"),
        use("echo", content=[{"type": "text", "text": "long " * 100_000}]),
        agent=Agent(mcp=[plain.command]),
    )
    assert results(call)[:-1] == [
        "Look.\n[Content of the type image/png, which cannot be shown]\nInside.",
        '{"stock": 3}',
        "Done.",
        "Error: its answer does not follow the protocol",
        "Error: No. I am ",
        "Error: I object to {'size': 1}",
        "Error: bad arguments: they must be a JSON object",
    ]
    assert len(results(call)[-1]) <= 4000


def test_a_call_that_hangs_times_out(plain):
    call = typed(use("hang"), agent=Agent(mcp=[plain.command]), settings={"tools.timeout_s": 0.1})
    assert results(call) == ["Error: no result in 0.1 s. It may or may not have taken effect."]


def test_a_death_costs_one_call_which_is_not_repeated(plain):
    call = typed(use("crash"), use("orders_find_all"), agent=Agent(mcp=[plain.command]))
    assert "was lost. The call may or may not have taken effect" in results(call)[0]
    assert results(call)[1] == "orders.find/all ran"
    assert (plain.ran, len(plain.pids), len(offers(call))) == (["crash", "orders.find/all"], 2, 1)


def test_a_server_that_stays_down_fails_each_call_until_it_is_back(plain):
    def toggle() -> None:
        broken = plain.notes.with_suffix(".broken")
        broken.unlink() if broken.exists() else broken.touch()

    steps = ["toggle", "crash", "orders_find_all", "toggle", "orders_find_all"]
    found = results(typed(*map(use, steps), agent=Agent(tools=[toggle], mcp=[plain.command])))
    assert "is down, so the call was not made" in found[2]
    assert found[4] == "orders.find/all ran"


def test_a_changed_list_is_offered_within_the_reply_and_replays_without_the_server(plain, tmp_path):
    def own() -> str:
        return "own ran"

    agent = Agent(tools=[own], mcp=[plain.command])
    call = typed(use("add_tool", names=["new", "own"]), use("new"), use("own"), agent=agent, record=tmp_path / "call")
    assert results(call) == ["add_tool ran", "new ran", "own ran"]
    assert offers(call)[1] == [*offers(call)[0], "new"]
    [clash] = notices(call)
    assert "'own' of mcp[0]" in clash and "the agent already has a tool called own" in clash

    assert list(replay(tmp_path / "call").lines()) == list(replay(tmp_path / "call", agent=agent).lines()) == []
    assert len(plain.pids) == 1
    assert list(replay(tmp_path / "call", agent=agent, run_tools=True).lines()) == []
    assert plain.ran == ["add_tool", "new"] * 2

    fewer = Agent(tools=[own], mcp=[{"command": plain.command, "tools": ["add_tool"]}])
    assert "removed" in "\n".join(replay(tmp_path / "call", agent=fewer, run_tools=True).lines())


def test_the_first_server_keeps_a_name_and_the_rest_is_reported(plain, tmp_path):
    second = Plain(tmp_path / "second")
    wanted = {"command": second.command, "tools": ["orders.find/all", "typo"]}
    call = typed(use("orders_find_all"), agent=Agent(mcp=[plain.command, wanted]))
    missing, clash = notices(call)
    assert "has no tool called 'typo'" in missing
    assert "of mcp[1]" in clash and "is left out: mcp[0]" in clash
    assert (plain.ran, second.ran) == (["orders.find/all"], [])


def test_no_more_tools_are_offered_than_vendors_take(plain):
    call = typed(use("add_tool", names=[f"t{n}" for n in range(122)]), agent=Agent(mcp=[plain.command]))
    call.user_waits(100)
    assert len(offers(call)[-1]) == 128
    assert notices(call)[0].startswith("2 of the tools of mcp[0]")


def test_a_handoff_brings_its_servers_and_an_update_keeps_them(plain, tmp_path):
    async def forget(conversation: Conversation) -> None:
        await conversation.update(tools=[front])

    def broken() -> Agent:
        return Agent("Broken.", mcp=[["no-such-program"]])

    def desk() -> Agent:
        return Agent("Desk.", tools=[forget], mcp=[{"command": plain.command, "tools": ["orders.find/all"]}])

    def front() -> Agent:
        return Agent("Front.", tools=[desk])

    steps = ["broken", "desk", "forget", "orders_find_all", "front"]
    agent = Agent(tools=[broken, desk])
    call = typed(*map(use, steps), agent=agent, record=tmp_path / "call")
    assert "mcp[0] (no-such-program) cannot be used: there is no such program" in results(call)[0]
    assert offers(call) == [["broken", "desk"], ["forget", "orders_find_all"], ["front", "orders_find_all"], ["desk"]]
    assert plain.ran == ["orders.find/all"]
    with pytest.raises(ProcessLookupError):
        os.kill(plain.pids[0], 0)
    assert replay(tmp_path / "call", agent=agent).same and len(plain.pids) == 1


def test_callers_share_a_connection(plain):
    async def main():
        pool, addresses = ServerPool(), server_addresses([plain.command])
        async with pool.holding(addresses) as [first]:
            async with pool.holding(addresses) as [second], anyio.create_task_group() as tasks:
                tasks.start_soon(first.call, "hang", "")
                assert await second.call("orders.find/all", "") == "orders.find/all ran"
                tasks.cancel_scope.cancel()
            assert await first.call("orders.find/all", "") == "orders.find/all ran"

    anyio.run(main)
    assert len(plain.pids) == 1


def use_server(plain, scenario):
    async def main():
        async with ServerPool().holding(server_addresses([plain.command])) as [server]:
            await scenario(server)

    anyio.run(main)


def test_cancelled_call_does_not_block_other_callers(plain):
    async def scenario(server):
        await server.call("stall_listing", "")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.call, "hang", "")
            while "hang" not in plain.ran:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
        with anyio.fail_after(10):
            for _ in range(3):
                assert await server.call("orders.find/all", "") == "orders.find/all ran"

    use_server(plain, scenario)
    assert len(plain.pids) == 1


def test_line_over_limit_restarts_command(plain):
    async def scenario(server):
        with pytest.raises(VoiceAgentError, match="it sent a message of over 16 MB"):
            await server.call("flood", '{"stream": "stdout", "megabytes": 64}')
        assert await server.call("orders.find/all", "") == "orders.find/all ran"

    use_server(plain, scenario)
    assert (plain.ran, len(plain.pids)) == (["flood", "orders.find/all"], 2)


def test_unterminated_stderr_is_logged_in_bounded_lines(plain, caplog):
    async def scenario(server):
        assert await server.call("flood", '{"stream": "stderr", "megabytes": 20}') == "flood ran"

    caplog.set_level(logging.DEBUG, "voiceagent.mcp")
    use_server(plain, scenario)
    assert max(map(len, caplog.messages)) < 2**19 and len(plain.pids) == 1


def test_blank_and_stringified_arguments_are_repaired(plain):
    address = {"type": "object", "properties": {"floor": {"type": "integer"}, "street": {"type": "string"}}}
    properties = {
        "count": {"type": "integer"},
        "day": {"type": "string", "format": "date"},
        "code": {"type": "string", "pattern": "^[A-Z]+$"},
        "note": {"type": "string"},
        "limit": {"type": ["integer", "null"]},
        "address": {"anyOf": [{"$ref": "#/$defs/Address"}, {"type": "null"}]},
    }
    schema = {"type": "object", "properties": properties, "required": ["limit"], "$defs": {"Address": address}}
    written = {"count": None, "day": "", "code": "", "note": "[1]", "limit": "", "address": '{"floor":"","street":""}'}
    server = {"command": plain.command, "env": {"INPUT_SCHEMA": json.dumps(schema)}}
    call = typed(use("object", **written), use("object", count="many", limit=""), agent=Agent(mcp=[server]))
    assert results(call) == [
        "Error: I object to {'note': '[1]', 'address': {'street': ''}, 'limit': None}",
        "Error: I object to {'count': 'many', 'limit': ''}",
    ]


UUID = "3f2b8c1e-9a4d-4e6f-b7c0-5d1a2e3f4a5b"
HEX = UUID.replace("-", "")


@pytest.mark.parametrize(
    ("entry", "value", "is_hidden"),
    [
        ({"command": ["server", UUID]}, UUID, False),
        ({"url": f"https://example.com/{UUID}/mcp"}, UUID, False),
        ({"url": f"https://example.com/projects/{HEX}/mcp"}, HEX, False),
        ({"url": "https://example.com", "headers": {"X-Tenant-Id": HEX}}, HEX, False),
        ({"command": ["server", f"--database-id={HEX}"]}, HEX, False),
        ({"command": ["server", "shop-orders-2026-production"]}, "shop-orders-2026-production", False),
        ({"command": ["server"], "env": {"API_KEY": UUID}}, UUID, True),
        ({"command": ["server"], "env": {"SESSION_ID": HEX}}, HEX, True),
        ({"url": f"https://example.com/s/{HEX}/mcp"}, HEX, True),
    ],
)
def test_result_keeps_configured_identifiers_but_not_keys(entry, value, is_hidden):
    [address] = server_addresses([entry])
    assert Mask(address).result(f"Found {value}.") == f"Found {'[hidden]' if is_hidden else value}."


def test_credentials_go_to_the_child_and_nowhere_else(plain, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "vendors")
    caplog.set_level(logging.DEBUG)
    server = {"command": [*plain.command, "--token", KEY], "env": {"SHOP_KEY": "shop-secret", "ZONE": "Europe/Oslo"}}
    call = typed(use("environment"), use("refuse"), use("crash"), agent=Agent(mcp=[server]), record=tmp_path / "call")
    environment = json.loads(results(call)[0])
    assert (environment["SHOP_KEY"], environment["ZONE"]) == ("[hidden]", "Europe/Oslo")
    assert "OPENAI_API_KEY" not in environment
    assert "Starting --token [hidden]" in caplog.text
    assert KEY not in caplog.text + (tmp_path / "call/events.jsonl").read_text()


def test_ordinary_settings_are_not_taken_for_secrets():
    settings = {"MAX_TOKENS": "1000", "AUTH_ENABLED": "true", "GIT_AUTHOR_NAME": "Jane Austen", "SORT_KEY": "name"}
    keys = {"apiKey": "K3y-one", "DB_PASSWORD": "hunter", "GITHUB_TOKEN_2": "gh-two"}
    [address] = server_addresses([{"command": ["server"], "env": settings | keys}])
    masked = Mask(address).result(" ".join((settings | keys).values()))
    assert masked == "1000 true Jane Austen name [hidden] [hidden] [hidden]"


def test_a_call_that_could_not_be_sent_in_time_says_that_it_was_not_made():
    [address] = server_addresses([["server"]])
    never_connected = ServerConnection(address, lambda listing: None)
    with pytest.raises(VoiceAgentError, match="the call was not made"):
        run_on_virtual_time(lambda: never_connected.call("order", "{}", 10))


def test_a_child_that_fails_to_start_is_an_error_with_its_last_words(plain):
    plain.notes.with_suffix(".broken").touch()
    with pytest.raises(
        VoiceAgentError, match=r"mcp\[0\] .* it has exited.* \[hidden\] The database is missing"
    ) as raised:
        results(typed(agent=Agent(mcp=[[*plain.command, KEY]])))
    assert "\x1b" not in str(raised.value)


@pytest.mark.skipif(sys.platform == "win32", reason="there a job object does this")
def test_a_child_that_ignores_the_end_of_its_input_goes_when_we_do(plain):
    """The kernel closes our end of its stderr, however we die."""
    from voiceagent.providers.mcp import channel

    ours, theirs = socket.socketpair()
    words = ["/bin/sh", "-c", channel.WATCHED, "sh", *plain.command, "--linger"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": theirs}
    with theirs, subprocess.Popen(words, start_new_session=True, **pipes) as child:
        with ours, ours.makefile("rb") as stderr:
            stderr.readline()
        assert child.wait(10) == -9


@contextmanager
def over_http(server, listener, **options):
    import uvicorn

    app = server.streamable_http_app(**options)

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", f"Bearer {KEY}".encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=web.run, args=([listener],))
    thread.start()
    try:
        yield
    finally:
        web.should_exit = True
        thread.join()


def test_a_server_on_the_sdk_over_http(caplog):
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    async def unlock(context: Context) -> int:
        server.add_tool(lambda: "refunded", "refund")
        await context.notify_tools_changed()
        return 7

    async def wait_for_it(conversation: Conversation) -> None:
        async for event in conversation:
            if isinstance(event, ev.ToolsOffered) and event.tools[-1].name == "refund":
                return

    caplog.set_level(logging.DEBUG)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        url = f"{origin}/mcp?key=in-the-url"
        with over_http(server, listener):
            agent = Agent(tools=[wait_for_it], mcp=[{"url": url, "headers": {"Authorization": f"Bearer {KEY}"}}])
            call = typed([use("unlock"), ev.ToolCall("2", "wait_for_it", "")], use("refund"), agent=agent)
            assert sorted(results(call)) == ["7", "Done.", "refunded"]
            with pytest.raises(VoiceAgentError, match='answered 401; give it credentials in "headers"'):
                results(typed(agent=Agent(mcp=[url])))
    with pytest.raises(VoiceAgentError, match=rf"mcp\[0\] \({origin}\) cannot be used: ConnectError"):
        results(typed(agent=agent))
    assert "HTTP Request" in caplog.text and "in-the-url" not in caplog.text


def test_http_body_over_limit_fails_only_its_call():
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop", log_level="ERROR")
    server.add_tool(lambda size: "x" * int(size), "dump", structured_output=False)
    with socket.create_server(("127.0.0.1", 0)) as listener, over_http(server, listener, json_response=True):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        agent = Agent(mcp=[{"url": url, "headers": {"Authorization": f"Bearer {KEY}"}}])
        too_long, short = results(typed(use("dump", size=str(17 * 2**20)), use("dump", size="2"), agent=agent))
    assert "it sent a message of over 16 MB" in too_long and short == "xx"


def test_without_the_sdk_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "voiceagent.providers.mcp.connection", None)
    with pytest.raises(BadInput, match=r'pip install "\.\[mcp\]"'):
        results(typed(agent=Agent(mcp=[["anything"]])))


@pytest.mark.parametrize(
    "mcp",
    [
        f"https://host/{KEY}",
        ["python", KEY],
        [f"https://user:{KEY}"],
        [[]],
        [["run", 1, KEY]],
        [{"url": "https://host", "env": {"A": KEY}}],
        [{"url": "https://host", "headers": {"A": f"{KEY}\nB"}}],
        [{"command": ["run"], "env": {"A": None}}],
    ],
)
def test_a_wrong_entry_is_refused_and_not_quoted(mcp):
    with pytest.raises(BadInput, match=r"^mcp") as raised:
        Agent(mcp=mcp)
    assert KEY not in str(raised.value)


def test_a_schema_is_made_plain_for_vendors_and_the_small_model():
    from voiceagent.providers.mcp.tool_schemas import offerable

    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"Size": {"enum": ["small", "large"]}},
        "properties": {
            "size": {"allOf": [{"$ref": "#/definitions/Size"}], "description": "Of the cup"},
            "other": {"anyOf": [{"$ref": "#/properties/size"}, {"type": "null"}]},
            "definitions": {"type": "array"},
            "inner": {"$ref": "#"},
            "anything": True,
        },
        "oneOf": [{"properties": {"way": {"const": "in"}}}, {"properties": {"way": {"const": "out"}}}],
    }
    tool = offerable(f"2.{'x' * 100}", "", schema)
    assert (tool.name, tool.parameters["type"]) == (f"_2_{'x' * 61}", "object")
    assert set(tool.parameters) == {"type", "properties"} and "$ref" not in json.dumps(tool.parameters)
    assert {one.name: one.choices for one in parameters(tool)} == {
        "size": ["small", "large"],
        "other": ["small", "large"],
        "definitions": [],
        "inner": [],
        "anything": [],
        "way": ["in", "out"],
    }
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    for unusable in ({"properties": {"a": {"enum": 5}}}, {"$defs": doubling, "$ref": "#/$defs/0"}):
        with pytest.raises(Refused):
            offerable("tool", "", unusable)

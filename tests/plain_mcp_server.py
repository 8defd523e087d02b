"""An MCP server of the 2025 protocol, over stdio, that notes what it does. It uses no SDK, so it starts at once."""

import json
import os
import signal
import sys
from pathlib import Path

NOTES = Path(sys.argv[1])
SCHEMA = json.loads(os.environ.get("INPUT_SCHEMA", '{"type": "object"}'))
tools = ["echo", "crash", "hang", "refuse", "object", "add_tool", "environment", "orders.find/all"]
stalled_methods = set()


def note(text):
    with NOTES.open("a") as file:
        print(text, file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def call(name, arguments, meta):
    note(name)
    match name:
        case "crash":
            os._exit(1)
        case "hang":
            return None
        case "refuse":
            return text(f"No. I am {' '.join(sys.argv[2:])}", isError=True)
        case "object":
            return {"error": {"code": -32602, "message": f"I object to {arguments}"}}
        case "add_tool":
            tools.extend(arguments["names"])
            send(method="notifications/tools/list_changed")
        case "environment":
            return text(json.dumps({**os.environ, **meta}))
        case "flood":
            stream = getattr(sys, arguments["stream"])
            for _ in range(arguments["megabytes"]):
                stream.write("x" * 2**20)
            stream.flush()
            note("flooded")
        case "stall_listing":
            stalled_methods.add("tools/list")
        case "echo":
            return {"result": arguments}
    return text(f"{name} ran")


def answer(method, params):
    match method:
        case _ if method in stalled_methods:
            return None
        case "initialize":
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "plain", "version": "1"}}
            return {"result": about | {"capabilities": {"tools": {"listChanged": True}}}}
        case "tools/list":
            start = int(params.get("cursor", 0))
            page = {"tools": [{"name": name, "inputSchema": SCHEMA} for name in tools[start : start + 3]]}
            return {"result": page | ({"nextCursor": str(start + 3)} if tools[start + 3 :] else {})}
        case "tools/call":
            return call(params["name"], params.get("arguments", {}), params.get("_meta", {}))
    return {"error": {"code": -32601, "message": "no such method"}}


note(f"started {os.getpid()}")
print("A banner, where there should be none", flush=True)
print("\x1b[2J Starting", *sys.argv[2:], file=sys.stderr, flush=True)
if NOTES.with_suffix(".broken").exists():
    sys.exit("The database is missing.")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and (reply := answer(request["method"], request.get("params", {}))):
        send(id=request["id"], **reply)
if "--linger" in sys.argv:
    signal.pause()

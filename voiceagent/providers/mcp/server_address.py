"""One entry of `Agent(mcp=[...])`, checked. It may hold credentials, so no message made here quotes it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from voiceagent.errors import BadInput

McpEntry = str | Sequence[str | os.PathLike[str]] | Mapping[str, Any]
type Pairs = tuple[tuple[str, str], ...]

_KEYS = {"url": {"url", "headers", "tools"}, "command": {"command", "env", "tools"}}


@dataclass(frozen=True, repr=False)
class ServerAddress:
    """Equal ones share a connection."""

    name: str = field(compare=False)  # safe to show
    url: str = ""
    headers: Pairs = ()
    command: tuple[str, ...] = ()
    env: Pairs = ()
    only: tuple[str, ...] | None = None  # the tools that are wanted, if not all

    def __repr__(self) -> str:
        return self.name


def server_addresses(entries: Iterable[McpEntry]) -> tuple[ServerAddress, ...]:
    if isinstance(entries, str | Mapping):
        raise BadInput('mcp: give a list of servers, as in mcp=["https://example.com/mcp", ["python", "server.py"]]')
    return tuple(dict.fromkeys(_address(f"mcp[{number}]", entry) for number, entry in enumerate(entries)))


def _address(place: str, entry: McpEntry) -> ServerAddress:
    if not isinstance(entry, Mapping):
        entry = {"url": entry} if isinstance(entry, str) else {"command": entry}
    kind = "url" if "url" in entry else "command"
    if kind not in entry or set(entry) - _KEYS[kind]:
        raise BadInput(f'{place}: a dict has "url" and "headers", or "command" and "env"; either may have "tools"')
    only = _words(f"{place}: tools", entry["tools"]) if "tools" in entry else None
    if kind == "url":
        name = f"{place} ({_origin(place, entry['url'])})"
        return ServerAddress(name, url=entry["url"], headers=_headers(place, entry.get("headers", {})), only=only)
    command = _words(f"{place}: a command", entry["command"])
    env = _pairs(f"{place}: env", entry.get("env", {}))
    return ServerAddress(f"{place} ({_program(command)})", command=command, env=env, only=only)


def _origin(place: str, url: object) -> str:
    """Without the path, where some services put the key."""
    wrong = BadInput(
        f'{place}: a URL starts with http:// or https://, and a command is a list: ["python", "server.py"]'
    )
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise wrong
    return f"{parts.scheme}://{parts.hostname}{port}"


def _program(command: tuple[str, ...]) -> str:
    """A whole command line may have been given as one word."""
    folders_and_name = re.split(r"=|\s-", command[0])[0]
    return PurePath(folders_and_name).name.partition(" ")[0]


def _words(what: str, given: object) -> tuple[str, ...]:
    if not (isinstance(given, list | tuple) and given and all(isinstance(word, str | os.PathLike) for word in given)):
        raise BadInput(f"{what} must be a list of one or more strings")
    return tuple(map(os.fspath, given))


def _pairs(what: str, given: object) -> Pairs:
    if not (isinstance(given, Mapping) and all(isinstance(text, str) for pair in given.items() for text in pair)):
        raise BadInput(f"{what} must be a dict of strings; is a variable unset?")
    return tuple(sorted(given.items()))


def _headers(place: str, given: object) -> Pairs:
    headers = tuple((name, value.strip()) for name, value in _pairs(f"{place}: headers", given))
    if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.ASCII) for name, value in headers):
        raise BadInput(f"{place}: headers hold a character that HTTP does not allow")
    return headers

"""Finds the names of the tools that an agent can come to offer, without running any of its code.

A tool may hand the call to another agent, and a tool or hook may replace the tools with `conversation.update`. Either
way its code refers to the new tools, so this module follows references from the agent's tools and hooks.
"""

import dis
import functools
import gc
import importlib.util
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace

from voiceagent.agent import Agent

_CONTAINERS = (dict, list, tuple, set, frozenset, MethodType, SimpleNamespace, functools.partial, staticmethod)


@dataclass
class ToolNames:
    """Names that a call may use for a tool."""

    names: set[str] = field(default_factory=set)
    is_complete: bool = True  # False if a handoff may add tools that cannot be listed, such as an MCP server's

    def is_unknown(self, name: str) -> bool:
        return self.is_complete and name not in self.names


def find_tool_names(agent: Agent) -> ToolNames:
    """Return the tool names of `agent` and of each agent that its tools and hooks refer to, transitively.

    If any of that code passes `tools` at run time, each function that it refers to counts as a tool.
    The tools of `agent`'s own MCP servers are left out: each call's `ToolsOffered` events have them.
    """
    finder = _ReferenceFinder(agent)
    visited: dict[int, object] = {}  # the values keep their ids from being reused
    pending: list[object] = [agent]
    while pending:
        value = pending.pop()
        if id(value) not in visited:
            visited[id(value)] = value
            pending += finder.find_references(value)
    if finder.passes_tools:
        finder.found.names |= finder.function_names
    return finder.found


class _ReferenceFinder:
    """Lists what an object of the application refers to, and collects the tool and function names that it meets."""

    def __init__(self, root: Agent) -> None:
        self.found = ToolNames()
        self.function_names: set[str] = set()
        self.passes_tools = False  # to `Agent` or `conversation.update`
        self._root = root
        self._tool_packages: set[str] = set()  # they are the application's, even if installed like libraries

    def find_references(self, value: object) -> Iterator[object]:
        if isinstance(value, Agent):
            role = value.assembly.role
            self.found.names.update(tool.name for tool in role.toolset.tools)
            if role.mcp and value is not self._root:
                self.found.is_complete = False
            yield from (*vars(role.hooks).values(), *vars(role.toolset).values())
        elif isinstance(value, FunctionType):
            if value.__name__ in self.found.names:
                self._tool_packages.add(_get_package(value.__module__))
            if self._is_application(value.__module__):
                yield from (value.__defaults__, *gc.get_referents(*value.__closure__ or ()))
                yield from self._find_code_references(value.__code__, value.__globals__)
        elif isinstance(value, _CONTAINERS) or self._is_application(_get_class(value).__module__):
            yield from gc.get_referents(value)

    def _find_code_references(self, code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
        self.function_names.add(code.co_name)
        keywords = {name for names in code.co_consts if isinstance(names, tuple) for name in names}
        self.passes_tools |= "tools" in keywords or "update" in code.co_names
        imports = {each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"}
        imports = set(filter(self._is_application, imports))
        if "mcp" in keywords or imports - sys.modules.keys():
            self.found.is_complete = False
        values = [*map(namespace.get, code.co_names), *map(sys.modules.get, imports)]
        yield from values
        for module in (value for value in values if isinstance(value, ModuleType)):
            yield from map(vars(module).get, code.co_names)
        for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
            yield from self._find_code_references(inner, namespace)

    def _is_application(self, module_name: str | None) -> bool:
        package = _get_package(module_name)
        return package in self._tool_packages or not _is_library(package)


def _get_class(value: object) -> type:
    return value if isinstance(value, type) else type(value)


def _get_package(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


@functools.cache
def _is_library(package: str) -> bool:
    """Return whether `package` is voiceagent, a part of the standard library, or installed in site-packages."""
    if package in ("voiceagent", *sys.stdlib_module_names):
        return True
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a script has no spec
        return False
    locations = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any(location.startswith(tuple(site.getsitepackages())) for location in locations)

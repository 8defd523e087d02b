"""The reference of the Python API, from each package's `__all__`. A docstring that starts "Internal" hides a method."""

import ast
import inspect
from collections.abc import Iterator

import voiceagent
import voiceagent.server
import voiceagent.testing
from manual.docstrings import as_markdown
from manual.source import definition, explained, fields_of

_WIDTH = 88
_INTERNAL = {"Conversation.__init__", "SentenceChunker.breathe", "SentenceChunker.hurry", "Utterance.__init__"}


def paragraphs() -> Iterator[str]:
    for package in (voiceagent, voiceagent.testing, voiceagent.server):
        yield f"## `{package.__name__}`"
        for name in sorted(package.__all__, key=str.lower):
            thing = getattr(package, name)
            if not inspect.ismodule(thing):  # `events` has a page of its own
                yield from _described(name, thing)


def _described(name: str, thing) -> Iterator[str]:
    node = definition(thing)
    yield f"### `{name}`"
    if not isinstance(node, ast.ClassDef):
        yield _signature(name, node)
        yield _explanation(name, node)
        return
    methods = [each for each in node.body if _is_public_method(name, each)]
    yield from (_signature(name, method) for method in methods if method.name == "__init__")
    yield from _fields(thing)
    yield _explanation(name, node)
    for method in methods:
        if method.name != "__init__":
            yield f"#### `{name}.{method.name}`"
            yield _signature(method.name, method)
            yield _explanation(f"{name}.{method.name}", method)


def _is_public_method(owner: str, node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or _is_a(node, f"{node.name}.setter"):
        return False
    if f"{owner}.{node.name}" in _INTERNAL or (ast.get_docstring(node) or "").startswith("Internal"):
        return False
    return node.name == "__init__" or not node.name.startswith("_")


def _explanation(name: str, node: ast.ClassDef | ast.FunctionDef) -> str:
    as_in_its_protocol = {"generate": "As in [`LLM`](#llm).", "synthesize": "As in [`TTS`](#tts)."}.get(node.name)
    text = ast.get_docstring(node) or as_in_its_protocol
    return as_markdown(explained(name, text))


def _fields(kind: type) -> Iterator[str]:
    if lines := [field.line for field in fields_of(kind)]:
        yield "\n".join(["```python", *lines, "```"])


def _is_a(method: ast.FunctionDef, decorator: str) -> bool:
    return decorator in map(ast.unparse, method.decorator_list)


def _signature(name: str, function: ast.FunctionDef) -> str:
    returns = ast.unparse(function.returns)
    if _is_a(function, "property"):
        return f"```python\n{name}: {returns}\n```"
    is_awaited = isinstance(function, ast.AsyncFunctionDef) and not returns.startswith("Async")  # not if it yields
    start = f"await {name}(" if is_awaited else f"{name}("
    end = ")" if returns == "None" else f") -> {returns}"
    parameters = [parameter for parameter in _parameters(function.args) if parameter != "self"]
    text = start + ", ".join(parameters) + end
    if len(text) > _WIDTH:
        text = "\n".join([start, *(f"    {parameter}," for parameter in parameters), end])
    return f"```python\n{text}\n```"


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    yield from map(_parameter, arguments.args, defaults, strict=True)
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (ast.unparse(arguments.vararg) if arguments.vararg else "")
    yield from map(_parameter, arguments.kwonlyargs, arguments.kw_defaults, strict=True)


def _parameter(argument: ast.arg, default: ast.expr | None) -> str:
    return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

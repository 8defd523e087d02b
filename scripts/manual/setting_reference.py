"""The reference of settings: types and ranges from profile.py, defaults and meanings from default.toml."""

import json
import re
import tomllib
from collections.abc import Iterator

from manual.blocks import ROOT
from manual.source import explained, one_of, sentence, table
from voiceagent.profile import Profile

_TYPES = {"string": "text", "boolean": "true or false", "object": "table", "array": "list"}


def paragraphs() -> Iterator[str]:
    text = (ROOT / "configs/default.toml").read_text("utf-8")
    defaults, comments, schema = tomllib.loads(text), comments_in(text), Profile.model_json_schema()
    sections = {name: part["$ref"] for name, part in schema["properties"].items() if "$ref" in part}
    yield "## Outside any section"
    loose = {key: part for key, part in schema["properties"].items() if key in defaults and key not in sections}
    yield _table("", loose, defaults, comments)
    for name, reference in sections.items():
        yield f"## `{name}`"
        yield _introduction(explained(f"[{name}]", comments.get(name)))
        yield _table(f"{name}.", schema["$defs"][reference.rpartition("/")[2]]["properties"], defaults[name], comments)


def comments_in(toml: str) -> dict[str, str]:
    """By dotted key. A comment ends its key's line, or stands on the line above."""
    comments, section, above = {}, "", ""
    for line in toml.splitlines():
        code, _, comment = line.partition("  # ")
        if heading := re.match(r"\[(\w+)\]", code):
            section = f"{heading[1]}."
            comments[heading[1]] = comment
        elif key := re.match(r"(?:# )?(\w+) = ", code):  # one that is unset by default is commented out
            comments[section + key[1]] = comment or above
        above = line.removeprefix("# ") if line.startswith("# ") and not comment else ""
    return comments


def _introduction(comment: str) -> str:
    about, _, page = comment.partition("docs/")
    about = about.strip("; ")
    return " ".join(filter(None, [about and sentence(about), page and f"See [the guide]({page})."]))


def _table(prefix: str, schemas: dict, defaults: dict, comments: dict[str, str]) -> str:
    rows = []
    for key, schema in schemas.items():
        name = prefix + key
        default = f"`{json.dumps(defaults[key])}`" if key in defaults else "Unset"
        rows.append([f"`{name}`", _takes(schema), default, sentence(explained(name, comments.get(name)))])
    return table(["Setting", "Takes", "Default", "Meaning"], rows)


def _takes(schema: dict) -> str:
    if "anyOf" in schema:
        return "; or ".join(_takes(part) for part in schema["anyOf"] if part.get("type") != "null")
    if "const" in schema:
        return json.dumps(schema["const"])
    if "enum" in schema:
        return one_of(map(json.dumps, schema["enum"]))
    kind = _TYPES.get(schema["type"], schema["type"])
    if "minimum" in schema:
        return f"{kind}, {schema['minimum']:,} to {schema['maximum']:,}"
    if "exclusiveMinimum" in schema:
        return f"{kind}, over {schema['exclusiveMinimum']:,} and up to {schema['maximum']:,}"
    if "maxLength" in schema:
        return f"{kind}, up to {schema['maxLength']:,} characters"
    most = schema.get("maxItems") or schema.get("maxProperties")
    return f"{kind} of up to {most:,}" if most else kind

"""Makes a server's tool one that every LLM takes. A vendor refuses the whole request over one bad name or schema."""

import json
import re
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

from voiceagent.errors import Refused
from voiceagent.events import Tool

type Schema = dict[str, Any]

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_LONGEST_SCHEMA = 20_000  # characters of JSON
_MOST_PARTS = 2000
_LEFT_OUT = ("$schema", "$id", "$defs", "definitions", "$ref")
_COMBINE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "propertyNames", "contains", *_COMBINE)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def offerable(name: str, description: str, schema: Schema) -> Tool:
    """Raises `Refused`, with the cause, if it cannot be made so."""
    plain = _Inliner(schema).plain(schema, ("#",))
    if len(json.dumps(plain)) > _LONGEST_SCHEMA:
        raise Refused(f"its schema is longer than {_LONGEST_SCHEMA} characters")
    if not _META_SCHEMA.is_valid(plain):
        raise Refused("its schema is not valid JSON Schema 2020-12")
    return Tool(_safe_name(name), description.strip()[:_LONGEST_DESCRIPTION], _one_object(plain))


def _safe_name(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match("[A-Za-z_]", name) else f"_{name}")[:_LONGEST_NAME]


class _Inliner:
    """Puts what each reference points to in its place. Where a schema holds itself, anything may stand."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts_left = _MOST_PARTS

    def plain(self, schema: Any, within: tuple[str, ...]) -> Any:
        if isinstance(schema, list):
            return [self.plain(one, within) for one in schema]
        if not isinstance(schema, dict):
            return schema
        self._parts_left -= 1
        if self._parts_left < 0:
            raise Refused(f"its schema has more than {_MOST_PARTS} parts")
        own = {key: self._value(key, value, within) for key, value in schema.items() if key not in _LEFT_OUT}
        return _modernised(self._referred(schema.get("$ref"), within) | own)

    def _value(self, key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            return {name: self.plain(schema, within) for name, schema in value.items()}
        return self.plain(value, within) if key in _HOLD_SCHEMAS else value

    def _referred(self, reference: object, within: tuple[str, ...]) -> Schema:
        if not isinstance(reference, str) or not reference.startswith("#/") or reference in within:
            return {}
        target: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            children = {str(n): child for n, child in enumerate(target)} if isinstance(target, list) else target
            target = children.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(children, dict) else None
        return self.plain(target, (*within, reference)) if isinstance(target, dict) else {}


def _modernised(schema: Schema) -> Schema:
    """Of the ways in which generators wrote for older drafts."""
    match schema:
        case {"allOf": [dict(only)], **rest} if "properties" not in rest:
            schema = only | rest
        case {"items": list(items), **rest}:
            schema = rest | {"prefixItems": items}
    if schema.get("type") == "array":
        schema.setdefault("items", {})  # OpenAI insists
    return schema


def _one_object(schema: Schema) -> Schema:
    """Vendors take no alternatives at the top. The server still checks which arguments go together."""
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    for key in ("allOf", "anyOf", "oneOf"):
        for part in filter(lambda part: isinstance(part, dict), schema.get(key, ())):
            for name, declared in part.get("properties", {}).items():
                known = properties.setdefault(name, declared)
                if key != "allOf" and known != declared and name not in schema.get("properties", {}):
                    properties[name] = {"anyOf": [known, declared]}
            if key == "allOf":
                required += part.get("required", [])
    rest = {key: value for key, value in schema.items() if key not in _COMBINE}
    merged = rest | {"type": "object", "properties": properties}
    return merged | {"required": list(dict.fromkeys(required))} if required else merged

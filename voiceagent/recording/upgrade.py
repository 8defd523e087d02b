"""Gives an old recording's events the fields that have been added since. Here alone does a reason's wording count."""

from typing import Any

_SOURCES = {"say": "say", "apology": "apology", "apology for the voice": "clip"}
_ENDINGS = {"hung up": "hung_up", "cancelled": "cancelled"}


def upgraded(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return _as_it_was(name, fields) | fields


def _as_it_was(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    reason = fields.get("reason", "")
    match name:
        case "DraftStarted" | "Committed" if fields.get("turn") is None:
            return {"source": _SOURCES.get(reason, "say")}
        case "ReplyEnded" if fields.get("interrupted"):
            return {"ending": _ENDINGS.get(reason, "barge_in")}
        case "FinalRequested":
            return {"forced": reason == "the turn is too long"}
        case "MessageAdded" | "ToolsOffered":
            return {"at_once": False}
    return {}

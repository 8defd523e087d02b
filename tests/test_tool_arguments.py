"""Arguments that an LLM leaves blank or writes as a JSON string are repaired, and valid ones are left alone."""

import datetime
import json
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from voiceagent import events as ev
from voiceagent.testing import Call

REQUIRED = object()


class Address(BaseModel):
    street: str = "High Street"
    floor: int = 0
    tags: list[str] = []


@dataclass
class Stop:
    address: Address
    day: datetime.date | None


class Card(BaseModel):
    kind: Literal["card"]
    card: Address
    floor: int = 1


class Cash(BaseModel):
    kind: Literal["cash"]


class Gift(BaseModel):
    note: str = "Enjoy."
    count: int = 1


class Ticket(BaseModel):
    seat: int
    note: int = 0


def call_tool(annotation, default, arguments_json):
    """Return the value that a one-parameter tool receives, or its error result."""
    received = []

    def order(value):
        received.append(value)

    order.__annotations__ = {"value": annotation}
    order.__defaults__ = None if default is REQUIRED else (default,)
    call = Call(ev.ToolCall("1", "order", arguments_json), "Done.", tools=[order])
    call.user_types("Order.")
    result = call.events(ev.ToolEnded)[0].result
    return received[0] if received else result


@pytest.mark.parametrize(
    ("annotation", "default", "written", "expected"),
    [
        (int, 1, None, 1),
        (str, "plain", None, "plain"),
        (bool, True, " ", True),
        (int | None, 10, "", 10),
        (int | None, None, "null", None),
        (Literal["a", "b"], "b", "", "b"),
        (datetime.date | None, REQUIRED, "", None),
        (list[int], REQUIRED, "[1, 2]", [1, 2]),
        (dict[str, list[int]], REQUIRED, {"a": "[1]"}, {"a": [1]}),
        (Address | None, None, {"street": "", "floor": None, "tags": '["a"]'}, Address(street="", tags=["a"])),
        (list[Stop], REQUIRED, json.dumps([{"address": '{"floor": ""}', "day": ""}]), [Stop(Address(), None)]),
        (
            Annotated[Card | Cash, Field(discriminator="kind")],
            REQUIRED,
            {"kind": "card", "card": {"floor": 3}, "floor": None},
            Card(kind="card", card=Address(floor=3)),
        ),
        (Gift | Ticket, REQUIRED, {"note": "", "count": None}, Gift(note="")),
    ],
)
def test_invalid_blank_or_stringified_value_is_repaired(annotation, default, written, expected):
    assert call_tool(annotation, default, json.dumps({"value": written})) == expected


@pytest.mark.parametrize(
    ("annotation", "default", "written"),
    [
        (str, "x", ""),
        (str, "x", '["a"]'),
        (str | None, "x", "null"),
        (int | None, 5, None),
        (str | list[int], "", "[1]"),
    ],
)
def test_valid_value_is_unchanged(annotation, default, written):
    assert call_tool(annotation, default, json.dumps({"value": written})) == written


@pytest.mark.parametrize(
    ("annotation", "default", "written"),
    [
        (int, REQUIRED, None),
        (int, 1, "many"),
        (datetime.time, None, "7"),
        (dict[str, int], None, {"soup": None}),
        (list[int], None, [1, None]),
        (list[int], None, "[" * 100_000),
    ],
    ids=["required", "wrong type", "number as time", "dict entry", "list item", "deep nesting"],
)
def test_value_without_safe_repair_is_rejected(annotation, default, written):
    assert call_tool(annotation, default, json.dumps({"value": written})).startswith("Error: bad arguments: value")


def test_double_encoded_arguments_are_decoded():
    assert call_tool(int, REQUIRED, json.dumps('{"value": 2}')) == 2

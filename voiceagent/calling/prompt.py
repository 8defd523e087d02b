"""The text that a small model continues, to say which tool a turn calls for and with what."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from voiceagent.calling.parameters import Parameter, parameters, spoken
from voiceagent.events import Tool

CHAT, UNSAID = "chat", "unknown"
_MOST_LISTED = 12  # values of one parameter; longer lists cost time, and are matched by their words anyway
_LONGEST_DESCRIPTION = 200

_EXAMPLES = f"""For each message from a caller, write the function call that does what they want. \
If they only chat, remark on something or ask for general knowledge, write {CHAT}. \
Never guess an argument: if they did not give it, write {UNSAID}.

Functions:
call_taxi(address, seats) # Order a taxi.
set_fan(floor: upstairs|downstairs, speed: low|high) # Change the speed of a fan.
email(person, body) # Write an email.
{CHAT} # Anything else.

Caller: I need a ride to Union Square at 6, we are 3.
Call: call_taxi
address: Union Square
seats: 3

Caller: My uncle drove a taxi for 10 years.
Call: {CHAT}

Caller: There's not enough air in the attic.
Call: set_fan
floor: upstairs
speed: high

Caller: The fan is too loud.
Call: set_fan
speed: low
floor: {UNSAID}
Agent asks for floor: Upstairs or downstairs?
Caller: The first.
Call: set_fan
floor: upstairs

Caller: I cleaned the upstairs fan last week.
Call: {CHAT}

Caller: Who invented email?
Call: {CHAT}

Caller: Let Anna know that the parcel has come.
Call: email
person: Anna
body: the parcel has come

Caller: I have to write to my landlord.
Call: email
person: my landlord
body: {UNSAID}
Agent asks for body: What should it say?
Caller: The roof is leaking.
Call: email
body: The roof is leaking

Caller: Could I get a cab?
Call: call_taxi
address: {UNSAID}
Agent asks for address: Where would you like to go?
Caller: Never mind.
Call: {CHAT}

Functions:
"""
EXAMPLE_TOOLS = {"call_taxi": "taxi", "set_fan": "fan", "email": "email"}  # and what each is about
_REMARKS = ["My neighbour did that last year.", "Why is the sky blue?", "That was very nice.", "Hello there."]


def opening(tools: Sequence[Tool]) -> str:
    listed = "".join(f"{_signature(tool)}\n" for tool in tools)
    # A model this small goes by the last examples that it saw, so each tool gets one.
    examples = [turn(_description(tool) or spoken(tool.name)) + call(tool.name, {}) for tool in tools]
    chatter = [turn(remark) + call(CHAT, {}) for remark in _REMARKS]
    mixed = itertools.chain.from_iterable(itertools.zip_longest(chatter[:-1], examples))
    return "\n".join([f"{_EXAMPLES}{listed}{CHAT} # Anything else.\n", *filter(None, mixed), chatter[-1], ""])


def turn(said: str) -> str:
    return f"Caller: {said}\nCall:"


def call(name: str, arguments: Mapping[str, Any]) -> str:
    return f" {name}\n" + "".join(f"{key}: {written(value)}\n" for key, value in arguments.items())


def asking(missing: str = "") -> str:
    return f"Agent asks for {missing}:" if missing else "Agent:"


def written(value: Any) -> str:
    match value:
        case None:
            return UNSAID
        case list():
            return ", ".join(map(written, value))
        case bool() | dict():
            return json.dumps(value)
    return spoken(value)


def _signature(tool: Tool) -> str:
    return f"{tool.name}({', '.join(map(_parameter, parameters(tool)))}) # {_description(tool)}".removesuffix(" # ")


def _description(described: Tool | Parameter) -> str:
    return " ".join(described.description.split())[:_LONGEST_DESCRIPTION]


def _parameter(parameter: Parameter) -> str:
    values = [True, False] if parameter.kind == "flag" else parameter.choices[:_MOST_LISTED]
    shown = "|".join(map(written, values)) or _description(parameter)
    return f"{parameter.name}: {shown}" if shown else parameter.name

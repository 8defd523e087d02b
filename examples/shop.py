"""A shop's support line on SQLite. It needs no key; examples/test_shop.py has its tests.

voiceagent talk examples/shop.py:agent --caller from=+15550100      Add --text to type; order 4417 is this caller's.
voiceagent serve examples/shop.py:agent
"""

import asyncio
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from voiceagent import Agent, Conversation, UserTurn

SCHEMA = Path(__file__).with_name("shop.sql").read_text("utf-8")


def query(sql: str, *values: object) -> list[tuple]:
    path = Path(os.environ.get("SHOP_DB", "shop.sqlite"))
    with closing(sqlite3.connect(path)) as database, database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            database.executescript(SCHEMA)
        return database.execute(sql, values).fetchall()


async def welcome(conversation: Conversation) -> None:
    """Identify the customer by `caller`, which is authenticated. A visitor controls `query_params`."""
    conversation.data["phone"] = phone = conversation.caller.get("from")
    known = await asyncio.to_thread(query, "SELECT name FROM customers WHERE phone = ?", phone)
    await conversation.say(f"Hello, {known[0][0]}. How can I help?" if known else "Hello. How can I help?")


def look_up(turn: UserTurn) -> str | None:
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", turn.text)) or '""'
    found = query("SELECT answer FROM handbook WHERE topic MATCH ? ORDER BY rank LIMIT 1", words)
    return f"(Answer from the handbook: {found[0][0]})" if found else None


def find_order(order_number: int, conversation: Conversation) -> str:
    """Say where an order is."""
    sql = "SELECT item, status FROM orders WHERE number = ? AND phone = ?"
    for item, status in query(sql, order_number, conversation.data["phone"]):
        return f"The {item} of order {order_number} is {status}."
    return f"There is no order {order_number} for this phone."


def refund_order(order_number: int, conversation: Conversation) -> str:
    """Pay an order back."""
    sql = "UPDATE orders SET status = 'refunded' WHERE number = ? AND phone = ? AND status != 'refunded' RETURNING item"
    for (item,) in query(sql, order_number, conversation.data["phone"]):
        return f"The {item} of order {order_number} is refunded."
    return f"There is no order {order_number} to refund for this phone."


def refunds() -> Agent:
    """Hand a caller who wants their money back to the refunds desk."""
    return refunds_desk


async def end_call(conversation: Conversation) -> None:
    """Hang up, when the caller says goodbye."""
    await conversation.hang_up()


@dataclass
class Summary:
    caller_wanted: str


async def save(conversation: Conversation) -> None:
    """The LLM sums up only what was asked. What was done comes from the tools, since a small model invents that."""
    asked = " ".join(message.text for message in conversation.transcript if message.role == "user")
    done = " ".join(m.text for m in conversation.transcript if m.call and m.call.name.endswith("_order"))
    row = conversation.id, conversation.data["phone"], conversation.ending, done
    await asyncio.to_thread(query, "INSERT INTO calls VALUES (?, ?, ?, '', ?)", *row)  # first: the LLM may fail
    if asked:
        prompt = f"A caller to a shop said: {asked[:2000]}\nIn a few words, what did the caller want?"
        summary = (await conversation.ask(prompt, Summary)).caller_wanted
        await asyncio.to_thread(query, "UPDATE calls SET summary = ? WHERE id = ?", summary, conversation.id)


refunds_desk = Agent(
    "You handle a shop's refunds, for which you need the order number. Answer in one short spoken sentence.",
    greeting="This is the refunds desk.",
    tools=[refund_order, end_call],
)
agent = Agent(
    "You answer the phone for a kitchen shop. Answer in one short spoken sentence.",
    settings={"keypad.as_turns": True, "idle.after_s": 20, "idle.hang_up_s": 20},
    tools=[find_order, refunds, end_call],
    on_start=welcome,
    before_reply=look_up,
    on_end=save,
)

from typing import Literal

from errands import ASKS, call

INSTRUCTIONS = "You are an office assistant. Keep your answers short."


def book_room(day: Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"], people: int | None = None) -> str:
    """Reserve a meeting room for a day."""
    return "The room is reserved."


def log_expense(category: Literal["meals", "travel", "supplies"], dollars: float) -> str:
    """Record an expense to be paid back."""
    return "Recorded."


def add_task(task: str) -> str:
    """Add a task to the to-do list."""
    return "Added."


def phone_colleague(colleague: str) -> str:
    """Start a phone call to a colleague."""
    return "It is ringing."


def out_of_office(on: bool) -> str:
    """Switch the automatic out-of-office reply on or off."""
    return "Switched."


def next_meeting() -> str:
    """When and where the next meeting is."""
    return "At three, in the boardroom."


TOOLS = [book_room, log_expense, add_task, phone_colleague, out_of_office, next_meeting]
CASES = {
    "Book a meeting room for Thursday.": call(book_room, day="Thursday"),
    "Can you reserve a room for eight people on Monday?": call(book_room, day="Monday", people=8),
    "Twelve of us need somewhere to meet on Friday.": call(book_room, day="Friday", people=12),
    "Log a travel expense of 85 dollars.": call(log_expense, category="travel", dollars=85.0),
    "Record an expense of nineteen dollars and fifty cents for supplies.": call(
        log_expense, category="supplies", dollars=19.5
    ),
    "I spent forty two dollars on lunch with a client and I need to claim it back.": call(
        log_expense, category="meals", dollars=42.0
    ),
    "Add renew the parking permit to my to-do list.": call(add_task, task="renew the parking permit"),
    "New task, update the sales report.": call(add_task, task="update the sales report"),
    "Call Jennifer, please.": call(phone_colleague, colleague="Jennifer"),
    "Could you phone Michael Johnson for me?": call(phone_colleague, colleague="Michael Johnson"),
    "Get Richard on the line.": call(phone_colleague, colleague="Richard"),
    "Turn on my out of office.": call(out_of_office, on=True),
    "Switch off the automatic reply, please.": call(out_of_office, on=False),
    "I'm back from vacation, so stop telling people I'm away.": call(out_of_office, on=False),
    "When's my next meeting?": call(next_meeting),
    "Where am I supposed to be next?": call(next_meeting),
    "I need to book a meeting room.": ASKS,
    "Log an expense for supplies.": ASKS,
    "That meeting went on forever.": None,
    "Laura called me yesterday to say congratulations.": None,
    "I'm so glad it's nearly Friday.": None,
    "It's really quiet in the office today.": None,
    "What's another word for important?": None,
    "Great, you've been a big help.": None,
}

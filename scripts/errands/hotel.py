from typing import Literal

from errands import ASKS, call

INSTRUCTIONS = "You are the front desk of a hotel, on the phone to a guest in their room. Keep your answers short."


def send_up(item: Literal["towels", "pillows", "blankets", "hangers"], count: int) -> str:
    """Have housekeeping bring items to the guest's room."""
    return "They will be there in ten minutes."


def book_taxi(destination: str, passengers: int | None = None) -> str:
    """Order a taxi from the hotel to a place."""
    return "The taxi is on its way."


def extend_stay(nights: int) -> str:
    """Add nights to the guest's booking."""
    return "The stay is extended."


def do_not_disturb(on: bool) -> str:
    """Switch do not disturb on or off for the room."""
    return "Switched."


def leave_message(guest: str, message: str) -> str:
    """Leave a message for another guest."""
    return "The message will be passed on."


def current_bill() -> str:
    """How much the guest owes so far."""
    return "420 dollars."


TOOLS = [send_up, book_taxi, extend_stay, do_not_disturb, leave_message, current_bill]
CASES = {
    "Could you send up three towels, please?": call(send_up, item="towels", count=3),
    "Hi, can I get 6 hangers brought to my room?": call(send_up, item="hangers", count=6),
    "We're two pillows short up here.": call(send_up, item="pillows", count=2),
    "I'd like a taxi to Times Square.": call(book_taxi, destination="Times Square"),
    "Book a taxi to Union Station for four passengers.": call(book_taxi, destination="Union Station", passengers=4),
    "There are five of us and we need a ride to Brooklyn.": call(book_taxi, destination="Brooklyn", passengers=5),
    "I'd like to extend my stay by two nights.": call(extend_stay, nights=2),
    "Please add 3 nights to my booking.": call(extend_stay, nights=3),
    "My flight got cancelled, so I'll need the room for another night.": call(extend_stay, nights=1),
    "Can you put my room on do not disturb?": call(do_not_disturb, on=True),
    "You can turn off the do not disturb now.": call(do_not_disturb, on=False),
    "I'm going to take a nap, so don't let anyone bother me.": call(do_not_disturb, on=True),
    "Leave a message for Robert Miller saying the bus is outside.": call(
        leave_message, guest="Robert Miller", message="the bus is outside"
    ),
    "Could you tell Emily that the rehearsal is cancelled?": call(
        leave_message, guest="Emily", message="the rehearsal is cancelled"
    ),
    "What's my bill so far?": call(current_bill),
    "How much have I run up since I checked in?": call(current_bill),
    "Could you call me a taxi?": ASKS,
    "I'd like to leave a message for Daniel.": ASKS,
    "The pillows here are wonderfully soft.": None,
    "Our taxi driver yesterday was so friendly.": None,
    "We stayed here for three nights on our honeymoon.": None,
    "Good morning, how are you today?": None,
    "What language do they speak in Brazil?": None,
    "No, that's everything, thank you.": None,
}

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voiceagent.text.hidden import HiddenBlocks
from voiceagent.text.pronounce import pronounce
from voiceagent.text.repetition import ends_sentence, loops
from voiceagent.text.speakable import joined, speakable
from voiceagent.text.transcript import tidy


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("**Do not** use _that_ `app.sync()` or snake_case.", "Do not use that app.sync() or snake_case."),
        ("## List\n- Oat milk\n* Flour\n\n---\nDone", "List. Oat milk. Flour. Done"),
        ("Read [the guide](https://example.com/a).", "Read the guide."),
        ('One <break time="0.5s"/> two', "One two"),
        ("The 👩‍🔬 lab 🇫🇷 is open ❤️!", "The lab is open!"),
        ("| Tea | 3 |\n|---|---|\n| Milk | 2 |", "Tea, 3. Milk, 2"),
        ("2 * 3 < 7 and -5 > -9", "2 × 3 < 7 and -5 > -9"),
        ("😀 ... **", ""),
        ("Press * to go back, or dial *67.", "Press * to go back, or dial *67."),
        ("It is *very* **much** length * width, or (1 + 2)*3.", "It is very much length × width, or (1 + 2) × 3."),
        ("That is *really", "That is really"),
        ("Yes.<|im_end|><｜end▁of▁sentence｜>", "Yes."),
    ],
)
def test_markup_is_not_spoken(written, spoken):
    assert speakable(written) == speakable(spoken) == spoken


@given(st.integers(1, 12))
def test_reasoning_and_code_are_hidden_however_the_tokens_fall(size):
    text = "<think>a < b</think>Try `x` <this>:\n```py\nprint()\n```\nDone <thi"
    hidden = HiddenBlocks()
    shown = "".join(hidden.feed(text[i : i + size]) for i in range(0, len(text), size)) + hidden.flush()
    assert shown == "Try `x` <this>:\n\nDone <thi"


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("-7°C", "minus 7 degrees Celsius"),
        ("$250, $4.75, $0.99", "250 dollars, 4 dollars and 75 cents, 99 cents"),
        ("£1.01 or €1.5 million", "1 pound and 1 penny or 1.5 million euros"),
        ("SW1A 1AA", "S-W-1-A-1-A-A"),
        ("CA 94103", "CA 9 4 1 0 3"),
        ("(202) 555-0142", "2 0 2, 5 5 5, 0 1 4 2"),
        ("1990-2000, 3-5 kg", "1990 to 2000, 3 to 5 kilograms"),
        ("Our number is 555-1234.", "Our number is 5 5 5, 1 2 3 4."),
        ("Ring 555–1234 or 415\u2011555\u20111234.", "Ring 5 5 5, 1 2 3 4 or 4 1 5, 5 5 5, 1 2 3 4."),
        ("Try 867-5309 today, or 555–1200.", "Try 8 6 7, 5 3 0 9 today, or 5 5 5, 1 2 0 0."),
        ("Reach the desk on 800-1000 weekdays.", "Reach the desk on 8 0 0, 1 0 0 0 weekdays."),
        ("It is 2345-6789", "It is 2 3 4 5, 6 7 8 9"),
        ("Dr. Vale", "Dr Vale"),
        ("In an emergency, the number is 112.", "In an emergency, the number is 1 1 2."),
        ("They called 112 people.", "They called 112 people."),
        ("Your PIN is 4821, ticket #7730.", "Your PIN is 4 8 2 1, ticket number 7 7 3 0."),
        ("Your order is 1200 dollars for 2500000 screws.", "Your order is 1200 dollars for 2500000 screws."),
        ("Booking XK42Q7", "Booking X-K-4-2-Q-7"),
        ("+44 20 7946 0958", "+4 4, 2 0, 7 9 4 6, 0 9 5 8"),
        ("From 8:05 a.m. to 17:30, or at 7pm.", "From 8 oh 5 A-M to 5 30 P-M, or at 7 P-M."),
        ("Mon-Fri 9:00-12:00", "Monday to Friday 9 o'clock to 12 o'clock"),
        ("2027-01-02, 25/12/2027, 03/04/2027", "January 2nd, 2027, December 25th, 2027, March 4th, 2027"),
        ("Tue, Sept. 21 or 3 Oct 2027", "Tuesday, September 21st or the 3rd of October 2027"),
        ("You may 3 times, in May 2027, score 99/99/2027.", "You may 3 times, in May 2027, score 99/99/2027."),
        ("£3bn, €40k, $5-10, $9/month", "3 billion pounds, 40 thousand euros, 5 to 10 dollars, 9 dollars per month"),
        ("Press * or add 1 1/2 tsp", "Press star or add 1 and a half teaspoons"),
        ("9 - 2 = 7 and 3 × 4 > 5", "9 minus 2 = 7 and 3 times 4 more than 5"),
        ("It's 911.", "It's 9 1 1."),
        ("the number is 999 here", "the number is 9 9 9 here"),
        ("Call 911 or 112 immediately.", "Call 9 1 1 or 1 1 2 immediately."),
        ("The last four digits are 1234.", "The last four digits are 1 2 3 4."),
        ("The code for the front door is 4829.", "The code for the front door is 4 8 2 9."),
        ("It ends in 4821, the card ending in 2027.", "It ends in 4 8 2 1, the card ending in 2 0 2 7."),
        ("Order 58213 ships on Sun, 3 Oct", "Order 5 8 2 1 3 ships on Sunday, the 3rd of October"),
        ("Sat 9am-5pm", "Saturday 9 A-M to 5 P-M"),
        ("384400 km", "384400 kilometres"),
        ("2.5M people", "2.5 million people"),
        ("a 16:10 screen, a ratio of 1:20", "a 16 to 10 screen, a ratio of 1 to 20"),
        ("16:10 is wider, and it lasts 0:45", "16 10 is wider, and it lasts 0 45"),
        ("at 16:10 or 00:45, 13:30-14:15", "at 4 10 P-M or 12 45 A-M, 1 30 P-M to 2 15 P-M"),
        ("Room - 5 pm, Room 101 - 6 pm", "Room - 5 P-M, Room 101 - 6 P-M"),
        ("10-3=7", "10 minus 3=7"),
        ("1/2 tsp, 3/4 cup, 1/4 oz", "half a teaspoon, three quarters of a cup, a quarter of an ounce"),
        ("a 1/2 inch pipe, 2/3 of it", "a half inch pipe, two thirds of it"),
        ("$5K-10K, $1-2 Million", "5 thousand to 10 thousand dollars, 1 to 2 million dollars"),
        ("$20/hr, $3/kg, $9/mo", "20 dollars per hour, 3 dollars per kilogram, 9 dollars per month"),
        ("5°-10°C, 1kg-2kg", "5 degrees to 10 degrees Celsius, 1 kilogram to 2 kilograms"),
    ],
)
def test_signs_units_and_codes_are_read_naturally(written, spoken):
    assert pronounce(written) == spoken


@pytest.mark.parametrize(
    "written",
    [
        "The Sun, 93 million miles away",
        "The lease ends in 2027.",
        "the first flight in 1903",
        "the call was 120 seconds",
        "It may reach 110 degrees, or reach 112.",
        "The police towed 110 cars.",
        "The number of seats is 1250, and the answer is 1048576.",
        "We can order 1500 screws.",
        "Seat 12B is by the 4K screen, and 3M backs the 5K race.",
        "It is due 3/4.",
    ],
)
def test_what_only_looks_like_a_code_a_date_or_a_magnitude_is_left_alone(written):
    assert pronounce(written) == written


@pytest.mark.parametrize(
    ("heard", "kept"),
    [
        (" Thank you.", "Thank you."),
        ("No, no, no.", "No, no, no."),
        ("It is 0 0 0 0 0 0 0 0 0 1.", "It is 0 0 0 0 0 0 0 0 0 1."),
        ("Thanks for watching. " * 30, ""),
        ("A tea. " + "and so on, " * 30, "A tea."),
        ("谢谢观看" * 30, ""),
        ("[BLANK_AUDIO] (coughs) ♪ .", ""),
    ],
)
def test_what_a_recogniser_made_up_is_removed(heard, kept):
    assert tidy(heard) == kept


def test_a_british_voice_puts_the_day_first():
    assert pronounce("03/04/2027", month_first=False) == "April 3rd, 2027"


@given(st.text("0123456789 :/-.,$#*%AMPpmkFeb", max_size=30))
def test_any_text_can_be_pronounced(text):
    assert bool(pronounce(text)) == bool(text.strip())


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<scratchpad>Hm.</scratchpad>Friday.", "Friday."),
        ("Yes. <Reflection>Is it?</Reflection>Friday.", "Yes. Friday."),
        ("<ponder>Hm.</ponder>Friday.", "Friday."),
        ("<ponder>Friday.</ponder>", "Friday.</ponder>"),
        ("<answer>Friday.</answer>", "<answer>Friday.</answer>"),
        ("[THINK]Hm.[/THINK]Friday.", "Friday."),
        ("<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>Friday.", "Friday."),
        ('<tool_call>{"name": "find"}</tool_call>Friday.', "Friday."),
        ('[TOOL_CALLS][{"name": "find"}]', ""),
        ('Wait. [{"name": "find", "arguments": {"a": "} \\" ]"}}] Friday.', "Wait.  Friday."),
        ('Wait. look_up(city="Oslo (N)") Friday.', "Wait.  Friday."),
        ("look up {this} [or] that", "look up {this} [or] that"),
        ('Sure, I will look_up(city="Oslo") now.', "Sure, I will  now."),
        ("[thinking]Hm.[/thinking]Friday.", "Friday."),
        ("[thinking] Friday.", "[thinking] Friday."),
        ("◁think▷Hm.◁/think▷Friday.", "Friday."),
        ("<think>Hm.</thinking>Hi", "Hi"),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find<｜tool▁calls▁end｜>Hi", "Hi"),
        ("<|tool_call_begin|>find<|tool_call_argument_begin|>a<|tool_call_end|>Hi", "Hi"),
        ("Sure. <notes>be brief</notes>", "Sure. "),
        ("Sure. <ponder>They want a day.</ponder> Friday.", "Sure.  Friday."),
        ("<ponder>hm</ponder>Friday.", "Friday."),
        ("<context>A caller.</context>Friday.", "Friday."),
        ("<|start|>assistant<|channel|>final<|message|>Friday.", "<|message|>Friday."),
        ("<city>Paris</city> is the capital.", "Paris</city> is the capital."),
        ("Sure. <city>Paris</city>", "Sure. Paris</city>"),
        ("Replace <reason> with yours.", "Replace <reason> with yours."),
        ("It is <reason>hm</reason>Friday.", "It is Friday."),
        ("Yes. <reasoning>It was cut", "Yes. "),
        ('The set {"a","b"} has two.', 'The set {"a","b"} has two.'),
    ],
)
def test_what_is_not_for_the_ear_is_hidden_in_any_form(written, shown):
    for size in (1, 2, 3, 7, 1000):
        hidden = HiddenBlocks(["look_up"])
        pieces = [hidden.feed(written[at : at + size]) for at in range(0, len(written), size)]
        assert "".join(pieces) + hidden.flush() == shown


def is_stopped(reply):
    return any(loops(reply[:end]) for end in range(1, len(reply) + 1))


@pytest.mark.parametrize(
    "reply",
    [
        "Tea is 3.50 at the shop. Milk is 4.50 at the shop.",
        "You can see Dr. Vale today. You can see Dr. Moss tomorrow.",
        " ".join(f"On {day} we are open from nine in the morning until five at night." for day in ("Monday", "Friday")),
        "Monday: 9 a.m. to 5 p.m.\nTuesday: 9 a.m. to 5 p.m.\nFriday: 9 a.m. to 5 p.m.",
        "Monday is quiet. We open at 9. Tuesday is busy. We open at 9.",
        *(
            "This is for you: " + end.join(f"Happy birthday {to}" for to in ("to you", "to you", "dear Sam", "to you"))
            for end in (", ", "! ", "\n", ".\n")
        ),
    ],
)
def test_a_list_or_a_refrain_is_no_loop(reply):
    assert not is_stopped(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "It is 42. " * 2,
        "Ask Dr. Vale. Be quick. Ask Dr. Vale.",
        "I am so sorry!\n" * 3,
        "我不知道。" * 2,
        "It is 1. Or 2. " * 3,
    ],
)
def test_saying_nothing_new_is_a_loop(reply):
    assert is_stopped(reply)


def test_an_abbreviation_ends_no_reply():
    assert not any(map(ends_sentence, ["Ask Prof.", "It opens on Jan.", "It is 4."]))
    assert all(map(ends_sentence, ["Ask Prof. Jones.", 'He said "stop!"', "好的。"]))


@pytest.mark.parametrize(
    "written",
    [
        "We get 512-1234 calls a day.",
        "The number of guests is 100-1000.",
        "Expect 750-1250.",
        "The call volume is 213-348.",
        "The phone costs 555-1234.",
        "It is 555-1234 miles away.",
        "See pages 98-104 and 998-1004.",
        "The line ran 1914-1987.",
        "It stood 476-1453 AD.",
        "Use 256-1024.",
    ],
)
def test_numeric_range_is_not_read_as_a_phone_number(written):
    assert pronounce(written) == written.replace("-", " to ")


@pytest.mark.parametrize(
    ("first", "second", "separator"),
    [
        ("안녕하세요", "고객님", " "),
        ("좋아요 ㅎㅎ", "네", " "),
        ("ﻣﺮﺣﺒﺎ", "بك", " "),
        ("Hello,", "there", " "),
        ("好的，", "请稍等", ""),
        ("はい。", "どうぞ", ""),
        ("𠮷", "野家", ""),
    ],
)
def test_chunks_are_joined_with_a_space_unless_the_script_has_none(first, second, separator):
    assert joined(first, second) == first + separator + second

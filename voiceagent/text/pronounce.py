"""Respells the English numbers, dates and symbols that eSpeak, Piper's front end, reads badly.

eSpeak turns plain and ordinal numbers into words itself, so what is decided here is which kind each one is.
"""

import datetime
import re
from functools import partial

from voiceagent.text.codes import spell_codes

_CURRENCIES = {
    "$": ("dollar", "cent", "cents"),
    "€": ("euro", "cent", "cents"),
    "£": ("pound", "penny", "pence"),
    "₹": ("rupee", "paisa", "paise"),
}
_SCALES = {"k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion", "bn": "billion"}
_SCALES |= {"t": "trillion", "tn": "trillion"}
_UNITS = {
    "°C": "degree{} Celsius",
    "°F": "degree{} Fahrenheit",
    "°": "degree{}",
    "km/h": "kilometre{} an hour",
    "mph": "mile{} an hour",
    "km": "kilometre{}",
    "cm": "centimetre{}",
    "mm": "millimetre{}",
    "kg": "kilogram{}",
    "mg": "milligram{}",
    "ml": "millilitre{}",
    "oz": "ounce{}",
    "lbs": "pound{}",
    "lb": "pound{}",
    "hrs": "hour{}",
    "hr": "hour{}",
    "mins": "minute{}",
    "min": "minute{}",
    "tsp": "teaspoon{}",
    "tbsp": "tablespoon{}",
    "MB": "megabyte{}",
    "GB": "gigabyte{}",
    "TB": "terabyte{}",
}
_PER = {"h": "hour", "wk": "week", "mo": "month", "yr": "year"} | {
    unit: name.format("") for unit, name in _UNITS.items()
}
_FRACTIONS = {"1/2": "a half", "1/3": "a third", "2/3": "two thirds", "1/4": "a quarter", "3/4": "three quarters"}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905

_CURRENCY = f"[{''.join(_CURRENCIES)}]"
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_SCALE = rf"(?i: (?:thousand|million|billion|trillion)|{'|'.join(_SCALES)})\b"
_UNIT = rf"(?:{'|'.join(_UNITS)})(?!\w)"
_FRACTION = rf"(?<![\w/])(?P<fraction>{'|'.join(_FRACTIONS)})(?![\w/])"
_MEASURE = rf"{_UNIT}|(?:cup|teaspoon|tablespoon|pound|ounce|inch|mile|hour)\b"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|(?:Sept|{'|'.join(name[:3] for name in _MONTHS)})\b(?:\.(?=,? \d))?)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b(?![:.,]\d)"
_WEEKDAY = r"(?:Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun)\b"
_HALF_DAY = r" ?(?P<half>[AaPp])(?:[Mm]\b|\.[Mm](?:\.(?! [A-Z]|$)|\b))"
_DATE_OR_TIME = (
    rf"{_MONTH} \d|\d{{4}}-\d\d-"
    rf"|\d\d?(?:st|nd|rd|th|[:/–-]\d| ?[AaPp]\.?[Mm]\b| (?:{'|'.join(name[:3] for name in _MONTHS)}))"
)
_OF_RATIOS = r"(?:aspect|ratio|scale|odds|screen|display|monitor)s?"
_BEFORE_A_TIME = re.compile(r"(?i)\b(?:at|from|to|until|till|by|before|after|around|between|and|or) \Z")
_BEFORE_A_DATE = re.compile(r"(?i)\b(?:due|dated?|on|by|until|till|from|since|before|after|expires?|\w+day),?:? \Z")


def pronounce(text: str, month_first: bool = True) -> str:
    """`month_first` settles dates such as 03/04/2027."""
    text = re.sub(r"https?://(?:www\.)?", "", text)
    text = _dates(text, month_first)
    text = _times(text)
    text = _fractions(text)
    text = _amounts(text)
    text = spell_codes(text)
    text = _symbols(text)
    return re.sub(r"\b(Dr|Mrs?|Ms|Prof|St|[A-HJ-Z])\.(?= [A-Z])", r"\1", text)  # or it pauses before the name


def _dates(text: str, month_first: bool) -> str:
    text = re.sub(rf"\b({_WEEKDAY})[-–]({_WEEKDAY})", lambda m: f"{_weekday(m[1])} to {_weekday(m[2])}", text)
    text = re.sub(rf"(?<![Tt]he )\b({_WEEKDAY})\.?(?=,? (?:{_DATE_OR_TIME}))", lambda m: _weekday(m[1]), text)
    text = re.sub(rf"\b{_MONTH} {_DAY}", lambda m: f"{_month(m['month'])} {_ordinal(int(m['day']))}", text)
    text = re.sub(
        rf"(?:\b[Tt]he )?(?<![\d:.,])\b{_DAY} {_MONTH}\b",
        lambda m: f"the {_ordinal(int(m['day']))} of {_month(m['month'])}",
        text,
    )
    numeric = r"(?<![\w/-])(?:\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d)(?![\w/-])"
    return re.sub(numeric, partial(_numeric_date, month_first), text)


def _numeric_date(month_first: bool, match: re.Match[str]) -> str:
    first, second, third = map(int, re.findall(r"\d+", match[0]))
    year = third if third > 99 else 2000 + third
    if first > 99:
        readings = [(first, second, third)]
    elif month_first and "." not in match[0]:
        readings = [(year, first, second), (year, second, first)]
    else:
        readings = [(year, second, first), (year, first, second)]
    for reading in readings:
        try:
            date = datetime.date(*reading)
        except ValueError:
            continue
        return f"{_MONTHS[date.month - 1]} {_ordinal(date.day)}, {date.year}"
    return match[0]


def _month(name: str) -> str:
    return next(month for month in _MONTHS if month[:3] == name[:3])


def _weekday(name: str) -> str:
    return next(day for day in _DAYS if day[:3] == name[:3])


def _ordinal(number: int) -> str:
    ending = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _times(text: str) -> str:
    text = re.sub(rf"(?i)(\b{_OF_RATIOS}(?: of| is| are)? \d+):(?=\d)", r"\1 to ", text)
    text = re.sub(rf"(?i)(?<!at )\b(\d+):(?=\d+ {_OF_RATIOS}\b)", r"\1 to ", text)
    start = r"\b\d\d?(?: ?[AaPp]\.?[Mm]\.?)?"
    text = re.sub(rf"({start}) ?[-–] ?(?=\d\d?(?::\d\d|{_HALF_DAY}))", r"\1 to ", text)
    text = re.sub(rf"(?<![\d:])(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?::00)?(?![\d:])(?:{_HALF_DAY})?", _time, text)
    return re.sub(rf"\b(?P<hour>1?\d)(?:\.(?P<minute>[0-5]\d))?{_HALF_DAY}", _time, text)


def _time(match: re.Match[str]) -> str:
    hour, minute, half = int(match["hour"]), int(match["minute"] or 0), (match["half"] or "").upper()
    if hour > 24:
        return match[0]
    minutes = "" if not minute else f" oh {minute}" if minute < 10 else f" {minute}"
    if minute and not half and not _is_on_the_clock(match):
        return f"{hour}{minutes}"  # suits a duration, a score and a verse too
    if hour in (0, 24):
        hour, half = 12, "A"
    elif hour > 12:
        hour, half = hour - 12, "P"
    if half:
        return f"{hour}{minutes} {half}-M"
    return f"{hour}{minutes}" if minute else f"{hour} o'clock"


def _is_on_the_clock(time: re.Match[str]) -> bool:
    before, after = time.string[: time.start()], time.string[time.end() :]
    return time["hour"] != "0" and bool(_BEFORE_A_TIME.search(before) or re.match(r" to \d", after))


def _fractions(text: str) -> str:
    text = re.sub(rf"(?<=\d) {_FRACTION}(?: ({_UNIT}))?", _mixed_number, text)
    return re.sub(rf"(?P<article>\b[Aa] )?{_FRACTION}(?: (?P<unit>{_MEASURE}))?", _fraction, text)


def _mixed_number(match: re.Match[str]) -> str:
    fraction, unit = match.groups()
    return f" and {_FRACTIONS[fraction]}" + (f" {_UNITS[unit].format('s')}" if unit else "")


def _fraction(match: re.Match[str]) -> str:
    before, after = match.string[: match.start()], match.string[match.end() :]
    words = _FRACTIONS[match["fraction"]]
    if not match["unit"]:
        may_be_a_date = _BEFORE_A_DATE.search(before) and not after.startswith(" of ")
        return match[0] if may_be_a_date else words
    unit = _UNITS.get(match["unit"], match["unit"]).format("")
    if match["article"]:
        return f"{words} {unit}"
    one = f"an {unit}" if unit.startswith(("ounce", "inch", "hour")) else f"a {unit}"
    return f"half {one}" if match["fraction"] == "1/2" else f"{words} of {one}"


def _amounts(text: str) -> str:
    text = re.sub(rf"(\d ?{_UNIT})[-–](?=[-−]?\d)", r"\1 to ", text)
    text = re.sub(rf"(?<![\w)%])[-−](?={_CURRENCY}?{_NUMBER})", "minus ", text)
    text = re.sub(rf"({_CURRENCY})({_NUMBER})({_SCALE})?[-–]\1?({_NUMBER})", _price_range, text)
    rate = rf"({_CURRENCY}{_NUMBER}(?:{_SCALE})?)/({'|'.join(_PER)}|[a-z]{{3,}})\b"
    text = re.sub(rate, lambda m: f"{m[1]} per {_PER.get(m[2], m[2])}", text)
    text = re.sub(rf"({_CURRENCY})({_NUMBER})({_SCALE})?", _price, text)
    text = re.sub(rf"({_NUMBER}) ?({_CURRENCY})", lambda m: f"{m[1]} {_CURRENCIES[m[2]][0]}s", text)
    # A whole number with a letter is as often a name: seat 12B, a 4K screen.
    text = re.sub(r"(?<![\w.])(\d+\.\d+|\d+(?=bn))([MB]|bn)\b(?= [a-z])", lambda m: _scaled(m[1], m[2]), text)
    return re.sub(rf"({_NUMBER}) ?({_UNIT})", _measure, text)


def _scaled(amount: str, scale: str) -> str:
    scale = scale.strip().lower()
    return f"{amount} {_SCALES.get(scale, scale)}"


def _price_range(match: re.Match[str]) -> str:
    symbol, low, scale, high = match.groups()
    return f"{_scaled(low, scale) if scale else low} to {symbol}{high}"


def _price(match: re.Match[str]) -> str:
    symbol, amount, scale = match.groups()
    major, minor, minors = _CURRENCIES[symbol]
    whole, _, fraction = amount.partition(".")
    if scale:
        return f"{_scaled(amount, scale)} {major}s"
    if len(fraction) not in (0, 2):
        return f"{amount} {major}s"
    parts = [f"{whole} {major}{'' if whole == '1' else 's'}"]
    if small := int(fraction or 0):
        parts = [*parts[: whole != "0"], f"{small} {minor if small == 1 else minors}"]
    return " and ".join(parts)


def _measure(match: re.Match[str]) -> str:
    return f"{match[1]} {_UNITS[match[2]].format('' if match[1] == '1' else 's')}"


def _symbols(text: str) -> str:
    text = re.sub(r"\b24/7\b", "24 7", text)
    text = re.sub(r"(?<=[\d)])-(?=[\d(][-+*/×^\d.() ]*=)", " minus ", text)
    text = re.sub(rf"(?<![\w.-])({_NUMBER}%?)[-–]({_NUMBER})(?![\w-])", r"\1 to \2", text)
    between = {" - ": " minus ", " / ": " divided by ", " ?x ?": " times ", r" ?\^ ?": " to the power of "}
    for sign, words in between.items():
        if sign != " - " or "=" in text:  # otherwise it is a dash
            text = re.sub(rf"(?<=[\d)]){sign}(?=[\d(])", words, text)
    named = {"×": "times", r"\*": "star", "<=|≤": "at most", ">=|≥": "at least", "<": "less than"}
    named |= {">(?= ?[-\\d])": "more than", "[~≈](?= ?\\d)": "about"}
    for sign, words in named.items():
        text = re.sub(rf" ?(?:{sign}) ?", f" {words} ", text)
    return text.strip()

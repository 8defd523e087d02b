"""The days and times of day in what a caller said, in English, with its number words in digits already."""

import calendar
import datetime as dt
import re
from contextlib import suppress

import dateutil.parser
from dateutil.relativedelta import relativedelta

_MONTH = "|".join(calendar.month_name[1:])
_ORDINAL = r"\d\d?(?:st|nd|rd|th)"
_DAYS_AHEAD = {"day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0, "yesterday": -1}
_DAY = re.compile(
    rf"(?i)\b(?:(?P<relative>{'|'.join(_DAYS_AHEAD)})"
    r"|in (?P<count>an?|\d{1,3}) (?P<unit>day|week)s?"
    rf"|(?:(?P<next>next) )?(?P<weekday>{'|'.join(calendar.day_name)})(?!,? (?:the )?(?:{_MONTH}|{_ORDINAL}))"
    rf"|(?:(?:{_MONTH}) (?:the )?(?:{_ORDINAL}|\d\d?)|(?:{_ORDINAL}|\d\d?) (?:of )?(?:{_MONTH}))(?P<year>,? \d{{4}})?"
    rf"|the (?P<of_month>{_ORDINAL})(?! of (?:{_MONTH})))\b"
)
_HALF_DAY = r"[ap]\.?m\b|in the (?:morning|afternoon|evening)|at night|tonight"
_TIME = re.compile(
    r"(?i)(?P<at>\b(?:at|for|by|to|from|until) |\A)?"
    r"(?:\b(?P<offset>half|(?:a )?quarter|[1-5]?\d(?: minutes)?(?= past| after)) (?P<side>past|after|to) )?"
    r"\b(?:(?P<word>noon|midday|midnight)\b"
    r"|(?P<hour>[01]?\d|2[0-3])(?:(?:[:.-]| | oh (?=\d\b))?(?P<minute>[0-5]\d|(?<=oh )\d))?(?!\d|st|nd|rd|th)"
    rf"(?P<sharp> o['’]clock)?(?: ?(?P<half>{_HALF_DAY}))?)"
)
_COUNTS = re.compile(r" (?!(?:on|and|or|to|please|today|tomorrow|this|next|for|in|with|at)\b)[a-z]")
_LATE = re.compile(r"(?i)\b(?:afternoon|evening|tonight)\b")


def moments(text: str, form: str, now: dt.datetime) -> dict[str, str]:
    """In a JSON schema's `form`, by the words that gave each."""
    days, times = _days(text, now.date()), times_of_day(text)
    if form == "date":
        return {said: day.isoformat() for said, day in days.items()}
    if form == "time":
        return {said: time.isoformat() for said, time in times.items()}
    return {
        f"{day_said} {time_said}".strip(): dt.datetime.combine(day, time).isoformat()
        for time_said, time in times.items()
        for day_said, day in (days or {"": now.date() + dt.timedelta(time < now.time())}).items()
    }


def times_of_day(text: str) -> dict[str, dt.time]:
    found = [match for match in _TIME.finditer(_DAY.sub(_without_digits, text)) if _is_a_time(match)]
    return {match[0].removeprefix(match["at"] or ""): _time(match) for match in found}


def _without_digits(day: re.Match[str]) -> str:
    return re.sub(r"\d", "", day[0])


def _is_a_time(match: re.Match[str]) -> bool:
    if any(match[mark] for mark in ("offset", "word", "sharp", "half")) or ":" in match[0]:
        return True
    may_be_people = match["at"] == "for " and not match["minute"] and len(_TIME.findall(match.string)) > 1
    return match["at"] is not None and not may_be_people and not _COUNTS.match(match.string, match.end())


def _time(match: re.Match[str]) -> dt.time:
    if match["word"]:
        hour = 0 if match["word"].lower() == "midnight" else 12
    else:
        hour, half = int(match["hour"]), (match["half"] or "").lower()
        if half.startswith(("am", "a.")) or "morning" in half or ("night" in half and hour == 12):
            hour %= 12
        elif hour < 12 and (half or _LATE.search(match.string)):
            hour += 12
    offset = (match["offset"] or "0").lower()
    minutes = 30 if offset == "half" else 15 if "quarter" in offset else int(offset.split()[0])
    total = hour * 60 + int(match["minute"] or 0) + (-minutes if match["side"] == "to" else minutes)
    return dt.time(*divmod(total % (24 * 60), 60))


def _days(text: str, today: dt.date) -> dict[str, dt.date]:
    found = {}
    for match in _DAY.finditer(text):
        with suppress(ValueError):  # the 31st of June
            found[match[0]] = _day(match, today)
    return found


def _day(match: re.Match[str], today: dt.date) -> dt.date:
    """The next one, where the words leave that open."""
    if match["relative"]:
        return today + dt.timedelta(_DAYS_AHEAD[match["relative"].lower()])
    if match["count"]:
        count = int(match["count"]) if match["count"].isdigit() else 1
        return today + dt.timedelta(count * (7 if match["unit"].lower() == "week" else 1))
    start = dt.datetime.combine(today + dt.timedelta(bool(match["next"])), dt.time())
    day = dateutil.parser.parse(match["weekday"] or match[0], default=start, fuzzy=True).date()
    if day < today and not match["year"]:
        return day + (relativedelta(months=1) if match["of_month"] else relativedelta(years=1))
    return day

"""The stretch of time that an English question names: "in May 2023", "on 8 May", "last week"."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905

_MONTH = rf"(?P<month>{'|'.join([*MONTHS, 'sept', *(month[:3] for month in MONTHS)])})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_COUNT = rf"(?P<count>\d{{1,3}}|an?|{'|'.join(_NUMBERS)})"
_UNIT = r"(?P<unit>day|week|month|year)s?\b"


class Period(NamedTuple):
    start: datetime
    end: datetime
    phrase: str


Span = tuple[datetime, datetime]
Words = dict[str, str]


def period_in(question: str, now: datetime) -> Period | None:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern, read in _FORMS:
        for found in pattern.finditer(question):
            with suppress(ValueError, OverflowError):  # no such day
                start, end = read({name: word.lower() for name, word in found.groupdict("").items()}, today)
                return Period(start, max(end, now) if found["since"] else end, found[0])
    return None


def _date(words: Words, today: datetime) -> Span:
    """With no year, the latest that has begun."""
    month, day = words.get("month", "1"), int(words.get("day") or 1)
    number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3]) + 1
    year = int(words.get("year") or today.year - ((number, day) > (today.month, today.day)))
    unit = "day" if words.get("day") else "month" if "month" in words else "year"
    return _whole(unit, today.replace(year, number, day))


def _relative(words: Words, today: datetime) -> Span:
    back = 0 if words.get("which") == "this" else _number(words.get("count", ""))
    if words["unit"] == "weekend":
        saturday = _whole("week", today)[0] + timedelta(5 - 7 * back)
        return saturday, saturday + timedelta(2)
    return _whole(words["unit"], _earlier(today, back, words["unit"]))


def _recent(words: Words, today: datetime) -> Span:
    return _earlier(today, _number(words["count"]), words["unit"]), today + timedelta(1)


def _named_day(words: Words, today: datetime) -> Span:
    day = words["day"]
    if day in WEEKDAYS:
        return _whole("day", today - timedelta((today.weekday() - WEEKDAYS.index(day)) % 7 or 7))
    return _whole("day", today - timedelta(2 if "before" in day else day in ("yesterday", "last night")))


def _number(word: str) -> int:
    return int(word) if word.isdigit() else _NUMBERS.index(word) + 1 if word in _NUMBERS else 1


def _earlier(day: datetime, count: int, unit: str) -> datetime:
    if unit in ("day", "week"):
        return day - timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 - count * (12 if unit == "year" else 1), 12)
    return day.replace(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _whole(unit: str, day: datetime) -> Span:
    """The day, week, month or year that holds `day`."""
    start, days = {
        "day": (day, 1),
        "week": (day - timedelta(day.weekday()), 7),
        "month": (day.replace(day=1), calendar.monthrange(day.year, day.month)[1]),
        "year": (day.replace(month=1, day=1), 365 + calendar.isleap(day.year)),
    }[unit]
    return start, start + timedelta(days)


def _form(pattern: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?<![\w-])(?:(?P<since>since) |(?:in|on|during) )?{pattern}", re.IGNORECASE | re.ASCII
    )


# The most exact first. A month or a year alone needs a preposition: "may" is a verb, and 2020 a number.
_AFTER_PREPOSITION = r"(?:(?<=in )|(?<=ing )|(?<=nce )|(?<=of )|(?<=last ))"
_FORMS: list[tuple[re.Pattern[str], Callable[[Words, datetime], Span]]] = [
    (_form(r"(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d))?(?![\d-])"), _date),
    (_form(rf"(?:the )?{_DAY},? (?:of )?{_MONTH}(?:,? ?{_YEAR})?"), _date),
    (_form(rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?"), _date),
    (_form(rf"{_MONTH},? (?:of )?{_YEAR}"), _date),
    (_form(rf"{_AFTER_PREPOSITION}{_MONTH}(?!')"), _date),
    (_form(rf"(?:{_AFTER_PREPOSITION}|(?<=summer )|(?<=winter )|(?<=autumn )|(?<=fall )){_YEAR}"), _date),
    (_form(r"(?:the )?(?P<day>day before yesterday|yesterday|last night|today|this morning)\b"), _named_day),
    (_form(rf"{_COUNT} {_UNIT} ago\b"), _relative),
    (_form(rf"the (?:last|past) (?:{_COUNT} )?{_UNIT}"), _recent),
    (_form(r"(?P<which>last|this) (?P<unit>weekend|week|month|year)\b"), _relative),
    (_form(rf"(?:last |(?<=on )|(?<=nce ))(?P<day>{'|'.join(WEEKDAYS)})\b"), _named_day),
]

"""The stretch of time that an English question names: "in May 2023", "before 8 May", "last week"."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_AMOUNTS = {word: number for number, word in enumerate(_NUMBERS, 1)} | {"couple of": 2, "few": 3}

_MONTHS = rf"(?:{'|'.join([*MONTHS, 'sept', *(month[:3] for month in MONTHS)])})\b"
_MONTH = rf"(?P<month>{_MONTHS})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d|last year|this year)\b"
_COUNTS = rf"(?:\d{{1,3}}|{'|'.join(_AMOUNTS)})"
_COUNT = rf"(?<!ty )(?<!\d[.,])(?:(?:a )?(?P<count>{_COUNTS})|an?)"
_UNIT = r"(?P<unit>day|week|month|year)s?\b"
# A month or a year alone needs a preposition: "may" is a verb, and 2020 a number.
_PREPOSITIONS = ("in", "of", "during", "since", "before", "after", "until")
_INTRODUCED = "(?:" + "|".join(rf"(?<=\b{word} )" for word in _PREPOSITIONS) + ")"
_A_DAY_OR_SO = re.compile(r"(day|week|weekend|night|month)s? $", re.IGNORECASE)
_LONG_AGO = 1900


class Period(NamedTuple):
    start: datetime
    end: datetime
    phrase: str
    is_date: bool = False
    """A date may also be in a memory's text: "my flight is on 20 May"."""


Span = tuple[datetime, datetime]
Words = dict[str, str]


def period_in(question: str, now: datetime) -> Period | None:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern, read in _FORMS:
        for found in pattern.finditer(question):
            words = {name: word.lower() for name, word in found.groupdict("").items()}
            with suppress(ValueError, OverflowError):  # no such day
                start, end = read(words, today)
                # "The week before 9 June" is near that day, and not all time before it.
                if not _A_DAY_OR_SO.search(question[max(0, found.start() - 10) : found.start()]):
                    start, end = _widened(start, end, words["side"], today)
                if start < end:
                    return Period(start, end, found[0], read is _date)
    return None


def _widened(start: datetime, end: datetime, side: str, today: datetime) -> Span:
    if side in ("before", "until"):
        return start.replace(_LONG_AGO, 1, 1), start if side == "before" else end
    if side in ("since", "after"):
        return start if side == "since" else end, max(end, today) + timedelta(1)
    return start, end


def _date(words: Words, today: datetime) -> Span:
    """With no year, the latest that has begun or, for "last May", ended."""
    month, day, year = words.get("month", "1"), int(words.get("day") or 1), words.get("year", "")
    number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3]) + 1
    to_come = (number + bool(words.get("last")), day) > (today.month, today.day)
    years_back = year == "last year" if year else to_come
    unit = "day" if words.get("day") else "month" if "month" in words else "year"
    return whole(unit, today.replace(int(year) if year.isdigit() else today.year - years_back, number, day))


def _between(words: Words, today: datetime) -> Span:
    last = {name: words[name] for name in ("month", "year") if words[name]}
    first = {name: words[f"first_{name}"] for name in ("month", "year") if words[f"first_{name}"]}
    if not first or not last:
        raise ValueError("no dates")
    _, end = _date(last, today)
    return _date({"year": str((end - timedelta(1)).year)} | first, today)[0], end


def _relative(words: Words, today: datetime) -> Span:
    back = 0 if words.get("which") == "this" else _number(words.get("count", ""))
    if words["unit"] == "weekend":
        saturday = whole("week", today)[0] + timedelta(5 - 7 * back)
        return saturday, saturday + timedelta(2)
    return whole(words["unit"], _earlier(today, back, words["unit"]))


def _recent(words: Words, today: datetime) -> Span:
    return _earlier(today, _number(words["count"]), words["unit"]), today + timedelta(1)


def _named_day(words: Words, today: datetime) -> Span:
    day = words["day"]
    if day in WEEKDAYS:
        return whole("day", today - timedelta((today.weekday() - WEEKDAYS.index(day)) % 7 or 7))
    return whole("day", today - timedelta(2 if "before" in day else day in ("yesterday", "last night")))


def _number(word: str) -> int:
    return int(word) if word.isdigit() else _AMOUNTS.get(word, 1)


def _earlier(day: datetime, count: int, unit: str) -> datetime:
    if unit in ("day", "week"):
        return day - timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 - count * (12 if unit == "year" else 1), 12)
    return day.replace(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def whole(unit: str, day: datetime) -> Span:
    """The day, week, month or year that holds that midnight."""
    start, days = {
        "day": (day, 1),
        "week": (day - timedelta(day.weekday()), 7),
        "month": (day.replace(day=1), calendar.monthrange(day.year, day.month)[1]),
        "year": (day.replace(month=1, day=1), 365 + calendar.isleap(day.year)),
    }[unit]
    return start, start + timedelta(days)


def _form(pattern: str) -> re.Pattern[str]:
    lead = r"(?<![\w-])(?:(?P<side>since|before|after|until) |(?:in|on|during) )?"
    return re.compile(lead + pattern, re.IGNORECASE | re.ASCII)


# The most exact first.
_FORMS: list[tuple[re.Pattern[str], Callable[[Words, datetime], Span]]] = [
    (
        _form(
            rf"(?:between|from) (?P<first_month>{_MONTHS})? ?(?P<first_year>(?:19|20)\d\d)? (?:and|to) "
            rf"(?:{_MONTH})? ?(?:{_YEAR})?"
        ),
        _between,
    ),
    (_form(r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)(?:-(?P<day>\d\d))?(?![\d-])"), _date),
    (_form(rf"(?:the )?{_DAY},? (?:of )?{_MONTH}(?:,? ?{_YEAR})?"), _date),
    (_form(rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?"), _date),
    (_form(rf"{_MONTH},? (?:of )?{_YEAR}"), _date),
    (_form(rf"(?:(?P<last>last )|{_INTRODUCED}){_MONTH}(?!')"), _date),
    (_form(rf"(?:{_INTRODUCED}|(?:spring|summer|autumn|fall|winter) )(?=\d){_YEAR}"), _date),
    (_form(rf"{_COUNT} {_UNIT} ago\b"), _relative),
    (_form(r"(?:the )?(?P<day>day before yesterday|yesterday|last night|today|this morning)\b"), _named_day),
    (_form(rf"(?:the (?:last|past)|past|last(?= {_COUNTS} )) (?:{_COUNT} )?{_UNIT}(?! of)"), _recent),
    (_form(r"(?P<which>last|this) (?P<unit>weekend|week|month|year)\b(?! of)"), _relative),
    (_form(rf"(?:last |(?<=\bon )|{_INTRODUCED})(?P<day>{'|'.join(WEEKDAYS)})\b"), _named_day),
]

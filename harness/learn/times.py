"""Finds the times in a text, however they are spelled."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

DAY = 86_400
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b\.?"
_DATE = rf"""
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?\ )?
    (?: \d\d?(?:st|nd|rd|th|\.)?(?:\ of)?[ /-]{_MONTH}(?:,?[ /-]\d{{4}}|[/-]\d\d\b)?
      | {_MONTH}\ +\d\d?(?:st|nd|rd|th)?\b(?:,?\ \d{{4}})?
      | \d{{4}}[-/.]\d\d?[-/.]\d\d?
      | \d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d\b) )"""
_HALF = r"\ ?[ap](?:m\b|\.m\.)"
_HOUR = rf"\d\d?{_HALF}|noon|midnight"
"""Django leaves the minutes out on the hour."""
_CLOCK = rf"""{_HOUR}
    | \d\d?:\d\d(?P<seconds>:\d\d(?:[.,]\d+)?)?(?:{_HALF})?(?:z|\ ?[+-]\d\d(?::?\d\d)?\b)?"""
SPELLED = re.compile(
    rf"""(?<![^\W_])(?=[\dadfjmnostw])
    (?: (?P<packed>20\d\d[01]\d[0-3]\d)(?:[t_-]?(?P<packed_clock>[0-2]\d[0-5]\d(?:[0-5]\d)?)z?)?
      | (?P<date>{_DATE})?(?(date)(?:(?:t|,?\ (?:at\ )?)(?=\d\d?:\d|{_HOUR}))?)
        (?P<clock>{_CLOCK})?(?(date)|(?(clock)|(?!))) )
    (?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Time:
    readings: tuple[float, ...]
    """In seconds since 1970: one for each way in which its day and month can be taken."""
    step: float = 1
    """The least by which such a spelling can change."""
    period: float = 0
    """After so long it is spelled the same again, as a time with no date is."""


@lru_cache(maxsize=4096)
def time_of(text: str) -> Time | None:
    """For a match of `SPELLED`. One with no zone is read as UTC."""
    found = SPELLED.fullmatch(text)
    if not found:
        return None
    clock = found["clock"] or found["packed_clock"] or ""
    step = 1 if found["seconds"] or len(found["packed_clock"] or "") == 6 else 60 if clock else DAY
    if found["packed"]:
        text = f"{found['packed']}T{clock or '00'}"
    with suppress(ValueError):
        return Time((_seconds(datetime.fromisoformat(text)),), step)
    readings, leap_year = [], datetime(2000, 1, 1)
    text = text.lower().replace("noon", "12:00").replace("midnight", "0:00").replace(".m.", "m")
    for day_first in (False, not text[:4].isdecimal()):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            readings.append(_seconds(parser.parse(text, default=leap_year, dayfirst=day_first)))
    has_year = re.search(r"\d{4}|\d[/.-]\w+[/.-]\d", found["date"] or "")
    period = 0 if has_year else 366 * DAY if found["date"] else DAY / 2
    return Time(tuple(readings), step, period) if readings else None


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

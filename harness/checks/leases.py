"""Knows a lease that a dead worker left on a row, and that has run out since. It is bookkeeping."""

import time
from collections.abc import Sequence

from ackcheck.harness.checks.moments import Moments
from ackcheck.harness.learn.causes import Given
from ackcheck.harness.learn.times import time_of
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.rows import Difference, cells, changed_columns
from ackcheck.harness.model.times import TIME

_ZONES = (0, 3600, 7200)
"""So far ahead of UTC, the plain time of writing would look like a deadline."""
_SECONDS_DIGITS = 10


def is_lapsed_lease(difference: Difference, moments: Moments, given: Given) -> bool:
    """The row has only more than it should: a deadline that has passed, and maybe its holder."""
    if difference.instead_of is None:
        return False
    was, now = dict(cells(difference.instead_of)), dict(cells(difference.row))
    columns = changed_columns(difference.instead_of, difference.row)
    if any(was.get(column) is not None for column in columns):
        return False
    values = [now.get(column) for column in columns]
    others = [value for value in values if not _has_lapsed(str(value), moments)]
    return len(values) == len(others) + 1 <= 2 and all(_is_a_name(v, given) for v in others)


def _has_lapsed(text: str, moments: Moments) -> bool:
    began, ended = moments.whole
    local, slack = time.localtime(began).tm_gmtoff, thresholds.CLOCK_SLACK
    for at in _readings(text):
        plain = (at - zone for zone in (*_ZONES, local))
        if not any(a - slack <= t <= b + slack for t in plain for a, b in moments.of(text)):
            return any(began < at - zone <= ended for zone in (0, local))
    return False


def _readings(text: str) -> Sequence[float]:
    if not TIME.fullmatch(text):
        return ()
    if spelled := time_of(text):
        return spelled.readings
    return [float(text) / 10 ** (len(text.partition(".")[0]) - _SECONDS_DIGITS)]


def _is_a_name(value: object, given: Given) -> bool:
    """No amount, no time, and nothing that a message says."""
    is_text = isinstance(value, str) and any(map(str.isalpha, value))
    return is_text and not TIME.search(str(value)) and str(value) not in given.text

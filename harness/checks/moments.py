"""Whether two stored times are as far from the moments at which their runs wrote them."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from ackcheck.harness.learn.masks import Blank
from ackcheck.harness.learn.times import DAY, Time
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.observation import Observation, Span
from ackcheck.harness.model.steps import Marker

_ROUNDINGS = {60: 60, 300: 300, 900: 3600}
"""By how much a multiple of so many seconds may have been rounded down. Zones differ by 900."""


class Moments:
    """When one run may have read its clock: around its steps, and not in the time it skipped."""

    def __init__(self, seen: Observation, untapped: bool) -> None:
        self._seen, self._untapped = seen, untapped

    def of(self, value: str) -> Sequence[Span]:
        seen = self._seen
        late = [(seen.ended, seen.ended + seen.later)] if value in seen.late_values else []
        early = [seen.early_values[value]] if value in seen.early_values else []
        return [*early, *self._before_rest, *late]

    @property
    def whole(self) -> Span:
        return self._seen.began, self._seen.ended + self._seen.later

    @cached_property
    def _before_rest(self) -> list[Span]:
        seen = self._seen
        if self._untapped:
            return [(seen.began, seen.ended)]
        spans, last, skipped = [(at, at) for at in seen.background if at <= seen.seconds], 0.0, 0.0
        for event in (event for event in seen.events if event.at <= seen.seconds):
            if event.marker is Marker.TIME_SKIPPED:
                skipped += event.delay
                continue
            real = max(0, event.at - last - skipped)
            spans += [(last, last + real), (event.at - real, event.at)]
            last, skipped = event.at, 0
        merged: list[Span] = []
        for start, end in sorted([*spans, (last, last)]):
            if merged and start <= merged[-1][1] + thresholds.CLOCK_SLACK:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return [(seen.began + start, seen.began + end) for start, end in merged]


def same_time(was: Blank, then: Sequence[Span], now: Blank, at: Sequence[Span], run: Span) -> bool:
    """`then` and `at` are when each may have been written, and `run` is all of the second's run."""
    if was.text == now.text or not (was.time and now.time):
        return True
    for one, other in product(was.time.readings, now.time.readings):
        gap, rounding = other - one, _rounding(was.time, one, other)
        if gap and not gap % DAY and gap / DAY in _midnights_between(then, at):
            return True
        passed = [(start - last, end - first) for first, last in then for start, end in at]
        if _is_in(gap, passed, was.time.period, rounding, rounding):
            return True
        for zone in {0, time.localtime(run[0]).tm_gmtoff}:
            sides = ((one - zone, then), (other - zone, [run]))
            if all(_is_in(v, spans, was.time.period, rounding, 0) for v, spans in sides):
                return True  # each is the plain time of its writing
    return False


def offset_of(blank: Blank, at: Sequence[Span]) -> float | None:
    return blank.time.readings[0] - at[-1][0] if blank.time and not blank.time.period else None


def _rounding(spelling: Time, *readings: float) -> float:
    units = (most for unit, most in _ROUNDINGS.items() if not any(at % unit for at in readings))
    return 0 if spelling.step >= DAY else max(spelling.step, *units, 0)


def _is_in(value: float, spans: Sequence[Span], period: float, less: float, more: float) -> bool:
    for start, end in spans:
        start, end = start - less - thresholds.CLOCK_SLACK, end + more + thresholds.CLOCK_SLACK
        if 0 <= ((value - start) % period if period else value - start) <= end - start:
            return True
    return False


def _midnights_between(then: Sequence[Span], at: Sequence[Span]) -> Iterator[float]:
    for zone in {0, time.localtime(then[0][0]).tm_gmtoff}:
        days = ({int((t + zone) // DAY) for span in spans for t in span} for spans in (then, at))
        yield from (later - first for first, later in product(*days))

"""A lease that a dead worker left on a row is no difference, once it has run out."""

from datetime import UTC, datetime

import pytest

from ackcheck.harness.checks.leases import is_lapsed_lease
from ackcheck.harness.checks.moments import Moments
from ackcheck.harness.learn.causes import Given
from ackcheck.harness.model.observation import Observation
from ackcheck.harness.model.rows import Difference

BEGAN = 1_798_000_000
ROW = {"id": "po-1", "status": "paid", "until": None, "by": None, "more": None}


def passes(later=7200, **cells):
    moments = Moments(Observation((), {}, BEGAN + 30, {}, 30, later), untapped=True)
    return is_lapsed_lease(Difference(ROW | cells, 0, 1, ROW), moments, Given('{"driver": "d-11"}'))


def spelled(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


@pytest.mark.parametrize("spell", [int, float, lambda at: at * 1000, spelled])
def test_a_deadline_passes_once_it_is_past(spell):
    assert passes(until=spell(BEGAN + 180))
    assert passes(until=spell(BEGAN + 180), by="host-7:41")
    assert not passes(until=spell(BEGAN + 180), later=0)
    assert not passes(until=spell(BEGAN + 86_400))


@pytest.mark.parametrize("ahead", [0, 3600, 7200])
def test_the_time_of_writing_is_no_deadline_in_any_zone(ahead):
    assert not passes(until=spelled(BEGAN + 10 + ahead).removesuffix("+00:00"))


@pytest.mark.parametrize(
    "cells",
    [
        {"status": "sending"},
        {"by": 500},
        {"by": "5.00"},
        {"by": "d-11"},
        {"by": spelled(BEGAN + 10)},
        {"by": "host-7", "more": "refund-1"},
    ],
)
def test_nothing_else_rides_on_it(cells):
    assert not passes(until=BEGAN + 180, **cells)


def test_a_holder_with_no_deadline_never_runs_out():
    assert not passes(by="host-7")

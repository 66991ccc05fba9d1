"""How far one skip goes, and the alarms that it rings."""

import asyncio
import math

from hypothesis import given
from hypothesis import strategies as st

from ackcheck.harness.control.stride import stride
from ackcheck.harness.system.clock.sleepers import Sleeper
from ackcheck.harness.system.clock.timers import Due, Timers

spans = st.floats(0.001, 10_000)
alarms = st.lists(st.builds(Due, spans, st.just(0) | spans), max_size=4)
sleepers = st.lists(
    st.builds(
        lambda length, share, run_out, server: Sleeper(length * share, length, run_out, server),
        spans,
        st.floats(0.001, 1),
        st.just(0) | spans,
        st.booleans(),
    ),
    max_size=4,
)


@given(spans, sleepers, alarms, spans, st.booleans())
def test_no_skip_passes_an_alarms_slack_a_timeout_or_its_limit(waited, asleep, due, most, mid_job):
    seconds = stride(waited, asleep, due, most, mid_job)
    assert 0 < seconds <= most
    assert all(seconds <= alarm.left + alarm.slack for alarm in due)
    timeouts = [each for each in asleep if each.length > 2 * max(1, each.longest_run_out)]
    assert all(seconds <= timeout.left for timeout in timeouts)


@given(spans, sleepers, spans)
def test_a_retry_is_late_by_a_hundredth_of_the_time_that_has_passed(waited, asleep, most):
    seconds = stride(waited, asleep, [], most, mid_job=True)
    workers = [each for each in asleep if not each.in_server]
    assert all(seconds <= max(each.left, waited / 100, 0.02) for each in workers)


@given(spans, st.floats(1, 600), st.floats(0.01, 0.9), st.booleans())
def test_a_timer_that_extends_a_lease_is_never_too_late(waited, lease, share, looping):
    now, due = 0, lease * share
    while now < due - 1e-9:
        extender = Sleeper(due - now, due, lease, False)
        now += stride(waited, [extender], [Due(lease - now, 0)], 7200, True, looping)
    assert now <= (due + lease) / 2 + 0.02


def test_the_answer_to_a_poll_comes_before_its_clients_timeout():
    poll, timeout = Due(left=1, slack=1000), Sleeper(30, 30, 0, False)
    assert poll.left <= stride(7000, [timeout], [poll], 200) < timeout.left


def test_two_hours_of_a_worker_that_looks_ten_times_a_second_take_few_skips():
    now = skips = 0
    while now < 7200:
        now, skips = now + stride(now, [Sleeper(0.1, 0.1, 0.1, False)], [], 7201 - now), skips + 1
    assert skips < 600


@given(st.floats(30, 3600), st.floats(0, 10))
def test_a_known_wait_takes_few_skips_and_the_poll_after_it_is_prompt(lease, sweep):
    now = skips = 0
    while now < lease + sweep:
        now += stride(now, [Sleeper(0.1, 0.1, 0.1, False)], [], 7200, due=lease - now)
        skips += 1
    assert skips < 70
    assert now <= lease + 1.5 * sweep + 1.1


@given(st.lists(st.integers(1, 20), unique=True), st.integers(0, 20))
def test_a_skip_rings_the_alarms_that_it_passes_in_order(hours, skipped):
    async def rung():
        timers, found = Timers(), []
        for hour in hours:
            timers.set(hour * 3600, lambda hour=hour: found.append(hour))
        timers.skip(skipped * 3600)
        return found, len(list(timers.pending()))

    passed = sorted(hour for hour in hours if hour <= skipped)
    assert asyncio.run(rung()) == (passed, len(hours) - len(passed))


def test_a_chain_of_short_timers_can_still_extend_a_lease_late_in_a_long_job():
    left = 2
    for _ in range(5):
        left -= stride(1000, [Sleeper(0.001, 0.001, 9, False)], [Due(left, 0)], math.inf, True)
    assert left > 1

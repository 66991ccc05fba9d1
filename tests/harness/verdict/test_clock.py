"""When the stores skip time, when a wait may be a backoff, and what is background work."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import OUTAGE_BEGAN, OUTAGE_ENDED, Kind, Step
from ackcheck.harness.model.traits import Traits
from ackcheck.harness.verdict import clock, rest, thresholds
from ackcheck.harness.verdict.background import StepLearner, signature_of
from tests.harness.verdict.test_rest import TAKEN, after
from tests.histories import config_of, history

TIMED, UNTIMED = Traits(30, idle_leases=True), Traits(1800)
AGAIN = [*TAKEN, "2 exit - 1", "3 deliver m1 2"]


def skipped(lines, traits, guesses=0, **sections):
    skip = clock.before_redelivery(after(0, lines), ["m1"], config_of(**sections), traits, guesses)
    return skip and skip.seconds


def loop(count):
    return [*TAKEN, *["1 nack m1", "1 deliver m1"] * (count - 1)]


def test_a_lease_that_was_cut_short_is_skipped_to_its_end():
    assert skipped(TAKEN, TIMED) is None
    assert skipped(AGAIN, TIMED) == 28
    assert skipped(AGAIN, UNTIMED) is None
    assert skipped(AGAIN, replace(UNTIMED, session=45)) == 43
    assert skipped(loop(2), TIMED) is None
    assert skipped(loop(3), replace(TIMED, backoff=lambda failures: 10 * failures)) == 20


def test_where_leases_really_run_out_only_a_loop_skips():
    def skip(lines):
        return clock.before_redelivery(after(0, lines), ["m1"], config_of(), TIMED, 0, False)

    assert skip(AGAIN) is None
    assert skip(loop(25)).seconds == 60


def test_a_loop_skips_ever_more_unless_the_broker_would_end_it():
    assert skipped(loop(24), UNTIMED) is None
    assert [skipped(loop(25), UNTIMED, n) for n in range(3)] == [60, 300, 1500]
    assert skipped(loop(25), UNTIMED, broker={"kind": "sqs", "max_attempts": 40}) is None


def test_deliveries_during_an_outage_are_no_loop():
    moment = after(0, TAKEN)
    began, ended = (Event(Kind.NOTE, outcome=each) for each in (OUTAGE_BEGAN, OUTAGE_ENDED))
    retries = history(*["1 nack m1", "1 deliver m1"] * 60)
    for event in [began, *retries, ended, *retries[:2]]:
        moment.ledger.apply(event)
        assert not clock.before_redelivery(moment, ["m1"], config_of(), UNTIMED, 0)
    assert moment.ledger.most_delivered.deliveries == 2


@pytest.mark.parametrize(
    ("moment", "busy"),
    [
        (after(0, TAKEN), False),
        (after(0, [*TAKEN, "2 commit! m1"]), False),
        (after(0, [*TAKEN, "2 commit m1"]), True),
        (after(0, [*TAKEN, "2 commit m1", "3 exit - 1"]), False),
        (after(0, [*TAKEN, "2 commit m1", "3 lease-lost m1"]), False),
        (after(0, [*TAKEN, "2 commit m1", "3 lease-lost m1"], last_poll=0), True),
        (after(0, TAKEN, paused=True), True),
        (after(0, TAKEN, open_steps=1), True),
    ],
)
def test_no_time_is_skipped_under_a_live_job(moment, busy):
    assert clock.anyone_in_a_job(moment) == busy


def test_a_job_whose_ack_must_wait_is_over_once_it_is_silent():
    begun = [*TAKEN, "2 commit m1"]
    assert clock.anyone_in_a_job(after(0, begun), acks_wait=True)
    assert clock.will_soon_be_free(after(0, begun), acks_wait=True)
    assert not clock.anyone_in_a_job(after(60, begun), acks_wait=True)
    assert clock.anyone_in_a_job(after(60, begun))
    assert clock.anyone_in_a_job(after(60, begun, paused=True), acks_wait=True)
    backing_off = after(60, begun)
    backing_off.ledger.failed[1].add(("payments", "POST /charges"))
    assert clock.anyone_in_a_job(backing_off, acks_wait=True)


def test_a_lock_counts_only_if_a_live_worker_met_it_after_the_first_delivery():
    first = after(0, AGAIN).ledger.entries["m1"].first_delivered_at
    assert clock.met_a_lock(after(0, AGAIN, last_blocked=first + 0.1), ["m1"])
    assert not clock.met_a_lock(after(0, AGAIN, last_blocked=first - 0.1), ["m1"])
    assert not clock.met_a_lock(after(0, AGAIN, last_blocked=first + 0.1, dead=True), ["m1"])


def test_a_skip_waits_for_a_bare_step_but_not_for_a_job():
    assert clock.will_soon_be_free(after(0, TAKEN, open_steps=1))
    assert not clock.will_soon_be_free(after(0, TAKEN))
    assert not clock.will_soon_be_free(after(0, TAKEN, open_steps=1, paused=True))
    assert not clock.will_soon_be_free(after(0, [*TAKEN, "2 commit m1"], open_steps=1))


@given(st.floats(0.1, 60))
def test_every_skip_of_a_stall_comes_before_patience_ends(configured):
    moment = after(0, TAKEN)
    patience = rest.patience_of(moment.timing, configured)
    assert not clock.in_a_stall(moment, moment.timing.linger, patience, 0)
    assert all(clock.in_a_stall(moment, patience, patience, n) for n in range(3))
    assert not clock.in_a_stall(moment, patience, patience, thresholds.SKIPS_IN_A_STALL)


@pytest.mark.parametrize(
    ("then", "stopped"),
    [
        ([], {1}),
        (["2 call m1", "3 ack! m1"], {1}),
        (["2 call! m1"], set()),
        (["2 enqueue m1.1 1", "2 ack m1", "3 deliver m1.1"], set()),
    ],
)
def test_a_worker_has_not_stopped_where_a_backoff_could_explain_its_wait(then, stopped):
    assert rest.stopped_workers(after(20, [*TAKEN, *then])) == stopped


@given(st.floats(0.01, 9), st.integers(0, 9))
def test_a_step_that_goes_on_is_background_work_and_one_that_stops_is_not(period, turns):
    beat, late = (Step(Kind.CALL, "api", f"POST /{name}/17") for name in ("beat", "late"))
    learner, end = StepLearner(), 20 * period + 10
    learner.delivered()
    for turn in range(turns):
        learner.saw(late, turn * period, idle=True)
    for turn in range(4, -1, -1):
        learner.saw(beat, end - turn * period, idle=True)
    background = learner.learned(end + period / 2)
    assert background.described() == ["api POST /beat/*"]
    assert background.period == pytest.approx(period)
    assert not background.has(signature_of(late))

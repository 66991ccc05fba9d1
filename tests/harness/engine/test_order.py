"""The order in which trials start."""

from hypothesis import given
from hypothesis import strategies as st

from ackcheck.fault_injection import FAULTS
from ackcheck.harness.engine.order import LIKELIEST, starting_order
from ackcheck.harness.engine.selection import Selection
from ackcheck.harness.faults.plan import Case
from ackcheck.harness.faults.trial import Trial

POINTS = ["after-deliver", "after-call-payments", "before-ack"]
PLAN = {
    "burst": ["all"],
    "crash": [f"{message}/{point}" for message in ("m1", "m2") for point in POINTS],
    "kill-before-ack": ["m1/before-ack", "m2/before-ack", "m1/backlog"],
}


def ordered(plan, needs=None, **options):
    def case(name):
        return Case(name, Trial.finish, **(needs or {}).get(name, {}))

    cases = {fault: {f"{fault}/{name}": case(name) for name in plan[fault]} for fault in plan}
    return starting_order(cases, Selection([], **options))


def test_faults_take_turns_and_each_offers_what_is_most_different():
    assert set(LIKELIEST) <= set(FAULTS)
    assert ordered(PLAN)[:7] == [
        "kill-before-ack/m1/before-ack",
        "crash/m1/after-call-payments",
        "burst/all",
        "kill-before-ack/m1/backlog",
        "crash/m2/after-deliver",
        "kill-before-ack/m2/before-ack",
        "crash/m1/before-ack",
    ]


def test_last_times_failures_lead_but_a_seed_alone_decides_a_shuffle():
    failures = ["crash/m2/before-ack/then/m2/after-deliver", "burst/all", "crash/gone"]
    assert ordered(PLAN, last_failures=failures)[:2] == ["burst/all", "crash/m2/before-ack"]
    assert ordered(PLAN, last_failures=failures, seed=1) == ordered(PLAN, seed=1) != ordered(PLAN)


def test_only_a_run_that_may_be_cut_short_keeps_to_turns():
    needs = {"m1/before-ack": {"workers": 4}, "m1/backlog": {"workers": 2}, "all": {"lease": 1}}
    whole = ordered(PLAN, needs)
    assert (whole[0], whole[-3]) == ("burst/all", "kill-before-ack/m1/backlog")
    assert ordered(PLAN, needs, fail_fast=True) == ordered(PLAN, needs, budget=9) == ordered(PLAN)


@given(st.dictionaries(st.sampled_from(list(FAULTS)), st.sets(st.text("m12/a", max_size=5))))
def test_every_trial_starts_once(plan):
    assert sorted(ordered(plan)) == sorted(f"{f}/{name}" for f in plan for name in plan[f])

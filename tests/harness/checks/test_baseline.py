"""When a run without faults can be the reference."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ackcheck.harness.checks import baseline
from ackcheck.harness.checks.baseline import judge_pair, unobserved
from ackcheck.harness.learn.idle import Idle
from ackcheck.harness.learn.profile import Profile, learn_profile
from ackcheck.harness.model.rows import Reading
from tests.histories import CHARGES, NOTHING_PUBLISHED, clean_run, config_of, job

CONFIG = config_of()


def paired(first, second):
    return judge_pair(learn_profile(CONFIG, first, [second]), first, second)


def judge_clean(config, run):
    return baseline.judge_clean(Profile.of(config), run)


def test_one_that_does_its_work_and_rests_passes():
    assert paired(clean_run(), clean_run()).verdict == "pass"


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (clean_run(lines=job("m1")[:-1]), "even without faults"),
        (clean_run(lines=[*job("m1")[:-1], "1 dead-letter m1"]), "m1 was dead-lettered"),
        (clean_run([], job("m1", steps=())), "acks and does nothing"),
    ],
)
def test_one_that_shows_nothing_is_inconclusive(run, said):
    judgement = judge_clean(CONFIG, run)
    assert judgement.verdict == "inconclusive"
    assert said in judgement.reason


def test_an_address_that_the_consumer_was_not_given_is_named():
    config = config_of(consumer={"command": "worker {payment_url}"})
    reason = judge_clean(config, clean_run([], job("m1", steps=()))).reason
    assert "{payments_url} is nowhere in [consumer]. Is {payment_url} meant" in reason


@pytest.mark.parametrize(
    ("sent", "has_store", "verdict"),
    [
        ([("errors", "o-1"), ("errors", "o-2")], True, "inconclusive"),
        ([("mirror", "o-1"), ("mirror", "o-2")], False, "pass"),
        ([("allowed", "o-1")], True, "pass"),
        ([("north", "o-1"), ("south", "o-2")], True, "pass"),
        ([("receipts", "r-1"), ("receipts", "r-2")], True, "pass"),
    ],
)
def test_one_that_only_copies_every_message_aside_may_have_done_no_job(sent, has_store, verdict):
    consumer, stores = {"command": "worker {db_url}"}, {"db": {"kind": "postgres"}}
    own = {"stores": stores} if has_store else {"state": {"published": {}}}
    config = config_of(consumer=consumer, services={}, **own)
    rows = [{"name": place, "row": {"key": None, "body": {"id": id_}}} for place, id_ in sent]
    initial = {"db": Reading([], whole=True), **NOTHING_PUBLISHED}
    run = clean_run(lines=job("m1", steps=()), initial=initial, touched=frozenset({"db"}))
    state = initial | {"published": Reading(rows, whole=True)}
    judgement = judge_clean(config, replace(run, seen=replace(run.seen, state=state)))
    assert judgement.verdict == verdict
    assert ("every message on to errors" in (judgement.reason or "")) == (verdict != "pass")


def test_expect_is_checked():
    config = config_of(state={"payments": {"expect": [{"order": "o-1"}, {"order": "o-3"}]}})
    assert judge_clean(config, clean_run()).verdict == "fail"


@given(st.integers(101, 99_999))
def test_an_amount_that_differs_between_two_runs_is_inconclusive(amount):
    other = clean_run([CHARGES[0] | {"amount": amount}, CHARGES[1]])
    assert 'ignore = ["amount"]' in paired(clean_run(), other).reason


def test_a_row_that_only_one_run_has_is_named_without_its_other_values():
    other = clean_run([*CHARGES, {"order": "o-1", "via": "QZ7onlyInSource"}])
    assert 'have the row {"order": "o-1", "via": "…"}' in paired(clean_run(), other).reason


@pytest.mark.parametrize(
    ("steps", "written", "noted"),
    [(["commit"], [], False), ([], [], True), (["commit"], [("database", "skipped")], True)],
)
def test_a_store_that_holds_only_locks_is_not_said_to_show_no_loss(steps, written, noted):
    config, empty = config_of(stores={"database": {"kind": "redis"}}), {"database": Reading([])}
    run = clean_run(lines=job("m1", steps=["call", *steps]), written=frozenset(written))
    seen = replace(run.seen, state=run.seen.state | empty)
    notes = unobserved(config, replace(run, seen=seen, initial=run.initial | empty), Idle())
    assert any("cannot reveal a lost message" in note for note in notes) == noted


def test_an_effect_that_a_redelivery_repeats_is_a_failure_and_never_the_reference():
    again = ["0 enqueue m1", "1 deliver m1", "2 deliver m1", "3 call m1", "3 call m1", "4 ack m1"]
    twice = [CHARGES[0], *CHARGES]
    [finding] = judge_clean(CONFIG, clean_run(twice, [*again, *job("m2", 5)])).findings
    assert finding.summary == "even without faults, payments got the row for o-1 twice"
    assert judge_clean(CONFIG, clean_run(CHARGES, [*again, *job("m2", 5)])).verdict == "pass"
    assert judge_clean(CONFIG, clean_run(twice)).verdict == "pass"


M1_TWICE = ["0 enqueue m1", "1 deliver m1", "2 deliver m1", "3 call m1", "4 ack m1", *job("m2", 5)]


def test_a_repeat_is_found_though_each_row_has_an_id_of_its_own():
    def run(seed):
        rows = [
            {**row, "id": f"ch_{seed}x{n}Kq93Ab"} for n, row in enumerate([CHARGES[0], *CHARGES])
        ]
        return clean_run(rows, M1_TWICE)

    assert paired(run(1), run(2)).verdict == "fail"


def test_equal_rows_are_no_repeat_if_set_up_wrote_them_or_every_message_has_them():
    assert judge_clean(CONFIG, clean_run(2 * CHARGES, M1_TWICE)).verdict == "pass"
    seeded = {"payments": Reading(CHARGES[:1])}
    run = clean_run([CHARGES[0], *CHARGES], M1_TWICE, initial=clean_run().initial | seeded)
    assert judge_clean(CONFIG, run).verdict == "pass"

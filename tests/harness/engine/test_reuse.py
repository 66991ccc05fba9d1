"""A trial may have the workers of one that passed. Only a pass on them stands."""

import pytest

from ackcheck import load_config
from ackcheck._session import Job, Session, choose_faults
from ackcheck.harness.config.schema import BROKER_KINDS
from ackcheck.harness.engine.selection import Selection
from ackcheck.harness.model.steps import Kind, Marker
from ackcheck.suites.reference import reference_config
from tests.projects import CAREFUL, project
from tests.support import assert_caught, needs_sandbox, run

FAULTS = ("duplicate", "kill-before-ack", "dependency-down")


@pytest.fixture(scope="module")
def session():
    """With one job, which trial gets whose workers is the same in each run."""
    with Session(jobs=1) as session:
        yield session


def used(result):
    return [t.id for t in result.trials if any(e.marker is Marker.USED_AGAIN for e in t.history)]


def verdicts(result):
    return {trial.id: trial.verdict for trial in result.trials}


def config_of(folder, code, more="", **options):
    """Without `{trial}`, which could name a store that ackcheck cannot put back."""
    file = project(folder, code, more, **options)
    file.write_text(file.read_text().replace('TRIAL = "{trial}"\n', ""))
    return load_config(file)


def fresh(config):
    return config.model_copy(update={"run": config.run.model_copy(update={"fresh_workers": True})})


@pytest.mark.parametrize("kind", BROKER_KINDS)
def test_on_each_broker_every_trial_but_the_first_has_used_workers(session, kind):
    result = run(session, reference_config("correct", kind), "duplicate")
    result.assert_passed()
    assert len(used(result)) == len(result.trials) - 1 > 0
    assert all(0 <= trial.history[0].at < 1 for trial in result.trials if trial.id in used(result))


def test_each_of_several_brokers_in_one_run_has_used_workers(session):
    configs = [reference_config("correct", kind) for kind in ("rabbitmq", "sqs", "redis")]
    faults = choose_faults(configs[0], ["duplicate"])
    result = session.run([Job(config, Selection(faults)) for config in configs])
    result.assert_passed()
    assert {each.partition("/")[0] for each in used(result)} == {"rabbitmq", "sqs", "redis"}


@pytest.mark.parametrize("kind", ["rabbitmq", "sqs"])
def test_workers_that_a_trial_begins_with_are_started_once(session, kind):
    result = run(session, reference_config("correct", kind), "concurrency-raise", "duplicate")
    result.assert_passed()
    workers = {
        trial.id: {event.worker for event in trial.history if event.kind is Kind.READY}
        for trial in result.trials
    }
    assert {len(workers[each]) for each in workers if "concurrency-raise" in each} == {4}
    assert {len(workers[each]) for each in workers if "afterwards" in each} == {1}
    assert set().union(*workers.values()) == {1, 2, 3, 4}


def test_a_failure_is_told_from_fresh_workers_and_no_verdict_changes(session, tmp_path):
    code = """
    def handle(order):
        charge(order, key=order["id"] if order["id"] == "o-1" else None)
        sql("replace into paid values (?)", order["id"])
    consume(handle)
    """
    config = config_of(tmp_path, code, schema="create table paid (id unique)", kind="rabbitmq")
    result, without = (run(session, each, *FAULTS) for each in (config, fresh(config)))
    assert_caught(result, "duplicated payments")
    assert verdicts(result) == verdicts(without)
    assert {verdicts(result)[trial] for trial in used(result)} == {"pass"}
    assert not used(without)


@pytest.mark.parametrize(
    "remembers",
    [
        'order["id"] in seen or charge(order, key=order["id"]); seen.add(order["id"])',
        'charge(order, key=order["id"]); seen or charge({}, key="hello"); seen.add(1)',
    ],
    ids=["what-it-has-done", "that-it-has-begun"],
)
def test_a_worker_that_remembers_is_never_used_again(session, tmp_path, remembers):
    code = f"seen = set()\ndef handle(order):\n    {remembers}\nconsume(handle)"
    result = run(session, config_of(tmp_path, code, kind="rabbitmq"), "duplicate")
    result.assert_passed()
    assert (len(result.trials) > 2, used(result)) == (True, [])


def test_a_time_that_a_worker_wrote_at_its_start_stays_right_as_the_hours_pass(session, tmp_path):
    code = f'sql("insert or ignore into migrations values (1, ?)", time.ctime())\n{CAREFUL}'
    schema = "create table migrations (id unique, applied)"
    result = run(
        session,
        config_of(tmp_path, code, schema=schema, kind="rabbitmq"),
        "rate-limit",
        "duplicate",
    )
    result.assert_passed()
    assert len(used(result)) == len(result.trials) - 1


@needs_sandbox
def test_what_a_trial_left_in_a_file_never_reaches_the_next(session, tmp_path):
    code = """
    def handle(order):
        while True:
            try:
                return charge(order, key=order["id"])
            except Exception:
                print(order["id"], file=open("retried", "a"), flush=True)
                time.sleep(1)
    consume(handle)
    """
    result = run(
        session, config_of(tmp_path, code, kind="rabbitmq"), "dependency-down", "rate-limit"
    )
    result.assert_passed()
    assert (len(result.trials) > 1, used(result)) == (True, [])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("build", "database"), [("mark-in-redis", "postgres"), ("receipts", "sqlite")]
)
def test_verdicts_are_the_same_with_other_stores(session, build, database):
    config = reference_config(build, "sqs", database)
    result, without = (run(session, each, *FAULTS, "crash") for each in (config, fresh(config)))
    assert (verdicts(result), bool(used(result))) == (verdicts(without), True)

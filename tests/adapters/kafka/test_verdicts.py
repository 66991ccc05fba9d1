"""What Kafka does to a consumer, in each way of using it."""

import sys

import pytest

from ackcheck.suites.reference import order_message, reference_config
from tests.support import CORE_FAULTS, assert_caught, environment_for, findings, run

MODES = ["new-protocol", "cooperative", "static", "auto-commit", "transactions", "share"]
OUTPUT = {"state": {"output": {"published": "orders-out"}}}
TWICE = "duplicated payments"


def config(build, *quirks, **sections):
    return reference_config(build, "kafka", quirks=quirks, **sections)


def one(session, config, trial_id, **options):
    fault = trial_id.partition("/")[0]
    return run(session, config, fault, only=f"kafka/{trial_id}", **options)


def labels(result, kind):
    [trial] = result.trials
    return [label for e in trial.history if e.kind == kind and e.effective for label in e.messages]


def test_a_poison_record_stalls_its_partition_and_no_other(session):
    # The poison has the key of m2. m3 shares their partition, and m4 is on another.
    messages = [order_message(n, f"o-{n}", "paid", 1, 100) for n in range(1, 6)]
    state = {"orders": {"sql": "select id from orders"}, "revenue": {"sql": "select 1"}}
    stalling = config("no-poison-path", messages=messages, state=state)
    result = one(session, stalling, "poison-payload/m1/truncated")
    assert_caught(result, "unbounded")
    assert {"m2", "m3"} < set(labels(result, "deliver"))
    assert labels(result, "ack") == ["m1", "m4"]


def test_a_rebalance_mid_batch_repeats_uncommitted_work(session):
    messages = [order_message(n, f"o-{n}", "paid", 1, 100) for n in (1, 2)]
    state = {"orders": {"sql": "select id from orders"}, "revenue": {"sql": "select 1"}}
    idle = config("no-dedupe", "commit-when-idle", messages=messages, state=state)
    result = one(session, idle, "rebalance/m1/join")
    assert_caught(result, TWICE)
    steps = ("call", "rebalance", "nack", "ack")
    story = [e for e in result.trials[0].history if e.kind in steps and e.messages != ("m2",)]
    assert [event.kind for event in story[:5]] == ["call", "rebalance", "nack", "call", "ack"]


def test_auto_commit_ahead_of_the_work_loses_it(session):
    result = one(session, config("correct", "auto-commit-ahead"), "kill-before-ack/m2/backlog")
    assert_caught(result, "lost payments")
    assert labels(result, "deliver").count("m2") == 1


def test_a_transaction_keeps_the_output_exact_while_the_payment_is_made_twice(session):
    careless = config("no-dedupe", "transactions", **OUTPUT)
    result = one(session, careless, "kill-before-ack/m2/before-ack")
    assert_caught(result)
    assert findings(result) == {TWICE, "wrong revenue", "wrong database"}
    assert labels(result, "publish").count("m2") == 2
    events = sorted(row["body"]["event_id"] for row in result.trials[0].state["output"])
    assert events == ["e-1", "e-2", "e-3", "e-4"]


def test_a_consumers_own_retry_and_dead_letter_topics_are_followed(session):
    careful = config("correct", "retry-topics")
    retried = one(session, careful, "dependency-down/m2/before-call-payments")
    retried.assert_passed()
    assert {"m2", "m2.1", "m2.1.1"} < set(labels(retried, "ack"))
    poisoned = one(session, careful, "poison-payload/m2/truncated")
    poisoned.assert_passed()
    assert labels(poisoned, "dead-letter") == ["poison"]


@pytest.mark.exhaustive
def test_a_good_record_on_a_dead_letter_topic_is_parked(session):
    assert_caught(
        run(session, config("drops-failures", "retry-topics"), "dependency-down"), "parked"
    )


@pytest.mark.exhaustive
def test_a_share_group_archives_a_record_after_max_attempts(session):
    endless = config("no-poison-path", "share", broker={"max_attempts": 3})
    result = one(session, endless, "poison-payload/m2/truncated")
    assert labels(result, "deliver").count("poison") == 3
    assert "poison" in labels(result, "dead-letter")


@pytest.mark.parametrize(
    ("mode", "seconds", "why"),
    [
        ("new-protocol", 45, "its session timed out"),
        ("static", 45, "its session timed out"),
        ("share", 30, "its lock ran out"),
    ],
)
def test_a_lease_runs_out_on_the_clock(session, mode, seconds, why):
    result = one(session, config("check-then-write", mode), "lease-expiry/m2/after-call-payments")
    assert_caught(result, TWICE)
    history = result.trials[0].history
    [lost] = [event for event in history if event.kind == "lease-lost"]
    assert (lost.messages, lost.detail) == (("m2",), why)
    given = next(e for e in history if e.kind == "deliver" and "m2" in e.messages)
    assert lost.at - given.at > seconds - 1


def test_a_static_members_late_heartbeat_does_not_count_against_its_successor(session):
    one(session, config("correct", "static"), "connection-drop/m1/after-ack/late").assert_passed()


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", [*MODES, "retry-topics"])
def test_the_correct_consumer_passes_in_each_mode(session, mode):
    sections = OUTPUT if mode == "transactions" else {}
    faults = [*CORE_FAULTS, "connection-drop", "partition", "ack-rejected", "dependency-down"]
    run(session, config("correct", mode, **sections), *faults).assert_passed()


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", ["correct", "no-dedupe"])
@pytest.mark.parametrize("mode", ["classic", "new-protocol"])
def test_real_time_gives_the_same_verdicts(session, build, mode):
    quirks = [mode] if mode in MODES else []
    short = config(build, *quirks, broker={"lease": "3s"})
    fast, real = (
        run(session, short, "kill-before-ack", "lease-expiry", real_time=real_time)
        for real_time in (False, True)
    )
    assert {t.id: t.verdict for t in fast.trials} == {t.id: t.verdict for t in real.trials}
    assert real.verdict == ("pass" if build == "correct" else "fail")

    def reasons(result):
        return {e.detail for t in result.trials for e in t.history if e.kind == "lease-lost"}

    assert "its session timed out" in reasons(fast) & reasons(real)


def test_a_consumer_on_a_running_server_is_judged_the_same(session):
    async def url():
        async with environment_for(session, config("correct")) as environment:
            return environment.broker.cluster.server.url

    named = config("no-dedupe", broker={"url": session.call(url())})
    assert_caught(one(session, named, "kill-before-ack/m2/before-ack"), TWICE)


EXITS_WITH_THE_BROKER = """
import os, runpy, sys, threading
from confluent_kafka import Producer

def watch():
    client = Producer({"bootstrap.servers": os.environ["BROKER_URL"]})
    while True:
        try:
            client.list_topics(timeout=1)
        except Exception:
            os._exit(1)
        client.poll(0.2)

if sys.argv.pop() == "1":
    threading.Thread(target=watch, daemon=True).start()
runpy.run_module("ackcheck.suites.consumer", run_name="__main__")
"""


@pytest.mark.exhaustive
def test_a_worker_that_exits_while_the_broker_is_down_is_evicted_once_that_is_back(session):
    command = [sys.executable, "-c", EXITS_WITH_THE_BROKER, "kafka", "correct", "{worker}"]
    result = run(session, config("correct", consumer={"command": command}), "broker-restart")
    result.assert_passed()
    assert [e.kind for e in result.trials[0].history if e.kind in ("exit", "fault")] == [
        "exit",
        "fault",
    ]

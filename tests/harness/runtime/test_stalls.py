"""A pause of ackcheck's, a server's or a job's is never held against a correct consumer."""

import threading
import time
from contextlib import suppress
from unittest.mock import patch

import psutil
import pytest

from ackcheck import load_config
from ackcheck._session import Session
from ackcheck.adapters import infrastructure
from ackcheck.harness.model.history import History
from ackcheck.harness.runtime import waiting, watchdog
from ackcheck.suites.reference import reference_config
from tests.projects import CAREFUL, project
from tests.support import run

pytestmark = pytest.mark.servers

PAUSE = 4
"""Seconds: well over these consumers' patience."""


def paused_at(session, config, kind, pause):
    paused, record = [], History.record

    def record_and_pause(history, event):
        event = record(history, event)
        if (event.kind, event.worker) == (kind, 2) and not paused:
            paused.append(pause())
        return event

    only = f"{config.broker.kind}/kill-before-ack/m1/before-ack"
    with patch.object(History, "record", record_and_pause):
        result = run(session, config, "kill-before-ack", only=only)
    assert paused
    return result


def test_ackcheck_itself_is_held_up(tmp_path):
    config = load_config(project(tmp_path, CAREFUL))
    with Session() as session:
        paused_at(session, config, "deliver", lambda: time.sleep(PAUSE)).assert_passed()


@pytest.mark.exhaustive
def test_a_clock_that_only_creeps_ends_the_trial(session, tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "stride", lambda *_: 0)
    config = load_config(project(tmp_path, CAREFUL, consumer='start_timeout = "20s"'))
    (trial,) = run(session, config, "duplicate").trials
    assert trial.verdict == "inconclusive"
    assert "finished no message" in trial.reason


def test_the_broker_is_held_up():
    def freeze():
        for process in servers():
            process.suspend()
            threading.Timer(PAUSE, process.resume).start()

    def servers():
        ours = psutil.Process().children(recursive=True)
        found = [child for child in ours if child not in before and child.name() == "java"]
        assert found
        return found

    before = psutil.Process().children(recursive=True)
    with Session(provision="native") as session:
        paused_at(session, reference_config("correct", "pubsub"), "ready", freeze).assert_passed()


def test_a_server_that_freezes_for_good_gives_no_verdict_and_no_hang(monkeypatch):
    """The next message is being published then, which no wait of the trial's looks after."""
    monkeypatch.setattr(watchdog, "STILL", 1)
    monkeypatch.setattr(infrastructure, "PROBE_TIMEOUT", PAUSE)
    before, frozen = psutil.Process().children(recursive=True), []

    def freeze():
        ours = psutil.Process().children(recursive=True)
        frozen.extend(child for child in ours if child not in before and child.name() == "postgres")
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.suspend()

    with Session(provision="native") as session:
        result = paused_at(session, reference_config("correct", "postgres"), "ack", freeze)
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    assert {(trial.verdict, trial.reason) for trial in result.trials} == {
        ("inconclusive", "PostgreSQL has stopped answering")
    }


def test_a_job_that_is_slow_for_once_is_not_sent_a_second_message_that_spoils_the_aim(
    session, tmp_path
):
    code = """
    def handle(order):
        if os.environ["WORKER"] == "2":
            time.sleep(1.5)
        charge(order, key=order["id"])
    consume(handle)
    """
    file = project(tmp_path, code, kind="rabbitmq", patience=4)
    file.write_text(
        file.read_text().replace("[consumer.env]", '[consumer.env]\nWORKER = "{worker}"')
    )
    only = "rabbitmq/crash/m1/after-deliver/then/m1/before-call-payments"
    [trial] = run(session, load_config(file), "crash", only=only, depth=2).trials
    story = [(event.kind, *event.messages) for event in trial.history]
    assert trial.verdict == "pass"
    assert story[: story.index(("enqueue", "m2"))].count(("signal",)) == 2


def test_a_slow_consumer_that_retries_by_not_deleting_gets_its_message_again(session, tmp_path):
    code = """
    queue = connect(Settings("sqs"))
    while True:
        for delivery in queue.receive(1):
            time.sleep(0.4)
            try:
                charge(order := json.loads(delivery.body), key=order["id"])
            except Exception:
                continue
            queue.ack([delivery])
    """
    config, only = load_config(project(tmp_path, code)), "sqs/lost-reply/m2/after-call-payments"
    run(session, config, "lost-reply", only=only).assert_passed()

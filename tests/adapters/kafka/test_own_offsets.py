"""A consumer that keeps its offsets in its store, and starts from them and not from Kafka's."""

import pytest

from ackcheck import load_config
from tests.projects import project
from tests.support import assert_caught, run

SCHEMA = "create table positions (part primary key, next)"
WORKER = """
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException

def on_assign(consumer, partitions):
    stored = dict(sql("select part, next from positions"))
    for each in partitions:
        each.offset = stored.get(each.partition, OFFSET_BEGINNING)
    consumer.{assign}(partitions)

def work():
    charge(order := json.loads(record.value()), key=order["id"])

def save():
    sql("insert or replace into positions values (?, ?)", record.partition(), record.offset() + 1)

settings = {{"bootstrap.servers": os.environ["BROKER_URL"], "group.id": "orders"}}
consumer = Consumer(settings | {{"enable.auto.commit": False, "group.protocol": "{protocol}"}})
consumer.subscribe([os.environ["QUEUE"]], on_assign=on_assign)
while True:
    if (record := consumer.poll(1)) and not record.error():
        {steps}
        try:
            consumer.commit(record, asynchronous=False)
        except KafkaException:
            pass
"""


def tried(session, folder, steps, trial, protocol="classic"):
    assign = "assign" if protocol == "classic" else "incremental_assign"
    code = WORKER.format(steps=steps, protocol=protocol, assign=assign)
    config = load_config(project(folder, code, kind="kafka", schema=SCHEMA, patience=10))
    return run(session, config, trial.partition("/")[0], only=f"kafka/{trial}")


@pytest.mark.parametrize(
    "protocol", ["classic", pytest.param("consumer", marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize(
    "trial",
    [
        "kill-before-ack/m1/before-ack",
        "lease-expiry/m1/before-ack",
        "ack-rejected/m1/before-ack/evicted",
    ],
)
def test_it_may_start_past_what_it_has_done(session, tmp_path, trial, protocol):
    result = tried(session, tmp_path, "work(), save()", trial, protocol)
    result.assert_passed()
    assert [e.messages for e in result.trials[0].history if e.detail == "seek past"] == [("m1",)]


def test_to_start_past_what_it_has_not_done_loses_it(session, tmp_path):
    result = tried(session, tmp_path, "save(), work()", "crash/m1/before-call-payments")
    assert_caught(result, "lost payments")

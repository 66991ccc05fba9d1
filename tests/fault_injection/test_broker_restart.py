"""A broker that is killed: what was published must outlive it, and the trial has its own."""

import pytest

from ackcheck import load_config
from ackcheck.suites.reference import reference_config
from tests.projects import project
from tests.support import assert_caught, findings, run

WORKER = """
import pika
channel = pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"])).channel()
channel.queue_declare("receipts", durable=True)
channel.confirm_delivery()
for method, _, body in channel.consume("orders"):
    charge(order := json.loads(body), key=order["id"])
    channel.basic_publish("", "receipts", body, pika.BasicProperties(delivery_mode={mode}))
    channel.basic_ack(method.delivery_tag)
"""
STATE = '[state.receipts]\npublished = "receipts"\ntolerate = ["duplicated"]'


@pytest.mark.exhaustive
@pytest.mark.parametrize(("mode", "expected"), [(1, {"lost receipts"}), (2, set())])
def test_a_transient_receipt_is_lost(session, tmp_path, mode, expected):
    config = load_config(
        project(tmp_path, WORKER.format(mode=mode), STATE, kind="rabbitmq", messages=1)
    )
    only = "rabbitmq/broker-restart/at-rest"
    result = run(session, config, "broker-restart", only=only)
    assert (result.verdict, findings(result)) == ("fail" if expected else "pass", expected)


FIRE_AND_FORGET = """
from confluent_kafka import Producer
producer = Producer({"bootstrap.servers": os.environ["BROKER_URL"], "acks": 0})
os.environ["GROUP"] = "g"
def handle(order):
    charge(order, key=order["id"])
    producer.produce("receipts", order["id"])
    producer.flush()
consume(handle)
"""


@pytest.mark.exhaustive
def test_a_record_that_kafka_never_confirmed_is_lost(session, tmp_path):
    config = load_config(project(tmp_path, FIRE_AND_FORGET, STATE, kind="kafka", patience=5))
    only = "kafka/broker-restart/m1/before-publish/no-confirm"
    assert_caught(run(session, config, "broker-restart", only=only), "lost receipts")


def test_a_producer_finds_the_queue_in_its_database_on_the_private_server(session):
    config = reference_config("transactional-enqueue", "postgres", "postgres")
    only = "postgres/broker-restart/m1/before-call-payments"
    run(session, config, "broker-restart", only=only).assert_passed()

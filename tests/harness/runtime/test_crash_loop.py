"""A crash loop is called early, but never where something counts the attempts."""

import pytest

from ackcheck import load_config
from ackcheck.harness.model.thresholds import CRASHES
from tests.projects import CAREFUL, project
from tests.support import assert_caught, run

MORE = CRASHES + 3
COUNTING = f"""
transport = connect(Settings(sys.argv[1]))
while True:
    for delivery in transport.receive(1):
        sql("insert into tries values (?)", delivery.body)
        if sql("select count(*) from tries where body = ?", delivery.body)[0][0] < {MORE}:
            order = json.loads(delivery.body)
            charge(order, key=order["id"])
        transport.ack([delivery])
"""


def poisoned(session, file, **broker):
    config = load_config(file)
    config = config.model_copy(update={"broker": config.broker.model_copy(update=broker)})
    only = f"{config.broker.kind}/poison-payload/m1/truncated"
    result = run(session, config, "poison-payload", only=only)
    events = result.trials[0].history
    return result, sum(e.kind == "deliver" and "poison" in e.messages for e in events)


@pytest.mark.parametrize(
    "kind",
    [
        "rabbitmq",
        *(pytest.param(k, marks=pytest.mark.exhaustive) for k in ("sqs", "pubsub", "kafka")),
    ],
)
def test_a_loop_that_nothing_counts_is_called_long_before_max_deliveries(session, tmp_path, kind):
    result, deliveries = poisoned(session, project(tmp_path, CAREFUL, kind=kind, patience=3))
    assert_caught(result, "unbounded")
    assert CRASHES <= deliveries < 2 * CRASHES
    assert "nothing counts its attempts" in result.trials[0].findings[0].message


@pytest.mark.parametrize("kind", ["sqs", pytest.param("rabbitmq", marks=pytest.mark.exhaustive)])
def test_a_broker_with_a_limit_gets_to_dead_letter_it(session, tmp_path, kind):
    file = project(tmp_path, CAREFUL, kind=kind, patience=3)
    result, deliveries = poisoned(session, file, max_attempts=MORE)
    result.assert_passed()
    assert deliveries == MORE


def test_a_consumer_that_counts_where_no_tap_sees_gets_to_give_up(session, tmp_path):
    file = project(
        tmp_path,
        COUNTING,
        '[state.database]\nskip = ["tries"]',
        schema="create table tries (body)",
        patience=3,
    )
    result, deliveries = poisoned(session, file)
    result.assert_passed()
    assert deliveries == MORE

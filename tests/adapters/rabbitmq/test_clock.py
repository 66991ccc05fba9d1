"""Heartbeats, the consumer timeout and retry queues, while the trial's clock skips ahead."""

import asyncio
import re
from pathlib import Path

import pytest
from pamqp.commands import Basic, Channel, Queue, Tx

from ackcheck import load_config
from tests.adapters.rabbitmq.script import QUEUE, scripted
from tests.projects import project
from tests.support import ROOT, assert_caught, run
from tests.toolchains import installed

CLIENTS = Path(__file__).with_name("clients")
AGAIN = "rabbitmq/kill-before-ack/m1/before-ack"
PIKA = """
import pika
link = pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"]))
channel = link.channel()

def handle(_, method, properties, body):
    order = json.loads(body)
    charge(order, key=order["id"])
    if method.redelivered and sql("insert or ignore into once values (1) returning id"):
        {stall}
    channel.basic_ack(method.delivery_tag)

channel.basic_consume("orders", handle)
channel.start_consuming()
"""


def history_of(session, config, trial):
    result = run(session, config, trial.split("/")[1], only=trial)
    result.assert_passed()
    return result.trials[0].history


def after_a_crash(session, folder, code):
    schema, skip = "create table once (id unique)", '[state.database]\nskip = ["once"]'
    file = project(folder, code, skip, kind="rabbitmq", schema=schema, messages=1, patience=10)
    return history_of(session, load_config(file), AGAIN)


@pytest.mark.parametrize(
    "command", ["python with_pika.py", "python with_aio_pika.py", "node with_amqplib.js"]
)
def test_a_client_at_its_defaults_notices_no_skip(session, tmp_path, monkeypatch, command):
    monkeypatch.setenv("PATH", installed(CLIENTS, tmp_path))
    after = '[faults.delayed-duplicate]\nafter = "2h"'
    file = project(tmp_path, "", after, kind="rabbitmq", messages=1, patience=10)
    file.write_text(re.sub("command = .*", f'command = "{command}"', file.read_text()))
    history = history_of(session, load_config(file), "rabbitmq/delayed-duplicate/m1")
    assert [e.kind for e in history if e.kind in ("start", "exit", "error")] == ["start"]
    first, second = (event.at for event in history if event.kind == "ack")
    assert second - first > 7200


@pytest.mark.parametrize(
    ("stall", "why", "soonest", "latest"),
    [
        ("time.sleep(600)", "it missed its heartbeats", 120, 240),
        ("link.sleep(3600)", "the consumer timeout ran out", 1799, 1830),
    ],
)
def test_a_long_job_loses_its_message_on_time(session, tmp_path, stall, why, soonest, latest):
    history = after_a_crash(session, tmp_path, PIKA.format(stall=stall))
    got, lost = [e for e in history if e.worker == 2 and e.kind in ("deliver", "lease-lost")]
    assert lost.detail == why
    assert soonest < lost.at - got.at < latest


RETRYING = """
import pika
channel = pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"])).channel()

def declare(queue, onward, **more):
    arguments = {{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": onward, **more}}
    channel.queue_declare(queue, durable=True, arguments=arguments | {{"x-queue-type": "{kind}"}})

declare("orders", "brief")
declare("brief", "long", **{{"x-message-ttl": {brief}}})
declare("long", "orders", **{{"x-message-ttl": {long}}})

def handle(_, method, properties, body):
    headers = properties.headers or {{}}
    deaths = [(d["queue"], d["reason"], d["count"]) for d in headers.get("x-death", [])]
    if ("orders", "rejected", 2) not in deaths:
        return channel.basic_reject(method.delivery_tag, requeue=False)
    assert deaths == [("long", "expired", 2), ("brief", "expired", 2), ("orders", "rejected", 2)]
    assert headers["x-last-death-reason"] == "expired"
    charge(order := json.loads(body), key=order["id"])
    channel.basic_ack(method.delivery_tag)

channel.basic_consume("orders", handle)
channel.start_consuming()
"""


@pytest.mark.parametrize(
    ("kind", "seconds"), [("classic", 600), pytest.param("quorum", 2, marks=pytest.mark.exhaustive)]
)
def test_the_time_on_retry_queues_is_skipped_or_waited_out(session, tmp_path, kind, seconds):
    code = RETRYING.format(kind=kind, brief=100 * seconds, long=900 * seconds)
    history = after_a_crash(session, tmp_path, code)
    first, second, third = [event.at for event in history if event.kind == "deliver"][:3]
    assert seconds <= second - first < seconds + 60
    assert seconds <= third - second < seconds + 60


WAITING_IN_THE_WORKER = """
import pika

def retry(body, tries, wait):
    headers = {{"tries": tries, "due": int(time.time() + wait)}}
    channel.basic_publish("", "orders", body, pika.BasicProperties(headers=headers))

def attempt(tag, body, tries):
    try:
        order = json.loads(body)
    except ValueError:
        {failed}
    else:
        charge(order, key=order["id"])
    channel.basic_ack(tag)

def handle(_, method, properties, body):
    headers = properties.headers or {{"tries": 0, "due": 0}}
    wait = max(0, headers["due"] - time.time())
    link.call_later(wait, lambda: attempt(method.delivery_tag, body, headers["tries"]))

while True:
    with pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"])) as link:
        channel = link.channel()
        channel.basic_consume("orders", handle)
        try:
            channel.start_consuming()
        except pika.exceptions.ChannelClosedByBroker:
            pass
"""


@pytest.mark.parametrize(
    ("failed", "found", "set_aside"),
    [
        ("if tries < 6: retry(body, tries + 1, 2000 * 5**tries)", set(), True),
        ("if tries < 4: retry(body, tries + 1, 4000)", set(), False),
        ("retry(body, tries + 1, 2000)", {"unbounded"}, False),
        ("if tries: return\n        retry(body, 1, 1)", {"unbounded"}, False),
    ],
    ids=["for-weeks", "for-hours", "for-ever", "the-last-is-never-acked"],
)
def test_a_retry_that_waits_in_the_worker_may_outlast_its_lease(
    session, tmp_path, failed, found, set_aside
):
    file = project(tmp_path, WAITING_IN_THE_WORKER.format(failed=failed), kind="rabbitmq")
    file.write_text(file.read_text().replace('patience = "1s"', "max_deliveries = 9"))
    trial = "rabbitmq/poison-payload/m1/truncated"
    result = run(session, load_config(file), "poison-payload", only=trial)
    assert_caught(result, *found) if found else result.assert_passed()
    assert any(event.marker == "set-aside" for event in result.trials[0].history) == set_aside


@pytest.mark.exhaustive
def test_celerys_default_retry_delay_is_skipped(session, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", installed(ROOT / "examples" / "celery", tmp_path))
    task = tmp_path / "fixed.py"
    task.write_text(re.sub("default_retry_delay=.*", "", task.read_text()))
    trial = "rabbitmq/lost-reply/m1/after-call-payments"
    history = history_of(session, load_config(tmp_path / "fixed.toml"), trial)
    first, *_, retry = [event.at for event in history if event.kind == "call"]
    assert 179 < retry - first < 240
    assert not [event for event in history if event.kind in ("exit", "error", "lease-lost")]


def skip(scene, seconds):
    scene.gate.history.timers.skip(seconds)


async def retry_queue(worker, kind="classic"):
    onward = {
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": QUEUE,
        "x-queue-type": kind,
    }
    await worker.do(Queue.Declare(0, "wait", durable=True, arguments=onward))


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
@scripted()
async def test_a_skipped_delay_leaves_the_headers_of_a_real_one(scene, queue_type):
    worker = await scene.consumer(no_ack=True)
    await retry_queue(worker)
    seen = []
    for milliseconds, skipped in ((1, 0), (3_600_000, 3600)):
        worker.publish(b"again", "wait", expiration=str(milliseconds), headers={"own": 1})
        await scene.until(lambda: len(scene.events("publish")) > len(seen))
        skip(scene, skipped)
        seen.append(headers := (await worker.take()).properties.headers)
        del headers["x-death"][0]["time"]
        assert headers["x-death"][0].pop("original-expiration") == str(milliseconds)
    assert seen[0] == seen[1]


@scripted(queue_type="quorum")
async def test_a_delay_between_quorum_queues_adds_no_delivery(scene):
    worker = await scene.consumer()
    await retry_queue(worker, "quorum")
    scene.gate.history.timers.moves = True
    worker.publish(b"again", "wait", expiration="500")
    await scene.until(lambda: scene.events("publish"))
    assert scene.broker.traits.real_delays
    skip(scene, 1)
    assert not (await worker.take()).method.redelivered


@scripted()
async def test_a_message_expires_only_at_the_head_of_its_queue(scene):
    worker = await scene.consumer(no_ack=True)
    await retry_queue(worker)
    worker.publish(b"slow", "wait", expiration="3600000")
    worker.publish(b"quick", "wait", expiration="600000")
    await worker.sync()
    skip(scene, 700)
    await worker.sync()
    assert not scene.broker.is_busy()
    skip(scene, 3000)
    assert [(await worker.take()).body for _ in range(2)] == [b"slow", b"quick"]


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
@scripted()
async def test_the_broker_is_busy_while_it_owes_a_delivery(scene, queue_type):
    worker, broker = await scene.peer(), scene.broker
    await scene.send("m1", "m2")
    assert not broker.is_busy()
    await worker.do(Basic.Qos(prefetch_count=1))
    await worker.consume()
    await worker.take()
    assert not broker.is_busy()
    worker.send(Basic.Ack(1))
    while len(scene.events("deliver")) < 2:
        assert broker.is_busy() == bool(scene.events("ack"))
        await asyncio.sleep(0)
    assert not broker.is_busy()


@scripted()
async def test_the_broker_is_busy_until_it_has_replied(scene):
    worker = await scene.consumer()
    for method in (Basic.Qos(), Basic.Get(0, QUEUE), Tx.Select(), Channel.Close(200, "", 0, 0)):
        asking, was_busy = asyncio.create_task(worker.ask(method)), False
        while not asking.done():
            was_busy |= scene.broker.is_busy()
            await asyncio.sleep(0)
        assert was_busy
        assert not scene.broker.is_busy()

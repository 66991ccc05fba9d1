"""Queues on a real server, with the test as their workers."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
import redis

from ackcheck import Config
from ackcheck.harness.config.schema import on_broker
from ackcheck.harness.model.errors import Refused
from ackcheck.harness.model.steps import Kind, Message, Phase
from ackcheck.harness.system.errors import ConfigError
from tests.adapters.redis.rig import client_of
from tests.support import environment_for, in_session


def config_of(**broker):
    return Config(
        broker={"kind": "redis", **broker}, consumer={"command": "true"}, messages=[{"body": "a"}]
    )


class Queues:
    def __init__(self, environment, stack):
        self.environment, self._stack = environment, stack
        self.broker, self.gate, self.taps = environment.broker, environment.gate, {}

    async def client(self, worker=1, path="", subject=None, **options):
        if worker not in self.taps:
            self.taps[worker] = await self.broker.tap(self.gate.port(worker, subject))
            self._stack.push_async_callback(self.taps[worker].close)
        client = client_of(self.taps[worker].address.placeholders["broker_url"] + path, **options)
        self._stack.push_async_callback(client.aclose)
        return client

    async def send(self, label, body=b"a", message=None):
        message = Message(
            label, message.body if message else body, None, {}, message and message.envelope
        )
        self.gate.journal.sent(message)
        await self.broker.publish([message])

    async def kill(self, worker):
        self.gate.ports[worker].cut()
        self.taps[worker].sever()
        await self.taps[worker].close()

    def told(self):
        events = (e for e in self.gate.history.events if e.messages and e.worker is not None)
        return [" ".join([str(e.worker), e.kind, *e.messages]) for e in events if e.effective]


@asynccontextmanager
async def queues(session, private=False, **broker):
    async with (
        environment_for(session, config_of(**broker), private=private) as environment,
        AsyncExitStack() as stack,
    ):
        yield Queues(environment, stack)
        assert "lost track" not in (environment.gate.journal.trouble or "")


@pytest.mark.parametrize("protocol", [2, 3])
@in_session
async def test_a_pop_is_a_delivery_and_its_own_ack(session, protocol):
    async with queues(session) as q:
        worker = await q.client(protocol=protocol)
        assert await worker.brpop("orders", 0.01) is None
        waiting = asyncio.create_task(worker.brpop("orders", 0))
        await q.gate.journal.until(lambda: q.gate.ports[1].listeners)
        await q.send("m1")
        assert list(await waiting) == ["orders", "a"]
        assert q.told() == ["1 deliver m1", "1 ack m1"]


@in_session
async def test_equal_items_of_a_list_are_told_apart(session):
    async with queues(session) as q:
        one, two = await q.client(1), await q.client(2)
        await one.lmove("orders", "working", "LEFT", "RIGHT")
        await q.send("m1")
        await q.send("m2")
        await one.blmove("orders", "working", 1)
        await two.blmove("orders", "working", 1)
        await one.lrem("working", 1, "a")
        await one.rpoplpush("working", "orders")
        assert q.told() == ["1 deliver m1", "2 deliver m2", "1 ack m1", "2 lease-lost m2"]


@in_session
async def test_a_muted_worker_takes_nothing_and_keeps_its_own_keys(session):
    async with queues(session) as q:
        worker = await q.client()
        await worker.rpop("orders")
        q.gate.ports[1].mute(True)
        await q.send("m1")
        assert await worker.brpop("orders", 0.01) is None
        assert await worker.set("lock", 1)
        q.gate.ports[1].mute(False)
        assert await worker.rpop("orders") == "a"


@in_session
async def test_a_worker_that_is_cut_off_reaches_nothing(session):
    async with queues(session) as q:
        worker = await q.client()
        q.gate.ports[1].cut_off = True
        with pytest.raises(redis.ConnectionError):
            await worker.ping()


@in_session
async def test_an_ack_in_a_transaction_is_held_with_the_teams_own_write(session):
    async with queues(session) as q:
        worker, other = await q.client(), await q.client(2)
        await worker.xreadgroup("billing", "one", {"orders": ">"})
        await q.send("m1", b'{"order": "o-1", "items": [1]}')
        [[_, [(entry, fields)]]] = await worker.xreadgroup("billing", "one", {"orders": ">"})
        assert fields == {"order": "o-1", "items": "[1]"}
        paused = q.gate.pause(lambda at: (at.kind, at.phase) == (Kind.ACK, Phase.BEFORE))
        acking = asyncio.create_task(
            worker.pipeline().incr("total").xack("orders", "billing", entry).execute()
        )
        await q.gate.journal.until(lambda: paused.caught)
        paused.fail()
        with pytest.raises(redis.ResponseError, match="LOADING"):
            await acking
        assert await other.get("total") is None
        await other.xautoclaim("orders", "billing", "two", 0)
        await other.pipeline().incr("total").xack("orders", "billing", entry).execute()
        assert q.told()[-4:] == ["1 lease-lost m1", "2 deliver m1", "2 commit m1", "2 ack m1"]


@in_session
async def test_the_teams_keys_are_state_in_any_database_and_the_queues_are_not(session):
    async with queues(session) as q:
        worker, elsewhere = await q.client(), await q.client(path="/3")
        await worker.rpop("orders")
        await q.send("m1")
        await worker.set("total", 1)
        await elsewhere.rpush("orders", "mine")
        assert {table for _, table in await q.environment.digests()} == {"total", "db3/orders"}


@in_session
async def test_a_job_for_a_queue_that_no_worker_polls_is_published_onward(session):
    async with queues(session) as q:
        worker = await q.client()
        await worker.brpop("queue:orders", 0.01)
        await worker.lpush("queue:mail", '{"args":["o-1"],"queue":"mail","jid":"1"}')
        assert await q.broker.published_onward() == {
            "mail": [{"key": None, "body": {"args.0": "o-1"}}]
        }
        assert not q.gate.journal.unsettled


def test_the_store_beside_the_queue_does_not_follow_a_config_to_another_broker():
    config = Config(**config_of().model_dump(exclude_unset=True), services={"payments": {}})
    assert [*config.stores] == ["redis"]
    assert not on_broker(config, "sqs").stores
    assert [*on_broker(on_broker(config, "sqs"), "redis").stores] == ["redis"]


@pytest.mark.parametrize(
    ("persistence", "kept"), [("always", True), ("snapshot", False), ("none", False)]
)
@in_session
async def test_a_restart_keeps_what_persistence_says(session, persistence, kept):
    async with queues(session, private=True, persistence=persistence) as q:
        await (await q.client()).rpop("orders")
        await q.send("m1")
        await q.broker.restart()
        assert ("m1" in q.gate.journal.unsettled) is kept
        with pytest.raises(redis.ConnectionError):
            await (await q.client()).ping()
        q.gate.history.timers.skip(q.broker.traits.downtime)
        assert await (await q.client()).rpop("orders") == ("a" if kept else None)
        assert any(f'persistence = "{persistence}"' in e.detail for e in q.gate.history.events)


@in_session
async def test_always_keeps_every_write_that_was_answered(session):
    """All that an append-only file would: claims, expiries, and the team's keys in any database."""
    async with queues(session, private=True) as q:
        worker, elsewhere = await q.client(), await q.client(path="/3")
        await worker.xreadgroup("billing", "one", {"orders": ">"})
        await q.send("m1")
        await worker.xreadgroup("billing", "one", {"orders": ">"})
        await elsewhere.set("lock", 1, ex=600)
        answered = [await elsewhere.incr("total")]

        async def count():
            with suppress(redis.ConnectionError):
                while True:
                    answered.append(await elsewhere.incr("total"))

        await asyncio.gather(count(), q.broker.restart())
        q.gate.history.timers.skip(q.broker.traits.downtime)
        worker, elsewhere = await q.client(), await q.client(path="/3")
        [claim] = await worker.xpending_range("orders", "billing", "-", "+", 9)
        assert (claim["consumer"], claim["times_delivered"]) == ("one", 1)
        assert 0 < await elsewhere.ttl("lock") <= 600
        assert int(await elsewhere.get("total")) == answered[-1]


@in_session
async def test_a_worker_that_begins_by_claiming_an_entry_has_started(session):
    async with queues(session) as q:
        first = await q.client()
        await first.xreadgroup("billing", "one", {"orders": ">"})
        await q.send("m1")
        await first.xreadgroup("billing", "one", {"orders": ">"})
        await (await q.client(2)).xautoclaim("orders", "billing", "two", 0)
        assert q.gate.ports[2].ready


async def as_celery(q):
    """A task that its producer has sent, and a worker that has popped it."""
    producer, worker = await q.client(1, subject="producer"), await q.client(2)
    await producer.sadd("_kombu.binding.orders", "orders")
    task = json.dumps({"body": "", "headers": {"id": "i"}, "properties": {"delivery_tag": "t"}})
    await producer.lpush("orders", task)
    await worker.brpop("orders", 1)
    return worker


@pytest.mark.parametrize("recorded", [False, True])
@in_session
async def test_a_task_is_lost_only_if_its_worker_dies_before_recording_it(session, recorded):
    async with queues(session) as q:
        worker = await as_celery(q)
        if recorded:
            await worker.hset("unacked", "t", "...")
        await q.kill(2)
        lost = [e.detail for e in q.gate.history.events if e.kind is Kind.REJECT]
        assert ["Celery's own window" in why for why in lost] == ([] if recorded else [True])


@in_session
async def test_an_ack_that_the_profile_does_not_know_leaves_no_verdict(session):
    async with queues(session) as q:
        worker = await as_celery(q)
        await worker.hset("unacked", "t", "...")
        assert q.gate.journal.trouble is None
        await worker.delete("unacked")
        assert "do not fit the profile of Celery" in q.gate.journal.trouble


@in_session
async def test_a_task_that_was_recorded_in_another_key_leaves_no_verdict(session):
    async with queues(session) as q:
        worker = await as_celery(q)
        await worker.pipeline().zadd("unacked_index", {"t": 1}).hset("taken", "t", "").execute()
        assert q.gate.journal.trouble is None
        await worker.pipeline().zrem("unacked_index", "t").hdel("taken", "t").execute()
        assert "do not fit the profile of Celery" in q.gate.journal.trouble


@in_session
async def test_keys_that_fit_no_profile_are_no_poll_and_that_is_said(session):
    async with queues(session) as q:
        await (await q.client()).brpoplpush("bull:orders:wait", "bull:orders:active", 0.01)
        assert not q.gate.ports[1].ready
        assert any("fit no profile" in event.detail for event in q.gate.history.events)


@in_session
async def test_what_celery_does_before_its_first_poll_is_not_remarked_on(session):
    async with queues(session) as q:
        worker = await q.client()
        await worker.brpop("w1.reply.celery.pidbox", 0.01)
        await worker.sadd("_kombu.binding.orders", "orders")
        for _ in range(3):
            await worker.eval("return 1", 1, "unacked_mutex")
        assert not [event.detail for event in q.gate.history.events if event.kind is Kind.NOTE]


@in_session
async def test_a_framework_takes_no_listed_message(session):
    async with queues(session) as q:
        await (await q.client()).brpop("queue:orders", 0.01)
        with pytest.raises(ConfigError, match=r"Sidekiq takes a job only .* \[producer\]"):
            await q.send("m1")


@pytest.mark.parametrize(("job_id", "sent_again"), [("a" * 32, True), ("order-1", False)])
@in_session
async def test_a_duplicate_has_a_new_id_unless_the_team_chose_it(session, job_id, sent_again):
    async with queues(session) as q:
        producer = await q.client(subject="producer")
        enqueue = producer.pipeline().psetex(f"arq:job:{job_id}", 60_000, '{"a": [1], "k": {}}')
        await enqueue.zadd("orders", {job_id: 1}).execute()
        [message] = q.gate.journal.captured.values()
        if sent_again:
            await q.send("m1+1", message=message)
        else:
            with pytest.raises(Refused, match="no second job"):
                await q.send("m1+1", message=message)
        assert await producer.zcard("orders") == 1 + sent_again

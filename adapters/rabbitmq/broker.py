"""What the engine asks of RabbitMQ: publish, end a lease or a subscription, restart."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from ackcheck.adapters.rabbitmq.client import BrokerError, OutgoingMessage
from ackcheck.adapters.rabbitmq.connection import MISSED_HEARTBEATS
from ackcheck.adapters.rabbitmq.dead_letters import DeadLetterQueues
from ackcheck.adapters.rabbitmq.login import log_in
from ackcheck.adapters.rabbitmq.management import login_of
from ackcheck.adapters.rabbitmq.properties import TEXTS, Properties
from ackcheck.adapters.rabbitmq.publications import Envelope, Publication
from ackcheck.adapters.rabbitmq.server import TICK
from ackcheck.adapters.rabbitmq.state import RabbitState
from ackcheck.adapters.rabbitmq.tap import RabbitTap, address_of
from ackcheck.adapters.rabbitmq.topology import Route
from ackcheck.adapters.servers.server import Server
from ackcheck.harness.config.schema import BrokerConfig
from ackcheck.harness.model.errors import Inconclusive, NotApplicable, Refused
from ackcheck.harness.model.rows import Row
from ackcheck.harness.model.steps import Attribute, Message
from ackcheck.harness.model.traits import BusyTimer, Traits
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.rewinding import Rewind, forget
from ackcheck.harness.ports.store import Store
from ackcheck.harness.ports.tap import TapPort

_DEFAULT_TICK = 60
_PRECONDITION_FAILED = 406
"""What the broker says of a message that is too large, or has a property that it cannot take."""
_ROUTING_KEY = "routing_key"
"""Among a listed message's headers, it stands in for `broker.routing_key`."""
_TAGS = "delivery tags"
_SETTLING = 2
"""A quorum queue that is killed in its first second comes back empty."""


class RabbitBroker(RabbitState):
    def __init__(self, config: BrokerConfig, namespace: Namespace, server: Server) -> None:
        super().__init__(config, namespace, server)
        self._namespace = namespace
        direct = address_of(self.vhost, server.host, server.port, *login_of(server))
        self.address = replace(direct, log_in=partial(log_in, *login_of(server), self.vhost.name))
        self._taps: dict[int, RabbitTap] = {}
        self._dead = DeadLetterQueues(namespace.trial, self.vhost, self.publications, self.delays)

    @property
    def traits(self) -> Traits:
        known, beat = self.vhost.known.queues, self.heartbeat
        queue = known.get(self.vhost.queue)
        lease = self.vhost.timeout_of(self.vhost.queue)
        lease += 0 if self.server.process else _DEFAULT_TICK
        soonest, latest = MISSED_HEARTBEATS
        return Traits(
            lease=lease if self.vhost.times_out(self.vhost.queue) else None,
            busy_timer=BusyTimer("heartbeat", beat, soonest * beat, latest * beat)
            if beat
            else None,
            ordered=bool(queue and queue.is_ordered),
            counts_deliveries=not queue or any(q.counts for q in self.vhost.known.queues.values()),
            ordered_stages={
                stage: name in known and known[name].is_ordered
                for stage, name in self.vhost.stages.items()
            },
            real_delays=self.delays.in_real_time or not self.timer.moves,
            shortest_lease=2 * TICK if self.server.process else _DEFAULT_TICK,
        )

    async def counters(self) -> Mapping[str, range]:
        return {_TAGS: range(1, 2**31)}

    async def move_counters(self, starts: Mapping[str, int]) -> None:
        if _TAGS in starts:
            self.tags_moved = starts[_TAGS] - 1

    async def tap(self, port: TapPort) -> RabbitTap:
        self._taps[port.worker] = await RabbitTap(self, port).start()
        return self._taps[port.worker]

    async def publish(self, messages: Sequence[Message]) -> None:
        await self.vhost.provide(self.vhost.queue, self.vhost.route.exchange, bound=True)
        letters = []
        for message in messages:
            publication = await self._publication(message)
            properties = self.publications.stamp(publication)
            letters.append(
                OutgoingMessage(
                    publication.route.exchange, publication.route.key, properties, publication.body
                )
            )
            self.publications.arrived(publication)
            route = publication.route
            self.delays.entered(publication.stamp, self.vhost.known.reached(route), route)
            if not publication.ends:
                self._namespace.trial.dropped([message.label], "its queue is gone")
        await self._apply_mutes()
        try:
            await self.vhost.client.publish(letters)
        except BrokerError as error:
            if error.code == _PRECONDITION_FAILED:
                raise Refused(str(error)) from None
            raise Inconclusive(f"RabbitMQ failed a publish of ackcheck's: {error}") from None

    def expect_heartbeats(self, worker: int) -> Callable[[], bool]:
        return self._taps[worker].expect_heartbeats()

    def is_busy(self) -> bool:
        if self.restarting or any(tap.awaits_broker for tap in self._taps.values()):
            return True
        trial, publications = self._namespace.trial, self.publications
        served, held_up = self._served(), self.delays.held_up()
        return bool(served) and any(
            publications.waits_on.get(label) in served
            and publications.stamp_for(label) not in held_up
            for label in filter(trial.is_due, trial.unsettled)
        )

    async def expire_lease(self, label: str) -> None:
        await self._apply_mutes()
        if lease := self.holders.get(label):
            await self._namespace.timer.cut_short(lease.time_out)

    async def take_away(self, label: str) -> None:
        if lease := self.holders.get(label):
            await lease.take_away()

    async def cancel_consumer(self, worker: int) -> None:
        tap, queues = self._taps[worker], self.vhost.stages.values()
        subscriptions = [each for queue in queues for each in tap.subscriptions(queue)]
        if not subscriptions:
            raise NotApplicable("the worker has no subscription: it polls with basic.get")
        for channel, tag in subscriptions:
            await channel.cancel(tag)

    async def dead_letters(self) -> list[str]:
        return await self._dead.find()

    async def replay_dead_letter(self, label: str) -> None:
        """Published anew as it first was, so that it has all of its attempts again."""
        publication, queue = await self._dead.take(label), self.publications.queue_of[label]
        route = publication.route
        if (await self.vhost.topology()).reached(route) != [queue]:
            route = Route("", queue)
        properties = publication.properties.stamped(publication.stamp)
        await self.vhost.client.publish(
            [OutgoingMessage(route.exchange, route.key, properties, publication.body)]
        )

    async def published(self, destination: str) -> list[Row]:
        return await self.onward.rows(destination)

    async def published_onward(self) -> Mapping[str, list[Row]]:
        return await self.onward.unnamed_rows()

    async def restart(self) -> None:
        if any(q.kind == "quorum" for q in (await self.vhost.topology()).queues.values()):
            await asyncio.sleep(self.vhost.changed_at + _SETTLING - time.monotonic())
        before = await self.vhost.topology()
        self.restarting = True
        try:
            await self.vhost.client.close()
            async with self.vhost.changing():
                await self.server.restart()
            await self._until_served()
            await self.onward.restarted(before)
            for label in list(self._namespace.trial.unsettled):
                queue = before.queues.get(self.publications.queue_of.get(label, ""))
                if queue and not queue.keeps(
                    self.publications.by_label[label].properties.persistent
                ):
                    self._namespace.trial.dropped(
                        [label], "it was transient, or on a transient queue"
                    )
        finally:
            self.restarting = False

    async def mark(self) -> Rewind:
        return self._forget

    async def _forget(self) -> None:
        forget(unless=self.holders or self.delays)
        self.publications.forget()
        self._dead.forget()

    def _served(self) -> set[str]:
        """The queues whose next message the broker would deliver at once."""
        rooms, known = defaultdict[str, list[bool]](list), self.vhost.known.queues
        for tap in self._taps.values():
            for queue, room in tap.rooms():
                rooms[queue].append(room)
        # Behind a single active consumer the others hold nothing, so all have room if it has.
        return {
            queue
            for queue, room in rooms.items()
            if (all if queue in known and known[queue].is_ordered else any)(room)
        }

    async def _publication(self, message: Message) -> Publication:
        envelope = message.envelope if isinstance(message.envelope, Envelope) else None
        way = envelope.route if envelope else self.vhost.route
        try:
            properties = _properties(message, envelope)
        except ValueError as error:
            raise Refused(f"a header: {error}") from None
        key = way.key if envelope else message.headers.get(_ROUTING_KEY, way.key)
        if len(key.encode()) > 255:
            raise Refused("its routing key is over AMQP's limit of 255 bytes")
        route = Route(way.exchange, key, properties.headers, properties.time_to_live)
        await self.vhost.provide(envelope.queue if envelope else key)
        ends = (await self.vhost.topology()).ends(route, self.publications.consumed)
        if envelope and envelope.queue not in ends:
            await self.vhost.provide_way(route, envelope.exchange_type, envelope.queue)
            ends = (await self.vhost.topology()).ends(route, self.publications.consumed)
        gone = self.vhost.declared - self.vhost.known.queues.keys()
        if not ends and not gone:
            raise Inconclusive(
                f"{message.label} would reach no queue by the exchange {route.exchange!r} with the "
                f"routing key {route.key!r}. Check broker.queue, exchange, routing_key and declare"
            )
        return Publication(
            route, properties, message.body, ends, label=message.label, stage=message.stage
        )

    async def _apply_mutes(self) -> None:
        for tap in list(self._taps.values()):
            await tap.apply_mute()

    async def _until_served(self) -> None:
        """A quorum queue answers only once it has a leader and has replayed its log."""
        for queue in (await self.vhost.topology()).queues:
            await self.vhost.client.call("queue_declare", queue, passive=True)


def _properties(message: Message, envelope: Envelope | None) -> Properties:
    if envelope:
        was = envelope.route.headers
        changed = {name: text for name, text in message.headers.items() if was.get(name) != text}
        return envelope.properties.with_headers(changed)
    texts = {"message_id": str(uuid.uuid4())}
    if message.body.startswith((b"{", b"[")):
        texts["content_type"] = "application/json"
    texts |= {name: text for name, text in message.headers.items() if name in TEXTS}
    typed = {n: v for n, v in message.typed_headers.items() if not isinstance(v, Attribute)}
    headers = {n: typed.get(n, text) for n, text in message.headers.items() if n != _ROUTING_KEY}
    return Properties().with_texts(texts).with_headers(headers)


@asynccontextmanager
async def open_broker(
    config: BrokerConfig, namespace: Namespace, server: Server, stores: Mapping[str, Store]
) -> AsyncIterator[RabbitBroker]:
    broker = RabbitBroker(config, namespace, server)
    try:
        await broker.vhost.create()
        yield broker
    finally:
        await broker.vhost.close()

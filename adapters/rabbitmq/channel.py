"""One channel of a worker: what the broker has given it, and how it ends.

Invariants:
- A lease is recorded as lost before the broker can give its message to anyone else.
- The tap answers the broker's `channel.close` itself. A quorum queue keeps a channel's messages
  until it is answered, and a muted worker cannot do so.
- The worker never sees the reply to a method that the tap sent.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Protocol

from pamqp import commands
from pamqp.base import Frame as Method
from pamqp.commands import Basic, Tx

from ackcheck.adapters.rabbitmq import wire
from ackcheck.adapters.rabbitmq.state import RabbitState
from ackcheck.adapters.rabbitmq.topology import Route
from ackcheck.adapters.rabbitmq.wire import Command
from ackcheck.harness.model.steps import Kind, Step
from ackcheck.harness.ports.tap import PendingStep, TapPort

CONFIRM = "confirm"
_CUT_SHORT = "the consumer timeout was cut short"
_RAN_OUT = "the consumer timeout ran out"
_TIMED_OUT = (
    "PRECONDITION_FAILED - delivery acknowledgement on channel {} timed out. Timeout value used: "
    "{} ms. This timeout value can be configured, see consumers doc guide to learn more"
)


class State(Enum):
    OPEN = auto()
    CLOSING = auto()  # the worker has asked, and the broker has not answered
    SHUT = auto()  # the broker is done with it, whatever the worker knows


@dataclass(eq=False)
class Source:
    """A subscription, or one `basic.get`."""

    queue: str
    auto_ack: bool
    tracked: bool
    asked: Basic.Consume | None = None
    active: bool = False
    paused: bool = False
    """The tap has ended it at the broker, for as long as the worker is muted."""
    prefetch: int = 0
    held: int = 0
    """Its deliveries that the broker counts as unacked."""


@dataclass(eq=False)
class Delivery:
    channel: "Channel"
    source: Source
    route: Route
    label: str | None
    """None for control traffic."""
    lost: bool = False

    @property
    def queue(self) -> str:
        return self.source.queue

    async def time_out(self, why: str = _CUT_SHORT) -> None:
        channel, vhost = self.channel, self.channel.connection.shared.vhost
        queue, tags = vhost.known.queues.get(self.queue), channel.subscriptions(self.queue)
        cancels = not vhost.times_out_classic and queue and queue.kind == "quorum"
        if not (cancels and tags and channel.connection.hears_of_cancels):
            return await channel.time_out(vhost.timeout_of(self.queue), why)
        for tag in tags:
            await channel.cancel(tag, why)
        return None

    def give_back(self, why: str) -> None:
        self.channel.lose([self], why)

    async def take_away(self) -> None:
        tags = [tag for tag, each in self.channel.unacked.items() if each is self]
        self.give_back("ackcheck took it off the queue")
        await self.channel.send(*(Basic.Ack(tag) for tag in tags))


class Carrier(Protocol):
    """What a channel needs of its connection."""

    shared: RabbitState
    port: TapPort
    hears_of_cancels: bool
    heartbeat: int

    async def send(self, data: bytes) -> None: ...

    def tell(self, data: bytes, pending: PendingStep | None = None) -> None: ...


class Channel:
    def __init__(self, connection: Carrier, number: int) -> None:
        self.connection, self.number = connection, number
        self._shared, self._port = connection.shared, connection.port
        self.state = State.OPEN
        self.turn = asyncio.Lock()
        """Held while the tap waits for a reply of its own."""
        self.unacked: dict[int, Delivery] = {}
        """By delivery tag, as the worker believes."""
        self.consumers: dict[str, Source] = {}
        self.asked: deque[Source] = deque()
        self.last_queue = ""
        """What an empty queue name stands for."""
        self.prefetch = self.shared_prefetch = 0
        """For each subscription that is made from now on, and for all of them together."""
        self._held: set[Delivery] = set()
        self._overdue: set[Delivery] = set()
        """The broker's own consumer timeout is about to take these."""
        self._unanswered = 0
        self._asked_to_close = False
        flow = commands.Channel.Flow(active=True)
        self._flow = Command(number, flow, wire.written(number, flow))
        self._awaited: dict[object, asyncio.Future[Method | None]] = {}

    @property
    def open(self) -> bool:
        return self.state is State.OPEN

    @property
    def awaits_broker(self) -> bool:
        asked = self._unanswered or self._asked_to_close or CONFIRM in self._awaited
        return bool(asked or self._overdue)

    def has_room(self, source: Source) -> bool:
        """Whether the broker would send this subscription another message."""
        full = 0 < source.prefetch <= source.held
        full |= 0 < self.shared_prefetch <= sum(each.held for each in self.consumers.values())
        return source.auto_ack or not full

    async def send(self, *parts: Command | Method) -> None:
        """To the broker, which would discard it on a channel that is not open."""
        if self.open:
            methods = (part.method if isinstance(part, Command) else part for part in parts)
            self._unanswered += sum(map(wire.has_reply, methods))
            await self.connection.send(b"".join(map(self._bytes, parts)))

    def tell(self, part: Command | Method) -> None:
        self.connection.tell(self._bytes(part))

    def expect(self, reply: object) -> asyncio.Future[Method | None]:
        """Keep this reply from the worker. It is None if the channel ends first."""
        self._awaited[reply] = future = asyncio.get_running_loop().create_future()
        if not self.open:
            self._replied(reply, None)
        return future

    async def carry_out(self, *parts: Command | Method) -> bool:
        """Whether the broker got through these. A channel handles its methods in order."""
        through = self.expect(commands.Channel.FlowOk)
        await self.send(*parts, self._flow)
        return await through is not None

    def subscribe(self, tag: str, source: Source) -> None:
        self.consumers[tag] = source
        self._activate(source, self.open)

    def unsubscribe(self, tag: str) -> None:
        if tag in self.consumers:
            self._activate(self.consumers[tag], False)

    def subscriptions(self, queue: str) -> list[str]:
        return [tag for tag, s in self.consumers.items() if s.active and s.queue == queue]

    async def hear(self, command: Command) -> None:
        if isinstance(command.method, commands.Channel.CloseOk):
            self._asked_to_close = False
        elif self._unanswered and wire.is_reply(command.method):
            self._unanswered -= 1
        match method := command.method:
            case Basic.Deliver():
                return self._deliver(command, method, self.consumers[str(method.consumer_tag)])
            case Basic.GetOk():
                return self._deliver(command, method, self.asked.popleft())
            case Basic.GetEmpty():
                self.asked.popleft()
            case Basic.ConsumeOk():
                self.subscribe(str(method.consumer_tag), self.asked.popleft())
            case Basic.Cancel():
                self.unsubscribe(str(method.consumer_tag))
            case Basic.CancelOk() if self._replied(("cancel", method.consumer_tag), method):
                return None
            case Basic.Return():
                command = command.with_properties(command.properties.unstamped()[1])
            case Basic.Ack() | Basic.Nack():
                self._replied(CONFIRM, method)
                return None
            case commands.Queue.DeclareOk():
                self.last_queue = str(method.queue)
            case commands.Channel.Close():
                return await self._closed_by_broker(command, method)
            case commands.Channel.FlowOk() | commands.Channel.CloseOk() | Tx.CommitOk():
                if self._replied(type(method), method):
                    return None
                if isinstance(method, commands.Channel.CloseOk):
                    self.end("its worker closed the channel", State.CLOSING)
        return self.tell(command)

    async def close(self, command: Command) -> None:
        """The worker's `channel.close`."""
        async with self.turn:
            if self.state is State.SHUT:
                self.tell(commands.Channel.CloseOk())
            else:
                self.end("its worker closed the channel", State.CLOSING)
                self._asked_to_close = True
                await self.connection.send(bytes(command))

    async def time_out(self, seconds: float, why: str) -> None:
        """The broker requeues all of a channel that closes, as it does on its consumer timeout."""
        async with self.turn:
            if not self.open:
                return
            self.end(why)
            self._asked_to_close = True
            closed = self._awaited[commands.Channel.CloseOk] = asyncio.Future()
            await self.connection.send(self._bytes(commands.Channel.Close(200, why, 0, 0)))
            await closed
            text = _TIMED_OUT.format(self.number, round(seconds * 1000))
            self.tell(commands.Channel.Close(406, text, 0, 0))

    async def pause(self) -> None:
        """Withdraw the idle subscriptions. A busy one would come back with a second prefetch."""
        busy = {delivery.queue for delivery in self.unacked.values()}
        topology = self._shared.vhost.known
        for tag, source in list(self.consumers.items()):
            idle = source.active and not source.paused and source.queue not in busy
            if idle and topology.is_shared(source.queue):
                source.paused = True
                await self._withdraw(tag)

    async def resume(self) -> None:
        for tag, source in list(self.consumers.items()):
            paused, source.paused = source.paused, False
            if paused and source.asked:
                async with self.turn:
                    if source.active:
                        source.prefetch = self.prefetch
                        again = wire.consume_again(self.number, source.asked, source.queue, tag)
                        await self.carry_out(again)

    async def cancel(self, tag: str, why: str = "the broker cancelled its consumer") -> None:
        """As when a queue's node fails: the subscription ends, and what it held goes back."""
        queue = self.consumers[tag].queue
        await self._withdraw(tag)
        self.unsubscribe(tag)
        held = {n: d for n, d in self.unacked.items() if d.queue == queue and not d.lost}
        self.lose(held.values(), why)
        await self.send(*(Basic.Nack(number, requeue=True) for number in held))
        if self.open and self.connection.hears_of_cancels:
            self.tell(Basic.Cancel(tag, nowait=True))

    def end(self, why: str, state: State = State.SHUT) -> None:
        self.state, self._unanswered = state, 0
        self.lose(self.unacked.values(), why)
        for source in self.consumers.values():
            self._activate(source, False)
        for reply in list(self._awaited):
            self._replied(reply, None)

    async def _withdraw(self, tag: str) -> None:
        """End a subscription at the broker, and wait for its last deliveries."""
        async with self.turn:
            cancelled = self.expect(("cancel", tag))
            await self.send(Basic.Cancel(tag))
            await cancelled

    async def _closed_by_broker(self, command: Command, close: commands.Channel.Close) -> None:
        if self.state is State.CLOSING:
            return self.tell(command)
        if self.open:
            timed_out = "delivery acknowledgement" in close.reply_text
            if not timed_out:
                self._port.refused(close.reply_text)
            self.end(_RAN_OUT if timed_out else "the broker closed its channel")
            self.tell(command)
        return await self.connection.send(self._bytes(commands.Channel.CloseOk()))

    def _deliver(
        self, command: Command, method: Basic.Deliver | Basic.GetOk, source: Source
    ) -> None:
        stamp, properties = command.properties.unstamped()
        properties = properties.expired_from(self._shared.delays.hurried)
        route = Route(method.exchange or "", method.routing_key or "", properties.headers)
        delivery, pending = Delivery(self, source, route, None), None
        if source.tracked:
            publications, holders = self._shared.publications, self._shared.holders
            label = delivery.label = publications.label_of(stamp, source.queue, command.body)
            if earlier := holders.get(label):
                earlier.give_back("the broker took it back")
            publications.last_holder[label] = self._port
            beats = filter(None, [self._shared.heartbeat, self.connection.heartbeat])
            self._shared.heartbeat = min(beats, default=None)
            elsewhere = source.queue not in self._shared.vhost.stages.values()
            pending = self._port.delivered([label], source.queue if elsewhere else "")
            if source.auto_ack:
                self._port.happened(Step(Kind.ACK, detail="auto-ack", messages=(label,)))
            else:
                holders[label] = delivery
        if not source.auto_ack:
            self.unacked[method.delivery_tag or 0] = delivery
            self._hold(delivery)
            if not self.open:
                self.lose([delivery], "its channel was closing")
        whole = (
            command.with_properties(properties) if stamp or self._shared.delays.hurried else command
        )
        self.connection.tell(bytes(whole.with_tag_moved(self._shared.tags_moved)), pending)

    def lose(self, deliveries: Iterable[Delivery], why: str) -> None:
        holders, labels = self._shared.holders, []
        for delivery in deliveries:
            delivery.lost = True
            self.let_go(delivery)
            if delivery.label and holders.get(delivery.label) is delivery:
                labels.append(delivery.label)
                del holders[delivery.label]
        self._port.trial.leases_lost(self._port.worker, labels, why)

    def let_go(self, delivery: Delivery) -> None:
        """The broker no longer counts it against this channel."""
        if delivery in self._held:
            self._held.remove(delivery)
            self._overdue.discard(delivery)
            delivery.source.held -= 1
            self._shared.timer.stop(delivery)

    def _hold(self, delivery: Delivery) -> None:
        self._held.add(delivery)
        delivery.source.held += 1
        if (vhost := self._shared.vhost).times_out(delivery.queue):
            overdue = partial(self._overdue.add, delivery)
            end = partial(self._time_out_if_held, delivery)
            self._shared.timer.start(delivery, vhost.timeout_of(delivery.queue), overdue, end)

    async def _time_out_if_held(self, delivery: Delivery) -> None:
        if delivery in self._held:
            await delivery.time_out(_RAN_OUT)

    def _activate(self, source: Source, active: bool) -> None:
        if source.active != active and source.queue == self._shared.vhost.stages[self._port.stage]:
            self._port.listen(+1 if active else -1)
        source.active = active

    def _replied(self, reply: object, method: Method | None) -> bool:
        future = self._awaited.pop(reply, None)
        if future and not future.done():
            future.set_result(method)
        return future is not None

    def _bytes(self, part: Command | Method) -> bytes:
        return bytes(part) if isinstance(part, Command) else wire.written(self.number, part)

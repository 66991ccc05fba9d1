"""What a fault can do to a running trial. A fault is a short story told in these verbs."""

import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from ackcheck.harness.config.schema import CONSUMER, consumers_of, messages_of
from ackcheck.harness.faults.aiming import Aiming
from ackcheck.harness.faults.watching import Watching
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.errors import Inconclusive, NotApplicable, Refused
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.ledger import Status
from ackcheck.harness.model.steps import (
    BROKER,
    EFFECTS,
    PRODUCER,
    RELAY,
    Kind,
    Marker,
    Message,
    Point,
)
from ackcheck.harness.ports.broker import DeadLetters, Restarts
from ackcheck.harness.ports.service import LocksKeys
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.pauses import Pause
from ackcheck.harness.runtime.waiting import Condition, Waiter, WaitOptions


class Trial:
    """Messages go out one by one, each once the last is dealt with, unless a fault sends a backlog.

    That is what lets a fault aim by message, whatever the consumer prefetches.
    """

    def __init__(self, environment: Environment, options: WaitOptions) -> None:
        self._environment, self._supervisor, self._gate = (
            environment,
            environment.supervisor,
            environment.gate,
        )
        self.messages = {message.label: message for message in messages_of(environment.config)}
        """This trial's own. A producer's may differ from the baseline's in their ids."""
        self._unsent = dict(self.messages)
        self._journal, self.watch = environment.journal, Watching(environment)
        self.waiter = Waiter(environment, options)
        self.broker = environment.broker
        self.ledger = environment.journal.ledger
        self.stage, self.consumer = "", CONSUMER
        """Whose messages and workers the verbs mean."""

    @property
    def aim(self) -> Aiming:
        return Aiming(self, self._environment)

    @property
    def unsent(self) -> list[Message]:
        return list(self._unsent.values())

    @property
    def known(self) -> dict[str, Message]:
        """The messages that can be sent again: the config's, and what workers have published."""
        return self.messages | self._journal.captured

    @property
    def workers(self) -> list[int]:
        return [worker.number for worker in self._supervisor.live if worker.role == self.consumer]

    async def start_consumers(self) -> None:
        await self.scale_up(
            {n: c.workers for n, c in consumers_of(self._environment.config).items()}
        )

    async def scale_up(self, workers: Mapping[str, int]) -> None:
        """Have each of these consumers poll with at least so many."""
        for name, count in workers.items():
            for _ in range(count - sum(worker.role == name for worker in self._supervisor.live)):
                self._supervisor.add(name)
        await self.until(self.all_listening, "the new workers to poll")

    async def start_worker(self, wait: bool = True) -> int:
        """Start one more and, by default, wait until it polls."""
        started = self._supervisor.add(self.consumer).number
        if wait:
            await self.until(self.all_listening, "the new workers to poll")
        return started

    def start_producer(self) -> Condition:
        """Run the team's producer, with its relay. The condition holds once it has exited."""
        assert self._environment.config.producer
        producer = self._supervisor.add(PRODUCER)
        if self._environment.config.producer.relay:
            self._supervisor.add(RELAY)
        return lambda: producer.gone

    def all_listening(self) -> bool:
        return not self._supervisor.starting

    async def feed(self, messages: Iterable[Message]) -> None:
        """Send these one by one, and wait until the last is dealt with."""
        await self._turn()
        for message in messages:
            await self.send(message)
            await self._turn()

    async def feed_up_to(self, label: str) -> None:
        labels = list(self._unsent)
        await self.feed(self.unsent[: labels.index(label)] if label in labels else [])

    async def send(self, *messages: Message) -> None:
        """Publish these now, as one backlog."""
        await self._publish(*(self._unsent.pop(message.label, message) for message in messages))

    async def _publish(self, *own: Message) -> None:
        self._gate.step_failed = False
        for message in own:
            self._journal.sent(message)
        try:
            await self.broker.publish(own)
        except Refused as refusal:
            raise NotApplicable(f"the broker refuses such a message: {refusal}") from None

    async def pause(self, at: Point, backlog: Sequence[Message] = ()) -> Pause:
        """Run up to a point, and keep the worker there. `backlog` goes out with its message."""
        return await self.aim.at(at, backlog)

    async def until(self, condition: Condition, awaited: str) -> None:
        if not await self.waiter.wait(condition):
            last = self._journal.history.events[-1]
            seen = " ".join(filter(None, [last.kind, *last.messages, last.detail]))
            raise Inconclusive(f"waited in vain for {awaited}. Last seen: {seen}")

    async def until_blocked(self, done: Condition) -> None:
        """Wait for `done`, or until the worker that should bring it about has stopped moving.

        So has one that only tries in vain, again and again, as for a lock.
        """
        in_vain = self.watch.events(lambda event: event.kind in EFFECTS and not event.effective)
        await self.waiter.wait(
            lambda: done() or len(in_vain()) >= thresholds.REPEATS, self.waiter.timing.linger
        )

    async def until_quiet(self) -> None:
        """Let whatever is not paused run to its end, or to a retry, which may wait for what is."""

        def most_deliveries() -> int:
            return self.ledger.most_delivered.deliveries if self.ledger.most_delivered else 0

        given_back, limit = self.watch.seen(Kind.NACK), most_deliveries() + thresholds.REPUBLISHES
        await self.waiter.wait(
            lambda: given_back() or most_deliveries() > limit, self.waiter.timing.quiet
        )

    def warn(self, text: str) -> None:
        self._journal.warn(text)

    def fire(self, what: str) -> None:
        """Record that the fault has struck where it was aimed. No trial passes without this."""
        self._journal.record(Event(Kind.FAULT, detail=what))

    def mute(self, worker: int, muted: bool = True) -> None:
        """Keep the broker's traffic from a worker."""
        self._gate.ports[worker].mute(muted)

    def partition(self, worker: int, partitioned: bool = True) -> None:
        """Let nothing pass between a worker and the broker."""
        self._gate.ports[worker].partition(partitioned)

    @contextmanager
    def outage(self, source: str) -> Iterator[None]:
        """A dependency refuses every step. Deliveries meanwhile count towards no limit of ours."""
        note = Event(Kind.NOTE, source=source)
        self._gate.down.add(source)
        self._journal.record(replace(note, detail=f"{source} is down", marker=Marker.OUTAGE_BEGAN))
        yield
        self._gate.down.remove(source)
        self._journal.record(replace(note, detail=f"{source} is back", marker=Marker.OUTAGE_ENDED))

    async def kill_all(self, detail: str) -> None:
        """As when their host dies."""
        self._environment.clock.stop_at_commit(0)
        victims = self._supervisor.live
        for victim in victims:
            self._supervisor.signal(victim, signal.SIGKILL, detail)
        await self.until(
            lambda: all(v.gone for v in victims) and self.all_listening(), "new workers to poll"
        )

    @contextmanager
    def broker_away(self) -> Iterator[None]:
        """This consumer's workers lose their connections, and each new one is reset."""
        ports = [self._gate.ports[worker] for worker in self.workers]
        for port in ports:
            port.cut_off = True
            self.sever(port.worker)
        yield
        for port in ports:
            port.cut_off = False
        self.waiter.allow(0)

    async def wait_for_each_to_listen(self) -> None:
        """One that lives on and never does is noted, however well the others do."""
        back, ports = self._journal.now(), [self._gate.ports[worker] for worker in self.workers]

        def deaf() -> list[int]:
            return [p.worker for p in ports if not (p.dead or p.listeners or p.last_poll >= back)]

        if not await self.waiter.wait(lambda: not deaf()) and self.waiter.quiet.moves:
            why = "never asked for messages again"
            self._journal.record(Event(Kind.NOTE, deaf()[0], detail=why, marker=Marker.DEAF))

    def lock_keys(self, paused: Pause) -> bool:
        """Have a paused call hold its idempotency key. Whether it has one."""
        service = paused.point and self._environment.services.get(paused.point.source)
        return isinstance(service, LocksKeys) and service.lock_keys(paused.worker)

    async def skip_time(self, seconds: float) -> None:
        """Come to rest, and have so much time pass."""
        await self.waiter.rest()
        await self.waiter.pass_time(seconds, lambda: not self.waiter.quiet.moves)
        if not self.waiter.quiet.moves:
            why = self._journal.why_still or "--real-time was asked for"
            raise NotApplicable(f"no time can be skipped, as {why}")

    async def expire_lease(self, label: str) -> None:
        """Have the time pass that a lease takes to run out, and then the broker take it back."""
        entry, traits = self.ledger.entries[label], self.broker.traits
        holder, attempts = entry.holder, entry.attempts

        def is_over() -> bool:
            return (entry.holder, entry.attempts) != (holder, attempts)

        if holder is not None and self.waiter.quiet.moves:
            timed = traits.idle_leases or not traits.reclaims
            left = entry.lease_began + (traits.lease or 0) - self._journal.now()
            await self.waiter.pass_time(
                left if timed else traits.session, lambda: is_over() or not self.waiter.quiet.moves
            )
        if not is_over():
            await self.broker.expire_lease(label)

    async def stay_in_call(self, paused: Pause) -> None:
        """A worker that is paused at a call stays there for as long as its job really takes."""
        worker = self._supervisor.workers[paused.worker]
        duration = consumers_of(self._environment.config)[worker.role].job_duration
        if duration and paused.point and paused.point.kind is Kind.CALL:
            await self.waiter.pass_time(
                duration, lambda: paused.over or not self.waiter.quiet.moves
            )

    def sever(self, worker: int) -> bool:
        """Cut a worker's connections to the broker. Whether it had any."""
        victim = self._supervisor.workers[worker]
        if victim.player:
            return victim.player.sever()
        connected = bool(victim.connected_to(BROKER))
        victim.taps[BROKER].sever()
        return connected

    async def time_out(self, worker: int) -> bool:
        """Have a worker that is called run out of time now. Whether a call was under way."""
        player = self._supervisor.workers[worker].player
        return player is not None and await player.time_out()

    def kill_child(self, worker: int, source: str, detail: str) -> bool:
        """SIGKILL those of a worker's children that talk to `source`. Whether there were any."""
        parent = self._supervisor.workers[worker]
        main = parent.process and parent.process.pid
        children = [child for child in parent.connected_to(source) if child.pid != main]
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        if children:
            self._journal.record(Event(Kind.SIGNAL, worker, detail=detail, outcome="SIGKILL"))
        return bool(children)

    async def restart_broker(self) -> None:
        assert isinstance(self.broker, Restarts)
        began, self._supervisor.paused = self._journal.history.now(), True
        await self.broker.restart()
        if downtime := self.broker.traits.downtime:
            await self.waiter.pass_time(downtime)
        self._supervisor.paused = False
        self._journal.history.wake()
        self.waiter.allow(self._journal.history.now() - began)

    async def replay_dead_letter(self, message: Message) -> None:
        assert isinstance(self.broker, DeadLetters)
        self._journal.sent(message)
        await self.broker.replay_dead_letter(message.label)

    async def put_back_dead_letters(self) -> None:
        """Come to rest, and do what a team does once an incident is over."""
        await self.waiter.rest()
        known = self.known
        for entry in list(self.ledger.entries.values()):
            if entry.status is Status.DEAD and (message := known.get(entry.label)):
                put_back = (
                    self.replay_dead_letter
                    if isinstance(self.broker, DeadLetters)
                    else self._publish
                )
                await put_back(message)
                await self._turn()

    async def kill(self, worker: int, detail: str) -> None:
        """SIGKILL a worker with its children, and wait until its replacement polls."""
        victim = self._supervisor.workers[worker]
        self._supervisor.signal(victim, signal.SIGKILL, detail)
        await self.until(lambda: victim.gone and self.all_listening(), "a new worker to poll")

    def dismiss(self, worker: int, detail: str) -> Condition:
        """SIGTERM a worker, for good. The condition holds once it is gone."""
        leaver = self._supervisor.workers[worker]
        leaver.leaving = True
        self._supervisor.signal(leaver, signal.SIGTERM, detail)
        return lambda: leaver.gone

    async def finish(self) -> None:
        """End whatever the fault left in force, send the other messages, and come to rest."""
        for port in self._gate.ports.values():
            port.partition(False)
        for pause in list(self._gate.pauses):
            pause.resume()
        if self._unsent:
            await self.feed(self.unsent[:-1])
            await self.send(*self.unsent)
        await self.waiter.rest()

    async def _turn(self) -> None:
        if not await self.waiter.wait(self.waiter.ready_for_more):
            raise self.waiter.stalled()

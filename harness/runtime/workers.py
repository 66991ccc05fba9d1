"""Runs the team's programs as a supervisor would: one that exits or is unwell is replaced."""

import asyncio
import itertools
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import psutil

from ackcheck.harness.checks.diagnosis import clues, only_one_runs
from ackcheck.harness.config.addresses import has_own_port
from ackcheck.harness.config.placeholders import fill
from ackcheck.harness.config.schema import CONSUMER, Config, consumers_of, folder_of, reader_of
from ackcheck.harness.model.errors import Inconclusive
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import BROKER, HTTPS_PROXY, PRODUCER, RELAY, Kind, Marker
from ackcheck.harness.ports.player import OpenPlayer, PlayedWorker, Player
from ackcheck.harness.ports.tap import Address, Tap, Tapped
from ackcheck.harness.runtime.gate import Gate, WorkerPort
from ackcheck.harness.runtime.guard import Guard
from ackcheck.harness.runtime.health import GRACE, Health
from ackcheck.harness.runtime.launch import own_queue
from ackcheck.harness.runtime.requests import Requests
from ackcheck.harness.system.errors import describe
from ackcheck.harness.system.ports import promise_port, release_port
from ackcheck.harness.system.processes import Process, last_lines
from ackcheck.harness.system.tasks import cancel

_FAILED_STARTS = 3
_IDLE_RESTART = 0.1
_AFTER_THE_REPLY = 5
"""Seconds for a web server's background task, or its client's batch, to send what is left."""


@dataclass(eq=False)
class Worker:
    """One running copy of a program. Its replacement has a new number and the same replica."""

    number: int
    replica: int
    role: str
    """A consumer's name, `PRODUCER` or `RELAY`."""
    port: WorkerPort
    awaited: bool
    """The trial waits for it to poll. Not so for the successor of one that left with no work."""
    started_at: float
    taps: dict[str, Tap] = field(default_factory=dict)
    player: Player | None = None
    process: Process | None = None
    health: Health | None = None
    own_port: int = 0
    """What `{port}` is, unless its player has said."""
    on_probation: bool = False
    """It is the first of its consumer, and has yet to show that the health address is right."""
    leaving: bool = False
    requests: Requests | None = None
    held: bool = False
    """Its start is put off, as a supervisor does with one that keeps exiting."""
    found_inside: bool = False
    """Its connections have been seen among its command's processes, so it is in no container."""
    gone: bool = False

    @property
    def consumes(self) -> bool:
        return self.role not in (PRODUCER, RELAY)

    @property
    def ready(self) -> bool:
        if self.requests:
            return self.requests.listening
        begun = self.port.ready if self.consumes else bool(self.port.touched)
        return begun and not self.on_probation

    @property
    def starting(self) -> bool:
        return not self.ready and not self.gone

    def send(self, sig: signal.Signals) -> None:
        if self.player and sig is signal.SIGTERM:
            self.player.stop()
        elif self.process and not self.gone:
            self.process.signal(sig)

    def connected_to(self, source: str) -> list[psutil.Process]:
        """Those of its processes that have a connection to this tap."""
        proxy = self.taps.get(HTTPS_PROXY) if source != BROKER else None
        source = source if source in self.taps else BROKER  # whose tap serves SNS too
        names = self.taps[source].address.placeholders
        port = (
            int(names["broker_port"]) if source == BROKER else urlsplit(names[f"{source}_url"]).port
        )
        ports = {port, *(proxy.address.ports if proxy else ())}
        links = self.process.connections() if self.process else []
        return list(dict.fromkeys(process for process, _, to in links if to in ports))


class Supervisor:
    def __init__(
        self,
        config: Config,
        gate: Gate,
        names: Address,
        tapped: Mapping[str, Tapped],
        guard: Guard,
        open_player: OpenPlayer,
    ) -> None:
        self._config, self._gate, self._names, self._tapped = config, gate, names, tapped
        self._journal = gate.journal
        self._guard, self._open_player = guard, open_player
        self._consumers = consumers_of(config)
        self._replicas: list[asyncio.Task[None]] = []
        self._stopping, self._numbers = False, itertools.count(1)
        self._unproven = {name for name, consumer in self._consumers.items() if consumer.health}
        self.workers: dict[int, Worker] = {}
        self.extra: Sequence[Address] = ()
        """What else each program is started with."""
        self.paused = False
        """No worker is replaced meanwhile: the broker is down, so none could start."""
        self.back_off: Callable[[bool], float] = lambda worked: 0
        """For how long a replacement is held, given whether the last worker had taken work."""

    @property
    def live(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if not worker.gone]

    @property
    def starting(self) -> bool:
        return any(worker.awaited and worker.starting for worker in self.workers.values())

    @property
    def changing(self) -> bool:
        """A worker is being started or cleared away, which takes real time."""
        for worker in self.live:
            running = worker.process and not (worker.process.exited.is_set() or worker.port.dead)
            if not worker.held and (not running or (worker.consumes and worker.starting)):
                return True
            if worker.requests and not worker.requests.over:
                return True
        return False

    def add(self, role: str = CONSUMER) -> Worker:
        worker = self._enrol(len(self._replicas) + 1, role, awaited=role != RELAY)
        if role == PRODUCER and (producer := self._config.producer) and producer.requests:
            worker.requests = Requests(producer.requests, self._config.consumer.start_timeout)
        self._replicas.append(asyncio.create_task(self._supervise(worker)))
        return worker

    def signal(self, worker: Worker, sig: signal.Signals, detail: str) -> None:
        if sig is signal.SIGKILL:
            worker.port.cut()
        self._journal.record(Event(Kind.SIGNAL, worker.number, detail=detail, outcome=sig.name))
        worker.send(sig)

    def overdue(self) -> str | None:
        """Why a worker that should be polling by now is not, as far as can be seen."""
        now = self._journal.history.now()
        for worker in self.live:
            limit = self._consumers.get(worker.role, self._config.consumer).start_timeout
            late = worker.starting and not worker.held and now - worker.started_at > limit
            if late and worker.role != RELAY:
                return self._never_ready(
                    worker, f"within {limit:g} s ({_key(worker.port)}.start_timeout)"
                )
        return None

    def output(self) -> dict[int, str]:
        return {n: w.process.output for n, w in self.workers.items() if w.process}

    def end_the_extra(self, wanted: Mapping[str, int] | None) -> list[Worker]:
        """Kill those that a fault has added, for good, but for as many as are `wanted` in all.

        Given that, any worker will do, so those with nothing in hand stay.
        """
        extra = []
        for role, consumer in self._consumers.items():
            own = [worker for worker in self.live if worker.role == role]
            if len(own) < consumer.workers or any(w.leaving or not w.ready for w in own):
                raise Inconclusive("the last trial has not left enough workers")
            own.sort(key=lambda worker: bool(wanted and worker.port.in_hand))
            extra += own[max(consumer.workers, (wanted or {}).get(role, 0)) :]
        for worker in extra:
            worker.leaving = True
            self.signal(worker, signal.SIGKILL, "")
        return extra

    def begin_again(self) -> None:
        """A new history is told of the workers that live on."""
        self.workers = {worker.number: worker for worker in self.live}
        detail = "the workers have been through a trial that passed, and are used again"
        self._journal.record(Event(Kind.NOTE, detail=detail, marker=Marker.USED_AGAIN))
        for worker in self.live:
            self._record_start(worker)
            self._journal.record(Event(Kind.READY, worker.number))

    async def stop(self) -> None:
        self._stopping = True
        for worker in self.live:
            worker.port.cut()
            if worker.process:
                worker.process.signal(signal.SIGKILL)
        if self._replicas:
            await asyncio.wait(self._replicas)

    def _enrol(self, replica: int, role: str, awaited: bool) -> Worker:
        number = next(self._numbers)
        port = self._gate.port(number, role if role in (PRODUCER, RELAY) else None)
        if not port.subject:
            port.stage = "" if role == CONSUMER else role
            stages = ["", *self._config.consumers]
            port.reads = [stage for stage in stages if reader_of(self._config, stage) == role]
        worker = Worker(number, replica, role, port, awaited, self._journal.history.now())
        worker.on_probation = role in self._unproven
        self.workers[number] = worker
        return worker

    async def _supervise(self, worker: Worker) -> None:
        failed_starts = 0
        while True:
            try:
                await self._run(worker)
            except Exception as error:
                self._journal.distrust(
                    f"worker {worker.number} could not be run: {describe(error)}"
                )
            await self._journal.history.until(lambda: self._stopping or not self.paused)
            failed_starts = 0 if worker.ready else failed_starts + 1
            if failed_starts == _FAILED_STARTS:
                self._journal.distrust(self._never_ready(worker, f"in {_FAILED_STARTS} starts"))
            over = (
                self._stopping or worker.leaving or worker.role == PRODUCER or self._journal.trouble
            )
            worked = not worker.ready or self._took_work(worker)
            awaited = worked and worker.consumes
            successor = None if over else self._enrol(worker.replica, worker.role, awaited)
            worker.gone = True
            self._journal.history.wake()
            if successor is None:
                return
            worker = successor
            await self._hold(worker, max(self.back_off(worked), 0 if worked else _IDLE_RESTART))

    async def _hold(self, worker: Worker, seconds: float) -> None:
        journal, timers = self._journal, self._journal.history.timers
        end, moved, worker.held = journal.now() + seconds, timers.moves, True
        with journal.alarm(end):
            await journal.until(
                lambda: journal.now() >= end or self._stopping or moved != timers.moves
            )
        worker.held, worker.started_at = False, journal.now()

    async def _run(self, worker: Worker) -> None:
        try:
            for source, tapped in self._tapped.items():
                worker.taps[source] = await tapped.tap(worker.port)
            if process := await self._start(worker):
                if self._stopping or worker.port.dead:
                    process.signal(signal.SIGKILL)
                if worker.player:
                    worker.player.start(process)
                watching = [asyncio.create_task(self._request(worker))] if worker.requests else []
                watching += [asyncio.create_task(self._keep_well(worker))] if worker.health else []
                try:
                    await process.exited.wait()
                finally:
                    await cancel(watching)
                if worker.port.paused or worker.port.muted:
                    worker.port.cut()
                await process.end()
                if not self._stopping:
                    self._journal.record(Event(Kind.EXIT, worker.number, detail=process.ending))
        finally:
            if worker.player:
                await worker.player.close()
            await asyncio.gather(*(tap.close() for tap in worker.taps.values()))
            worker.port.cut()
            release_port(worker.own_port)

    async def _keep_well(self, worker: Worker) -> None:
        journal, health = self._journal, worker.health
        assert health
        await journal.until(lambda: worker.port.ready)
        if worker.on_probation:
            await health.until_it_passes()
            self._unproven.discard(worker.role)
            worker.on_probation = False
            journal.wake()
        await health.until_it_fails()
        if not worker.leaving:
            why = f"its health check fails, as {health.problem}, so it is restarted"
            journal.record(Event(Kind.NOTE, worker.number, detail=why))
            worker.send(signal.SIGTERM)
            await journal.sleep(GRACE)
            worker.port.cut()
            worker.send(signal.SIGKILL)

    async def _start(self, worker: Worker) -> Process | None:
        own = Address({"worker": str(worker.number), "replica": str(worker.replica)})
        addresses = [self._names, own, *(tap.address for tap in worker.taps.values())]
        addresses.append(own_queue(worker.taps[BROKER].address, worker.port.stage))
        addresses += await self._add_player(worker, addresses)
        health = self._consumers[worker.role].health if worker.consumes else None
        if health and has_own_port(health) and not self._consumers[worker.role].push:
            worker.own_port = promise_port()
            addresses.append(
                Address({"port": str(worker.own_port)}, {"PORT": str(worker.own_port)})
            )
        key, words = self._command(worker.role)
        variables = self._consumers.get(worker.role, self._config.consumer).env
        command, env = self._guard.settings(words, variables, [*addresses, *self.extra])
        folder = folder_of(self._config)
        who = "a worker" if worker.consumes else f"the {worker.role}"
        try:
            taps = {source: tap.address for source, tap in worker.taps.items()}
            worker.process = await self._guard.start(who, command, env, taps)
        except OSError as error:
            self._journal.distrust(
                f"the {worker.role} never started: cannot run {command[0]!r} ({error.strerror}). "
                f"Check {key}; it runs in {folder}, without a shell."
            )
            return None
        if health:
            names = {name: value for a in addresses for name, value in a.placeholders.items()}
            worker.health = Health(fill(health, names), worker.process, worker.port)
        self._record_start(worker)
        return worker.process

    def _record_start(self, worker: Worker) -> None:
        role = "" if worker.role == CONSUMER else worker.role
        self._journal.record(Event(Kind.START, worker.number, detail=role))

    async def _request(self, worker: Worker) -> None:
        assert worker.requests
        assert worker.process
        await worker.requests.send(worker.process)
        await self._journal.sleep(_AFTER_THE_REPLY)
        worker.port.cut()
        worker.process.signal(signal.SIGKILL)

    async def _add_player(self, worker: Worker, addresses: Sequence[Address]) -> list[Address]:
        consumer = self._consumers.get(worker.role)
        if not (worker.consumes and consumer and consumer.is_called):
            return []
        played = PlayedWorker(
            worker.role,
            consumer,
            self._config.broker,
            folder_of(self._config),
            worker.port,
            worker.taps[BROKER],
            {name: value for each in addresses for name, value in each.placeholders.items()},
            kill=partial(self.signal, worker, signal.SIGKILL),
            may_be_paused=lambda: bool(self._gate.pauses),
        )
        worker.player = await self._open_player(played)
        return [worker.player.address]

    def _command(self, role: str) -> tuple[str, Sequence[str]]:
        producer = self._config.producer
        if role not in (PRODUCER, RELAY) or producer is None:
            key = CONSUMER if role == CONSUMER else f"consumers.{role}"
            return f"{key}.command", self._consumers[role].command
        if role == RELAY and producer.relay:
            return "producer.relay", producer.relay
        return "producer.command", producer.command

    def _took_work(self, worker: Worker) -> bool:
        for event in reversed(self._journal.history.events):
            if event.worker == worker.number and event.kind in (Kind.DELIVER, Kind.SIGNAL):
                return True
            if event.at < worker.started_at:
                break
        return False

    def _never_ready(self, worker: Worker, when: str) -> str:
        if worker.port.ready and worker.health and worker.process:
            return (
                f"the consumer polls, but {worker.health.url} did not pass {when}: "
                f"{worker.health.problem}. Check {_key(worker.port)}.health. "
                f"{last_lines(worker.process.output)}"
            )
        if worker.player and worker.process:
            what, advice = worker.player.awaited
            ended = f"it {worker.process.ending}" if worker.process.exited.is_set() else "it runs"
            evidence = clues(self._journal.history.events) + last_lines(worker.process.output)
            return f"the consumer never {what} {when}: {ended}. {advice}. {evidence}"
        if worker.requests and worker.process:
            said = last_lines(worker.process.output)
            return f"{worker.requests.problem} {when}. Check producer.requests. {said}"
        running = [w.number for w in self.live if w.role == worker.role and w.ready]
        if worker.consumes and running:
            said = last_lines(worker.process.output if worker.process else "")
            return (
                only_one_runs(running[0], worker.number, when, self._journal.history.events) + said
            )
        if worker.consumes:
            return _never_polled(self._config, worker.port, worker.process, when)
        return (
            f"the {worker.role} connected to none of the test's servers {when}. "
            "Pass it {broker_url} through consumer.env. "
            f"{last_lines(worker.process.output if worker.process else '')}"
        )


def _key(port: WorkerPort) -> str:
    """Where the config has this worker's consumer."""
    return f"consumers.{port.stage}" if port.stage else CONSUMER


def _never_polled(config: Config, port: WorkerPort, process: Process | None, when: str) -> str:
    """Why a worker did not poll or subscribe."""
    evidence = clues(port.trial.history.events) + last_lines(process.output if process else "")
    who, queue, key = "the consumer", config.broker.queue, "broker.queue"
    if port.stage:
        who, queue = f"the consumer {port.stage}", config.consumers[port.stage].queue
        key = f"{_key(port)}.queue"
    broker = " or ".join(config.broker.address) or "{broker_url}"
    if process and process.exited.is_set():
        reached = "" if BROKER in port.touched else f" It never connected to {broker}."
        return (
            f"{who} never started: it {process.ending} before it polled, {when}."
            f"{reached} {evidence}"
        )
    if BROKER in port.touched:
        return (
            f"{who} connected, but did not poll or subscribe to {queue!r} {when}. "
            f"Check {key}. {evidence}"
        )
    peers = sorted({f"{host}:{to}" for _, host, to in process.connections()} if process else ())
    seen = f" It is connected to {', '.join(peers)}." if peers else ""
    return (
        f"{who if port.stage else 'the worker'} runs, but never connected to {broker} "
        f"{when}: it hangs, or has another address.{seen} Put the one that it has in "
        f"broker.address, or pass it {{broker_url}} through {_key(port)}.env. {evidence}"
    )

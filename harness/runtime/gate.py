"""The one place that every step goes through, where it is passed, paused or dropped.

Invariants:
- A step is in the history from the moment it takes effect, and only then.
- Everything here runs on the event loop, so the history's order is the order of the decisions.

`ports/tap.py` documents the methods that taps call.
"""

import zlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace

from ackcheck.harness.learn.background import Background, StepLearner, signature_of
from ackcheck.harness.model.errors import Dropped, ReplyLost, StepRefused
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import (
    BROKER,
    EFFECTS,
    Kind,
    Marker,
    Phase,
    Read,
    Refusal,
    Step,
)
from ackcheck.harness.runtime.journal import Journal
from ackcheck.harness.runtime.learning import Learning
from ackcheck.harness.runtime.pauses import Pause, Traps
from ackcheck.harness.runtime.reads import Reads
from ackcheck.harness.system.clock.timers import Timers

AtPoint = Callable[[Kind, Phase, Sequence[str]], Awaitable[None]]


class Gate(Traps):
    def __init__(
        self,
        background: Background | None = None,
        learner: StepLearner | None = None,
        timers: Timers | None = None,
    ) -> None:
        background = background or Background()
        self.journal = Journal(timers or Timers(), background, lambda: Gate().port(0))
        self.learning = Learning(self.journal, background, learner)
        super().__init__(self.journal.history)
        self.at_points: list[AtPoint] = []
        """Awaited at each point, before the worker can go on."""
        self.line_of: Callable[[int, Step, Sequence[str]], Awaitable[str]] | None = None
        """In a replay, it is awaited once for each step, while the step's worker waits."""
        self.reads = Reads({})
        self.ports: dict[int, WorkerPort] = {}
        self.down: set[str] = set()
        """The dependencies that refuse every step."""

    def begin_again(self) -> None:
        """With the ports of the workers that live on."""
        self.journal.begin_again()
        self.ports = {worker: port for worker, port in self.ports.items() if not port.dead}
        self.at_points, self.reads, self.learning.moments = [], Reads({}), []
        self.any_failed = self.step_failed = False
        for port in self.ports.values():
            port.has_read = False

    def port(self, worker: int, subject: str | None = None) -> "WorkerPort":
        self.journal.subjects.append(subject)
        self.ports[worker] = WorkerPort(self, worker, subject)
        return self.ports[worker]


class WorkerPort:
    """One worker's `TapPort`. All of that worker's taps share it."""

    def __init__(self, gate: Gate, worker: int, subject: str | None = None) -> None:
        self.gate, self.trial = gate, gate.journal
        self.worker = worker
        self.subject = subject
        self.stage = ""
        self.reads: Collection[str] = ("",)
        """The stages whose queues it reads."""
        self.touched: set[str] = set()
        self.ready = False
        self.has_had_work = subject is not None
        self.last_poll = -1.0
        self.listeners = 0
        """Subscriptions, and polls that wait for a message."""
        self.open_steps = 0
        """Steps and transactions under way."""
        self.has_read = False
        """It has read a store, or tried a step in vain, since its last delivery or change."""
        self.muted = False
        self.partitioned = False
        self.cut_off = False
        """Each of its connections to the broker is reset."""
        self.dead = False

    @asynccontextmanager
    async def step(self, step: Step) -> AsyncIterator["GatedStep"]:
        pending = GatedStep(self, step)
        with nullcontext() if pending.background else self.busy():
            try:
                await pending.stop(Phase.BEFORE)
            except StepRefused as refused:
                pending.refusal, pending.effective = refused.refusal, False
                pending.record()
                raise
            yield pending
            if pending.void:
                self.trial.uncount(step, pending.messages)
                return
            if pending.partial:
                pending.outcome, pending.refusal = "", Refusal.PARTIAL
            pending.record()
            await pending.stop(Phase.AFTER)

    def read(self, source: str, detail: str, shape: str, mentions: str = "") -> None:
        gate, reads = self.gate, self.gate.reads
        self.has_read = True
        if not self.in_hand:
            return
        owner = self.owner_of(mentions) or self.in_hand[0]
        reads.seen[Read(owner, source, shape, detail)] = None
        aimed_at = bool(reads.aim and reads.aim.message in self.in_hand)
        if source in gate.down or reads.refuses(source, shape, aimed_at):
            gate.step_failed = gate.any_failed = True
            event = Event(Kind.READ, self.worker, (owner,), source, detail, effective=False)
            self.trial.record(replace(event, refusal=Refusal.DOWN))
            raise StepRefused

    def delivered(self, labels: Sequence[str], detail: str = "") -> "GatedStep":
        self.has_had_work = True
        if not self.ready:  # it may begin by claiming what another has left
            self.polled()
        step = Step(Kind.DELIVER, detail=detail, messages=tuple(labels), phases=(Phase.AFTER,))
        pending = GatedStep(self, step)
        pending.record()
        return pending

    def happened(self, step: Step, outcome: str = "", effective: bool = True) -> None:
        pending = GatedStep(self, replace(step, phases=(), refusals=()))
        pending.outcome, pending.effective = outcome, effective
        pending.record()

    def refused(self, error: str, source: str = BROKER) -> None:
        self.trial.record(Event(Kind.ERROR, self.worker, source=source, detail=error))

    def unread(self, why: str, source: str = BROKER) -> None:
        self.trial.record(
            Event(Kind.ERROR, self.worker, source=source, detail=why, marker=Marker.UNREAD)
        )

    def left_unanswered(self, why: str) -> None:
        if labels := tuple(self.in_hand):
            note = Event(Kind.NOTE, self.worker, labels, detail=why, marker=Marker.LEFT_UNANSWERED)
            self.trial.record(note)

    def polled(self) -> None:
        self.last_poll = self.trial.now()
        if not self.ready:
            self.ready = True
            self.trial.record(Event(Kind.READY, self.worker))
        self.trial.wake()

    def listen(self, change: int) -> None:
        self.listeners += change
        if change > 0:
            self.polled()

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.listen(+1)
        try:
            yield
        finally:
            self.listen(-1)

    @contextmanager
    def busy(self) -> Iterator[None]:
        self.open_steps += 1
        try:
            yield
        finally:
            self.open_steps -= 1
            self.trial.wake()

    @property
    def in_hand(self) -> Sequence[str]:
        return self.trial.ledger.unanswered.get(self.worker, ())

    def owner_of(self, payload: str, step: Step | None = None) -> str | None:
        signature = signature_of(step) if step and len(self.reads) > 1 else None
        return self.subject or self.trial.attribution.owner(
            self.worker, self.reads, payload, signature
        )

    @property
    def paused(self) -> bool:
        return any(pause.worker == self.worker for pause in self.gate.pauses)

    def mute(self, muted: bool) -> None:
        self.muted = muted
        self.trial.wake()

    def partition(self, partitioned: bool) -> None:
        self.partitioned = partitioned
        self.mute(partitioned)

    async def connected(self) -> None:
        await self.trial.until(lambda: self.dead or not self.partitioned)
        if self.dead or self.cut_off:
            raise Dropped

    async def until_unmuted(self) -> None:
        await self.trial.until(lambda: self.dead or not self.muted)
        if self.dead:
            raise Dropped

    def cut(self) -> None:
        """Drop every step of this worker that has not taken effect, now and from now on."""
        self.dead = True
        for pause in list(self.gate.pauses):
            if pause.worker == self.worker:
                pause.end()
        self.trial.wake()


class GatedStep:
    """A `PendingStep`."""

    def __init__(self, port: WorkerPort, step: Step) -> None:
        self._port, self._gate, self._step = port, port.gate, step
        self.background = self._gate.learning.is_background(step, port.subject)
        if self.background:
            self.messages: tuple[str, ...] = ()
            self._step = replace(step, phases=(), refusals=())
        elif step.messages is None:
            owner = port.owner_of(step.mentions, step)
            self.messages = (owner,) if owner else ()
        else:
            self.messages = step.messages
        self._nth = port.trial.count(step, self.messages)
        self.outcome, self.status = "", 0
        self.refusal: Refusal | None = None
        self.effective = True
        self.void = self.partial = False
        self.failed: set[str] = set()

    @property
    def owner(self) -> str | None:
        return self.messages[0] if self.messages else None

    async def hand_over(self) -> None:
        if len(self._port.reads) > 1 and not self._port.open_steps:
            await self._gate.learning.keep_stages_apart(self._port.worker, self.messages)
        await self._port.until_unmuted()
        await self.stop(Phase.AFTER)

    async def stop(self, phase: Phase) -> None:
        is_first = phase is Phase.BEFORE or self._step.kind is Kind.DELIVER
        if self._gate.line_of and is_first and not (self.background or self._port.dead):
            line = await self._gate.line_of(self._port.worker, self._step, self.messages)
            self._step = replace(self._step, line=line)
        if phase in self._step.phases and not self._port.dead:
            for at_point in self._gate.at_points:
                await at_point(self._step.kind, phase, self.messages)
        if phase is Phase.BEFORE and self._is_held_back():
            await self._gate.history.until(lambda: not self._is_held_back())
        pause = None if self._port.dead else self._trap(phase)
        if pause is not None:
            await self._gate.history.until(lambda: pause.over)
        if self._port.dead or (pause and pause.dropped):
            raise Dropped
        if phase is Phase.BEFORE and self._stops_at(phase) and self._step.source in self._gate.down:
            raise StepRefused
        if pause is None or pause.point is None or pause.refusal is None:
            return
        if phase is Phase.AFTER:
            raise ReplyLost
        refusal = pause.refusal if pause.refusal in self._step.refusals else Refusal.DOWN
        if refusal is Refusal.PARTIAL:
            self.partial = True
        elif self._step.divisible:
            self.failed.add(pause.point.message)
        else:
            raise StepRefused(refusal)

    def record(self) -> None:
        step = self._step
        self._gate.learning.learn_from(step, self.background)
        if self.background:
            self._gate.learning.moments += [self._port.trial.now()] if self.effective else []
            return
        if step.kind in EFFECTS or step.kind is Kind.DELIVER:
            self._port.has_read = not self.effective
        numbered = list(zip(self.messages, self._nth, strict=True))
        went = [pair for pair in numbered if pair[0] not in self.failed]
        failed = [pair for pair in numbered if pair[0] in self.failed]
        parts = [(went, self.effective)] if went or not failed else []
        for part, effective in parts + ([(failed, False)] if failed else []):
            event = Event(
                step.kind,
                self._port.worker,
                tuple(label for label, _ in part),
                step.source,
                step.detail,
                self.outcome,
                effective,
                nth=tuple(nth for _, nth in part),
                phases=step.phases,
                refusals=step.refusals,
                delay=step.delay,
                statement=zlib.crc32(step.shape.encode(errors="replace")),
                refusal=self.refusal or (None if part is went or self.outcome else Refusal.DOWN),
                status=self.status,
                line=step.line,
            )
            self._port.trial.record(event)

    def _is_held_back(self) -> bool:
        own = (pause for pause in self._gate.pauses if pause.worker == self._port.worker)
        return any(pause.holds_back(self._step, self.messages) for pause in own)

    def _stops_at(self, phase: Phase) -> bool:
        return phase in self._step.phases or (phase is Phase.BEFORE and bool(self._step.refusals))

    def _trap(self, phase: Phase) -> Pause | None:
        if not self._gate.pauses or not self._stops_at(phase):
            return None
        return self._gate.catch(self._port.worker, self._step, phase, self.messages, self._nth)

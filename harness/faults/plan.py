"""What a fault is, and the map of a clean run from which it plans its trials."""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from ackcheck.harness.checks.allowances import Records
from ackcheck.harness.checks.verdict import Judgement
from ackcheck.harness.config.schema import (
    BROKER_KINDS,
    CONSUMER,
    BrokerKind,
    Config,
    ConsumerConfig,
    consumers_of,
    messages_of,
    reader_of,
)
from ackcheck.harness.faults.samples import changes_of, kinds, samples
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.learn.clean_run import CleanRun
from ackcheck.harness.learn.ownership import Ownership
from ackcheck.harness.learn.whole_store import Patterns
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.observation import Observation
from ackcheck.harness.model.results import Finding
from ackcheck.harness.model.steps import BROKER, EFFECTS, Kind, Message, Phase, Point, root_of
from ackcheck.harness.model.trace import Trace
from ackcheck.harness.runtime.producer import ProducerRun

THEN = "/then/"
"""In a trial's id, it stands between one fault and the next."""
_MOST_BACKLOG = 9


Story = Callable[[Trial], Awaitable[None]]


@dataclass(frozen=True)
class Aftermath:
    """How a trial went."""

    events: Sequence[Event]
    judgement: Judgement


@dataclass(frozen=True)
class Case:
    """One trial of a fault."""

    name: str
    """The end of the trial's id. The same from run to run."""
    story: Story
    sequels: Callable[["Case", Sequence[Event]], Iterable["Case"]] = lambda case, events: ()
    """Given how it went, the trials that add one more fault to it. Each name starts with its."""

    consumer: str = CONSUMER
    workers: int = 1
    """That consumer has at least so many before the story begins. They may be used ones."""
    lease: float | None = None
    """The broker gets this lease, and its real timer is waited for."""
    heartbeat: int | None = None
    """The broker proposes this heartbeat."""
    private: bool = False
    """It needs a server that nothing else uses."""
    live_producer: bool = False
    """The story runs the producer, so the harness publishes nothing."""
    unused_queue: bool = False
    """It needs a queue from which nothing has ever been taken."""

    rank: int = 0
    """Of the trials that wait for a job slot, the lowest starts first. The engine sets it."""
    start_by: float = math.inf
    """By `time.monotonic`. If its turn comes later, it is left untried. The engine sets it."""

    expected: Callable[[Observation, Observation], Observation] = lambda clean, seen: clean
    """What it is compared with, where the fault makes that differ from the clean run."""
    records: Records | None = None
    """Its story has a message that may leave a record, and no effect."""
    findings: Callable[[Sequence[Event]], Sequence[Finding]] = lambda events: ()
    """What is wrong, beyond the state."""
    excuse: Callable[[Aftermath], str | None] = lambda aftermath: None
    """Why, in the light of how it went, the trial does not apply after all."""
    why_not: str | None = None
    """Why the fault cannot strike one stage, where it can another. Nothing is then run."""

    @property
    def needs_fresh_workers(self) -> bool:
        own_broker = self.lease or self.heartbeat or self.private
        return bool(own_broker or self.live_producer or self.unused_queue)

    async def play(self, trial: Trial) -> None:
        """Tell its story to workers that have started, and come to rest."""
        await trial.scale_up({self.consumer: self.workers})
        with trial.waiter.in_real_time() if self.lease or self.heartbeat else nullcontext():
            await self.story(trial)
        await trial.finish()


@dataclass(frozen=True)
class Fault:
    name: str
    summary: str
    plan: Callable[["Baseline"], Iterable[Case]]
    """Raises `NotApplicable` if the fault cannot happen here."""
    evidence: Callable[[Sequence[Event]], bool]
    """Whether a history shows the fault's effect. A story's own word for it is not enough."""
    brokers: Sequence[BrokerKind] = BROKER_KINDS
    """Those on which it can happen, for people. Its plan goes by a broker's traits."""
    needs: str = ""
    """What else it takes, if not every consumer has that."""


class Baseline:
    """A clean run, as a map on which faults pick where to strike."""

    def __init__(
        self,
        config: Config,
        run: CleanRun,
        real_time: bool = False,
        producer_run: ProducerRun | None = None,
    ) -> None:
        self.config, self.traits, self.real_time = config, run.traits, real_time
        self.clean, self.producer_run = run.seen, producer_run
        self.messages = messages_of(config)
        self.trace = Trace(run.seen.events)
        self.stage = ""
        """The `[consumers.NAME]` that it is a map of, or empty for `[consumer]`."""
        self.reads, self.commits = run.reads, run.commits
        self._broker, self._captured = run.broker, run.captured
        self._written, self._patterns = run.written, Patterns(self.messages)
        self.ownership = Ownership.of(config, run.initial, run.seen.state)
        self._changes = changes_of(config, run, self.ownership)

    def of_stage(self, stage: str) -> "Baseline":
        """The same run, with a later stage's messages and consumer in place of the first's."""
        view, roots = copy(self), {message.label: message for message in self.messages}
        for cached in ("samples", "kinds"):
            vars(view).pop(cached, None)
        consumer = consumers_of(self.config)[reader_of(self.config, stage)]
        ordered = self.traits.ordered_stages.get(stage, self.traits.ordered)
        view.stage, view.traits = stage, replace(self.traits, ordered=ordered)
        view.config = self.config.model_copy(update={"consumer": consumer})
        messages = []
        for label in self.trace.of_stage(stage):
            if root := roots.get(root_of(label)):
                # What the broker itself copied to a second queue was not captured.
                whole = self._captured.get(label, root)
                messages.append(replace(whole, label=label, key=root.key, stage=stage))
        order = list(roots)
        view.messages = tuple(sorted(messages, key=lambda m: order.index(root_of(m.label))))
        return view

    def offers(self, capability: type) -> bool:
        return issubclass(self._broker, capability)

    def writes(self, store: str, name: str) -> bool:
        """Whether it wrote this table or bucket, or such a key, if only for a moment."""
        own = {table for source, table in self._written if source == store}
        details = {e.detail for e in self.clean.events if e.source == store and e.effective}
        own.update(word.rstrip(",") for detail in details for word in detail.split())
        return self._patterns.of(name) in map(self._patterns.of, own)

    def consumer_at(self, point: Point) -> ConsumerConfig:
        """The one whose worker takes this step."""
        worker = self.trace.step(point).worker
        starts = (e for e in self.clean.events if (e.kind, e.worker) == (Kind.START, worker))
        return consumers_of(self.config)[next((e.detail for e in starts), "") or CONSUMER]

    def points(self, message: Message) -> list[Point]:
        return self.trace.points(message.label)

    def ack(self, message: Message) -> Point | None:
        wanted = (message.label, Kind.ACK, Phase.BEFORE)
        return next(
            (p for p in self.points(message) if (p.message, p.kind, p.phase) == wanted), None
        )

    def leased(self, message: Message) -> list[Point]:
        """From just after the delivery to just before the ack, both included."""
        ack, points = self.ack(message), self.points(message)
        return (
            [p for p in points[: points.index(ack) + 1] if p.message == ack.message] if ack else []
        )

    def effects(self, message: Message) -> list[Point]:
        return [point for point in self.points(message) if point.kind in EFFECTS]

    def calls(self, message: Message) -> list[Point]:
        """Of its steps at a provider or the database."""
        return [point for point in self.effects(message) if point.source != BROKER]

    def mid_job(self, message: Message) -> list[Point]:
        """With none of its work done, and with all of it. Its ack, if no tap sees that work."""
        own = [point for point in self.effects(message) if point.message == message.label]
        # What follows the ack, such as a relay's work, may fall to the next message in a backlog.
        own = [point for point in own if point in self.leased(message)] or own
        return list(dict.fromkeys(own[:1] + own[-1:])) or list(filter(None, [self.ack(message)]))

    def after(self, message: Message) -> Sequence[Message]:
        """But for those that come with it, as one job published them both."""
        later = self.messages[self.messages.index(message) + 1 :]
        return [other for other in later if root_of(other.label) != root_of(message.label)]

    def successor(self, message: Message) -> Message | None:
        """Its entity's next message."""
        return next((m for m in self.after(message) if m.entity == message.entity), None)

    def backlog(self, message: Message, *taken: str) -> list[Message]:
        """The next messages that can go out together with no entity racing itself.

        The last message is kept back, to show that the consumer works once the fault is over.
        """
        entities, backlog = set(taken), []
        for later in self.after(message)[:-1][:_MOST_BACKLOG]:
            if later.entity in entities:
                break
            entities.add(later.entity)
            backlog.append(later)
        return backlog

    @cached_property
    def kinds(self) -> list[Message]:
        """One message of each kind, those with the most effects first."""
        by_effects = sorted(self.samples, key=lambda message: -len(self.effects(message)))
        return [alike[0] for alike in kinds(by_effects, self.trace)]

    @cached_property
    def samples(self) -> list[Message]:
        own = [message for message in self.messages if message.stage == self.stage]
        return samples(own, self.trace, self._changes)

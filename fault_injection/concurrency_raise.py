"""A team scales out, and messages that used to take turns now overlap."""

from collections.abc import Iterator
from functools import partial

from ackcheck.fault_injection.common import overtake, pause_ahead_of
from ackcheck.harness.faults.evidence import shows
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.steps import ANSWERS, Kind, Message, Point

WORKERS = 4


async def concurrency_raise(trial: Trial, at: Point, later: Message) -> None:
    paused = await pause_ahead_of(trial, at, later)
    await overtake(trial, paused, later)
    trial.fire(f"{later.label} overtook {at.message}, with {len(trial.workers)} workers")
    trial.mute(paused.worker, False)
    paused.resume()


def plan(baseline: Baseline) -> Iterator[Case]:
    pairs = [(first, later) for first in baseline.samples for later in _overtakers(baseline, first)]
    if not pairs:
        first = baseline.messages[0]
        pairs = [(first, other) for other in baseline.messages if other.entity != first.entity][:1]
    if not pairs:
        raise NotApplicable(
            "it needs two messages that the broker can give to different workers, "
            "and the config has no such pair"
        )
    for first, later in pairs:
        for point in baseline.points(first):
            # By its ack a message's work is done, so it cannot be overtaken there.
            if point.message == first.label and point.kind not in ANSWERS:
                story = partial(concurrency_raise, at=point, later=later)
                yield Case(f"{point}/{later.label}-first", story, workers=WORKERS)


def _overtakers(baseline: Baseline, first: Message) -> Iterator[Message]:
    if not baseline.traits.ordered and (successor := baseline.successor(first)):
        yield successor
    if baseline.effects(first):
        # Different entities meet in shared rows: a total, a stock level, a counter.
        others = (message for message in baseline.after(first) if message.entity != first.entity)
        if other := next(filter(baseline.effects, others), None):
            yield other


FAULT = Fault(
    "concurrency-raise",
    "Workers go from 1 to 4, and a later message finishes first",
    plan,
    shows(Kind.HOLD),
)

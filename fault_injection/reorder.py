"""An entity's earlier message fails, and is retried when its later one is already on its way."""

from collections.abc import Iterator
from functools import partial

from ackcheck.fault_injection.common import feed_between, overtake, pause_ahead_of
from ackcheck.harness.faults.evidence import interrupted
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.steps import Message, Point


async def redelivered(trial: Trial, at: Point, later: Message) -> None:
    paused = await pause_ahead_of(trial, at, later)
    await overtake(trial, paused, later)
    trial.fire(f"{later.label} was done before {at.message} came again")
    await trial.kill(paused.worker, f"killed with {at.message} not begun")


async def refused(trial: Trial, at: Point, later: Message) -> None:
    """The broker may keep the order. Whether the consumer does is up to its way of retrying."""
    await feed_between(trial, at.message, later)
    paused = await trial.pause(at, [later])
    await trial.until_quiet()
    trial.fire(f"{at.source} refused a {at.kind} for {at.message}, with {later.label} behind it")
    paused.fail()


async def overtaken(trial: Trial, at: Point, later: Message) -> None:
    """Pushed together, the two would race to the call, and a key cannot tell whose it is."""
    paused = await pause_ahead_of(trial, at, later)
    await overtake(trial, paused, later)
    trial.mute(paused.worker, False)
    trial.fire(f"{at.source} refused a {at.kind} for {at.message}, and {later.label} went ahead")
    paused.fail()


def plan(baseline: Baseline) -> Iterator[Case]:
    pairs = [(m, later) for m in baseline.samples if (later := baseline.successor(m))]
    if not pairs:
        raise NotApplicable("it needs two messages with the same key, and the config has none")
    cases = []
    for first, later in pairs:
        calls = baseline.calls(first)
        if not baseline.traits.ordered:
            story = partial(redelivered, at=(calls or baseline.points(first))[0], later=later)
            cases.append(Case(f"{first.label}/redelivered-after-{later.label}", story, workers=2))
        if calls and baseline.config.broker.max_attempts != 1:
            races = baseline.consumer_at(calls[0]).push and not baseline.traits.ordered
            story = partial(overtaken if races else refused, at=calls[0], later=later)
            name = f"{first.label}/refused-ahead-of-{later.label}"
            cases.append(Case(name, story, workers=2 if races else 1))
    if not cases:
        raise NotApplicable("the broker keeps an entity's order, and no call can be made to fail")
    yield from cases


FAULT = Fault(
    "reorder",
    "An entity's earlier message is retried after its later one",
    plan,
    interrupted,
    needs="two messages with the same key",
)

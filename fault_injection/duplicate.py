"""The publisher never hears that the broker took a message, and sends it again under a new id."""

from collections.abc import Iterator
from functools import partial

from ackcheck.fault_injection.common import copy_of, needs_a_resend, overtake
from ackcheck.harness.faults.evidence import delivered
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.steps import Kind, Message, Phase, Point


async def afterwards(trial: Trial, message: Message) -> None:
    await trial.feed_up_to(message.label)
    await trial.feed([message])
    copy = copy_of(trial, message.label)
    delivered = trial.watch.seen(Kind.DELIVER, message=copy.label)
    await trial.send(copy)
    await trial.until(delivered, f"a worker to get {copy.label}")
    trial.fire(f"{message.label} was sent again, as {copy.label}")


async def in_a_batch(trial: Trial, message: Message) -> None:
    await trial.feed_up_to(message.label)
    copy = copy_of(trial, message.label)
    delivered = trial.watch.seen(Kind.DELIVER, message=copy.label)
    await trial.send(message, copy)
    await trial.until(delivered, f"a worker to get {copy.label}")
    trial.fire(f"{message.label} was sent twice in one batch")


async def at_once(trial: Trial, at: Point) -> None:
    paused = await trial.pause(at)
    await overtake(trial, paused, copy_of(trial, at.message))
    trial.fire(f"{at.message} was sent again while worker {paused.worker} was busy with it")
    trial.mute(paused.worker, False)
    paused.resume()


def plan(baseline: Baseline) -> Iterator[Case]:
    needs_a_resend(baseline)
    for message in baseline.samples:
        yield Case(f"{message.label}/afterwards", partial(afterwards, message=message))
    for message in () if baseline.stage else baseline.kinds:
        yield Case(f"{message.label}/in-a-batch", partial(in_a_batch, message=message))
    for message in () if baseline.traits.ordered else baseline.kinds:
        for point in baseline.calls(message):
            if point.phase is Phase.BEFORE and point.message == message.label:
                yield Case(f"{point}/at-once", partial(at_once, at=point), workers=2)


FAULT = Fault(
    "duplicate", "The publisher sends a request again under a new broker id", plan, delivered("+1")
)

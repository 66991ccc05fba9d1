"""A dependency is slow, so a job outlasts its lease. The timer is real; the worker may extend it.

The lease and the job's duration are scaled down together, so that this takes seconds.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from ackcheck.fault_injection.common import each_kind
from ackcheck.fault_injection.long_job import long_job_cases
from ackcheck.fault_injection.timeout import timeout_cases
from ackcheck.harness.config.schema import placeholders_of
from ackcheck.harness.faults.evidence import shows
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.steps import Kind, Message, Point
from ackcheck.harness.ports.broker import Assigns

_LEASES_PER_JOB = 2.5
_LONGEST_UNSCALED = 15
_SHORTEST_GIVEN = 1
_ROUNDING = 0.5


async def slow_dependency(
    trial: Trial, at: Point, backlog: Sequence[Message], job: float, lease: float
) -> None:
    rival = await trial.start_worker()
    # So that one worker prefetches the whole backlog. A partition's owner must not be kept from it.
    trial.mute(rival, not (isinstance(trial.broker, Assigns) and trial.broker.traits.ordered))
    paused, slowed = await trial.pause(at, backlog), set[str]()
    trial.mute(rival, False)
    traits = trial.broker.traits
    # A consumer that sets its own lease may be told a short one, and not keep to it.
    if traits.shortest_lease is None and (kept := traits.lease or lease) > lease + _ROUNDING:
        if kept > _LONGEST_UNSCALED:
            raise NotApplicable(_unscaled(kept))
        job, lease = job * kept / lease, kept
    trial.fire(f"{at.source} takes {job:g} s to answer, and the lease is {lease:g} s")

    def is_next(point: Point) -> bool:
        entry = trial.ledger.entries.get(point.message)
        fresh = point.message not in slowed and (not entry or entry.stage == trial.stage)
        return fresh and point.name == at.name

    while paused.point:
        slowed.add(paused.point.message)
        await trial.waiter.pass_time(job)
        paused.resume()
        if job > lease or len(slowed) > len(backlog):
            return
        # No one job outlasts the lease, but those that wait behind it in a buffer may.
        paused = trial.aim.trap(is_next)
        await trial.aim.caught(paused)


async def on_the_clock(trial: Trial, at: Point, job: float) -> None:
    """A framework keeps its lease by the trial's clock, so nothing need be scaled."""
    await trial.start_worker()
    paused = await trial.pause(at)
    await trial.waiter.pass_time(job, lambda: not trial.waiter.quiet.moves)
    if not trial.waiter.quiet.moves:
        raise NotApplicable("no time can be skipped; wait for the lease with --real-time")
    trial.fire(f"{at.source} took {job:g} s to answer")
    paused.resume()


@each_kind
def plan(baseline: Baseline, message: Message) -> Iterator[Case]:
    calls = baseline.calls(message)
    if calls and baseline.consumer_at(calls[0]).is_called:
        yield from timeout_cases(baseline, message)
        return
    long_jobs = list(long_job_cases(baseline, message))
    try:
        yield from _lease_cases(baseline, message)
    except NotApplicable:
        if not long_jobs:
            raise
    yield from long_jobs


def _lease_cases(baseline: Baseline, message: Message) -> Iterator[Case]:
    real, calls = baseline.traits.lease, baseline.calls(message)
    if not calls:
        raise NotApplicable(
            "the consumer calls no provider, and uses no store that supports faults"
        )
    if not baseline.ack(message):
        raise NotApplicable("the consumer takes messages with auto-ack, so it holds no lease")
    duration = baseline.config.consumer.job_duration
    is_told = "lease" in placeholders_of(baseline.config.consumer)
    if baseline.traits.remedies and not (is_told or baseline.real_time):
        if not duration:
            raise NotApplicable("set consumer.job_duration, to hold a job against its lease")
        yield Case(str(calls[0]), partial(on_the_clock, at=calls[0], job=duration))
        return
    if real is None:
        raise NotApplicable("no timer takes a message from this consumer; set broker.lease")
    lease, shortest = real, baseline.traits.shortest_lease
    if shortest is None and is_told:
        shortest = _SHORTEST_GIVEN  # it sets its own lease, to what it is told
    if not baseline.real_time and shortest:
        lease = min(real, max(shortest, baseline.config.faults.slow_dependency.lease))
    elif not baseline.real_time and real > _LONGEST_UNSCALED:
        raise NotApplicable(_unscaled(real))
    job = lease * min(duration / real if duration else math.inf, _LEASES_PER_JOB)
    backlog = baseline.backlog(message, message.entity)
    story = partial(slow_dependency, at=calls[0], backlog=backlog, job=job, lease=lease)
    yield Case(str(calls[0]), story, lease=lease)


def _unscaled(lease: float) -> str:
    return (
        f"the consumer sets its own lease of {lease:g} s, which cannot be scaled down; have it "
        "take that from {lease} in consumer.env, or wait for it with --real-time"
    )


FAULT = Fault(
    "slow-dependency",
    "A job outlasts a real, short lease; the worker may extend it",
    plan,
    shows(Kind.HOLD),
    needs="a lease that a timer ends",
)

"""The lease runs out while the first worker is still busy, so two workers hold one message.

Either can win. The first worker's commit lands after its rival has finished, or while that rival,
a second worker or a sweeper, is between its read and its write.
"""

from collections.abc import Iterator
from functools import partial

from ackcheck.fault_injection.common import hand_to_rival
from ackcheck.harness.faults.evidence import shows, taken_back
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.steps import ANSWERS, Kind, Message, Phase, Point
from ackcheck.harness.ports.broker import LocksRows
from ackcheck.harness.runtime.pauses import Pause

_AT_A_STORE = (Kind.WRITE, Kind.COMMIT)


async def lease_expiry(trial: Trial, at: Point, holds_locks: bool) -> None:
    paused = await trial.pause(at)
    trial.mute(paused.worker)
    fault = f"the lease on {at.message} ran out while worker {paused.worker} was busy with it"
    await hand_to_rival(trial, paused.worker, at.message, fault, or_to_a_new_one=holds_locks)
    trial.mute(paused.worker, False)
    paused.resume()
    await trial.until_quiet()  # or luck decides if it learns of its loss before more is sent


async def first_wins(trial: Trial, at: Point) -> None:
    paused = await trial.pause(at)
    trial.mute(paused.worker)
    rival = trial.aim.trap_rival(paused, at.message)
    if isinstance(trial.broker, LocksRows) and await trial.broker.keep_lock(at.message):
        await _until_it_meets_the_lock(trial, trial.broker, at.message, rival)
    else:
        acked = trial.watch.seen(Kind.ACK, message=at.message, but=paused.worker)
        await hand_to_rival(trial, paused.worker, at.message, None, lambda: rival.caught)
        if acked() and not rival.caught:
            raise NotApplicable("the second worker does not read before it writes")
    if not rival.caught:
        rival.end()
    trial.fire(f"the lease on {at.message} ran out, and worker {paused.worker} finished first")
    finished = trial.watch.seen(*ANSWERS, message=at.message, worker=paused.worker)
    trial.mute(paused.worker, False)
    paused.resume()
    await trial.until_blocked(finished)
    rival.resume()


async def _until_it_meets_the_lock(
    trial: Trial, broker: LocksRows, label: str, rival: Pause
) -> None:
    """It waits there, passes the row over, or gets an error. Only a sweeper may take long."""
    await trial.expire_lease(label)
    polled, quiet = trial.watch.polled(), trial.waiter.quiet

    def has_met_it() -> bool:
        return quiet.now and (broker.is_asked() or bool(trial.broker.traits.reclaims and polled()))

    exited = trial.watch.seen(Kind.EXIT)
    await trial.waiter.wait(lambda: rival.caught or exited() or has_met_it())


def _starts_of_transactions(baseline: Baseline, message: Message) -> Iterator[Point]:
    begun = set[str]()
    for point in baseline.leased(message):
        if point.kind in _AT_A_STORE and point.phase is Phase.BEFORE and point.source not in begun:
            begun.add(point.source)
            yield point
        elif (point.kind, point.phase) == (Kind.COMMIT, Phase.AFTER):
            begun.discard(point.source)


def plan(baseline: Baseline) -> Iterator[Case]:
    leased = [point for message in baseline.samples for point in baseline.leased(message)]
    if not leased:
        raise NotApplicable("the consumer takes messages with auto-ack, so it holds no lease")
    for point in leased:
        if point.kind is not Kind.DELIVER:
            holds_locks = baseline.trace.is_in_a_transaction(point)
            story = partial(lease_expiry, at=point, holds_locks=holds_locks)
            # A rival that started mid-job could wait for those locks.
            yield Case(str(point), story, workers=2 if holds_locks else 1)
    has_claims = baseline.traits.lease or not baseline.traits.reclaims
    for message in baseline.kinds:
        points = list(_starts_of_transactions(baseline, message))
        if baseline.offers(LocksRows) and has_claims and not baseline.config.broker.expire:
            points += filter(None, [baseline.ack(message)])
        for point in points:
            yield Case(f"{point}/first-wins", partial(first_wins, at=point), workers=2)


FAULT = Fault(
    "lease-expiry",
    "The lease is lost mid-job, and a second worker gets the same message",
    plan,
    lambda events: taken_back(events) or shows(Kind.LEASE_LOST)(events),
)

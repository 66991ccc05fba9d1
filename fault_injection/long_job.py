"""Part of `slow-dependency`: a job keeps its worker from talking to the broker, which drops it.

The timer is RabbitMQ's heartbeat or Kafka's poll interval. Every attempt at the job takes as long,
so the message is finished only by an attempt that finds its work done.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ackcheck.harness.config.schema import placeholders_of
from ackcheck.harness.faults.plan import Baseline, Case
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import Inconclusive, NotApplicable
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.results import Finding, FindingKind
from ackcheck.harness.model.steps import EFFECTS, Kind, Message, Point
from ackcheck.harness.model.traits import BusyTimer
from ackcheck.harness.ports.broker import Heartbeats
from ackcheck.harness.runtime.pauses import Pause

_LONGEST_WAIT = 300
"""For a timer that the client sets itself, where the clock cannot move. It is Kafka's default."""
_LATE, _LATE_SHARE = 5, 0.05
"""A timer may go off so many seconds late and, after a skip, by a share of its length."""


async def long_job(trial: Trial, at: Point, timer: BusyTimer, longest: float) -> None:
    await trial.start_worker()
    first = await trial.pause(at)
    timer = trial.broker.traits.busy_timer or timer
    if timer.soonest > longest and not trial.waiter.quiet.moves:
        raise NotApplicable(
            f"the consumer sets its own {timer.name} of {timer.setting:g} s, which is too long to "
            "wait for without --real-time"
        )
    await trial.until_quiet()
    second = trial.aim.trap(lambda point: replace(point, nth=at.nth) == at)
    trial.fire(f"the job for {at.message} outlasts the {timer.name} of {timer.setting:g} s")
    if not await _is_dropped(trial, first, timer, retry=second):
        second.resume()
        first.resume()
        return
    await trial.until_blocked(lambda: second.caught or trial.ledger.entries[at.message].settled)
    first.resume()
    await trial.until_blocked(lambda: False)
    if await trial.aim.caught(second):
        await trial.broker.expire_lease(at.message)
        await _is_dropped(trial, second, timer)
        second.resume()


async def _is_dropped(
    trial: Trial, paused: Pause, timer: BusyTimer, retry: Pause | None = None
) -> bool:
    """Keep a worker waiting until it has lost its message, or it is clear that it will not."""
    assert paused.point
    broker, entry = trial.broker, trial.ledger.entries[paused.point.message]
    lost = trial.watch.seen(Kind.LEASE_LOST, message=entry.label, worker=paused.worker)
    gave_up = trial.watch.seen(Kind.NACK, Kind.REJECT, Kind.EXIT, worker=paused.worker)
    heard = broker.expect_heartbeats(paused.worker) if isinstance(broker, Heartbeats) else None
    if entry.holder != paused.worker:
        return not entry.settled

    def is_decided() -> object:
        return lost() or entry.settled or (heard and heard())

    def has_given_up() -> object:
        return gave_up() or (retry and retry.worker == paused.worker)

    began = trial.waiter.moment().now
    longest = (timer.latest * (1 + _LATE_SHARE) + _LATE) * (2 if heard else 1)
    await trial.waiter.pass_time(longest, lambda: is_decided() or has_given_up())
    if is_decided():
        return bool(lost())
    if has_given_up():
        waited = trial.waiter.moment().now - began
        raise NotApplicable(
            f"the worker stops waiting for {paused.point.source} after about "
            f"{waited:.0f} s, before its {timer.name} of {timer.setting:g} s runs "
            "out. Shorten that timer for the test, as the broker's page of the manual shows"
        )
    if heard:
        raise Inconclusive("the broker neither heard from the worker nor dropped it")
    return False


def never_finishes(
    events: Sequence[Event], label: str, work: Sequence[Event], advice: str
) -> list[Finding]:
    """An attempt that began after two were dropped, and one had ended, did the whole job again."""
    ended = next((n for n, event in enumerate(events) if event.kind is Kind.RELEASE), len(events))
    deliveries = [n for n, e in enumerate(events) if e.kind is Kind.DELIVER and label in e.messages]
    last = next((n for n in deliveries[2:] if n > ended), None)
    if last is None:
        return []
    again = [e for e in work_of(events[last:], label) if e.worker == events[last].worker]
    kinds = {event.kind for event in work}
    if sum(event.kind in kinds for event in again) < len(work):
        return []
    summary = f"{label} can never be finished"
    return [Finding(kind=FindingKind.UNBOUNDED, state=None, summary=summary, message=advice)]


def work_of(events: Sequence[Event], label: str) -> list[Event]:
    """A call that a provider deduplicates takes the job as long to reach as any other."""
    own = (event for event in events if event.kind in EFFECTS and label in event.messages)
    return [event for event in own if event.effective or event.kind is Kind.CALL]


def long_job_cases(baseline: Baseline, message: Message) -> Iterator[Case]:
    timer, duration = baseline.traits.busy_timer, baseline.config.consumer.job_duration
    points = [point for point in baseline.calls(message) if point in baseline.leased(message)]
    if not (timer and duration and duration > timer.soonest and points):
        return
    at = next((point for point in points if point.kind is Kind.CALL), points[0])
    longest = math.inf if baseline.real_time else _LONGEST_WAIT
    case = Case(f"{at}/{timer.name}", partial(long_job, at=at, timer=timer, longest=longest))
    short = min(timer.soonest, baseline.config.faults.slow_dependency.lease)
    if baseline.real_time:
        pass
    elif baseline.offers(Heartbeats):
        case = replace(case, heartbeat=math.ceil(short * timer.setting / timer.soonest))
    elif "lease" in placeholders_of(baseline.config.consumer):
        case = replace(case, lease=short)
    if duration > timer.latest:
        effects = work_of(baseline.clean.events, message.label)
        work = [event for event in effects if event.kind is Kind.CALL] or effects
        advice = (
            f"A job of {duration:g} s keeps its worker from the broker for longer than the "
            f"{timer.name} of {timer.setting:g} s allows, so each attempt loses the message and "
            f"the next does it all again. Run the job on another thread, or raise the {timer.name}."
        )
        findings = partial(never_finishes, label=message.label, work=work, advice=advice)
        case = replace(case, findings=findings)
    yield case

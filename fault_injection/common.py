"""Parts of a story that several faults tell."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ackcheck.harness.faults.plan import THEN, Baseline, Case, Story
from ackcheck.harness.faults.samples import without_ids
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.ledger import Status
from ackcheck.harness.model.steps import ANSWERS, Kind, Message, Point, Read, Refusal
from ackcheck.harness.model.trace import Trace
from ackcheck.harness.ports.broker import Assigns
from ackcheck.harness.runtime.pauses import Pause
from ackcheck.harness.runtime.waiting import Condition

NO_POINTS = (
    "the consumer takes messages with auto-ack, and ackcheck sees no call or write of its jobs"
)
NO_CALLS = "the consumer calls no provider, and uses no store that supports faults"


def each_kind(
    plan: Callable[[Baseline, Message], Iterable[Case]],
) -> Callable[[Baseline], Iterable[Case]]:
    """Plan for one message of each kind. The fault applies if it does to any of them."""

    def plan_all(baseline: Baseline) -> list[Case]:
        cases, reasons = list[Case](), []
        for message in baseline.kinds:
            try:
                cases += list(plan(baseline, message))
            except NotApplicable as reason:
                reasons.append(reason)
        if reasons and not cases:
            raise reasons[0]
        return cases

    return plan_all


def mid_job(baseline: Baseline, message: Message) -> list[Point]:
    """Its points with none of its work done, and with all of it."""
    if points := baseline.mid_job(message):
        return points
    raise NotApplicable(NO_POINTS)


def one_for_each_target(baseline: Baseline, points: Iterable[Point]) -> list[Point]:
    """For each store, route and queue, the first step that changed something, or else the first."""
    chosen: dict[tuple[str, str], Point] = {}
    for point in sorted(points, key=lambda point: not baseline.trace.step(point).effective):
        detail = baseline.trace.step(point).detail
        target = without_ids(detail) if point.kind in (Kind.CALL, Kind.PUBLISH) else ""
        chosen.setdefault((point.source, target), point)
    return list(chosen.values())


def needs_a_retry(baseline: Baseline) -> None:
    if baseline.config.broker.max_attempts == 1:
        raise NotApplicable("with max_attempts = 1 the broker retries nothing")


async def refuse(trial: Trial, at: Point, refusal: Refusal, what: str) -> None:
    paused = await trial.pause(at)
    trial.fire(what)
    paused.fail(refusal)


async def refuse_read(trial: Trial, read: Read, refusals: int) -> None:
    """Run until the first of so many is refused."""
    await trial.feed_up_to(read.message)
    struck = trial.aim.refuse_reads(read, refusals)
    while trial.unsent and not struck():
        await trial.send(trial.unsent[0])
        await trial.waiter.wait(lambda: struck() or trial.waiter.ready_for_more(aiming=True))
    await trial.waiter.wait(lambda: struck() or trial.waiter.at_rest())
    if not struck():
        raise NotApplicable(f"the job did not read {read.source} in that way this time")


def kinds_of_read(baseline: Baseline) -> Iterator[tuple[str, Read]]:
    """Each kind of read once, in the job with the most effects that makes it."""
    labels, counts = {message.label for message in baseline.messages}, Counter[str]()
    tried = set[tuple[str, str]]()
    places = {message.label: place for place, message in enumerate(baseline.kinds)}
    for read in sorted(baseline.reads, key=lambda read: places.get(read.message, len(places))):
        if read.message in labels and (read.source, read.shape) not in tried:
            tried.add((read.source, read.shape))
            counts[name := f"{read.message}/before-read-{read.source}"] += 1
            yield name + (f"-{counts[name]}" if counts[name] > 1 else ""), read


def copy_of(trial: Trial, label: str) -> Message:
    """What a publisher sends when it is not sure that the broker got the first."""
    return replace(as_sent(trial, label), label=f"{label}+1")


def as_sent(trial: Trial, label: str) -> Message:
    if message := trial.known.get(label):
        return message
    raise NotApplicable(
        "the broker copies each message to this stage and another, so that stage's trials "
        "test this one too"
    )


def needs_a_resend(baseline: Baseline) -> None:
    if baseline.stage and baseline.traits.atomic_publish:
        raise NotApplicable(
            "the stage before publishes in a transaction, so a duplicate can only be one that it "
            "sends itself, and its own trials show those"
        )


async def overtake(trial: Trial, paused: Pause, later: Message) -> None:
    """Send a message, and let it finish while a worker is paused. That worker is left muted."""
    trial.mute(paused.worker)
    taken = trial.watch.seen(Kind.DELIVER, message=later.label)
    rival = trial.watch.seen(Kind.DELIVER, message=later.label, but=paused.worker)
    finished = trial.watch.seen(*ANSWERS, message=later.label)
    await trial.send(later)
    if later.label not in trial.ledger.entries:
        raise NotApplicable(f"only the worker that is paused could publish {later.label}")
    broker = trial.broker
    if not (isinstance(broker, Assigns) and broker.takers(later.label) == {paused.worker}):
        await trial.until(taken, f"a worker to get {later.label}")
    if not rival():
        trial.mute(paused.worker, False)
    await trial.until_blocked(finished)
    if rival() and not finished():
        await trial.stay_in_call(paused)  # a lock that keeps the rival out may end meanwhile
        await trial.until_blocked(finished)
    if not rival() and not finished():
        raise NotApplicable(
            "the broker gives both messages to one worker, which takes them in turn"
        )
    await trial.until_quiet()


async def pause_ahead_of(trial: Trial, at: Point, later: Message) -> Pause:
    """Run up to a point, with `later` still to be sent."""
    await feed_between(trial, at.message, later)
    paused = await trial.pause(at)
    if all(message.label != later.label for message in trial.unsent):
        raise NotApplicable(f"the consumer waits for {later.label} before it works on {at.message}")
    return paused


async def feed_between(trial: Trial, first: str, later: Message) -> None:
    """Send all that comes before `later`, but for `first` and the rest of its entity."""
    await trial.feed_up_to(first)
    entity, labels = trial.messages[first].entity, [message.label for message in trial.unsent]
    await trial.feed(m for m in trial.unsent[: labels.index(later.label)] if m.entity != entity)


async def hand_to_rival(
    trial: Trial,
    worker: int,
    label: str,
    fault: str | None,
    enough: Condition = lambda: False,
    or_to_a_new_one: bool = False,
) -> None:
    """End a muted worker's lease, and let another do the job, or as much of it as it can.

    Some look for expired claims only as they start, which is what `or_to_a_new_one` is for.
    """
    taken = trial.watch.seen(Kind.DELIVER, message=label, but=worker)
    settled = trial.watch.seen(*ANSWERS, message=label, but=worker)
    parked = trial.watch.seen(Kind.DEAD_LETTER, message=label)
    lost = trial.watch.seen(Kind.LEASE_LOST, message=label)

    def handed_over() -> bool:
        """A rival that keeps its own offsets may pass the message over, and never be given it."""
        return bool(taken() or (lost() and settled()))

    def acked() -> bool:
        return trial.ledger.entries[label].status is Status.ACKED and not handed_over()

    def is_over() -> bool:
        return bool(handed_over() or parked() or acked() or enough())

    async def a_new_one_takes_it() -> bool:
        await trial.start_worker()
        return await trial.waiter.wait(is_over)

    await trial.expire_lease(label)
    if trial.workers == [worker]:
        await trial.start_worker()
    if trial.broker.traits.reclaims:
        await trial.until(is_over, f"a second worker to get {label}")
    elif not (await trial.waiter.wait(is_over) or (or_to_a_new_one and await a_new_one_takes_it())):
        raise NotApplicable(
            "no worker took over the expired claim in all the time that it was given"
        )
    if acked():
        raise NotApplicable(
            "the worker acks without waiting for its job, so it had no lease to lose"
        )
    if fault:
        trial.fire(fault)
    await trial.until_blocked(lambda: settled() or parked() or enough())


async def crash_at(trial: Trial, paused: Pause, between: str) -> None:
    paused.is_final = True
    await trial.until_quiet()  # its other threads get as far as they can, the same in every run
    trial.fire(f"SIGKILL at {paused.point}")
    await trial.kill(paused.worker, f"killed {between}")


def crashes_in_recovery(case: Case, events: Sequence[Event]) -> Iterator[Case]:
    """The same trial again, with a crash at each point that its message reached afterwards."""
    last = max(index for index, event in enumerate(events) if event.kind is Kind.FAULT)
    struck = next(event for event in reversed(events[:last]) if event.kind is Kind.HOLD)
    earlier = [event for event in events[:last] if event.kind is Kind.ENQUEUE]
    trace = Trace(e for e in (*earlier, *events[last:]) if e.refusal is not Refusal.DOWN)
    for job in dict.fromkeys(map(trace.job_of, struck.messages)):
        for at in trace.points(job):
            story = partial(_then_crash, first=case.story, at=at, between=trace.between(at))
            yield replace(case, name=f"{case.name}{THEN}{at}", story=story)


async def _then_crash(trial: Trial, first: Story, at: Point, between: str) -> None:
    paused = trial.aim.trap(at.__eq__)
    await first(trial)
    await trial.aim.reach(paused, at)
    await crash_at(trial, paused, between)

"""Part of `slow-dependency`: a function or a push endpoint runs out of time.

Neither can extend its lease, so no timer is waited for: its time is up as soon as it is paused.
Lambda then kills the function. An endpoint works on, unheard, while its message is sent again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ackcheck.fault_injection.long_job import never_finishes, work_of
from ackcheck.harness.config.players import LambdaConfig
from ackcheck.harness.faults.plan import Baseline, Case
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.results import Finding, FindingKind
from ackcheck.harness.model.steps import ANSWERS, EFFECTS, Kind, Message, Phase, Point
from ackcheck.harness.runtime.pauses import Pause


async def timeout(trial: Trial, at: Point) -> None:
    paused = await trial.pause(at)
    answered = trial.watch.seen(*ANSWERS, Kind.DEAD_LETTER, message=at.message)
    await _run_out_of_time(trial, paused)
    await trial.until_blocked(answered)
    paused.resume()


async def mid_batch(trial: Trial, at: Point, backlog: Sequence[Message], warning: str) -> None:
    """The first message of a batch is done, and time is up during a later one."""
    if warning:
        trial.warn(warning)
    first, later = await trial.pause(at, backlog), {message.label for message in backlog}
    paused = trial.aim.trap(lambda point: point.message in later and point.kind in EFFECTS)
    first.resume()
    if not await trial.aim.caught(paused) or not trial.ledger.in_hand(at.message, paused.worker):
        raise NotApplicable("no step of a later message was seen in the same batch")
    await _run_out_of_time(trial, paused)


async def every_time(trial: Trial, at: Point) -> None:
    """Two attempts run out of time, and only then does either get its answer."""
    await trial.start_worker()
    first = await trial.pause(at)
    second = trial.aim.trap(lambda point: replace(point, nth=at.nth) == at)
    trial.mute(first.worker)
    await _run_out_of_time(trial, first)
    await trial.until_blocked(lambda: second.caught or trial.ledger.entries[at.message].settled)
    trial.mute(first.worker, False)
    first.resume()
    await trial.until_blocked(lambda: False)
    if await trial.aim.caught(second):
        await _run_out_of_time(trial, second)
        second.resume()


async def _run_out_of_time(trial: Trial, paused: Pause) -> None:
    await trial.until_quiet()
    lost = trial.watch.seen(Kind.LEASE_LOST, Kind.EXIT, worker=paused.worker)
    if not await trial.time_out(paused.worker):
        raise NotApplicable("the worker answers before it does this, so it cannot time out here")
    await trial.until(lost, f"worker {paused.worker} to run out of time")
    trial.fire(f"worker {paused.worker} ran out of time at {paused.point}")


def _killed_each_time(events: Sequence[Event], label: str, advice: str) -> list[Finding]:
    """A function is killed where it is, so what it is given next starts with nothing done."""
    kill = next(number for number, event in enumerate(events) if event.kind is Kind.SIGNAL)
    if not any(event.kind is Kind.CALL for event in work_of(events[kill:], label)):
        return []
    summary = f"{label} can never be finished"
    return [Finding(kind=FindingKind.UNBOUNDED, state=None, summary=summary, message=advice)]


def _too_many(function: LambdaConfig, duration: float) -> str:
    if not duration <= function.timeout < duration * function.batch_size:
        return ""
    return (
        f"a full batch of {function.batch_size} jobs of {duration:g} s, done one after another, "
        f"does not fit in the timeout of {function.timeout:g} s. Lower lambda.batch_size"
    )


def timeout_cases(baseline: Baseline, message: Message) -> Iterator[Case]:
    calls = baseline.calls(message)
    slow = [point for point in calls if point.kind is Kind.CALL] or calls
    at = next((point for point in slow if point.phase is Phase.AFTER), slow[0])
    consumer = baseline.consumer_at(at)
    function, duration = consumer.lambda_, consumer.job_duration
    limit = function.timeout if function else baseline.traits.lease
    name = "lambda.timeout" if function else "broker.lease"
    case = Case(f"{at}/timeout", partial(timeout, at=at))
    if duration and limit and duration > limit:
        advice = (
            f"A job of {duration:g} s does not fit in {limit:g} s, so each attempt times out and "
            f"the next does it all again. Raise {name}, or split the job."
        )
        if function:
            findings = partial(_killed_each_time, label=message.label, advice=advice)
            case = replace(case, findings=findings)
        else:
            work = work_of(baseline.clean.events, message.label)
            work = [event for event in work if event.kind is Kind.CALL] or work
            findings = partial(never_finishes, label=message.label, work=work, advice=advice)
            yield Case(f"{slow[0]}/every-time", partial(every_time, at=slow[0]), findings=findings)
    yield case
    if (
        function
        and function.batch_size > 1
        and (backlog := baseline.backlog(message, message.entity))
    ):
        warning = _too_many(function, duration) if duration else ""
        story = partial(mid_batch, at=calls[0], backlog=backlog, warning=warning)
        yield Case(f"{message.label}/mid-batch", story)

"""A deploy stops a worker in the middle of a slow job: SIGTERM, a grace period, then SIGKILL."""

from collections.abc import Iterator, Sequence
from functools import partial

from ackcheck.fault_injection.common import each_kind, mid_job
from ackcheck.harness.faults.evidence import shows
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.steps import Kind, Message, Point


async def deploy(trial: Trial, at: Point, backlog: Sequence[Message], grace: float) -> None:
    paused = await trial.pause(at, backlog)
    await trial.until_quiet()  # or the signal would hit its other jobs at a point left to luck
    trial.fire(f"SIGTERM while worker {paused.worker} was busy with {at.message}")
    gone = trial.dismiss(paused.worker, "told to stop (SIGTERM)")
    slow = min(trial.waiter.timing.linger, grace / 2)
    await trial.waiter.wait(gone, slow)
    paused.resume()
    if not await trial.waiter.wait(gone, grace - slow):
        await trial.kill(paused.worker, f"killed, as it had not stopped after {grace:g} s")
    await trial.start_worker()


@each_kind
def plan(baseline: Baseline, message: Message) -> Iterator[Case]:
    backlog = baseline.backlog(message, message.entity)
    grace = baseline.config.faults.deploy.grace
    for point in mid_job(baseline, message):
        yield Case(str(point), partial(deploy, at=point, backlog=backlog, grace=grace))


FAULT = Fault(
    "deploy", "SIGTERM mid-job, and SIGKILL after a grace period", plan, shows(Kind.SIGNAL)
)

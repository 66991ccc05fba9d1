"""A worker joins or leaves while another is in the middle of a batch, and the work is shared anew.

On a plain queue there is no group to rebalance: the newcomer starts up beside unfinished work,
and what a leaver had in hand goes back to the others.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ackcheck.fault_injection.common import each_kind, mid_job
from ackcheck.harness.faults.evidence import shows
from ackcheck.harness.faults.plan import Baseline, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.steps import Kind, Message, Point


async def join(trial: Trial, at: Point, batch: Sequence[Message]) -> None:
    paused = await trial.pause(at, batch)
    rebalancing = trial.watch.seen(Kind.REBALANCE)
    await trial.start_worker(wait=False)
    await trial.until(lambda: rebalancing() or trial.all_listening(), "the new worker to join")
    if not rebalancing():
        await trial.until_quiet()
    trial.fire(f"a worker joined while worker {paused.worker} was busy with {at.message}")
    paused.resume()


async def leave(trial: Trial, at: Point, batch: Sequence[Message]) -> None:
    paused = await trial.pause(at, batch)
    rebalancing = trial.watch.seen(Kind.REBALANCE)
    trial.fire(f"worker {paused.worker} was told to leave while it was busy with {at.message}")
    gone = trial.dismiss(paused.worker, "told to leave (SIGTERM)")
    await trial.until_blocked(lambda: gone() or rebalancing())
    paused.resume()
    if not await trial.waiter.wait(gone, trial.waiter.patience):
        await trial.kill(paused.worker, "killed, as it had not left")


@each_kind
def plan(baseline: Baseline, message: Message) -> Iterator[Case]:
    at = mid_job(baseline, message)[-1]
    batch = baseline.backlog(message, message.entity)
    yield Case(f"{message.label}/join", partial(join, at=at, batch=batch))
    yield Case(f"{message.label}/leave", partial(leave, at=at, batch=batch), workers=2)


FAULT = Fault(
    "rebalance", "A worker joins or leaves in the middle of a batch", plan, shows(Kind.HOLD)
)

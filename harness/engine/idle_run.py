"""Runs the workers with no messages, to learn what they write and call by themselves."""

from dataclasses import replace

from ackcheck.harness.control.timing import Timing
from ackcheck.harness.engine.launcher import Launcher, Unfinished
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.learn.idle import Idle, learn_idle
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.observation import State
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.waiting import Ended, WaitOptions


async def idle_run(launcher: Launcher, timing: Timing) -> Idle:
    """An hour after a deploy, and longer after a crash, so that a count of turns comes out apart.

    If that fails, nothing is left out.
    """
    looks: list[State] = []
    try:
        async with launcher.open(WaitOptions(timing, clean=True)) as (environment, trial):
            reader, waiter = replace(environment, keeps_fading=True), trial.waiter
            await trial.start_consumers()
            await waiter.wait(lambda: waiter.quiet.now, timing.quiet)
            looks.append(await reader.initial_state())
            for politely, share in ((True, 1 / 2), (False, 3 / 4)):
                await _replace_workers(environment, trial, politely)
                await waiter.pass_time(thresholds.LATER * share, lambda: not waiter.quiet.moves)
                await waiter.pass_time(0 if waiter.quiet.moves else waiter.patience * share)
                looks.append(await reader.initial_state())
    except (Unfinished, Ended):
        return Idle()
    return learn_idle(launcher.config, looks)


async def _replace_workers(environment: Environment, trial: Trial, politely: bool) -> None:
    for worker in environment.supervisor.live:
        gone = trial.dismiss(worker.number, "deploy") if politely else None
        if gone and await trial.waiter.wait(gone, trial.waiter.patience):
            await trial.start_consumers()
        else:
            worker.leaving = False
            await trial.kill(worker.number, "killed while idle")

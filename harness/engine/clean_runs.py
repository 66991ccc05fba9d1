"""Runs a config without faults, to learn what it does, how long it takes and what it leaves."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ackcheck.harness.checks.repeats import repeated_effects
from ackcheck.harness.checks.verdict import unfinished
from ackcheck.harness.config.schema import consumers_of
from ackcheck.harness.control.timing import Timing, learn
from ackcheck.harness.engine.idle_run import idle_run
from ackcheck.harness.engine.launcher import Launcher
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.learn.background import StateLearner, StepLearner
from ackcheck.harness.learn.clean_run import (
    AHEAD,
    STEP_DELAY,
    STEPS_DELAYED,
    CleanRun,
    Moved,
    Variation,
    moves,
    start_of,
)
from ackcheck.harness.learn.commits import Count, between_commits
from ackcheck.harness.learn.profile import Profile
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.observation import Observation, narrowed, same_state
from ackcheck.harness.model.steps import EFFECTS, Kind, Phase
from ackcheck.harness.ports.service import MakesUpStatus
from ackcheck.harness.ports.store import Counts
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.waiting import Ended, WaitOptions

_LONGEST_BETWEEN_GLANCES = 1


async def first_clean_run(launcher: Launcher) -> tuple[CleanRun, Timing]:
    """One that took background work for a job's is run again, once that is known."""
    steps = StepLearner()
    run, timing = await _watched_run(launcher, steps)
    stirred = bool(steps.suspects or launcher.background.steps)
    if timing is None:
        return run, Timing()
    if stirred or run.at_rest or run.wrote_at_start:
        launcher.idle = await idle_run(launcher, timing)
    if run.at_rest:
        deliveries = sum(len(e.messages) for e in run.seen.events if e.kind is Kind.DELIVER)
        launcher.idle = launcher.idle.counting(run.at_rest.state, run.seen.state, deliveries)
    if stirred or launcher.idle.rows:
        run, timing = await _watched_run(launcher, None)
    return run, timing or Timing()


async def _watched_run(
    launcher: Launcher, steps: StepLearner | None
) -> tuple[CleanRun, Timing | None]:
    """A run that went wrong has no timing."""
    config, options = launcher.config, WaitOptions(Timing(), True, thresholds.QUIET_MARGIN)
    async with launcher.open(options, learner=steps) as (environment, trial):

        def has_repeated(run: CleanRun) -> bool:
            """What recurs by itself may be a heartbeat."""
            if steps and steps.suspects:
                return False
            return bool(repeated_effects(Profile.of(config), run.initial, run.seen))

        take_stock = await run_clean(launcher, environment, trial, has_repeated=has_repeated)
        run = await take_stock()
        await launcher.look_for_sharing(environment)
        if unfinished(config, run.seen.events) or has_repeated(run):
            return run, None
        states = StateLearner(run.seen.state)
        at_rest = await _wait_for_late_work(environment, trial, states) or run.seen
        if steps:
            steps.work_is_over()
        if trial.waiter.quiet.moves or states.any_change or (steps and steps.suspects):
            await _watch_later_work(environment, trial, states)
        launcher.why_still = environment.journal.why_still
        launcher.destinations = set(await environment.publications())
        if steps:
            launcher.background = steps.learned()
        await environment.supervisor.stop()
        run = await take_stock()
        run = replace(run, seen=run.seen.after(at_rest))
        stepped = environment.journal.ledger.last_activity > at_rest.seconds
        if stepped or launcher.background.steps or not same_state(at_rest.state, run.seen.state):
            run = replace(run, at_rest=at_rest)
        return run, learn(at_rest.events, states.last_change())


async def varied_run(launcher: Launcher, first: CleanRun, timing: Timing) -> CleanRun:
    """On another day, with slower steps, and with each counter starting elsewhere."""
    ahead, moved = AHEAD if launcher.can_move_the_clock else 0, list[Moved]()
    rows = sum(len(each.rows) for each in narrowed(first.seen.state, first.initial)[0].values())
    async with launcher.open(WaitOptions(timing, clean=True), ahead=ahead) as (environment, trial):

        async def move(*sources: object, names_rows: bool = True) -> None:
            for source in (each for each in sources if isinstance(each, Counts)):
                counters = dict(await source.counters())
                for each in () if names_rows else moved:
                    counters.pop(each.name, None)
                own = moves(counters, rows, moved, names_rows)
                await source.move_counters({each.name: start_of(each) for each in own})
                moved.extend(own)

        if ahead:
            _delay_steps(environment, trial)
        await move(environment.broker, names_rows=False)

        async def started() -> None:
            """A worker may make its own tables as it starts, the queue's too."""
            await move(environment.broker, names_rows=False)
            await move(*environment.stores.values())

        take_stock = await run_clean(launcher, environment, trial, started)
        run = await _ended_like(first, environment, trial, take_stock)
        return replace(run, variation=Variation(ahead, moved))


async def plain_run(launcher: Launcher, first: CleanRun, timing: Timing) -> CleanRun:
    async with launcher.open(WaitOptions(timing, clean=True)) as (environment, trial):
        take_stock = await run_clean(launcher, environment, trial)
        return await _ended_like(first, environment, trial, take_stock)


async def let_time_pass_as_in(
    first: CleanRun, environment: Environment, trial: Trial
) -> Observation | None:
    """And stop the workers. Returns the run as it was at rest, if it went on after that."""
    at_rest = first.at_rest and await environment.glance()
    if at_rest and not unfinished(environment.config, at_rest.events):
        with suppress(Ended):
            await trial.waiter.let_all_happen()
    await environment.supervisor.stop()
    return at_rest


async def _ended_like(
    first: CleanRun,
    environment: Environment,
    trial: Trial,
    take_stock: Callable[[], Awaitable[CleanRun]],
) -> CleanRun:
    at_rest = await let_time_pass_as_in(first, environment, trial)
    run = await take_stock()
    return replace(run, seen=run.seen.after(at_rest), at_rest=at_rest) if at_rest else run


def _delay_steps(environment: Environment, trial: Trial) -> None:
    """So that a duration which a job measures comes out longer than it ever would."""
    functions = (each.lambda_ for each in consumers_of(environment.config).values())
    limits = [environment.broker.traits.lease, *(each and each.timeout for each in functions)]
    most = min([STEPS_DELAYED, *(limit // 4 for limit in limits if limit)])
    delayed = Counter[Sequence[str]]()

    async def delay(kind: Kind, phase: Phase, labels: Sequence[str]) -> None:
        is_due = labels and kind in EFFECTS and phase is Phase.BEFORE and delayed[labels] < most
        if is_due and trial.waiter.quiet.moves and not environment.clock.admit():
            delayed[labels] += 1
            await environment.clock.skip(STEP_DELAY)

    environment.gate.at_points.append(delay)


async def run_clean(
    launcher: Launcher,
    environment: Environment,
    trial: Trial,
    started: Callable[[], Awaitable[None]] | None = None,
    has_repeated: Callable[[CleanRun], bool] = lambda run: False,
) -> Callable[[], Awaitable[CleanRun]]:
    """Send every message. Returns the way to take stock, now or later."""
    gate, at_start = environment.gate, None
    initial, tables = await environment.initial_state(), await environment.digests()
    fakes = [each for each in environment.services.values() if isinstance(each, MakesUpStatus)]

    counts = list[Count]()

    async def count(kind: Kind, phase: Phase, labels: Sequence[str]) -> None:
        counts.append((kind, labels, environment.clock.commits))

    if any(store.kind == "sqlite" for store in environment.config.stores.values()):
        gate.at_points.append(count)

    def stock_of(seen: Observation, digests: Mapping[tuple[str, str], str]) -> CleanRun:
        return CleanRun(
            seen=seen,
            initial=initial,
            written=frozenset(t for t in digests if digests[t] != tables.get(t, "")),
            touched=frozenset().union(*(port.touched for port in gate.ports.values())),
            untapped={n: s.unobserved for n, s in environment.stores.items() if s.unobserved},
            traits=environment.broker.traits,
            broker=type(environment.broker),
            output=environment.supervisor.output(),
            seconds=environment.clock.timers.real(),
            background=launcher.background,
            captured=dict(gate.journal.captured),
            processes=environment.clock.threads(),
            reads=tuple(gate.reads.seen),
            commits=between_commits(counts),
            wrote_at_start=bool(at_start and not same_state(initial, at_start.state)),
            made_up=[call for fake in fakes for call in fake.made_up],
        )

    async def take_stock() -> CleanRun:
        digests = await environment.digests()
        run = stock_of(await environment.observe(), digests)
        return replace(run, names=await environment.names())

    with suppress(Ended):
        await trial.start_consumers()
        await trial.waiter.wait(lambda: trial.waiter.quiet.now, thresholds.QUIET_MARGIN)
        at_start = await environment.glance() if gate.learning.is_on else None
        if started:
            await started()
        for message in trial.unsent[:-1][: thresholds.MESSAGES_PAUSED_AFTER]:
            await trial.feed([message])
            most = gate.journal.ledger.most_delivered
            seen = await environment.glance() if most and most.deliveries > 1 else None
            if seen and has_repeated(stock_of(seen, {})):
                raise Ended
        await trial.finish()
    return take_stock


async def _wait_for_late_work(
    environment: Environment, trial: Trial, states: StateLearner
) -> Observation | None:
    """For patience. No tap sees a write to some stores, so the state itself is watched."""
    patience, now, latest = environment.config.run.patience, environment.journal.now, None
    interval = thresholds.QUIET_MARGIN
    end = now() + thresholds.PATIENCES_WITHOUT_PROGRESS * patience
    with suppress(Ended):
        while now() < min(end, environment.journal.ledger.last_activity + patience):
            await trial.waiter.pass_time(interval)
            await trial.waiter.wait(lambda: trial.waiter.quiet.now, math.inf)
            if latest := await environment.glance():
                states.saw(latest.state, now())
            interval = min(1.5 * interval, _LONGEST_BETWEEN_GLANCES)
    return latest


async def _watch_later_work(environment: Environment, trial: Trial, states: StateLearner) -> None:
    """In two halves, as what changes in both never stops."""
    waiter = trial.waiter
    with suppress(Ended):
        for _ in range(2):
            await waiter.pass_time(thresholds.LATER / 2, lambda: not waiter.quiet.moves)
            await waiter.pass_time(0 if waiter.quiet.moves else waiter.patience / 2)
            await waiter.rest()
            if latest := await environment.glance():
                states.saw(latest.state)

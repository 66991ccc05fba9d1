"""Sets up and takes down one run of a config, and says why if it breaks off."""

import asyncio
import itertools
import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from ackcheck.harness.checks.verdict import Judgement
from ackcheck.harness.config.files import with_files, without_files
from ackcheck.harness.config.schema import (
    Config,
    files_state,
    folder_of,
    messages_of,
    with_messages,
)
from ackcheck.harness.config.sharing import has_own_store, shares_channels, shares_state
from ackcheck.harness.control.timing import Timing
from ackcheck.harness.engine.rig import Rig
from ackcheck.harness.faults.plan import Case
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.learn.background import Background, StepLearner
from ackcheck.harness.learn.idle import Idle
from ackcheck.harness.model.errors import Inconclusive, NotApplicable
from ackcheck.harness.model.observation import Observation
from ackcheck.harness.model.results import Verdict
from ackcheck.harness.model.seeds import Seeds
from ackcheck.harness.model.steps import Message
from ackcheck.harness.ports.infrastructure import Infrastructure, Namespace, prefix_of
from ackcheck.harness.ports.lease_timer import LeaseTimer
from ackcheck.harness.runtime.environment import Environment, open_environment
from ackcheck.harness.runtime.file_watch import FileWatch
from ackcheck.harness.runtime.gate import Gate
from ackcheck.harness.runtime.network_log import NetworkLog
from ackcheck.harness.runtime.producer import ProducerRun, produce
from ackcheck.harness.runtime.sandboxing import why_no_sandbox
from ackcheck.harness.runtime.setup import SetUp
from ackcheck.harness.runtime.waiting import WaitOptions
from ackcheck.harness.runtime.watchdog import watchdog
from ackcheck.harness.system.errors import ConfigError, describe
from ackcheck.harness.system.locks import FolderLock
from ackcheck.harness.system.loop import Work, counted_in
from ackcheck.harness.system.processes import ProcessOwner
from ackcheck.harness.system.sandbox.folder import Sandbox
from ackcheck.harness.system.sandbox.maker import Sandboxes
from ackcheck.harness.system.slots import Slots
from ackcheck.harness.system.sockets import listening_ports

_namespace_numbers = itertools.count(1)


@dataclass(frozen=True)
class Resources:
    """What all the runs of one process share."""

    infrastructure: Infrastructure
    process_owner: ProcessOwner
    slots: Slots
    sandboxes: Sandboxes
    kept: dict[Rig, "Launcher"] = field(default_factory=dict)
    """Those that wait for another trial of that launcher's: at most one for each job."""
    ranks: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    """Runs that draw on these go one after another, so that each finds the workers it kept."""


@dataclass(frozen=True)
class Outcome:
    judgement: Judgement
    seen: Observation = field(default_factory=lambda: Observation((), {}, 0, {}))
    output: Mapping[int, str] = field(default_factory=dict)
    seconds: float = 0
    fired: bool = False


class Unfinished(Exception):
    """A run broke off before its state could be judged."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class OutOfTime(Exception):
    """A trial's turn came after the run's budget was spent, so it never started."""


@dataclass
class _Attempt:
    """As much of a run as there is so far, for when it breaks off."""

    config: Config
    gate: Gate = field(default_factory=Gate)
    namespace: Namespace | None = None
    environment: Environment | None = None

    def outcome(self, judgement: Judgement) -> Outcome:
        history = self.gate.history
        output = self.environment.supervisor.output() if self.environment else {}
        seen = Observation(history.from_the_beginning(), {}, 0, {})
        return Outcome(judgement, seen, output, history.real_seconds() if self.namespace else 0)


class Launcher:
    """It keeps what each run learns for the next."""

    def __init__(self, config: Config, resources: Resources, real_time: bool) -> None:
        self.config, self._resources, self._real_time = config, resources, real_time
        self._lock = FolderLock(folder_of(config))
        self._setup = SetUp(config)
        self._seeds: Seeds = {}
        self.network = NetworkLog(config)
        self.exclusive = shares_state(config)
        self.producer_run: ProducerRun | None = None
        self.background = Background()
        self.idle = Idle()
        self.destinations: Collection[str] | None = None
        self.why_still: str | None = None
        """Why the first run could not move the clock, so that no later one tries."""
        self._files: FileWatch | None = None
        self._knows_what_is_shared = self._tried_sandbox = False

    async def try_sandbox(self) -> None:
        """Raises `ConfigError` if there is none, and the config needs it."""
        if not self._tried_sandbox:
            why = await why_no_sandbox(self.config, self._resources.sandboxes)
            self.network.why_no_sandbox, self._tried_sandbox = why, True
            if files_state(self.config) in self.config.state:
                self.config = (without_files if why else with_files)(self.config)

    def learn_files(self) -> bool:
        """After the first run. Whether it must be run again, as its files are a state."""
        learned = self._files and self._files.learned(self.config)
        self.config = learned or self.config
        return bool(learned)

    @property
    def can_move_the_clock(self) -> bool:
        return not (self._real_time or self.why_fixed)

    async def learn_producer(self) -> None:
        """Run the producer. From now on, its messages are the config's."""
        async with self.open(WaitOptions(Timing(), clean=True)) as (environment, _):
            self.producer_run = await produce(environment)
        self.config = with_messages(self.config, self.producer_run.messages)

    @property
    def can_keep_workers(self) -> bool:
        """Only where all that they change can be put back."""
        unseen = self.exclusive or self._has_unseen_stores() or self._setup.reaches_beyond_stores
        return not (unseen or self._real_time or self.config.run.fresh_workers)

    @property
    def why_fixed(self) -> str | None:
        """Why no trial's clock moves, unless that was asked for."""
        why = self.why_still or self._resources.infrastructure.why_no_clock(self.config)
        return None if self._real_time else why

    @asynccontextmanager
    async def open(
        self,
        options: WaitOptions,
        case: Case | None = None,
        learner: StepLearner | None = None,
        ahead: float = 0,
    ) -> AsyncIterator[tuple[Environment, Trial]]:
        """Set up and take down a trial, or with no case a clean run. Raises `Unfinished`.

        Its date is `ahead` of the real one by so many seconds.
        """
        async with self.rig(case, learner, ahead) as rig:
            yield rig.environment, await rig.trial(options)

    @asynccontextmanager
    async def rig(
        self,
        case: Case | None,
        learner: StepLearner | None = None,
        ahead: float = 0,
        claim_used: Callable[[], bool] = lambda: False,
    ) -> AsyncIterator[Rig]:
        """As `open`. `claim_used` is asked when its turn comes, if there are workers to be had."""
        resources, attempt = self._resources, _Attempt(self._config_for(case))
        try:
            async with AsyncExitStack() as stack:
                if self.exclusive:
                    await stack.enter_async_context(self._lock.take())
                slot = resources.slots.take(case.rank if case else 0)
                set_working = await stack.enter_async_context(slot)
                if case and time.monotonic() > case.start_by:
                    raise OutOfTime
                held = await stack.enter_async_context(AsyncExitStack())
                if self._kept() and claim_used():
                    rig = self._take_kept(stack, held, attempt)
                    await _watch(stack, held, rig.environment.gate, rig.environment.ping)
                else:
                    rig = await self._new_rig(stack, held, attempt, case, learner, ahead)
                rig.complete = lambda options: replace(
                    options,
                    set_working=lambda working: set_working(working or self._keeps_its_slot()),
                    unseen_stores=self._has_unseen_stores(),
                )
                yield rig
                if rig.is_kept and len(resources.kept) < resources.slots.jobs:
                    rig.held, rig.is_used, rig.is_kept = held.pop_all(), True, False
                    resources.kept[rig] = self
            return
        except NotApplicable as error:
            verdict = Verdict.NOT_APPLICABLE if case else Verdict.INCONCLUSIVE
            judgement = Judgement(verdict, reason=str(error))
        except Inconclusive as error:
            judgement = Judgement(Verdict.INCONCLUSIVE, reason=str(error))
        except (ConfigError, OutOfTime):
            raise
        except Exception as error:
            namespace = attempt.namespace
            outage = namespace and resources.infrastructure.outage(attempt.config, namespace)
            why = outage or f"ackcheck could not go on: {describe(error)}"
            judgement = Judgement(Verdict.INCONCLUSIVE, reason=why)
        raise Unfinished(attempt.outcome(judgement))

    async def close_kept(self) -> None:
        async with AsyncExitStack() as stack:
            for rig in self._kept():
                del self._resources.kept[rig]
                stack.push_async_callback(rig.close)

    def _kept(self) -> list[Rig]:
        return [rig for rig, launcher in self._resources.kept.items() if launcher is self]

    def _take_kept(self, stack: AsyncExitStack, held: AsyncExitStack, attempt: "_Attempt") -> Rig:
        del self._resources.kept[rig := self._kept()[-1]]
        held.push_async_exit(rig.held)
        stack.enter_context(counted_in(rig.work))
        attempt.environment, attempt.gate = rig.environment, rig.environment.gate
        attempt.namespace = rig.environment.namespace
        return rig

    async def _new_rig(
        self,
        stack: AsyncExitStack,
        held: AsyncExitStack,
        attempt: "_Attempt",
        case: Case | None,
        learner: StepLearner | None,
        ahead: float,
    ) -> Rig:
        """`stack` gets what ends with this trial, and `held` what may be kept for another."""
        resources, config, work = self._resources, attempt.config, Work()
        real_time = self._real_time or bool(case and case.lease)
        writes = self.producer_run and self.producer_run.writes
        rehearse = self._rehearse if writes and messages_of(config) else None
        name = f"{prefix_of(resources.process_owner.token)}{next(_namespace_numbers)}"
        folder, private = resources.process_owner.folder / name, bool(case and case.private)
        clock = await held.enter_async_context(resources.infrastructure.slot())
        sandbox = await self._open_sandbox(held)
        stack.enter_context(counted_in(work))
        gate = attempt.gate = self._new_gate(learner)
        if ahead and clock:
            gate.history.timers.ahead = ahead
            clock.reset(ahead)
        timer = LeaseTimer(real_time, gate.history.timers, gate.journal.distrust)
        namespace = Namespace(name, folder, gate.journal, timer, private, clock=clock)
        namespace = replace(namespace, destinations=self.destinations, sandbox=sandbox)
        attempt.namespace = namespace
        if why := resources.infrastructure.outage(config, namespace):
            raise Inconclusive(why)
        await _watch(stack, held, gate, partial(resources.infrastructure.ping, config, namespace))
        environment = await held.enter_async_context(
            open_environment(
                config,
                namespace,
                gate,
                resources.infrastructure,
                resources.process_owner,
                self._setup,
                rehearse,
                self.network,
                self._seeds,
            )
        )
        attempt.environment = replace(environment, idle=self.idle)
        if learner and sandbox and not self._files:
            self._files = FileWatch(sandbox)
            gate.at_points.append(self._files.at_point)
            stack.callback(self._files.look)
        return Rig(attempt.environment, work)

    async def _open_sandbox(self, stack: AsyncExitStack) -> Sandbox | None:
        await self.try_sandbox()
        if self.network.why_no_sandbox:
            return None
        opened = self._resources.sandboxes.open(folder_of(self.config))
        return await stack.enter_async_context(opened)

    def _new_gate(self, learner: StepLearner | None) -> Gate:
        """Its time starts now."""
        gate = Gate(self.background, learner)
        gate.history.timers.moves = not self._real_time
        if why := self.why_fixed:
            gate.journal.stop_clock(why)
        return gate

    async def look_for_sharing(self, environment: Environment) -> None:
        """With one job, trials that might meet each other take turns, even while they wait."""
        if self._resources.slots.jobs > 1 or self.exclusive:
            return
        running = [worker.process for worker in environment.supervisor.live if worker.process]
        running = [] if environment.namespace.sandbox else running
        ports = [await asyncio.to_thread(listening_ports, process.pid) for process in running]
        self.exclusive = any(ports) or self._has_unseen_stores() or shares_channels(self.config)
        self._knows_what_is_shared = True

    def _keeps_its_slot(self) -> bool:
        return self._resources.slots.jobs == 1 and (
            self.exclusive or not self._knows_what_is_shared
        )

    def _has_unseen_stores(self) -> bool:
        return bool(self.network.allowed or self.network.foreign) or has_own_store(self.config)

    def _config_for(self, case: Case | None) -> Config:
        config = self.config
        if case and (case.lease or case.heartbeat):
            timer = {"lease": case.lease} if case.lease else {"heartbeat": case.heartbeat}
            broker = config.broker.model_copy(update=timer)
            config = config.model_copy(update={"broker": broker})
        return with_messages(config, ()) if case and case.live_producer else config

    async def _rehearse(self, environment: Environment) -> Sequence[Message]:
        return (await produce(environment, len(messages_of(self.config)))).messages


async def _watch(
    stack: AsyncExitStack, held: AsyncExitStack, gate: Gate, ping: Callable[[], Awaitable[None]]
) -> None:
    """From now on, what is `held` is taken down under the watchdog."""
    await stack.enter_async_context(watchdog(gate.history, ping))
    stack.push_async_exit(held)

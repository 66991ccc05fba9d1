"""All of a trial's waiting. It carries out what `verdict/rest.py` decides.

Invariants:
- Patience is over only once the servers have answered since: their silence is not the consumer's.
- Every wait ends: by its condition, by silence, or by an exception that says what was last seen.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ackcheck.harness.model.errors import Inconclusive
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import Kind
from ackcheck.harness.runtime.clock import Clock
from ackcheck.harness.runtime.crash_loop import CrashLoop
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.system.limits import MOST_EVENTS
from ackcheck.harness.verdict import rest, thresholds, timeouts
from ackcheck.harness.verdict.rest import Moment, Silence
from ackcheck.harness.verdict.timing import Timing

Condition = Callable[[], object]

_TICK = 0.025
_DEAD_LETTER_INTERVAL, _OUTAGE_INTERVAL = 0.1, 0.25
_IDLE_MARGIN, _IDLE = 0.15, 0.5
"""A trial only waits once it has been silent so much longer than its jobs are, or for so long."""


class Ended(Exception):
    """The trial cannot come to rest. The history says why, and the checks will read it."""


@dataclass(frozen=True)
class WaitOptions:
    timing: Timing
    clean: bool = False
    """A baseline: no time is skipped."""
    real_time: bool = False
    """With `--real-time`: no time is skipped."""
    pause: float = 0
    """Silence after each of the first messages, in which work that follows an ack can show."""
    fixed_times: Collection[int] = ()
    """Times that no skip moves."""
    set_working: Callable[[bool], None] = lambda working: None
    """Told whether the trial works or only waits, so that another can have its job slot."""
    unseen_stores: bool = False
    """Workers may keep something where ackcheck cannot look."""


class Waiter:
    def __init__(self, environment: Environment, options: WaitOptions) -> None:
        self._environment, self._options = environment, options
        self._gate, self._ledger = environment.gate, environment.gate.ledger
        self._now = environment.gate.now
        self._silence, self._crash_loop = Silence(), CrashLoop(environment)
        self._asked_dead = self._allowance = self._excused_until = 0.0
        self._backoff_looked = self._progress_excused = self._asked_servers = 0.0
        self._fast_forwarded: set[str] = set()
        self._timed_out: set[str] = set()
        self._backoff_budget = 0.0 if options.clean else thresholds.BACKOFF_BUDGET
        self.timing = options.timing
        self._ends_leases = environment.namespace.timer.cuts_short and not options.clean
        self.clock: Clock | None = None
        if not (options.clean or options.real_time):
            self.clock = Clock(environment, self.moment, options.fixed_times)
            self._gate.at_point = self.clock.at_point

    @property
    def patience(self) -> float:
        environment = self._environment
        lease = (environment.broker.traits.lease or 0) if self._ledger.unsettled else 0
        timer = environment.namespace.timer.choose(skipping=0, waiting=lease)
        own = rest.patience_of(self.timing, environment.config.run.patience)
        return own + timer + self._allowance

    def allow(self, seconds: float) -> None:
        """The consumer had nothing to talk to for so long, and may back off for as long again."""
        self._allowance += seconds
        self._look(starting=True)

    def moment(self) -> Moment:
        return self._look(self._environment.supervisor.starting)

    def silence(self) -> float:
        return self.moment().silence

    def at_rest(self) -> bool:
        return rest.at_rest(self.moment())

    def ready_for_more(self, aiming: bool = False) -> bool:
        pause, failed = self._options.pause, self._gate.step_failed
        return rest.ready_for_more(self.moment(), pause, failed, aiming)

    async def wait(self, done: Condition, silence: float | None = None) -> bool:
        """Whether `done` came true before the trial was silent for so long (default: patience)."""
        pinged = None
        while True:
            self._raise_if_broken()
            if done():
                return True
            if self._may_call_a_crash_loop() and await self._crash_loop.called():
                raise Ended
            await self._find_dead_letters()
            await self._end_idle_leases()
            moment = self.moment()
            silent, limit = moment.silence, self.patience if silence is None else silence
            if self.clock and silence is None:
                stalled = moment.now - max(self._ledger.last_effect, self._excused_until)
                if not await self.clock.tend(moment, stalled, limit):
                    raise self.stalled()
            over = silent >= limit and (
                silence is not None or not self._waits_out_a_backoff(moment)
            )
            if self._ends_leases and silence is None and await self._time_out(moment, over):
                continue
            if over and not done():
                if silence is not None or pinged == self._ledger.last_activity:
                    return False
                pinged = self._ledger.last_activity
                await self._environment.ping()
                self._silence = self._silence.less(self.timing.linger)
            self._options.set_working(silent <= min(_IDLE, self.timing.any_gap + _IDLE_MARGIN))
            until_quiet = self.timing.quiet - silent
            await self._gate.moved(until_quiet if 0 < until_quiet < _TICK else _TICK)

    async def pass_time(self, seconds: float, unless: Condition = lambda: False) -> None:
        """For a real timer, or for state that no tap sees and that can only be looked at again."""
        end = self._excused_until = self._now() + seconds
        await self.wait(lambda: self._now() >= end or unless(), math.inf)
        self._excused_until = self._now()

    async def rest(self) -> None:
        if not await self.wait(self.at_rest):
            raise self.stalled()
        self._gate.record(Event(Kind.REST, rest.listener(self.moment())))

    def stalled(self) -> Ended:
        moment = self.moment()
        detail = rest.why_not_at_rest(moment)
        self._gate.record(Event(Kind.STALL, detail=detail, delay=moment.silence))
        return Ended()

    def _may_call_a_crash_loop(self) -> bool:
        """Workers may be dying of a lock, until the stores have skipped all the time they will."""
        options, skipped = self._options, bool(self.clock and self.clock.has_skipped_all)
        no_lock = options.clean or skipped or not self._environment.stores
        return no_lock and not options.unseen_stores

    def _waits_out_a_backoff(self, moment: Moment) -> bool:
        spent, self._backoff_looked = moment.now - self._backoff_looked, moment.now
        if moment.silence > thresholds.LONGEST_BACKOFF or not rest.may_back_off(moment):
            return False
        if spent <= thresholds.BUSY_MARGIN:
            self._backoff_budget -= spent
        self._progress_excused = moment.now
        return self._backoff_budget > 0

    def _look(self, starting: bool) -> Moment:
        now = self._now()
        if starting:
            self._excused_until = max(self._excused_until, now)
        self._silence = self._silence.at(now, self._ledger, starting)
        silence = self._silence.length(self._ledger, self._environment.config.run.patience)
        return Moment(self._ledger, self._gate.ports, self.timing, now, silence, starting)

    def _raise_if_broken(self) -> None:
        environment = self._environment
        why = self._gate.trouble or environment.supervisor.overdue()
        if why or self._now() - self._asked_servers >= _OUTAGE_INTERVAL:
            why, self._asked_servers = environment.outage() or why, self._now()
        if why:
            raise Inconclusive(why)
        most = self._ledger.most_delivered
        if self._ledger.crash_loop:
            raise Ended
        if most and most.deliveries > environment.config.run.max_deliveries:
            raise Ended
        if len(self._gate.history.events) > MOST_EVENTS:
            raise Inconclusive(f"the history is over the limit of {MOST_EVENTS:,} events")
        if environment.supervisor.starting:
            return
        limit = thresholds.PATIENCES_WITHOUT_PROGRESS * self.patience
        limit += environment.config.consumer.start_timeout
        if (
            self._now()
            - max(self._ledger.last_progress, self._excused_until, self._progress_excused)
            > limit
        ):
            last = self._gate.history.events[-1]
            raise Inconclusive(
                f"the workers never went idle: for {limit:.0f} s they kept busy and finished "
                f"no message. Last seen: {last.kind} {last.source} {last.detail}".rstrip()
            )

    async def _find_dead_letters(self) -> None:
        if self._ledger.returned and self._now() - self._asked_dead >= _DEAD_LETTER_INTERVAL:
            for label in await self._environment.broker.dead_letters():
                self._gate.dead_lettered([label])
            self._asked_dead = self._now()

    async def _time_out(self, moment: Moment, out_of_patience: bool) -> bool:
        """A worker that is called cannot hang for ever. Whether any was timed out."""
        workers = self._environment.supervisor.workers
        if not any(worker.player for worker in workers.values()):
            return False
        for number, hand in timeouts.overdue(moment, out_of_patience, self._timed_out).items():
            if (player := workers[number].player) and await player.time_out():
                self._timed_out |= hand
                return True
        return False

    async def _end_idle_leases(self) -> None:
        broker, quiet_since = self._environment.broker, self._ledger.last_activity
        if not self._ends_leases or not broker.traits.idle_leases:
            return
        for label in rest.idle_leases(self.moment(), self._fast_forwarded):
            if self._ledger.last_activity == quiet_since:
                self._fast_forwarded.add(label)
                await broker.expire_lease(label)

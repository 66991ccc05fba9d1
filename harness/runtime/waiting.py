"""All of a trial's waiting. It carries out what `control/` decides.

Invariants:
- Silence is time in which all was seen to be quiet. Where the clock moves, only skips count.
- A wait is given up only once the servers have answered since: their silence is not the consumer's.
- Every wait ends: by its condition, by silence, or by an exception that says what was last seen.
"""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ackcheck.harness.control import rest
from ackcheck.harness.control.rest import Moment
from ackcheck.harness.control.stride import stride, to_next_mark
from ackcheck.harness.control.timing import Timing
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.errors import Inconclusive
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import Kind
from ackcheck.harness.ports.store import Expires
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.loops import Loops
from ackcheck.harness.runtime.quiet import Quiet
from ackcheck.harness.system.limits import MOST_EVENTS

Condition = Callable[[], object]

_FIRST_LOOK, _TICK = 0.001, 0.025
_DEAD_LETTER_INTERVAL, _OUTAGE_INTERVAL = 0.1, 0.25
_IDLE = 0.3
"""A trial in which nothing has happened for so long, in real time, only waits."""
_EXACTLY = 1e-6


class Ended(Exception):
    """The trial cannot come to rest. The history says why, and the checks will read it."""


@dataclass(frozen=True)
class WaitOptions:
    timing: Timing
    clean: bool = False
    """A run without faults: no lease is cut short, and no retry is given more time."""
    pause: float = 0
    """Silence after each of the first messages, in which work that follows an ack can show."""
    set_working: Callable[[bool], None] = lambda working: None
    """Told whether the trial works or only waits, so that another can have its turn."""
    unseen_stores: bool = False
    """Workers may keep something where ackcheck cannot look."""


class Waiter:
    def __init__(self, environment: Environment, options: WaitOptions) -> None:
        self._environment, self._options = environment, options
        self._gate, self._journal = environment.gate, environment.journal
        self._ledger = environment.journal.ledger
        self._now, self._clock = environment.journal.now, environment.clock
        self.timing, self.quiet = options.timing, Quiet(environment)
        self._loops = Loops(environment, self.quiet, options.clean, options.unseen_stores)
        self._asked_dead = self._asked_servers = self._allowance = 0.0
        self._progress, self._progress_seen = 0.0, time.monotonic()
        self._cut_short: set[str] = set()
        self.before_skip: Callable[[], Awaitable[None]] | None = None

    @property
    def patience(self) -> float:
        environment = self._environment
        waited_for = self._ledger.unsettled and not self.quiet.moves
        lease = (environment.broker.traits.lease or 0) if waited_for else 0
        timer = environment.namespace.timer.choose(skipping=0, waiting=lease)
        timer = timer if environment.broker.traits.ends_leases else lease
        own = rest.patience_of(self.timing, environment.config.run.patience)
        return own + timer + self._allowance

    def allow(self, seconds: float) -> None:
        """The consumer had nothing to talk to for so long, and may back off for as long again."""
        self._allowance += seconds
        self._progress_seen = time.monotonic()
        self.quiet.begin_again()

    def moment(self) -> Moment:
        starting, ports = self._environment.supervisor.starting, self._gate.ports
        return Moment(self._ledger, ports, self.timing, self._now(), self.silence(), starting)

    def silence(self) -> float:
        return self.quiet.silence()

    def at_rest(self) -> bool:
        return rest.at_rest(self.moment())

    def ready_for_more(self, aiming: bool = False) -> bool:
        pause, failed = self._options.pause, self._gate.step_failed
        return rest.ready_for_more(self.moment(), pause, failed, aiming)

    async def wait(self, done: Condition, silence: float | None = None) -> bool:
        """Whether `done` came true before the trial was silent for so long.

        Two hours with no news end any wait. If the clock cannot move, the default is patience.
        """
        return await self._wait(done, silence)

    async def pass_time(self, seconds: float, unless: Condition = lambda: False) -> None:
        end = self._now() + seconds
        with self._journal.alarm(end):
            await self._wait(lambda: self._now() >= end or unless(), math.inf, timed=True)

    async def let_all_happen(self) -> None:
        """Give late retries and sweepers their time, and come to rest again."""
        for _ in range(2):
            progress = self._ledger.last_progress
            await self.pass_time(thresholds.LATER, lambda: not self.quiet.moves)
            if not self.quiet.moves:
                await self.pass_time(self.patience)
            await self.rest()
            if progress == self._ledger.last_progress:
                return

    async def rest(self) -> None:
        if not await self.wait(lambda: self.quiet.now and self.at_rest()):
            raise self.stalled()
        self._journal.record(Event(Kind.REST, rest.listener(self.moment())))

    def stalled(self) -> Ended:
        moment = self.moment()
        self.quiet.explain_stall()
        waited = moment.now - self._ledger.last_effect if self.quiet.moves else moment.silence
        self._journal.record(Event(Kind.STALL, detail=rest.why_not_at_rest(moment), delay=waited))
        return Ended()

    @contextmanager
    def in_real_time(self) -> Iterator[None]:
        """For a timer of the broker's own."""
        self.quiet.held = True
        yield
        self.quiet.held = False

    async def _wait(self, done: Condition, silence: float | None, timed: bool = False) -> bool:
        began, delay, looked = self._now(), _FIRST_LOOK, time.monotonic()
        quiet, longer = self.quiet, None
        while True:
            self._raise_if_broken(timed)
            if done():
                return True
            if await self._loops.is_endless():
                raise Ended
            await self._loops.set_aside()
            await self._find_dead_letters()
            stirred = await self._journal.moved(delay)
            if stirred and time.monotonic() - looked < _TICK:
                continue
            looked, delay = time.monotonic(), min(2 * delay, _TICK)
            is_quiet = await quiet.look(self._loops.is_pausing)
            self._options.set_working(looked - quiet.stirred_at <= _IDLE)
            if not is_quiet:
                continue
            if done():
                return True
            since = max(began, rest.last_news(self._ledger))
            limit = (math.inf if quiet.moves else self.patience) if silence is None else silence
            most = thresholds.LATER + (longer or 0) if quiet.moves and not timed else math.inf
            left = since + most - self._now()
            if left <= 0 and longer is None:
                longer = await self._known_to_be_due()
                continue
            is_over = left <= 0 or self.silence() >= limit
            if is_over and (silence is not None or await self._servers_answer()):
                return False
            if not quiet.moves:
                await self._end_idle_leases()
            elif await self._skip(since, left, limit):
                delay = _FIRST_LOOK

    async def _skip(self, since: float, most: float, limit: float) -> bool:
        if self.before_skip:
            await self.before_skip()
        if not self.quiet.now or not self.quiet.all_read_the_clock():
            return False
        moment, looping = self.moment(), self._loops.looping_for()
        stirred = max(self._ledger.last_effect, self._ledger.last_activity)
        waited = moment.now - min(since, stirred)  # to begin a wait is no news
        marks = [limit, *rest.silences_that_matter(self.timing, self._options.pause)]
        if not moment.starting:  # or no silence is counted
            most = min(most, to_next_mark(marks, moment.silence, moment.now - since))
        alarms, mid_job = list(self._clock.timers.pending()), rest.anyone_mid_job(moment)
        due, sleepers = (
            rest.first_due(moment, self._environment.broker.traits),
            self._clock.sleepers(),
        )
        seconds = stride(looping or waited, sleepers, alarms, most, mid_job, bool(looping), due)
        if seconds == math.inf:
            raise Inconclusive("every thread is blocked for ever, and no timer is set")
        await self.quiet.skip(seconds + _EXACTLY)
        return True

    async def _known_to_be_due(self) -> float:
        """How much longer a message is waited for, as its lease, delay or lock is yet to end."""
        if not self._ledger.unsettled:
            return 0
        stores = [s for s in self._environment.stores.values() if isinstance(s, Expires)]
        lefts = [due.left for due in self._clock.timers.pending() if not due.slack]
        lefts += [entry.due - self._now() for entry in self._ledger.delayed.values()]
        lefts += [left for store in stores for left in await store.expiries()]
        return rest.longer_by(lefts)

    async def _servers_answer(self) -> bool:
        """And the workers have not been set going by that."""
        before = self._ledger.last_effect
        await self._environment.ping()
        await self._find_dead_letters(now=True)
        return self._ledger.last_effect == before

    def _raise_if_broken(self, timed: bool) -> None:
        environment, now = self._environment, time.monotonic()
        why = self._journal.trouble or environment.supervisor.overdue()
        if why or now - self._asked_servers >= _OUTAGE_INTERVAL:
            why, self._asked_servers = environment.outage() or why, now
        if why:
            raise Inconclusive(why)
        if len(self._journal.history.events) > MOST_EVENTS:
            raise Inconclusive(f"the history is over the limit of {MOST_EVENTS:,} events")
        # In whole seconds, or a clock that only creeps would keep the trial alive for ever.
        progress = self._ledger.last_progress + int(self._clock.timers.skipped)
        excused = environment.supervisor.starting or self.quiet.waits_for_the_broker()
        if progress != self._progress or excused or (timed and not self.quiet.moves):
            self._progress, self._progress_seen = progress, now
        if (busy := now - self._progress_seen) <= environment.config.consumer.start_timeout:
            return
        limit = thresholds.PATIENCES_WITHOUT_PROGRESS * self.patience
        if busy > (limit := limit + environment.config.consumer.start_timeout):
            last = self._journal.history.events[-1]
            raise Inconclusive(
                f"the workers never went idle: for {limit:.0f} s they kept busy and finished "
                f"no message. Last seen: {last.kind} {last.source} {last.detail}".rstrip()
            )

    async def _find_dead_letters(self, now: bool = False) -> None:
        due = now or time.monotonic() - self._asked_dead >= _DEAD_LETTER_INTERVAL
        if self._ledger.returned and due:
            for label in await self._environment.broker.dead_letters():
                self._journal.dead_lettered([label])
            self._asked_dead = time.monotonic()

    async def _end_idle_leases(self) -> None:
        """Where the clock cannot run to their end."""
        broker, quiet_since = self._environment.broker, self._ledger.last_activity
        cuts_short = self._environment.namespace.timer.cuts_short and not self._options.clean
        if not cuts_short or not broker.traits.idle_leases or self._clock.timers.moves:
            return
        for label in rest.idle_leases(self.moment(), self._cut_short):
            if self._ledger.last_activity == quiet_since:
                self._cut_short.add(label)
                await broker.expire_lease(label)

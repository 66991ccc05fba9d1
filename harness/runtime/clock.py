"""Makes a trial's stores skip time, when `verdict/clock.py` says that they should."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ackcheck.harness.model.history import Event
from ackcheck.harness.model.rows import text_of
from ackcheck.harness.model.steps import LOCKED_OUT, TIME_SKIPPED, Kind
from ackcheck.harness.model.times import TimeSkip, instants_in
from ackcheck.harness.ports.store import SkipsTime
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.verdict import clock, thresholds
from ackcheck.harness.verdict.clock import Skip
from ackcheck.harness.verdict.rest import Moment

_LOCKED_OUT = "its write still changes nothing, though the stores have skipped two days"


class Clock:
    def __init__(
        self, environment: Environment, look: Callable[[], Moment], fixed: Collection[int]
    ) -> None:
        self._environment, self._gate, self._look = environment, environment.gate, look
        self._stores = [s for s in environment.stores.values() if isinstance(s, SkipsTime)]
        self._fixed = fixed
        self._began = time.time() - self._gate.now()
        self._one_at_a_time = asyncio.Lock()
        self._guesses, self._last_skip = 0, 0.0
        self._stall, self._skips_in_stall = -1.0, 0

    @property
    def has_skipped_all(self) -> bool:
        """Whether retries that made no progress have had every skip."""
        return self._guesses == len(thresholds.TIME_SKIPS)

    async def at_point(self, kind: Kind, labels: Sequence[str]) -> None:
        """No step passes during a skip, and a redelivery waits for the one that it is owed."""
        delivers = kind is Kind.DELIVER and labels and self._stores
        if delivers and self._loops_on_a_lock(labels):
            await self._until_free()
        async with self._one_at_a_time:
            if delivers and (skip := self._owed(labels)) and await self._skip(skip, labels):
                self._guesses += skip.guessed

    async def tend(self, moment: Moment, stalled: float, patience: float) -> bool:
        """Skip time if the trial has stalled. False once that has shown a lock to have no end."""
        if self._stall != moment.ledger.last_effect:
            self._stall, self._skips_in_stall = moment.ledger.last_effect, 0
        skips, blocked = self._skips_in_stall, clock.blocked_since(moment, self._last_skip)
        if blocked and skips == len(thresholds.TIME_SKIPS):
            self._gate.record(Event(Kind.NOTE, blocked, outcome=LOCKED_OUT, detail=_LOCKED_OUT))
            return False
        skip = clock.in_a_stall(moment, stalled, patience, skips, bool(blocked))
        if self._stores and skip and await self.skip(skip):
            self._skips_in_stall += 1
            # A try that was already under way may have come before the skip.
            self._last_skip = self._gate.now() + moment.timing.quiet
        return True

    async def skip(self, skip: Skip) -> bool:
        """Whether it could be done."""
        async with self._one_at_a_time:
            return await self._skip(skip)

    def _owed(self, labels: Sequence[str]) -> Skip | None:
        config, traits = self._environment.config, self._environment.broker.traits
        cut_short = self._environment.namespace.timer.cuts_short
        return clock.before_redelivery(
            self._look(), labels, config, traits, self._guesses, cut_short
        )

    @property
    def _cumulative(self) -> bool:
        return self._environment.broker.traits.cumulative_acks

    def _loops_on_a_lock(self, labels: Sequence[str]) -> bool:
        skip = self._owed(labels) if clock.met_a_lock(self._look(), labels) else None
        return skip is not None and skip.guessed

    async def _until_free(self) -> None:
        """Let other tries at a lock end. Or else one may always be under way, and bar a skip."""
        timing = self._look().timing
        end = self._gate.now() + thresholds.LINGERS_BEFORE_A_SKIP * timing.linger
        while self._gate.now() < end and clock.will_soon_be_free(self._look(), self._cumulative):
            await self._gate.moved(timing.quiet)

    async def _skip(self, skip: Skip, labels: Sequence[str] = ()) -> bool:
        if clock.anyone_in_a_job(self._look(), acks_wait=skip.guessed and self._cumulative):
            return False
        # What a provider has been told is a fact, and a retry must be able to say it again.
        told = (text_of(row) for s in self._environment.services.values() for row in s.rows)
        since = self._began - self._gate.ledger.skipped - thresholds.CLOCK_SLACK
        time_skip = TimeSkip(skip.seconds, since, instants_in(told).union(self._fixed))
        if any([await store.skip_time(time_skip) for store in self._stores]):
            detail = f"the stores skipped {skip.seconds:,} s: {skip.why}"
            note = Event(Kind.NOTE, None, tuple(labels), detail=detail, outcome=TIME_SKIPPED)
            self._gate.record(replace(note, delay=skip.seconds))
        return True

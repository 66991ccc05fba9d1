"""Sees whether a trial is quiet, counts its silence, and knows whether its clock may move."""

import time

from ackcheck.harness.control import rest
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import Kind, Marker
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.system.loop import is_under_way

_LONGEST_BETWEEN_LOOKS = 0.1
"""What is longer was ackcheck's own delay."""
_LONGEST_STIR = 1
NEVER_IDLE = "a worker never blocks: it spins, or polls with no pause"


class Quiet:
    def __init__(self, environment: Environment) -> None:
        self._environment, self._journal, self._clock = (
            environment,
            environment.journal,
            environment.clock,
        )
        self._ledger, self._patience = environment.journal.ledger, environment.config.run.patience
        self.held = False
        """The clock could move, and a fault wants real time."""
        self.stirred_at = self._looked_at = self._heard_at = time.monotonic()
        self._heard = self._silence = self._unseen = 0.0
        self._cpu: float | None = None
        self._calm_at = time.monotonic()
        self._quiet_at: int | None = None
        self._events, self._news_at = 0, time.monotonic()
        self._outside_since: float | None = None

    @property
    def moves(self) -> bool:
        too_late = (
            rest.is_kept_back_too_long(self._ledger, self._journal.now(), self._patience)
            and self._environment.broker.traits.real_delays
        )
        return self._clock.timers.moves and not self.held and not too_late

    @property
    def now(self) -> bool:
        """It was quiet at the last look, and nothing has been heard since."""
        return self._quiet_at == len(self._journal.history.events)

    def silence(self) -> float:
        if self._heard != self._ledger.last_activity or self._environment.supervisor.starting:
            self.begin_again()
        return self._silence

    def begin_again(self) -> None:
        self._heard, self._silence, self._unseen = self._ledger.last_activity, 0, 0
        self.stirred_at = self._looked_at = time.monotonic()
        self._outside_since = None
        self._cpu, self._calm_at = None, time.monotonic()

    async def look(self, pausing: bool = False) -> bool:
        """While a delivery is `pausing`, the broker may have more that it cannot hand over."""
        self._quiet_at = None
        self.silence()
        if self._environment.supervisor.changing or self.waits_for_the_broker():
            self._cpu, self._news_at = None, time.monotonic()
            self._clock.oversleep(False)
            return False
        events = len(self._journal.history.events)
        self._calm_pollers(events)
        if await self._is_ready_to_give_up_on_servers():
            quiet = await self._clock.is_quiet(lambda: True)
        else:
            quiet = await self._clock.is_quiet(lambda: self._nothing_in_flight(pausing))
        now = time.monotonic()
        if not quiet and now - self._calm_at > _LONGEST_BETWEEN_LOOKS and self._spins():
            self.stop_clock(NEVER_IDLE)
        quiet = quiet or self._journal.why_still == NEVER_IDLE
        passed, self._looked_at = min(now - self._looked_at, _LONGEST_BETWEEN_LOOKS), now
        if not quiet or events != len(self._journal.history.events):
            self.stirred_at = now if self.moves and not self._outside_since else self.stirred_at
            return False
        self._silence += self._unseen if self.moves else passed
        self._unseen, self._cpu, self._calm_at, self._quiet_at = 0, None, now, events
        return True

    async def skip(self, seconds: float) -> None:
        """It counts as silence once the threads that it woke have been seen to do nothing."""
        self._unseen, self._quiet_at, self.stirred_at = seconds, None, time.monotonic()
        await self._clock.skip(seconds)

    def waits_for_the_broker(self) -> bool:
        """A delay that the broker keeps in real time is waited out."""
        kept_back = rest.is_kept_back(self._ledger, self._journal.now(), self._patience)
        return kept_back and (self.held or self._environment.broker.traits.real_delays)

    def all_read_the_clock(self) -> bool:
        if why := self._environment.outside() or self._clock.stranger() or self._far_worker():
            self.stop_clock(why)
        return not why

    def stop_clock(self, why: str) -> None:
        self._journal.stop_clock(why)
        self._environment.namespace.timer.hurry()

    def explain_stall(self) -> None:
        if not self.moves and not any(
            e.marker is Marker.CLOCK_STILL for e in self._journal.history.events
        ):
            why = "timers were really waited for, up to run.patience"
            self._journal.record(Event(Kind.NOTE, detail=why, marker=Marker.CLOCK_STILL))

    def _spins(self) -> bool:
        """Whether it has used CPU for all of patience, since it was first asked."""
        cpu = self._clock.cpu_seconds()
        self._cpu = cpu if self._cpu is None else self._cpu
        return cpu - self._cpu > self._patience

    def _calm_pollers(self, events: int) -> None:
        """Several that poll often, on a busy machine, are never all asleep at one instant."""
        if events != self._events or not self.moves:
            self._events, self._news_at = events, time.monotonic()
            self._clock.oversleep(False)
        elif time.monotonic() - self._news_at > _LONGEST_STIR:
            self._clock.oversleep(True)

    def _nothing_in_flight(self, pausing: bool) -> bool:
        busy = is_under_way() or (not pausing and self._environment.broker.is_busy())
        self._outside_since = (self._outside_since or time.monotonic()) if busy else None
        return not busy and not self._environment.supervisor.changing

    async def _is_ready_to_give_up_on_servers(self) -> bool:
        """What a live server has not sent within patience is not coming."""
        since = self._outside_since
        if since is None or time.monotonic() - since < self._patience:
            return False
        if self._heard_at < since:
            await self._environment.ping()
            self._heard_at = time.monotonic()
        return True

    def _far_worker(self) -> str | None:
        for worker in self._environment.supervisor.live:
            if worker.found_inside or not worker.port.listeners or worker.player:
                continue
            if worker.process and not worker.process.connections():
                return "the worker is not a child of its command, as in a container"
            worker.found_inside = True
        return None

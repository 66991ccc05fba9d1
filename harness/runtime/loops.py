"""Tells when a message would be retried for ever, once its retries have had their time.

Workers that keep dying of it would, if nothing counts the attempts, neither broker nor store.
Each further start is then the same as the last, and only costs time.
"""

from collections.abc import Sequence

from ackcheck.harness.checks.verdict import is_good
from ackcheck.harness.control import retries
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.errors import QueryError
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.ledger import Entry, Status
from ackcheck.harness.model.steps import Kind, Marker, Phase
from ackcheck.harness.model.times import in_words
from ackcheck.harness.ports.broker import TakesAway
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.quiet import Quiet

_CRASHES_BETWEEN_READINGS = 2
"""So that one whole attempt lies between them."""


class Loops:
    def __init__(
        self, environment: Environment, quiet: Quiet, clean: bool, unseen_stores: bool
    ) -> None:
        self._environment, self._gate, self._quiet = environment, environment.gate, quiet
        self._journal = environment.journal
        self._ledger, self._config = environment.journal.ledger, environment.config
        self._clean, self._unseen_stores = clean, unseen_stores
        self._read_at = self._pausing = 0
        self._digests: object = None
        environment.supervisor.back_off = self._before_restart
        if not clean:
            self._gate.at_points.append(self._at_point)

    @property
    def is_pausing(self) -> bool:
        return self._pausing > 0

    def looping_for(self) -> float:
        """For how long a message that is past `max_deliveries` has been retried, or 0."""
        entry = self._ledger.most_delivered
        if entry and self._ledger.unsettled and self._is_given_time(entry):
            return retries.age_of(entry, self._journal.now())
        return 0

    async def is_endless(self) -> bool:
        """If so, the history shows it."""
        entry = self._ledger.most_delivered
        most = self._config.run.max_deliveries
        if entry and entry.deliveries > most and not self._is_given_time(entry):
            return True
        return bool(self._ledger.crash_loop) or await self._is_a_crash_loop()

    async def set_aside(self) -> None:
        """Let go of each damaged message with more than two hours between two retries.

        The rest of its schedule may take weeks, and the baseline has not aged by as much.
        """
        broker, now = self._environment.broker, self._journal.now()
        for entry in list(self._ledger.delayed.values()):
            left = entry.due - now
            if self._is_far_off(entry, Status.WAITING, left) and broker.traits.ends_retries:
                self._note_set_aside(entry, f"its next retry is in {in_words(left)}")
        # A worker that holds a retry may have hung on it, unless an earlier one came after all.
        for entry in list(self._ledger.after_a_wait.values()):
            held = now - entry.due
            if self._is_far_off(entry, Status.LEASED, held) and isinstance(broker, TakesAway):
                self._note_set_aside(entry, f"its retry has waited for {in_words(held)}")
                await broker.take_away(entry.label)

    def _is_far_off(self, entry: Entry, status: Status, gap: float) -> bool:
        far = gap > thresholds.LATER and entry.status is status
        return far and not is_good(self._config, entry)

    def _note_set_aside(self, entry: Entry, why: str) -> None:
        detail = f"{entry.label} is set aside: {why}"
        self._journal.record(
            Event(Kind.NOTE, None, (entry.label,), detail=detail, marker=Marker.SET_ASIDE)
        )

    def _is_given_time(self, entry: Entry) -> bool:
        if self._clean or entry.deliveries <= self._config.run.max_deliveries:
            return False
        good = is_good(self._config, entry)
        return good and self._quiet.moves and not retries.has_had_its_time(entry)

    async def _at_point(self, kind: Kind, phase: Phase, labels: Sequence[str]) -> None:
        entries = [self._ledger.entries[label] for label in labels] if kind is Kind.DELIVER else []
        entry = next(filter(self._is_given_time, entries), None)
        if entry and self._environment.broker.traits.empty_polls:
            self._mute_for(retries.pause_after(entry))
        elif entry and entry.holder:
            port = self._gate.ports[entry.holder]
            end = self._journal.now() + retries.pause_before(entry, self._environment.broker.traits)
            self._pausing += 1
            try:
                with self._journal.alarm(end):
                    await self._journal.until(lambda: port.dead or self._journal.now() >= end)
            finally:
                self._pausing -= 1

    def _mute_for(self, seconds: float) -> None:
        ports = [port for port in self._gate.ports.values() if not port.muted]
        for port in ports:
            port.mute(True)

        def unmute() -> None:
            for port in ports:
                port.mute(port.partitioned)

        self._environment.namespace.timer.start(object(), seconds, unmute)

    def _before_restart(self, worked: bool) -> float:
        if not self._quiet.moves:
            return 0
        if not worked:  # or two hours would take thousands of starts
            return self._journal.now() - self._ledger.last_activity
        return retries.pause_before_restart(
            self._ledger, self._config, self._environment.broker.traits
        )

    async def _is_a_crash_loop(self) -> bool:
        ledger, environment = self._ledger, self._environment
        entry = ledger.most_delivered
        crashes = ledger.crashes[entry.label] if entry else 0
        if not entry or crashes < thresholds.CRASHES - _CRASHES_BETWEEN_READINGS:
            self._read_at, self._digests = 0, None
            return False
        if (
            crashes < self._read_at + _CRASHES_BETWEEN_READINGS
            or self._unseen_stores
            or environment.broker.traits.counts_deliveries
            or "max_deliveries" in environment.config.run.model_fields_set
            or any(port.paused for port in self._gate.ports.values())
        ):
            return False
        try:
            before, self._digests = self._digests, await environment.digests()
        except QueryError:
            return False
        self._read_at = ledger.crashes[entry.label]
        if before != self._digests or self._read_at < crashes:
            return False
        detail = f"{crashes} workers in a row died with it in hand, and nothing counts its attempts"
        self._journal.record(
            Event(Kind.NOTE, None, (entry.label,), detail=detail, marker=Marker.CRASH_LOOP)
        )
        return True

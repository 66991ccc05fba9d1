"""Where each message stands, as a fold over the history.

Invariants:
- `apply` is the only way in, so `Ledger.of(events)` rebuilds exactly what the trial knew.
- The broker has the last word: a delivery reopens a message whatever was believed of it.
- A message has one holder, but may be in several hands: a worker that lost the lease goes on
  working until it answers, dies or is known to have left the message.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from ackcheck.harness.model.history import Event
from ackcheck.harness.model.steps import ANSWERS, EFFECTS, STEPS, Kind, Marker

_ACTIVITY = (STEPS - {Kind.EXTEND}) | {
    Kind.ENQUEUE,
    Kind.LEASE_LOST,
    Kind.DEAD_LETTER,
    Kind.REBALANCE,
    Kind.SIGNAL,
    Kind.HOLD,
    Kind.RELEASE,
}
_CHANGES = EFFECTS | {Kind.ACK, Kind.REJECT, Kind.DELIVER, Kind.RELEASE, Kind.READY}
_NEWS = {Kind.ENQUEUE, Kind.ACK, Kind.REJECT, Kind.FAULT, Kind.SIGNAL, Kind.RELEASE}
_REMEMBERED = 64


class Status(StrEnum):
    WAITING = "waiting"
    LEASED = "leased"
    ACKED = "acked"
    REJECTED = "rejected"
    DEAD = "dead"


@dataclass(slots=True)
class Entry:
    label: str
    key: str | None
    root: str
    """The message of which this one is a retry, or its own label."""
    stage: str = ""
    passed: frozenset[str] = frozenset()
    """The stages of its ancestors. To come back to one of them is a retry."""
    deliveries: int = 0
    """Its own, and those of its ancestors up to its birth: a retry by republishing counts."""
    attempts: int = 0
    excused: int = 0
    """Its attempts during an outage, which are not among its `deliveries`."""
    waits: int = 0
    """Its leases that ended with no work done. If it is then retried, those were no attempts."""
    status: Status = Status.WAITING
    holder: int | None = None
    delivered_at: float = 0
    due: float = 0
    """The broker keeps it back until then."""
    extended: bool = False
    worked_on: bool = False
    """Since its latest delivery, an effect came before the answer, or its worker left it."""
    first_delivered_at: float | None = None
    """Its own first delivery, or its earliest ancestor's."""
    delivered_before: float = 0
    """The delivery before the latest: its own, or its parent's."""
    lease_began: float = 0
    """When its latest lease was given or extended."""
    orphaned: bool = False
    """Its holder died, and nothing has moved it since."""

    @property
    def settled(self) -> bool:
        return self.status not in (Status.WAITING, Status.LEASED)


class Ledger:
    def __init__(self, began: float = 0) -> None:
        self.entries: dict[str, Entry] = {}
        self.unsettled: dict[str, Entry] = {}
        self.returned: set[str] = set()
        """Those of them that have been delivered, and wait again."""
        self.delayed: dict[str, Entry] = {}
        """Those of them that the broker was told to keep back."""
        self.after_a_wait: dict[str, Entry] = {}
        """Retries, settled or not, that came though an earlier one had outlasted its lease."""
        self.unanswered: defaultdict[int, list[str]] = defaultdict(list)
        """For each live worker, what it was given and has not answered, oldest first."""
        self.last_activity = began
        self.last_progress = began
        self.last_effect = began
        """When a message last arrived, was delivered or was settled, or a step changed anything."""
        self.in_outage = False
        self.effects_since_progress = 0
        self.any_failed = False
        """A dependency has refused a step."""
        self.most_delivered: Entry | None = None
        self.crashes: Counter[str] = Counter()
        """How many workers have died with each message in hand, since anything else happened."""
        self.crash_loop: Entry | None = None
        self._acked_first: defaultdict[int, deque[str]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )
        self._answered: deque[str] = deque(maxlen=_REMEMBERED)
        self._gone: set[int] = set()

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Ledger":
        ledger = cls()
        for event in events:
            ledger.apply(event)
        return ledger

    def apply(self, event: Event) -> None:
        if event.kind in _ACTIVITY:
            self.last_activity = event.at
        if event.kind is Kind.EXIT and event.worker is not None:
            self._worker_exited(event.worker)
        if self.crashes and (event.kind in _NEWS or event.lasts or self.in_outage):
            self.crashes.clear()
        if event.marker is Marker.CRASH_LOOP:
            self.crash_loop = self.entries.get(event.messages[0])
        if event.marker in (Marker.OUTAGE_BEGAN, Marker.OUTAGE_ENDED):
            self.in_outage, self.last_activity = event.marker is Marker.OUTAGE_BEGAN, event.at
            self.last_effect = event.at
            for waiting in self.unsettled.values():
                waiting.first_delivered_at = None
        self.any_failed |= event.failed
        progress = self.last_progress
        if event.kind is Kind.ENQUEUE or (event.effective and event.kind in _CHANGES):
            self.last_effect = event.at
            self.effects_since_progress += 1
        for label in event.messages:
            if event.kind is Kind.ENQUEUE:
                self._open(label, event)
            elif entry := self.entries.get(label):
                self._advance(entry, event)
        if progress != self.last_progress:
            self.effects_since_progress = 0

    def in_hand(self, label: str, worker: int) -> bool:
        return label in self.unanswered.get(worker, ())

    def attribute(
        self, worker: int, payload: str, fits: Callable[[Entry], bool] = lambda entry: True
    ) -> str | None:
        """The message for which a worker most likely took a step with this payload."""

        def fitting(labels: Iterable[str]) -> list[str]:
            return [label for label in labels if fits(self.entries[label])]

        hand = fitting(self.unanswered.get(worker, [])[:_REMEMBERED])
        candidates = [*hand, *fitting(reversed(self._acked_first[worker]))]
        if len(candidates) > 1:
            for label in candidates:
                if (key := self.entries[label].key) and mentions(payload, key):
                    return label
        if hand:
            return hand[0] if len(hand) == 1 else None
        # Work that follows an ack, or runs beside the job, as an outbox's relay does, can fall to
        # any worker.
        others = [label for labels in self.unanswered.values() for label in labels[:_REMEMBERED]]
        recent = fitting([*others, *reversed(self._answered)])
        named = (label for label in recent if mentions(payload, self.entries[label].key))
        return next(named, next(iter(recent), None))

    def _open(self, label: str, event: Event) -> None:
        entry = Entry(label, event.key, root=label, stage=event.stage)
        if parent := self.entries.get(event.origin or ""):
            entry.key = parent.key if entry.key is None else entry.key
            entry.passed = parent.passed | {parent.stage}
        if parent and (not entry.stage or entry.stage in entry.passed):
            entry.root, entry.deliveries = parent.root, parent.deliveries - parent.waits
            entry.first_delivered_at = parent.first_delivered_at
            entry.delivered_at = parent.delivered_at
            if parent.waits or parent.label in self.after_a_wait:
                self.after_a_wait[label] = entry
        self.entries[label] = entry
        self._wait(entry, event)
        if event.worker is None:
            self.last_progress = event.at

    def _advance(self, entry: Entry, event: Event) -> None:
        worker = event.worker
        if event.kind is Kind.DELIVER and worker is not None:
            self._deliver(entry, worker, event.at)
        elif event.kind in ANSWERS and worker is not None:
            self._answer(entry, worker, event)
        elif event.kind is Kind.EXTEND and event.effective:
            entry.extended, entry.lease_began = True, event.at
        elif event.kind in EFFECTS and worker is not None and self.in_hand(entry.label, worker):
            entry.worked_on = True
        elif event.kind is Kind.LEASE_LOST and entry.holder == worker and not entry.settled:
            entry.waits += not entry.worked_on and not self.in_outage
            self._move(entry, Status.WAITING)
        elif (
            event.marker is Marker.LEFT_UNANSWERED and worker and self.in_hand(entry.label, worker)
        ):
            entry.worked_on |= entry.holder == worker
            self._take_from_hand(entry.label, worker)
        elif event.kind is Kind.DEAD_LETTER:
            self._move(entry, Status.DEAD)
        elif event.marker is Marker.SET_ASIDE:
            self._move(entry, Status.REJECTED)

    def _deliver(self, entry: Entry, worker: int, at: float) -> None:
        entry.delivered_before, entry.lease_began = entry.delivered_at, at
        if entry.first_delivered_at is None:
            entry.first_delivered_at = at
        self.last_progress = at  # a retry loop is bounded by max_deliveries, however slow it is
        entry.attempts += 1
        entry.excused += self.in_outage
        entry.deliveries += not self.in_outage
        entry.delivered_at, entry.extended, entry.worked_on = at, False, False
        if self.most_delivered is None or entry.deliveries > self.most_delivered.deliveries:
            self.most_delivered = entry
        if worker in self._gone:
            self._move(entry, Status.WAITING)
            return
        self._move(entry, Status.LEASED, worker)
        if not self.in_hand(entry.label, worker):
            self.unanswered[worker].append(entry.label)

    def _answer(self, entry: Entry, worker: int, event: Event) -> None:
        # A refused answer from the holder belongs to an older delivery, or will be tried again.
        if self.in_hand(entry.label, worker) and (event.effective or entry.holder != worker):
            self._take_from_hand(entry.label, worker)
            if not entry.worked_on:
                self._acked_first[worker].append(entry.label)
        if not event.effective:
            return
        if event.kind is Kind.NACK:
            if entry.status in (Status.LEASED, Status.WAITING):
                self._wait(entry, event)
        elif entry.status is not Status.DEAD:
            if not entry.settled:
                self.last_progress = event.at
            self._move(entry, Status.ACKED if event.kind is Kind.ACK else Status.REJECTED)

    def _take_from_hand(self, label: str, worker: int) -> None:
        self.unanswered[worker].remove(label)
        self._answered.append(label)

    def _worker_exited(self, worker: int) -> None:
        self._gone.add(worker)
        self.crashes.update(self.unanswered.pop(worker, ()))
        for entry in self.unsettled.values():
            if entry.holder == worker:
                self._move(entry, Status.WAITING)
                entry.orphaned = True

    def _wait(self, entry: Entry, event: Event) -> None:
        entry.due = event.at + event.delay
        self._move(entry, Status.WAITING)
        if event.delay:
            self.delayed[entry.label] = entry
        else:
            self.delayed.pop(entry.label, None)

    def _move(self, entry: Entry, status: Status, holder: int | None = None) -> None:
        entry.status, entry.holder, entry.orphaned = status, holder, False
        if status is Status.WAITING and entry.attempts:
            self.returned.add(entry.label)
        else:
            self.returned.discard(entry.label)
        if entry.settled:
            self.unsettled.pop(entry.label, None)
            self.delayed.pop(entry.label, None)
        else:
            self.unsettled[entry.label] = entry


def mentions(text: str, key: str | None) -> bool:
    """Whether `key` stands in `text` as a whole word: `o-1` is not in `o-12`."""
    if not key or key not in text:
        return False
    return re.search(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", text) is not None

"""A trial's history and ledger, with the words in which taps add to them and ask about them.

It is the `TrialPort` of `ports/tap.py`, which documents those methods.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ackcheck.harness.learn.background import Background
from ackcheck.harness.learn.ownership import names_of
from ackcheck.harness.model.history import Event, History
from ackcheck.harness.model.ledger import Ledger, Status, mentions
from ackcheck.harness.model.observation import Span
from ackcheck.harness.model.steps import (
    Kind,
    Marker,
    Message,
    Step,
)
from ackcheck.harness.ports.rewinding import forget
from ackcheck.harness.ports.tap import TapPort
from ackcheck.harness.runtime.attribution import Attribution
from ackcheck.harness.system.clock.timers import Timers

_MESSAGES_NAMED = 64


class Journal:
    def __init__(
        self, timers: Timers, background: Background, unwatched: Callable[[], TapPort]
    ) -> None:
        self.ledger, self.unwatched = Ledger(), unwatched
        self.attribution = Attribution(self.ledger, background.stages)
        self.history = History(self.ledger.apply, timers)
        self.record, self.now = self.history.record, self.history.now
        self.wake, self.moved = self.history.wake, self.history.moved
        self.until, self.alarm = self.history.until, self.history.alarm
        self.sleep, self.wall = self.history.sleep, self.history.timers.wall
        self.why_still: str | None = None
        """Why the clock does not move, unless that was asked for."""
        self.trouble: str | None = None
        """Why nothing that this trial shows can be trusted, once that is so."""
        self.captured: dict[str, Message] = {}
        """What programs behind the taps put on the consumer's queues, whole."""
        self.subjects: list[str | None] = []
        """Of each program that has had a port. A consumer has none."""
        self.early_values: Mapping[str, Span] = {}
        """What used workers wrote at their start."""
        self._counts: Counter[tuple[str, Kind, str]] = Counter()
        self._children: Counter[str] = Counter()
        self._noted: set[str] = set()
        self._names: deque[set[str]] = deque(maxlen=_MESSAGES_NAMED)

    def begin_again(self) -> None:
        """Taps keep this object, and the clock runs on."""
        self.ledger = Ledger(self.now())
        self.attribution = Attribution(self.ledger, self.attribution.stages)
        self.history.begin_again(self.ledger.apply)
        forget(self.captured, self._counts, self._children, self._noted, self._names)

    def sent(self, message: Message) -> None:
        """The harness publishes this."""
        self._names.append(names_of(message))
        self.attribution.add(message)
        self.record(
            Event(Kind.ENQUEUE, None, (message.label,), detail=message.stage, key=message.key)
        )

    def enqueued(
        self,
        worker: int | None = None,
        origin: str | None = None,
        message: Message | None = None,
        delay: float = 0,
        stage: str = "",
    ) -> str:
        if self.history.began and worker is None and origin is None:
            self.distrust("a message came from nowhere, and may be an earlier trial's")
        self._children[origin or ""] += 1
        number = self._children[origin or ""]
        label = f"{origin}.{number}" if origin else f"x{number}"
        key = message.key if message else None
        if message:
            self._names.append(names_of(message))
            self.captured[label] = replace(message, label=label, stage=stage)
            self.attribution.add(self.captured[label])
        event = Event(Kind.ENQUEUE, worker, (label,), detail=stage, key=key, origin=origin)
        self.record(replace(event, delay=delay))
        return label

    def leases_lost(self, worker: int, labels: Iterable[str], why: str) -> None:
        if lost := tuple(labels):
            self.record(Event(Kind.LEASE_LOST, worker, lost, detail=why))

    def dead_lettered(self, labels: Sequence[str], where: str = "") -> None:
        self.record(Event(Kind.DEAD_LETTER, messages=tuple(labels), detail=where))

    def dropped(self, labels: Sequence[str], why: str) -> None:
        self.record(Event(Kind.REJECT, 0, tuple(labels), detail=why))

    def rebalanced(self, detail: str) -> None:
        self.record(Event(Kind.REBALANCE, detail=detail))

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.record(Event(Kind.NOTE, detail=text))

    def warn(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.record(Event(Kind.NOTE, detail=text, marker=Marker.WARNING))

    def stop_clock(self, why: str) -> None:
        """From now on, timers are really waited for."""
        if why != self.why_still:
            detail = f"the clock could not be moved, as {why}"
            self.record(Event(Kind.NOTE, detail=detail, marker=Marker.CLOCK_STILL))
        self.history.timers.moves, self.why_still = False, why

    def distrust(self, why: str) -> None:
        self.trouble = self.trouble or why
        self.history.wake()

    @property
    def unsettled(self) -> Collection[str]:
        return self.ledger.unsettled.keys()

    @property
    def returned(self) -> Collection[str]:
        return self.ledger.returned

    @property
    def only_producing(self) -> bool:
        return bool(self.subjects) and all(self.subjects)

    @property
    def skips_time(self) -> bool:
        return self.history.timers.moves

    def holder(self, label: str) -> int | None:
        return self.ledger.entries[label].holder if label in self.ledger.entries else None

    def names_a_message(self, payload: str) -> bool:
        return any(mentions(payload, name) for names in self._names for name in names)

    def is_waiting(self, label: str) -> bool:
        return label in self.unsettled and self.ledger.entries[label].status is Status.WAITING

    def is_due(self, label: str) -> bool:
        return self.is_waiting(label) and self.ledger.entries[label].due <= self.now()

    def attempts(self, label: str) -> int:
        return self.ledger.entries[label].attempts

    def count(self, step: Step, labels: Sequence[str]) -> tuple[int, ...]:
        for label in labels:
            self._counts[label, step.kind, step.source] += 1
        return tuple(self._counts[label, step.kind, step.source] for label in labels)

    def uncount(self, step: Step, labels: Sequence[str]) -> None:
        self._counts.subtract((label, step.kind, step.source) for label in labels)

"""What a history shows of its last fault: which jobs it struck, how, and what became of them."""

from collections.abc import Collection, Sequence
from http import HTTPStatus

from ackcheck.harness.checks.verdict import is_good
from ackcheck.harness.config.schema import Config, messages_of
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.ledger import Ledger, Status
from ackcheck.harness.model.steps import ANSWERS, EFFECTS, Kind, Marker, Refusal, original_of


class Strike:
    """Its labels are those of the config's messages, for their copies and descendants too."""

    def __init__(self, config: Config, events: Sequence[Event], fault: str) -> None:
        self.fault, self.events, self._messages = fault, events, messages_of(config)
        self._entries = entries = Ledger.of(events).entries
        self._fired = _last(events, Kind.FAULT) or 0
        hold = _last(events[: self._fired], Kind.HOLD)
        self._began = self._fired if hold is None else hold
        self._hold, self._later = None if hold is None else events[hold], events[self._began :]
        held = [entries[x] for x in (self._hold.messages if self._hold else ()) if x in entries]
        sent = (x for e in events if e.kind is Kind.ENQUEUE and not e.worker for x in e.messages)
        bad = [entries[x] for x in sent if not is_good(config, entries[x]) and x.isalpha()]
        self.held = sorted({original_of(entry.label) for entry in held})
        self.stage = next((entry.stage for entry in [*bad, *held]), "")
        self.bad_message = f"{bad[0].label}-message" if bad else ""
        self.killed = any(event.kind is Kind.SIGNAL for event in self._later)
        self.came_again = sorted({label for event in events for label in self._again(event)})
        self._refused = next(filter(_is_refused, self._later), None)

    @property
    def failure(self) -> bool:
        """A dependency failed a step of a job, or the worker never got its reply."""
        at_effect = self._hold and self._hold.held and self._hold.held[1] in EFFECTS
        went_on = self.killed or any(event.kind is Kind.RELEASE for event in self._later)
        return bool(self._refused or (at_effect and not went_on))

    @property
    def way_of_failing(self) -> str:
        """Empty for one passing error. Code that mishandles that one mishandles the others too."""
        refused, lasted = self._refused, any(e.marker is Marker.OUTAGE_BEGAN for e in self.events)
        if not refused or refused.refusal is not Refusal.DOWN or lasted:
            return self.fault
        return "read" if refused.kind is Kind.READ else ""

    @property
    def broke_off_a_job(self) -> bool:
        at_its_end = self._hold and self._hold.held and self._hold.held[1] in ANSWERS
        return (self.killed or self.failure) and bool(self._hold) and not at_its_end

    @property
    def overlapped(self) -> bool:
        """A message was delivered while another was in a worker's hands."""
        ledger = Ledger()
        for event in self.events:
            ledger.apply(event)
            if event.kind is Kind.DELIVER and sum(map(len, ledger.unanswered.values())) > 1:
                return True
        return False

    def overtaken(self, key: str | None) -> bool:
        """A message was still worked on once a later one of its key had been delivered."""
        own = [m for m in self._messages if key in (None, m.entity)]
        places = {message.label: (message.key, place) for place, message in enumerate(own)}
        latest = dict[str | None, int]()
        hold = self._hold
        unfinished = hold.messages if hold and hold.held and hold.held[1] not in ANSWERS else ()
        for event in self.events:
            # Once it goes on, a job may write where no step shows it, as in SQLite.
            labels = unfinished if event.kind is Kind.RELEASE else event.messages
            for its_key, place in filter(None, map(places.get, map(original_of, labels))):
                is_work = event.kind in {Kind.DELIVER, Kind.RELEASE, *EFFECTS}
                if is_work and place < latest.get(its_key, 0):
                    return True
                if event.kind is Kind.DELIVER:
                    latest[its_key] = max(place, latest.get(its_key, 0))
        return False

    def is_retried(self, labels: Collection[str]) -> bool:
        """One of them came again after the last that went wrong with it, and was not given up."""
        retried = False
        for event in self._later:
            if any(original_of(label) in labels for label in event.messages):
                retried = bool(self._again(event)) or (retried and not _is_refused(event))
        dead = (e.label for e in self._entries.values() if e.status is Status.DEAD)
        retried |= (
            not self._hold and not self._refused and not {*labels}.isdisjoint(self.came_again)
        )
        return retried and not any(original_of(label) in labels for label in dead)

    def was_acked(self, labels: Collection[str]) -> bool:
        """By the time that the fault struck."""
        struck = max(self._fired, _last(self.events, Kind.SIGNAL) or 0)
        acks = (e for e in self.events[:struck] if e.kind is Kind.ACK and e.effective)
        acked = (self._entries.get(label) for event in acks for label in event.messages)
        return any(e and e.stage == self.stage and original_of(e.label) in labels for e in acked)

    def _again(self, event: Event) -> list[str]:
        """Those that it delivers once more: as they were, as a copy, or as a worker's retry."""
        numbered = (
            zip(event.messages, event.nth, strict=False) if event.kind is Kind.DELIVER else ()
        )
        return [
            original_of(label)
            for label, nth in numbered
            if nth > 1 or "+" in label or (label in self._entries and self._is_retry(label))
        ]

    def _is_retry(self, label: str) -> bool:
        return self._entries[label].root != label


def _is_refused(event: Event) -> bool:
    is_refused = event.refusal is not None or event.status == HTTPStatus.CONFLICT
    return is_refused and event.kind not in ANSWERS


def _last(events: Sequence[Event], kind: Kind) -> int | None:
    return max((at for at, event in enumerate(events) if event.kind is kind), default=None)

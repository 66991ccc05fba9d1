"""What a run left behind."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ackcheck.harness.model.history import Event
from ackcheck.harness.model.rows import Reading, Row, cells, have_same_rows
from ackcheck.harness.model.seeds import SeededRows, touched
from ackcheck.harness.model.steps import MovedKeys

State = Mapping[str, Reading]
Span = tuple[float, float]


@dataclass(frozen=True)
class Observation:
    """All that a run left: the checks need nothing else."""

    events: Sequence[Event]
    state: State
    ended: float
    """In seconds since 1970, by the clock that workers read."""
    hints: Mapping[str, str]
    seconds: float = 0
    """How long it had run by then."""
    later: float = 0
    """The state was read so long after that, when late retries and sweepers had had their time."""
    late_values: Collection[str] = ()
    """Those in the state that were written meanwhile."""
    background: Sequence[float] = ()
    """When steps were taken that are not in the history, in seconds since it began."""
    moved_keys: MovedKeys = ()
    early_values: Mapping[str, Span] = field(default_factory=dict)
    """On used workers: those that they wrote at their start, each with when that was."""

    @property
    def began(self) -> float:
        return self.ended - self.seconds

    def as_a_start(self) -> dict[str, Span]:
        """The `early_values` of the trials that go on from here."""
        rows = (row for reading in narrowed(self.state)[0].values() for row in reading.rows)
        return dict.fromkeys(_values([*rows]), (self.began, self.ended))

    def after(self, at_rest: "Observation") -> "Observation":
        """This look, as a later one at a run that had come to rest. Expiry is no change."""
        late, state = set[str](), dict(self.state)
        for name, reading in self.state.items():
            earlier = at_rest.state[name]
            was, now = touched(earlier.rows, reading.rows)
            late |= {*_values(now)}.difference(_values(was))
            expired = {part: at for part, at in earlier.evictable.items() if at <= self.ended}
            if gone := expired.keys() - reading.tables:
                rows = [*reading.rows, *(row for row in earlier.rows if row["name"] in gone)]
                evictable = expired | dict(reading.evictable)
                state[name] = replace(reading, rows=rows, evictable=evictable)
        return replace(
            self,
            state=state,
            later=self.ended - at_rest.ended,
            late_values=late,
            ended=at_rest.ended,
            seconds=at_rest.seconds,
        )


def same_state(one: State, other: State) -> bool:
    return all(have_same_rows(one[name].rows, other[name].rows) for name in one)


def narrowed(*states: State) -> list[State]:
    """Each of these, less the seeded rows that none of them has touched."""
    found = [dict(state) for state in states]
    for name in set(states[0]).intersection(*states):
        kept = touched(*(state[name].rows for state in states))
        for state, rows in zip(found, kept, strict=True):
            own = state[name].rows
            added = own.added if isinstance(own, SeededRows) and rows is not own else rows
            state[name] = replace(state[name], rows=rows, untouched=len(rows) - len(added))
    return [*found]


def _values(rows: Sequence[Row]) -> Iterator[str]:
    return (str(value) for row in rows for _, value in cells(row))

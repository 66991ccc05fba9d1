"""What may differ harmlessly between two runs of a consumer, and a state with that blanked."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from ackcheck.harness.config.schema import Config, messages_of, states_of
from ackcheck.harness.learn.causes import Given, Sample, learn_masks, serial
from ackcheck.harness.learn.clean_run import CleanRun
from ackcheck.harness.learn.masks import Blank, Mask, mark
from ackcheck.harness.learn.ownership import Ownership
from ackcheck.harness.learn.whole_store import Patterns, Table, columns_named, is_named, split
from ackcheck.harness.model.observation import State, narrowed
from ackcheck.harness.model.rows import Reading, Row, cells, payload, text_of, without

Place = tuple[str, str, str]
"""A state, the pattern of a table's or key's name, and a column."""
NAME = ""
"""Stands for a column, for the name of a table, key or bucket."""
_LONGEST_KEPT, _MOST_ITEMS_KEPT = 2000, 1000


@dataclass(frozen=True)
class MaskedRow:
    row: Row
    stored: Row = field(repr=False)
    """As its state has it."""
    blanks: Sequence[tuple[str, Blank]] = ()
    """Each behind its column."""

    @cached_property
    def text(self) -> str:
        return text_of(self.row)

    @cached_property
    def ids(self) -> list[tuple[str, str]]:
        return sorted(((c, blank.id) for c, blank in self.blanks if blank.id), key=lambda p: p[0])


Tables = Mapping[Table, Sequence[MaskedRow]]


@dataclass(frozen=True)
class Profile:
    config: Config
    ownership: Ownership
    masks: Mapping[Place, Sequence[Mask]] = field(default_factory=dict)
    untapped: bool = False
    """Some state is written at moments that no tap sees."""

    coarse: Collection[str] = ()
    """The states that hold a time which is cut to the minute or more, as a bucket's is."""

    @classmethod
    def of(cls, config: Config) -> "Profile":
        """Before anything is learned."""
        return cls(config, Ownership.of(config))

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(messages_of(self.config))

    @cached_property
    def given(self) -> Given:
        messages = messages_of(self.config)
        texts = (f"{m.body.decode(errors='replace')} {m.key} {m.headers}" for m in messages)
        return Given("\n".join(texts))

    @cached_property
    def _unmasked(self) -> "Profile":
        return replace(self, masks=dict.fromkeys(self.masks, ()))  # so the same lists stay whole

    def tables(self, state: State) -> Tables:
        """Each table's rows, in the order in which they were read."""
        found = defaultdict(list)
        for name, reading in state.items():
            seeded, own = reading.rows[: reading.untouched], reading.rows[reading.untouched :]
            kept = self._unmasked.masked(name, reading, seeded)
            for table, row in chain(kept, self.masked(name, reading, own)):
                found[table].append(row)
        return found

    def masked(
        self, name: str, reading: Reading, rows: Iterable[Row]
    ) -> Iterator[tuple[Table, MaskedRow]]:
        settings = states_of(self.config)[name]
        for stored in rows:
            blanks: list[tuple[str, Blank]] = []
            part, row = split(stored, reading.whole)
            part = self._blanked((name, "", NAME), part, blanks)
            pattern = self.patterns.of(part)

            unordered = named_in(settings.unordered, part, reading.whole)

            def blanked(column: str, value: Any) -> Any:
                place = name, pattern, column  # noqa: B023
                if not isinstance(value, list):
                    return _short(self._blanked(place, value, blanks))  # noqa: B023
                if column in unordered or self._has_masks_within(place):  # noqa: B023
                    return [_each_value(item, blanked, column) for item in value]
                return f"a list of {len(value):,} in {_short(text_of(value))}"

            row = _each_value(without(row, settings.ignore), blanked)
            for column in unordered:
                row = _in_any_order(row, column)
            yield (name, part), MaskedRow(row, stored, blanks)

    def has_buckets(self, states: Collection[str | None]) -> bool:
        return any(state in self.coarse for state in states)

    def holds_positions(self, state: State) -> bool:
        """Whether a number in it follows an offset, a delivery tag or a process id."""
        rows = chain.from_iterable(self.tables(narrowed(state)[0]).values())
        return any(blank.kind == "number" for row in rows for _, blank in row.blanks)

    def kind_of(self, table: Table, row: MaskedRow) -> Table:
        """Its table, the pattern of its key, or its call's route."""
        if table[0] in self.config.services and "path" in row.row:
            path = self.patterns.of(row.row["path"].partition("?")[0])
            return table[0], f"{row.row['method']} {path}"
        return table[0], self.patterns.of(table[1])

    def described(self, state: State) -> list[str]:
        """Each column that a mask changes, as `db.orders.paid_at (time)`."""
        found = set()
        for (name, part), rows in self.tables(narrowed(state)[0]).items():
            for column, blank in (blank for row in rows for blank in row.blanks):
                place = ".".join(filter(None, [name, self.patterns.of(part), column]))
                found.add(f"{place} ({blank.kind})")
        return sorted(found)

    def _has_masks_within(self, place: Place) -> bool:
        columns = (own[2] for own in self.masks if own[:2] == place[:2])
        return any(f"{column}.".startswith(f"{place[2]}.") for column in columns)

    def _blanked(self, place: Place, value: Any, blanks: list[tuple[str, Blank]]) -> Any:
        if not (masks := self.masks.get(place)):
            return value

        def found(blank: Blank) -> str:
            blanks.append((place[2], blank))
            return mark(blank)

        text = str(value)
        for mask in masks:
            text = mask.applied(text, found)
        return value if text == str(value) else text


def learn_profile(config: Config, first: CleanRun, others: Sequence[CleanRun]) -> Profile:
    runs, settings = [first, *others], states_of(config)
    initial, *states = narrowed(first.initial, *(run.seen.state for run in runs))
    untapped = bool(first.untapped) or any(state.command for state in settings.values())
    profile = Profile(
        config, Ownership.of(config, first.initial, first.seen.state), untapped=untapped
    )
    given = profile.given
    fresh = {
        name
        for name, state in settings.items()
        if not state.command or all(run.initial[name] == first.initial[name] for run in others)
    }
    for is_name in (True, False):  # a key's name must be masked before its values can be found
        values = [_values(profile, state, is_name) for state in states]
        masks = dict(profile.masks)
        for place in values[0]:
            exact, whole = settings[place[0]].exact, first.seen.state[place[0]].whole
            if is_named(exact, place[1]) or place[2] in named_in(exact, place[1], whole):
                continue
            own, *theirs = (Sample(v[place], run) for v, run in zip(values, runs, strict=True))
            same = all(sorted(own.texts) == sorted(other.texts) for other in theirs)
            if not (same and any(other.variation.ahead for other in others)):
                masks[place] = learn_masks(own, theirs, given, place[0] in fresh)
        profile = replace(profile, masks={place: found for place, found in masks.items() if found})
    moved = {counter.name for run in others for counter in run.variation.counters}
    serials = _unmoved_serials(profile, first.initial, initial, states[0], moved)
    profile = replace(profile, masks={**dict(serials), **profile.masks})
    return replace(profile, coarse=_coarse(profile.tables(states[0])))


def _coarse(tables: Tables) -> set[str]:
    exact = defaultdict[tuple[str, str], bool](bool)
    for (name, _), rows in tables.items():
        for column, time in (
            (c, blank.time) for row in rows for c, blank in row.blanks if blank.time
        ):
            exact[name, column] |= bool(time.readings[0] % 60)
    return {name for (name, _), is_exact in exact.items() if not is_exact}


def named_in(entries: Sequence[str], part: str, whole: bool) -> Collection[str]:
    """The columns that a state's setting names in one of its tables."""
    return [*columns_named(entries, part)] if whole else entries


def _values(profile: Profile, state: State, names: bool) -> defaultdict[Place, list[str]]:
    values = defaultdict[Place, list[str]](list)
    for name, reading in state.items():
        ignored = states_of(profile.config)[name].ignore
        parts = dict[str, str]()
        for part, row in (split(row, reading.whole) for row in reading.rows):
            if part not in parts:
                parts[part] = profile.patterns.of(profile._blanked((name, "", NAME), part, []))
                values[name, "", NAME] += [part] if names and part else []
            for column, value in () if names else _leaves("", without(row, ignored)):
                values[name, parts[part], column].append(str(value))
    return values


def _unmoved_serials(
    profile: Profile, whole: State, before: State, after: State, moved: Collection[str]
) -> Iterator[tuple[Place, list[Mask]]]:
    """Where a counter cannot be moved, as SQLite's row ids cannot, the store's word is taken."""
    fields = defaultdict[str, set[Any]](set)
    has_serials = any({*reading.sequences.values()} - {*moved} for reading in after.values())
    for message in messages_of(profile.config) if has_serials else ():
        for name, value in _leaves("", {"key": message.key, "body": payload(message.body)}):
            fields[name].add(str(value))
    for name, reading in after.items():
        exact = states_of(profile.config)[name].exact
        for path, table in reading.sequences.items():
            part, _, column = path.rpartition(".") if reading.whole else ("", "", path)
            if table in moved or path in exact:
                continue
            old = {row.get(column) for row in _rows_of(before[name], part)}
            new = [r for r in _rows_of(reading, part) if r.get(column) not in {*old, None}]
            numbers = {str(row[column]) for row in new}
            is_given = any(numbers <= values for values in fields.values()) and not any(
                all(row[other] == row[column] for row in new)
                for other in {*(new or [{}])[0]} - {column}
            )
            if new and (path in reading.drawn or not is_given):
                yield (name, part, column), [serial(table, _first_number(whole, after, table))]


def _first_number(initial: State, state: State, table: str) -> int:
    numbers = [0]
    for name, reading in state.items():
        for path in (path for path, own in reading.sequences.items() if own == table):
            part, _, column = path.rpartition(".") if reading.whole else ("", "", path)
            found = (row.get(column) for row in _rows_of(initial[name], part))
            numbers += [number for number in found if isinstance(number, int)]
    return max(numbers) + 1


def _rows_of(reading: Reading, part: str) -> list[Row]:
    rows = (split(row, reading.whole) for row in reading.rows)
    return [row for own, row in rows if own == part]


def _leaves(column: str, value: Any) -> Iterator[tuple[str, object]]:
    for name, cell in cells(value, column):
        if isinstance(cell, list):
            yield from (leaf for item in cell for leaf in _leaves(name, item))
        elif type(cell) in (str, int, float):
            yield name, cell


def _each_value(value: Any, change: Callable[[str, Any], Any], column: str = "") -> Any:
    """A long list is given to `change` whole."""
    if isinstance(value, dict):
        inside = f"{column}." if column else ""
        return {name: _each_value(value[name], change, inside + name) for name in sorted(value)}
    if isinstance(value, list) and len(value) <= _MOST_ITEMS_KEPT:
        return [_each_value(item, change, column) for item in value]
    return change(column, value) if type(value) in (str, int, float, list) else value


def _in_any_order(row: Row, column: str) -> Row:
    outer, _, inner = column.partition(".")
    if isinstance(row.get(column), list):
        return row | {column: sorted(row[column], key=text_of)}
    if isinstance(row.get(outer), dict):
        return row | {outer: _in_any_order(row[outer], inner)}
    return row


def _short(value: Any) -> Any:
    """A large value is compared by its digest."""
    if not isinstance(value, str) or len(value) <= _LONGEST_KEPT:
        return value
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{len(value):,} characters, sha256 {digest}"

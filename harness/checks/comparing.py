"""Finds where two runs' states differ, once what is incidental has been blanked."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ackcheck.harness.checks.leases import is_lapsed_lease
from ackcheck.harness.checks.links import BrokenLink, broken_links
from ackcheck.harness.checks.moments import Moments, offset_of, same_time
from ackcheck.harness.config.schema import onward_state, states_of
from ackcheck.harness.learn.profile import NAME, MaskedRow, Profile, Tables
from ackcheck.harness.learn.whole_store import Table
from ackcheck.harness.learn.writers import orders_of
from ackcheck.harness.model.observation import Observation, narrowed
from ackcheck.harness.model.rows import Difference, Row, cells, differences, text_of
from ackcheck.harness.model.times import in_words


@dataclass(frozen=True)
class Mismatch:
    table: Table
    difference: Difference
    was: MaskedRow | None
    """The expected row that is missing, or that there are too many of."""
    now: MaskedRow | None
    """The row that there are too many of."""

    @property
    def is_extra(self) -> bool:
        """A row that stands in the place of none."""
        return self.now is not None and self.difference.instead_of is None

    @property
    def is_missing(self) -> bool:
        return self.now is None

    @property
    def row(self) -> MaskedRow:
        row = self.was or self.now
        assert row
        return row


class Comparison:
    def __init__(self, profile: Profile, expected: Observation, seen: Observation) -> None:
        self._profile, self._runs = profile, (expected, seen)
        self._settings = states_of(profile.config)
        names = [name for name in seen.state if not self._settings[name].check]
        states = narrowed(*({name: run.state[name] for name in names} for run in self._runs))
        self.was, self.now = map(profile.tables, states)
        self.now = self._without_resends(self.now)
        self._moments = [Moments(run, profile.untapped) for run in self._runs]

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        places = {name: place for place, name in enumerate(self._settings)}
        found = list[Mismatch]()
        for table in sorted({*self.was, *self.now}, key=lambda t: (places[t[0]], t[1])):
            was, now = self.was.get(table, ()), self.now.get(table, ())
            own = [*_by_value(table, was, now), *self._by_time(table, was, now)]
            if not own and table[1] in self._runs[1].state[table[0]].lists:
                own = [*_by_value(table, *(self._lists[side].get(table, ()) for side in (0, 1)))]
            found += (each for each in own if not self._has_expired(each))
        return found

    def links(self) -> list[BrokenLink]:
        return broken_links(self.was, self.now, self._profile.ownership)

    @cached_property
    def _lists(self) -> list[Tables]:
        """Each as one row, whose items are masked as they are in their own rows."""
        found = []
        for run in self._runs:
            found.append(dict[Table, list[MaskedRow]]())
            for name, reading in run.state.items():
                own = [
                    row for row in reading.rows if reading.lists and row["name"] in reading.lists
                ]
                items = defaultdict[str, list[tuple[Table, MaskedRow]]](list)
                for table, item in self._profile.masked(name, reading, own):
                    items[item.stored["name"]].append((table, item))
                for stored in orders_of(reading):
                    masked = items[stored["name"]]
                    row = {"order": [value for _, item in masked for value in item.row.values()]}
                    found[-1].setdefault(masked[0][0], []).append(MaskedRow(row, stored))
        return [*found]

    def _without_resends(self, tables: Tables) -> Tables:
        """A message that is published again, with the same ids, is at-least-once delivery."""
        found = dict(tables)
        for table in (t for t in tables if t[0] == onward_state(self._profile.config)):
            wanted = Counter(row.text for row in self.was.get(table, ()))
            spare, sent, found[table] = Counter(r.text for r in tables[table]) - wanted, set(), []
            for row in tables[table]:
                if spare[row.text] and (row.text, *row.ids) in sent:
                    spare[row.text] -= 1
                else:
                    sent.add((row.text, *row.ids))
                    found[table] = [*found[table], row]
        return found

    def _has_expired(self, mismatch: Mismatch) -> bool:
        """A key that is only absent is a cache miss. An item may have had less time left."""
        name = mismatch.table[0]
        expected, seen = (run.state[name] for run in self._runs)
        if (
            mismatch.is_missing
            and (key := mismatch.row.stored.get("name", "")) in expected.evictable
        ):
            life = expected.evictable[key] - self._runs[0].ended
            named = self._settings[name].only or self._settings[name].exact
            absent = not self.now.get(mismatch.table) or key not in seen.tables
            if absent and (not named or life <= self._runs[1].seconds + self._runs[1].later):
                return True
        if mismatch.difference.instead_of is not None:
            was, now = mismatch.was, mismatch.now
            lapsed = is_lapsed_lease(mismatch.difference, self._moments[1], self._profile.given)
            return bool(lapsed and was and now and not self._off_time(was, now))
        fading = self._fading[mismatch.is_missing][mismatch.table, mismatch.row.text]
        return fading >= abs(mismatch.difference.expected - mismatch.difference.actual)

    @cached_property
    def _fading(self) -> list[Counter[tuple[Table, str]]]:
        return [
            Counter(
                (table, row.text)
                for name, reading in run.state.items()
                for table, row in self._profile.masked(name, reading, reading.fading)
            )
            for run in self._runs
        ]

    def _by_time(
        self, table: Table, was: Sequence[MaskedRow], now: Sequence[MaskedRow]
    ) -> Iterator[Mismatch]:
        groups = defaultdict[str, list[list[MaskedRow]]](lambda: [[], []])
        for side, rows in enumerate((was, now)):
            for row in sorted(filter(_readings, rows), key=_readings):
                groups[row.text][side].append(row)
        for left, rows in (groups[text] for text in sorted(groups)):
            odd = []
            for row in rows:
                if twin := next((one for one in left if not self._off_time(one, row)), None):
                    left.remove(twin)
                else:
                    odd.append(row)
            for one, other in zip(left, odd, strict=False):
                columns = self._off_time(one, other)
                shown = [self._with_offsets(r, n, columns) for n, r in enumerate((one, other))]
                yield Mismatch(table, Difference(shown[1], 0, 1, shown[0]), one, other)

    def _off_time(self, was: MaskedRow, now: MaskedRow) -> set[str]:
        then, at = self._moments
        values = [{**dict(cells(r.stored)), **dict(cells(r.stored.get("row")))} for r in (was, now)]
        return {
            column
            for (column, one), (_, other) in zip(was.blanks, now.blanks, strict=False)
            if one.time
            and not same_time(
                one,
                then.of(str(values[0].get(column))),
                other,
                at.of(str(values[1].get(column))),
                at.whole,
            )
        }

    def _with_offsets(self, row: MaskedRow, side: int, columns: Collection[str]) -> Row:
        shown = dict(cells(row.row))
        for column, blank in row.blanks:
            if blank.time and column in columns:
                offset = offset_of(blank, self._moments[side].of(""))
                words = blank.text
                if offset is not None:
                    words += f", {in_words(abs(offset))} {'ago' if offset < 0 else 'ahead'}"
                shown[column or "name"] = f"<{words}>" if column != NAME else words
        return shown


def _by_value(
    table: Table, was: Sequence[MaskedRow], now: Sequence[MaskedRow]
) -> Iterator[Mismatch]:
    if Counter(row.text for row in was) == Counter(row.text for row in now):
        return
    one, other = ({row.text: row for row in rows} for rows in (was, now))
    for found in differences((row.row for row in was), (row.row for row in now)):
        text = text_of(found.row)
        expected = one.get(text if found.instead_of is None else text_of(found.instead_of))
        yield Mismatch(
            table, found, expected, other[text] if found.actual > found.expected else None
        )


def _readings(row: MaskedRow) -> list[float]:
    return [blank.time.readings[0] for _, blank in row.blanks if blank.time]


def unpaired(mismatch: Mismatch, comparison: Comparison) -> list[Mismatch]:
    """A row that stands in the place of another, as one too few and one too many."""
    if mismatch.difference.instead_of is None or mismatch.was is None:
        return [mismatch]
    text, table = mismatch.was.text, mismatch.table
    expected, actual = (
        sum(r.text == text for r in t.get(table, ())) for t in (comparison.was, comparison.now)
    )
    missing = Mismatch(table, Difference(mismatch.was.row, expected, actual), mismatch.was, None)
    return [
        missing,
        replace(mismatch, difference=replace(mismatch.difference, instead_of=None), was=None),
    ]

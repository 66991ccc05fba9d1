"""What workers write and call when they are sent no messages: heartbeats, metrics, start-up rows.

How much of that a trial has depends on its length and on its number of workers, so it is left out.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from ackcheck.harness.config.schema import Config, messages_of, states_of
from ackcheck.harness.learn.masks import UUID
from ackcheck.harness.learn.ownership import Ownership
from ackcheck.harness.learn.whole_store import NAME, as_pattern, is_named, split
from ackcheck.harness.model.observation import State, narrowed
from ackcheck.harness.model.rows import Row, cells, changed_columns, differences, payload, without
from ackcheck.harness.model.seeds import amended

Cells = Mapping[str, Any]
_MADE_UP = re.compile(r"[\w-]*\d[\w-]*|[\w-]{16,}")


@dataclass(frozen=True)
class _Like:
    """Rows with one outline."""

    sample: Cells
    free: frozenset[str]
    """The cells that may hold anything. The others are as in the sample."""


@dataclass(frozen=True)
class Idle:
    config: Config | None = None
    rows: Mapping[str, Mapping[Hashable, Sequence[_Like]]] = field(default_factory=dict)
    """By state and outline."""
    cells: Mapping[str, Mapping[frozenset[str], set[Hashable]]] = field(default_factory=dict)
    """By state, the cells that never stop changing, with the other words of each such row."""

    def without(self, state: State) -> State:
        if not self.config or not self.rows:
            return state
        ownership = Ownership.of(self.config)
        bodies = (payload(message.body) for message in messages_of(self.config))
        given = {value for body in bodies for _, value in cells(body) if isinstance(value, str)}

        def left_of(name: str, row: Row) -> Row | None:
            own = dict(cells(row))
            likes = [like for like in self.rows[name].get(_outline(own), ()) if _fits(own, like)]
            changing = [c for c, rows in self.cells[name].items() if _words(own, c) in rows]
            if not (likes or changing) or ownership.named_in(list(map(str, own.values()))):
                return row
            if any(all(str(own[c]) not in given for c in like.free) for like in likes):
                return None
            return without(row, [column for columns in changing for column in columns])

        return {
            name: replace(each, rows=amended(each.rows, lambda row: left_of(name, row)))  # noqa: B023
            if name in self.rows
            else each
            for name, each in state.items()
        }

    def counting(self, at_rest: State, later: State, deliveries: int) -> "Idle":
        """Given a run with messages: a series may go on for ever with how many were handled."""
        rows = {name: dict(outlines) for name, outlines in self.rows.items()}
        for name, outlines in rows.items():
            added = defaultdict[Hashable, list[Cells]](list)
            for old, new in _changes(at_rest, later, name, ()):
                added[_outline(new)] += [] if old else [new]
            for outline in (each for each in outlines if len(added[each]) > 1):
                counts = _counts(added[outline], deliveries)
                outlines[outline] = [
                    replace(like, free=like.free | {c for c in counts if like.sample[c] == 0})
                    for like in outlines[outline]
                ]
        return replace(self, rows=rows)

    def described(self) -> list[str]:
        found = set()
        for name, outlines in self.rows.items():
            for like in (like for likes in outlines.values() for like in likes):
                row = like.sample
                where = as_pattern(row[NAME]) if NAME in row else ""
                if "method" in row and "path" in row:
                    where = f"{row['method']} {_MADE_UP.sub('*', row['path'].partition('?')[0])}"
                found.add(f"{name} {where}".strip())
        return sorted(found)


def learn_idle(config: Config, looks: Sequence[State]) -> Idle:
    """From three looks: once a worker has started, and after each of two others has idled."""
    rows, changing = dict[str, dict[Hashable, list[_Like]]](), {}
    for name, settings in states_of(config).items():
        added = defaultdict[Hashable, list[Cells]](list)
        halves: list[dict[tuple[frozenset[str], Hashable], Cells]] = []
        for was, now in pairwise(looks):
            halves.append({})
            for old, new in _changes(was, now, name, settings.exact):
                if old is None or _outline(old) != _outline(new):
                    added[_outline(new)].append(new)
                else:
                    columns = frozenset(changed_columns(dict(old), dict(new)))
                    halves[-1][columns, _words(new, columns)] = new
        likes = defaultdict(list, {outline: [_like(alike)] for outline, alike in added.items()})
        own = defaultdict[frozenset[str], set[Hashable]](set)
        for columns, words in halves[0].keys() & halves[-1].keys():
            sample = halves[-1][columns, words]
            likes[_outline(sample)].append(_Like(sample, columns))
            own[columns].add(words)
        if likes:
            rows[name], changing[name] = likes, own
    return Idle(config, rows, changing)


def _changes(
    was: State, now: State, name: str, exact: Collection[str]
) -> Iterator[tuple[Cells | None, Cells]]:
    parts = defaultdict[str, tuple[list[Row], list[Row]]](lambda: ([], []))
    for side, state in enumerate(narrowed({name: was[name]}, {name: now[name]})):
        for row in state[name].rows:
            parts[split(row, now[name].whole)[0]][side].append(row)
    for part in (part for part in parts if not is_named(exact, part)):
        for found in differences(*parts[part]):
            if found.actual > found.expected:
                old = found.instead_of and dict(cells(found.instead_of))
                yield from [(old, dict(cells(found.row)))] * min(2, found.actual - found.expected)


def _like(alike: Sequence[Cells]) -> _Like:
    """Of a single row, only a zero is known to stay: an idle worker has nothing to count."""
    first = alike[0]
    if len(alike) > 1:
        return _Like(first, frozenset(c for c in first if any(r[c] != first[c] for r in alike)))
    return _Like(first, frozenset(c for c, v in first.items() if v and _shape(v) != _text(v)))


def _counts(series: Sequence[Cells], most: int) -> list[str]:
    """The cells that stay at one such number. What is flushed once, or adds up money, does not."""
    steady = (c for c, value in series[0].items() if all(row[c] == value for row in series))
    return [c for c in steady if type(series[0][c]) is int and 0 < series[0][c] <= most]


def _fits(row: Cells, like: _Like) -> bool:
    return all(column in like.free or row[column] == like.sample[column] for column in row)


def _outline(row: Cells) -> Hashable:
    return frozenset((column, _shape(value)) for column, value in row.items())


def _words(row: Cells, but: Collection[str]) -> Hashable:
    """Its other columns, and the text in them, by which it is known while its numbers change."""
    others = {column: value for column, value in row.items() if column not in but}
    present = all(column in row for column in but)
    return present, frozenset((c, v if isinstance(v, str) else None) for c, v in others.items())


def _shape(value: Any) -> str:
    return re.sub(r"\*[\W_]*(?=\*)", "", _MADE_UP.sub("*", UUID.sub("*", _text(value))))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

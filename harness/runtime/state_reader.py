"""Reads a trial's states: from its stores, its services, its broker and the config's commands."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial

from ackcheck.harness.config.file import mistake
from ackcheck.harness.config.schema import (
    Config,
    StateConfig,
    onward_state,
    sql_stores,
    states_of,
)
from ackcheck.harness.learn.idle import Idle
from ackcheck.harness.learn.whole_store import Names, as_state, is_wanted
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.errors import QueryError
from ackcheck.harness.model.observation import Observation, State
from ackcheck.harness.model.rows import Contents, Reading, Row, plain_row
from ackcheck.harness.model.seeds import Seed, Seeds
from ackcheck.harness.ports.broker import Broker, FollowsPublishes, Partitions
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.service import HasTopics, Service
from ackcheck.harness.ports.store import Queries, ReadsWhole, Store
from ackcheck.harness.runtime.commands import Commands
from ackcheck.harness.runtime.gate import Gate
from ackcheck.harness.runtime.journal import Journal
from ackcheck.harness.system.errors import ConfigError
from ackcheck.harness.system.limits import MOST_NESTING, MOST_ROWS, too_deep
from ackcheck.harness.system.redaction import shortened


@dataclass(frozen=True)
class StateReader:
    config: Config
    broker: Broker
    gate: Gate
    stores: Mapping[str, Store]
    services: Mapping[str, Service]
    commands: Commands
    seeds: Seeds
    namespace: Namespace
    _: KW_ONLY
    idle: Idle = field(default_factory=Idle)
    keeps_fading: bool = False
    """Even what will soon expire is read."""

    @property
    def journal(self) -> Journal:
        return self.gate.journal

    async def digests(self) -> dict[tuple[str, str], str]:
        """By store and table, a value that changes when its rows do."""
        found = {name: await store.digests() for name, store in self.stores.items()}
        return {(name, table): found[name][table] for name in found for table in found[name]}

    async def names(self) -> dict[str, Names]:
        """What each store with a `skip` or an `only` holds."""
        found = {}
        for name, state in self.config.state.items():
            if (state.skip or state.only) and name in self.stores:
                with suppress(QueryError):  # reading the state says why
                    found[name] = await _names_in(self.stores[name], state)
        return found

    async def publications(self) -> dict[str, list[Row]]:
        """By queue or topic, all that workers have published, whatever the config compares."""
        found = await self._published_onward()
        for named in filter(None, (state.published for state in self.config.state.values())):
            with suppress(ConfigError):  # reading the state says why
                found[named] = await self._published(named)
        return {name: rows for name, rows in found.items() if rows}

    async def rows_apart(
        self, before: Mapping[tuple[str, str], str], is_usual: Callable[[str, str], bool]
    ) -> list[Row]:
        """What lasts in the places that runs without faults never write, compared or not."""
        usual, sent = self.namespace.destinations or (), await self.publications()
        rows = [row for name in sent if name not in usual for row in sent[name]]
        changed = [t for t, digest in (await self.digests()).items() if digest != before.get(t, "")]
        for name, store in self.stores.items():
            own = {table for s, table in changed if s == name and not is_usual(s, table)}
            if own and isinstance(store, ReadsWhole):
                with suppress(QueryError):  # reading the state says why
                    contents = await store.read_whole(own.__contains__)
                    rows += as_state(StateConfig(), contents, horizon=self._horizon()).rows
        return rows

    async def observe(self) -> Observation:
        """Raises `ConfigError` if a state cannot be read."""
        state = {name: await self._read(name, s) for name, s in states_of(self.config).items()}
        hints = {name: service.hint() for name, service in self.services.items()}
        journal, history = self.journal, self.journal.history
        events, seconds = history.from_the_beginning(), journal.now() - history.began
        moments = tuple(at - history.began for at in self.gate.learning.moments)
        state = dict(self.idle.without(state))
        seen = Observation(events, state, journal.wall(), hints, seconds, background=moments)
        seen = replace(seen, early_values=journal.early_values)
        if isinstance(self.broker, Partitions):
            return replace(seen, moved_keys=self.broker.moved_keys())
        return seen

    async def glance(self) -> Observation | None:
        """A look while workers run, when a store may be half written."""
        with suppress(ConfigError):
            return await self.observe()
        return None

    async def initial_state(self) -> State:
        """A table or file that the consumer itself will create counts as empty."""
        state = {}
        for name, config in states_of(self.config).items():
            try:
                state[name] = await self._read(name, config)
            except ConfigError:
                state[name] = self._shared(name, Reading([], whole=not config.sources))
        return self.idle.without(state)

    async def _read(self, name: str, state: StateConfig) -> Reading:
        if name in self.services:
            return Reading(list(self.services[name].rows))
        if name == onward_state(self.config):
            return await self._onward(state)
        if state.published:
            return Reading(await self._published(state.published))
        if state.command:
            key = f"state.{name}.command"
            return self._shared(
                name, self._json_lines(key, await self.commands.run(key, state.command))
            )
        try:
            return await self._ask_store(name, state)
        except QueryError as error:
            key = ".".join(["state", name, *state.sources])
            fix = "Correct the query, or the store's setup" if state.sources else "Use skip or only"
            raise mistake(self.config, key, f"the database said: {error}. {fix}.") from None

    async def _ask_store(self, name: str, state: StateConfig) -> Reading:
        if query := state.sql or state.check:
            store = self.stores[state.store or sql_stores(self.config)[0]]
            assert isinstance(store, Queries)
            return self._shared(name, await store.query(query))
        whole = self.stores[name]
        assert isinstance(whole, ReadsWhole)
        seed, horizon = self._seed(name), 0 if self.keeps_fading else self._horizon()
        return as_state(
            state, await whole.read_whole(partial(is_wanted, state), seed), seed, horizon
        )

    def _horizon(self) -> float:
        """What expires by then is bookkeeping."""
        journal = self.journal
        return journal.wall() - journal.now() + journal.ledger.last_activity + thresholds.LATER

    async def _onward(self, state: StateConfig) -> Reading:
        named = {each.published for each in self.config.state.values()}
        found = await self._published_onward()
        own = {n: Reading(found[n]) for n in found if n not in named and is_wanted(state, n)}
        return as_state(state, Contents(own))

    async def _published(self, destination: str) -> list[Row]:
        for service in self.services.values():
            if isinstance(service, HasTopics) and (rows := await service.published(destination)):
                return rows
        return await self.broker.published(destination)

    async def _published_onward(self) -> dict[str, list[Row]]:
        """On RabbitMQ a row's key can be the queue's name."""
        found = defaultdict[str, list[Row]](list)
        for each in (self.broker, *self.services.values()):
            if isinstance(each, FollowsPublishes):
                for name, rows in (await each.published_onward()).items():
                    found[name] += rows
        general = self.namespace.in_any_trial
        return {
            general(name): [row | {"key": row["key"] and general(row["key"])} for row in rows]
            for name, rows in found.items()
            if rows
        }

    def _seed(self, name: str) -> Seed:
        return self.seeds.setdefault((name, *states_of(self.config)[name].skip), Seed())

    def _shared(self, name: str, reading: Reading) -> Reading:
        return replace(reading, rows=self._seed(name).shared([(reading.rows, dict)]))

    def _json_lines(self, key: str, output: bytes) -> Reading:
        rows: list[Row] = []
        for line in filter(bytes.strip, output.splitlines()):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                shown = shortened(line.decode(errors="replace"), 80)
                problem = f"it printed {shown!r}. Print one JSON object on each line, and no more."
                raise mistake(self.config, key, problem)
            if len(rows) == MOST_ROWS or too_deep(row):
                limits = f"{MOST_ROWS:,} rows, each {MOST_NESTING} levels deep"
                raise mistake(self.config, key, f"it is over the limit of {limits}. Print less.")
            rows.append(plain_row(row))
        return Reading(rows)


async def _names_in(store: Store, state: StateConfig) -> Names:
    if isinstance(store, Queries):
        return await store.columns()
    assert isinstance(store, ReadsWhole)
    names: dict[str, set[str]] = {}

    def is_read(name: str) -> bool:
        names[name] = set()
        return bool(state.only) and is_wanted(StateConfig(only=state.only), name)

    contents = await store.read_whole(is_read)
    for name, rows in contents.everything():
        names.setdefault(name, set()).update(*rows)
    return names

"""The queues on a trial's server: learns their framework, and follows them through each command.

Invariant: the places are read after each write, under the lock that the write had. So whatever has
changed in them is that command's doing.
"""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from ackcheck.adapters.redis.client import Client, connect
from ackcheck.adapters.redis.commands import Command
from ackcheck.adapters.redis.jobs import Change, Jobs
from ackcheck.adapters.redis.moves import Move, is_in, move_of
from ackcheck.adapters.redis.places import JobId, Places, Spot, Spots, digest
from ackcheck.adapters.redis.profile import Profile, Stands
from ackcheck.adapters.redis.profiles import PROFILES
from ackcheck.adapters.redis.state import Keyspace
from ackcheck.adapters.redis.traffic import Recogniser, Sighting, filled, pattern, raw, text
from ackcheck.harness.config.schema import BrokerConfig
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.tap import TapPort

_REPEATS_OF_A_POLL = 3


@dataclass
class Outcome:
    """What one command did to the queues."""

    changes: list[Change] = field(default_factory=list)
    added_to: list[str] = field(default_factory=list)


@dataclass
class Known:
    """The framework, once it is known."""

    profile: Profile
    database: int
    places: Places
    jobs: Jobs
    spots: Spots = field(default_factory=dict)


class Queue:
    def __init__(
        self, config: BrokerConfig, namespace: Namespace, keyspace: Keyspace, store: str
    ) -> None:
        """`store` names the team's own keys on this server."""
        self.config, self.namespace, self.keyspace, self.store = config, namespace, keyspace, store
        self.stages = {config.queue: ""} | {c.queue: s for s, c in namespace.stages.items()}
        """By queue. One that a worker also polls is added, as part of that worker's stage."""
        self.destinations: set[str] = set()
        self.known: Known | None = None
        self.lease: float | None = None
        """As the workers have shown it."""
        self.down_until = 0.0
        self.version = 0
        """Counts the writes after which a poll that found nothing may find something."""
        self.polled_keys: set[str] = set()
        named = config.framework
        self._recogniser = Recogniser([PROFILES[named]] if named else PROFILES.values())
        self._unknown = Counter[str]()
        self._client: Client | None = None
        self._connection = AsyncExitStack()

    def owns(self, database: int, key: bytes) -> bool:
        if not (known := self.known):
            return False
        at_home = database == known.database and known.places.owns(key)
        return at_home or bool(pattern(known.profile.results).fullmatch(text(key)))

    def may_own(self, database: int, key: bytes) -> bool:
        """Until the framework is known, a key that any of them could own."""
        if self.known:
            return self.owns(database, key)
        return text(key) in self.stages or self._recogniser.is_housekeeping(text(key))

    async def hear(
        self, command: Command, said: str, database: int, port: TapPort
    ) -> list[Sighting]:
        """Learn from commands that are about to run. Returns their polls and enqueues."""
        seen = list(self._recogniser.sightings(said))
        if not self.known and (first := next((s for s in seen if s.queue in self.stages), None)):
            self._recogniser.keep_to(profile := first.profile)
            places, jobs = Places(profile, first.prefix), Jobs(profile, self.namespace)
            self.known = Known(profile, database, places, jobs)
        if not (known := self.known):
            self._say_why_unknown(command, seen, port)
            return []
        if database != known.database:
            return []
        followed = self.stages.keys() | self.destinations
        seen = [s for s in seen if s.profile is known.profile]
        seen = [s for s in seen if known.profile.envelope or s.queue in followed]
        await self._follow(known, seen, port)
        if found := pattern(known.profile.lease, p=known.places.prefix).search(said):
            since = found.groupdict().get("since")
            lease = round(port.trial.wall() - float(since)) if since else int(found["ms"]) / 1000
            self.lease = min(lease, self.lease or lease)
        return seen

    def misfit(self, what: str) -> None:
        assert self.known
        self.namespace.trial.distrust(
            f"these keys do not fit the profile of {self.known.profile.title}: {what}. "
            "ackcheck cannot follow this version, or this way to use it"
        )

    @asynccontextmanager
    async def control(self) -> AsyncIterator[Client]:
        """In the queues' database. The caller holds the keyspace's `writing`."""
        try:
            if not self._client:
                client = await self._connection.enter_async_context(connect(self.keyspace.server))
                number = self.known.database if self.known else 0
                await client.call("SELECT", await self.keyspace.real(number))
                self._client = client
            yield self._client
        except BaseException:
            await self.disconnect()  # a reply may still be on its way
            raise

    async def disconnect(self) -> None:
        self._client = None
        await self._connection.aclose()

    async def look(
        self, port: TapPort | None = None, polling: bool = False, sent: Mapping[JobId, str] = {}
    ) -> Outcome:
        """Record the jobs that are new, and return the others' moves. `sent` has our own labels."""
        if not (known := self.known):
            return Outcome()
        jobs, before, outcome = known.jobs, known.spots, Outcome()
        async with self.control() as client:
            after = await known.places.read(client, before, [j.id for j in jobs.in_hand(port)])
            changed = [j for j in {**before, **after} if before.get(j) != after.get(j)]
            new = {
                job: (spot, await known.places.record(client, job, spot.member))
                for job in changed
                if (spot := self._newly_waiting(known, job, after))
            }
            moved = [job for job in changed if job not in new and job in jobs.by_id]
            await self._learn_lease(known, client, moved, after)
        known.spots, labels = after, dict(sent)
        for job, (spot, record) in new.items():
            if record is None:
                self.misfit(f"a job on {job[0]!r} is not stored where it should be")
            elif label := labels.pop(job, None) or _label_of_item(labels, job[0], spot.member):
                jobs.add(job, label, spot.member, record)
            elif self._is_background(known, job, port):
                continue
            elif jobs.appeared(job, spot, record, port, self.stages.get(job[0])):
                outcome.added_to.append(job[0])
        for each in filter(None, map(jobs.by_id.get, moved)):
            was, now = before.get(each.id, ()), after.get(each.id, ())
            own = port is not None and each.holder is port
            move = move_of(was, now, bool(each.holder), own, polling)
            outcome.changes.append(Change(each, move, now))
        if changed:
            self.stir()
        return outcome

    async def catch_up(self, sent: Mapping[JobId, str] = {}) -> None:
        """With what was no worker's doing."""
        outcome = await self.look(sent=sent)
        if self.known:
            self.known.jobs.tell([c for c in outcome.changes if c.move is not Move.TAKE], None, {})

    async def worker_gone(self, port: TapPort) -> None:
        if self.known:
            async with self.keyspace.writing:
                self.known.jobs.worker_gone(port, lambda: self.lease or self.config.lease or 0)

    def stir(self) -> None:
        self.version += 1
        self.namespace.trial.wake()

    def _say_why_unknown(self, command: Command, seen: list[Sighting], port: TapPort) -> None:
        self._unknown[command.shape] += 1
        polls = command.blocks or self._unknown[command.shape] == _REPEATS_OF_A_POLL
        for each in seen[:1]:
            if not self._recogniser.is_housekeeping(each.queue):
                did = "polls" if each.polls else "enqueues on"
                port.trial.note(f"a program {did} {each.queue!r}, as {each.profile.title}")
        if not polls or self._recogniser.is_housekeeping(text(command.key)):
            return
        if command.key and not any(each.profile.envelope for each in seen):
            port.trial.note(
                f"commands such as {command.detail} fit no profile of a framework or version "
                f"for the queue {self.config.queue!r}"
            )

    async def _follow(self, known: Known, seen: list[Sighting], port: TapPort) -> None:
        places = known.places
        for each in seen:
            if each.polls and not port.subject:
                self.stages.setdefault(each.queue, port.stage)
            elif port.subject and not each.polls and each.queue not in self.stages:
                port.trial.note(f"a program enqueues on {each.queue!r}, as {each.profile.title}")
        wanted = [(each.queue, each.shown) for each in seen]
        wanted += [(queue, {}) for queue in (*self.stages, *self.destinations)]
        if all(places.follows(*each) for each in wanted):
            return
        async with self.keyspace.writing:
            for queue, shown in wanted:
                group, first = shown.get("group"), places.names.get(queue, {}).get("group")
                if group and first and group != first:
                    self.misfit(f"two consumer groups read {queue!r}")
                elif group and not first and self.config.declare is not False:
                    async with self.control() as client:
                        create = ("XGROUP", "CREATE", raw(queue), raw(group), 0, "MKSTREAM")
                        await client.attempt([create])
                places.follow(queue, shown)
            await self.catch_up()

    def _newly_waiting(self, known: Known, job: JobId, after: Spots) -> Spot | None:
        spots, followed = after.get(job, ()), known.jobs.by_id.get(job)
        if followed and not followed.over:
            return None
        if is_in(known.spots.get(job, ()), Stands.WAITING, Stands.LATER, Stands.HELD):
            return None
        return next((s for s in spots if s.stands in (Stands.WAITING, Stands.LATER)), None)

    def _is_background(self, known: Known, job: JobId, port: TapPort | None) -> bool:
        at_start = port is not None and not port.subject and not known.jobs.by_id
        at_start = at_start and job[0] in self.stages
        return at_start or bool(pattern(known.profile.recurring).fullmatch(job[1]))

    async def _learn_lease(
        self, known: Known, client: Client, moved: list[JobId], after: Spots
    ) -> None:
        for job in moved if self.lease is None else ():
            for spot in (s for s in after.get(job, ()) if s.stands is Stands.HELD):
                left = spot.time and spot.time - self.namespace.trial.wall()
                if known.profile.lock:
                    key = filled(known.profile.lock, known.places.names[job[0]] | {"id": job[1]})
                    left = await client.call("PTTL", raw(key)) / 1000
                if 0 < left < float("inf"):
                    self.lease = max(1, round(left))


def _label_of_item(labels: dict[JobId, str], queue: str, item: bytes) -> str | None:
    """An item of a plain list was sent under its digest and its place in the backlog."""
    start = digest(item) if labels else ""
    sent = next((job for job in labels if job[0] == queue and job[1].startswith(start)), None)
    return labels.pop(sent) if sent else None

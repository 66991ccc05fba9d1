"""Who is in which group, and with which partitions. The broker and every tap of a trial share it.

A worker counts as listening only once its group has settled and it fetches, so that a fault which
has started workers knows that each is at its partitions.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from itertools import takewhile

from kio.schema.errors import ErrorCode

from ackcheck.adapters.kafka.cluster import Cluster
from ackcheck.adapters.kafka.log import Log
from ackcheck.adapters.kafka.wire import Body, Partition
from ackcheck.adapters.stages import Queues
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.tap import TapPort

_LEAVING = -1
_HELD_UP = 1
"""Seconds after which a newcomer is taken to be waiting for a member that is paused or at work."""
_FIRST_STOP, _NEXT_STOP = 2 / 3, 1 / 32
"""Shares of a member's shortest timer. Its threads wake so often that their waits do not show when
a heartbeat or a poll is due, so the clock stops in time for one. And then often: Java's heartbeat
thread needs a lock several times, and may have to wait out a poll for it each time."""
_TIMED_OUT = "its session timed out"


class Protocol(Enum):
    CLASSIC = "classic"
    CONSUMER = "consumer"
    SHARE = "share"


class Awaiting(Enum):
    """What a classic member has asked of its coordinator."""

    JOIN = "join"
    OTHERS = "the other members to join"
    SYNC = "sync"


@dataclass(eq=False)
class Member:
    port: TapPort
    group: str
    protocol: Protocol
    id: str
    instance: str | None
    session: float
    poll_interval: float
    """Also how long it may take to rejoin. 0 if it has not said."""
    epoch: int | None = None
    """Or its generation. None while it joins."""
    assigned: set[Partition] = field(default_factory=set)
    owned: set[Partition] = field(default_factory=set)
    """What it last said it has. Under the new protocol that lags behind `assigned`."""
    told: Body = None
    """The assignment as a heartbeat's reply last gave it."""
    awaiting: Awaiting | None = None
    leads: bool = False
    fetching: bool = False
    overdue: bool = False
    listening: bool = False
    lapsing: bool = False
    """It is silent, and its group waits for its session to time out."""


class Groups:
    def __init__(self, namespace: Namespace, cluster: Cluster, log: Log, queues: Queues) -> None:
        self._trial, self._timer = namespace.trial, namespace.timer
        self._cluster, self._log, self._queues = cluster, log, queues
        self.members: list[Member] = []
        self.protocol = Protocol.CLASSIC
        """Of the group that reads the queue."""
        self.longest_session = self.longest_timer = 0.0
        """Of members' sessions, which a frozen worker outlasts, and poll intervals: a slow one."""
        self.poll_interval = 0.0
        self.leaves_late = False
        """A member that polls too late may only stop its heartbeats, and not leave: a static one
        does, and librdkafka under the new protocol."""
        self.lost: defaultdict[int, set[Partition]] = defaultdict(set)
        """By worker, what was taken from it that it has not yet heard of."""
        self._group_of: dict[str, str] = {}
        self._changed_at = 0.0

    def of(self, port: TapPort) -> list[Member]:
        return [member for member in self.members if member.port is port]

    def find(
        self, port: TapPort, group: str, id_: str, instance: str | None = None
    ) -> Member | None:
        """A static member that has joined again has a new id. Its late requests are not its own."""
        for member in self.of(port):
            by_name = instance and member.instance == instance
            same = member.id == id_ if id_ and member.id else by_name
            if member.group == group and same:
                return member
        return None

    def add(self, member: Member) -> None:
        if self._in(member.group):
            self._rebalances(member, "joins")
        self.members.append(member)
        self._changed_at = time.monotonic()
        self.leaves_late |= bool(member.instance) or member.protocol is Protocol.CONSUMER
        self.longest_session = max(self.longest_session, member.session)
        self.longest_timer = max(self.longest_timer, member.session, member.poll_interval)
        self.poll_interval = max(self.poll_interval, member.poll_interval)
        self._timer.start((member, "joining"), _HELD_UP, partial(self._overdue, member))

    def reads(self, member: Member, topics: Iterable[str]) -> None:
        for topic in topics:
            self._log.consume([topic])
            if (first := self._group_of.setdefault(topic, member.group)) != member.group:
                self._trial.distrust(
                    f"two groups read {topic}: {first} and {member.group}. ackcheck follows "
                    "one, so give every worker the same group id, such as {group}"
                )
            elif topic == self._queues[""]:
                self.protocol = member.protocol
            elif topic not in self._queues.values():
                self._trial.note(f"a worker subscribes to the topic {topic}")

    def heard(self, member: Member) -> None:
        """The coordinator has started this member's session timer again."""
        self.pause(member)
        if member in self.members:
            time_out = partial(self.drop, member, _TIMED_OUT)
            end = partial(self._time_out, member, _TIMED_OUT)
            self._timer.start(member, member.session, time_out, end)
            self._pace(member, _FIRST_STOP)
        self.review()

    def must_rejoin(self, member: Member) -> None:
        """A rebalance goes on without a member that takes too long, though its heartbeats come."""
        if member.poll_interval and not self._timer.is_running((member, "rejoin")):
            end = partial(self._time_out, member, "its worker did not rejoin the group in time")
            self._timer.start((member, "rejoin"), member.poll_interval, lambda: None, end)

    def joins(self, member: Member) -> None:
        """No timer runs for a member that waits for its coordinator."""
        self._timer.stop((member, "rejoin"))
        self.pause(member)
        self.review()

    def takes_over(self, member: Member) -> None:
        """A static member has the place of the last with its name (KIP-345)."""
        for other in list(takewhile(lambda other: other is not member, self._in(member.group))):
            if member.instance and other.instance == member.instance and member in self.members:
                self.drop(other, "another worker has taken its group.instance.id")

    def owes_a_reply(self) -> bool:
        """Whether a coordinator is about to move a rebalance on, with no need of any worker."""
        return any(map(self._is_owed, self.members)) or any(map(self._assigns, self._group_of))

    def fetches(self, port: TapPort) -> None:
        for member in self.of(port):
            if not member.fetching and self._share(member, self._queues[port.stage]):
                member.fetching = True
                self.review()

    def pause(self, member: Member) -> None:
        self._timer.stop(member)

    def drop(self, member: Member, why: str) -> None:
        """The coordinator no longer knows this member."""
        if member not in self.members:
            return
        self.members.remove(member)
        self._changed_at = time.monotonic()
        for timer in (member, (member, "rejoin"), (member, "pace")):
            self._timer.stop(timer)
        port, partitions = member.port, member.assigned | member.owned
        if member.listening:
            port.listen(-1)
        # A worker's exit ends its leases. One that the trial's end stops must be left holding them.
        if member.protocol is not Protocol.SHARE and not port.dead:
            self.lost[port.worker] |= partitions
            self._trial.leases_lost(port.worker, self._leased(port, partitions), why)
        if not all(other.port.dead for other in self._in(member.group)):
            self._rebalances(member, "is out of")
        self.review()

    async def evict(self, members: Iterable[Member], why: str) -> None:
        client, gone = self._cluster.client, ErrorCode.unknown_member_id
        harmless = (gone, ErrorCode.group_id_not_found, ErrorCode.fenced_instance_id)
        for member in list(members):
            # Before the request: its effect can reach another worker sooner than its reply us.
            self.drop(member, why)
            if member.protocol is Protocol.SHARE:
                who = {"member_id": member.id, "member_epoch": _LEAVING}
                await client.insist(
                    "share_group_heartbeat", *harmless, group_id=member.group, **who
                )
            elif member.id or member.instance:
                who = {"member_id": "" if member.instance else member.id}
                who["group_instance_id"] = member.instance
                await client.insist("leave_group", *harmless, group_id=member.group, members=[who])

    def review(self) -> None:
        for stage, topic in self._queues.items():
            self._review(stage, topic)

    def _review(self, stage: str, topic: str) -> None:
        members = self._in(self._group_of.get(topic))
        own = [member for member in members if member.port.stage == stage]
        waiting = [member for member in own if not member.listening and not member.port.dead]
        lapsing = any(member.lapsing for member in members)
        frozen = any(m.port.paused or m.port.muted or m.port.in_hand for m in members)
        for member in waiting:
            begun = (member.fetching or not self._share(member, topic)) and self._settled(
                members, topic
            )
            if begun or lapsing or (frozen and member.overdue):
                member.listening = True
                member.port.listen(+1)

    def _is_owed(self, member: Member) -> bool:
        others = self._in(member.group)
        if member.awaiting is Awaiting.OTHERS:
            return all(other.awaiting in (Awaiting.JOIN, Awaiting.OTHERS) for other in others)
        if member.awaiting is Awaiting.SYNC:
            return not any(m.leads and m.epoch is None and not m.awaiting for m in others)
        return member.awaiting is Awaiting.JOIN

    def _assigns(self, topic: str) -> bool:
        """In the newer protocols it works out an assignment by itself, a moment after a change."""
        members = self._in(self._group_of[topic])
        if not members or time.monotonic() - self._changed_at > _HELD_UP:
            return False
        held_up = any(m.lapsing or m.port.muted or m.owned - m.assigned for m in members)
        classic = members[0].protocol is Protocol.CLASSIC
        return not (classic or held_up or self._settled(members, topic))

    def _pace(self, member: Member, share: float) -> None:
        if not member.lapsing:
            shortest = min(member.session, member.poll_interval or member.session)
            again = partial(self._pace, member, _NEXT_STOP)
            self._timer.start((member, "pace"), share * shortest, again)

    async def _time_out(self, member: Member, why: str) -> None:
        async with self._cluster.up:
            if member in self.members:
                await self.evict([member], why)

    def _overdue(self, member: Member) -> None:
        member.overdue = True
        self.review()

    def _share(self, member: Member, topic: str) -> set[Partition]:
        return {partition for partition in member.assigned if partition[0] == topic}

    def _settled(self, members: list[Member], topic: str) -> bool:
        epochs = {member.epoch for member in members}
        if len(epochs) > 1 or None in epochs:
            return False
        shared = {partition for member in members for partition in self._share(member, topic)}
        if len(shared) < self._cluster.sizes.get(topic, 1):
            return False
        # A coordinator may admit a member first, and work out its share a moment later.
        sizes = [len(member.assigned) for member in members]
        return members[0].protocol is Protocol.CLASSIC or min(sizes) > 0 or max(sizes) < 2

    def _leased(self, port: TapPort, partitions: set[Partition]) -> list[str]:
        own = (label for label in port.in_hand if self._trial.holder(label) == port.worker)
        return [label for label in own if self._log.partition_of[label] in partitions]

    def _in(self, group: str | None) -> list[Member]:
        return [member for member in self.members if member.group == group]

    def _rebalances(self, member: Member, verb: str) -> None:
        worker = member.port.worker
        detail = f"worker {worker} {verb} the group {member.group}"
        self._trial.rebalanced(detail)

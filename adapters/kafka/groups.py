"""Who is in which group, and with which partitions. The broker and every tap of a trial share it.

A worker counts as listening only once its group has settled and it fetches, so that a fault which
has started workers knows that each is at its partitions.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

from kio.schema.errors import ErrorCode

from ackcheck.adapters.kafka.cluster import Cluster
from ackcheck.adapters.kafka.log import Log
from ackcheck.adapters.kafka.wire import Body, Partition
from ackcheck.adapters.stages import Queues
from ackcheck.harness.ports.infrastructure import Namespace
from ackcheck.harness.ports.tap import TapPort

_LEAVING = -1
_HELD_UP = 1
"""Seconds after which a newcomer is taken to be waiting for a member that a fault has paused."""


class Protocol(Enum):
    CLASSIC = "classic"
    CONSUMER = "consumer"
    SHARE = "share"


@dataclass(eq=False)
class Member:
    port: TapPort
    group: str
    protocol: Protocol
    id: str
    instance: str | None
    session: float
    epoch: int | None = None
    """Or its generation. None while it joins."""
    assigned: set[Partition] = field(default_factory=set)
    owned: set[Partition] = field(default_factory=set)
    """What it last said it has. Under the new protocol that lags behind `assigned`."""
    told: Body = None
    """The assignment as a heartbeat's reply last gave it."""
    fetching: bool = False
    overdue: bool = False
    listening: bool = False
    lapsing: bool = False
    """It is silent, and its group waits for the real session timeout."""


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
        self.lost: defaultdict[int, set[Partition]] = defaultdict(set)
        """By worker, what was taken from it that it has not yet heard of."""
        self._group_of: dict[str, str] = {}

    def of(self, port: TapPort) -> list[Member]:
        return [member for member in self.members if member.port is port]

    def find(
        self, port: TapPort, group: str, id_: str, instance: str | None = None
    ) -> Member | None:
        for member in self.of(port):
            same = (id_ and member.id == id_) or (instance and member.instance == instance)
            if member.group == group and same:
                return member
        return None

    def add(self, member: Member, poll_interval: float) -> None:
        if self._in(member.group):
            self._rebalances(member, "joins")
        self.members.append(member)
        self.longest_session = max(self.longest_session, member.session)
        self.longest_timer = max(self.longest_timer, member.session, poll_interval)
        self.poll_interval = max(self.poll_interval, poll_interval)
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
            time_out = partial(self.drop, member, "its session timed out")
            self._timer.start(member, member.session, time_out)
        self.review()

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
        self.pause(member)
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
        frozen = any(member.port.paused or member.port.muted for member in members)
        for member in waiting:
            begun = (member.fetching or not self._share(member, topic)) and self._settled(
                members, topic
            )
            if begun or lapsing or (frozen and member.overdue):
                member.listening = True
                member.port.listen(+1)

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

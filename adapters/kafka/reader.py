"""One worker's fetches and commits, as deliveries, nacks and acks.

A commit acks all before its offset. To fetch a record again is to nack it; the records behind it
only wait their turn, so they are neither nacked nor delivered anew. To start past a record is to
ack it: a consumer that keeps its own offsets does, and the state shows whether it was right to.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

from kio.schema.errors import ErrorCode

from ackcheck.adapters.kafka import records, wire
from ackcheck.adapters.kafka.cluster import Cluster
from ackcheck.adapters.kafka.conversation import Call, Handler
from ackcheck.adapters.kafka.groups import Groups
from ackcheck.adapters.kafka.log import Log, Offsets
from ackcheck.adapters.kafka.wire import Body, Partition
from ackcheck.harness.model.errors import StepRefused
from ackcheck.harness.model.steps import Kind, Step
from ackcheck.harness.ports.tap import TapPort

_NO_OFFSET = _NO_SESSION = -1


class Reader:
    def __init__(
        self, port: TapPort, queue: str, cluster: Cluster, log: Log, groups: Groups
    ) -> None:
        self._port, self._queue = port, queue
        self._cluster, self._log, self._groups = cluster, log, groups
        self._sent = Offsets()
        self._revocations = 0
        self._sound: Body = None
        """The last reply to a fetch that had no error. An idle client gets it again and again."""

    @property
    def handlers(self) -> Mapping[str, Handler]:
        return {
            "fetch": self._fetch,
            "offset_commit": self._commit,
            "offset_fetch": self._start_offsets,
        }

    def give_back(self, partitions: Iterable[Partition]) -> None:
        """The worker knows that these are no longer its own."""
        labels = []
        for partition in partitions:
            self._revocations += 1
            labels += [self._log.labels[partition, at] for at in self._sent.take_all(partition)]
        for effective in (True, False):
            if some := [x for x in labels if self._in_hand(x) and self._holds(x) is effective]:
                step = Step(Kind.NACK, detail="partition revoked", messages=tuple(some))
                self._port.happened(step, effective=effective)

    @asynccontextmanager
    async def committing(
        self, offsets: Mapping[Partition, int], detail: str
    ) -> AsyncIterator[set[Partition]]:
        """Wrap a commit, and add to the set each partition for which it went through."""
        covered = {
            self._log.labels[partition, at]: partition
            for partition, end in offsets.items()
            for known in (self._log.uncommitted, self._sent)
            for at in known.below(partition, end)
        }
        labels = [x for x in covered if x in self._port.trial.unsettled or self._in_hand(x)]
        done: set[Partition] = set()
        if not labels:
            yield done
            self._committed({partition: offsets[partition] for partition in done})
            return
        try:
            step = Step(Kind.ACK, detail=detail, messages=tuple(labels))
            async with self._port.step(step) as pending:
                yield done
                pending.failed = {label for label in labels if covered[label] not in done}
                self._committed({partition: offsets[partition] for partition in done})
        finally:
            self._log.acked([label for label in labels if covered[label] in done])

    def offsets_in(self, body: Body) -> dict[Partition, int]:
        return {
            (self._cluster.name_of(topic), part.partition_index): part.committed_offset
            for topic in body.topics
            for part in topic.partitions
        }

    def accepted(self, reply: Body) -> set[Partition]:
        return {
            (self._cluster.name_of(topic), part.partition_index)
            for topic in reply.topics
            for part in topic.partitions
            if not part.error_code
        }

    async def _fetch(self, call: Call) -> Body:
        positions = {
            (self._cluster.name_of(topic), part.partition): part.fetch_offset
            for topic in call.body.topics
            for part in topic.partitions
        }
        self._pass_over(positions)
        await self._port.until_unmuted()
        if any(topic == self._queue for topic, _ in positions):
            self._groups.fetches(self._port)
            if not self._is_grouped():
                self._port.polled()
        revocations, reply = self._revocations, await self._poll(call)
        if revocations != self._revocations:
            reply = _without_records(reply)
        found = [
            (partition, record)
            for topic in reply.responses
            if (name := self._cluster.name_of(topic)) in self._log.consumed
            for part in topic.partitions
            for partition in [(name, part.partition_index)]
            for record in _readable(part)
            if record.offset >= positions.get(partition, 0)
        ]
        if found:
            await self._log.appends_known()
            await self._deliver(found)
        return reply

    async def _poll(self, call: Call) -> Body:
        """A broker may decline a fetch session. Without one, a fetch can be asked again."""
        since, body = self._port.trial.now(), replace(call.body, max_wait=timedelta(0))
        if hasattr(body, "session_id"):
            body = replace(body, session_id=0, session_epoch=_NO_SESSION)

        def has_changed() -> bool:
            return self._cluster.changes != seen

        # Some clients shuffle their partitions for each fetch.
        parts = {(self._cluster.name_of(t), part) for t in body.topics for part in t.partitions}
        question, waits = (replace(body, topics=()), parts), True
        while True:
            seen = self._cluster.changes
            reply = await call.repeat(body, question)
            size = sum(len(p.records or b"") for t in reply.responses for p in t.partitions)
            if not waits or size >= body.min_bytes or self._has_errors(reply):
                return reply
            waits = await call.hold(since, has_changed)

    def _has_errors(self, reply: Body) -> bool:
        if reply is not self._sound and any(wire.errors_in(reply)):
            return True
        self._sound = reply
        return False

    async def _deliver(self, found: Sequence[tuple[Partition, records.Record]]) -> None:
        labels, again, old, started = [], [], [], set()
        for partition, record in found:
            label = self._log.label(partition, record)
            first = partition not in started
            started.add(partition)
            if self._holds(label):
                if not first:
                    continue
                again.append(label)
            labels.append(label)
            if record.offset < self._log.committed[partition]:
                old.append(label)
            else:
                self._sent.add(partition, record.offset)
                self._log.uncommitted.add(partition, record.offset)
        if again:
            self._port.happened(Step(Kind.NACK, detail="seek back", messages=tuple(again)))
        pending = self._port.delivered(labels)
        if old:
            self._port.happened(Step(Kind.ACK, detail="committed before", messages=tuple(old)))
        await pending.hand_over()

    async def _commit(self, call: Call) -> Body:
        try:
            async with self.committing(self.offsets_in(call.body), "OffsetCommit") as done:
                reply = await call.repeat(call.body)  # Java's auto-commit sends it while idle too
                done |= self.accepted(reply)
        except StepRefused:
            # Unlike its other passing errors, this sends no client looking for a new coordinator,
            # which librdkafka does on timers of its own.
            error = {"error_code": ErrorCode.coordinator_load_in_progress}
            topics = [
                {"name": self._cluster.name_of(topic), "topic_id": getattr(topic, "topic_id", None)}
                | {"partitions": [error | {"partition_index": p.partition_index} for p in parts]}
                for topic in call.body.topics
                for parts in [topic.partitions]
            ]
            return call.request.reply(topics=topics)
        return reply

    async def _start_offsets(self, call: Call) -> Body:
        reply = await call.forward(call.body)
        if hasattr(reply, "groups"):
            return replace(reply, groups=tuple(map(self._established, reply.groups)))
        return self._established(reply)

    def _established(self, group: Body) -> Body:
        """A group that has committed nothing yet starts at the first offset, as an old one does."""
        topics = []
        for topic in group.topics:
            parts = []
            for part in topic.partitions:
                partition = (self._cluster.name_of(topic), part.partition_index)
                unestablished = self._log.group_is_new and self._log.ends[partition]
                if part.error_code or (part.committed_offset == _NO_OFFSET and unestablished):
                    pass
                elif part.committed_offset == _NO_OFFSET:
                    part = replace(part, committed_offset=self._cluster.start_of(partition))
                else:
                    self._catch_up(self._cluster.name_of(topic), part)
                parts.append(part)
            topics.append(replace(topic, partitions=tuple(parts)))
        return replace(group, topics=tuple(topics))

    def _pass_over(self, positions: Mapping[Partition, int]) -> None:
        """A fetch of another's partition is from before a rebalance, and says nothing."""
        own = {partition for member in self._groups.of(self._port) for partition in member.assigned}
        grouped = self._is_grouped()
        behind = (
            self._log.labels[partition, at]
            for partition, start in positions.items()
            if partition in own or not grouped
            for at in self._log.uncommitted.below(partition, start)
        )
        passed = tuple(x for x in behind if self._port.trial.is_waiting(x) and not self._in_hand(x))
        if passed and self._log.group_is_new:
            self._port.trial.dropped(passed, "passed over by auto.offset.reset")
        elif passed:
            self._port.happened(Step(Kind.ACK, detail="seek past", messages=passed))

    def _is_grouped(self) -> bool:
        return bool(self._groups.of(self._port)) or self._port.worker in self._groups.lost

    def _catch_up(self, topic: str, part: Body) -> None:
        """A commit can take effect unseen, if the connection is cut while the server has it."""
        partition, end = (topic, part.partition_index), part.committed_offset
        if end > self._log.committed[partition]:
            below = self._log.uncommitted.below(partition, end)
            labels = [self._log.labels[partition, at] for at in below]
            self._committed({partition: end})
            if missed := tuple(label for label in labels if label in self._port.trial.unsettled):
                self._port.happened(Step(Kind.ACK, detail="committed before", messages=missed))

    def _committed(self, offsets: Mapping[Partition, int]) -> None:
        self._log.commit(offsets)
        for partition, end in offsets.items():
            self._sent.drop_below(partition, end)

    def _in_hand(self, label: str) -> bool:
        return label in self._port.in_hand

    def _holds(self, label: str) -> bool:
        return self._port.trial.holder(label) == self._port.worker


def _readable(part: Body) -> Iterable[records.Record]:
    aborted = [(txn.producer_id, txn.first_offset) for txn in part.aborted_transactions or ()]
    return records.not_aborted(records.read_batches(part.records), aborted)


def _without_records(reply: Body) -> Body:
    """Some clients use a reply that a rebalance overtook, and some drop it. So it has nothing."""
    topics = (
        replace(topic, partitions=tuple(replace(part, records=b"") for part in topic.partitions))
        for topic in reply.responses
    )
    return replace(reply, responses=tuple(topics))

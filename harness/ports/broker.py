"""What the engine and the faults may ask of a broker. Each object serves one trial."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ackcheck.harness.model.rows import Row
from ackcheck.harness.model.steps import Message, MovedKeys
from ackcheck.harness.model.traits import Traits
from ackcheck.harness.ports.tap import Tapped


class Broker(Tapped, Protocol):
    @property
    def traits(self) -> Traits: ...

    async def publish(self, messages: Sequence[Message]) -> None:
        """Publish in order, as one backlog. Raise `Refused` if the broker will not take one."""

    def is_busy(self) -> bool:
        """Whether a worker will hear from the broker soon, in real time, so that no skip may come.

        It will if a request is unanswered, or a message is on its way to a worker that has asked.
        """

    async def expire_lease(self, label: str) -> None:
        """Have the broker take the message from its holder now, and tell the gate what was lost.

        In real time, only get ready for the real timer to do so.
        """

    async def dead_letters(self) -> Sequence[str]:
        """The labels that the broker has dead-lettered since this was last asked."""

    async def published(self, destination: str) -> list[Row]:
        """What workers have put on a queue or topic, as `{key, body}` rows: ask the server.

        It is first asked before any worker starts, and from then on follows the destination.
        """


@runtime_checkable
class FollowsPublishes(Protocol):
    async def published_onward(self) -> Mapping[str, list[Row]]:
        """By queue or topic, what workers have published and the broker keeps, as `{key, body}`.

        What comes back to a consumer or a stage is a delivery, and is left out. So is all that a
        producer sends. This is asked at every glance: with nothing published, ask no server.
        """


@runtime_checkable
class DeadLetters(Protocol):
    """A broker that can give a message up after `max_attempts`, and take it back."""

    async def replay_dead_letter(self, label: str) -> None:
        """Move this one message back to its queue. It keeps its label."""


@runtime_checkable
class TakesAway(Protocol):
    """A broker on which a retry waits out its backoff in the worker, unacked."""

    async def take_away(self, label: str) -> None:
        """From its holder, for good. The holder is not told, and its answer comes too late."""


@runtime_checkable
class Assigns(Protocol):
    """A broker that shares a queue out beforehand, so a message waits for its worker to ask."""

    def takers(self, label: str) -> set[int]:
        """The workers that can now be given this message."""


@runtime_checkable
class Partitions(Protocol):
    """A broker on which a backlog makes keys share a partition, which a consumer may store."""

    def moved_keys(self) -> MovedKeys: ...

    def move_keys(self, moved: MovedKeys) -> None:
        """Before anything is sent: give the keys the partitions that they had in another run."""


@runtime_checkable
class CancelsConsumers(Protocol):
    async def cancel_consumer(self, worker: int) -> None:
        """Have the broker end this worker's subscription, and leave its connection open."""


@runtime_checkable
class Heartbeats(Protocol):
    """A broker whose `busy_timer` is a heartbeat, which `broker.heartbeat` proposes."""

    def expect_heartbeats(self, worker: int) -> Callable[[], bool]:
        """Leave a paused worker to send its own. True once it has, or has been dropped."""


@runtime_checkable
class ResetsOffsets(Protocol):
    def treat_group_as_new(self) -> None:
        """From now on, where nothing was committed, the client's own setting says where to start.

        What it then passes over is reported as dropped.
        """


@runtime_checkable
class LocksRows(Protocol):
    """A broker on which a worker's open transaction keeps its message from the others.

    To end such a lease is to end that session, so that its commit never lands.
    """

    async def keep_lock(self, label: str) -> bool:
        """Let this claim run out with the session left open. False if there is no such lock."""

    def is_asked(self) -> bool:
        """A statement at the queue is unanswered. While all is quiet, it waits for a lock."""


@runtime_checkable
class SeesSubscriptions(Protocol):
    def settings_of(self, queue: str) -> Mapping[str, Any]:
        """The keys of `[broker]` that say how a worker has subscribed this queue to a topic."""


@runtime_checkable
class Restarts(Protocol):
    async def restart(self) -> None:
        """Kill the trial's private server, and wait until it serves this trial's queue again."""

"""What RabbitMQ's broker and every tap of one trial share."""

from typing import Protocol

from ackcheck.adapters.rabbitmq.delays import Delays
from ackcheck.adapters.rabbitmq.onward import Onward
from ackcheck.adapters.rabbitmq.publications import Publications
from ackcheck.adapters.rabbitmq.vhost import Vhost
from ackcheck.adapters.servers.server import Server
from ackcheck.harness.config.schema import BrokerConfig
from ackcheck.harness.ports.infrastructure import Namespace


class Lease(Protocol):
    """An unacked delivery."""

    async def time_out(self) -> None:
        """Do what the consumer timeout would."""

    def give_back(self, why: str) -> None:
        """The broker has requeued it."""

    async def take_away(self) -> None:
        """Ack it in its worker's stead."""


class RabbitState:
    def __init__(self, config: BrokerConfig, namespace: Namespace, server: Server) -> None:
        self.server, self.timer = server, namespace.timer
        self.vhost = Vhost(config, namespace, server)
        self.publications = Publications(namespace.trial, self.vhost.queues, self.vhost.stages)
        self.onward = Onward(namespace.trial, self.vhost, self.publications)
        self.delays = Delays(namespace, self.vhost, self.publications.consumed)
        self.proposed_heartbeat = config.heartbeat
        self.heartbeat: int | None = None
        """The shortest that a connection which took a delivery has agreed on."""
        self.holders: dict[str, Lease] = {}
        self.queue_owners: set[object] = set()
        """The connections whose exclusive queue is the config's."""
        self.restarting = False
        self.tags_moved = 0
        """Workers see each delivery tag so much higher, which shows whether they store it."""

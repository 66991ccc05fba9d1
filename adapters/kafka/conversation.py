"""One connection through the tap: takes requests in turn, as Kafka does, and answers each.

Whatever is done here is done for watched and unwatched programs alike. Names go into the trial's
namespace, the broker's address becomes the tap's, and only versions that we can read are offered.

The server is on real time. So the clock stands while it has a request, and what Kafka would keep
waiting on a timer waits here, on the clock.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from kio.schema.errors import ErrorCode

from ackcheck.adapters.kafka import wire
from ackcheck.adapters.kafka.client import catch_up
from ackcheck.adapters.kafka.cluster import Cluster, is_topic_name
from ackcheck.adapters.kafka.wire import Body, Frames, Request
from ackcheck.adapters.proxy.tcp import ProxiedConnection, until_one_ends
from ackcheck.harness.model.errors import Dropped
from ackcheck.harness.system.loop import under_way
from ackcheck.harness.system.network import LOOPBACK

_READ_AHEAD = 16
_ADDRESS_LISTS = ("brokers", "coordinators", "node_endpoints")
_ROUTINE = {
    ErrorCode.member_id_required,
    ErrorCode.rebalance_in_progress,
    ErrorCode.concurrent_transactions,
    ErrorCode.unstable_offset_commit,
    ErrorCode.topic_already_exists,
}
_NOT_READY = {
    ErrorCode.coordinator_load_in_progress,
    ErrorCode.coordinator_not_available,
    ErrorCode.not_coordinator,
    ErrorCode.concurrent_transactions,
    ErrorCode.leader_not_available,
    ErrorCode.not_leader_or_follower,
}
_TO_GET_READY = 0.05
"""These pass in real time, while a client's retries would be used up on the clock."""
_READS = ("fetch", "share_fetch", "metadata")
"""They change no other request's answer."""
_FRESH = 0.1
"""Real seconds for which an answer is used again. The server's own session timers must be fed."""
_SHORT_WAIT, _LATEST_ANSWER = 1, 14
"""Clients that ask for a short wait give any request 30 s or more. That must outlast two skips, as
a thread may read the time before one and send after it. Others time a fetch closely."""


@dataclass(frozen=True)
class _Answered:
    question: object
    reply: Body
    changes: int
    at: float


@dataclass(frozen=True)
class Call:
    """A request that a handler must answer: by the server's reply, or by None for no reply."""

    request: Request
    _conversation: "Conversation"

    @property
    def body(self) -> Body:
        return self.request.body

    async def forward(self, body: Body) -> Body:
        """For a request that the server answers at once."""
        return await self._conversation.forward(self.request, body)

    async def repeat(self, body: Body, question: object = None) -> Body:
        """The same, for one that an idle client sends again and again, to the same effect.

        `question` is what makes two the same, if that is less than the whole body.
        """
        return await self._conversation.repeat(self.request, body, question or body)

    async def wait(self, body: Body) -> Body:
        """For one that the server keeps until other clients act. Give up if its sender does."""
        return await self._conversation.wait(self.request, body)

    async def hold(self, since: float, done: Callable[[], object]) -> bool:
        """Keep a fetch that has nothing to return. Whether `done` came within its `max_wait`."""
        return await self._conversation.hold(since, self.body.max_wait.total_seconds(), done)


Handler = Callable[[Call], Awaitable[Body]]


@dataclass(frozen=True)
class Endpoint:
    """What the conversations on one port share."""

    cluster: Cluster
    port: int
    queue: str
    declares: bool
    """A topic is made when a client first asks about it, as if it had always been there."""


class Conversation:
    def __init__(
        self, link: ProxiedConnection, endpoint: Endpoint, handlers: Mapping[str, Handler]
    ) -> None:
        self._link, self._port, self._endpoint, self._cluster = (
            link,
            link.port,
            endpoint,
            endpoint.cluster,
        )
        self._handlers = {"api_versions": self._versions, "metadata": self._metadata, **handlers}
        self._requests: asyncio.Queue[bytes | None] = asyncio.Queue(_READ_AHEAD)
        self._replies = Frames()
        self._hung_up = asyncio.Event()
        self._reported: set[str] = set()
        self._last: dict[str, _Answered] = {}
        self._written: dict[str, tuple[Body, bytes]] = {}
        """The last reply of each kind, with its bytes. An idle client gets it again and again."""
        self._holding = False

    async def run(self) -> None:
        await until_one_ends(self._listen(), self._answer_all())

    async def forward(self, request: Request, body: Body) -> Body:
        try:
            return await self._exchange(request, body)
        finally:
            if request.api not in _READS:
                self._cluster.changed()

    async def repeat(self, request: Request, body: Body, question: object) -> Body:
        last, changes, now = self._last.get(request.api), self._cluster.changes, time.monotonic()
        last = last if last and last.question == question else None
        if last and last.changes == changes and now - last.at < _FRESH:
            return last.reply
        reply = await self._exchange(request, body)
        self._last[request.api] = _Answered(question, reply, changes, now)
        if request.api not in _READS and not (last and last.reply == reply):
            self._cluster.changed()
        return reply

    async def wait(self, request: Request, body: Body) -> Body:
        replies = []

        async def ask() -> None:
            replies.append(await self._exchange(request, body, prompt=False))

        async def hang_up() -> None:
            await self._hung_up.wait()

        await until_one_ends(ask(), hang_up())
        self._cluster.changed()
        if self._hung_up.is_set():
            raise Dropped
        return replies[0]

    async def hold(self, since: float, wait: float, done: Callable[[], object]) -> bool:
        trial, deadline = self._port.trial, since + wait

        def is_over() -> bool:
            # A request behind this one must not wait for as long as a skip may make it.
            return trial.now() >= deadline or not self._requests.empty() or self._port.dead

        self._holding = True
        with trial.alarm(deadline, slack=_LATEST_ANSWER - wait if wait <= _SHORT_WAIT else 0):
            await trial.until(lambda: is_over() or done())
        self._holding = False
        if self._hung_up.is_set():
            raise Dropped
        await self._port.until_unmuted()
        return not is_over()

    async def _listen(self) -> None:
        """Never ends by itself: a request under way must be seen to its end."""
        frames = Frames()
        try:
            with suppress(Dropped):
                while data := await self._link.from_worker():
                    frames.feed(data)
                    while (frame := frames.take()) is not None:
                        await self._queue(frame)
        except wire.WantsTls:
            self._port.unread("the client wants TLS; have it use PLAINTEXT with ackcheck")
        self._hung_up.set()
        await self._queue(None)
        await asyncio.Future()

    async def _queue(self, frame: bytes | None) -> None:
        await self._requests.put(frame)
        if self._holding:
            self._port.trial.wake()

    async def _answer_all(self) -> None:
        while (frame := await self._requests.get()) is not None:
            await self._port.connected()
            try:
                request = Request.read(frame)
            except wire.Unsupported as error:
                if error.api != "api_versions":
                    raise
                await self._link.to_worker(wire.ask_for_older_versions(error.correlation_id))
            else:
                await self._answer(request)

    async def _exchange(self, request: Request, body: Body, prompt: bool = True) -> Body:
        with under_way() if prompt else nullcontext():
            await self._link.to_server(request.write(self._cluster.names.outward(body)))
            while (frame := self._replies.take()) is None:
                if not (data := await self._link.from_server()):
                    raise ConnectionError
                self._replies.feed(data)
        reply = self._cluster.names.inward(request.read_reply(frame))
        errors = set(wire.errors_in(reply))
        self._report(request, reply, errors - _ROUTINE)
        if errors & _NOT_READY:
            await catch_up(_TO_GET_READY)
        return reply

    async def _answer(self, request: Request) -> None:
        for name in self._topics_wanted(request) if self._endpoint.declares else ():
            if name and is_topic_name(name):
                await self._cluster.ensure(name)
        handler = self._handlers.get(request.api, self._pass_on)
        if (reply := await handler(Call(request, self))) is not None:
            if self._written.get(request.api, (None,))[0] is not reply:
                self._written[request.api] = reply, wire.encoded(self._readdressed(reply))
            await self._link.to_worker(request.write_reply(self._written[request.api][1]))

    def _topics_wanted(self, request: Request) -> Sequence[str | None]:
        body = request.body
        if request.api == "metadata":
            return [self._endpoint.queue] if body.topics is None else [t.name for t in body.topics]
        # In the newer group protocols a client learns of its topics only from its assignment.
        if getattr(body, "subscribed_topic_regex", None):
            return [self._endpoint.queue]
        return getattr(body, "subscribed_topic_names", None) or ()

    async def _pass_on(self, call: Call) -> Body:
        if getattr(call.body, "acks", None) == 0:
            await call.forward(replace(call.body, acks=1))
            return None
        return await call.forward(call.body)

    async def _versions(self, call: Call) -> Body:
        return wire.with_offered_versions(await call.forward(call.body))

    async def _metadata(self, call: Call) -> Body:
        reply = await call.forward(call.body)
        self._cluster.learn(reply)
        await self._cluster.move_starts(t.name for t in reply.topics if t.name and not t.error_code)
        return reply

    def _report(self, request: Request, reply: Body, errors: set[ErrorCode]) -> None:
        for code in errors:
            said = getattr(reply, "error_message", None) or ""
            text = f"{type(request.body).__name__.removesuffix('Request')}: {code.name.upper()}"
            if request.api == "sasl_handshake":
                said = "the client wants SASL; have it use PLAINTEXT with ackcheck"
            if text not in self._reported:
                self._reported.add(text)
                self._port.refused(f"{text} {said}".strip())

    def _readdressed(self, body: Body) -> Body:
        if getattr(body, "host", None):
            return replace(body, host=LOOPBACK, port=self._endpoint.port)
        for name in _ADDRESS_LISTS:
            if nodes := getattr(body, name, None):
                return replace(body, **{name: tuple(map(self._readdressed, nodes))})
        return body

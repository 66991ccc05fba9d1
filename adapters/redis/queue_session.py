"""A connection to a server that has the queues: what a worker does to those are a broker's steps.

A blocking poll is played here, as tries that do not block. So each pop is known to be one
worker's, a muted worker takes nothing, and the timeout is on the trial's clock.
"""

import asyncio
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import cache, partial

from ackcheck.adapters.proxy.tcp import ProxiedConnection
from ackcheck.adapters.redis.client import Request
from ackcheck.adapters.redis.commands import Command, step_of
from ackcheck.adapters.redis.jobs import Job
from ackcheck.adapters.redis.moves import Move
from ackcheck.adapters.redis.queue import Outcome, Queue
from ackcheck.adapters.redis.session import Session
from ackcheck.adapters.redis.traffic import Sighting, lines, pattern, text
from ackcheck.adapters.redis.wire import Error, Reply
from ackcheck.harness.model.errors import Dropped, StepRefused
from ackcheck.harness.model.steps import Kind, Refusal, Step
from ackcheck.harness.ports.tap import PendingStep


class QueueSession(Session):
    def __init__(
        self, link: ProxiedConnection, queue: Queue, failed: set[Hashable], to_broker: bool
    ) -> None:
        """A partition cuts off all that goes `to_broker`, and elsewhere only the queues."""
        super().__init__(link, queue.keyspace, queue.store, failed)
        self._queue, self._to_broker, self._trial = queue, to_broker, link.port.trial
        self._database, self._nothing = 0, b"*-1\r\n"
        self._said, self._seen = "", list[Sighting]()
        """Of the command that is being handled or, at EXEC, of its transaction."""
        self._empty: object = None
        """The last poll that found nothing, and when."""

    @property
    def _polling(self) -> bool:
        return any(seen.polls for seen in self._seen)

    async def _handle(self, command: Command) -> None:
        port, queue, name = self._port, self._queue, command.name
        if self._to_broker:
            await self._held_while(lambda: port.partitioned)
            await port.connected()
        if name == "EXEC" or self._queued is None:
            commands = self._queued if name == "EXEC" and self._queued else [command]
            self._said = "\n".join(lines(each.words) for each in commands)
            self._seen = await queue.hear(command, self._said, self._database, port)
            if self._polling and not command.blocks:
                await self._held_while(lambda: port.muted)
                port.polled()
            if self._polling and not command.blocks and port.subject and name != "EXEC":
                assert queue.known  # a web server may have a worker inside, which gets no job
                nothing = b"*0\r\n" if queue.known.profile.polls_for_a_list else self._nothing
                await self._channel.answer(nothing)
                return
        if name == "SELECT" and command.words[-1].isdigit():
            self._database = int(command.words[-1])
        elif name == "HELLO" and len(command.words) > 1:
            self._nothing = b"_\r\n" if command.words[1] == b"3" else b"*-1\r\n"
        elif name == "RESET":
            self._database, self._nothing = 0, b"*-1\r\n"
        await super()._handle(command)

    def _may_read(self, command: Command) -> bool:
        return self._queue.may_own(self._database, command.key) or super()._may_read(command)

    async def _held_while(self, cut_off: Callable[[], bool]) -> None:
        """A command that its client has given up on meanwhile never arrives."""
        if cut_off():
            port, channel = self._port, self._channel
            await self._trial.until(lambda: port.dead or channel.ended or not cut_off())
            if port.dead or channel.ended:
                raise Dropped

    async def _wait(self, command: Command, request: Request) -> None:
        if not self._polling or (seconds := command.timeout) is None:
            await super()._wait(command, request)
            return
        port, queue, trial = self._port, self._queue, self._trial
        assert queue.known
        end, words = trial.now() + (seconds or math.inf), sorted(command.words)
        queue.polled_keys.update(line.split()[1] for line in self._said.split("\n"))

        def may_find() -> bool:
            return not (port.muted or port.subject) and self._empty != (words, queue.version)

        def is_over() -> bool:
            return port.dead or self._channel.ended or (trial.now() >= end and not port.partitioned)

        answer, delivery, fresh = None, None, True
        with ExitStack() as stack:
            stack.enter_context(port.listening())
            if seconds:
                stack.enter_context(trial.alarm(end, slack=math.inf))
            while answer is None:
                if port.dead or self._channel.ended:
                    raise Dropped
                # A paused worker may not be reading this reply. One that is, asks again.
                stale = not fresh and port.paused and bool(queue.known.profile.window)
                if may_find() and not stale:
                    answer, delivery = await self._try(request, words)
                elif is_over() or may_find():
                    answer = self._nothing
                else:
                    await trial.until(lambda: may_find() or is_over())
                    fresh = False
        if delivery:
            await delivery.hand_over()
        await self._channel.answer(answer)

    async def _try(
        self, request: Request, words: object
    ) -> tuple[bytes | None, PendingStep | None]:
        """Inside a transaction, no command blocks."""
        async with self._keyspace.writing:
            if self._port.muted:
                return None, None
            _, queued, done = await self._channel.ask(("MULTI",), request, ("EXEC",))
            if isinstance(queued.value, Error):
                return queued.raw, None
            if done.value == [None]:
                self._empty = (words, self._queue.version)
                return None, None
            outcome = await self._queue.look(self._port, polling=True)
        return done.raw.removeprefix(b"*1\r\n"), self._tell(outcome, (), gated=False)

    async def _write(self, writes: Sequence[Command], request: Request) -> None:
        queue, port = self._queue, self._port
        owned = [
            [queue.may_own(self._database, key) for key in each.keys if key] for each in writes
        ]
        theirs = [each for each, own in zip(writes, owned, strict=True) if not all(own or [False])]
        if not self._seen and not any(map(any, owned)):
            await super()._write(writes, request)
            return
        await self._held_while(lambda: port.muted)
        answered = self._answered()
        try:
            if self._loading:
                raise StepRefused
            reply, delivery = await self._gated(request, answered, theirs if queue.known else [])
        except StepRefused:
            await self._refuse()
            return
        if delivery:
            await delivery.hand_over()
        await self._channel.answer(reply.raw)

    async def _gated(
        self, request: Request, answered: list[Job], theirs: list[Command]
    ) -> tuple[Reply, PendingStep | None]:
        """What a command is for is told beforehand by its words, and afterwards by the keys."""
        port = self._port
        if not (step := self._expected(answered)):
            reply, outcome = await self._run(request, theirs)
            self._published(outcome)
            return reply, self._tell(outcome, answered, gated=False)
        async with port.step(step) as pending:
            reply, outcome = await self._run(request, theirs)
            if step.kind is Kind.PUBLISH:
                pending.void = not outcome.added_to
            else:
                self._published(outcome)
                moves = {change.job: change.move for change in outcome.changes}
                made = {moves.get(job, Move.NONE) for job in answered}
                aborted = self._queued is not None and reply.value is None
                failed = aborted or isinstance(reply.value, Error)
                late = made == {Move.NONE} and all(job.holder is not port for job in answered)
                if late and not failed:
                    pending.effective, pending.outcome = False, "it no longer had the job"
                pending.void = pending.effective and made != {Move.FINISH}
            # Just after the gate has recorded the step, though a fault may then pause it.
            tell = cache(partial(self._tell, outcome, answered, gated=not pending.void))
            asyncio.get_running_loop().call_soon(tell)
        return reply, tell()

    def _expected(self, answered: list[Job]) -> Step | None:
        if answered:
            return Step(Kind.ACK, messages=tuple(job.label for job in answered))
        targets = sorted({seen.queue for seen in self._seen if not seen.polls})
        if not targets or not self._port.has_had_work:
            return None
        detail = ", ".join(targets)
        return Step(Kind.PUBLISH, detail=detail, mentions=self._said, refusals=(Refusal.REJECTED,))

    def _answered(self) -> list[Job]:
        if not (known := self._queue.known):
            return []
        profile, prefix = known.profile, known.places.prefix

        def is_named(job: Job) -> bool:
            name = job.id[1] if profile.envelope or profile.stored else text(job.member)
            return bool(pattern(profile.answers, p=prefix, id=name).search(self._said))

        polls_a_list = self._polling and not profile.envelope and not profile.stored
        return [] if polls_a_list else list(filter(is_named, known.jobs.in_hand(self._port)))

    async def _run(self, request: Request, theirs: list[Command]) -> tuple[Reply, Outcome]:
        queue, outcome = self._queue, Outcome()
        async with self._keyspace.writing:
            if queue.known and queue.known.places.expire and queue.known.spots:
                await queue.catch_up()
            reply, changed = await self._send(request)
            if changed or (self._polling and reply.value):  # a stream's re-read counts as no change
                outcome = await queue.look(self._port, self._polling)
        if changed and not queue.polled_keys.isdisjoint(self._said.split()):
            queue.stir()
        if changed and theirs:
            self._port.happened(step_of(self._source, theirs, self._queued is not None))
        return reply, outcome

    async def _counted(self, request: Request) -> tuple[Reply, bool]:
        """A script of the team's may reach the queues without naming them."""
        async with self._keyspace.writing:
            reply, changed = await self._send(request)
            outcome = await self._queue.look(self._port) if changed else Outcome()
        self._published(outcome)
        self._tell(outcome, (), gated=False)
        return reply, changed

    def _published(self, outcome: Outcome) -> None:
        if outcome.added_to:
            detail = ", ".join(sorted({*outcome.added_to}))
            self._port.happened(Step(Kind.PUBLISH, detail=detail, mentions=self._said))

    def _tell(self, outcome: Outcome, answered: Sequence[Job], gated: bool) -> PendingStep | None:
        if not (known := self._queue.known):
            return None
        port, answers = self._port, dict[Job, Kind | None]()
        for job in (job for job in answered if job.popped and not outcome.changes):
            self._queue.misfit(f"{job.label} was answered, and had been in none of them")
        for change in outcome.changes:
            job, kind = change.job, known.jobs.answer(change, port)
            if gated and job in answered:
                answers[job] = None
            elif kind and job in answered:
                answers[job] = kind
            elif kind is Kind.ACK:
                self._queue.misfit(f"{job.label} was finished by a command that is no known ack")
            elif change.move is Move.POP and self._said.startswith("SCRIPT"):
                self._queue.misfit(f"{job.label} was taken, and is in none of them")
        return known.jobs.tell(outcome.changes, port, answers)

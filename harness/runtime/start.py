"""How an environment stood once its workers had started, and the way back there.

Invariant: no trial begins on used workers unless every store reads as it did then, and nothing of
the last trial is left in a worker's hand, on the broker or in the project's folder.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ackcheck.harness.config.schema import StateConfig, files_state
from ackcheck.harness.model.errors import Inconclusive, QueryError
from ackcheck.harness.model.observation import Span
from ackcheck.harness.ports.rewinding import Rewind, Rewinds
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.waiting import Ended, Waiter


@dataclass(frozen=True)
class Start:
    environment: Environment
    rewinds: Sequence[Rewind]
    contents: object
    workers: Sequence[int]
    values: Mapping[str, Span]

    @classmethod
    async def of(cls, environment: Environment) -> "Start | None":
        """None if there is no way back."""
        stores = [s for n, s in environment.stores.items() if n != files_state(environment.config)]
        parts = [environment.broker, *stores, *environment.services.values()]
        try:
            rewinds = [await part.mark() for part in parts if isinstance(part, Rewinds)]
            contents, seen = await _contents(environment), await environment.glance()
        except QueryError:
            return None
        if len(rewinds) < len(parts):
            return None
        return cls(
            environment, rewinds, contents, _live(environment), seen.as_a_start() if seen else {}
        )

    @property
    def has_its_workers(self) -> bool:
        """None has been replaced since."""
        return set(self.workers) <= set(_live(self.environment))

    async def go_back(self, waiter: Waiter, wanted: Mapping[str, int] | None) -> None:
        """Raises `Inconclusive` if it cannot."""
        environment, journal = self.environment, self.environment.journal
        if extra := environment.supervisor.end_the_extra(wanted):
            try:
                await waiter.wait(lambda: all(worker.gone for worker in extra))
                session = environment.broker.traits.session  # a group waits so long for them
                await waiter.pass_time(session, lambda: not waiter.quiet.moves)
                await waiter.rest()
            except Ended:
                raise Inconclusive("the workers that were left did not come to rest") from None
        if journal.trouble or journal.unsettled or any(journal.ledger.unanswered.values()):
            raise Inconclusive("the workers have gone on working")
        try:
            for rewind in self.rewinds:
                await rewind()
            if await _contents(environment) != self.contents:
                raise QueryError("it does not read as it did")
        except QueryError as error:
            raise Inconclusive(f"a store could not be put back: {error}") from None
        environment.gate.begin_again()
        journal.early_values = self.values
        environment.supervisor.begin_again()


def _live(environment: Environment) -> list[int]:
    return [worker.number for worker in environment.supervisor.live]


async def _contents(environment: Environment) -> object:
    files, digests = files_state(environment.config), await environment.digests()
    tables = {place: digest for place, digest in digests.items() if digest and place[0] != files}
    return tables, await asyncio.to_thread(_files, environment)


def _files(environment: Environment) -> Mapping[str, object]:
    """Files cannot be put back, so none may change but those that are not compared."""
    config, sandbox = environment.config, environment.namespace.sandbox
    skipped = config.state.get(files_state(config), StateConfig()).skip
    written = sandbox.written() if sandbox else {}
    return {n: written[n] for n in written if not any(fnmatchcase(n, each) for each in skipped)}

"""An environment with all that it holds, which can outlast one trial."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import Inconclusive
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.start import Start
from ackcheck.harness.runtime.waiting import Waiter, WaitOptions
from ackcheck.harness.runtime.watchdog import watchdog
from ackcheck.harness.system.loop import Work, counted_in


@dataclass(eq=False)
class Rig:
    environment: Environment
    work: Work
    complete: Callable[[WaitOptions], WaitOptions] = lambda options: options
    """Adds what is known only once a trial has its turn."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """What takes it down, while it waits for its next trial."""
    start: Start | None = None
    is_used: bool = False
    """Its workers have been through a trial."""
    is_kept: bool = False
    """Set it to leave them running for the next."""

    async def trial(self, options: WaitOptions, wanted: Mapping[str, int] | None = None) -> Trial:
        """Raises `Inconclusive` if it is used, and cannot be put back as it started.

        Workers that the last trial added stay, up to the number that is `wanted` of a consumer.
        """
        options = self.complete(options)
        if self.is_used:
            assert self.start
            await self.start.go_back(Waiter(self.environment, options), wanted)
        return Trial(self.environment, options)

    async def close(self) -> None:
        with suppress(Inconclusive), counted_in(self.work):
            async with watchdog(self.environment.journal.history, self.environment.ping):
                await self.held.aclose()

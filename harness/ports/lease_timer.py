"""The one timer of a trial's leases. It knows whether they are cut short or waited for."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

T = TypeVar("T")


class LeaseTimer:
    """Runs beside the server's own timers, which tell nobody when they end a lease."""

    def __init__(self, real_time: bool = False) -> None:
        self.cuts_short = not real_time
        self._running: dict[Hashable, asyncio.TimerHandle] = {}

    def start(self, lease: Hashable, seconds: float, ran_out: Callable[[], object]) -> None:
        """Start this lease's timer, or start it again."""

        def ring() -> None:
            del self._running[lease]
            ran_out()

        self.stop(lease)
        self._running[lease] = asyncio.get_running_loop().call_later(seconds, ring)

    def stop(self, lease: Hashable) -> None:
        if timer := self._running.pop(lease, None):
            timer.cancel()

    def is_running(self, lease: Hashable) -> bool:
        return lease in self._running

    def close(self) -> None:
        for lease in list(self._running):
            self.stop(lease)

    def choose(self, *, skipping: T, waiting: T) -> T:
        """One value for a trial that skips timers, another for one that waits for them."""
        return skipping if self.cuts_short else waiting

    async def cut_short(
        self, end: Callable[[], Awaitable[None]], leave: Callable[[], None] = lambda: None
    ) -> None:
        """`end` leases now or, in real time, `leave` them to run out."""

        async def wait() -> None:
            leave()

        await self.choose(skipping=end, waiting=wait)()

"""Which trials a run is asked for."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ackcheck.harness.faults.plan import THEN, Fault


@dataclass(frozen=True)
class Selection:
    """Which trials to run, and how."""

    faults: Sequence[Fault]
    shard: tuple[int, int] = (1, 1)
    seed: int | None = None
    """Shuffles the order in which trials start."""
    depth: int = 1
    """Faults in a row, in one trial."""
    only: str | None = None
    """One trial's id."""
    fail_fast: bool = False
    """The first failure ends the whole run."""
    budget: float | None = None
    """Seconds after which no trial starts."""
    lines: bool = False
    """A trial that tells a new cause is replayed, to name the lines of the team's code."""
    last_failures: Collection[str] = ()
    """The ids of trials that start before the others."""

    @property
    def may_be_cut_short(self) -> bool:
        return self.fail_fast or bool(self.budget)

    def wants(self, trial_id: str) -> bool:
        """Whether to run this trial of depth 1. Its sequels go in the same shard."""
        index, count = self.shard
        return self.leads_to(trial_id) and zlib.crc32(trial_id.encode()) % count == index - 1

    def failed_last_time(self, trial_id: str) -> bool:
        """Whether it did, or a trial that adds more faults to it."""
        return any((each + THEN).startswith(trial_id + THEN) for each in self.last_failures)

    def leads_to(self, trial_id: str) -> bool:
        return self.only is None or (self.only + THEN).startswith(trial_id + THEN)

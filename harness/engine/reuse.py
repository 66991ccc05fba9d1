"""Says when a trial may have the workers of one that passed, which saves their start.

Only a pass on used workers stands. Any other trial is run again on fresh ones.
"""

from contextlib import suppress

from ackcheck.harness.checks.comparing import Comparison
from ackcheck.harness.config.schema import messages_of
from ackcheck.harness.engine.launcher import Launcher, Outcome
from ackcheck.harness.engine.reference import Reference
from ackcheck.harness.engine.rig import Rig
from ackcheck.harness.faults.plan import Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model import thresholds
from ackcheck.harness.model.errors import Inconclusive
from ackcheck.harness.model.observation import Observation
from ackcheck.harness.model.results import Verdict
from ackcheck.harness.model.steps import Point
from ackcheck.harness.model.trace import Trace
from ackcheck.harness.runtime.start import Start
from ackcheck.harness.runtime.waiting import Ended, WaitOptions

_CREDIT = 2
"""Workers are used again until so many more trials have been run twice than were spared a start."""


class Reuse:
    def __init__(self, launcher: Launcher, reference: Reference) -> None:
        self._launcher, self._reference = launcher, reference
        # A delivery tag starts again with each worker, so only a fresh one shows two that collide.
        self._is_on = not reference.profile.holds_positions(reference.clean.seen.state)
        self._is_proven = self._is_being_tried = False
        self._credit = _CREDIT
        self._last: dict[str, Verdict] = {}
        """For each fault, its last verdict on fresh workers. A failure stays."""

    def claim(self, fault: Fault, case: Case) -> bool:
        """Whether it gets used workers. The first to get any must `prove` them."""
        may_pass = self._last.get(fault.name, Verdict.PASS) is Verdict.PASS
        if not (self._suits(case) and may_pass) or self._is_being_tried:
            return False
        self._is_being_tried = not self._is_proven
        return True

    async def prove(self, rig: Rig) -> None:
        """Twice, as a worker that replaced another has yet to see every message."""
        if self._is_proven:
            return
        try:
            self._is_on = self._is_proven = await self._repeats(rig) and await self._repeats(rig)
        finally:
            self._is_being_tried = False
        if not self._is_proven:
            raise Inconclusive("a used worker does not end as a fresh one does")

    async def mark(self, rig: Rig, trial: Trial, case: Case) -> None:
        """Once fresh workers have started."""
        if self._suits(case):
            await trial.waiter.wait(lambda: trial.waiter.quiet.now, thresholds.QUIET_MARGIN)
            rig.start = await Start.of(rig.environment)

    def may_keep(self, rig: Rig) -> bool:
        launcher, journal = self._launcher, rig.environment.journal
        if (
            not rig.start
            or not launcher.can_keep_workers
            or journal.why_still != launcher.why_fixed
        ):
            return False
        return rig.start.has_its_workers or self._are_alike()

    def wanted(self, case: Case) -> dict[str, int] | None:
        """Those that it would start before any message is sent may as well be there already."""
        return {case.consumer: case.workers} if self._are_alike() else None

    def note(self, fault: Fault, on_used_workers: bool, outcome: Outcome) -> None:
        """A trial that ended before its fault has cost little."""
        verdict = outcome.judgement.verdict
        if on_used_workers:
            self._credit += 1 if verdict is Verdict.PASS else -outcome.fired
        elif self._last.get(fault.name) is not Verdict.FAIL:
            self._last[fault.name] = verdict

    def _are_alike(self) -> bool:
        """What a worker writes of itself, such as a heartbeat, would be put back to another's."""
        return not (self._launcher.idle.rows or self._launcher.background.steps)

    def _suits(self, case: Case) -> bool:
        pays = self._is_on and self._credit >= 0
        return pays and self._launcher.can_keep_workers and not case.needs_fresh_workers

    async def _repeats(self, rig: Rig) -> bool:
        """Whether the messages, with no fault, give the baseline's points and its states."""
        reference, environment = self._reference, rig.environment
        trial = await rig.trial(WaitOptions(reference.timing, clean=True))
        with suppress(Ended):
            await trial.finish()
            seen = await environment.observe()
            if reference.clean.at_rest:
                await trial.waiter.let_all_happen()
                seen = (await environment.observe()).after(seen)
            comparison = Comparison(reference.profile, reference.clean.seen, seen)
            same_points = self._points(seen) == self._points(reference.paced.seen)
            return same_points and not comparison.mismatches and not any(comparison.links())
        return False

    def _points(self, seen: Observation) -> list[set[Point]]:
        trace = Trace(seen.events)
        return [set(trace.points(each.label)) for each in messages_of(self._launcher.config)]

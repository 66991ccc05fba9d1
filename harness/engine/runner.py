"""Runs one trial, from its story to its verdict."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from ackcheck.harness.checks.allowances import Parked, Recorded, has_strays
from ackcheck.harness.checks.orders import as_if
from ackcheck.harness.checks.states import Expected
from ackcheck.harness.checks.swept import Swept
from ackcheck.harness.checks.verdict import Judgement, fired, judge, tolerates_parked
from ackcheck.harness.control import rest
from ackcheck.harness.engine.launcher import Launcher, Outcome, Unfinished
from ackcheck.harness.engine.lines import Lines, replayed
from ackcheck.harness.engine.reference import Reference
from ackcheck.harness.engine.replays import Replays
from ackcheck.harness.engine.reuse import Reuse
from ackcheck.harness.engine.rig import Rig
from ackcheck.harness.faults.plan import Aftermath, Case, Fault
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import Inconclusive, NotApplicable
from ackcheck.harness.model.history import Event
from ackcheck.harness.model.observation import Observation
from ackcheck.harness.model.results import Finding, Verdict
from ackcheck.harness.model.steps import ANSWERS, LASTING, Kind, Phase
from ackcheck.harness.runtime.environment import Environment
from ackcheck.harness.runtime.waiting import Ended, WaitOptions
from ackcheck.harness.system.errors import ConfigError

_BETWEEN_LOOKS = 60


class Runner:
    def __init__(self, launcher: Launcher, reference: Reference) -> None:
        self._launcher, self._reference = launcher, reference
        self._replays = cache(partial(Replays, launcher, reference))
        self._reuse = Reuse(launcher, reference)

    async def trial(self, fault: Fault, case: Case) -> Outcome:
        if case.why_not:
            return Outcome(Judgement(Verdict.NOT_APPLICABLE, reason=case.why_not))
        on_used = False

        def claim_used() -> bool:
            nonlocal on_used
            on_used = self._reuse.claim(fault, case)
            return on_used

        outcome = await self._trial(fault, case, claim_used)
        self._reuse.note(fault, on_used, outcome)
        if on_used and outcome.judgement.verdict is not Verdict.PASS:
            outcome = await self._trial(fault, case, lambda: False)
            self._reuse.note(fault, False, outcome)
        return outcome

    async def lines(self, case: Case, events: Sequence[Event]) -> Lines:
        return await replayed(self._launcher, self._reference.timing, case, events)

    async def _trial(self, fault: Fault, case: Case, claim_used: Callable[[], bool]) -> Outcome:
        try:
            async with self._launcher.rig(case, claim_used=claim_used) as rig:
                outcome, gone = await self._run(rig, case)
            if outcome.judgement.differs:
                outcome = replace(outcome, judgement=await self._try_other_runs(case, outcome))
            outcome = replace(outcome, judgement=self._concluded(case, outcome, gone))
        except Unfinished as unfinished:
            outcome = unfinished.outcome
        events = outcome.seen.events
        if fired(events) and not fault.evidence(events):
            why = "the fault did not fire: the history does not show its effect"
            return replace(outcome, judgement=Judgement(Verdict.INCONCLUSIVE, reason=why))
        return replace(outcome, fired=fired(events))

    async def _run(self, rig: Rig, case: Case) -> tuple[Outcome, list[Finding]]:
        """With what is wrong with the rows that a sweeper has removed."""
        environment, reference, at_rest = rig.environment, self._reference, None
        if rig.is_used:
            await self._reuse.prove(rig)
        trial = await rig.trial(WaitOptions(reference.timing), self._reuse.wanted(case))
        if swept := Swept(environment.config, reference.clean, reference.profile.ownership):
            _show_states(environment, trial, swept)

        async def result(at_stall: Observation | None = None) -> tuple[Outcome, list[Finding]]:
            if why := environment.outage() or environment.journal.trouble:
                raise Inconclusive(why)
            try:
                seen = await environment.observe()
            except ConfigError as error:
                raise Inconclusive(f"the state could not be read: {error}") from None
            seen = replace(seen, state=at_stall.state) if at_stall else seen
            seen = seen.after(at_rest) if at_rest else seen
            seconds = environment.journal.history.real_seconds()
            output, judgement = environment.supervisor.output(), self._judge(case, seen)
            gone = [] if case.live_producer else [*swept.findings()]
            return Outcome(judgement, seen, output, seconds), gone

        at_stall = None
        try:
            if not rig.is_used:
                await trial.start_consumers()
                await self._reuse.mark(rig, trial, case)
            await case.play(trial)
            if self._may_go_on(environment, case, seen := await environment.glance()):
                at_rest, seen = seen, None
                await trial.waiter.let_all_happen()
            if self._reuse.may_keep(rig) and (seen or await environment.glance()):
                outcome, gone = await result()
                if self._concluded(case, outcome, gone).verdict is Verdict.PASS:
                    rig.is_kept = True
                    return outcome, gone
        except Ended:
            at_stall = await _probe_stall(environment, trial)
        await environment.supervisor.stop()
        return await result(at_stall)

    def _may_go_on(self, environment: Environment, case: Case, seen: Observation | None) -> bool:
        """Whether a late retry or a sweeper could yet change how a trial that is at rest ends."""
        ledger = environment.journal.ledger
        if environment.gate.any_failed or ledger.any_failed or any(ledger.unanswered.values()):
            return True
        return bool(self._reference.clean.at_rest) or not seen or self._judge(case, seen).repairable

    def _judge(
        self,
        case: Case,
        seen: Observation,
        other: Observation | None = None,
        parked: Parked | None = None,
    ) -> Judgement:
        profile, clean = self._reference.profile, self._reference.clean
        expected = other or case.expected(clean.seen, seen)
        where = case.records if has_strays(profile.config, seen.events) else None
        recorded = where and Recorded(profile, clean.initial, expected.state, where)
        return judge(profile, Expected(expected, recorded, parked), seen)

    async def _try_other_runs(self, case: Case, outcome: Outcome) -> Judgement:
        """A trial passes if the consumer ends as it did in some legal run without faults."""
        seen, judgement = outcome.seen, outcome.judgement
        replays = self._replays(seen.moved_keys)
        if case.live_producer:
            return judgement
        if parked := tolerates_parked(self._launcher.config) and await replays.parked(seen):
            return self._judge(case, seen, parked=parked)
        states = {finding.state for finding in judgement.findings}
        for order, moments in replays.candidates(seen, self._reference.profile.has_buckets(states)):
            other = await replays.run(order, moments)
            matches = other and self._judge(case, seen, other.seen).verdict is Verdict.PASS
            if other and matches and await replays.is_legal(other, moments):
                reason = as_if(order, self._launcher.config, moments, bool(seen.moved_keys))
                return Judgement(Verdict.PASS, reason=reason)
        return judgement

    def _concluded(self, case: Case, outcome: Outcome, gone: Sequence[Finding]) -> Judgement:
        judgement, events = outcome.judgement, outcome.seen.events
        if judgement.verdict is Verdict.PASS and (more := [*case.findings(events), *gone]):
            judgement = Judgement(Verdict.FAIL, more)
        elif judgement.differs:
            judgement = replace(judgement, further=[*case.findings(events), *gone])
        if excuse := case.excuse(Aftermath(events, judgement)):
            return Judgement(Verdict.NOT_APPLICABLE, reason=excuse)
        return judgement


def _show_states(environment: Environment, trial: Trial, swept: Swept) -> None:
    """After each step that may have written a row, and as the clock runs on."""
    journal, turn, looked = environment.journal, asyncio.Lock(), 0.0

    async def look() -> None:
        nonlocal looked
        async with turn:
            looked = journal.now()
            if seen := await environment.glance():
                swept.saw(seen.state)

    async def at_point(kind: Kind, phase: Phase, labels: Sequence[str]) -> None:
        if kind in LASTING | ANSWERS:
            await look()

    async def before_skip() -> None:
        if looked < max(journal.ledger.last_effect, journal.now() - _BETWEEN_LOOKS):
            await look()

    environment.gate.at_points.append(at_point)
    trial.waiter.before_skip = before_skip


async def _probe_stall(environment: Environment, trial: Trial) -> Observation | None:
    """Find out whether any worker would still take a message. Returns the state before that."""
    events, moment = environment.journal.history.events, trial.waiter.moment()
    if not fired(events) or events[-1].kind is not Kind.STALL or not trial.messages:
        return None
    if not rest.nothing_shows_a_listener(moment) or not (seen := await environment.glance()):
        return None
    with suppress(Ended, Inconclusive, NotApplicable):
        stage, captured = min(rest.deaf_stages(moment), default=""), environment.journal.captured
        sent_to_it = (m for m in reversed(captured.values()) if stage and m.stage == stage)
        last = next(sent_to_it, next(reversed(trial.messages.values())))
        taken = trial.watch.seen(Kind.DELIVER)
        await trial.send(replace(last, label=f"{last.label}+probe"))
        if not await trial.waiter.wait(taken):
            trial.waiter.stalled()
    return seen

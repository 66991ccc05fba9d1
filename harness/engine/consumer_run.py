"""From a config to its trials' results: baseline, plan, trials."""

import itertools
import math
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ackcheck.harness.checks.baseline import check_names, unobserved
from ackcheck.harness.checks.cause_ids import Causes
from ackcheck.harness.checks.verdict import Judgement
from ackcheck.harness.config.messages import listed_messages
from ackcheck.harness.config.schema import Config, file_of, messages_of, with_messages
from ackcheck.harness.config.secrets import secrets_of
from ackcheck.harness.control.timing import Timing
from ackcheck.harness.engine.annotations import annotated
from ackcheck.harness.engine.clean_runs import first_clean_run
from ackcheck.harness.engine.launcher import Launcher, Outcome, OutOfTime, Resources, Unfinished
from ackcheck.harness.engine.lines import Lines, with_lines
from ackcheck.harness.engine.order import starting_order
from ackcheck.harness.engine.progress import PartialResult, Progress
from ackcheck.harness.engine.reference import establish
from ackcheck.harness.engine.remedies import advised
from ackcheck.harness.engine.runner import Runner
from ackcheck.harness.engine.selection import Selection
from ackcheck.harness.engine.summary import summarise
from ackcheck.harness.faults.plan import THEN, Baseline, Case, Fault
from ackcheck.harness.faults.samples import without_effect
from ackcheck.harness.learn.clean_run import CleanRun
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.results import BASELINE, BaselineResult, TrialResult, Verdict
from ackcheck.harness.model.steps import Marker
from ackcheck.harness.system.redaction import hiding
from ackcheck.harness.system.tasks import together


class FirstFailure(Exception):
    """Ends a run that was asked to fail fast."""


@dataclass(frozen=True)
class _JudgedBaseline:
    """A judged baseline. If it passed: what runs the trials, and the points to aim at."""

    result: BaselineResult
    runner: Runner | None = None
    baseline: Baseline | None = None
    causes: Causes | None = None


class ConsumerRun:
    """One consumer on one broker. Its baseline is shared by every later call of `run`."""

    def __init__(
        self,
        config: Config,
        resources: Resources,
        progress: Progress,
        real_time: bool = False,
        consumer: str | None = None,
    ) -> None:
        encoder = resources.infrastructure.encoder(config)
        config = with_messages(config, listed_messages(config, encoder))
        self._resources, self._progress, self._real_time = resources, progress, real_time
        self._launcher = Launcher(config, resources, real_time)
        self._consumer = consumer
        self._prefix = "/".join(filter(None, [consumer, config.broker.kind]))
        self._server = ""
        self._credentials: set[str] = set()
        self._judged: _JudgedBaseline | None = None
        self._start_by = math.inf
        self._failed: dict[str, Case] = {}
        self._lines: dict[str, Lines] = {}
        """By the id of a cause, what its replay showed."""

    @property
    def _config(self) -> Config:
        return self._launcher.config

    async def run(self, selection: Selection, results: PartialResult) -> None:
        """Raises `FirstFailure`."""
        self._start_by = time.monotonic() + (selection.budget or math.inf)
        results.unplanned = [f"{self._prefix}/{fault.name}" for fault in selection.faults]
        try:
            with hiding(secrets_of(self._config), self._credentials):
                await self._run(selection, results)
        finally:
            if results.baseline:
                secrets = [*results.baseline.secrets, *self._credentials]
                baseline = replace(results.baseline, secrets=secrets)
                results.baseline = annotated(baseline, self._config, self._launcher.network)

    async def find_lines(self, trial: TrialResult, results: PartialResult) -> None:
        """Add the lines of the team's code to a trial that failed. Each cause is replayed once."""
        assert self._judged
        runner, causes = self._judged.runner, self._judged.causes
        assert runner
        assert causes
        ids = [cause for finding in trial.findings for cause in finding.causes]
        with hiding(secrets_of(self._config), self._credentials):
            if not self._lines.keys() >= set(ids):
                self._progress.status(f"{self._prefix}: replaying failures, to find their lines")
                case = replace(self._failed[trial.id], start_by=self._start_by)
                found = await runner.lines(case, trial.history)
                self._lines |= dict.fromkeys(ids, found)
            else:
                found = {place: line for each in ids for place, line in self._lines[each].items()}
            history = with_lines(trial.history, found)
            findings = [replace(f, line=causes.line_of(f, history)) for f in trial.findings]
        results.trials[trial.id] = replace(trial, history=history, findings=tuple(findings))

    async def _run(self, selection: Selection, results: PartialResult) -> None:
        if self._judged is None:
            infrastructure = self._resources.infrastructure
            await self._launcher.try_sandbox()
            self._server = await infrastructure.prepare(self._config)
            self._progress.status(f"{self._prefix}: running without faults")
            try:
                if self._config.producer and not self._launcher.producer_run:
                    await self._launcher.learn_producer()
                first = await first_clean_run(self._launcher)
                if self._launcher.learn_files():
                    first = await first_clean_run(self._launcher)
                self._judged = await self._establish(*first)
            except Unfinished as unfinished:
                self._judged = _JudgedBaseline(self._baseline(unfinished.outcome))
        await self._explore(self._judged, selection, results)

    async def _establish(self, first: CleanRun, timing: Timing) -> _JudgedBaseline:
        config, launcher = self._config, self._launcher
        check_names(config, first)
        reference = await establish(launcher, first, timing)
        judgement, run, profile = reference.judgement, reference.clean, reference.profile
        outcome = Outcome(judgement, run.seen, run.output, run.seconds)
        if judgement.verdict is not Verdict.PASS:
            return _JudgedBaseline(self._baseline(outcome, summary=summarise(config, run)))
        paced = reference.paced
        aimed_by = replace(run, seen=replace(run.seen, events=paced.seen.events))
        baseline = Baseline(config, aimed_by, self._real_time, launcher.producer_run)
        result = self._baseline(
            replace(outcome, judgement=replace(judgement, warnings=without_effect(config, run))),
            masked=profile.described(run.seen.state),
            unobserved=unobserved(config, run, launcher.idle),
            summary=summarise(config, run),
            points_found=baseline.trace.found,
            lease=run.traits.lease,
        )
        return _JudgedBaseline(result, Runner(launcher, reference), baseline, Causes(config, run))

    async def _explore(
        self, judged: _JudgedBaseline, selection: Selection, results: PartialResult
    ) -> None:
        results.baseline, runner = judged.result, judged.runner
        results.unplanned = ()
        if runner is None or judged.baseline is None:
            results.trials[judged.result.trial.id] = judged.result.trial
            self._progress.advance(1, 1)
            _fail_fast(selection, results)
            return
        cases = self._plan(judged.baseline, selection, results)
        self._progress.advance(len(results.trials), len(results.trials) - len(cases))
        self._progress.status(f"{self._prefix}: running trials")
        ranks = itertools.count(1) if selection.may_be_cut_short else self._resources.ranks

        async def run_one(trial_id: str, fault: Fault, case: Case, depth: int = 1) -> None:
            wanted = selection.only in (None, trial_id)
            again = selection.seed is None and selection.failed_last_time(trial_id)
            rank = 0 if again else next(ranks)
            try:
                outcome = await runner.trial(
                    fault, replace(case, rank=rank, start_by=self._start_by)
                )
            except OutOfTime:
                self._progress.advance(-1, 0)
                return
            result, sequels = self._result(trial_id, fault.name, outcome), {}
            if result.verdict is Verdict.FAIL:
                self._failed[trial_id] = case
            if result.verdict is Verdict.PASS and (not wanted or depth < selection.depth):
                named = {self._id(fault, c): c for c in case.sequels(case, outcome.seen.events)}
                sequels = {name: c for name, c in named.items() if selection.leads_to(name)}
            results.trials[trial_id] = result if wanted or not sequels else None
            results.trials |= dict.fromkeys(sequels)
            self._progress.advance(len(sequels), 1)
            _fail_fast(selection, results)
            await together(run_one(name, fault, c, depth + 1) for name, c in sequels.items())

        try:
            await together(run_one(*case) for case in cases)
        finally:
            await self._launcher.close_kept()

    def _plan(
        self, baseline: Baseline, selection: Selection, results: PartialResult
    ) -> list[tuple[str, Fault, Case]]:
        """Enters the trials in the order of the reports, and gives them in that of starting."""
        cases, by_fault = {}, defaultdict[str, dict[str, Case]](dict)
        for fault in selection.faults:
            prefix = f"{self._prefix}/{fault.name}"
            try:
                planned = {self._id(fault, case): case for case in fault.plan(baseline)}
            except NotApplicable as reason:
                if selection.wants(prefix):
                    judgement = Judgement(Verdict.NOT_APPLICABLE, reason=str(reason))
                    results.trials[prefix] = self._result(prefix, fault.name, Outcome(judgement))
                continue
            for trial_id in filter(selection.wants, planned):
                results.trials[trial_id] = None
                cases[trial_id] = (trial_id, fault, planned[trial_id])
                by_fault[fault.name][trial_id] = planned[trial_id]
        return [cases[trial_id] for trial_id in starting_order(by_fault, selection)]

    def _id(self, fault: Fault, case: Case) -> str:
        return f"{self._prefix}/{fault.name}/{case.name}"

    def _baseline(self, outcome: Outcome, **facts: Any) -> BaselineResult:
        trial = self._result(f"{self._prefix}/{BASELINE}", BASELINE, outcome)
        return BaselineResult(
            trial=trial,
            server=self._server,
            config=file_of(self._config),
            payloads={message.label: message.body for message in messages_of(self._config)},
            secrets=secrets_of(self._config),
            known_causes=self._config.run.known,
            **facts,
        )

    def _result(self, trial_id: str, fault: str, outcome: Outcome) -> TrialResult:
        judgement, seen = outcome.judgement, outcome.seen
        baseline = self._judged and self._judged.baseline
        findings = judgement.findings
        if findings and baseline and (causes := self._judged and self._judged.causes):
            depth = 1 + trial_id.count(THEN)
            findings = causes.named(findings, seen.events, fault, depth)
            if all(finding.is_known for finding in findings):
                findings += causes.named(judgement.further, seen.events, fault, depth)
            findings = advised(findings, seen.events, self._config, baseline.traits)
        return TrialResult(
            id=trial_id,
            broker=self._config.broker.kind,
            fault=fault,
            verdict=judgement.verdict,
            fired=outcome.fired,
            seconds=outcome.seconds,
            reason=judgement.reason,
            findings=tuple(findings),
            state={name: reading.rows for name, reading in seen.state.items()},
            history=seen.events,
            output=outcome.output,
            consumer=self._consumer,
            warnings=(
                *judgement.warnings,
                *(e.detail for e in seen.events if e.marker is Marker.WARNING),
            ),
        )


def _fail_fast(selection: Selection, results: PartialResult) -> None:
    if selection.fail_fast and any(trial.word == Verdict.FAIL for trial in results.finished):
        raise FirstFailure

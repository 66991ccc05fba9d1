"""Lets every fault strike every stage of a pipeline, with a story that knows of only one.

A fault is planned once for each stage, on a map of that stage alone. Its story is then told to a
trial in which `messages` and `workers` are that stage's. To send such a message is to send the one
that leads to it, so it is always the stage before that publishes it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile

from ackcheck.harness.config.schema import CONSUMER, reader_of
from ackcheck.harness.faults.plan import Baseline, Case, Fault, Story
from ackcheck.harness.faults.trial import Trial
from ackcheck.harness.model.errors import NotApplicable
from ackcheck.harness.model.ledger import Ledger
from ackcheck.harness.model.steps import Message, root_of


def in_every_stage(fault: Fault) -> Fault:
    return replace(fault, plan=partial(_plan, fault))


def _plan(fault: Fault, baseline: Baseline) -> list[Case]:
    cases = _or_why_not(fault, baseline, CONSUMER)
    for stage in baseline.config.consumers:
        view, consumer = baseline.of_stage(stage), reader_of(baseline.config, stage)
        for case in _or_why_not(fault, view, stage):
            story = partial(_in_stage, story=case.story, baseline=view)
            name = case.name if case.why_not else f"{stage}/{case.name}"
            cases.append(replace(case, name=name, story=story, consumer=consumer))
    reasons = {case.why_not for case in cases}
    if cases and None not in reasons and len(reasons) == 1:
        raise NotApplicable(cases[0].why_not)
    return cases


def _or_why_not(fault: Fault, baseline: Baseline, name: str) -> list[Case]:
    try:
        if baseline.stage and not baseline.messages:
            raise NotApplicable("no message of this stage could be traced to one of the config's")
        return list(fault.plan(baseline))
    except NotApplicable as reason:
        return [Case(name, Trial.finish, why_not=str(reason))]


async def _in_stage(trial: Trial, story: Story, baseline: Baseline) -> None:
    await story(StageTrial(trial, baseline))


class StageTrial(Trial):
    """A running trial, as one of its later stages sees it."""

    def __init__(self, whole: Trial, baseline: Baseline) -> None:
        vars(self).update(vars(whole))
        self._whole, self._fed = whole, list[str]()
        self.stage, self.consumer = baseline.stage, reader_of(baseline.config, baseline.stage)
        self.messages = {
            m.label: replace(m, key=whole.messages[root_of(m.label)].key) for m in baseline.messages
        }
        self._unsent = dict(self.messages)
        entries = Ledger.of(baseline.clean.events).entries
        before = {stage for label in self.messages for stage in entries[label].passed}
        self._feeds_itself = self.consumer in {reader_of(baseline.config, s) for s in before}
        """Its workers are also those of a stage before it."""

    @property
    def known(self) -> dict[str, Message]:
        whole = self._whole.known
        return whole | {
            label: replace(whole[label], key=planned.key)
            for label, planned in self.messages.items()
            if label in whole
        }

    async def feed_up_to(self, label: str) -> None:
        if label in self._unsent:
            await self.feed(takewhile(lambda m: root_of(m.label) != root_of(label), self.unsent))

    async def send(self, *messages: Message) -> None:
        """Its workers are kept from a backlog until the stage before has published all of it."""
        with self._muted(self.workers if len(messages) > 1 and not self._feeds_itself else ()):
            for message in messages:
                if message.label not in self.messages:
                    await self._publish(message)
                elif message.label in self._unsent:
                    await self._cause(root_of(message.label))

    async def _cause(self, root: str) -> None:
        labels = [label for label in self._unsent if root_of(label) == root]
        for label in labels:
            del self._unsent[label]
        for message in self._leading_to(root):
            await self.until_blocked(lambda: self.ledger.unsettled.keys().isdisjoint(self._fed))
            await self._whole.send(message)
            self._fed = [] if message.label in self.messages else [message.label]

        def published() -> bool:
            return labels[0] in self.ledger.entries

        if self._feeds_itself:  # the worker that would publish it may be paused
            await self.until_blocked(published)
        else:
            await self.until(published, f"the stage before to publish {labels[0]}")

    def _leading_to(self, root: str) -> Iterator[Message]:
        """It, and before it those that send this stage nothing, if it is their entity's turn."""
        to_come, waiting = {root_of(label) for label in self._unsent}, set()
        for message in self._whole.unsent:
            if message.label == root:
                yield message
                return
            if message.label in to_come:
                waiting.add(message.entity)
            elif message.entity not in waiting:
                yield message

    @contextmanager
    def _muted(self, workers: Sequence[int]) -> Iterator[None]:
        audible = [worker for worker in workers if not self._gate.ports[worker].muted]
        for worker in audible:
            self.mute(worker)
        yield
        for worker in audible:
            self.mute(worker, False)

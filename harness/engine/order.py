"""The order in which trials start, so that a run which is cut short has tried what matters most.

Last time's failures lead. Then the faults take turns, the likeliest first, and each offers the
trial that is least like those it has had. A run that is not meant to be cut short is then sorted
for speed.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest

from ackcheck.harness.engine.selection import Selection
from ackcheck.harness.faults.plan import Case

LIKELIEST = (
    "kill-before-ack",
    "dependency-down",
    "duplicate",
    "crash",
    "poison-payload",
    "lost-reply",
    "concurrency-raise",
    "reorder",
    "lease-expiry",
    "child-kill",
)
"""Between them these catch most defects: a repeat, a loss, a loop and a race."""
_AFTER_AN_EFFECT = ("after-call", "after-commit", "after-publish", "after-write")


def starting_order(cases: Mapping[str, Mapping[str, Case]], selection: Selection) -> list[str]:
    """`cases` has each fault's by their trials' ids."""
    by_id = {trial_id: own[trial_id] for own in cases.values() for trial_id in own}
    if selection.seed is not None:
        shuffled = list(by_id)
        random.Random(selection.seed).shuffle(shuffled)
        return shuffled
    faults = [fault for fault in dict.fromkeys([*LIKELIEST, *cases]) if fault in cases]
    rounds = zip_longest(*(_most_different_first(cases[fault]) for fault in faults))
    ids = list(filter(None, chain.from_iterable(rounds)))
    if not selection.may_be_cut_short:
        ids.sort(key=lambda trial_id: _place(by_id[trial_id]))
    return sorted(ids, key=lambda trial_id: not selection.failed_last_time(trial_id))


def _place(case: Case) -> tuple[bool, int, str]:
    """First those with a broker of their own, which wait long. Then workers need only be added."""
    return not case.needs_fresh_workers, case.workers, case.consumer if case.workers > 1 else ""


def _most_different_first(cases: Mapping[str, Case]) -> Iterator[str]:
    """A name is a message, and then what is done to it, as in `m1/after-call-payments`."""
    left: dict[str, list[str]] = {}
    for trial_id, case in cases.items():
        left.setdefault(case.name.partition("/")[2], []).append(trial_id)
    tried = Counter[str]()

    def message(trial_id: str) -> str:
        return cases[trial_id].name.partition("/")[0]

    while left:
        for what in sorted(left, key=lambda what: not what.startswith(_AFTER_AN_EFFECT)):
            chosen = min(left[what], key=lambda trial_id: tried[message(trial_id)])
            tried[message(chosen)] += 1
            left[what].remove(chosen)
            yield chosen
        left = {what: ids for what, ids in left.items() if ids}

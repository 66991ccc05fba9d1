"""When the stores skip time, and by how much. Locks and claims then run out as they would."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ackcheck.harness.config.schema import Config
from ackcheck.harness.model.traits import Traits
from ackcheck.harness.verdict import thresholds
from ackcheck.harness.verdict.ledger import Entry
from ackcheck.harness.verdict.rest import Moment


@dataclass(frozen=True)
class Skip:
    seconds: int
    why: str
    guessed: bool = False
    """Nothing says how long the wait would be, so it is the next of `TIME_SKIPS`."""


def anyone_in_a_job(moment: Moment, acks_wait: bool = False) -> bool:
    """A worker is, from its first change for a message until it answers or moves on.

    Where `acks_wait` behind a message that is being retried, only silence shows that a job is done.
    """
    in_a_step = any(worker.open_steps and not worker.dead for worker in moment.workers.values())
    silent = moment.silence >= moment.timing.linger
    return in_a_step or _anyone_mid_job(moment, only_after_a_failure=acks_wait and silent)


def will_soon_be_free(moment: Moment, acks_wait: bool = False) -> bool:
    """Whether a skip is kept back only by what soon ends, such as other tries at a taken lock."""
    outlasts_silence = _anyone_mid_job(moment, only_after_a_failure=acks_wait)
    return anyone_in_a_job(moment, acks_wait) and not outlasts_silence


def _anyone_mid_job(moment: Moment, only_after_a_failure: bool) -> bool:
    """A worker whose call has failed may be backing off, so its silence shows nothing."""
    for number, worker in moment.workers.items():
        begun = (moment.ledger.entries[label] for label in moment.ledger.begun.get(number, ()))
        # With no lease of its own left, and polling again, it has given the message up.
        busy = any(e.holder == number or worker.last_poll < e.delivered_at for e in begun)
        if only_after_a_failure:
            busy = busy and bool(moment.ledger.failed.get(number))
        if not worker.dead and (worker.paused or busy):
            return True
    return False


def before_redelivery(
    moment: Moment,
    labels: Sequence[str],
    config: Config,
    traits: Traits,
    guesses: int,
    cut_short: bool = True,
) -> Skip | None:
    """`guesses` is how many skips of a guessed length the trial has had.

    Unless its leases and backoffs are `cut_short`, their time has passed for the stores too.
    """
    entries = [moment.ledger.entries[label] for label in labels]
    known = math.ceil(max(_time_cut_out(entry, traits) for entry in entries)) if cut_short else 0
    looping = any(_is_looping(entry, moment.now, config, timed=known > 0) for entry in entries)
    crashes = 0 if traits.counts_deliveries else max(moment.ledger.crashes[m] for m in labels)
    looping = looping or crashes >= thresholds.CRASHES_BEFORE_SKIPS
    if looping and not moment.ledger.in_outage and guesses < len(thresholds.TIME_SKIPS):
        return Skip(max(known, thresholds.TIME_SKIPS[guesses]), "a retry made no progress", True)
    return Skip(known, "the broker would have waited so long") if known > 0 else None


def in_a_stall(
    moment: Moment, stalled: float, patience: float, skips: int, still_blocked: bool = False
) -> Skip | None:
    """Messages wait, and nothing has changed for so long. `skips` were made in this stall.

    A worker that is `still_blocked` since the last of them shows that more is needed.
    """
    first = max(moment.timing.linger + 2 * moment.timing.quiet, patience / 4)
    blind = thresholds.SKIPS_IN_A_STALL
    due = first + min(skips, blind) * max(0, patience - first) / (blind + 1)
    most = len(thresholds.TIME_SKIPS) if still_blocked else blind
    if not moment.ledger.unsettled or skips >= most or stalled < due:
        return None
    return Skip(thresholds.TIME_SKIPS[skips], "nothing moved")


def blocked_since(moment: Moment, since: float) -> int | None:
    """A live worker that has met a taken lock since then."""
    workers = moment.workers.items()
    return next(
        (n for n, worker in workers if worker.last_blocked > since and not worker.dead), None
    )


def met_a_lock(moment: Moment, labels: Sequence[str]) -> bool:
    """Whether a live worker has met a taken lock since the first of these was first delivered."""
    began = min(moment.ledger.entries[label].first_delivered_at or 0 for label in labels)
    return blocked_since(moment, began) is not None


def in_a_repair(waited: float, patience: float, skips: int) -> Skip | None:
    """Every message is settled and a state is wrong: a sweeper may be waiting for a lock to end."""
    due = (skips + 1) * patience / (thresholds.SKIPS_IN_A_REPAIR + 2)
    if skips >= thresholds.SKIPS_IN_A_REPAIR or waited < due:
        return None
    return Skip(thresholds.TIME_SKIPS[skips], "a sweeper may yet repair the state")


def _time_cut_out(entry: Entry, traits: Traits) -> float:
    """What was left of its last lease, or of the broker's backoff, when the harness ended that."""
    if entry.attempts < 2:
        return 0
    if entry.last_lease_age is None:
        return traits.backoff(entry.attempts - 1)
    timed = traits.idle_leases or not traits.reclaims
    return ((traits.lease or 0) if timed else traits.session) - entry.last_lease_age


def _is_looping(entry: Entry, now: float, config: Config, timed: bool) -> bool:
    """It would go on until a lock ended, long after `max_deliveries` has ended the trial.

    A broker that has a limit of its own would not let it.
    """
    if config.broker.max_attempts and entry.attempts == entry.deliveries + entry.excused:
        return False
    slow = not timed and now - (entry.first_delivered_at or now) > config.run.patience
    enough = thresholds.FRUITLESS_DELIVERIES if slow else math.inf
    return entry.deliveries >= max(2, min(enough, config.run.max_deliveries / 2))

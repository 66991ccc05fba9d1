"""How far the clock moves in one skip, once all is quiet.

To stop at every timer would take 72,000 skips for two hours of a worker that looks for work ten
times a second. So a routine timer may go off late, by a share of the time since the last news.
The share is small only where it could decide a race.
"""

import math
from collections.abc import Collection

from ackcheck.harness.model import thresholds
from ackcheck.harness.system.clock.sleepers import Sleeper
from ackcheck.harness.system.clock.timers import Due

_FINE, _IDLE, _COARSE = 1 / 100, 1 / 40, 1 / 4
"""That share: mid-job, where retries race with locks; for a worker with nothing in hand; and for
stores, empty polls, and workers that can be given nothing yet."""
_LONGEST_IDLE = thresholds.LATER * _IDLE
"""Workers have borne such a skip in the baseline."""
_LEAST = 0.02
_IN_HAND = 2
"""A lease's last seconds pass in short skips: its extension takes several timers, and real time."""
_TICK = 1.05
"""A wait of a second or less is routine, as is one no longer than another that has run out."""
_SHORT_OF = 1 / 10
"""Any other may be a timeout. The clock stops short of it, so that the answer can come first.
That of an idle worker's read needs no stop: it is woken last."""


def to_next_mark(marks: Collection[float], silence: float, waited: float) -> float:
    """At each of these silences a fault may act. Steps that change nothing keep putting them off,
    so they may be late as a routine timer may.
    """
    left = min((mark - silence for mark in marks if mark > silence), default=math.inf)
    return max(left, waited * _FINE)


def stride(
    waited: float,
    sleepers: Collection[Sleeper],
    alarms: Collection[Due],
    most: float,
    mid_job: bool = False,
    looping: bool = False,
    due: float | None = None,
) -> float:
    """`waited` is the time since the last news, or since a `looping` message was first tried.

    `due` is in how long a message can first come back, if that is known. Then it may be past.
    """
    coarse = max(waited * _COARSE, _LEAST)
    fine = max(waited * _FINE, _LEAST) if mid_job else _while_idle(waited, coarse, due)
    fine = coarse if looping else fine
    for alarm in alarms:
        if mid_job and not alarm.slack:  # it may be a lease, which a routine timer extends in time
            fine = min(fine, max((alarm.left - _IN_HAND) / 2, alarm.left / 8, _LEAST))
    ends = [most, *(min(max(each.left, coarse), each.left + each.slack) for each in alarms)]
    first = min([most, *(each.left for each in alarms), *(each.left for each in sleepers)])
    for sleeper in sleepers:
        short_of_it = sleeper.left - sleeper.length * _SHORT_OF
        if sleeper.length <= _TICK * max(1, sleeper.longest_run_out):
            ends.append(max(sleeper.left, coarse if sleeper.in_server else fine))
        else:
            end = short_of_it if first < short_of_it else sleeper.left
            ends.append(max(end, fine) if sleeper.reading and not mid_job else end)
    return max(0, min(ends))


def _while_idle(waited: float, coarse: float, due: float | None) -> float:
    """Skips are shortest about the time that is `due`, so the poll that follows it is prompt."""
    late = waited * _IDLE
    if due is not None:
        late = min(max(late, _LONGEST_IDLE) if due > 0 else late, abs(due) / 2)
    return min(max(late, _TICK), coarse)

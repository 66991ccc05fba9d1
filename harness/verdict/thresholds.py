"""The numbers that decide a verdict, each with its reason. Times are in seconds."""

QUIET_MARGIN = 0.1
"""Added to the baseline's gaps before a worker counts as finished: a scheduler's jitter."""
QUIET_MARGIN_AFTER_ACK = 0.5
"""The same for one that works after its ack, as no open lease then shows that it is busy."""
BUSY_MARGIN = 0.8
"""Added before a worker with a message in hand counts as idle: clients' usual retry delays."""
RETRY_MARGIN = 1
"""Added before a fault stops waiting for a retry: a Kafka producer takes so long to connect."""
GAP_FACTOR = 2
"""A gap under a fault, or under load, may be so many times the baseline's longest."""
PATIENCES_WITHOUT_PROGRESS = 6
"""Workers that stay busy for so many times `patience`, and settle nothing, will never rest."""
HELD_UP = 0.1
"""A longer time between two looks was ackcheck's own delay, and is not the consumer's silence."""
FIRST_PAUSE = 0.1
"""Silence after each message of the first baseline, in which work that follows an ack can show."""
MESSAGES_PAUSED_AFTER = 20
"""That pause is made for so many messages only, so that a long list is not slowed."""
REPUBLISHES = 2
"""A job may hand on to another. A longer chain is taken for a retry."""
CLOCK_SLACK = 2
"""A stored time may lie so far outside its run, as whole seconds are rounded either way."""
INCIDENTAL_TIME = 3600
"""Two due dates that differ by less may only reflect when the work was done."""
RECURRENCES = 3
"""A step that comes so often with no message in hand may be background work, and is watched."""
PERIOD_FACTOR = 1.5
"""Background work has stopped, and so was none, once it is so many of its periods overdue."""
LONGEST_BACKOFF = 65
"""A backoff that only the worker knows of is waited out up to this: most are a minute or less."""
BACKOFF_BUDGET = 200
"""All the backoffs of one trial together."""
TIME_SKIPS = (60, 300, 1_500, 7_500, 37_500, 187_500)
"""Where nothing says how long a wait would be, each skip is five times the last.

Few are then needed, and a lock is overshot by little, so that longer-lived records outlast it.
"""
LINGERS_BEFORE_A_SKIP = 2
"""A redelivery waits for other tries at its lock: one `linger` to end, and one to prove silent."""
SKIPS_IN_A_STALL = 3
"""With no retry to show when enough has passed, half an hour is skipped: few locks are longer."""
SKIPS_IN_A_REPAIR = 4
"""The state shows when enough has passed, and a sweeper may wait an hour or two."""
FRUITLESS_DELIVERIES = 3
"""A message that is retried for all of `patience` takes so many before it counts as a loop."""
CRASHES = 10
"""So many workers in a row die of a message, and change nothing, before that counts as a loop."""
CRASHES_BEFORE_SKIPS = 2
"""After so many of those the stores skip time, so that every lock has run out before the last."""
REFUSALS_IN_AN_OUTAGE = 100
"""A worker that has tried so often counts no tries, and would only fill the history."""
CONFLICTS = 10
"""A worker that has been told so often that its key is in use will go on asking."""
SNAPSHOTS = 400
"""The state is read at so many of the baseline's points at most, to tell what each message did."""

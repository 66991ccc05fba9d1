"""Only what a worker also does with no messages is left out, and never its whole table."""

import uuid

import pytest

from ackcheck.harness.learn.idle import learn_idle
from ackcheck.harness.learn.whole_store import joined
from ackcheck.harness.model.rows import Reading
from tests.histories import config_of

CONFIG = config_of(stores={"db": {"kind": "redis"}})


def state(rows=(), calls=()):
    calls = [{"method": "POST", "path": "/usage", "body": body} for body in calls]
    rows = [joined(*row) for row in rows]
    return {"db": Reading(rows, whole=True), "payments": Reading(calls), "published": Reading([])}


def left(look_at, **found):
    kept = learn_idle(CONFIG, [look_at(hour) for hour in range(3)]).without(state(**found))
    return [row["row"] for row in kept["db"].rows] + [c["body"] for c in kept["payments"].rows]


def test_a_cell_that_never_rests_is_left_out_of_its_own_row_alone():
    def rows(beat, total=0):
        return [("kv", {"k": "stats", "n": beat, "total": total}), ("kv", {"k": "sum", "n": total})]

    assert left(lambda hour: state(rows(hour)), rows=rows(77, 390)) == [
        {"k": "stats", "total": 390},
        {"k": "sum", "n": 390},
    ]


def test_a_row_for_each_worker_is_left_out_and_a_messages_row_beside_it_is_not():
    def started(count):
        return [
            ("log", {"id": n, "text": f"worker {uuid.UUID(int=n + 9)} up"}) for n in range(count)
        ]

    paid = {"id": 9, "text": "order o-1 paid"}
    assert left(lambda hour: state(started(hour + 1)), rows=[*started(5), ("log", paid)]) == [paid]


def test_a_key_for_each_worker_is_left_out():
    def beats(*workers):
        return [(f"worker:{uuid.uuid4()}", {"value": 1_800_000_000 + n}) for n in workers]

    assert left(lambda hour: state(beats(hour)), rows=beats(7, 8, 9)) == []


@pytest.mark.parametrize("each_hour", [1, 50])
def test_a_report_of_nothing_is_left_out_and_one_of_work_is_not(each_hour):
    def look_at(hour):
        return state(calls=[{"units": 0}] * (each_hour * hour if each_hour > 1 else min(hour, 1)))

    assert left(look_at, calls=[{"units": 0}, {"units": 390}] * 2) == [{"units": 390}] * 2


@pytest.mark.parametrize(
    ("later", "is_left_out"),
    [([3, 3, 3], True), ([3, 0, 0], False), ([3], False), ([390, 390, 390], False)],
    ids=["a-count-for-ever", "flushed", "once", "money"],
)
def test_a_series_may_go_on_with_a_count_of_the_messages(later, is_left_out):
    def series(counts):
        return state([("metrics", {"tick": n, "handled": each}) for n, each in enumerate(counts)])

    idle = learn_idle(CONFIG, [series([0] * 5 * hour) for hour in range(3)])
    idle = idle.counting(series([]), series(later), deliveries=3)
    assert (not idle.without(series([1, 2]))["db"].rows) == is_left_out


def test_what_is_written_once_is_compared():
    def look_at(hour):
        return state([("totals", {"sum": 0}), ("stock", {"sku": "a-1", "left": 5 + bool(hour)})])

    rows = [("totals", {"sum": 0}), ("stock", {"sku": "a-1", "left": 4})]
    assert left(look_at, rows=rows) == [row for _, row in rows]


def test_a_row_that_names_a_message_is_never_left_out():
    def fees(count, account):
        return [("fees", {"n": n, "account": f"{account}-{n + 1}"}) for n in range(count)]

    assert len(left(lambda hour: state(fees(2 * hour, "old")), rows=fees(2, "o"))) == 2

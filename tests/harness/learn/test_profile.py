"""What follows the clock, a counter, a process or chance may differ. Nothing else may."""

import base64
import random
import string
import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ackcheck.harness.learn.times import SPELLED, time_of
from tests.histories import NOW
from tests.models import ORDERS, Model

BASE62 = string.ascii_letters + string.digits
DAY = 86_400
few = settings(max_examples=15)


def drawn(alphabet, length):
    return lambda rng: "".join(rng.choices(alphabet, k=length))


IDS = {
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
    "ulid": lambda rng: "01KD" + drawn("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 22)(rng),
    "ksuid": drawn(BASE62, 27),
    "nanoid": drawn(BASE62 + "-_", 21),
    "snowflake": lambda rng: 2_136_000_000_000_000_000 + rng.getrandbits(60),
    "provider": lambda rng: "ch_" + drawn(BASE62, 24)(rng),
    "object-id": drawn("0123456789abcdef", 24),
    "code": drawn("ABCDEFGHJKMNPQRSTUVWXYZ23456789", 8),
    "pin": lambda rng: f"{rng.randrange(10**6):06}",
    "base64": lambda rng: base64.b64encode(rng.randbytes(32)).decode(),
}


def spelled(form):
    return lambda at: datetime.fromtimestamp(at, UTC).strftime(form)


def in_djangos_words(at):
    clock = f"{at:%-I:%M}".removesuffix(":00") + (" a.m." if at.hour < 12 else " p.m.")
    return f"{at:%b. %-d, %Y}, " + {"12 a.m.": "midnight", "12 p.m.": "noon"}.get(clock, clock)


@pytest.mark.parametrize("clock", ["00:00", "00:01", "11:59", "12:00", "13:00", "13:15"])
def test_a_time_is_read_as_django_spells_it_at_any_hour(clock):
    at = datetime.fromisoformat(f"2027-01-07T{clock}Z")
    [found] = SPELLED.finditer(f"Collect it by {in_djangos_words(at)}")
    assert found[0] == in_djangos_words(at)
    assert set(time_of(found[0]).readings) == {at.timestamp()}


EXACT = {
    "iso": lambda at: datetime.fromtimestamp(at, UTC).isoformat(),
    "sql": spelled("%Y-%m-%d %H:%M:%S"),
    "javascript": spelled("due %Y-%m-%dT%H:%M:%S.120Z"),
    "words": spelled("Confirmed on %d %b %Y at %H:%M:%S."),
    "mail": spelled("%a, %d %b %Y %H:%M:%S +0000"),
    "packed": spelled("exports/%Y%m%dT%H%M%SZ.csv"),
    "minute": spelled("%d %b at %H:%M"),
    "american": spelled("%B %d, %Y, %I:%M %p"),
    "django": lambda at: in_djangos_words(datetime.fromtimestamp(at, UTC)),
    "slashes": spelled("%d/%m/%Y %H:%M"),
    "no date": spelled("at %H:%M"),
    "seconds": int,
    "float": lambda at: at + 0.5,
    "milliseconds": lambda at: int(at * 1000),
    "in a token": lambda at: f"host:{int(at * 1e9)}",
}
ROUNDED = ["%Y-%m-%d", "%A %d %B", "%Y-%m-%dT%H:00:00Z", "%Y-%m-%dT00:00:00", "%d.%m.%Y", "%Y%m%d"]


def writing(value_of, column="value", table="t", **options):
    def handle(world, body):
        world.tables[table].append({"ref": body["id"], column: value_of(world, body)})

    return Model(handle, **options)


def family(new_id, column="parent", parents=None):
    def handle(world, body):
        made_up = new_id(world)
        world.tables["invoices"].append({"id": made_up, "ref": body["id"]})
        points_at = (parents or {}).get(body["id"], lambda _: made_up)(world)
        world.tables["lines"].append({column: points_at, "sku": body["id"]})
        world.call("/mail", text=f"{body['id']} is at /invoices?id={made_up} now")

    return handle


@few
@given(st.sampled_from(list(IDS)), st.integers(0, 50))
def test_ids_may_be_renamed(kind, runs):
    def new_id(world):
        world.rng.seed(world.rng.random() + runs)
        return IDS[kind](world.rng)

    assert Model(family(new_id)).judged().verdict == "pass"


@pytest.mark.parametrize("column", ["parent", "batch_id", "instance", "approved_by"])
@pytest.mark.parametrize("kind", ["uuid", "nanoid", "serial"])
@pytest.mark.parametrize("parent", ["none", "another"])
def test_a_child_that_points_at_no_parent_or_at_another_is_wrong(kind, parent, column):
    def new_id(world):
        return world.next("invoices") if kind == "serial" else IDS[kind](world.rng)

    def another(world):
        return world.tables["invoices"][0]["id"]

    broken = family(new_id, column, {"o-3": new_id if parent == "none" else another})
    found = Model(family(new_id, column)).judged(handle=broken).findings
    assert {(finding.kind, finding.state) for finding in found} == {("wrong", "db")}


def test_a_sequence_may_have_gaps_also_where_its_numbers_stand_in_a_text():
    def handle(world, body):
        number = world.next("invoices")
        world.tables["invoices"].append(
            {"id": number, "ref": body["id"], "product": int(body["id"][2])}
        )
        world.tables["lines"].append({"id": world.next("lines"), "of": number})
        world.call("/mail", text=f"{body['id']}: INV-{number:04}")

    model = Model(handle)
    assert model.judged(["m1", lambda world: world.next("invoices"), "m2", "m3"]).verdict == "pass"
    assert model.profile.described(model.first.seen.state) == [
        "db.invoices.id (sequence)",
        "db.lines.id (sequence)",
        "db.lines.of (sequence)",
        "payments.body.text (sequence)",
    ]


@pytest.mark.parametrize("spell", [int, str, lambda n: n / 7, lambda n: f"paid {n / 7}"])
def test_a_quantity_that_differs_between_clean_runs_is_not_masked(spell):
    said = writing(lambda world, _: spell(world.rng.randrange(100, 900)), "id").baseline
    assert 'add skip = ["t.id"] under [state.db]' in said


def test_a_baselines_differences_come_all_at_once_with_both_values():
    def handle(world, body):
        world.tables["t"].append(
            {"ref": body["id"], "a": 9 * (world.pid - 3990), "b": world.pid / 8}
        )

    assert Model(handle).baseline.splitlines() == [
        f"two runs without faults left db.t different, in {column}: {values}. "
        f'If that is harmless, add skip = ["t.{column}"] under [state.db]'
        for column, values in (("a", "90 and 108"), ("b", "500.0 and 500.25"))
    ]


@pytest.mark.parametrize("kind", IDS)
def test_an_id_that_every_clean_run_gave_must_stay(kind):
    one, other = (IDS[kind](random.Random(seed)) for seed in (1, 2))
    model = writing(lambda world, _: one if world.now < NOW + 100 or world.slow else other)
    assert model.judged().verdict == "fail"


@pytest.mark.parametrize(
    "value_of",
    [
        lambda world, _: f"web-1:{world.pid}",
        lambda world, _: str(uuid.UUID(int=world.pid)),
        lambda world, _: 1000 * world.slow + world.rng.randrange(40),
        lambda world, _: world.slow + world.rng.random() / 10,
        lambda world, _: round(world.now - NOW + 3 * DAY),
    ],
    ids=["process", "worker", "milliseconds", "seconds", "lag"],
)
def test_the_worker_and_how_long_it_took_may_differ(value_of):
    def restart(world):
        world.pid += 100

    assert writing(value_of).judged(["m1", restart, "m2", "m3"]).verdict == "pass"


def wait(seconds):
    def waits(world):
        world.now += seconds

    return waits


@pytest.mark.parametrize("moving", [True, False])
@pytest.mark.parametrize("spelling", EXACT)
@pytest.mark.parametrize("ahead", [0, 900, 30 * DAY])
def test_a_time_follows_the_clock_with_what_was_added_to_it(spelling, ahead, moving):
    def plus(offset):
        return lambda world, _: EXACT[spelling](world.now + offset)

    model = writing(plus(ahead), moving=moving)
    assert model.judged().verdict == "pass"
    assert model.judged(["m1", wait(9000), "m2", "m3"]).verdict == "pass"
    assert model.judged(handle=writing(plus(2 * ahead + 9000)).handle).verdict == "fail"
    if ahead > 900 and spelling != "no date":
        assert model.judged(handle=writing(plus(0)).handle).verdict == "fail"


@pytest.mark.parametrize("form", ROUNDED)
@pytest.mark.parametrize("at", [600, DAY - NOW % DAY - 3])
def test_a_time_that_is_cut_to_the_hour_or_day_follows_the_clock_too(form, at):
    def plus(days):
        return lambda world, _: spelled(form)(world.now + days * DAY)

    model = writing(plus(7))
    assert model.judged(["m1", wait(4000), "m2", "m3"], at=at).verdict == "pass"
    assert model.judged(handle=writing(plus(8)).handle).verdict == "fail"


@pytest.mark.parametrize("unit", [600, DAY])
def test_each_row_keeps_its_own_offset(unit):
    def until(*units):
        return lambda world, body: int(world.now + unit * units[int(body["id"][2]) - 1])

    [found] = writing(until(5, 1, 1)).judged(handle=writing(until(1, 1, 1)).handle).findings
    assert found.summary == "db.t has the wrong row for o-1"
    assert ("5 days ahead" if unit == DAY else "50 min ahead") in found.message


def test_a_time_from_a_message_is_never_masked():
    times = [EXACT["iso"](NOW + seconds) for seconds in (0, 600)]
    messages = [{"key": "o-1", "body": {"id": "o-1", "at": at}} for at in times[:1]]
    model = writing(lambda _, body: body["at"], messages=messages)
    assert model.judged([{"id": "o-1", "at": times[1]}]).verdict == "fail"


def test_a_consumer_that_acts_otherwise_on_another_day_is_not_masked_for_it():
    def handle(world, body):
        late = world.now > NOW + DAY
        row = {"status": "EXPIRED" if late else "CURRENT", "fee": 150_000 if late else 100_000}
        world.tables["t"].append(row | {"ref": body["id"], "at": int(world.now)})

    model = Model(handle)
    assert model.profile.described(model.first.seen.state) == ["db.t.at (time)"]
    assert [model.judged(at=at).verdict for at in (600, 2 * DAY)] == ["pass", "fail"]


def test_the_config_can_overrule_a_mask():
    said = writing(lambda world, _: int(world.now), db={"exact": ["t.value"]}).baseline
    assert "left db.t different, in value" in said


def test_a_large_value_is_compared_by_its_digest():
    model = writing(lambda _, body: "x" * 50_000 + body["id"], messages=ORDERS[:1])
    [found] = model.judged(handle=writing(lambda *_: "x" * 50_000 + "o-2").handle).findings
    assert "50,003 characters, sha256" in str(found.difference)


def test_so_is_a_long_list_unless_it_holds_something_incidental():
    model = writing(lambda *_: [*range(2000), 1], messages=ORDERS[:1])
    [found] = model.judged(handle=writing(lambda *_: [*range(2000), 2]).handle).findings
    assert "a list of 2,001 in" in str(found.difference)
    stamped = writing(lambda world, _: [*"ab" * 600, {"at": int(world.now)}], messages=ORDERS[:1])
    assert stamped.judged().verdict == "pass"

"""Schema files, and messages as tables, to bytes and back."""

import base64
import json
import re
import sys
from io import BytesIO

import avro.io
import avro.schema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ackcheck import load_config
from ackcheck.adapters.kafka.contents import record_of
from ackcheck.adapters.schema_registry.codec import AVRO, PROTOBUF, BadSchema, Misfit
from ackcheck.adapters.schema_registry.files import subjects_in
from ackcheck.adapters.schema_registry.schemas import schema_of
from ackcheck.adapters.schema_registry.subjects import Subjects
from ackcheck.adapters.schema_registry.wire import decoded, encoded
from ackcheck.harness.model.errors import Refused
from ackcheck.harness.system.errors import ConfigError, SetupError
from tests.adapters.schema_registry.support import FORMATS, bank, messages_in


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


ORDER = record(
    "shop.Order",
    id="string",
    count="int",
    price=logical("bytes", "decimal", precision=6, scale=2),
    at=logical("long", "timestamp-millis"),
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    lines={"type": "array", "items": record("Line", sku="string", next=["null", "Line"])},
    paid_by=["null", record("Card", last4="string"), record("Wallet", last4="string")],
    extra={"type": "map", "values": ["long", "string", "bytes"]},
)
GOOD = {"id": "o-1", "count": 1, "price": 19.9, "at": "2026-01-02T03:04:05+00:00"}
GOOD |= {"state": "NEW", "lines": [{"sku": "a"}], "extra": {}}


def written(schema, value, kind=AVRO, type_name=None):
    subjects, parsed = Subjects(), schema_of(kind, json.dumps(schema) if kind == AVRO else schema)
    subjects.register("s", parsed)
    return encoded(subjects, parsed, json.dumps(value).encode(), type_name)


def read_back(sent):
    return json.loads(decoded(sent.subjects, sent.data).body)


def test_apaches_own_library_reads_what_a_table_becomes():
    data = written(ORDER, GOOD | {"paid_by": {"last4": "42"}}).data
    reader = avro.io.DatumReader(avro.schema.parse(json.dumps(ORDER)))
    found = reader.read(avro.io.BinaryDecoder(BytesIO(data[5:])))
    assert (data[0], str(found["price"]), found["at"].isoformat()) == (0, "19.90", GOOD["at"])
    assert (found["lines"], found["paid_by"]) == ([{"sku": "a", "next": None}], {"last4": "42"})


@given(
    st.fixed_dictionaries(
        {
            "id": st.text(),
            "count": st.integers(-(2**31), 2**31 - 1),
            "price": st.integers(-999_999, 999_999).map(lambda cents: cents / 100),
            "lines": st.lists(st.fixed_dictionaries({"sku": st.text(), "next": st.none()})),
            "paid_by": st.sampled_from([None, {"shop.Wallet": {"last4": "1"}}]),
            "extra": st.dictionaries(st.text(), st.integers(-9, 2**63 - 1) | st.text(), max_size=3),
        }
    )
)
def test_a_record_comes_back_as_it_was_and_no_damaged_one_can_be_read(fields):
    sent = written(ORDER, GOOD | fields)
    assert read_back(sent) == GOOD | fields
    assert not any(decoded(sent.subjects, data) for data in sent.damaged().values())


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"count": "1"}, 'count must be int, not "1"'),
        ({"count": 2**31}, "count must be int"),
        ({"count": True}, "count must be int"),
        ({"price": 1.005}, r"price must be decimal\(6, 2\)"),
        ({"price": "1e99"}, "price must be decimal"),
        ({"at": "noon"}, "at must be timestamp-millis"),
        ({"state": "new"}, "state must be one of NEW, PAID"),
        ({"lines": [{"sku": "a", "next": {}}]}, "lines.0.next.sku is missing"),
        ({"paid_by": 3}, "paid_by must be null or record or record"),
        ({"cuont": 1}, 'cuont is not in the schema. Did you mean "count"'),
    ],
)
def test_a_misfit_names_its_field(change, problem):
    with pytest.raises(Misfit, match=problem):
        written(ORDER, GOOD | change)


def test_a_forged_body_is_encoded_again_or_refused():
    sent = written(ORDER, GOOD)
    assert (
        sent.data_for(json.dumps(GOOD | {"count": 2}).encode())
        == written(ORDER, GOOD | {"count": 2}).data
    )
    with pytest.raises(Refused, match="count must be int"):
        sent.data_for(json.dumps(GOOD | {"count": "x"}).encode())


def test_the_branches_of_a_union_with_the_same_fields_are_told_apart():
    union = [record("Paid", id="string"), record("Cancelled", id="string")]
    sent = written(union, {"id": "o-1"}, type_name="Cancelled")
    found = decoded(sent.subjects, sent.data)
    assert (found.type, found.body) == ("Cancelled", b'{"id": "o-1"}')
    assert written(union, {"id": "o-1"}).type == "Paid"


def test_like_records_inside_one_another_are_not_tried_in_every_combination():
    schema = record("A", next=["null", "A", record("B", next=["null", "A", "B"])])
    value = 1
    for _ in range(90):
        value = {"next": value}
    with pytest.raises(Misfit, match="must be null or record or record, not 1"):
        written(schema, value)


PROTO = """
syntax = "proto3";
package shop;  // import "not/this.proto";
import "google/type/money.proto";
import "confluent/type/decimal.proto";
message First {}
message Outer {
  map<string, int32> counts = 1;
  message Inner {
    string id = 1;
    optional sint32 n = 2;
    oneof how { bool cash = 3; google.type.Money card = 4; }
    repeated Kind kinds = 5;
    confluent.type.Decimal rate = 6;
  }
  enum Kind { NONE = 0; GIFT = 1; }
}
"""


def test_protobuf_names_its_type_by_indexes_and_is_one_schema_in_either_form():
    value = {"id": "o-1", "n": 0, "cash": True, "kinds": ["GIFT"]}
    sent = written(PROTO, value, PROTOBUF, "Outer.Inner")
    assert sent.data[5:8] == bytes([4, 2, 2])  # two indexes, 1 and 1, as zigzag varints
    assert (read_back(sent), sent.type) == (value, "shop.Outer.Inner")
    assert written(PROTO, {}, PROTOBUF).data[5:] == b"\0"
    as_descriptor = schema_of(PROTOBUF, sent.schema.codec.text(serialized=True))
    printed = as_descriptor.codec.text(serialized=False)
    assert sent.schema.guid == as_descriptor.guid == schema_of(PROTOBUF, printed).guid


@given(st.text(max_size=9), st.lists(st.just("GIFT"), max_size=3), st.binary(max_size=12))
def test_protobuf_is_never_cut_between_two_fields(text, kinds, noise):
    sent = written(PROTO, {"id": text, "cash": True, "kinds": kinds}, PROTOBUF, "Outer.Inner")
    assert not any(decoded(sent.subjects, data) for data in sent.damaged().values())
    found = decoded(sent.subjects, sent.data[:5] + noise)
    assert found is None or found.data[5:] == noise


_JSON = st.recursive(
    st.sampled_from(["record", "array", "enum", "fixed", "int", "A", "", 1, None]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "name", "fields", "items", "size"]), inner)
    ),
    max_leaves=8,
)


@given(_JSON, st.sampled_from([AVRO, "JSON"]))
def test_any_json_is_a_schema_or_is_refused(value, kind):
    with pytest.raises((BadSchema, Misfit)):  # noqa: PT012
        codec = schema_of(kind, json.dumps(value)).codec
        codec.decode(codec.encode(b"{}", None)[1] + b"!")


def test_an_id_follows_from_the_schema_whatever_its_spelling_or_the_order():
    one, other = Subjects(), Subjects()
    spelt = record("Order", id={"type": "string"}) | {"namespace": "shop"}
    for subjects, schemas in (
        (one, [spelt, "int"]),
        (other, ["int", record("shop.Order", id="string")]),
    ):
        for schema in schemas:
            subjects.register("s", schema_of(AVRO, json.dumps(schema)))
    assert one.ids == other.ids
    assert len(set(one.ids.values())) == 2


@pytest.mark.parametrize("form", FORMATS)
def test_files_with_references_a_bom_and_crlf(tmp_path, form):
    plain = messages_in(config := bank(tmp_path, form=form))
    for file in tmp_path.glob(f"**/*.{form}"):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    sent = messages_in(config)
    assert list(map(record_of, sent)) == list(map(record_of, plain))
    assert read_back(sent[1].encoded)["money"] == {"cents": 200}
    assert (sent[1].key, record_of(sent[1]).key[5:]) == ("a-2", b"\x06a-2")


def test_keys_versions_ids_and_a_file_of_messages(tmp_path):
    (tmp_path / "long.avsc").write_text('"long"')
    (tmp_path / "key.avsc").write_text(json.dumps(record("Key", id="string")))
    (tmp_path / "more.jsonl").write_text('{"key": 42, "body": "a"}')
    more = 'subjects.k = ["key.avsc", { file = "long.avsc", id = 7 }]\nsubjects.r = "key.avsc"'
    messages = """
        [[messages]]
        key = 42
        key_hex = "00 2a"
        subject = "k"
        version = 1
        body.id = "a"
        [[messages]]
        key.id = "a"
        key_subject = "r"
        subject = "deposits-key"
        body = "text"
        [[messages]]
        file = "more.jsonl"
        subject = "deposits-key"
        key_subject = "k"
    """
    sent = messages_in(bank(tmp_path, more=more, messages=messages))
    binary, table, number = map(record_of, sent)
    assert [message.key for message in sent] == ["42", "a", "42"]
    assert (binary.key, binary.value[5:]) == (b"\0*", b"\2a")
    assert (table.key[5:], table.value[5:]) == (b"\2a", b"\x08text")
    assert number.key == b"\0\0\0\0\7\x54"


def test_a_message_that_names_no_subject_has_its_topics(tmp_path):
    """As JSON, a consumer would send it to its dead letters in every trial alike, and pass."""
    config, file = bank(tmp_path), tmp_path / "ackcheck.toml"
    named = [*map(record_of, messages_in(config))]
    text = re.sub(r"(?m)^(key_)?subject = .*", "", file.read_text())
    file.write_text(text.replace("[[messages]]", "[[messages]]\nversion = 1"))
    assert [*map(record_of, messages_in(load_config(file)))] == named
    file.write_text(file.read_text().replace('queue = "deposits"', 'queue = "other"'))
    with pytest.raises(ConfigError, match=r"messages\[1\].version: this is a subject's"):
        messages_in(load_config(file))
    file.write_text(text.replace('queue = "deposits"', 'queue = "other"'))
    plain = record_of(messages_in(load_config(file))[0])
    assert (plain.key, json.loads(plain.value)["deposit_id"]) == (b"a-1", "d-1")


BODY = 'body = { deposit_id = "d", account = "a", money.cents = "many" }'


@pytest.mark.parametrize(
    ("form", "lines", "problem"),
    [
        ("avsc", BODY, r"messages\[1\].body: it does not fit deposits-value: money.cents must be"),
        ("json", BODY, "money.cents: 'many' is not of type 'integer'"),
        ("proto", f'{BODY}\ntype = "Deposit"', "Failed to parse cents field"),
        ("proto", BODY, 'no field named "deposit_id"'),
        ("proto", f'{BODY}\ntype = "Loan"', "It has shop.Withdrawal, shop.Deposit"),
        ("avsc", f"{BODY}\nversion = 2", "the last version of deposits-value is 1"),
        ("avsc", f"{BODY}\nkey.id = 1", "with key_subject"),
        ("avsc", f"{BODY}\nkey = [1]", r"messages\[1\].key: must be text or a number"),
        ("avsc", f'{BODY}\nkey_hex = "abc"', "two hex digits"),
    ],
)
def test_a_message_that_does_not_fit_is_a_config_error(tmp_path, form, lines, problem):
    messages = f'[[messages]]\nsubject = "deposits-value"\n{lines}'
    with pytest.raises(ConfigError, match=problem):
        messages_in(bank(tmp_path, form=form, messages=messages))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('subject = "deposits-value"', 'subject = "deposit-value"', 'mean "deposits-value"'),
        ('kind = "kafka"', 'kind = "rabbitmq"', "this is for Kafka"),
        ('kind = "schema-registry"', "", 'add kind = "schema-registry"'),
        ('subjects.money = "', 'status = 200\nsubjects.money = "', "status is for an HTTP"),
        ("common/money.avsc", "money.txt", "must end in .avsc"),
        ("common/money.avsc", "gone.avsc", "subjects.money: cannot read"),
        ("common/money.avsc", "account.avsc", "shop.Money is not defined. Give its file"),
        ("[stores.db]", "[state.registry]\n[stores.db]", "is no state"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, old, new, problem):
    bank(tmp_path)
    file = tmp_path / "ackcheck.toml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=problem):
        messages_in(load_config(file))


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("bad.avsc", "{", "not JSON"),
        ("bad.avsc", "[" * 100_000, "past the limit of 100 levels"),
        (
            "bad.avsc",
            '{"type": "record", "name": "A", "fields": [{"name": "a"}]}',
            "no Avro schema",
        ),
        ("bad.avsc", '["null", ["int", "string"]]', "a union holds a union"),
        ("bad.avsc", " " * (17 << 20), "over the limit of 16 MiB"),
        ("bad.json", '{"type": "text"}', "bad.json: type: "),
        ("bad.json", '{"$ref": "bad.json"}', "refers to itself"),
        ("bad.json", '{"$ref": "#"}', "in a circle"),
        ("bad.json", '{"$ref": "https://schemas.test/a.json"}', "leads to no file"),
        ("bad.proto", 'import "gone.proto";', "refers to gone.proto, which is not in its folder"),
        ("bad.proto", 'syntax = "proto3";\nmessage A { B b = 1; }', 'line 2: "B" is not defined'),
        ("bad.proto", "message A {" * 5000, "bad.proto: "),
        ("bad.proto", base64.b64encode(b"\x22\x00").decode(), "bad.proto: "),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_schema_file_is_a_config_error(tmp_path, name, text, problem):
    (tmp_path / name).write_text(text)
    messages = '[[messages]]\nsubject = "bad"\nbody = {}'
    with pytest.raises(ConfigError, match=problem):
        messages_in(bank(tmp_path, more=f'subjects.bad = "{name}"', messages=messages))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "ackcheck.adapters.schema_registry.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    config = bank(tmp_path)
    (tmp_path / "deposit.avsc").write_text('{"type": "boolean", "doc": "met nowhere else"}')
    with pytest.raises(SetupError, match=r"fastavro.*pip install '.\[avro\]'"):
        subjects_in(config, "registry")

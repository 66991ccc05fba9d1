"""Replies from an OpenAPI file."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ackcheck import ConfigError, load_config, run
from ackcheck.adapters.provider.openapi import OpenApi, spec_of
from ackcheck.adapters.provider.replies import Replies
from ackcheck.adapters.provider.spec_files import SpecError
from ackcheck.adapters.proxy.http import Request
from ackcheck.harness.config.services import ServiceConfig
from tests.projects import CAREFUL, project

SPEC = """
openapi: 3.1.0
servers: [{url: "https://{region}.pay.test/v1"}]
paths:
  /payments:
    post:
      responses:
        402: {description: declined}
        202: {$ref: "#/components/responses/payment"}
    get:
      responses:
        200:
          content:
            application/json:
              schema:
                properties:
                  has_more: {type: boolean}
                  data: {type: array, items: {$ref: "schemas.yaml#/payment"}}
  /payments/{id}:
    get: {responses: {200: {$ref: "#/components/responses/payment"}}}
  /payments/summary:
    get: {responses: {200: {content: {application/json: {example: {on: 2024-05-01, in: NO}}}}}}
  /refunds:
    post:
      responses:
        default:
          content:
            application/json:
              examples: {one: {value: {data: {id: re_1, amount: 1, status: pending}}}}
  /broken:
    get: {responses: {200: {$ref: "https://specs.test/other.yaml"}}}
components:
  responses:
    payment: {content: {application/json: {schema: {$ref: "schemas.yaml#/payment"}}}}
"""
SCHEMAS = """
payment:
  allOf: [{properties: {id: {type: string, example: pi_1}}}]
  required: [id, amount, status, last_error]
  properties:
    amount: {type: integer, minimum: 50}
    status: {type: string, enum: [canceled, processing, succeeded]}
    last_error: {type: [object, "null"]}
    parent: {$ref: "#/payment"}
"""


@pytest.fixture
def ask(tmp_path):
    (tmp_path / "spec.yaml").write_text(SPEC)
    (tmp_path / "schemas.yaml").write_text(SCHEMAS)

    def ask(method, path, body=b"", **config):
        replies = Replies(ServiceConfig(**config), OpenApi(tmp_path / "spec.yaml"))
        form = [(b"content-type", b"application/x-www-form-urlencoded")]
        reply = replies.to(Request(method, path, form, body))
        return reply.status, json.loads(reply.body)

    return ask


def test_a_schema_gives_a_success_with_a_fresh_id_and_the_requests_fields(ask):
    status, paid = ask("POST", "/v1/payments", b"amount=700&card=4242")
    jsonschema.validate(paid, yaml.safe_load(SCHEMAS) | {"$ref": "#/payment"})
    assert (status, paid["amount"], paid["status"]) == (202, 700, "succeeded")
    assert (paid["last_error"], "card" in paid) == (None, False)
    assert paid["id"].startswith("pi_")
    assert paid["id"] != ask("POST", "/payments")[1]["id"]
    assert ask("GET", "/v1/payments/pi_7")[1]["id"] == "pi_7"
    assert ask("GET", "/v1/payments?order=1") == (200, {"has_more": False, "data": []})


def test_an_example_is_used_as_written_and_a_route_is_laid_over_it(ask):
    assert ask("GET", "/payments/summary")[1] == {"on": "2024-05-01", "in": "NO"}
    _, refund = ask("POST", "/refunds", b"amount=5", routes={"/refunds": {"reply": {"more": 1}}})
    assert refund["data"].pop("id") != "re_1"
    assert refund == {"data": {"amount": 5, "status": "pending"}, "more": 1}
    assert ask("POST", "/unlisted", reply={"usual": True}) == (201, {"usual": True})


def test_a_reference_to_another_machine_is_not_followed(ask):
    with pytest.raises(SpecError, match="leads nowhere"):
        ask("GET", "/broken")


def reply_from(folder, operation):
    file = folder / "spec.json"
    file.write_text(json.dumps({"basePath": "/api", "paths": {"/a": {"post": operation}}}))
    return OpenApi(file).reply(Request("POST", "/api/a"), "fresh")


def test_swagger_2(tmp_path):
    schema = {"properties": {"payment_id": {"type": "string"}}}
    documented = reply_from(tmp_path, {"responses": {"200": {"schema": schema}}})
    assert (documented.status, documented.body) == (200, {"payment_id": "fresh"})


def ref(name):
    return {"$ref": f"#/schemas/{name}"}


def needs(**properties):
    return {"required": list(properties), "properties": properties}


def body_from(folder, **schemas):
    """The reply for the first of these schemas."""
    operation = {"responses": {"200": {"schema": ref(next(iter(schemas)))}}}
    file = folder / "spec.json"
    file.write_text(json.dumps({"paths": {"/a": {"post": operation}}, "schemas": schemas}))
    return OpenApi(file).reply(Request("POST", "/a"), "fresh").body


TEXT = {"type": "string"}
PETS = {
    "Pet": needs(kind=TEXT)
    | {
        "oneOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"dog": "#/schemas/Dog"}},
    },
    "Cat": {"allOf": [ref("Pet"), needs(purr=TEXT)]},
    "Dog": {"allOf": [ref("Pet"), needs(bark=TEXT)]},
}


def test_a_parent_gives_its_first_child_and_a_child_gives_itself(tmp_path_factory):
    assert body_from(tmp_path_factory.mktemp("pet"), **PETS) == {"kind": "Cat", "purr": "purr"}
    dog = body_from(tmp_path_factory.mktemp("dog"), Reply=ref("Dog"), **PETS)
    assert dog == {"kind": "dog", "bark": "bark"}


def chain(length, link):
    return {f"S{n}": link(ref(f"S{n + 1}")) for n in range(length)} | {f"S{length}": needs(a=TEXT)}


@pytest.mark.parametrize(
    "schemas",
    [
        {"Sum": {"oneOf": [needs(left=ref("Sum"), right=ref("Sum")), needs(n=TEXT)]}},
        {"Tree": needs(name=TEXT, children={"type": "array", "items": ref("Tree")})},
        {"List": needs(name=TEXT, rest={"anyOf": [ref("List"), {"type": "null"}]})},
        {"A": {"properties": {"b": ref("B")}}, "B": needs(a=ref("A"))},
        {"Wide": {"properties": {f"p{n}": ref("Wide") for n in range(300)}}},
        {
            "Many": needs(
                all={"type": "array", "minItems": 500, "items": TEXT | {"minLength": 2000}}
            )
        },
        {"Day": needs(on=TEXT | {"anyOf": [{"format": "date"}]}, at={"allOf": [{}, TEXT]})},
        chain(30, lambda inner: needs(inner=inner)),
        chain(30, lambda inner: inner),
    ],
    ids=lambda schemas: next(iter(schemas)),
)
def test_a_schema_that_has_a_value_gets_a_valid_one(tmp_path, schemas):
    body = body_from(tmp_path, **schemas)
    assert body
    jsonschema.validate(body, {"schemas": schemas} | ref(next(iter(schemas))))


def test_an_empty_schema_gives_no_body_of_its_own(tmp_path):
    assert body_from(tmp_path, Anything={}) is None


def test_a_base_that_is_reached_in_many_ways_is_merged_once(tmp_path):
    assert body_from(tmp_path, **chain(60, lambda base: {"allOf": [base, base]})) == {"a": "a"}


def test_null_stands_where_a_schema_requires_itself(tmp_path):
    own = {f"p{n}": ref("A") for n in range(40)}
    assert body_from(tmp_path, A=needs(name=TEXT, **own)) == {"name": "name"} | dict.fromkeys(own)


@pytest.mark.parametrize(
    ("schemas", "said"),
    [
        ({"A": {"type": "array", "minItems": 10**12, "items": TEXT}}, "over the limit"),
        ({"A": TEXT | {"minLength": 10**12}}, "over the limit"),
        ({"A": {"minItems": 999, "items": {"example": "x" * 100_000}}}, "over the limit"),
        (chain(12, lambda inner: needs(**dict.fromkeys("abcdefgh", inner))), "over the limit"),
        (chain(200, lambda inner: needs(inner=inner)), "over the limit"),
        (chain(3000, lambda base: {"allOf": [base]}), "over the limit"),
        ({"A": ref("B"), "B": ref("A")}, "leads in a circle"),
        ({"A": {"$ref": "/dev/zero"}}, "/dev/zero is over the limit of 64 MiB"),
    ],
    ids=["items", "text", "examples", "wide", "deep", "bases", "circle", "endless-file"],
)
def test_a_schema_with_no_value_within_the_limits_is_refused(tmp_path, schemas, said):
    with pytest.raises(SpecError, match=said):
        body_from(tmp_path, **schemas)


def aliases(first, link):
    lines = (f"a{n + 1}: &a{n + 1} {link.replace('*', f'*a{n}')}" for n in range(150))
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("spec.yaml", aliases("x", "[*, *, *]"), "line 14: with its aliases written out"),
        ("spec.yaml", aliases("{k: v}", "{<<: [*, *]}"), "with its aliases written out"),
        ("spec.yaml", aliases("x" * 100_000, "[*, *]"), "line 10: with its aliases written out"),
        ("spec.yaml", aliases("x", "[*]"), "nested past the limit"),
        ("spec.yaml", "a: &a [*a]", "inside its own anchor"),
        ("spec.yaml", "- " * 900, "nested past the limit"),
        ("spec.yaml", "a: !!bool 7", "not valid JSON or YAML"),
        ("spec.json", "[" * 200_000, "nested past the limit"),
        ("spec.json", "[" * 200 + "]" * 200, "nested past the limit"),
    ],
    ids=["wide", "merged", "long", "deep", "circle", "nested", "tag", "json", "json-200"],
)
def test_a_file_that_stands_for_too_much_is_refused(tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    with pytest.raises(SpecError, match=said):
        OpenApi(tmp_path / name)


def test_yaml_is_read_as_1_2_with_its_aliases(tmp_path):
    (tmp_path / "spec.yaml").write_text(
        "base: &base {at: 12:30, op: =, zip: 01234, n: -7, x: 1.5e3, none: ~}\n"
        "paths: {/a: {get: {responses: {200: {example: {<<: *base, ok: true}}}}}}"
    )
    body = OpenApi(tmp_path / "spec.yaml").reply(Request("GET", "/a"), "fresh").body
    texts = {"at": "12:30", "op": "=", "zip": "01234"}
    assert body == texts | {"n": -7, "x": 1500, "none": None, "ok": True}


def test_a_path_of_many_parameters(tmp_path):
    path = "/" + "-".join(f"{{p{n}}}" for n in range(30)) + "/of/{id}"
    operation = {"get": {"responses": {"200": {"example": {"id": "x"}}}}}
    (tmp_path / "spec.json").write_text(json.dumps({"paths": {path: operation}}))
    spec, start = OpenApi(tmp_path / "spec.json"), "/" + "a-" * 60
    assert spec.reply(Request("GET", f"{start}/of/7"), "fresh").body == {"id": "7"}
    assert spec.reply(Request("GET", f"{start}/to/7"), "fresh") is None


NAMES = st.sampled_from("ABCD").map(ref)
LINKED = st.one_of(
    st.just(needs(name=TEXT)),
    st.dictionaries(st.sampled_from("pqr"), NAMES).map(lambda each: needs(**each)),
    st.fixed_dictionaries({"items": NAMES, "minItems": st.integers(0, 2)}),
    st.dictionaries(
        st.sampled_from(["allOf", "oneOf", "anyOf"]), st.lists(NAMES, max_size=3), min_size=1
    ),
)


@settings(max_examples=60)
@given(st.fixed_dictionaries(dict.fromkeys("ABCD", LINKED)))
def test_a_few_schemas_give_a_reply_however_they_lead_to_each_other(tmp_path_factory, schemas):
    assert isinstance(body_from(tmp_path_factory.mktemp("spec"), **schemas), dict | list)


@pytest.mark.servers
def test_a_reply_that_cannot_be_made_is_a_config_error(tmp_path):
    file = project(tmp_path, CAREFUL, kind="rabbitmq")
    service = "[services.payments]\n"
    file.write_text(file.read_text().replace(service, f'{service}openapi = "spec.json"\n'))
    schema = {"items": TEXT, "minItems": 10**9}
    paths = {"/charges": {"post": {"responses": {"200": {"schema": schema}}}}}
    (tmp_path / "spec.json").write_text(json.dumps({"paths": paths}))
    with pytest.raises(ConfigError, match=r"payments.openapi: the least reply to POST /charges"):
        run(file, faults=["kill-before-ack"])


KEYWORDS = "type items properties enum allOf anyOf $ref minimum minItems minLength format required"
SOME = st.sampled_from(["string", "array", "integer", "#", "#/paths/x/0", None, True, 2, -1.5])
NONSENSE = st.recursive(
    SOME,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(NONSENSE)
def test_any_schema_gives_json_or_an_error_that_names_the_fault(tmp_path_factory, schema):
    operation = {"responses": {"200": {"schema": schema}}}
    try:
        outcome = json.dumps(reply_from(tmp_path_factory.mktemp("spec"), operation).body)
    except SpecError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize(
    ("text", "problem"), [(None, "cannot read"), ("a: [", "not valid"), ("a: 1", "has no `paths`")]
)
def test_a_file_that_is_no_spec_is_a_config_error(tmp_path, text, problem):
    file = project(tmp_path, CAREFUL, '[services.api]\nopenapi = "spec.yaml"')
    if text:
        (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"services.api.openapi: .*{problem}"):
        spec_of(load_config(file), "api")

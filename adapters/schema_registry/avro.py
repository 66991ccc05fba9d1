"""Avro's binary encoding, through fastavro."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import fastavro
from fastavro import schema as avro_schema

from ackcheck.adapters.schema_registry.avro_values import Fitter, name_of
from ackcheck.adapters.schema_registry.codec import BadSchema, Misfit, UnknownType, json_in
from ackcheck.harness.config.numbers import from_json
from ackcheck.harness.model.rows import plain

_FASTAVRO_KEYS = ("__fastavro_parsed", "__named_schemas")
_DEFINITIONS = ("record", "error", "enum", "fixed")


class AvroCodec:
    def __init__(self, text: str, referenced: Mapping[str, "AvroCodec"]) -> None:
        given = json_in(text)
        self._text = json.dumps(given, separators=(",", ":"))
        self.named: dict[str, Any] = {}
        """By full name, the types that it and its references define."""
        for other in referenced.values():
            self.named |= other.named
        try:
            parsed = _normal(fastavro.parse_schema(given, self.named))
            self._schema = _whole(parsed, self.named, set())
            self._parsed = fastavro.parse_schema(self._schema)
        except avro_schema.UnknownType as error:
            if isinstance(error.name, str):
                raise UnknownType(error.name) from None
            raise BadSchema(f"{error.name} is no Avro type") from None
        except KeyError as error:
            raise BadSchema(f"it is no Avro schema (a type or a field has no {error})") from None
        except Exception as error:  # fastavro trips over a schema of the wrong shape in any way
            raise BadSchema(f"it is no Avro schema ({error})") from None
        self.canonical = json.dumps(parsed, sort_keys=True)

    def text(self, serialized: bool) -> str:
        return self._text

    def encode(self, body: bytes, type_name: str | None) -> tuple[str, bytes]:
        value, schema = from_json(body), self._schema
        choices = [name_of(each) for each in (schema if isinstance(schema, list) else [schema])]
        if type_name and type_name not in choices:
            raise Misfit(f"its schema has no type {type_name}, only {', '.join(choices)}")
        if type_name and isinstance(schema, list):
            value = {type_name: value}
        datum, stream = Fitter(self.named).fitted(schema, value), BytesIO()
        try:
            fastavro.schemaless_writer(stream, self._parsed, datum)
        except (ValueError, TypeError, OverflowError) as error:
            raise Misfit(f"it cannot be written ({error})") from None
        is_branch = isinstance(schema, list) and isinstance(datum, tuple)
        return datum[0] if is_branch else self._name, stream.getvalue()

    def decode(self, data: bytes) -> tuple[str, Any]:
        stream = BytesIO(data)
        try:
            # Where a union has several records, a value comes with the name of its own.
            datum = fastavro.schemaless_reader(
                stream,
                self._parsed,
                None,
                return_record_name=True,
                return_record_name_override=not isinstance(self._schema, list),
            )
            name, datum = datum if isinstance(datum, tuple) else (self._name, datum)
            value = plain(_without_tuples(datum))
        except Exception as error:  # as above, for bytes that are no record
            raise Misfit(str(error)) from None
        if stream.read(1):
            raise Misfit("bytes follow the record")
        return name, value

    @property
    def _name(self) -> str:
        return "" if isinstance(self._schema, list) else name_of(self._schema)


def _normal(schema: Any) -> Any:
    """Without fastavro's notes, and with `{"type": "string"}` as `"string"`."""
    if isinstance(schema, list):
        branches = [_normal(each) for each in schema]
        if any(isinstance(each, list) for each in branches):  # which fastavro lets pass
            raise ValueError("a union holds a union")
        return branches
    if not isinstance(schema, dict):
        return schema
    own = {name: part for name, part in schema.items() if name not in _FASTAVRO_KEYS}
    if own.keys() == {"type"}:
        return own["type"]
    return _with_parts(own, _normal)


def _whole(schema: Any, named: Mapping[str, Any], defined: set[str]) -> Any:
    """Each type of a reference is written out where it is first used."""
    if isinstance(schema, list):
        return [_whole(each, named, defined) for each in schema]
    if isinstance(schema, str):
        is_known = schema in defined or schema not in named
        return schema if is_known else _whole(_normal(named[schema]), named, defined)
    if schema["type"] in _DEFINITIONS:
        if schema["name"] in defined:
            return schema["name"]
        defined.add(schema["name"])
    return _with_parts(schema, lambda part: _whole(part, named, defined))


def _with_parts(schema: dict[str, Any], change: Any) -> dict[str, Any]:
    if schema["type"] in ("record", "error"):
        return schema | {"fields": [f | {"type": change(f["type"])} for f in schema["fields"]]}
    key = {"array": "items", "map": "values"}.get(schema["type"])
    return schema | {key: change(schema[key])} if key else schema


def _without_tuples(datum: Any) -> Any:
    if isinstance(datum, tuple):
        return {datum[0]: _without_tuples(datum[1])}
    if isinstance(datum, dict):
        return {name: _without_tuples(each) for name, each in datum.items()}
    return [_without_tuples(each) for each in datum] if isinstance(datum, list) else datum


codec_for = AvroCodec

"""Kafka's frames, to and from kio's dataclasses. No I/O. Bad bytes raise only `ValueError`.

A request or reply is a different class in each version, so here they are all `Body`.
"""

import io
import struct
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Any, get_args

from kio.index import load_entity_schema
from kio.schema.errors import ErrorCode
from kio.schema.index import api_key_map, schema_name_map
from kio.serial import entity_reader, entity_writer
from kio.static.constants import EntityType

Body = Any
Partition = tuple[str, int]

MOST_BYTES = 128 << 20
"""Of one frame. Kafka's own limit on a request is 100 MiB."""

_SERVED = """
    produce fetch list_offsets metadata offset_commit offset_fetch find_coordinator join_group
    heartbeat leave_group sync_group describe_groups list_groups sasl_handshake api_versions
    create_topics delete_topics delete_records init_producer_id offset_for_leader_epoch
    add_partitions_to_txn add_offsets_to_txn end_txn txn_offset_commit describe_configs
    alter_configs sasl_authenticate create_partitions delete_groups incremental_alter_configs
    offset_delete describe_cluster describe_producers list_transactions
    consumer_group_heartbeat consumer_group_describe share_group_heartbeat share_group_describe
    share_fetch share_acknowledge describe_share_group_offsets
"""
APIS: Mapping[int, str] = {k: api for k, api in api_key_map.items() if api in _SERVED.split()}
"""What clients are offered: all that can be kept inside a trial's namespace."""


class WantsTls(ValueError):
    """The bytes open a TLS handshake."""


class Unsupported(ValueError):
    """A request that was not offered."""

    def __init__(self, key: int, version: int, correlation_id: int) -> None:
        self.api, self.correlation_id = api_key_map.get(key, f"API {key}"), correlation_id
        super().__init__(f"ackcheck does not serve {self.api} version {version}")


class Frames:
    """Cuts one direction of a connection into frames, without their length."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> bytes | None:
        if len(self._buffer) < 4:
            return None
        size = int.from_bytes(self._buffer[:4])
        if self._buffer.startswith(b"\x16\x03"):
            raise WantsTls
        if size > MOST_BYTES:
            raise ValueError(f"a frame of {size:,} bytes is over the limit of {MOST_BYTES:,}")
        if len(self._buffer) < 4 + size:
            return None
        frame = bytes(self._buffer[4 : 4 + size])
        del self._buffer[: 4 + size]
        return frame


@dataclass(frozen=True)
class Request:
    api: str
    header: Body
    body: Body

    @classmethod
    def of(cls, api: str, version: int, /, **values: Any) -> "Request":
        kind = schema(api, version, EntityType.request)
        header = {"request_api_key": kind.__api_key__, "request_api_version": version}
        header["client_id"] = "ackcheck"
        return cls(api, build(kind.__header_schema__, header), build(kind, values))

    @classmethod
    def read(cls, frame: bytes) -> "Request":
        if len(frame) < 8:
            raise ValueError("a request is too short for its header")
        key, version, correlation_id = struct.unpack_from(">hhi", frame)
        if key not in APIS or version not in schema_name_map[APIS[key]]:
            raise Unsupported(key, version, correlation_id)
        kind = schema(APIS[key], version, EntityType.request)
        header, size = _read(kind.__header_schema__, frame, 0)
        return cls(APIS[key], header, _read(kind, frame, size)[0])

    def write(self, body: Body) -> bytes:
        return _frame(encoded(self.header), encoded(body))

    def reply(self, **values: Any) -> Body:
        return build(self._reply_kind, values)

    def read_reply(self, frame: bytes) -> Body:
        header, size = _read(self._reply_kind.__header_schema__, frame, 0)
        if header.correlation_id != self.header.correlation_id:
            raise ValueError(f"the reply to {self.api} belongs to another request")
        return _read(self._reply_kind, frame, size)[0]

    def write_reply(self, reply: bytes) -> bytes:
        header = self._reply_kind.__header_schema__(correlation_id=self.header.correlation_id)
        return _frame(encoded(header), reply)

    @property
    def _reply_kind(self) -> Any:
        return schema(self.api, self.body.__version__, EntityType.response)


@cache
def schema(api: str, version: int, kind: Any) -> Any:
    return load_entity_schema(api, version, kind)


def build(kind: Any, values: Mapping[str, Any]) -> Body:
    """From plain dicts and lists. What this version lacks is left out, and what it needs is 0."""
    made = {}
    for field in fields(kind):
        value, inner = values.get(field.name, field.default), nested(field.type)
        if value is MISSING:
            single = inner is field.type
            value = (
                build(inner, {}) if single else _zero(field.metadata.get("kafka_type"), field.type)
            )
        elif isinstance(value, list):
            value = tuple(build(inner, item) if inner else item for item in value)
        made[field.name] = value
    return kind(**made)


def nested(annotation: Any) -> Any:
    """The dataclass inside a field's type, if there is one."""
    return next((part for part in parts_of(annotation) if is_dataclass(part)), None)


def parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def errors_in(body: Body) -> Iterator[ErrorCode]:
    """Those of the whole reply, and of each of its parts."""
    for name in _error_fields(body.__class__):
        value = getattr(body, name)
        for item in value if isinstance(value, tuple) else [value]:
            if is_dataclass(item):
                yield from errors_in(item)
            elif item:
                yield ErrorCode(item)


def with_offered_versions(reply: Body) -> Body:
    """An ApiVersions reply, less what the tap cannot read."""
    offered = [
        replace(api, max_version=min(api.max_version, max(schema_name_map[APIS[api.api_key]])))
        for api in reply.api_keys
        if api.api_key in APIS
    ]
    return replace(reply, api_keys=tuple(offered))


def ask_for_older_versions(correlation_id: int) -> bytes:
    """What a broker says to an ApiVersions request that is too new for it (KIP-511)."""
    asked = Request.of("api_versions", 0)
    own = {"api_key": asked.body.__api_key__, "max_version": max(schema_name_map[asked.api])}
    reply = asked.reply(error_code=ErrorCode.unsupported_version, api_keys=[own])
    return _frame(encoded(reply.__header_schema__(correlation_id=correlation_id)), encoded(reply))


def subscription(metadata: bytes) -> tuple[set[str], set[Partition]]:
    """The topics that a classic member wants, and the partitions that it keeps while it joins."""
    found = _read_versioned("consumer_protocol_subscription", metadata)
    return set(found.topics), _partitions(getattr(found, "owned_partitions", ()))


def assignment(data: bytes) -> set[Partition]:
    if not data:
        return set()
    return _partitions(_read_versioned("consumer_protocol_assignment", data).assigned_partitions)


def _partitions(topics: Body) -> set[Partition]:
    return {(topic.topic, index) for topic in topics for index in topic.partitions}


def _read_versioned(name: str, data: bytes) -> Body:
    """Later versions only add fields at the end. Some clients give a version and not its fields."""
    for version in (1, 0)[data[:2] == b"\0\0" :]:
        try:
            return _read(schema(name, version, EntityType.data), data, 2)[0]
        except ValueError:
            continue
    raise ValueError(f"cannot read a {name}")


def _read(kind: Any, data: bytes, offset: int) -> tuple[Body, int]:
    try:
        return entity_reader(kind)(data, offset)
    except Exception as error:
        raise ValueError(f"cannot read a {kind.__name__}: {type(error).__name__}") from None


def encoded(entity: Body) -> bytes:
    buffer = io.BytesIO()
    entity_writer(entity.__class__)(buffer, entity)
    return buffer.getvalue()


def _frame(header: bytes, body: bytes) -> bytes:
    return (len(header) + len(body)).to_bytes(4) + header + body


def _zero(kafka_type: str | None, annotation: Any) -> Any:
    if type(None) in get_args(annotation):
        return None
    zeros = {None: (), "string": "", "bytes": b"", "records": b"", "error_code": ErrorCode.none}
    return timedelta(0) if kafka_type == "timedelta_i32" else zeros.get(kafka_type, 0)


@cache
def _error_fields(kind: Any) -> list[str]:
    return [f.name for f in fields(kind) if f.name.endswith("error_code") or nested(f.type)]

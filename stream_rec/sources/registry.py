"""Avro, Protobuf and JSON Schema, as Confluent frames them: the id of the writer's schema, and then the message.

confluent-kafka's deserialisers resolve each schema. The Avro and Protobuf ones would do so again for each message, at
many times the cost of reading it, so they are asked once for what reads it.
"""

import io
import re
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx
from cachetools import LRUCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from fastavro import schemaless_reader
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message_factory import GetMessageClass
from pydantic import SecretStr

from stream_rec.config.kafka import KafkaSettings
from stream_rec.errors import RegistryUnavailable, Rejected, StreamRecError
from stream_rec.sources.protobuf import as_dict

Reader = Callable[[bytes], Any]

_SCHEMA_TYPES = {"avro": "AVRO", "protobuf": "PROTOBUF", "json-schema": "JSON"}
_ID_BYTES = {0: 5, 1: 17}
"""By the first byte, which tells a number from a GUID."""
_NO_SUCH_SCHEMA = 40403
_RETRY_SECONDS = 1.0
_UNKNOWN_SECONDS = 5.0
_CACHED_SCHEMAS = 1_000


class Registry:
    """Reads the messages of one format. It asks the registry in a thread, so that a caller need not wait for it."""

    def __init__(self, settings: KafkaSettings, message_format: str, keeps_zeros: bool) -> None:
        assert settings.schema_registry
        url = settings.schema_registry.get_secret_value()
        given = settings.schema_registry_options.items()
        options = {name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in given}
        try:
            self._client = SchemaRegistryClient({"url": url, "timeout": 10, "max.retries": 0, **options})
        except (ValueError, TypeError, OSError) as error:
            raise StreamRecError(f"Bad setting: schema_registry: {str(error).replace(url, 'the URL')}") from None
        self._address = ", ".join(each.rpartition("@")[2] for each in url.split(","))
        self._format, self._keeps_zeros = message_format, keeps_zeros
        self._thread = ThreadPoolExecutor(1, "registry")
        self._readers: dict[bytes, Reader] = {}
        self._asked: LRUCache[bytes, tuple[Future[Reader], float]] = LRUCache(_CACHED_SCHEMAS)

    def read(self, framed: bytes) -> Any:
        """Raises `Rejected`, or `RegistryUnavailable`."""
        read = self._readers.get(framed[:5]) or self.reader_for(framed)
        try:
            return read(framed)
        except Exception as error:  # The three libraries share no narrower class.
            raise Rejected(f"the message does not fit its schema ({type(error).__name__})") from None

    def reader_for(self, framed: bytes, seconds: float | None = None) -> Reader:
        """Waits at most `seconds` for the registry, and not at all for an answer that was already asked for."""
        if len(framed) < (length := _ID_BYTES.get(framed[0] if framed else -1, len(framed) + 1)):
            raise Rejected(
                f"the message does not start with a schema's id, so it is not {self._format} from a registry"
            )
        if reader := self._readers.get(prefix := framed[:length]):
            return reader
        answer, asked_at = self._asked.get(prefix, (None, 0.0))
        failure = answer.exception() if answer and answer.done() else None
        patience = _UNKNOWN_SECONDS if isinstance(failure, Rejected) else _RETRY_SECONDS
        if not answer or (failure and time.monotonic() > asked_at + patience):
            answer = self._thread.submit(self._load, prefix)
            self._asked[prefix] = answer, time.monotonic()
        elif seconds is not None:
            seconds = 0
        try:
            self._readers[prefix] = answer.result(seconds)
        except TimeoutError:
            raise self._away("it is slow to answer") from None
        return self._readers[prefix]

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _load(self, prefix: bytes) -> Reader:
        named = SchemaId("AVRO")
        named.from_bytes(io.BytesIO(prefix))
        label = named.id if named.guid is None else named.guid
        try:
            schema = self._fetch(named, "serialized" if self._format == "protobuf" else None)
        except Exception as error:  # Whatever a proxy may answer, the message is not to blame.
            if isinstance(error, SchemaRegistryError) and error.error_code == _NO_SUCH_SCHEMA:
                raise Rejected(f"the registry has no schema {label}") from None
            raise self._away(error) from None
        if (found := schema.schema_type or "AVRO") != _SCHEMA_TYPES[self._format]:
            raise Rejected(f"schema {label} is of the type {found}, and the source's format is {self._format}")
        try:
            return self._reader(schema, len(prefix))
        except (SchemaRegistryError, httpx.HTTPError, OSError) as error:  # It refers to other schemas.
            raise self._away(error) from None
        except Exception as error:
            raise Rejected(f"schema {label} cannot be read ({type(error).__name__})") from None

    def _fetch(self, named: SchemaId, form: str | None) -> Schema:
        try:
            if named.id is None:
                return self._client.get_schema_by_guid(str(named.guid), form)
            return self._client.get_schema(named.id, None, form)
        except SchemaRegistryError as error:
            if form and error.http_status_code in (400, 422):  # A schema of another type may have no such form.
                return self._fetch(named, None)
            raise

    def _reader(self, schema: Schema, start: int) -> Reader:
        if self._format == "avro":
            parsed = AvroDeserializer(self._client)._get_parsed_schema(schema)
            return lambda framed: schemaless_reader(io.BytesIO(framed[start:]), parsed, None)
        if self._format == "protobuf":
            return self._protobuf_reader(schema)
        options = {"validate": False, "subject.name.strategy": lambda _context, _name: None}
        reader: Reader = JSONDeserializer(schema, schema_registry_client=self._client, conf=options)
        return reader

    def _protobuf_reader(self, schema: Schema) -> Reader:
        if not re.fullmatch(r"[\w+/=\s]*", schema.schema_str or ""):
            raise OSError("it does not give Protobuf schemas in Base64, as Confluent's does for format=serialized")
        deserializer = ProtobufDeserializer(Empty, schema_registry_client=self._client)
        file, pool = deserializer._get_parsed_schema(schema)
        describe = partial(deserializer._get_message_desc, pool, pool.FindFileByName(file.name))
        classes: dict[tuple[int, ...], Any] = {}

        def read(framed: bytes) -> Any:
            named = SchemaId("PROTOBUF")
            payload = named.from_bytes(io.BytesIO(framed)).read()
            if (indexes := tuple(named.message_indexes or [0])) not in classes:
                classes[indexes] = GetMessageClass(describe(list(indexes)))
            return as_dict(classes[indexes].FromString(payload), self._keeps_zeros)

        return read

    def _away(self, cause: object) -> RegistryUnavailable:
        return RegistryUnavailable(f"Cannot get a schema from the registry at {self._address}: {str(cause)[:200]}.")

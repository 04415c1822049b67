"""From the bytes of a source's message to what it yields."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import Message
from pydantic_core import from_json

from stream_rec.config.kafka import KafkaSettings
from stream_rec.config.sources import REGISTRY_FORMATS, Source
from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import Yield
from stream_rec.errors import Rejected
from stream_rec.sources.connect import unwrapped
from stream_rec.sources.mapper import Mapper
from stream_rec.sources.snowplow import enriched_event

_PREPARE_SECONDS = 0.25


def read_json(value: bytes) -> Any:
    try:
        return unwrapped(from_json(value, cache_strings="keys"))
    except Rejected:
        raise
    except ValueError as error:
        framed = value[:1] == b"\0"
        raise Rejected(
            f"Invalid JSON: {'it starts with a schema id, so set the `format`' if framed else error}"
        ) from None


def read_snowplow(value: bytes) -> Any:
    return read_json(value) if value.startswith(b"{") else enriched_event(value.decode(errors="replace"))


class SourceDecoder:
    def __init__(self, source: Source, settings: KafkaSettings) -> None:
        self._mapper = Mapper(source)
        self._has_keys = source.yields == "items"
        self._registry = None
        self._read: Callable[[bytes], Any] = read_snowplow if source.format == "snowplow" else read_json
        if source.format in REGISTRY_FORMATS:
            from stream_rec.sources.registry import Registry  # Its libraries are slow to load.

            self._registry = Registry(settings, source.format, keeps_zeros=self._has_keys)
            self._read = self._registry.read

    def contents(self, message: Message) -> tuple[bytes | None, bytes | None]:
        """The value, and the key if the mapping needs it. A schema's id that came in a header is put before each."""
        value, key = message.value(), message.key() if self._has_keys else None
        if self._registry and (headers := message.headers()):
            ids: dict[str, Any] = dict(headers)
            value = value and (ids.get("__value_schema_id") or b"") + value
            key = key and (ids.get("__key_schema_id") or b"") + key
        return value, key

    def decode(self, value: bytes | None, key: bytes | None, rules: EventRules) -> list[Yield]:
        """Raises `Rejected`, or `RegistryUnavailable`."""
        if key:
            return self._mapper.map(self.read(value), rules, partial(self._read_key, key))
        return self._mapper.map(self.read(value), rules)

    def read(self, value: bytes | None) -> Any:
        """None for a tombstone."""
        if value and len(value) > limits.SOURCE_MESSAGE_BYTES:
            raise Rejected(f"the message has {len(value):,} bytes, and the limit is {limits.SOURCE_MESSAGE_BYTES:,}")
        return self._read(value) if value else None

    def prepare(self, messages: Sequence[Message]) -> None:
        """Fetch the schemas that these need. Raises `RegistryUnavailable` rather than wait long."""
        if self._registry:
            framed = (each for pair in map(self.contents, messages) for each in pair if each)
            for example in {each[: 17 if each[0] else 5]: each for each in framed}.values():
                with suppress(Rejected):
                    self._registry.reader_for(example, _PREPARE_SECONDS)

    def close(self) -> None:
        if self._registry:
            self._registry.close()

    def _read_key(self, key: bytes) -> Any:
        """Keys are often plain text, whatever the format of values."""
        with suppress(Rejected):
            return self._registry.read(key) if self._registry and key[0] <= 1 else read_json(key)
        return key.decode(errors="replace") if key[0] > 1 else None


class SourceDecoders(dict[str, SourceDecoder]):
    """By topic."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__({each.topic: SourceDecoder(each, settings) for each in settings.sources if each.topic})

    def prepare(self, topic: str, messages: Sequence[Message]) -> None:
        if topic in self:
            self[topic].prepare(messages)

    def close(self) -> None:
        for decoder in self.values():
            decoder.close()

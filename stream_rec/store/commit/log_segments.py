"""What is remembered of each replayed log, so that its rows are recognised inside a changed file."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from stream_rec.store.commit.replays import fitted_field
from stream_rec.store.commit.scripts import ShardScript
from stream_rec.store.connection import Store
from stream_rec.store.keys import HOME

_FIELD = "rows:"


class LogSegment(BaseModel):
    """Rows that were sent under one digest: a whole log, or what a later run found added to it."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    digest: str
    number: int
    """How many segments came before it."""
    rows: int
    holes: bytes
    """A compressed bitmap of the bad rows that were skipped, counted from the first row."""
    samples: list[int]
    """Hashes of some rows, beginning with the first."""


def known_segments(store: Store) -> list[LogSegment]:
    """Oldest first."""
    chunks = store.scan(HOME, store.home.logs)
    stored = {field: text for chunk in chunks for field, text in chunk.items() if field.startswith(_FIELD.encode())}
    return sorted(map(LogSegment.model_validate_json, stored.values()), key=lambda segment: segment.number)


def queue_fitted(script: ShardScript, segments: Iterable[LogSegment]) -> None:
    """Note on the home shard that every row of these segments is learned."""
    for segment in segments:
        script.call("HSETNX", script.keys.logs, _FIELD + segment.digest, segment.model_dump_json())
        script.call("HSET", script.keys.logs, fitted_field(segment.digest), 1)


def remember_segment(store: Store, segment: LogSegment) -> None:
    store.call(HOME, "HSETNX", store.home.logs, _FIELD + segment.digest, segment.model_dump_json())

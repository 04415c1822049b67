"""What is remembered of each replayed log, so that its rows are recognised inside a changed file."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from stream_rec.store.commit.replays import fitted_field
from stream_rec.store.connection import RedisClient, Store
from stream_rec.store.keys import RedisKeys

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
    with store.client() as client:
        stored = dict(client.hscan_iter(store.keys.replays, f"{_FIELD}*", count=1000))
    return sorted(map(LogSegment.model_validate_json, stored.values()), key=lambda segment: segment.number)


def queue_fitted(transaction: RedisClient, keys: RedisKeys, segments: Iterable[LogSegment]) -> None:
    """Note that every row of these segments is learned."""
    for segment in segments:
        transaction.hsetnx(keys.replays, _FIELD + segment.digest, segment.model_dump_json())
        transaction.hset(keys.replays, fitted_field(segment.digest), 1)


def remember_segment(store: Store, segment: LogSegment) -> None:
    with store.client() as client:
        client.hsetnx(store.keys.replays, _FIELD + segment.digest, segment.model_dump_json())

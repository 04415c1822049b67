"""What is remembered of each replayed log, so that its rows are known again inside a changed file."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from stream_rec.store.connection import Client, Store
from stream_rec.store.keys import Keys
from stream_rec.store.replays import fitted_field

_FIELD = "rows:"


class LogPart(BaseModel):
    """Rows that were sent under one digest: a whole log, or what a later run found added to it."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    digest: str
    number: int
    """How many parts came before it."""
    rows: int
    holes: bytes
    """A compressed bitmap of the bad rows that were skipped, counted from the first row."""
    samples: list[int]
    """Hashes of some rows, beginning with the first."""


def known_parts(store: Store) -> list[LogPart]:
    """Oldest first."""
    with store.client() as client:
        stored = dict(client.hscan_iter(store.keys.replays, f"{_FIELD}*", count=1000))
    return sorted(map(LogPart.model_validate_json, stored.values()), key=lambda part: part.number)


def queue_fitted(transaction: Client, keys: Keys, parts: Iterable[LogPart]) -> None:
    """Note that every row of these parts is learned."""
    for part in parts:
        transaction.hsetnx(keys.replays, _FIELD + part.digest, part.model_dump_json())
        transaction.hset(keys.replays, fitted_field(part.digest), 1)


def remember_part(store: Store, part: LogPart) -> None:
    with store.client() as client:
        client.hsetnx(store.keys.replays, _FIELD + part.digest, part.model_dump_json())

"""What one batch writes, besides the model's rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.offsets import Partition, Position, partition_field
from stream_rec.store.commit.repeats import EventKey
from stream_rec.store.commit.replays import mark_field
from stream_rec.store.commit.stamps import Stamps
from stream_rec.store.connection import RedisClient
from stream_rec.store.figures import rejects, totals
from stream_rec.store.figures.ab_tests import AbTallies
from stream_rec.store.keys import RedisKeys
from stream_rec.store.packing import NO_INDICES, Indices, set_fields
from stream_rec.store.scenarios import StoredScenario

RETRYABLE_LETTERS = 1_000_000
"""How many dead letters can wait to be sent again. The oldest go first."""


@dataclass
class UserChanges:
    """Users are named by their slots in the cache, which writes these changes."""

    read: list[Indices] = field(default_factory=lambda: [NO_INDICES])
    """All the users on whom the batch depends."""
    changed: Indices = field(default_factory=NO_INDICES.copy)
    removed: Indices = field(default_factory=NO_INDICES.copy)
    attributes: dict[int, tuple[dict[str, Any], Stamps]] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)
    visitors: set[int] = field(default_factory=set)
    held_until: dict[int, float] = field(default_factory=dict)
    """When each visitor's held events may be dropped."""


@dataclass
class CatalogChanges:
    entries: dict[int, CatalogEntry] = field(default_factory=dict)
    stamps: dict[int, Stamps] = field(default_factory=dict)

    def queue(self, transaction: RedisClient, keys: RedisKeys) -> None:
        for key, values in ((keys.catalog, self.entries), (keys.catalog_stamps, self.stamps)):
            set_fields(transaction, key, list(values), [value.encode() for value in values.values()])


@dataclass
class RepeatMarks:
    """What lets a message that is sent twice count once."""

    replays: Mapping[tuple[str, int], int] = field(default_factory=dict)
    event_ids: dict[EventKey, float] = field(default_factory=dict)
    forget_ids_before: float | None = None
    retryable: dict[str, float] = field(default_factory=dict)
    retried: list[str] = field(default_factory=list)

    def queue(self, transaction: RedisClient, keys: RedisKeys, settings: StoredSettings) -> None:
        marks = [b"%d" % place for place in self.replays.values()]
        set_fields(transaction, keys.replays, [mark_field(*log) for log in self.replays], marks)
        by_type: defaultdict[str, dict[bytes, float]] = defaultdict(dict)
        for key, arrival in self.event_ids.items():
            by_type[key.type][key.digest] = arrival
        for event_type, arrivals in by_type.items():
            _remember(transaction, keys.event_ids(event_type), arrivals, settings.event_id_count)
        if self.forget_ids_before is not None:
            for event_ids in keys.all_event_ids(settings):
                transaction.zremrangebyscore(event_ids, "-inf", self.forget_ids_before)
        if self.retryable:
            _remember(transaction, keys.retryable, self.retryable, RETRYABLE_LETTERS)
        if self.retried:
            transaction.zrem(keys.retryable, *self.retried)


@dataclass
class FigureChanges:
    counts: Counter[str] = field(default_factory=Counter)
    ab_tests: AbTallies = field(default_factory=AbTallies)
    errors: bytes = b""
    hits: bytes = b""
    rejects: list[dict[str, Any]] = field(default_factory=list)
    """Newest first."""

    def add_stored_rejects(self, client: RedisClient, keys: RedisKeys) -> None:
        """Call this once, after the transaction began to watch."""
        if self.rejects:
            self.rejects = rejects.by_kind([*self.rejects, *rejects.read(client, keys)])

    def queue(self, transaction: RedisClient, keys: RedisKeys, window: int, counts: Mapping[bytes, bytes]) -> None:
        for name, count in self.counts.items():
            if count:
                transaction.hincrby(keys.counts, name, count)
        self.ab_tests.queue(transaction, keys)
        totals.roll(transaction, keys, keys.errors, self.errors, counts, window)
        totals.roll(transaction, keys, keys.hits, self.hits, counts, window)
        if self.rejects:
            transaction.delete(keys.rejects).rpush(keys.rejects, *map(json.dumps, self.rejects))


@dataclass
class Commit:
    began_at: Mapping[Partition, Position | None] = field(default_factory=dict)
    positions: Mapping[Partition, Position] = field(default_factory=dict)
    users: UserChanges = field(default_factory=UserChanges)
    catalog: CatalogChanges = field(default_factory=CatalogChanges)
    scenarios: dict[str, StoredScenario] = field(default_factory=dict)
    repeats: RepeatMarks = field(default_factory=RepeatMarks)
    figures: FigureChanges = field(default_factory=FigureChanges)

    def queue(
        self, transaction: RedisClient, keys: RedisKeys, settings: StoredSettings, counts: Mapping[bytes, bytes]
    ) -> None:
        """All but `users`. `counts` is the stored hash of that name, read after the transaction began to watch."""
        positions = [position.encode() for position in self.positions.values()]
        set_fields(transaction, keys.offsets, list(map(partition_field, self.positions)), positions)
        self.catalog.queue(transaction, keys)
        set_fields(
            transaction, keys.scenarios, list(self.scenarios), [each.encode() for each in self.scenarios.values()]
        )
        self.repeats.queue(transaction, keys, settings)
        self.figures.queue(transaction, keys, settings.rolling_window, counts)


def _remember(transaction: RedisClient, key: str, times: Mapping[Any, float], most: int) -> None:
    transaction.zadd(key, times).zremrangebyrank(key, 0, -most - 1)

"""Decoding messages into columns of events, commands and dead letters."""

import time
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from consumers.dead_letters import retries as resent
from consumers.dead_letters.queue import DeadLetter
from stream_rec.contracts.event_rules import EventMeaning, EventRules, trains
from stream_rec.contracts.events import TopicEvent
from stream_rec.contracts.messages import Command, decode
from stream_rec.errors import Rejected
from stream_rec.model.batch import EventBatch, Indices, Mask
from stream_rec.sources.decoder import SourceDecoders
from stream_rec.store.commit.replays import learned_up_to
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.connection import Store

_RARE_FIELDS = frozenset(("event_id", "list_id", "anonymous_id", "dead_letter", "undated"))


class ReplayMarks(dict[tuple[str, int], int]):
    """Replay progress: the last row learned, by log digest and partition.

    It is committed with the partition's offset, so the offset check also rejects stale progress.
    """

    def __init__(self, store: Store, uncommitted: Mapping[tuple[str, int], int]) -> None:
        """`uncommitted` are the marks of the batch before, if that may not be in Redis yet."""
        self._store = store
        self._uncommitted = dict(uncommitted)

    def __missing__(self, log: tuple[str, int]) -> int:
        self[log] = self._uncommitted[log] if log in self._uncommitted else learned_up_to(self._store, *log)
        return self[log]


class Retry(NamedTuple):
    """A dead letter that was sent again, and the indices of what it yields."""

    letter: str
    events: range
    commands: range


@dataclass
class DecodedBatch:
    events: EventBatch
    """The accepted events. Their users and items are indices into `user_ids` and `item_ids`."""
    user_ids: list[str]
    item_ids: list[str]
    types: tuple[str, ...]
    type_counts: Counter[str]
    trains: Mask
    """False for impressions."""
    arrivals: list[float]
    partition_ids: Indices
    """The partition that each came from, by `partition_id_of`."""
    rare: dict[int, TopicEvent]
    """The events that have one of the rare fields, by their index in the batch."""
    commands: list[tuple[int, Command, Stamp]]
    """Each with the number of events before it."""
    letters: list[DeadLetter]
    retryable: dict[str, float]
    """The arrival time of each dead letter that other settings would accept, by its id."""
    retries: list[Retry]
    marks: ReplayMarks
    replayed_again: int
    passed_over: int
    """Messages of sources that do not concern us."""


@cache
def partition_id_of(topic: str, partition: int) -> int:
    """A positive number that stands for a partition, and fits in a user's row."""
    return (zlib.crc32(topic.encode()) + partition) % (2**31 - 1) + 1


def decode_batch(
    messages: list[Message], rules: EventRules, marks: ReplayMarks, sources: SourceDecoders
) -> DecodedBatch:
    """Raises `RegistryUnavailable` only for a dead letter that is sent again, as the others' schemas are at hand."""
    users: list[str] = []
    items: list[str] = []
    meanings: list[EventMeaning] = []
    arrivals: list[float] = []
    partition_ids: list[int] = []
    commands: list[tuple[int, Command, Stamp]] = []
    rare, letters, retryable, retries, replayed_again, passed_over = {}, [], {}, [], 0, 0
    interpret, is_plain, now = rules.interpret, _RARE_FIELDS.isdisjoint, time.time()
    for message in messages:
        # The producer's clock set this time, so it is trusted no further than our own.
        arrival = message.timestamp()[1] / 1000
        if not 0 < arrival <= now:
            arrival = now
        topic, value, key, letter, made = message.topic() or "", message.value(), None, None, None
        partition_id, first_event, first_command = (
            partition_id_of(topic, message.partition()),
            len(users),
            len(commands),
        )
        try:
            if source := sources.get(topic):
                value, key = source.contents(message)
                made = source.decode(value, key, rules)
            elif value and value.startswith(resent.OPENING):
                old = resent.unwrap(value)
                if old.topic not in sources:
                    raise Rejected("retry: the letter's topic is not one of this consumer's `sources`")
                made, letter, arrival = sources[old.topic].decode(*old.contents, rules), old.id, min(old.time, now)
            else:
                made = [decode(value)]
            for event in made:
                if "user_id" not in event:
                    commands.append((len(users), event, Stamp(arrival, 0 if letter else partition_id)))
                    continue
                if replay := event.get("replay"):
                    log = replay[0], message.partition() or 0
                    if replay[1] <= marks[log]:
                        replayed_again += 1
                        continue
                    marks[log] = replay[1]
                meanings.append(interpret(event, arrival))
                if not is_plain(event):
                    rare[len(users)], letter = event, event.get("dead_letter", letter)
                users.append(str(event["user_id"]))
                items.append(str(event["item_id"]))
                arrivals.append(arrival)
                partition_ids.append(partition_id)
        except Rejected as rejection:
            # Nothing of a message counts unless all of it does.
            for index in range(first_event, len(users)):
                rare.pop(index, None)
            for column in (users, items, meanings, arrivals, partition_ids):
                del column[first_event:]
            letters.append(DeadLetter.of(message, str(rejection), arrival, value, key))
            if (made or source) and not letter:
                retryable[letters[-1].id] = arrival
            continue
        passed_over += not made
        if letter:
            retries.append(Retry(letter, range(first_event, len(users)), range(first_command, len(commands))))

    (user_ids, user_indices), (item_ids, item_indices) = _distinct(users), _distinct(items)
    types, *numbers = zip(*meanings, strict=True) if meanings else [()] * 6
    events = EventBatch._make(
        [user_indices, item_indices, *(np.fromiter(column, float, len(types)) for column in numbers)]
    )
    counts = Counter(types)
    trained = (
        np.ones(len(types), bool) if all(map(trains, counts)) else np.fromiter(map(trains, types), bool, len(types))
    )
    return DecodedBatch(
        events,
        user_ids,
        item_ids,
        types,
        counts,
        trained,
        arrivals,
        np.array(partition_ids, np.int32),
        rare,
        commands,
        letters,
        retryable,
        retries,
        marks,
        replayed_again,
        passed_over,
    )


def _distinct(ids: list[str]) -> tuple[list[str], Indices]:
    """The distinct ids in order of first appearance, and each given id's index among them."""
    indices: dict[str, int] = {}
    found = np.array([indices.setdefault(each, len(indices)) for each in ids], np.int32)
    return list(indices), found

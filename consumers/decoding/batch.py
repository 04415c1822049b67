"""Decoding messages into columns of events, commands and dead letters."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from consumers.dead_letters import retries as resent
from consumers.dead_letters.queue import DeadLetter
from stream_rec.contracts.event_rules import EventMeaning, EventRules, trains
from stream_rec.contracts.events import TopicEvent
from stream_rec.contracts.messages import Command, decode
from stream_rec.errors import Rejected
from stream_rec.model.batch import EventBatch, Indices, Mask
from stream_rec.sources.decoder import SourceDecoders
from stream_rec.store.commit.offsets import Origin, partition_id_of
from stream_rec.store.commit.replays import Marks, ReplayMarks
from stream_rec.store.commit.stamps import Stamp

_RARE_FIELDS = frozenset(("event_id", "list_id", "anonymous_id", "dead_letter", "undated"))


class Retry(NamedTuple):
    """A dead letter that was sent again, and the indices of what it yields."""

    letter: str
    origin: Origin
    events: range
    commands: range


class PlacedCommand(NamedTuple):
    events_before: int
    command: Command
    stamp: Stamp
    origin: Origin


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
    offsets: NDArray[np.int64]
    rare: dict[int, TopicEvent]
    """The events that have one of the rare fields, by their index in the batch."""
    commands: list[PlacedCommand]
    letters: list[DeadLetter]
    retryable: set[str]
    """The ids of the dead letters that other settings would accept."""
    retries: list[Retry]
    marks: Marks
    passed_over: dict[str, list[tuple[int, int]]]
    """The partition ids and offsets of rows that were "replayed" before, and of "other" messages of no concern."""

    def origin(self, index: int) -> Origin:
        return Origin(int(self.partition_ids[index]), int(self.offsets[index]), self.arrivals[index])


def decode_batch(
    messages: list[Message], rules: EventRules, marks: ReplayMarks, sources: SourceDecoders
) -> DecodedBatch:
    """Raises `RegistryUnavailable` only for a dead letter that is sent again, as the others' schemas are at hand."""
    users: list[str] = []
    items: list[str] = []
    meanings: list[EventMeaning] = []
    arrivals: list[float] = []
    partition_ids: list[int] = []
    offsets: list[int] = []
    commands: list[PlacedCommand] = []
    passed_over: dict[str, list[tuple[int, int]]] = {"replayed": [], "other": []}
    rare, letters, retryable, retries = {}, [], set(), []
    interpret, is_plain, now = rules.interpret, _RARE_FIELDS.isdisjoint, time.time()
    for message in messages:
        # The producer's clock set this time, so it is trusted no further than our own.
        arrival = message.timestamp()[1] / 1000
        if not 0 < arrival <= now:
            arrival = now
        topic, value, key, letter, made = message.topic() or "", message.value(), None, None, None
        partition_id, offset = partition_id_of(topic, message.partition()), message.offset() or 0
        first_event, first_command = len(users), len(commands)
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
                    stamp, origin = Stamp(arrival, 0 if letter else partition_id), Origin(partition_id, offset, arrival)
                    commands.append(PlacedCommand(len(users), event, stamp, origin))
                    continue
                if replay := event.get("replay"):
                    log = replay[0], (topic, message.partition() or 0)
                    if replay[1] <= marks[log]:
                        passed_over["replayed"].append((partition_id, offset))
                        continue
                    marks[log] = replay[1]
                meanings.append(interpret(event, arrival))
                if not is_plain(event):
                    rare[len(users)], letter = event, event.get("dead_letter", letter)
                users.append(str(event["user_id"]))
                items.append(str(event["item_id"]))
                arrivals.append(arrival)
                partition_ids.append(partition_id)
                offsets.append(offset)
        except Rejected as rejection:
            # Nothing of a message counts unless all of it does.
            for index in range(first_event, len(users)):
                rare.pop(index, None)
            for column in (users, items, meanings, arrivals, partition_ids, offsets):
                del column[first_event:]
            letters.append(DeadLetter.of(message, str(rejection), arrival, value, key))
            if (made or source) and not letter:
                retryable.add(letters[-1].id)
            continue
        if not made:
            passed_over["other"].append((partition_id, offset))
        if letter:
            yields = range(first_event, len(users)), range(first_command, len(commands))
            retries.append(Retry(letter, Origin(partition_id, offset, arrival), *yields))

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
        np.array(offsets, np.int64),
        rare,
        commands,
        letters,
        retryable,
        retries,
        dict(marks),
        passed_over,
    )


def _distinct(ids: list[str]) -> tuple[list[str], Indices]:
    """The distinct ids in order of first appearance, and each given id's index among them."""
    indices: dict[str, int] = {}
    found = np.array([indices.setdefault(each, len(indices)) for each in ids], np.int32)
    return list(indices), found

"""What the store remembers so that a message sent twice counts once, on the users' side and on the items' alike."""

import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from hashlib import blake2b
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, Self

from stream_rec.store.commit.scripts import Scripts, ShardScript
from stream_rec.store.connection import Store
from stream_rec.store.keys import HOME, SHARDS, Side, shard_of

RETRYABLE_LETTERS = 1_000_000
"""How many dead letters can wait to be sent again. The oldest go first."""
UNCOUNTED_SECONDS = 86_400
_UNCOUNTED_EVENTS = 1_000_000
_ID_BYTES = 12


class EventKey(NamedTuple):
    """Two events are one if they agree in user, `event_id`, item and type. The lines of an order may share its id."""

    type: str
    shard: int
    digest: bytes

    @classmethod
    def of(cls, user_key: bytes, event_id: str, item_id: str, event_type: str) -> Self:
        of_id = blake2b(user_key + event_id.encode(), digest_size=_ID_BYTES)
        return cls(event_type, shard_of(user_key), of_id.digest() + blake2b(item_id.encode(), digest_size=6).digest())


def first_arrivals(store: Store, event_keys: Sequence[EventKey], with_untyped: bool) -> dict[EventKey, float]:
    """When each of these events was first seen, for those that were. An id stored with no type matches any item."""
    digests: defaultdict[str, defaultdict[int, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    for key in event_keys:
        digests[key.type][key.shard].append(key.digest)
    times = {name: store.read_scores(methodcaller("event_ids", name), own) for name, own in digests.items()}
    asked = [key.digest[:_ID_BYTES] for key in event_keys] if with_untyped else []
    untyped = store.read_scores(attrgetter("untyped_event_ids"), {HOME: asked})
    found = ((key, times[key.type].get(key.digest) or untyped.get(key.digest[:_ID_BYTES])) for key in event_keys)
    return {key: arrival for key, arrival in found if arrival}


def remember_ids(scripts: Scripts, arrivals: Mapping[EventKey, float], known: Iterable[EventKey], most: int) -> None:
    """A shard refuses its script if another consumer has meanwhile stored an id that was not `known`."""
    groups: defaultdict[tuple[str, int], dict[bytes, float]] = defaultdict(dict)
    for key, arrival in arrivals.items():
        groups[key.type, key.shard][key.digest] = arrival
    old = {key.digest for key in known}
    for (event_type, shard), own in groups.items():
        event_ids = scripts[shard].keys.event_ids(event_type)
        scripts[shard].expect_lacking(event_ids, [digest for digest in own if digest not in old])
        remember(scripts[shard], event_ids, own, most)


def remember(script: ShardScript, key: str, times: Mapping[Any, float], most: int) -> None:
    """Add to a sorted set, of which all shards together keep the latest `most` members."""
    script.set_scores(key, times)
    script.call("ZREMRANGEBYRANK", key, 0, -most // SHARDS - 1)


def letter_shard(letter_id: str) -> int:
    return shard_of(blake2b(letter_id.encode(errors="surrogatepass"), digest_size=1).digest())


def retry_claim(letter_id: str, partition_id: int, offset: int) -> str:
    """Takes a letter's place among the retryable ones, to name the one copy of it that counts."""
    return f"{letter_id} {partition_id} {offset}"


def still_retryable(store: Store, names: Iterable[str]) -> set[str]:
    """The dead letters that only the settings rejected and that have not been learned since, and any such claims."""
    members = defaultdict(list)
    for name in names:
        members[letter_shard(name.partition(" ")[0])].append(name.encode())
    return set(map(bytes.decode, store.read_scores(attrgetter("retryable"), members)))


class Verdict(IntEnum):
    """Whether an event counted. Which of two copies does can change when they are learned again in another order.

    So each side records the events that it took and did not count, and an item's count can follow its user's verdict.
    """

    COUNTED = 0
    REPEATED = 1
    ERASED = 2


def event_place(partition_id: int, offset: int, number: int, verdict: int) -> bytes:
    """`number` is the event's place among those that its message yields."""
    return struct.pack("<IQIB", partition_id, offset, number, verdict)


def read_uncounted(store: Store, side: Side, places: Mapping[int, Sequence[bytes]]) -> set[bytes]:
    return set(store.read_scores(lambda keys: keys.uncounted[side], places))


def queue_uncounted(script: ShardScript, side: Side, places: Mapping[bytes, bool]) -> None:
    """False takes a place off the record."""
    key, now = script.keys.uncounted[side], time.time()
    remember(script, key, {place: now for place, is_on in places.items() if is_on}, _UNCOUNTED_EVENTS)
    script.call_for_each("ZREM", key, [place for place, is_on in places.items() if not is_on])

"""What the store remembers so that a message sent twice counts once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple, Self

from stream_rec.store.connection import Store

_ID_BYTES = 12


class EventKey(NamedTuple):
    """Two events are one if they agree in user, `event_id`, item and type. The lines of an order may share its id."""

    type: str
    digest: bytes

    @classmethod
    def of(cls, user_key: bytes, event_id: str, item_id: str, event_type: str) -> Self:
        of_id = blake2b(user_key + event_id.encode(), digest_size=_ID_BYTES)
        return cls(event_type, of_id.digest() + blake2b(item_id.encode(), digest_size=6).digest())


def first_arrivals(store: Store, event_keys: Iterable[EventKey]) -> dict[EventKey, float]:
    """When each of these events was first seen, for those that were. An id stored with no type matches any item."""
    by_type: defaultdict[str, list[EventKey]] = defaultdict(list)
    for key in event_keys:
        by_type[key.type].append(key)
    if not by_type:
        return {}
    asked = [key for keys in by_type.values() for key in keys]
    with store.client() as client:
        reads = client.pipeline(transaction=False).exists(store.keys.untyped_event_ids)
        for event_type, keys in by_type.items():
            reads.zmscore(store.keys.event_ids(event_type), [key.digest for key in keys])
        has_untyped, *replies = reads.execute()
        times = [time for reply in replies for time in reply]
        if has_untyped:
            untyped = client.zmscore(store.keys.untyped_event_ids, [key.digest[:_ID_BYTES] for key in asked])
            times = [time or other for time, other in zip(times, untyped, strict=True)]
    return {key: time for key, time in zip(asked, times, strict=True) if time is not None}


def still_retryable(store: Store, letter_ids: Sequence[str]) -> set[str]:
    """The dead letters that were rejected only because of the settings, and have not been learned since."""
    if not letter_ids:
        return set()
    with store.client() as client:
        times = client.zmscore(store.keys.retryable, letter_ids)
    return {letter_id for letter_id, time in zip(letter_ids, times, strict=True) if time is not None}
